import { getHistory } from "wanaku:evaluator/conversation";
import * as log from "wanaku:evaluator/log";
import * as registry from "wanaku:evaluator/registry";
import * as response from "wanaku:evaluator/response";
import type { EvaluationContext } from "wanaku:evaluator/types";
import { verifyLlmResult } from "wanaku:evaluator/validation";
import { crash, show } from "./parts";

export function evaluate(ctx: EvaluationContext): void {
  const text = ctx.llmResult;
  switch (ctx.toolName) {
    case undefined:
      return response.filterTools(registry.listToolsInNamespace(ctx.namespace).map((tool) => tool.name));
    case "context":
      for (const [key, value] of ctx.arguments) response.setMetadata(key, value);
      return response.warn(`${ctx.method} ${ctx.namespace} ${ctx.conversationId ?? "-"}`);
    case "tools":
      return response.block(registry.listTools().map(show).join(","));
    case "tool": {
      const tool = registry.getTool(text);
      return response.block(tool ? show(tool) : "-");
    }
    case "copy":
      return registry.copyToolToNamespace(text, ctx.namespace)
        ? response.pass()
        : response.block("not copied");
    case "history":
      return response.block(
        getHistory(ctx.conversationId)
          .map((each) => `${each.role}: ${each.content}`)
          .join(","),
      );
    case "verify":
      try {
        return response.warn(verifyLlmResult(text));
      } catch (error) {
        return response.rejectMalformed((error as { payload: string }).payload);
      }
    case "log":
      log.info(text);
      log.warn(text);
      return log.error(text);
    case "crash":
      return crash(text);
  }
}
