"""A call's way through the gate as a row of stops, each with what became of one call there."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from gateway.config import Config
from gateway.model.reasons import Reason
from gateway.model.trace import Evaluation

Kind = Literal["pins", "rules", "evaluator", "unjudged", "approval", "server", "result rules"]


@dataclass
class Stop:
    kind: Kind
    name: str
    status: str = ""
    """That of the call's last step there, or nothing if it did not get there."""
    summary: str = ""


def stops(config: Config, evaluation: Evaluation | None) -> list[Stop]:
    """In the order in which they are tried. One that most gates lack appears only if the call met it."""
    evaluators = config.evaluators or ()
    on_results = [Stop("evaluator", each.name) for each in evaluators if each.trigger.stage]
    on_requests = [Stop("evaluator", each.name) for each in evaluators if not each.trigger.stage]
    row = [
        Stop("pins", "Pins"),
        Stop("rules", "Rules"),
        *on_requests,
        Stop("unjudged", "No evaluator"),
        Stop("approval", "Approval"),
        Stop("server", "Server"),
        Stop("result rules", "Result rules"),
        *on_results,
    ]
    for met in _met(evaluation, bool(config.pin_tools)) if evaluation else ():
        for stop in row:
            if stop.kind == met.kind and met.name in ("", stop.name):
                stop.status, stop.summary = met.status, met.summary
    is_usual = {"pins": config.pin_tools, "unjudged": False, "result rules": on_results}
    return [stop for stop in row if stop.status or is_usual.get(stop.kind, True)]


def _met(evaluation: Evaluation, has_pins: bool) -> Iterator[Stop]:
    trace, request = evaluation.trace, evaluation.request
    if trace.call:
        yield from _met(trace.call, has_pins)
    if trace.listing:  # Its curator is the one stop that it shares with the call.
        yield from (stop for stop in _met(trace.listing, has_pins) if stop.kind == "evaluator")
    if has_pins and trace.policy and request.method == "tools/call" and not request.output:
        yield Stop("pins", "", "ok", "the tool is the one that was pinned")
    for step, part in trace.linked_steps():
        record = part.evaluator
        if record and record.reason_code is Reason.TOOL_HELD:
            yield Stop("pins", "", step.status, step.summary)
        elif step.stage in ("policy", "effects"):
            yield Stop("result rules" if request.output else "rules", "", step.status, step.summary)
        elif step.stage == "approval":
            yield Stop("approval", "", step.status, step.summary)
        elif step.stage == "curation" and step.status == "ok":
            continue
        elif record and record.name:
            yield Stop("evaluator", record.name, step.status, step.summary)
        elif not request.output:
            yield Stop("unjudged", "", step.status, step.summary)
    if evaluation.decision.proceeds and not request.output:
        yield Stop("server", "", "ok", "a gateway would send it on")
