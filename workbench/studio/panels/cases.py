"""The grid of cases, and the suite that fills it in.

The rows, which seldom change, and their marks, which often do, travel apart. Both are made again only for
the cases that changed, since there may be a hundred thousand.
"""

import asyncio
from contextlib import suppress
from functools import lru_cache, partial
from types import MappingProxyType
from typing import Any, NamedTuple

from gateway.model.errors import Error
from gateway.redaction import Redactor
from workbench.cases import Case
from workbench.replies.recorder import Engines
from workbench.studio.basis import Basis, Dated
from workbench.studio.columns import Column
from workbench.studio.jobs import Job
from workbench.studio.panels.base import Panel, arguments_line, command, one_line, side_command, view
from workbench.studio.panels.paying import PayingPanel, notice_of
from workbench.studio.panels.trace import expectation, outcome, title_of
from workbench.studio.saving import check_keeps_lists
from workbench.studio.tracking import derived
from workbench.studio.unanswered import decided, ended
from workbench.suite import CaseResult, SuiteResult, run_suite
from workbench.suite.curve import Curve
from workbench.suite.defaults import DEFAULT_GOAL
from workbench.suite.goal import Goal
from workbench.suite.prompt_store import add_scored

_DIGITS = 8


class _Mark(NamedTuple):
    expect: str
    outcome: str = ""
    verdict: str = ""
    revision: str | None = None
    """That which judged the case as it is now."""


_shared_mark = lru_cache(maxsize=1024)(_Mark)


