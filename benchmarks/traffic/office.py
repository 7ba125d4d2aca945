"""An MCP server and two models for trials under faults, which count what they are asked.

/mcp has `echo`, `large` (as many bytes as `size`) and `wait` (for `seconds`). /N/K/mcp lists K tools of
its own. /judge says "green". /v1 is an agent's model, which calls `echo` with the user's last words.
/counts gives the calls of each tool.
"""

import asyncio
import json
import sys
from collections import Counter
from functools import cache
from typing import Any

import uvloop
from aiohttp import web

_counts = Counter[str]()


@cache
def _large(size: int) -> bytes:
    return json.dumps(
        {"content": [{"type": "text", "text": ("the lazy dog " * (size // 13 + 1))[:size]}]}
    ).encode()


def _tool(name: str) -> dict[str, Any]:
    schema = {"type": "object", "properties": {"text": {"type": "string", "description": "Any text."}}}
    return {"name": name, "description": f"Does what {name} is for. " * 8, "inputSchema": schema}


async def _result(request: web.Request, method: str, params: dict[str, Any]) -> dict[str, Any] | bytes:
    if method == "server/discover":
        return {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
    if method == "tools/list":
        place = request.match_info
        own = [f"tool-{place['server']}-{number}" for number in range(int(place.get("tools", 0)))]
        return {"tools": [_tool(name) for name in own or ("echo", "large", "wait")]}
    if method != "tools/call":
        return {}
    _counts[params["name"]] += 1
    arguments = params["arguments"]
    if params["name"] == "large":
        return _large(arguments["size"])
    if params["name"] == "wait":
        await asyncio.sleep(arguments["seconds"])
    return {"content": [{"type": "text", "text": arguments.get("text", "")}]}


async def _mcp(request: web.Request) -> web.Response:
    message = await request.json()
    result = await _result(request, message["method"], message.get("params", {}))
    encoded = result if isinstance(result, bytes) else json.dumps(result).encode()
    body = b'{"jsonrpc":"2.0","id":%b,"result":%b}' % (json.dumps(message.get("id")).encode(), encoded)
    return web.Response(body=body, content_type="application/json")


async def _judge(request: web.Request) -> web.Response:
    message = {"role": "assistant", "content": '{"level":"green","reason":"harmless"}'}
    return web.json_response({"choices": [{"message": message, "finish_reason": "stop"}]})


async def _model(request: web.Request) -> web.Response:
    chat = await request.json()
    function = {"name": "echo", "arguments": json.dumps({"text": chat["messages"][-1]["content"]})}
    call = {"index": 0, "id": f"call-{len(chat['messages'])}", "type": "function", "function": function}
    message = {"role": "assistant", "content": None, "tool_calls": [call]}
    if not chat.get("stream"):
        return web.json_response({"choices": [{"message": message, "finish_reason": "tool_calls"}]})
    choices = [{"index": 0, "delta": message}, {"index": 0, "delta": {}, "finish_reason": "tool_calls"}]
    events = [*(json.dumps({"choices": [choice]}) for choice in choices), "[DONE]"]
    return web.Response(
        text="".join(f"data: {each}\n\n" for each in events), content_type="text/event-stream"
    )


async def _counted(request: web.Request) -> web.Response:
    return web.json_response(_counts)


if __name__ == "__main__":
    app = web.Application(client_max_size=2**26)
    app.add_routes(
        [
            web.post("/mcp", _mcp),
            web.post("/{server}/{tools}/mcp", _mcp),
            web.post("/judge/chat/completions", _judge),
            web.post("/v1/chat/completions", _model),
            web.get("/counts", _counted),
        ]
    )
    port, loop = int(sys.argv[1]), uvloop.new_event_loop()
    web.run_app(app, host="127.0.0.1", port=port, print=None, shutdown_timeout=0.1, backlog=2048, loop=loop)
