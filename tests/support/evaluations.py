"""Evaluations from the real pipeline, for the tests of what is derived from them."""

import json

from gateway.config import Settings, read_config
from gateway.engines.outbound import HttpReply
from gateway.model.request import Request
from gateway.model.world import FixedWorld
from gateway.pipeline import Ports, evaluate
from gateway.snapshot import Snapshot, compile_evaluators
from gateway.wasm import Runner, load_component
from tests.support.guests import LLM_RESULT, TOOL_NAME, TRAP, argument, call, guest, when

GUEST = guest(
    when(TOOL_NAME, "drop", call("response.block", argument(0))),
    when(TOOL_NAME, "odd", call("response.warn", LLM_RESULT)),
    when(TOOL_NAME, "chatty", call("log.info", argument(0))),
    when(TOOL_NAME, "trap", TRAP),
)
LLM = {"type": "llm", "connection": "m", "operation": "classify", "prompt": "Judge."}
RULES = [
    {"id": "all", "effect": "allow", "selectors": {"operation": "tools/call"}},
    {
        "id": "no-wipe",
        "effect": "deny",
        "reason_code": "wipes",
        "selectors": {"target_name": {"matcher": "exact", "value": "wipe"}},
    },
]


class Model:
    """Gives each reply in turn. A number is an HTTP status."""

    def __init__(self, replies):
        self.replies = list(replies)

    async def post(self, _):
        if isinstance(reply := self.replies.pop(0), int):
            return HttpReply(reply, b"")
        usage = {"prompt_tokens": 7, "completion_tokens": 2}
        return HttpReply(
            200, json.dumps({"choices": [{"message": {"content": reply}}], "usage": usage}).encode()
        )


async def judged(tool, arguments=None, *, replies=None, namespace="default", name="gate", **posture):
    """With `replies` the engine is a model that must answer with an object; without, it is passthrough."""
    engine = LLM | {"result_schema": {"type": "object"}} if replies else {"type": "passthrough"}
    trigger = {"method": "tools/call", "namespace": "default"}
    file = {
        "llm_connections": [{"name": "m", "url": "http://model.invalid/v1", "model": "m"}],
        "evaluators": [{"name": name, "trigger": trigger, "engine": engine, "processor": {"path": "a.wasm"}}],
        "action_policy": {"rules": RULES},
        "governance": {"default": posture},
    }
    config, settings = read_config(json.dumps(file)), Settings()
    assert not config.problems
    evaluators = compile_evaluators(
        config.evaluators, config.connections, settings, lambda _: load_component(GUEST)
    )
    snapshot = Snapshot(config.governance, config.action_policy, evaluators, None, False, 4, 2)
    request = Request("tools/call", {"name": tool, "arguments": arguments or {}}, namespace)
    runner = Runner(settings.processor)
    try:
        return await evaluate(request, snapshot, FixedWorld(), Ports(Model(replies or ()), runner))
    finally:
        runner.close()
