"""Runs cases side by side, and keeps what has finished if it is stopped."""

import asyncio
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from msgspec import structs

from gateway.model.errors import Error
from workbench.bench import Bench
from workbench.suite.case import Case
from workbench.suite.judge import Engines, Judge
from workbench.suite.results import Run, SuiteResult
from workbench.suite.tested import fingerprint, recordings_used
from workbench.suite.verdict import CaseResult, assess

CONCURRENCY = 8
MOST_CONCURRENCY = 1024
MOST_REPEATS = 1000
KEPT_TRACES = 1000
"""Of each verdict. A trace holds whole prompts, and a hundred thousand of them would fill the memory."""

_BREATH_SECONDS = 0.02


async def run_suite(
    bench: Bench,
    cases: Iterable[Case],
    engines: Engines = "replay",
    *,
    repeats: int = 1,
    concurrency: int = CONCURRENCY,
    on_result: Callable[[CaseResult], object] | None = None,
    stop: threading.Event | None = None,
) -> SuiteResult:
    """`on_result` is called on this loop as each case ends. Setting `stop` returns the results so far."""
    for name, value, most in (
        ("repeats", repeats, MOST_REPEATS),
        ("concurrency", concurrency, MOST_CONCURRENCY),
    ):
        if not (isinstance(value, int) and 1 <= value <= most):
            raise Error(f"{name} must be a whole number from 1 to {most:,}.")
    judge, planned = Judge(bench, engines), tuple(cases)
    started, clock = datetime.now(UTC), time.monotonic()
    tested = fingerprint(judge, planned)
    finished: list[CaseResult | None] = [None] * len(planned)
    waiting = iter(enumerate(planned))
    counts: Counter[str] = Counter()
    breathed = clock

    async def work() -> None:
        nonlocal breathed
        for position, case in waiting:
            if stop and stop.is_set():
                return
            call = case.call
            runs = [await judge.judge(call, repeat) for repeat in range(1, repeats + 1)]
            result = assess(case, runs, bench)
            counts[result.verdict] += 1
            if counts[result.verdict] > KEPT_TRACES:
                result = structs.replace(result, result=None)
            finished[position] = result
            if on_result:
                on_result(result)
            # A replay never waits, and would keep the loop from everyone else who shares it.
            if time.monotonic() - breathed > _BREATH_SECONDS:
                await asyncio.sleep(0)
                breathed = time.monotonic()

    workers = {asyncio.create_task(work()) for _ in range(min(concurrency, len(planned)))}
    try:
        while not all(worker.done() for worker in workers) and not (stop and stop.is_set()):
            done, _ = await asyncio.wait(workers, timeout=0.05, return_when=asyncio.FIRST_EXCEPTION)
            for worker in done:
                worker.result()
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)

    run = Run(
        project=bench.root.name,
        engines=engines,
        repeats=repeats,
        planned=len(planned),
        started=started,
        seconds=time.monotonic() - clock,
        retries=judge.network.retries,
        recorded=judge.recorded,
    )
    results = [result for result in finished if result]
    return SuiteResult(results, run, tested + recordings_used(judge), bench, judge.recordings)
