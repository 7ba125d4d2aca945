"""The grid of cases, and the suite that fills it in.

The rows, which seldom change, and their marks, which often do, travel apart.
"""

import asyncio
from typing import Any

from gateway.model import jsontext
from gateway.model.errors import Error
from workbench.cases import Case, ToolList
from workbench.replies.recorder import Engines
from workbench.studio.basis import Dated
from workbench.studio.jobs import Job
from workbench.studio.panels.base import Panel, arguments_line, command, one_line, view
from workbench.studio.panels.trace import expectation, outcome
from workbench.suite import SuiteResult


class CasesPanel(Panel):
    name = "cases"

    def open(self) -> None:
        self._suite: Dated[SuiteResult] | None = None
        self._described: dict[str, tuple[object, list[str]]] = {}

    @view("cases")
    def state(self) -> dict[str, Any]:
        return {"scores": self.dated("scores", self._suite, "studio_scores")}

    @view("rows")
    def rows(self) -> list[list[str]]:
        described = {name: self._describe(case) for name, case in self.latest.cases.items()}
        self._described.clear()
        self._described.update(described)
        return [row for _, row in described.values()]

    def _describe(self, case: Case) -> tuple[object, list[str]]:
        """Redacting is most of the cost, so a row is reused while its case says the same."""
        said = (case.digest, case.tags, case.unproven, case.secrets, self.workspace.redactor)
        if (known := self._described.get(case.name)) and known[0] == said:
            return known
        tags = " ".join(("unproven", *case.tags) if case.unproven else case.tags)
        if case.steps:
            tools = " \N{RIGHTWARDS ARROW} ".join(step.case.subject for step in case.steps[:20] if step.case)
            shown = one_line(case.knowing(self.workspace.redactor).text(tools), 120)
            return said, [case.name, case.subject, shown, tags]
        request = case.shown_request(self.workspace.redactor)
        subject = one_line(request.target or request.method, 80)
        return said, [case.name, subject, arguments_line(request.arguments), tags]

    @view("marks")
    def marks(self) -> dict[str, Any]:
        """Each distinct (expected, outcome, verdict, current) once, and for each row which one it has."""
        kinds: dict[tuple[str, str, str, bool], int] = {}
        results, rows = self.latest.results, []
        for name, case in self.latest.cases.items():
            kind = (expectation(case), "", "", False)
            if judged := results.get(name):
                kind = (kind[0], outcome(judged.result), judged.result.verdict, self.latest.is_current(name))
            rows.append(kinds.setdefault(kind, len(kinds)))
        return {"kinds": list(kinds), "rows": rows}

    @command
    def run(self, engines: Engines, names: list[str] | None = None) -> None:
        async def work(job: Job) -> str:
            self._suite = await self.latest.run(job, names, engines)
            suite = self._suite.result
            failing = [each.case.name for each in suite.failures]
            self.latest.watch([*failing, *self.latest.watched])
            return "Stopped early." if suite.interrupted else ""

        self.jobs.start("suite", work)

    @command
    def label(self, name: str, expect: str) -> None:
        if self.project.cases[name].steps:
            raise Error(f"'{name}' is a scenario, whose steps each have a label. Edit its file.")
        if isinstance(self.project.cases[name].expect, ToolList):
            raise Error(f"'{name}' expects a list of tools, which one key must not erase. Edit its file.")
        self.project.cases.label(name, expect or None)

    @command
    def watch(self, names: list[str]) -> None:
        """List these beside the editors."""
        self.latest.watch([name for name in names if name in self.latest.cases])
        self.latest.chosen = next(iter(self.latest.watched), None)

    @command
    def remove(self, name: str) -> str:
        """Returns where a copy is kept."""
        place = self.workspace.drafts.set_aside(
            f"{name}.json", jsontext.dumps([self.project.cases[name].to_data()])
        )
        self.project.cases.remove(name)
        return place

    @command
    async def draft(self) -> int:
        """Add an unlabelled case for each tool that has none."""
        drafts = self.project.cases.draft()
        return len(await asyncio.to_thread(self.project.cases.add, drafts)) if drafts else 0
