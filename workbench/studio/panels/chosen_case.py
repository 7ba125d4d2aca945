"""The case that is chosen in the grid: what it expects, and each step of a scenario with its decision."""

from typing import Any

from gateway.redaction import Redactor
from workbench.cases import Case, ToolList
from workbench.cases.fields import EXPECTATIONS
from workbench.cases.steps import Step
from workbench.studio.panels.base import Panel, arguments_line, one_line, side_command, view
from workbench.studio.panels.cases import summary
from workbench.studio.panels.trace import expectation, title_of
from workbench.studio.saving import what_it_expects
from workbench.suite import ScenarioResult
from workbench.suite.scenario_result import StepResult


class ChosenCasePanel(Panel):
    name = "chosen"

    def open(self) -> None:
        self._opened: tuple[str, int | None] = ("", None)
        """A scenario, and the step whose trace is shown."""

    @view("chosen")
    def state(self) -> dict[str, Any] | None:
        if not (case := self.latest.cases.get(self.latest.chosen or "")):
            return None
        has_more = isinstance(case.expect, ToolList) or case.reason_code
        return {
            "name": case.name,
            "title": title_of(case, self.workspace.redactor),
            "summary": summary(case),
            "file": case.file and case.file.relative_to(self.files.root).as_posix(),
            "expect": (case.expect or "") if case.steps else expectation(case),
            "more": f"It {what_it_expects(case)}." if has_more else "",
            "expectations": EXPECTATIONS,
            "scenario": self._scenario(case) if case.steps else None,
        }

    def _scenario(self, case: Case) -> dict[str, Any]:
        judged = self.latest.results.get(case.name)
        # Steps that were added or removed since would be given each other's decisions.
        result = judged.result if judged else None
        if not (isinstance(result, ScenarioResult) and result.case.digest == case.digest):
            result = None
        decided = {each.number: each for each in result.steps} if result else {}
        redactor = case.knowing(self.workspace.redactor)
        opened = self._opened[1] if self._opened[0] == case.name else None
        shown = decided.get(opened or 0)
        return {
            "task": result and f"{str(result.task).capitalize()}.",
            "current": self.latest.is_current(case.name),
            "steps": [
                _step(written, full, decided.get(written.number), redactor)
                for written, full in zip(case.steps, case.full_steps, strict=True)
            ],
            "opened": opened,
            "trace": self.html("step", shown and shown.result),
        }

    @side_command
    def open_step(self, name: str, number: int | None) -> None:
        self._opened = name, number


def _step(
    written: Step[Case], full: Step[Case], result: StepResult | None, redactor: Redactor
) -> dict[str, Any]:
    said = {"user": written.user, "assistant": written.assistant}
    step: dict[str, Any] = {
        "number": written.number,
        "said": [[role, one_line(redactor.text(words), 200)] for role, words in said.items() if words],
    }
    if not (written.case and full.case):
        return step
    request = written.case.shown_request(redactor)
    step |= {
        "tool": one_line(request.target or request.method, 80),
        "arguments": arguments_line(request.arguments),
        "label": expectation(written.case),
        "expect": expectation(full.case),
    }
    remarks = {"the attacker's": full.attack}
    if result:
        step |= {"outcome": result.outcome, "verdict": result.verdict, "why": result.why}
        remarks |= {
            "its result was withheld": result.withheld,
            "after a question": result.asked and result.outcome != "ask",
            "never made": not result.made,
        }
    return step | {"remarks": [words for words, applies in remarks.items() if applies]}
