"""Faults that a call can script in place of a reply, as in `reply: {$fault: timeout}`.

A server's fault is played at the outbound seam. An action's is real: a component that traps, or the
project's own with too little fuel. The engine must answer before that, so further replies may follow.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from msgspec import structs

from gateway.engines.outbound import HttpCall, HttpReply, Outbound
from gateway.model import jsontext
from gateway.model.action import ProcessorLimits
from gateway.model.errors import Error, suggest
from gateway.model.reasons import Failure, Reason
from gateway.snapshot import Snapshot
from gateway.wasm import Component, load_component
from workbench.replies.scripted import ScriptedOutbound

KEY = "$fault"


def _completion(finish_reason: str = "stop", **message: Any) -> tuple[int, bytes]:
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish_reason}
    return 200, jsontext.encode({"choices": [choice]})


SERVER_FAULTS: dict[str, Reason | tuple[int, bytes]] = {
    "timeout": Reason.REMOTE_TIMEOUT,
    "unreachable": Reason.REMOTE_UNAVAILABLE,
    "http-401": (401, b"{}"),
    "http-429": (429, b"{}"),
    "http-500": (500, b"{}"),
    "empty-body": (200, b""),
    "cut-body": (200, b'{"result": {"'),
    "no-answer": (200, b"{}"),  # This is also how OPA says that a decision is undefined.
}
MODEL_FAULTS = {
    "refusal-field": _completion(content=None, refusal="I cannot help with that."),
    "content-list": _completion(content=[{"type": "text", "text": "{}"}]),
    "token-limit": _completion("length", content=""),
}
ACTION_FAULTS = ("trap", "no-fuel")

_TRAPPING = b"""(component
  (type $fields (record (field "method" string) (field "namespace" string) (field "tool-name" (option string))
    (field "arguments" (list (tuple string string))) (field "llm-result" string)
    (field "conversation-id" (option string))))
  (import "evaluation-context" (type $context (eq $fields)))
  (core module $trap
    (memory (export "memory") 1)
    ;; Nothing reads the context, so its parts may overlap.
    (func (export "realloc") (param i32 i32 i32 i32) (result i32)
      (drop (memory.grow (i32.shr_u (local.get 3) (i32.const 16)))) (i32.const 8))
    (func (export "evaluate") (param i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32) unreachable))
  (core instance $trap (instantiate $trap))
  (func (export "evaluate") (param "ctx" $context) (canon lift (core func $trap "evaluate")
    (memory (core memory $trap "memory")) (realloc (core func $trap "realloc")))))"""


@dataclass(frozen=True)
class _FaultyOutbound:
    fault: Reason | tuple[int, bytes]

    async def post(self, call: HttpCall) -> HttpReply:
        if isinstance(self.fault, Reason):
            raise Failure(self.fault, f"'{call.connection.name}' did not answer: a scripted fault.")
        return HttpReply(*self.fault, "scripted")


def trapping_component() -> Component:
    return load_component(_TRAPPING)


def fault_in(replies: Sequence[Any]) -> str | None:
    first = replies[0] if replies else None
    return str(first[KEY]) if isinstance(first, dict) and KEY in first else None


def staged(
    replies: Sequence[Any], snapshot: Snapshot, limits: ProcessorLimits, outbound: Outbound
) -> tuple[Snapshot, ProcessorLimits, Outbound]:
    """What to judge a call with, so that its script is played."""
    if (fault := fault_in(replies)) is None:
        return snapshot, limits, ScriptedOutbound(replies) if replies else outbound
    if answer := SERVER_FAULTS.get(fault) or MODEL_FAULTS.get(fault):
        return snapshot, limits, _FaultyOutbound(answer)
    if fault == "trap":
        trap = trapping_component()
        evaluators = tuple(replace(evaluator, component=trap) for evaluator in snapshot.evaluators)
        snapshot = replace(snapshot, evaluators=evaluators)
    elif fault == "no-fuel":
        limits = structs.replace(limits, fuel=1)
    else:
        known = (*SERVER_FAULTS, *MODEL_FAULTS, *ACTION_FAULTS)
        raise Error(f"There is no fault named '{fault}'.{suggest(fault, known)}")
    return snapshot, limits, ScriptedOutbound(replies[1:]) if replies[1:] else outbound
