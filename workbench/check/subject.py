"""The project as its files stand, and the questions that several checks ask of it."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

from gateway.config import Config, EvaluatorDefinition, Settings
from gateway.config.policy import Rule
from gateway.config.yamltext import Location
from gateway.files import shown_path
from gateway.governance.rules import matching_rules
from gateway.model.catalog import Catalog, Entry
from gateway.model.errors import InvalidInput, Problem
from gateway.model.request import DEFAULT_NAMESPACE, TARGET_TYPES, Request
from gateway.model.trace import Note
from gateway.redaction import Redactor
from workbench.bench import Bench
from workbench.check.findings import Finding, Severity
from workbench.project.actions import Action
from workbench.suite import Case, Judge

if TYPE_CHECKING:
    from workbench.project import Project

ANY_TOOL = "any-tool"
"""Stands for the tools of a server that the catalog does not list."""

Obstacle = Literal["denied", "no-rule", "no-evaluator"]


class Placed(NamedTuple):
    definition: EvaluatorDefinition
    at: Location


@dataclass
class Observed:
    """What the cases showed when they were replayed."""

    most_fuel: dict[str, tuple[float, Case]] = field(default_factory=dict)
    """By evaluator, as a share of the run's budget."""
    notes: dict[Note, list[Case]] = field(default_factory=dict)
    read_history: set[str] = field(default_factory=set)


@dataclass
class Subject:
    root: Path
    config: Config
    settings: Settings
    listed: Catalog
    actions: dict[str, Action]
    """By processor path."""
    cases: list[Case] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    """Those that leave the rest of the project readable."""
    bench: Bench | None = None
    """None if an action would have to be built first."""
    observed: Observed = field(default_factory=Observed)

    @classmethod
    async def read(cls, project: "Project", cases: Iterable[Case] | None) -> Self:
        config = project.config
        paths = [definition.processor.path for definition in config.evaluators or ()]
        actions = {path: project.actions.at(path) for path in paths}
        subject = cls(project.root, config, project.settings, project.catalog, actions)
        try:
            subject.cases = list(project.cases if cases is None else cases)
        except InvalidInput as error:
            subject.problems += error.problems
        if any(action.folder and action.stale for action in actions.values()):
            return subject
        try:
            subject.bench = await project.prepare()
            await subject._replay(Judge(subject.bench))
        except InvalidInput as error:
            subject.problems += error.problems
        return subject

    async def _replay(self, judge: Judge) -> None:
        observed = self.observed
        for case in self.cases:
            for trace in (await judge.judge(case.call)).evaluation.traces:
                for note in trace.notes:
                    if note.kind == "portability":
                        observed.notes.setdefault(note, []).append(case)
                if (run := trace.action) and trace.evaluator and (name := trace.evaluator.name):
                    # A case that scripts the `no-fuel` fault is starved on purpose.
                    share = run.fuel / max(run.limits.fuel, self.settings.limits.fuel)
                    if share > observed.most_fuel.get(name, (0, case))[0]:
                        observed.most_fuel[name] = share, case
                    if any(call.function == "conversation.get-history" for call in run.host_calls):
                        observed.read_history.add(name)
            await asyncio.sleep(0)  # A replay never waits, and would keep the loop from its other work.

    @cached_property
    def evaluators(self) -> list[Placed]:
        numbered = enumerate(self.config.evaluators or ())
        return [
            Placed(definition, (*self.config.evaluators_at, position)) for position, definition in numbered
        ]

    @cached_property
    def rules(self) -> list[Rule]:
        return self.config.action_policy.rules if self.config.action_policy else []

    @cached_property
    def catalog(self) -> Catalog:
        served = [forward.namespace for forward in self.config.forwards]
        served += [server.namespace for server in self.settings.servers.values()]
        unlisted = [name for name in dict.fromkeys(served) if name not in self.listed.namespaces]
        return Catalog([*self.listed, *(Entry("tool", {"name": ANY_TOOL}, name) for name in unlisted)])

    @cached_property
    def namespaces(self) -> list[str]:
        """Every one that the project mentions."""
        named = [
            DEFAULT_NAMESPACE,
            *self.catalog.namespaces,
            *(namespace.name for namespace in self.config.namespaces),
            *self.config.governance.namespaces,
            *(definition.trigger.namespace for definition, _ in self.evaluators),
            *(rule.selectors.namespace for rule in self.rules),
        ]
        return [name for name in dict.fromkeys(named) if name]

    @cached_property
    def redactor(self) -> Redactor:
        return Redactor.for_config(self.config)

    def evaluator_for(self, method: str, namespace: str) -> Placed | None:
        on_method = (each for each in self.evaluators if each.definition.trigger.method == method)
        return next((each for each in on_method if each.definition.trigger.covers(namespace)), None)

    def obstacle(self, request: Request, entry: Entry | None = None) -> Obstacle | None:
        """What refuses the request in enforce mode, before any engine is asked."""
        posture = self.config.governance.posture(request.namespace)
        if posture.mode == "disabled" or request.method not in TARGET_TYPES:
            return None
        policy = self.config.action_policy
        effects = {rule.effect for rule in matching_rules(policy, request, entry)} if policy else set()
        if "deny" in effects:
            return "denied"
        if posture.no_match == "allow":
            return None
        if not effects:
            return "no-rule"
        return None if self.evaluator_for(request.method, request.namespace) else "no-evaluator"

    def in_config(self, at: Location, severity: Severity, code: str, message: str, fix: str) -> Finding:
        document = self.config.document
        return Finding(severity, code, message, fix, document.file, document.line(at) or 1)

    def in_case(self, case: Case, severity: Severity, code: str, message: str, fix: str) -> Finding:
        message = self.redactor.knowing(case.request.params).text(message)
        return Finding(severity, code, message, fix, shown_path(case.file) if case.file else None, case.line)


def calling(tool: Entry, namespace: str) -> Request:
    return Request("tools/call", {"name": tool.name, "arguments": {}}, namespace)
