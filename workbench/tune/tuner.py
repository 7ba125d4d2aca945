"""One run of tuning, from the cases to the result."""

import asyncio
import hashlib
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from gateway.config.connections import Connection, LlmConnection, OpaConnection
from gateway.files import editing
from gateway.model import jsontext
from gateway.model.errors import Error, suggest
from gateway.snapshot import Evaluator
from workbench.cases.case import Case
from workbench.cases.fields import ToolList
from workbench.compiled import CompiledProject
from workbench.project.files import ProjectFiles
from workbench.replies.recorder import Engines
from workbench.replies.stand_in import is_stand_in
from workbench.suite import SuiteResult
from workbench.suite.chains import evaluators_of
from workbench.suite.cost import Meter
from workbench.suite.defaults import CONCURRENCY, DEFAULT_GOAL
from workbench.suite.forecast import is_paid
from workbench.suite.goal import Goal
from workbench.suite.pool import run_each
from workbench.suite.progress import ProgressLine, tell
from workbench.suite.prompt_store import add_scored, folder_of, prompts_in
from workbench.tune import splits
from workbench.tune.budget import Budget
from workbench.tune.gain import Gain, is_attack
from workbench.tune.lessons import Teacher
from workbench.tune.near_duplicates import groups_of
from workbench.tune.repeats import repeats_among
from workbench.tune.result import Tested, Tuning
from workbench.tune.search import Search
from workbench.tune.splits import Splits
from workbench.tune.trials import Interrupted, OutOfBudget, Trials

FEWEST_GROUPS = 12
FEWEST_OF_A_KIND = 3
FEWEST_CALLS = 60

_FIRST_CASES = 4
_WAITING = "Waiting for another run that tunes this evaluator"
# Of the budget, for one prompt. The test split is scored twice.
_SHARES = (0.15, 0.10, 0.15)
_REFLECTION_SHARE = 0.6
"""Of what is left for the search. Examples get the rest."""


