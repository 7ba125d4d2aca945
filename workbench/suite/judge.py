"""Runs calls on a bench, with engine replies that are live, recorded, or recorded on the way."""

import asyncio
from typing import Literal, NamedTuple, get_args
from weakref import WeakValueDictionary

from msgspec import Struct, field

from gateway.config.connections import OpaConnection
from gateway.engines.outbound import HttpCall, HttpReply, Outbound
from gateway.model.action import ProcessorLimits
from gateway.model.errors import Error, suggest
from gateway.model.reasons import Failure, Reason
from gateway.model.trace import Evaluation
from gateway.pipeline import Ports, evaluate
from gateway.wasm import Runner
from workbench import faults
from workbench.bench import LIVE, Bench
from workbench.calls import Call
from workbench.result import Result
from workbench.stand_in import is_stand_in
from workbench.suite.case import Case
from workbench.suite.recordings import Recording, Sample
from workbench.suite.retries import Patient

Engines = Literal["replay", "record", "live"]

NO_RECORDING = (
    "no recording fits: the call is new, or its prompt or model has changed. "
    'Record it with `workbench test --record` or engines="record".'
)
# The engine's server gave no answer. A reply that merely misses the schema is an answer, and is recorded.
_NOT_AN_ANSWER = frozenset(
    (
        Reason.LLM_FAILED,
        Reason.REMOTE_AUTH_FAILED,
        Reason.REMOTE_ENGINE_FAILED,
        Reason.POLICY_ERROR,
        Reason.DECISION_UNDEFINED,
        Reason.DECISION_INVALID,
        Reason.INTERNAL_ERROR,
    )
)


class Judged(NamedTuple):
    evaluation: Evaluation
    engine_ms: float
    """What the engines took when they really answered, without any wait for a rate limit."""


class Tried(Result):
    """A result that remembers its call, so that it can be saved as a case."""

    def __init__(self, evaluation: Evaluation, bench: Bench, sample: Call | Case) -> None:
        super().__init__(evaluation, bench.redactor)
        self._sample = sample

    @property
    def call(self) -> Call:
        """Redacted, like the rest of a result."""
        assert self._redactor
        call = self._sample.call if isinstance(self._sample, Case) else self._sample
        history, replies = self._redactor.knowing(call.request.params).data([call.history, call.replies])
        return Call(self.request, tuple(history), tuple(replies))


class Judge:
    """For one job on one event loop. The stand-in model always answers for itself, and is never recorded."""

    def __init__(self, bench: Bench, engines: Engines = "replay") -> None:
        if engines not in get_args(Engines):
            raise Error(f"engines cannot be '{engines}'.{suggest(str(engines), get_args(Engines))}")
        self.bench, self.engines = bench, engines
        self.network = Patient(LIVE)
        self.used: dict[tuple[str, int], Sample] = {}
        """Each reply that was replayed or recorded, by its file and its number there."""
        self.recorded = 0
        self.asking: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._runners: dict[ProcessorLimits, Runner] = {}

    @property
    def recordings(self) -> frozenset[str]:
        return frozenset(path for path, _ in self.used)

    async def run(self, call: Call, outbound: Outbound | None = None) -> Result:
        """A call's own replies outrank `outbound`, which outranks the engines."""
        return Tried((await self.judge(call, outbound=outbound)).evaluation, self.bench, call)

    async def judge(self, call: Call, repeat: int = 1, outbound: Outbound | None = None) -> Judged:
        bench, take = self.bench, _Take(self, repeat)
        snapshot, limits, outbound = faults.staged(
            call.replies, bench.snapshot, bench.settings.processor, outbound or take
        )
        if limits not in self._runners:
            self._runners[limits] = Runner(limits, sheds_load=False)
        try:
            ports = Ports(outbound, self._runners[limits])
            evaluation = await evaluate(call.request, snapshot, call.world(bench.catalog), ports)
            if take.error:
                raise take.error
            if take.fresh:
                await take.save(evaluation)
        finally:
            for lock in take.locks.values():
                lock.release()
        return Judged(evaluation, take.ms)


class _Take(Struct):
    """The outbound seam of one evaluation. It records afterwards, when it knows which replies were errors."""

    judge: Judge
    repeat: int
    ms: float = 0.0
    error: Error | OSError | None = None
    """A fault in the project's files. The pipeline would pass it off as the engine's."""
    fresh: list[tuple[Recording, HttpReply, float]] = field(default_factory=list)
    locks: dict[str, asyncio.Lock] = field(default_factory=dict)

    async def post(self, call: HttpCall) -> HttpReply:
        try:
            if self.judge.engines == "live" or is_stand_in(call.connection):
                reply, ms = await self.judge.network.post(call)
            else:
                reply, ms = await self._from(Recording.of(self.judge.bench.root, call))
        except (Error, OSError) as error:
            self.error = error
            raise Failure(Reason.NO_REPLY, str(error)) from error
        self.ms += ms
        return reply

    async def _from(self, recording: Recording) -> tuple[HttpReply, float]:
        judge, place = self.judge, (recording.path, self.repeat)
        records = judge.engines == "record"
        if records and recording.path not in self.locks:
            # Cases that ask the same thing get one answer, as they will on replay.
            lock = judge.asking.setdefault(recording.path, asyncio.Lock())
            await lock.acquire()
            self.locks[recording.path] = lock
        sample = judge.used.get(place)
        # We cannot see an OPA policy change, so recording always asks again.
        if sample is None and not (records and isinstance(recording.call.connection, OpaConnection)):
            sample = recording.samples().get(str(self.repeat))
        if sample is not None:
            judge.used[place] = sample
            return recording.replay(sample)
        if not records:
            raise Failure(Reason.NO_REPLY, NO_RECORDING)
        reply, ms = await judge.network.post(recording.call)
        self.fresh.append((recording, reply, ms))
        return reply, ms

    async def save(self, evaluation: Evaluation) -> None:
        judge = self.judge
        redactor = judge.bench.redactor.knowing(evaluation.request.params)
        errors = [
            trace.exchanges[-1].request
            for trace in evaluation.traces
            if trace.exchanges and trace.evaluator and trace.evaluator.reason_code in _NOT_AN_ANSWER
        ]
        for recording, reply, ms in self.fresh:
            if not any(recording.call.body is body for body in errors):
                sample = await asyncio.to_thread(recording.add, self.repeat, reply, ms, redactor)
                judge.used[recording.path, self.repeat] = sample
                judge.recorded += 1
