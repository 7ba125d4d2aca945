"""An HTTP upstream of the handshake era whose every byte a test can choose."""

import json
import secrets

from aiohttp import web

from gateway.model import jsontext


def tool(name, **more):
    return {"name": name, "inputSchema": {"type": "object"}, **more}


def result(message, value):
    body = jsontext.encode({"jsonrpc": "2.0", "id": message["id"], "result": value})
    return web.Response(body=body, content_type="application/json")


def event(message):
    return f"data: {json.dumps({'jsonrpc': '2.0', **message})}\r\n\r\n".encode()


async def open_stream(request):
    stream = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await stream.prepare(request)
    return stream


class ScriptedUpstream:
    """`handlers[method](request, message)` replaces an answer. A call is echoed by default."""

    def __init__(self, *tools):
        self.tools = list(tools or [tool("echo")])
        self.capabilities = {"tools": {}}
        self.handlers = {}
        self.sessions = set()
        self.ended = []
        self.lost_session_status = 404
        self.received = []
        """The method, headers and body of everything posted."""
        self.port = 0

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/mcp"

    def bodies(self, method):
        return [body for name, _, body in self.received if name == method]

    def headers(self, method):
        return [headers for name, headers, _ in self.received if name == method]

    async def start(self, tls=None):
        app = web.Application(client_max_size=2**26)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, shutdown_timeout=0.01, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, ssl_context=tls).start()
        self.port = self._runner.addresses[0][1]
        return self

    async def stop(self):
        self.sessions.clear()
        await self._runner.cleanup()

    async def _handle(self, request):
        session = request.headers.get("mcp-session-id")
        if request.path != "/mcp":
            return web.Response(status=307, headers={"location": request.query["to"]})
        if request.method == "DELETE":
            self.ended.append(session)
            return web.Response()
        if request.method == "GET":
            return (
                await self.handlers["GET"](request, None)
                if "GET" in self.handlers
                else web.Response(status=405)
            )
        body = await request.read()
        message = jsontext.loads(body)
        method = message.get("method")
        if method != "initialize" and session not in self.sessions:
            return web.Response(
                status=self.lost_session_status if session else 400, text="No valid session ID"
            )
        self.received.append((method, request.headers, body))
        if method in self.handlers:
            return await self.handlers[method](request, message)
        if method is None or "id" not in message:
            return web.Response(status=202)
        if method == "initialize":
            offer = {"protocolVersion": "2025-06-18", "capabilities": self.capabilities}
            response = result(message, offer | {"serverInfo": {"name": "scripted", "version": "1"}})
            response.headers["mcp-session-id"] = session = secrets.token_hex()
            self.sessions.add(session)
            return response
        if method == "tools/list":
            return result(message, {"tools": self.tools})
        if method == "tools/call":
            return result(
                message, {"content": [], "structuredContent": message["params"].get("arguments", {})}
            )
        return result(message, {})
