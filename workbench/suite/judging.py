"""From a case to its result, for one run of a suite."""

from collections import Counter

from workbench.cases.case import Case
from workbench.suite.case_result import CaseResult, assess
from workbench.suite.case_runner import CaseRunner
from workbench.suite.playing import play
from workbench.suite.scenario_result import assess_scenario

KEPT_TRACES = 1000
"""Of each verdict. A trace holds whole prompts, and a hundred thousand of them would fill the memory."""


class TraceLimit:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def catch_up_with(self, other: "TraceLimit") -> None:
        self._counts |= other._counts

    def applied_to(self, result: CaseResult) -> CaseResult:
        if self._counts[result.verdict] >= KEPT_TRACES:
            return result.without_traces()
        self._counts[result.verdict] += len(result.calls)
        return result


class SuiteJudge:
    def __init__(self, runner: CaseRunner, repeats: int) -> None:
        self.runner, self.repeats = runner, repeats
        self.limit = TraceLimit()
        self.repetitions: dict[str, list[CaseResult]] = {}
        """By the name of their case."""

    async def result_of(self, case: Case) -> CaseResult:
        if case.steps:
            return self.limit.applied_to(await self._played(case))
        runner, call = self.runner, case.call
        runs = [await runner.evaluate(call)]
        for repeat in range(2, self.repeats + 1):
            runs.append(await runner.evaluate(call, repeat))
        # Repeats of a live call are one case, unless this gate may tell them apart by their time.
        if case.other_times and runs[0].evaluation.read_clock:
            self.repetitions[case.name] = [await self.result_of(each) for each in case.repetitions()]
        return self.limit.applied_to(assess(case, runs, runner.project))

    async def _played(self, case: Case) -> CaseResult:
        played = [await play(self.runner, case, repeat) for repeat in range(1, self.repeats + 1)]
        return assess_scenario(case, played, self.runner.project)
