"""Runs calls through the pipeline on a compiled project."""

from collections.abc import Awaitable, Callable
from copy import copy
from dataclasses import replace
from time import time_ns
from typing import TYPE_CHECKING, NamedTuple

from msgspec import structs

from gateway.model.action import ProcessorLimits
from gateway.model.chat import read_turns
from gateway.model.decision import Decision, Outcome
from gateway.model.effects import Effects
from gateway.model.reasons import DENIED, Reason
from gateway.model.request import Request
from gateway.model.situations import after
from gateway.model.trace import Evaluation, Step, Trace
from gateway.model.world import FixedWorld, Situation
from gateway.pipeline import Ports, evaluate
from gateway.redaction import Redactor
from gateway.redaction.removed import output_to_keep, removed_from
from gateway.snapshot import Snapshot
from gateway.wasm import Runner
from workbench import both_stages
from workbench.callers import turned_away, with_roles
from workbench.calls import Call
from workbench.captured import Original, as_judged, original_of
from workbench.compiled import CompiledProject
from workbench.replies import faults, retries
from workbench.replies.recorder import Engines, Recorder, RecordingOutbound
from workbench.result import Result
from workbench.situations import dated
from workbench.suite.cost import Meter
from workbench.suite.metering import MeteredOutbound, Watcher

if TYPE_CHECKING:
    from workbench.cases.case import Case

Judge = Callable[[Call, Snapshot, Ports], Awaitable[Evaluation]]


class TimedEvaluation(NamedTuple):
    evaluation: Evaluation
    engine_ms: float
    """What the engines took when they really answered, without any wait for a rate limit."""
    redactor: Redactor
    """The project's, and the call's own."""


class SampleResult(Result):
    """A result that remembers its call, so that it can be judged again or saved as a case."""

    def __init__(self, run: TimedEvaluation, sample: "Call | Case") -> None:
        super().__init__(run.evaluation, run.redactor)
        self._sample = sample

    @property
    def judged(self) -> Evaluation:
        """It is not redacted."""
        return self._judged

    @property
    def original(self) -> Original:
        assert self._redactor
        call = self._sample if isinstance(self._sample, Call) else self._sample.call
        earlier = original_of(call)
        keeps_time = earlier.keeps_time if earlier else call.request.time is not None
        call = as_judged(call)
        if self._judged.request.output:
            call = structs.replace(call, result=output_to_keep(self._judged))
        original = Original.of(call, self._judged, self._redactor, keeps_time)
        return replace(original, lacks_conversation=earlier.lacks_conversation) if earlier else original


class CaseRunner:
    """For one job on one event loop."""

    def __init__(
        self,
        project: CompiledProject,
        engines: Engines = "replay",
        *,
        one_call: bool = False,
        watcher: Watcher | None = None,
    ) -> None:
        self.project, self.meter, self._watcher = project, Meter(), watcher
        patience = retries.ONE_CALL_SECONDS if one_call else retries.SUITE_SECONDS
        self.recorder = Recorder(project.root, project.redactor, engines, patience)
        self._runners: dict[ProcessorLimits, Runner] = {}

    async def run(self, call: Call) -> Result:
        return SampleResult(await self.evaluate(call), call)

    def on(self, project: CompiledProject) -> "CaseRunner":
        """For a variant of its project, with the same recorder and meter."""
        other = copy(self)
        other.project = project
        return other

    async def evaluate(self, call: Call, repeat: int = 1, judge: Judge | None = None) -> TimedEvaluation:
        """A call's own replies outrank the engines. A scenario brings a `judge` that has a past."""
        project, recording = self.project, RecordingOutbound(self.recorder, repeat)
        # A gateway's `redact` knows its own credentials, and not those that a case only lists as secret.
        is_original, call = original_of(call) is not None, as_judged(call)
        known = project.redactor.joined(call.redactor) if is_original else project.redactor
        redactor = project.redactor.joined(call.redactor)
        if call.result or call.earlier_calls:
            redactor = call.knowing(redactor)
        if call.request.caller.name:
            call = call.by(with_roles(call.request.caller, project.settings))
        if unknown := turned_away(call.request, project.settings) or _unknown_target(project, call.request):
            return TimedEvaluation(
                structs.replace(unknown, chat=tuple(read_turns(call.history))), 0.0, redactor
            )
        metered = MeteredOutbound(recording, self.meter, self._watcher)
        snapshot, limits, outbound = faults.staged(
            call.replies, project.snapshot, project.settings.processor, metered
        )
        if (runner := self._runners.get(limits)) is None:
            runner = self._runners[limits] = Runner(limits, sheds_load=False)
        try:
            evaluation = await (judge or self._judge)(call, snapshot, Ports(outbound, runner, known))
            if evaluation.request.output:
                redactor = redactor.learning(removed_from(evaluation))
            if recording.error:
                raise recording.error
            if recording.fresh:
                recording.save(evaluation, redactor)
        finally:
            recording.release()
        if metered.dollars is not None and not call.replies:
            self.meter.count_call(metered.dollars)
        if self._watcher:
            self._watcher.after(project, call, evaluation)
        return TimedEvaluation(evaluation, recording.ms, redactor)

    async def _judge(self, call: Call, snapshot: Snapshot, ports: Ports) -> Evaluation:
        request = call.request
        situation = dated(call.situation or Situation(), _time(request))
        world = FixedWorld.with_chat(self.project.catalog, request.namespace, call.history, situation)
        if call.stage:
            return await evaluate(structs.replace(request, output=call.result), snapshot, world, ports)
        judged = await evaluate(request, snapshot, world, ports)
        if not (call.result and judged.decision.proceeds):
            return judged
        world = structs.replace(world, situation=after(situation, judged))
        result = await evaluate(structs.replace(request, output=call.result), snapshot, world, ports)
        return both_stages.joined(judged, result)


def _time(request: Request) -> int:
    return time_ns() // 1_000_000 if request.time is None else request.time


def _unknown_target(project: CompiledProject, request: Request) -> Evaluation | None:
    """A guess at the labels could pass a case that the gateway decides the other way."""
    posture = project.snapshot.governance.posture(request.namespace)
    if posture.mode == "disabled" or not (doubt := project.catalog.doubt(request, project.snapshot)):
        return None
    decision = Decision(Outcome.UNDETERMINED, Reason.TARGET_UNKNOWN, DENIED, doubt)
    trace = Trace(posture.mode, posture.audit_level, steps=[Step("policy", "skipped", doubt)])
    trace.time = _time(request)
    return Evaluation(request, decision, decision, Effects(), trace)