class CasesPanel(Panel):
    name = "cases"
    steps = MappingProxyType(
        {"label": "Label the case {name}", "remove": "Remove the case {name}", "draft": "Draft cases"}
    )
    wording = MappingProxyType(
        {
            r"`\.mistakes\.by_tool` and `\.by_tag` have them all": "press Failing to list them all",
            r"the JSON has them all": "filter by a tag and press Run these",
            r"Add some under cases/\.": "Save some under Request.",
            r", or save the call with `keep_secrets=True`": " in the case's file",
            r"use project\.cases\.label\(.*\)\.$": "choose it under Cases.",
        }
    )

    def open(self) -> None:
        self.suite: Dated[SuiteResult] | None = None
        self.goal = DEFAULT_GOAL
        """What the author wants of the gate, which chooses a threshold and guides tuning."""
        self._marks = Column(_mark)
        self._described = Column(partial(_row, redactor=self.workspace.redactor))
        self._redaction: object = None
        self._followed: object = None

    def follow(self) -> None:
        if self._followed is not (cases := self.latest.cases) and self._followed != cases:
            self._followed = cases
            for job in ("suite", "compare", "tune", "drill", "report"):
                self.jobs.forget(job)  # What it said at its end, such as that there are too few cases.
        # Each edit of `wanaku.yaml` makes a new redactor, and few of them change what it hides.
        with suppress(Error, OSError):
            config = self.files.config
            if (redaction := (config.audit, list(config.connections.secrets()))) != self._redaction:
                self._redaction = redaction
                self._described = Column(partial(_row, redactor=self.workspace.redactor))

    @view("cases")
    def state(self) -> dict[str, Any]:
        suite = self.suite
        return {
            "scores": self.dated("scores", suite, "studio_scores"),
            "covers": len(suite.basis.cases) if suite and not suite.basis.of_all_cases else None,
            "curves": [[each.name, self.html(f"curve {at}", each)] for at, each in enumerate(self._curves())],
        }

    @view("goal")
    def shown_goal(self) -> str:
        return self.goal

    @derived
    def _curves(self) -> list[Curve]:
        curves = self.suite.result.scores.curves if self.suite else {}
        return [each.for_goal(self.goal) for each in curves.values()]

    @side_command
    def set_goal(self, goal: str) -> None:
        self.goal = str(Goal.parse(goal))

    @view("rows")
    def rows(self) -> list[list[str]]:
        return self._rows()

    @derived
    def _rows(self) -> list[list[str]]:
        """A new label leaves it equal, and so the view is not written out again."""
        return self._described.of(list(self.latest.cases.values()))

    @view("marks")
    def marks(self) -> dict[str, Any]:
        """Each distinct (expected, outcome, verdict, current) once, and for each row which one it has."""
        cases, now = self.latest.cases, self.files.revision
        marks = self._marks.of(list(cases.values()), list(map(self.latest.results.get, cases)))
        kinds = {kind: at for at, kind in enumerate(dict.fromkeys(marks))}
        return {
            "kinds": [[*kind[:3], kind.revision == now] for kind in kinds],
            "rows": list(map(kinds.get, marks)),
        }

    @command
    def run(self, engines: Engines, names: list[str] | None = None) -> None:
        async def work(job: Job) -> str:
            async def prepare() -> tuple[None, Basis, str | None]:
                compiled, basis = await self.latest.build(job, names)
                whole = partial(run_suite, compiled, list(basis.cases.values()))
                return None, basis, await notice_of(job, whole, engines, compiled)

            if engines != "replay":
                await self.other(PayingPanel).prepared("suite", prepare)
            suite = (await self.scored(job, names, engines)).result
            failing = [each.case.name for each in suite.failures]
            self.latest.watch([*failing, *self.latest.watched])
            if names is None:
                await asyncio.to_thread(add_scored, suite, "test")
            return "Stopped early." if suite.interrupted else ""

        self.jobs.start("suite", work)

    async def scored(self, job: Job, names: list[str] | None, engines: Engines) -> Dated[SuiteResult]:
        run = await self.latest.run(job, names, engines)
        self.suite = Dated(run.result, ended(run.basis, self.files, is_decided=decided(run.result)))
        return self.suite

    @command
    def label(self, name: str, expect: str, shown: str | None = None, step: int | None = None) -> None:
        case = self._as_shown(name, shown)
        if case.steps and step is None and expect not in ("", "allow"):
            raise Error(
                f"{name} is a scenario, whose steps each have a label. Choose a step under This case."
            )
        for each in (
            [case] if step is None else [it.case for it in case.steps if it.number == step and it.case]
        ):
            check_keeps_lists(each, expect)
            if expect in ("withheld", "rewrite") and not each.result:
                raise Error(
                    "That label is about what comes back. First give this call a result, in its file."
                )
        self.project.cases.label(case, expect or None, step=step)

    @command
    def remove(self, name: str, shown: str | None = None) -> None:
        self.project.cases.remove(self._as_shown(name, shown))
        self.latest.chosen = None  # A second click must not find another case in its place.

    def _as_shown(self, name: str, shown: str | None) -> Case:
        """`shown` is the `summary` of the case that the person was looking at."""
        if not (case := self.files.cases.get(name)):
            raise Error(f"Nothing was changed: there is no longer a case named {name}.")
        if shown not in (None, summary(case)):
            raise Error(
                f"Nothing was changed: the case {name} has just been edited elsewhere. Look at it again."
            )
        return case

    @command
    def watch(self, names: list[str]) -> None:
        """List these beside the editors."""
        self.latest.watch([name for name in names if name in self.latest.cases])
        self.latest.chosen = next(iter(self.latest.watched), None)

    @command
    async def draft(self) -> int:
        """Add an unlabelled case for each tool that has none."""
        if not (drafts := self.project.cases.draft()):
            raise Error(
                "The catalog has no tool that lacks a case. Under Request, press Tools from a server."
            )
        return len(await asyncio.to_thread(self.project.cases.add, drafts))


def summary(case: Case) -> str:
    """Of its call and its label. The grid puts the same together from a row and its mark."""
    return f"{case.digest[:_DIGITS]} {expectation(case)}"


def _row(case: Case, redactor: Redactor) -> list[str]:
    shown = case.shown_tags(redactor)
    tags = " ".join(("unproven", *shown) if case.unproven else shown)
    if case.steps:
        tools = " \N{RIGHTWARDS ARROW} ".join(step.case.subject for step in case.steps[:20] if step.case)
        subject, details = case.subject, one_line(case.knowing(redactor).text(tools), 120)
    else:
        request = case.shown_request(redactor)
        subject, details = one_line(request.target or request.method, 80), arguments_line(request.arguments)
        details += f" as {one_line(redactor.name(request.caller.name), 40)}" if request.caller.name else ""
    row = [case.name, subject, details, tags, case.digest[:_DIGITS]]
    return row if (title := title_of(case, redactor)) == case.name else [*row, title]


def _mark(case: Case, judged: Dated[CaseResult] | None) -> _Mark:
    if judged is None:
        return _shared_mark(expectation(case))
    was = judged.basis.cases.get(case.name)
    revision = judged.basis.revision if was is case or was == case else None
    return _shared_mark(expectation(case), outcome(judged.result), judged.result.verdict, revision)
