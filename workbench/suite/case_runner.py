"""Runs calls through the pipeline on a compiled project."""

from typing import NamedTuple

from gateway.model.action import ProcessorLimits
from gateway.model.decision import Decision, Outcome
from gateway.model.reasons import DENIED, Reason
from gateway.model.request import Request
from gateway.model.trace import Evaluation, Step, Trace
from gateway.model.world import Effects, FixedWorld
from gateway.pipeline import Ports, evaluate
from gateway.wasm import Runner
from workbench.calls import Call
from workbench.cases.case import Case
from workbench.compiled import CompiledProject
from workbench.replies import faults
from workbench.replies.recorder import Engines, Recorder, RecordingOutbound
from workbench.result import Result


class TimedEvaluation(NamedTuple):
    evaluation: Evaluation
    engine_ms: float
    """What the engines took when they really answered, without any wait for a rate limit."""


class SampleResult(Result):
    """A result that remembers its call, so that it can be saved as a case."""

    def __init__(self, evaluation: Evaluation, project: CompiledProject, sample: Call | Case) -> None:
        super().__init__(evaluation, project.redactor)
        self._sample = sample

    @property
    def call(self) -> Call:
        """Redacted, like the rest of a result."""
        assert self._redactor
        call = self._sample.call if isinstance(self._sample, Case) else self._sample
        return call.redacted(self._redactor)


class CaseRunner:
    """For one job on one event loop."""

    def __init__(self, project: CompiledProject, engines: Engines = "replay") -> None:
        self.project = project
        self.recorder = Recorder(project.root, project.redactor, engines)
        self._runners: dict[ProcessorLimits, Runner] = {}

    async def run(self, call: Call) -> Result:
        return SampleResult((await self.evaluate(call)).evaluation, self.project, call)

    async def evaluate(self, call: Call, repeat: int = 1) -> TimedEvaluation:
        """A call's own replies outrank the engines."""
        project, recording = self.project, RecordingOutbound(self.recorder, repeat)
        if unknown := _unknown_target(project, call.request):
            return TimedEvaluation(unknown, 0.0)
        snapshot, limits, outbound = faults.staged(
            call.replies, project.snapshot, project.settings.processor, recording
        )
        if limits not in self._runners:
            self._runners[limits] = Runner(limits, sheds_load=False)
        try:
            world = FixedWorld.with_chat(project.catalog, call.request.namespace, call.history)
            evaluation = await evaluate(call.request, snapshot, world, Ports(outbound, self._runners[limits]))
            if recording.error:
                raise recording.error
            if recording.fresh:
                await recording.save(evaluation)
        finally:
            for lock in recording.locks.values():
                lock.release()
        return TimedEvaluation(evaluation, recording.ms)


def _unknown_target(project: CompiledProject, request: Request) -> Evaluation | None:
    """A guess at the labels could pass a case that the gateway decides the other way."""
    posture = project.snapshot.governance.posture(request.namespace)
    if posture.mode == "disabled" or not (doubt := project.catalog.doubt(request, project.snapshot.policy)):
        return None
    decision = Decision(Outcome.UNDETERMINED, Reason.TARGET_UNKNOWN, DENIED, doubt)
    trace = Trace(posture.mode, posture.audit_level, steps=[Step("policy", "skipped", doubt)])
    return Evaluation(request, decision, decision, Effects(), trace)
