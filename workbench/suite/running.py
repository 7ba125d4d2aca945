"""Runs cases side by side, and keeps what has finished if it is stopped."""

import threading
import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from gateway.model.errors import Error
from workbench.cases.case import Case
from workbench.compiled import CompiledProject
from workbench.replies.recorder import Engines
from workbench.replies.recordings import MOST_REPEATS
from workbench.suite.case_result import CaseResult
from workbench.suite.case_runner import CaseRunner
from workbench.suite.defaults import CONCURRENCY, DEFAULT_GOAL
from workbench.suite.goal import Goal
from workbench.suite.judging import SuiteJudge, TraceLimit
from workbench.suite.manifest import Run, manifest, recordings_used
from workbench.suite.metering import Watcher
from workbench.suite.pool import run_each
from workbench.suite.results import SuiteResult
from workbench.suite.second_process import SecondProcess, is_worthwhile

MOST_CONCURRENCY = 1024


async def run_suite(
    project: CompiledProject,
    cases: Iterable[Case],
    engines: Engines = "replay",
    *,
    repeats: int = 1,
    concurrency: int = CONCURRENCY,
    goal: str | Goal = DEFAULT_GOAL,
    watcher: Watcher | None = None,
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
    goal = Goal.parse(goal)
    runner, planned = CaseRunner(project, engines, watcher=watcher), tuple(cases)
    started, clock = datetime.now(UTC), time.monotonic()
    tested = manifest(project, planned)
    judge, recorder = SuiteJudge(runner, repeats), runner.recorder
    is_shared = engines == "replay" and not watcher and is_worthwhile(project, planned)
    second = SecondProcess(judge, concurrency) if is_shared else None
    try:
        finished = await run_each(planned, judge.result_of, concurrency, stop, on_result, second)
    finally:
        if second:
            second.close()
    if second:  # Each process has kept its own share of traces.
        limit = TraceLimit()
        finished = [limit.applied_to(each) if each.has_traces else each for each in finished]
    results = [each for result in finished for each in (result, *judge.repetitions.get(result.case.name, ()))]
    run = Run(
        project=project.root.name,
        engines=engines,
        repeats=repeats,
        planned=len(planned) + len(results) - len(finished),
        started=started,
        seconds=time.monotonic() - clock,
        retries=recorder.network.retries,
        recorded=recorder.recorded,
    )
    tested += recordings_used(recorder)
    return SuiteResult(results, run, tested, project, lambda: recorder.files_used, runner.meter.cost, goal)
