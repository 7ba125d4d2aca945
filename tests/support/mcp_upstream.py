"""A server made with the official SDK that uses every feature, and can be held to one era.

python -m tests.support.mcp_upstream legacy|modern|both     # on stdio
"""

import asyncio
import os
import sys
import warnings
from typing import Annotated

from mcp import MCPError, types
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from pydantic import Field

WORD = {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]}


def sdk_server(era):
    refused = {"legacy": "server/discover", "modern": "initialize"}.get(era)
    sessions = {}
    hanging = {}

    async def hold_to_era(ctx, call_next):
        if ctx.method == refused:
            raise MCPError(code=types.METHOD_NOT_FOUND, message="Method not found")
        return await call_next(ctx)

    server = MCPServer(f"{era}-server", version="1", middleware=[hold_to_era], log_level=None)

    def is_modern(ctx):
        return ctx.protocol_version == "2026-07-28"

    @server.tool()
    async def echo(
        text: str, region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})] = ""
    ) -> str:
        return text + region

    @server.tool()
    async def whoami(ctx: Context) -> dict[str, object]:
        declared = ctx.client_capabilities
        return {
            "pid": os.getpid(),
            "modern": is_modern(ctx),
            "capabilities": sorted(declared.model_dump(exclude_none=True) if declared else ()),
            "environment": dict(os.environ) if ctx.headers is None else {},
        }

    @server.tool()
    async def count(label: str, ctx: Context) -> str:
        for step in range(3):
            await ctx.report_progress(step, 3, label)
            await asyncio.sleep(0.02)
        await ctx.debug(f"{label} in detail")
        await ctx.warning(f"{label} counted")
        await asyncio.sleep(0.02)
        return label

    @server.tool()
    async def interview(topic: str, ctx: Context) -> str | types.InputRequiredResult:
        """Asks the person, and then the model."""
        person = types.ElicitRequestFormParams(message=topic, requested_schema=WORD)

        def model(word):
            return [types.SamplingMessage(role="user", content=types.TextContent(text=word))]

        if not is_modern(ctx):
            answer = await ctx.session.elicit_form(topic, WORD, related_request_id=ctx.request_id)
            reply = await ctx.session.create_message(
                model(answer.content["word"]), max_tokens=9, related_request_id=ctx.request_id
            )
            return reply.content.text
        answers = ctx.input_responses or {}
        if "model" in answers:
            assert ctx.request_state == "second round"
            return answers["model"].content.text
        if "person" in answers:
            params = types.CreateMessageRequestParams(
                messages=model(answers["person"].content["word"]), max_tokens=9
            )
            return types.InputRequiredResult(
                input_requests={"model": types.CreateMessageRequest(params=params)},
                request_state="second round",
            )
        return types.InputRequiredResult(input_requests={"person": types.ElicitRequest(params=person)})

    @server.tool()
    async def hang(label: str, ctx: Context) -> str:
        await ctx.report_progress(0)
        try:
            await asyncio.Event().wait()
        finally:
            hanging.setdefault(label, asyncio.Event()).set()

    @server.tool()
    async def await_cancellation(label: str) -> str:
        await hanging.setdefault(label, asyncio.Event()).wait()
        return "cancelled"

    @server.tool()
    async def grow(name: str, ctx: Context) -> str:
        server.add_tool(echo, name=name)
        await (ctx.notify_tools_changed() if is_modern(ctx) else ctx.session.send_tool_list_changed())
        return name

    @server.tool()
    async def touch(uri: str, ctx: Context) -> str:
        await ctx.notify_resource_updated(uri)
        for session in sessions.get(uri, ()):
            await session.send_resource_updated(uri)
        return uri

    @server.tool()
    async def die() -> str:
        os._exit(3)

    @server.resource("notes://index")
    async def index() -> str:
        return "all notes"

    @server.resource("notes://note/{name}")
    async def note(name: str) -> str:
        return f"the note {name}"

    @server.prompt()
    async def greet(name: str) -> str:
        return f"Hello, {name}"

    @server.completion()
    async def complete(ref, argument, context):
        return types.Completion(values=[argument.value + "da"])

    async def subscribe(ctx, params):
        sessions.setdefault(str(params.uri), []).append(ctx.session)
        return types.EmptyResult()

    async def accept(ctx, params):
        return types.EmptyResult()

    handle = server._lowlevel_server.add_request_handler
    handle("resources/subscribe", types.SubscribeRequestParams, subscribe)
    handle("resources/unsubscribe", types.UnsubscribeRequestParams, accept)
    handle("logging/setLevel", types.SetLevelRequestParams, accept)
    return server


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sdk_server(sys.argv[1]).run()
