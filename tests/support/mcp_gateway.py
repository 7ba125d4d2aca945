"""The real service and MCP listener, on loopback and in the test's own event loop."""

import json
from contextlib import asynccontextmanager
from dataclasses import dataclass

import httpx
import tomlkit

from gateway.mcp.protocol import META_CAPABILITIES, META_VERSION, MODERN
from gateway.server.listeners import Address, Listener, listen, serving
from gateway.service import Service
from gateway.web.mcp import McpApp, mcp_app
from tests.support.guests import TOOL_NAME, call, guest, when

STREAMING = {"accept": "application/json, text/event-stream"}

GATE = guest(
    when(TOOL_NAME, "forbidden", call("response.block", "not today")),
    when(TOOL_NAME, "garbled", call("response.reject-malformed", "unreadable")),
)


@asynccontextmanager
async def listening(app, port=0):
    bound = listen("test", Address(port=port))
    async with serving([Listener(bound, app)], grace_seconds=1):
        yield Address.of(bound).url


@asynccontextmanager
async def sdk_over_http(server, port=0, **options):
    app = server.streamable_http_app(**options)
    async with listening(app, port) as url, server.session_manager.run():
        yield f"{url}/mcp"


def rpc(method, params=None, id=1):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params or {}}


def tool_call(name, arguments=None, id=1):
    return rpc("tools/call", {"name": name, "arguments": arguments or {}}, id)


def modern(message, capabilities=None):
    """The message and its headers, as a 2026-07-28 client sends them."""
    params = message["params"]
    meta = {META_VERSION: MODERN, META_CAPABILITIES: capabilities or {}} | params.get("_meta", {})
    headers = {"mcp-protocol-version": MODERN, "mcp-method": message["method"]} | STREAMING
    if name := params.get("name") or params.get("uri"):
        headers["mcp-name"] = name
    return message | {"params": params | {"_meta": meta}}, headers


async def events(response):
    async for line in response.aiter_lines():
        if line.startswith("data:"):
            yield json.loads(line[5:])


@dataclass
class Gateway:
    service: Service
    app: McpApp
    http: httpx.AsyncClient
    judged: list
    """Every Evaluation so far."""

    def url(self, namespace="default"):
        return str(self.http.base_url.join(f"/{namespace}/mcp"))

    async def post(self, message, headers=None, namespace="default"):
        body = message if isinstance(message, str | bytes) else json.dumps(message)
        return await self.http.post(self.url(namespace), content=body, headers=headers)

    async def ask(self, message, headers=None, namespace="default"):
        return (await self.post(message, headers, namespace)).json()

    def stream(self, message, headers=STREAMING, namespace="default"):
        return self.http.stream("POST", self.url(namespace), json=message, headers=headers)

    async def session(self, capabilities=None, namespace="default"):
        """The headers of a new session."""
        hello = {"protocolVersion": "2025-11-25", "capabilities": capabilities or {}}
        response = await self.post(rpc("initialize", hello), namespace=namespace)
        return {"mcp-session-id": response.headers["mcp-session-id"]}


def write_project(folder, forwards, actions=None, rules=()):
    """`actions` maps a method to the component that judges it. By default GATE judges tools/call."""
    evaluators = []
    for number, (method, wasm) in enumerate(({"tools/call": GATE} if actions is None else actions).items()):
        (folder / f"{number}.wasm").write_bytes(wasm)
        evaluators.append(
            {
                "name": f"gate-{number}",
                "trigger": {"method": method},
                "engine": {"type": "passthrough"},
                "processor": {"path": f"{number}.wasm"},
            }
        )
    config = {
        "forwards": list(forwards),
        "evaluators": evaluators,
        "governance": {"default": {"no_match": "allow"}},
    }
    if rules:
        config["action_policy"] = {"rules": list(rules)}
    (folder / "wanaku.yaml").write_text(json.dumps(config))


@asynccontextmanager
async def gateway(folder, forwards=(), *, actions=None, rules=(), **settings):
    write_project(folder, forwards, actions, rules)
    (folder / "workbench.toml").write_text(tomlkit.dumps(settings))
    service = await Service.start(folder / "wanaku.yaml", "none", base=folder)
    try:
        judged = []
        service.observe(lambda evaluation, _: judged.append(evaluation))
        app = mcp_app(service, service.upstreams, service.settings)
        async with (
            listening(app) as url,
            httpx.AsyncClient(base_url=url, timeout=60, trust_env=False) as http,
        ):
            try:
                yield Gateway(service, app, http, judged)
            finally:
                app.end_streams()
    finally:
        await service.close()
