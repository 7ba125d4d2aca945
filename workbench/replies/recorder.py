"""Engine replies that are live, replayed, or recorded on the way."""

import asyncio
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args
from weakref import WeakValueDictionary

from msgspec import Struct, field

from gateway.config.connections import OpaConnection
from gateway.engines.http import HttpOutbound
from gateway.engines.outbound import HttpCall, HttpReply
from gateway.files import SCRATCH, prepare_scratch
from gateway.model.errors import Error, suggest
from gateway.model.reasons import Failure, Reason
from gateway.model.trace import Evaluation
from gateway.redaction import Redactor
from workbench.replies.local_opa import LocalOpa
from workbench.replies.recordings import Recording, Sample
from workbench.replies.retries import RetryingOutbound
from workbench.replies.stand_in import StandIn, is_stand_in
from workbench.replies.used import UsedReplies

Engines = Literal["replay", "record", "live"]

NO_RECORDING = (
    "no recording fits: the call is new, or its prompt or model has changed. "
    'Record it with `workbench test --record` or engines="record".'
)
# The engine's server gave no answer. A reply that merely misses the schema is an answer, and is recorded.
# So is its word that a prompt is too long, since that decides the call.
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
OPA = LocalOpa(HttpOutbound())
_LIVE = StandIn(OPA)
"""The real engines, for the bridge's loop."""


def check_engines(engines: Engines) -> None:
    if engines not in get_args(Engines):
        raise Error(f"engines cannot be '{engines}'.{suggest(str(engines), get_args(Engines))}")


def is_asked_again(sample: Sample | None) -> bool:
    """When recording. A prompt that was too long may fit now, since the context may have grown."""
    return isinstance(sample, dict) and "too_long" in sample


def _is_renewed(recording: Recording, sample: Sample) -> bool:
    """OPA may read more than the project holds, and costs nothing, so recording always asks it again."""
    return isinstance(recording.call.connection, OpaConnection) or is_asked_again(sample)


class Recorder:
    """For one job on one event loop. The stand-in model always answers for itself, and is never recorded."""

    def __init__(self, root: Path, redactor: Redactor, engines: Engines, patience: float) -> None:
        check_engines(engines)
        self.root, self.redactor, self.engines = root, redactor, engines
        self.network = RetryingOutbound(_LIVE, patience)
        self.used = UsedReplies()
        """Those that were replayed or recorded."""
        self.renewed: set[tuple[str, int]] = set()
        """The file and repeat of each reply that every job asks for again, once this one has."""
        self.outdated: set[str] = set()
        """The files whose place OPA took in a replay."""
        self.recorded = 0
        self.asking: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self.aside: Path | None = None
        """Where new recordings go, if not into the project. Those of the project are still used."""

    def place(self, call: HttpCall) -> Recording:
        own = Recording.of(self.root, call)
        return Recording.of(self.aside, call) if self.aside and not own.samples() else own

    @property
    def files_used(self) -> frozenset[str]:
        return frozenset((*self.used.files(), *self.outdated))

    @cached_property
    def scratch(self) -> str:
        prepare_scratch(self.root)
        return str(self.root / SCRATCH)


class RecordingOutbound(Struct):
    """The outbound seam of one evaluation. It records afterwards, when it knows which replies were errors."""

    recorder: Recorder
    repeat: int
    ms: float = 0.0
    error: Error | OSError | None = None
    """A fault in the project's files. The pipeline would pass it off as the engine's."""
    fresh: list[tuple[Recording, HttpReply, float]] = field(default_factory=list)
    locks: dict[str, asyncio.Lock] = field(default_factory=dict)

    async def post(self, call: HttpCall) -> HttpReply:
        try:
            if self.recorder.engines == "live" or is_stand_in(call.connection):
                reply, ms = await self._ask(call)
            else:
                reply, ms = await self._from(self.recorder.place(call))
        except (Error, OSError) as error:
            self.error = error
            raise Failure(Reason.NO_REPLY, str(error)) from error
        self.ms += ms
        return reply

    async def _ask(self, call: HttpCall) -> tuple[HttpReply, float]:
        if call.rego:  # A mistake in it stops the run, and is no outage for `on_failure` to decide.
            await OPA.prepare(call.rego)
        return await self.recorder.network.post(call)

    async def _from(self, recording: Recording) -> tuple[HttpReply, float]:
        recorder, place = self.recorder, (recording.path, self.repeat)
        records = recorder.engines == "record"
        if records and recording.path not in self.locks:
            # Cases that ask the same thing get one answer, as they will on replay.
            lock = recorder.asking.setdefault(recording.path, asyncio.Lock())
            await lock.acquire()
            self.locks[recording.path] = lock
        sample = recording.sample(self.repeat)
        if sample is not None and not (
            records and _is_renewed(recording, sample) and place not in recorder.renewed
        ):
            recorder.used.add(recording, self.repeat, sample)
            return recording.replay(sample)
        if not records and recording.call.rego:
            recorder.outdated.add(recording.path)
            return await self._ask(recording.call)
        if not records:
            raise Failure(Reason.NO_REPLY, NO_RECORDING)
        reply, ms = await self._ask(recording.call)
        self.fresh.append((recording, reply, ms))
        return reply, ms

    def release(self) -> None:
        """Let those that wait with the same requests go on."""
        for lock in self.locks.values():
            lock.release()

    def save(self, evaluation: Evaluation, redactor: Redactor) -> None:
        errors = [
            trace.exchanges[-1].request
            for trace in evaluation.traces
            if trace.exchanges and trace.evaluator and trace.evaluator.reason_code in _NOT_AN_ANSWER
        ]
        self.keep(redactor.knowing_from(evaluation), errors)

    def keep(self, redactor: Redactor, errors: Sequence[dict[str, Any]] = ()) -> None:
        """Record the new replies, but not those to the requests in `errors`."""
        recorder = self.recorder
        for recording, reply, ms in self.fresh:
            if not any(recording.call.body is body for body in errors):
                within = redactor.within(recording.call.body)
                sample = recording.add(self.repeat, reply, ms, within, recorder.scratch)
                recorder.used.add(recording, self.repeat, sample)
                if _is_renewed(recording, sample):
                    recorder.renewed.add((recording.path, self.repeat))
                recorder.recorded += 1
