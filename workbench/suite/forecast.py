"""How many requests a run would send to paid models. It is found by replaying the run, which sends none."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import urlsplit

from gateway.config.connections import Connection, LlmConnection, OpaConnection
from gateway.engines.outbound import HttpCall
from gateway.model import jsontext
from gateway.model.reasons import Reason
from gateway.model.trace import Evaluation
from gateway.network import is_loopback
from workbench.calls import Call
from workbench.compiled import CompiledProject
from workbench.display import counted, money, printable, shorten
from workbench.replies.recorder import Engines, RecordingOutbound, check_engines, is_asked_again
from workbench.replies.recordings import Recording
from workbench.replies.stand_in import is_stand_in
from workbench.suite.chains import evaluators_of
from workbench.suite.metering import Watcher
from workbench.suite.scores import BYTES_PER_TOKEN

Runnable = Callable[..., Awaitable[object]]
"""A suite, comparison, diff or drill that still takes `engines` and `watcher=`."""


def is_paid(connection: Connection) -> bool:
    """Its prices say so. Without any, a model on another machine is taken to be paid for."""
    if isinstance(connection, OpaConnection) or is_stand_in(connection):
        return False
    if (dollars := connection.cost(1, 1)) is not None:
        return dollars > 0
    return _is_elsewhere(connection.url)


@lru_cache
def _is_elsewhere(url: str) -> bool:
    return not is_loopback(urlsplit(url).hostname or "")


@dataclass(repr=False)
class Forecast:
    """It is false if no paid model would be asked. It foresees no correction and no retry."""

    by_model: Counter[str] = field(default_factory=Counter)
    """The requests to each model and its connection."""
    more: int = 0
    """How many may follow, further down a chain, depending on replies that are not known yet."""
    prompt_cost: float | None = 0.0
    """An estimate in dollars for the prompts of `requests`. None if a connection has no prices."""

    @property
    def requests(self) -> int:
        return self.by_model.total()

    def __bool__(self) -> bool:
        return bool(self.requests or self.more)

    def __repr__(self) -> str:
        if not self:
            return "This run sends no request to a paid model."
        if not self.requests:
            return f"This run sends up to {counted(self.more, 'request')} to a paid model."
        sent = " and ".join(f"{counted(count, 'request')} to {name}" for name, count in self.by_model.items())
        more = f", and up to {self.more:,} more down the chain" if self.more else ""
        cost = self.prompt_cost and f" The prompts cost about {money(self.prompt_cost)}, plus the replies."
        return printable(f"This run sends {sent}{more}.{cost or ''}")


async def forecast(job: Runnable, engines: Engines) -> Forecast:
    check_engines(engines)
    counter = _Counter(engines)
    if engines != "replay":
        await job("replay", watcher=counter)
    return counter.forecast


class Announcer(Watcher):
    """Holds a job's first paid request until `tell` has its forecast. A run that needs none loses no time."""

    def __init__(self, job: Runnable, engines: Engines, tell: Callable[[Forecast], object]) -> None:
        self._job, self._engines, self._tell = job, engines, tell
        self._is_told, self._lock = False, asyncio.Lock()

    async def before(self, request: HttpCall, recording: RecordingOutbound) -> None:
        if self._is_told or not _is_paid_and_sent(request, recording, self._engines):
            return
        async with self._lock:
            if not self._is_told:
                self._tell(await forecast(self._job, self._engines))
                self._is_told = True


class _Counter(Watcher):
    def __init__(self, engines: Engines) -> None:
        self.forecast, self._engines = Forecast(), engines
        self._recorded: set[tuple[str, int]] = set()

    async def before(self, request: HttpCall, recording: RecordingOutbound) -> None:
        if not _is_paid_and_sent(request, recording, self._engines):
            return
        if self._engines == "record":  # Its recording will answer whatever asks the same again.
            place = Recording.of(recording.recorder.root, request).path, recording.repeat
            if place in self._recorded:
                return
            self._recorded.add(place)
        connection, found = request.connection, self.forecast
        found.by_model[f"{shorten(request.body.get('model', 'the model'), 60)} at '{connection.name}'"] += 1
        is_model = isinstance(connection, LlmConnection)
        size = len(jsontext.encode(request.body["messages"])) if is_model else 0
        dollars = connection.cost(size // BYTES_PER_TOKEN, 0)
        found.prompt_cost = (
            None if dollars is None or found.prompt_cost is None else found.prompt_cost + dollars
        )

    def after(self, project: CompiledProject, call: Call, evaluation: Evaluation) -> None:
        if evaluation.enforced.reason_code != Reason.NO_REPLY:
            return
        reached = {trace.evaluator.name for trace in evaluation.traces if trace.evaluator}
        chain = evaluators_of(project, call)
        last = max((position for position, each in enumerate(chain) if each.name in reached), default=-1)
        later = (each.definition.connection(project.snapshot.connections) for each in chain[last + 1 :])
        self.forecast.more += sum(is_paid(connection) for connection in later if connection)


def _is_paid_and_sent(request: HttpCall, recording: RecordingOutbound, engines: Engines) -> bool:
    if engines == "replay" or not is_paid(request.connection):
        return False
    if engines == "live":
        return True
    sample = Recording.of(recording.recorder.root, request).sample(recording.repeat)
    return sample is None or is_asked_again(sample)