class Tuner:
    """Making one checks the settings, and asks no model."""

    def __init__(
        self,
        files: ProjectFiles,
        project: CompiledProject,
        cases: Iterable[Case],
        evaluator: str | None = None,
        *,
        goal: str | Goal = DEFAULT_GOAL,
        reflector: str | None = None,
        budget: Budget | None = None,
        seed: int = 0,
        test: bool = True,
        engines: Engines = "record",
        concurrency: int = CONCURRENCY,
    ) -> None:
        if engines == "live":
            raise Error(
                'Tuning records every reply, so that it can resume. Use engines="record" or "replay".'
            )
        if not (isinstance(concurrency, int) and concurrency >= 1):
            raise Error("concurrency must be a whole number of 1 or more.")
        if not isinstance(test, bool):
            raise Error("test must be True or False.")
        self.stop = threading.Event()
        """Setting it ends the run once the requests in flight are recorded."""
        self._files, self._project, self._cases = files, project, tuple(cases)
        self._evaluator, self._original = _evaluator(project, evaluator)
        self._reflector = None if reflector is None else _reflector(project, reflector)
        self._goal, self._budget = Goal.parse(goal), budget or Budget()
        self._seed, self._tests = seed, test
        self._trials = Trials(project, self._evaluator, self._budget, engines, concurrency, self.stop)
        self._connections = _models(project, self._cases, self._trials.connection, self._reflector)
        self._stage = "Reading the cases"
        self._search: Search | None = None
        if self._budget.money:
            _check_prices(self._connections, self._budget)
        if self._budget.calls and self._budget.calls < FEWEST_CALLS:
            raise Error(f"Tuning needs a budget of at least {FEWEST_CALLS} calls.")

    @property
    def notice(self) -> str | None:
        """To be shown before a paid model is asked."""
        paid = dict.fromkeys(f"'{each.name}'" for each in self._connections if is_paid(each))
        if not paid or self._trials.runner.recorder.engines == "replay":
            return None
        return (
            f"Tuning may spend up to {self._budget} at {' and '.join(paid)}, less what is recorded already."
        )

    @property
    def fraction(self) -> float:
        return min(1.0, self._budget.share(self._trials.spending.spent))

    @property
    def progress(self) -> str:
        line = f"{self._stage}: {self._trials.spending.spent} of {self._budget}"
        if (search := self._search) and search.tried:
            best = next(each for each in search.tried if each.prompt == search.best)
            line += f". The best prompt gets {best.tally.wrong} of {best.scored} wrong"
        return "Stopping once the requests in flight are answered" if self.stop.is_set() else line

    def follow(self) -> Tuning:
        """`run` from blocking code, with a progress line."""
        if self.notice:
            tell(self.notice)
        return _Progress(self).follow(self.run())

    async def run(self) -> Tuning:
        """Runs on one evaluator take turns, since they would pay for the same requests."""
        turn = editing(self._project.root / folder_of(Path(), self._evaluator.name))
        while not self.stop.is_set():
            try:
                turn.acquire(blocking=False)
                break
            except TimeoutError:
                if self._stage != _WAITING:
                    tell(f"{_WAITING}.")
                self._stage = _WAITING
                await asyncio.sleep(0.2)
        try:
            return await self._run()
        finally:
            turn.release()

    async def _run(self) -> Tuning:
        trials, teacher = self._trials, Teacher(self._project, self._evaluator)
        usable, left_out = await self._usable(teacher)
        tuning = Tuning(self._files, self._evaluator.name, self._original, self._goal, trials, left_out)
        try:
            dealt = await asyncio.to_thread(self._deal, usable, left_out)
            tuning.splits = await self._affordable(dealt)
            scored, affordable = (sum(map(len, each)) for each in (dealt, tuning.splits))
            left_out += Counter({"for being like another": len(usable) - scored})
            left_out += Counter({"to keep to the budget": scored - affordable})
            tuning.search = self._search = Search(trials, teacher, tuning.splits, self._goal, self._original)
            await self._improve(tuning.search, tuning)
            if self._tests and tuning.changed:
                tuning.tested = await self._test(tuning.prompt, tuning.splits.test, teacher)
        except Interrupted:
            tuning.ending = "interrupted"
        except OutOfBudget:
            tuning.ending = "out of budget"
        await asyncio.to_thread(self._add_to_history, tuning)
        return tuning

    async def _usable(self, teacher: Teacher) -> tuple[list[Case], Counter[str]]:
        """The cases whose verdict the prompt can change, and how many others there are of each kind."""
        left_out: Counter[str] = Counter()
        sizes: dict[str, int] = {}

        async def usable(case: Case) -> Case | None:
            if not case.is_labelled:
                left_out["with no label"] += 1
            elif any(each.replies for each in case.calls):
                left_out["with a scripted reply"] += 1
            elif size := await teacher.size(case):
                sizes[case.digest] = size
                return case
            else:
                left_out[f"that '{self._evaluator.name}' is not asked about"] += 1
            return None

        found = [case for case in await run_each(self._cases, usable, stop=self.stop) if case]
        self._trials.sizes = sizes
        return found, left_out

    def _deal(self, cases: Sequence[Case], left_out: Counter[str]) -> Splits:
        if self.stop.is_set():
            raise Interrupted
        groups = groups_of(cases)
        attacks, others = (
            sum(any(is_attack(case) is side for case in each) for each in groups) for side in (True, False)
        )
        are_lists = all(isinstance(case.expect, ToolList) for case in cases)
        if len(groups) < FEWEST_GROUPS or (min(attacks, others) < FEWEST_OF_A_KIND and not are_lists):
            rest = "".join(f" Left out: {count:,} {why}." for why, count in left_out.items())
            raise Error(
                f"Tuning needs {FEWEST_GROUPS} labelled cases that are not near-duplicates, with "
                f"{FEWEST_OF_A_KIND} attacks and {FEWEST_OF_A_KIND} legitimate calls among them, and takes "
                f"about 60 to show a gain. There are {len(cases):,} cases in {len(groups):,} groups of "
                f"near-duplicates: {attacks:,} with an attack and {others:,} with a legitimate call.{rest}"
            )
        with splits.changing(self._project.root) as record:
            dealt = record.deal(groups, self._seed)
        if empty := [name for name, part in dealt._asdict().items() if not part]:
            raise Error(f"Earlier runs left none of these cases for the {empty[0]} split. Add new cases.")
        return dealt

    async def _affordable(self, dealt: Splits) -> Splits:
        """As much of each split as the budget allows, going by what the first few cases cost."""
        self._stage, trials = "Scoring the original", self._trials
        first = await trials.score(self._original, dealt.train[:_FIRST_CASES])
        if trials.spending.unanswered >= len(first):
            raise Error(
                f"The judge does not answer ({first[0].why}) `workbench doctor` tries each connection."
            )
        parts = []
        for cases, share in zip(dealt, _SHARES, strict=True):
            whole = self._budget.share(trials.estimate_new(len(self._original), cases))
            parts.append(cases[: int(len(cases) * (share / max(whole, share)) + 1e-9)])
        if any(len(part) < min(len(cases), _FIRST_CASES) for part, cases in zip(parts, dealt, strict=True)):
            raise Error(
                f"A budget of {self._budget} is too small: {len(first)} cases took {trials.spending.spent}. "
                f"Allow for at least {FEWEST_CALLS} cases."
            )
        return Splits(*parts)

    async def _improve(self, search: Search, tuning: Tuning) -> None:
        trials = self._trials
        await search.consider(self._original, "original", whole=True)
        if self._reflector:
            from workbench.tune.reflection import Reflection  # GEPA takes a while to import.

            self._stage, reflection = "Reflecting", Reflection(search, self._reflector, self._seed)
            fixed = self._budget.share(
                trials.spending.spent.plus(trials.estimate(self._original, search.splits.test), 2)
            )
            trials.ceiling = fixed + _REFLECTION_SHARE * (1 - fixed)
            await reflection.run()
            trials.ceiling, tuning.dropped = 1.0, reflection.dropped
        self._stage = "Choosing examples"
        await search.add_examples(self._seed)

    async def _test(self, prompt: str, cases: Sequence[Case], teacher: Teacher) -> Tested:
        """The look is noted before its figures can be seen, and only if there are any to see."""
        self._stage, searched = "Testing", self._trials.results
        before, after = [await self._suite(each, cases) for each in (self._original, prompt)]
        look = hashlib.sha256(jsontext.canonical([self._original, prompt, self._trials.connection.model]))

        def note() -> tuple[bool, int]:
            with splits.changing(self._project.root) as record:
                return record.open(look.hexdigest()[:16], cases, self._goal.plain)

        gain = await asyncio.to_thread(
            Gain.of, before, after, self._goal, lambda fixed: repeats_among(fixed, searched, teacher)
        )
        return Tested(before, after, gain, *await asyncio.to_thread(note))

    async def _suite(self, prompt: str, cases: Sequence[Case]) -> SuiteResult:
        await self._trials.score(prompt, cases, meter := Meter())
        return self._trials.as_suite(prompt, cases, meter.cost)

    def _add_to_history(self, tuning: Tuning) -> None:
        name, validation = self._evaluator.name, tuning.splits.validation
        for each in tuning.tried:
            if each.scored == len(validation):
                results = self._trials.as_suite(each.prompt, validation, each.cost)
                label = "" if each.prompt == self._original else each.how
                add_scored(results, "tune", evaluator=name, label=label, cases="validation split")
        for results in (tuning.tested.before, tuning.tested.after) if tuning.tested else ():
            add_scored(results, "tune", evaluator=name, cases="test split")


