"""Runs cases side by side, and keeps what has finished if it is stopped."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from gateway.model.errors import Error
from workbench.cases.case import Case
from workbench.compiled import CompiledProject
from workbench.replies.recorder import Engines
from workbench.replies.recordings import MOST_REPEATS
from workbench.suite.case_result import CaseResult, assess
from workbench.suite.case_runner import CaseRunner
from workbench.suite.goal import DEFAULT_GOAL, Goal
from workbench.suite.manifest import Run, manifest, recordings_used
from workbench.suite.metering import Watcher
from workbench.suite.playing import play
from workbench.suite.pool import CONCURRENCY, run_each
from workbench.suite.results import SuiteResult
from workbench.suite.scenario_result import assess_scenario

MOST_CONCURRENCY = 1024
KEPT_TRACES = 1000
"""Of each verdict. A trace holds whole prompts, and a hundred thousand of them would fill the memory."""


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
    counts: Counter[str] = Counter()

    repetitions: dict[str, list[CaseResult]] = {}

    def kept(result: CaseResult) -> CaseResult:
        is_full = counts[result.verdict] >= KEPT_TRACES
        counts[result.verdict] += len(result.calls)
        return result.without_traces() if is_full else result

    async def judge(case: Case) -> CaseResult:
        if case.steps:
            played = [await play(runner, case, repeat) for repeat in range(1, repeats + 1)]
            return kept(assess_scenario(case, played, project))
        call = case.call
        runs = [await runner.evaluate(call, repeat) for repeat in range(1, repeats + 1)]
        # Repeats of a live call are one case, unless this gate may tell them apart by their time.
        if case.other_times and runs[0].evaluation.read_clock:
            repetitions[case.name] = [await judge(each) for each in case.repetitions()]
        return kept(assess(case, runs, project))

    async def run_case(case: Case) -> CaseResult:
        result = await judge(case)
        if on_result:
            on_result(result)
        return result

    finished, recorder = await run_each(planned, run_case, concurrency, stop), runner.recorder
    results = [each for result in finished for each in (result, *repetitions.get(result.case.name, ()))]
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
    return SuiteResult(results, run, tested, project, recorder.files_used, runner.meter.cost, goal)
