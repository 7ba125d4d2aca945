"""The consequences beside every editor: the visible cases, and what became of the chosen one."""

from dataclasses import asdict
from functools import partial
from typing import Any

from gateway.model.errors import Error
from gateway.redaction import Redactor
from workbench.cases import Case, ToolList
from workbench.display import printable
from workbench.replies.recorder import Engines
from workbench.result import Result
from workbench.studio.basis import Basis
from workbench.studio.chain import stops
from workbench.studio.files import ActionState
from workbench.studio.jobs import Job
from workbench.studio.panels.base import Panel, command, view
from workbench.studio.panels.paying import PayingPanel, forecast_of
from workbench.studio.tracking import derived
from workbench.suite import CaseResult, ScenarioResult, run_suite


def expectation(case: Case) -> str:
    if case.steps:
        return "steps" if case.is_labelled else ""
    return "list" if isinstance(case.expect, ToolList) else str(case.wanted or "")


def title_of(case: Case, redactor: Redactor) -> str:
    """A name that was made from a resource's address may hold its password."""
    return printable(case.shown_name(redactor))


def outcome(result: CaseResult) -> str:
    """No one call's outcome is that of a whole scenario."""
    return result.task.word if isinstance(result, ScenarioResult) else result.outcome


class TracePanel(Panel):
    name = "trace"

    @view("trace")
    def state(self) -> dict[str, Any]:
        latest = self.latest
        judged = latest.results.get(latest.chosen) if latest.case(latest.chosen) else None
        result = judged.result.result if judged else None
        scenario = judged.result if judged and isinstance(judged.result, ScenarioResult) else None
        return {
            "cases": [self._row(name) for name in latest.visible],
            "total": len(latest.cases),
            "chosen": latest.chosen,
            "current": latest.is_current(latest.chosen),
            "waiting": self._waiting(),
            "elsewhere": "" if scenario else self._elsewhere(result),
            "why": judged.result.why if judged and not scenario and judged.result.verdict == "failed" else "",
            "unproven": case.unproven if (case := latest.case(latest.chosen)) else "",
            "trace": self.html("steps", scenario, "scenario") if scenario else self.html("trace", result),
            "exchange": self.html(
                "exchange", result, "studio_exchange", editing=self.workspace.evaluator_name
            ),
        }

    @view("chain")
    def chain(self) -> list[dict[str, str]]:
        """Nothing is lit for a scenario, whose calls each take their own way."""
        judged = self.latest.results.get(self.latest.chosen) if self.latest.case(self.latest.chosen) else None
        result = judged.result.result if judged and not judged.result.case.steps else None
        return list(map(asdict, stops(self.files.config, result.evaluation if result else None)))

    def _awaited(self, name: str | None) -> ActionState | None:
        """The action that cannot run, if that is why the case has no preview."""
        if self.latest.is_current(name) or not (action := self.latest.waiting.get(name)):
            return None
        state = self.files.state_of(action)
        is_rust = state.source and state.source.language == "rust"
        return state if state.unbuilt and (is_rust or self.latest.build_error(state)) else None

    def _waiting(self) -> str:
        if not (state := self._awaited(self.latest.chosen)):
            return ""
        name = state.action.name
        if error := self.latest.build_error(state):
            return f"The action {name} does not compile, so this case waits.\n{self.workspace.explain(error)}"
        return f"This case reaches {name}, a Rust action with no preview. Press Run to build it."

    def _elsewhere(self, result: Result | None) -> str:
        """Why edits change nothing here, when the chosen case reaches other evaluators and not this one."""
        if not (
            result and self.latest.is_current(self.latest.chosen) and (edited := self.workspace.evaluator)
        ):
            return ""
        ran = [name for each in result.evaluation.traces if each.evaluator and (name := each.evaluator.name)]
        if not ran or edited.name in ran:
            return ""
        return (
            f"{' and '.join(ran)} {'judge' if ran[1:] else 'judges'} this case, so edits to {edited.name} "
            "do not change it. A call goes to the first evaluator whose trigger fits, and on to the next "
            f"only if that one passes it on. The trigger of {edited.name} is {edited.when}."
        )

    @derived
    def _tool_of(self, name: str | None) -> str:
        case = self.latest.case(name)
        assert case
        if case.steps:
            return case.subject
        return case.shown_request(self.workspace.redactor).target or case.request.method

    def _row(self, name: str | None) -> dict[str, Any]:
        case, judged = self.latest.case(name), self.latest.results.get(name)
        assert case
        return {
            "name": name,
            "title": name and title_of(case, self.workspace.redactor),
            "tool": self._tool_of(name),
            "expect": expectation(case),
            "outcome": judged and outcome(judged.result),
            "verdict": judged and judged.result.verdict,
            "current": self.latest.is_current(name),
            "waits_for": state.action.name if (state := self._awaited(name)) else None,
        }

    @command
    def choose(self, name: str | None) -> None:
        self.latest.chosen = name

    @command
    def run(self, everything: bool = False, afresh: bool = False) -> None:
        """With the built actions. The engine is asked for any reply that is not recorded yet, or `afresh`."""
        names = self.latest.visible if everything else [self.latest.chosen]
        if not any(map(self.latest.case, names)):
            raise Error("There is nothing to run yet. Make a call under Request.")

        self.jobs.start("run", partial(self._run, names, "live" if afresh else "record"))

    async def _run(self, names: list[str | None], engines: Engines, job: Job) -> str:
        """A lone paid request goes at once, so that trying an edit stays one keystroke."""

        async def prepare() -> tuple[str, Basis, str | None]:
            compiled, basis = await self.latest.build(job, filter(None, names))
            request = [self.latest.request] if self.latest.request and None in names else []
            work = partial(run_suite, compiled, [*request, *basis.cases.values()])
            found = await forecast_of(job, work, engines, compiled)
            if found.requests == 1 and not found.more:
                return f"That needed one paid request, to {printable(*found.by_model)}.", basis, None
            return "", basis, str(found) if found else None

        unasked, _ = await self.other(PayingPanel).prepared("run", prepare)
        await self.latest.run(job, names, engines)
        afresh = "Asked afresh. No recording was read or changed." if engines == "live" else ""
        return f"{afresh} {unasked}".strip()