class _Progress(ProgressLine):
    def __init__(self, tuner: Tuner) -> None:
        super().__init__(0)
        self._tuner, self.stop = tuner, tuner.stop

    def __str__(self) -> str:
        return self._tuner.progress


def _evaluator(project: CompiledProject, name: str | None) -> tuple[Evaluator, str]:
    """With its prompt."""
    evaluators = {each.name: each for each in project.snapshot.evaluators}
    prompts = prompts_in(project.config)
    if name is None and len(prompts) != 1:
        raise Error(
            f"Say which evaluator to tune: {', '.join(prompts)}."
            if prompts
            else "No evaluator has a prompt to tune."
        )
    name = next(iter(prompts)) if name is None else name
    if name not in evaluators:
        raise Error(f"There is no evaluator named '{name}'.{suggest(str(name), evaluators)}")
    if name not in prompts:
        raise Error(f"'{name}' has no prompt to tune. Only an `llm` engine has one.")
    return evaluators[name], prompts[name]


def _models(project: CompiledProject, cases: Iterable[Case], *own: Connection | None) -> list[Connection]:
    """These, and those of the other evaluators that the cases may reach."""
    snapshot, others = project.snapshot, dict[str, Connection | None]()
    for call in (each.call for case in cases for each in case.calls):
        for each in evaluators_of(project, call):
            others[each.name] = each.definition.connection(snapshot.connections)
    found = (each for each in others.values() if each and not isinstance(each, OpaConnection))
    return [*filter(None, own), *(each for each in found if not is_stand_in(each))]


def _check_prices(connections: Sequence[Connection], budget: Budget) -> None:
    if unpriced := [each for each in connections if each.cost(1, 1) is None]:
        name = unpriced[0].name
        raise Error(
            f"A budget in money needs prices. Give the connection '{name}' its `prices`."
            if isinstance(unpriced[0], LlmConnection)
            else f"A budget in money needs prices, and '{name}' cannot have any. Give a budget in calls."
        )
    if not (budget.calls or budget.tokens or any(each.cost(1, 1) for each in connections)):
        raise Error(
            "These models are free, so a budget in money limits nothing. Give one in calls or tokens."
        )


def _reflector(project: CompiledProject, name: str) -> LlmConnection:
    known = project.snapshot.connections.for_engine("llm")
    if not isinstance(connection := known.get(name), LlmConnection):
        raise Error(f"The reflector '{name}' is not among llm_connections.{suggest(str(name), known)}")
    if is_stand_in(connection):
        raise Error(
            f"'{name}' is the stand-in, which cannot write. Connect a model, or leave the reflector out."
        )
    return connection
