"""The real pipeline on a configuration given as data, and an engine server that does as it is told."""

import asyncio
import json
import socket

from aiohttp import web

from gateway.config import Settings, read_config
from gateway.engines.http import HttpOutbound
from gateway.model.catalog import Catalog, Entry
from gateway.model.request import Request
from gateway.model.world import FixedWorld
from gateway.pipeline import Ports, evaluate
from gateway.snapshot import Snapshot, compile_evaluators
from gateway.wasm import Runner, load_component
from workbench.resources import ACTIONS

ALLOW_ALL = {"rules": [{"id": "all", "effect": "allow", "selectors": {"target_type": "tool"}}]}
LEVELS = {
    "type": "object",
    "properties": {"level": {"enum": ["green", "yellow", "red"]}},
    "required": ["level"],
}
PASSTHROUGH = {"type": "passthrough"}
GREEN, RED = '{"level":"green","reason":"fine"}', '{"level":"red","reason":"prod"}'


def bundled(name):
    return (ACTIONS / "dist" / f"{name}_action.wasm").read_bytes()


def tool_call(name="restart", namespace="default", **arguments):
    return Request("tools/call", {"name": name, "arguments": arguments}, namespace)


def catalog(**namespaces):
    return Catalog(
        Entry("tool", {"name": name, "description": f"About {name}"}, namespace, forward=namespace)
        for namespace, names in namespaces.items()
        for name in names
    )


def evaluator(engine, name="gate", method="tools/call", namespace=None):
    trigger = {"method": method, "namespace": namespace}
    return {"name": name, "trigger": trigger, "engine": engine, "processor": {"path": name}}


def llm(**changes):
    return {"type": "llm", "operation": "classify", "prompt": "Judge.", "connection": "model", **changes}


def snapshot(sections, actions, settings=None):
    """`actions` holds each evaluator's component, by the evaluator's name."""
    config = read_config(json.dumps({"action_policy": ALLOW_ALL, **sections}))
    assert config.problems == []
    evaluators = compile_evaluators(
        config.evaluators or (),
        config.connections,
        settings or Settings(),
        lambda path: load_component(actions[path]),
    )
    return Snapshot(config.governance, config.action_policy, evaluators)


async def judge(compiled, request=None, world=None, outbound=None, runner=None):
    network, own_runner = HttpOutbound(), Runner(Settings().processor)
    try:
        ports = Ports(outbound or network, runner or own_runner)
        return await evaluate(request or tool_call(), compiled, world or FixedWorld(), ports)
    finally:
        await network.close()
        own_runner.close()


def completion(content, finish_reason="stop", **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    return {"choices": [choice], "usage": {"prompt_tokens": 11, "completion_tokens": 7}}


def unused_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


async def drip(request):
    """Never silent for long, and never done."""
    response = web.StreamResponse()
    await response.prepare(request)
    for _ in range(600):
        await response.write(b" ")
        await asyncio.sleep(0.05)
    return response


_PORTS_TAKEN = set()


def _on_a_new_port():
    """A process remembers what the model at a URL refuses, and no test may inherit that."""
    while (listener := socket.create_server(("127.0.0.1", 0))).getsockname() in _PORTS_TAKEN:
        listener.close()
    _PORTS_TAKEN.add(listener.getsockname())
    return listener


class EngineServer:
    """Answers from `replies` in order, then repeats the last.

    A reply is a JSON body, raw bytes, a status, or a handler. An error's body echoes the caller's key.
    """

    def __init__(self):
        self.replies, self.requests, self.bodies = [], [], []

    async def __aenter__(self):
        app = web.Application(client_max_size=1 << 26)
        app.router.add_post("/{path:.*}", self._answer)
        self._runner = web.AppRunner(app, handler_cancellation=True)
        await self._runner.setup()
        await web.SockSite(self._runner, _on_a_new_port()).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _answer(self, request):
        self.requests.append(request)
        self.bodies.append(await request.json())
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        if callable(reply):
            return await reply(request)
        if isinstance(reply, int):
            return web.Response(status=reply, text=f"upstream body {request.headers.get('Authorization')}")
        return web.Response(body=reply) if isinstance(reply, bytes) else web.json_response(reply)
