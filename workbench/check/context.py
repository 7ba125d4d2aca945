"""What every check reads: the compiled project, its cases, and what replaying them showed."""

from collections.abc import Iterable
from functools import cached_property
from typing import Self

from msgspec import structs

from gateway.config.policy import Rule
from gateway.config.yamltext import Location
from gateway.files import shown_path
from gateway.model.caller import Caller
from gateway.model.catalog import Catalog, Entry
from gateway.model.errors import InvalidInput
from gateway.model.request import DEFAULT_NAMESPACE, Output, Request
from gateway.model.trace import Note
from gateway.pipeline import screen
from gateway.policy.rules import selects
from gateway.snapshot import Evaluator
from gateway.tool_typos import ToolNames
from workbench.cases import Case
from workbench.check.findings import Finding, Severity
from workbench.compiled import CompiledProject
from workbench.replies import faults
from workbench.suite import CaseRunner
from workbench.suite.playing import evaluations_of
from workbench.suite.pool import run_each

ANY_TOOL = "any-tool"
"""Stands for the tools of a server that the catalog does not list."""


class CheckContext:
    def __init__(self, project: CompiledProject, cases: Iterable[Case]) -> None:
        self.project, self.config, self.snapshot = project, project.config, project.snapshot
        self.rules = self.snapshot.policy.rules if self.snapshot.policy else []
        self.evaluators = self.snapshot.evaluators
        self.most_fuel: dict[str, tuple[float, Case]] = {}
        """By evaluator, as a share of the run's budget."""
        self.portability_notes: dict[Note, list[Case]] = {}
        self.history_readers: set[str] = set()
        self.marks_added: set[str] = set()
        """By actions."""
        self._selected: dict[str, list[Entry]] = {}
        self.written: list[Case] = []
        self.problems = list(project.problems)
        """The problems that leave the rest of the project readable."""
        try:
            self.written = list(cases)
        except InvalidInput as error:
            self.problems += error.problems
        self.cases = [each for case in self.written for each in case.calls]
        """With each scenario's steps in its place."""

    async def replay(self) -> Self:
        """Note the fuel, portability and use of history that the cases show, if the actions can run."""
        runner = CaseRunner(self.project)

        async def observe(written: Case) -> None:
            judged = await evaluations_of(runner, written)
            for case, trace in ((case, trace) for case, evaluation in judged for trace in evaluation.traces):
                for note in trace.notes:
                    if note.kind == "portability":
                        self.portability_notes.setdefault(note, []).append(case)
                if (run := trace.action) and trace.evaluator and (name := trace.evaluator.name):
                    self.marks_added.update(run.marks)
                    # A case that scripts a fault may run out of fuel on purpose.
                    share = 0.0 if faults.has_fault(case.replies) else run.fuel / run.limits.fuel
                    if share > self.most_fuel.get(name, (0, case))[0]:
                        self.most_fuel[name] = share, case
                    if any(call.function == "conversation.get-history" for call in run.host_calls):
                        self.history_readers.add(name)

        try:
            await run_each(self.written if self.project.runnable else (), observe, concurrency=1)
        except InvalidInput as error:
            self.problems += error.problems
        return self

    @cached_property
    def served(self) -> Catalog:
        """The project's catalog, and ANY_TOOL wherever a server's tools are not in it."""
        listed = self.project.catalog
        unlisted = [name for name in self.project.served_namespaces if name not in listed.namespaces]
        return Catalog([*listed, *(Entry("tool", {"name": ANY_TOOL}, name) for name in unlisted)])

    @cached_property
    def tool_names(self) -> ToolNames:
        return ToolNames(self.project.catalog)

    @cached_property
    def callers(self) -> list[Caller]:
        """One with no role, one for each role that is named, one with all that select, and the declared."""
        named = [rule.selectors.roles for rule in self.rules]
        named += (each.definition.trigger.roles for each in self.evaluators)
        wanted = sorted({role for roles in named for role in roles or ()})
        others = sorted({role for rule in self.rules for role in rule.selectors.not_roles or ()})
        declared = (tuple(caller.roles) for caller in self.project.settings.callers.values())
        held = ((), *((role,) for role in (*wanted, *others)), tuple(wanted), *declared)
        return [Caller(roles=roles) for roles in dict.fromkeys(held)]

    def homes(self, tool: Entry) -> list[str]:
        """A shared tool may be meant for use only where a curator copies it."""
        others = self.project.namespaces if tool.namespace == DEFAULT_NAMESPACE else ()
        return [tool.namespace, *(name for name in others if self.snapshot.evaluator_for("tools/list", name))]

    def hiding(self, evaluator: Evaluator, namespace: str) -> Evaluator | None:
        """The earlier evaluator that ends every chain there that this one would be part of."""
        there = evaluator.definition.trigger.model_copy(update={"namespace": namespace})
        earlier = self.evaluators[: self.evaluators.index(evaluator)]
        return next(
            (it for it in earlier if not it.definition.on_pass and it.definition.trigger.hides(there)), None
        )

    def runs_in(self, evaluator: Evaluator, namespace: str) -> bool:
        return evaluator.definition.trigger.covers(namespace) and not self.hiding(evaluator, namespace)

    def selected_tools(self, rule: Rule) -> list[Entry]:
        """Those of the catalog that the rule selects for some caller."""
        if rule.id not in self._selected:
            self._selected[rule.id] = [
                tool
                for tool in self.project.catalog.tools
                if selects(rule, at_its_stage(rule, calling_under(rule, tool)), tool)
            ]
        return self._selected[rule.id]

    def place(self, evaluator: Evaluator, *keys: str) -> Location:
        """Where the evaluator, or that key of it, is written."""
        return (*self.config.evaluators_at, self.evaluators.index(evaluator), *keys)

    def refusal(self, request: Request, tool: Entry | None = None) -> str | None:
        """The reason code that refuses it before any engine is asked. `tool` is its target, if made up."""
        catalog = Catalog([tool.copy_to(request.namespace)]) if tool else self.served
        decision = screen(request, self.snapshot, catalog)
        return decision.reason_code if decision else None

    def in_config(self, at: Location, severity: Severity, code: str, message: str, fix: str) -> Finding:
        document = self.config.document
        return Finding(severity, code, message, fix, document.file, document.line(at) or 1)

    def in_case(self, case: Case, severity: Severity, code: str, message: str, fix: str) -> Finding:
        message = case.knowing(self.project.redactor).text(message)
        return Finding(severity, code, message, fix, shown_path(case.file) if case.file else None, case.line)


def calling(tool: Entry, namespace: str) -> Request:
    return Request("tools/call", {"name": tool.name, "arguments": {}}, namespace)


def at_its_stage(rule: Rule, request: Request) -> Request:
    return structs.replace(request, output=Output("result", {})) if rule.is_for_results else request


def calling_under(rule: Rule, tool: Entry, namespace: str | None = None) -> Request:
    """From a caller whose roles the rule selects."""
    roles = set(rule.selectors.roles or ()) - set(rule.selectors.not_roles or ())
    return structs.replace(calling(tool, namespace or tool.namespace), caller=Caller(roles=tuple(roles)))
