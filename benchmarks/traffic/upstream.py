"""An MCP server and a model that cost next to nothing, as they share the cores with what is measured.

/N/mcp lists N tools, in both eras, and echoes each call's text. The model says "green": at /v1 after
200 ms, and at /instant at once.
/files/mcp lists the filesystem server's tools, and answers as it does for a file of 1 KB.
"""

import asyncio
import json
import sys
from functools import cache
from typing import Any, cast

import httptools
import msgspec
import uvloop

from workbench.project.scaffold import STARTERS

MODEL_SECONDS = 0.2

_COMPLETION = {
    "choices": [{"message": {"role": "assistant", "content": '{"level":"green"}'}, "finish_reason": "stop"}]
}
_CACHING = {"ttlMs": 3_600_000, "cacheScope": "public"}
"""A proxy may keep the list, as the gateway does."""
_OFFER = {"capabilities": {"tools": {}}}
_FILE = "The meeting moved to Thursday, and the agenda is in the shared folder.\n" * 15


@cache
def _tools(count: int) -> list[dict[str, Any]]:
    schema = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
    names = ["echo", "spin", *(f"tool-{number}" for number in range(count - 2))]
    return [
        {"name": name, "description": f"Returns the text that {name} is given.", "inputSchema": schema}
        for name in names
    ]


def _filesystem_tools() -> list[dict[str, Any]]:
    pinned = json.loads((STARTERS / "team-gateway/tools.json").read_bytes())["tools"]
    return [tool for tool in pinned if tool.pop("forwardId") == "files"]


def _result(path: bytes, method: str, params: dict[str, Any]) -> dict[str, Any]:
    match method:
        case "tools/call" if path == b"/files/mcp":
            text = f"{params['arguments']['path']}\n{_FILE}"[:1024]
            return {"content": [{"type": "text", "text": text}], "structuredContent": {"content": text}}
        case "tools/list" if path == b"/files/mcp":
            return {"tools": _filesystem_tools()} | _CACHING
        case "tools/call":
            return {"content": [{"type": "text", "text": params["arguments"]["text"]}]}
        case "tools/list":
            return {"tools": _tools(int(path.split(b"/")[1]))} | _CACHING
        case "server/discover":
            return {"supportedVersions": ["2026-07-28"]} | _OFFER | _CACHING
        case "initialize":
            return {
                "protocolVersion": "2025-11-25",
                "serverInfo": {"name": "instant", "version": "1"},
            } | _OFFER
    return {}


class _Connection(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._parser = httptools.HttpRequestParser(self)
        self._body: list[bytes] = []

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_url(self, path: bytes) -> None:
        self._path = path

    def on_body(self, chunk: bytes) -> None:
        self._body.append(chunk)

    def on_message_complete(self) -> None:
        body, self._body = b"".join(self._body), []
        if self._path.startswith(b"/instant/"):
            self._send(b"200 OK", _COMPLETION)
        elif self._path.endswith(b"/chat/completions"):
            asyncio.get_running_loop().call_later(MODEL_SECONDS, self._send, b"200 OK", _COMPLETION)
        elif not body:
            self._send(b"405 Method Not Allowed")
        elif "id" not in (message := msgspec.json.decode(body)):
            self._send(b"202 Accepted")
        else:
            result = _result(self._path, message["method"], message.get("params", {})) | {
                "resultType": "complete"
            }
            self._send(b"200 OK", {"jsonrpc": "2.0", "id": message["id"], "result": result})

    def _send(self, status: bytes, value: object = None) -> None:
        body = msgspec.json.encode(value) if value else b""
        head = b"HTTP/1.1 %b\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n" % (
            status,
            len(body),
        )
        self._transport.write(head + body)


async def _serve(port: int) -> None:
    server = await asyncio.get_running_loop().create_server(_Connection, "127.0.0.1", port, backlog=2048)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1])))
