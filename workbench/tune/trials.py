"""Scoring prompts on cases with the whole gate, without passing the budget."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from gateway.config.connections import Connection, LlmConnection
from gateway.engines import create_engine
from gateway.engines.outbound import HttpCall
from gateway.model.errors import Error
from gateway.snapshot import Evaluator
from workbench.cases.case import Case
from workbench.compiled import CompiledProject
from workbench.replies.recorder import NO_RECORDING, Engines
from workbench.suite import SuiteResult
from workbench.suite.case_result import CaseResult, assess
from workbench.suite.case_runner import CaseRunner
from workbench.suite.cost import Cost, Meter
from workbench.suite.manifest import Run, manifest
from workbench.suite.playing import play
from workbench.suite.pool import run_each
from workbench.suite.scenario_result import assess_scenario
from workbench.tune.budget import BYTES_PER_TOKEN, Budget, Spend, Spending
from workbench.tune.splits import FOLDER

_MOST_UNANSWERED = 6
_MORE_TRIES = 2
_FIRST_REPLY_TOKENS = 300
"""What a reply is taken to cost until one has been seen."""


class Interrupted(Exception):
    pass


class OutOfBudget(Exception):
    pass


class Trials:
    def __init__(
        self,
        project: CompiledProject,
        evaluator: Evaluator,
        budget: Budget,
        engines: Engines,
        concurrency: int,
        stop: threading.Event,
    ) -> None:
        self.project, self.evaluator, self.budget, self.stop = project, evaluator, budget, stop
        self.spending = Spending()
        self.runner = CaseRunner(project, engines, watcher=self.spending)
        self.runner.recorder.aside = project.root / FOLDER
        self.sizes: Mapping[str, int] = {}
        """How many bytes the judge is shown of each case, by its digest."""
        self.ceiling = 1.0
        """The share of the budget that the present stage may reach."""
        connection = evaluator.definition.connection(project.snapshot.connections)
        assert isinstance(connection, LlmConnection)
        self.connection = connection
        # More would only queue, and an interrupt waits for all that have started.
        self._concurrency = min(concurrency, connection.concurrency or concurrency)
        self._results: dict[tuple[str, str], CaseResult] = {}
        self._requests: defaultdict[str, list[HttpCall]] = defaultdict(list)
        self._judging, self._planned = Spend(), Spend()
        self._in_flight, self._running = Spend(), 0
        self._room = asyncio.Condition()

    def recordings(self, prompt: str) -> set[Path]:
        """Those that it was scored with and that are kept aside, each from the project's folder."""
        aside, recorder = self.project.root / FOLDER, self.runner.recorder
        paths = {Path(recorder.place(call).path) for call in self._requests[prompt]}
        return {path.relative_to(aside) for path in paths if path.is_relative_to(aside) and path.exists()}

    def with_prompt(self, prompt: str) -> CompiledProject:
        """From the project as it was at the start, so that an edit meanwhile changes nothing here."""
        project, old = self.project, self.evaluator.definition
        new = old.model_copy(update={"engine": old.engine.model_copy(update={"prompt": prompt})})
        engine = create_engine(new, project.snapshot.connections, project.settings, None)
        evaluators = tuple(
            replace(each, definition=new, engine=engine) if each is self.evaluator else each
            for each in project.snapshot.evaluators
        )
        config = replace(project.config, evaluators=tuple(each.definition for each in evaluators))
        return replace(project, config=config, snapshot=replace(project.snapshot, evaluators=evaluators))

    @property
    def results(self) -> list[CaseResult]:
        """Of every prompt so far."""
        return list(self._results.values())

    def known(self, prompt: str, cases: Sequence[Case]) -> list[CaseResult]:
        return [self._results[key] for case in cases if (key := _key(prompt, case)) in self._results]

    def estimate(self, prompt: str, cases: Sequence[Case]) -> Spend:
        """Of the cases that it has not been scored on."""
        return self.estimate_new(
            len(prompt), [case for case in cases if _key(prompt, case) not in self._results]
        )

    def estimate_new(self, length: int, cases: Sequence[Case]) -> Spend:
        """For a prompt of that length, going by what the requests so far took for their size."""
        plain = self._plain(length, cases, 0)
        if not self._planned.calls:
            return plain
        tokens = plain.tokens * self._judging.tokens / self._planned.tokens
        calls = plain.calls * max(1, self._judging.calls / self._planned.calls)
        return Spend(calls, tokens, tokens * self._judging.money / (self._judging.tokens or 1))

    def affords(self, spend: Spend) -> bool:
        return self.budget.share(self.spending.spent.plus(spend)) <= self.ceiling

    async def score(self, prompt: str, cases: Sequence[Case], meter: Meter | None = None) -> list[CaseResult]:
        """Raises Interrupted or OutOfBudget, once the requests in flight are recorded."""
        if self.stop.is_set():
            raise Interrupted
        if waiting := [case for case in cases if _key(prompt, case) not in self._results]:
            await self._ask(prompt, waiting, meter := meter or Meter())
            # A server's own failure says nothing of the prompt, and must not steer.
            for _ in range(_MORE_TRIES):
                for result in filter(_server_failed, self.known(prompt, waiting)):
                    in_a_row, self.spending.unanswered = self.spending.unanswered, 0
                    await self._ask(prompt, [result.case], meter)
                    self.spending.unanswered = in_a_row  # Failing at the same few is not failing at all.
        return self.known(prompt, cases)

    def as_suite(self, prompt: str, cases: Sequence[Case], cost: Cost) -> SuiteResult:
        """Of cases that it has been scored on."""
        project, results = self.with_prompt(prompt), self.known(prompt, cases)
        seconds, engines = sum(each.ms for each in results) / 1000, self.runner.recorder.engines
        run = Run(project.root.name, engines, 1, len(cases), datetime.now(UTC), seconds, 0, cost.requests)
        return SuiteResult(results, run, manifest(project, cases), project, frozenset, cost)

    async def _ask(self, prompt: str, cases: Sequence[Case], meter: Meter) -> None:
        runner, before = self.runner.on(self.with_prompt(prompt)), self.spending.spent
        runner.meter = meter
        ending: list[Exception] = []

        async def judge(case: Case) -> None:
            most = self.most(prompt, case)
            async with self._room:
                await self._room.wait_for(lambda: self._fits(most) or not self._running)
            if self.stop.is_set() or not self._fits(most):
                ending.append(Interrupted() if self.stop.is_set() else OutOfBudget())
            if ending:
                return
            self._in_flight, self._running = self._in_flight.plus(most), self._running + 1
            try:
                self._results[_key(prompt, case)] = result = await _judged(runner, case)
                self._check(result)
            except (Error, OSError) as error:  # Raising it here would cancel requests that are paid for.
                ending.append(error)
            self._in_flight, self._running = self._in_flight.plus(most, -1), self._running - 1
            async with self._room:
                self._room.notify_all()

        self.spending.requests = self._requests[prompt]
        await run_each(cases, judge, self._concurrency)
        self.spending.requests = []
        if ending:
            raise ending[0]
        self._judging = self._judging.plus(self.spending.spent).plus(before, -1)
        self._planned = self._planned.plus(self._plain(len(prompt), cases, 0))

    def _check(self, result: CaseResult) -> None:
        if any(each.unrecorded for each in result.calls):
            raise Error(
                f"Tuning cannot be replayed: {NO_RECORDING.partition('. ')[0]}. Let it ask the model."
            )
        if self.spending.unanswered >= _MOST_UNANSWERED and result.verdict == "error":
            raise Error(f"The judge has stopped answering ({result.why}) Running again resumes from here.")

    def _fits(self, spend: Spend) -> bool:
        return self.budget.share(self.spending.spent.plus(self._in_flight).plus(spend)) <= 1

    def most(self, prompt: str, case: Case) -> Spend:
        """Every model of the gate may be asked, may need a correction, and may be checked for a cut."""
        snapshot, most = self.project.snapshot, Spend()
        reply = self.spending.longest_reply or _FIRST_REPLY_TOKENS
        for each in (each for each in snapshot.evaluators if each.engine.external):
            text = prompt if each is self.evaluator else getattr(each.definition.engine, "prompt", "")
            connection = each.definition.connection(snapshot.connections)
            most = most.plus(self._plain(len(text), [case], reply, connection), 4)
        return most

    def _plain(
        self, length: int, cases: Sequence[Case], reply_tokens: int, connection: Connection | None = None
    ) -> Spend:
        """With one request for each call."""
        calls = sum(len(case.steps) or 1 for case in cases)
        size = calls * length + sum(self.sizes[case.digest] for case in cases)
        asked, said = size // BYTES_PER_TOKEN, calls * reply_tokens
        return Spend(calls, asked + said, (connection or self.connection).cost(asked, said) or 0)


async def _judged(runner: CaseRunner, case: Case) -> CaseResult:
    if case.steps:
        return assess_scenario(case, [await play(runner, case)], runner.project)
    return assess(case, [await runner.evaluate(case.call)], runner.project)


def _server_failed(result: CaseResult) -> bool:
    calls = (each.result for each in result.calls if each.verdict == "error" and each.result)
    traces = (trace for each in calls for trace in each.evaluation.traces)
    return any((exchange.status or 0) >= 500 for trace in traces for exchange in trace.exchanges)


def _key(prompt: str, case: Case) -> tuple[str, str]:
    return prompt, f"{case.digest} {case.expect}"
