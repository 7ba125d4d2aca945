import datetime
import time

from parts import crash, show
from wanaku import EvaluationContext, InvalidResult, conversation, log, registry, response, validation


def evaluate(ctx: EvaluationContext) -> None:
    text = ctx.llm_result
    match ctx.tool_name:
        case None:
            response.filter_tools(tool.name for tool in registry.list_tools_in_namespace(ctx.namespace))
        case "context":
            for key, value in ctx.arguments:
                response.set_metadata(key, value)
            response.warn(f"{ctx.method} {ctx.namespace} {ctx.conversation_id or '-'}")
        case "tools":
            response.block(",".join(map(show, registry.list_tools())))
        case "tool":
            tool = registry.get_tool(text)
            response.block(show(tool) if tool else "-")
        case "copy" if registry.copy_tool_to_namespace(text, ctx.namespace):
            response.pass_()
        case "copy":
            response.block("not copied")
        case "history":
            history = conversation.get_history(ctx.conversation_id)
            response.block(",".join(f"{message.role}: {message.content}" for message in history))
        case "verify":
            try:
                response.warn(validation.verify_llm_result(text))
            except InvalidResult as error:
                response.reject_malformed(str(error))
        case "log":
            log.info(text)
            log.warn(text)
            log.error(text)
        case "crash":
            crash(text)
        # For comparing a built component with a preview.
        case "eval":
            from urllib.parse import urlsplit

            exec(text, {"block": response.block, "datetime": datetime, "time": time, "urlsplit": urlsplit})
