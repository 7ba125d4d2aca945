"""A project at one moment, ready to judge with. Runs, suites, drills and checks all start from one."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from gateway.config import Config, Settings
from gateway.config.section import parse
from gateway.config.settings import Target
from gateway.config.tools_file import read_pins
from gateway.gate import Gate
from gateway.model.errors import InvalidInput, Problem
from gateway.model.request import DEFAULT_NAMESPACE
from gateway.redaction import Redactor
from gateway.rego import read_rego
from gateway.snapshot import Snapshot, compile_evaluators
from gateway.wasm import Component, load_component
from workbench.build import preview_component
from workbench.build.progress import Progress
from workbench.project.actions import Action
from workbench.project.configfile import Change
from workbench.project.files import ProjectFiles
from workbench.project.served import ServedCatalog, served_catalog
from workbench.replies.faults import trapping_component


@dataclass(frozen=True)
class CompiledProject:
    root: Path
    config: Config
    settings: Settings
    snapshot: Snapshot
    catalog: ServedCatalog
    actions: Mapping[str, Action]
    """By processor path."""
    runnable: bool = True
    """False if its actions are placeholders, so that only its rules and triggers can be asked."""
    problems: tuple[Problem, ...] = ()
    """Why its components did not load, if that is why it cannot run."""
    deployed: Gate | None = None
    """The gate that it was made from, if that came from a gateway and not from the files."""

    @cached_property
    def gate(self) -> Gate:
        evaluators = self.snapshot.evaluators
        hashes = {each.definition.processor.path: each.component.sha256 for each in evaluators}
        return self.deployed or Gate.of(
            self.config, self.settings, hashes, self.snapshot.rego, self.snapshot.pins
        )

    @cached_property
    def redactor(self) -> Redactor:
        return Redactor.for_config(self.config)

    @property
    def served_namespaces(self) -> list[str]:
        """Those of the servers that the files name."""
        commands = self.settings.servers.values()
        return [each.namespace for each in self.config.forwards] + [each.namespace for each in commands]

    @cached_property
    def namespaces(self) -> list[str]:
        """Every one that the project mentions."""
        config, policy = self.config, self.snapshot.policy
        named = [
            DEFAULT_NAMESPACE,
            *self.catalog.namespaces,
            *self.served_namespaces,
            *(namespace.name for namespace in config.namespaces),
            *config.governance.namespaces,
            *(evaluator.definition.trigger.namespace for evaluator in self.snapshot.evaluators),
            *(rule.selectors.namespace for rule in (policy.rules if policy else ())),
        ]
        return [name for name in dict.fromkeys(named) if name]


async def compile_project(
    files: ProjectFiles,
    change: Change | None = None,
    *,
    target: Target | None = None,
    previews: Mapping[str, str] | None = None,
    components: Mapping[str, Component] | None = None,
    progress: Progress | None = None,
    refuses_hidden: bool = True,
) -> CompiledProject:
    """The project as it is now, or as it would be after `change`, with its stale actions rebuilt.

    With `previews`, actions run from source instead, each from the unsaved text given for its name,
    if there is one. Rust has no preview, and is built. `components` run in place of those at their paths.
    """
    config, settings = files.file.changed(change) if change else files.config, files.settings
    if refuses_hidden and (hidden := config.hidden_problems):
        raise InvalidInput(hidden)
    if target:
        settings = settings.model_copy(update={"target": parse(Settings, {"target": target}).target})
    actions = files.actions.named_in(config)
    previewed = dict(components or {})
    for path, action in actions.items():
        if path in previewed:
            continue
        source = action.source
        if previews is not None and source and source.language != "rust":
            previewed[path] = await preview_component(source, previews.get(action.name))
        else:
            await action.abuild(progress)

    def load(path: str) -> Component:
        return previewed.get(path) or load_component((files.root / path).read_bytes())

    return await asyncio.to_thread(_compile, files, config, settings, actions, load)


async def compile_unbuilt(files: ProjectFiles) -> CompiledProject:
    """Builds nothing. If an action is stale or does not load, the project is not `runnable`."""
    config, settings = files.config, files.settings
    actions = files.actions.named_in(config)
    problems: tuple[Problem, ...] = ()
    if not any(action.folder and action.stale for action in actions.values()):
        try:
            return await compile_project(files, refuses_hidden=False)
        except InvalidInput as error:
            problems = error.problems
    compiled = _compile(files, config, settings, actions, lambda path: trapping_component())
    return replace(compiled, runnable=False, problems=problems)


def _compile(
    files: ProjectFiles,
    config: Config,
    settings: Settings,
    actions: Mapping[str, Action],
    load: Callable[[str], Component],
) -> CompiledProject:
    rego = read_rego(files.root, config)
    evaluators = compile_evaluators(
        config.evaluators or (),
        config.connections,
        settings,
        load,
        config.document,
        config.evaluators_at,
        rego=rego,
    )
    snapshot = Snapshot(
        config.governance,
        config.action_policy,
        evaluators,
        connections=config.connections,
        rego=rego,
        pins=read_pins(files.root, config),
        target=settings.target,
    )
    catalog = served_catalog(files.root, config, settings, snapshot)
    return CompiledProject(files.root, config, settings, snapshot, catalog, actions)
