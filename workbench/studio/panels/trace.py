"""The consequences beside every editor: the visible cases, and what became of the chosen one."""

from typing import Any

from gateway.model.errors import Error
from workbench.studio.jobs import Job
from workbench.studio.panels.base import Panel, command
from workbench.suite import Case, ToolList


def expectation(case: Case) -> str:
    return "list" if isinstance(case.expect, ToolList) else case.expect or ""


class TracePanel(Panel):
    name = "trace"

    def view(self) -> dict[str, Any]:
        verdicts = self.verdicts
        judged = verdicts.results.get(verdicts.chosen) if verdicts.case(verdicts.chosen) else None
        result = judged.result.result if judged else None
        return {
            "cases": [self._row(name) for name in verdicts.visible],
            "total": len(verdicts.cases),
            "chosen": verdicts.chosen,
            "current": verdicts.is_current(verdicts.chosen),
            "needs_build": bool(verdicts.files and verdicts.files.needs_build),
            "elsewhere": self._elsewhere(judged.result.evaluator if judged else None),
            "why": judged.result.why if judged and judged.result.verdict == "failed" else "",
            "trace": self.html("trace", result),
            "exchange": self.html(
                "exchange", result, "studio_exchange", editing=self.workspace.evaluator_name
            ),
        }

    def _elsewhere(self, judged_by: str | None) -> str:
        """Why edits change nothing here, when the chosen case goes to another evaluator."""
        edited = self.workspace.evaluator
        if (
            not edited
            or judged_by in (None, edited.name)
            or not self.verdicts.is_current(self.verdicts.chosen)
        ):
            return ""
        place = f"the namespace {edited.namespace}" if edited.namespace else "every namespace"
        return (
            f"{judged_by} judges this case, so edits to {edited.name} do not change it. A call goes to the "
            f"first evaluator whose trigger fits, and that of {edited.name} is {edited.method} in {place}."
        )

    def _row(self, name: str | None) -> dict[str, Any]:
        case, judged = self.verdicts.case(name), self.verdicts.results.get(name)
        assert case
        return {
            "name": name,
            "tool": case.subject,
            "expect": expectation(case),
            "outcome": judged and judged.result.outcome,
            "verdict": judged and judged.result.verdict,
            "current": self.verdicts.is_current(name),
        }

    @command
    def choose(self, name: str | None) -> None:
        self.verdicts.choose(name)

    @command
    def run(self, everything: bool = False) -> None:
        """With the built actions. The engine is asked for any reply that is not recorded yet."""
        self.workspace.sheets()  # Takes in the edits of a moment ago, to the Request form for one.
        names = self.verdicts.visible if everything else [self.verdicts.chosen]
        if not (cases := [case for name in names if (case := self.verdicts.case(name))]):
            raise Error("There is nothing to run yet. Make a call under Request.")

        def work(job: Job) -> None:
            self.verdicts.run(job, cases, "record")

        self.jobs.start("run", work)
