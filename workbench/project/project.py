"""The one Python API. Widgets, magics and the command line are views of it."""

import asyncio
import os
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import simplejson

from gateway import environment
from gateway.config import Config, Settings, load_settings
from gateway.config.connections import LlmConnection, OpaConnection, SystemOneConnection
from gateway.config.file import CONFIG_NAME
from gateway.config.section import parse
from gateway.config.settings import Target
from gateway.config.yamltext import read_text
from gateway.files import write_atomic
from gateway.model.catalog import Catalog
from gateway.model.errors import Error, suggest
from gateway.snapshot import Snapshot, compile_evaluators
from gateway.wasm import Component, load_component
from workbench import bridge
from workbench.bench import Bench
from workbench.build import Build, preview_component
from workbench.build.progress import Progress
from workbench.calls import Call
from workbench.display import Shown
from workbench.project import scaffold
from workbench.project.actions import Action, Actions
from workbench.project.cases import CaseFolder
from workbench.project.catalog import CATALOG_NAME, listed_tools, read_catalog
from workbench.project.configfile import Change, ConfigFile, section, update
from workbench.project.evaluators import Evaluators
from workbench.project.variants import Choices, variants
from workbench.result import Result
from workbench.suite import (
    Case,
    Cases,
    Comparison,
    Diff,
    Engines,
    Judge,
    SuiteResult,
    load_cases,
    recordings,
    run_suite,
)
from workbench.suite.comparison import run_comparison
from workbench.suite.progress import ProgressLine
from workbench.suite.running import CONCURRENCY

if TYPE_CHECKING:
    from workbench.check import CheckResult
    from workbench.drill import DrillResult
    from workbench.launch import Gateway
    from workbench.project.export import Export
    from workbench.suite.cases import Source

_CONNECTION_SECTIONS = {
    "llm": LlmConnection.section,
    "typesafe-system-one": SystemOneConnection.section,
    "opa": OpaConnection.section,
}


class Project(Shown):
    # So that assigning to a misspelt name, such as `project.rule`, is an error and not a lost edit.
    __slots__ = ("actions", "cases", "evaluators", "file", "root")

    template = "project"

    def __init__(self, path: str | os.PathLike[str] = ".") -> None:
        """Open a folder that holds a `wanaku.yaml`. Nothing in it is changed."""
        place = Path(path).expanduser().resolve()
        config = place if place.is_file() else place / CONFIG_NAME
        if not config.is_file():
            raise Error(f"There is no {CONFIG_NAME} in {place}. {_way_to_a_project(place, path)}")
        self.root = config.parent
        self.file = ConfigFile(config)
        self.actions = Actions(self.root)
        self.evaluators = Evaluators(self.file, self.actions)
        self.cases = CaseFolder(self)

    @classmethod
    def create(
        cls, path: str | os.PathLike[str], starter: str = "safety-gate", *, exist_ok: bool = False
    ) -> Self:
        """With `exist_ok`, a project that is already there is opened as it is."""
        root = Path(path).expanduser()
        if root.is_file():
            raise Error(f"{root} is a file. A project needs a folder.")
        if not (root / CONFIG_NAME).exists():
            scaffold.lay_out(root, starter)
        elif not exist_ok:
            raise Error(f"{root} is a project already. Open it, or choose another folder.")
        return cls(root)

    # The files

    @property
    def config(self) -> Config:
        """Raises InvalidInput if `wanaku.yaml` is broken."""
        return self.file.read()

    @property
    def settings(self) -> Settings:
        return load_settings(self.root)

    @property
    def catalog(self) -> Catalog:
        """Takes a list of tools, or the path of a `tools/list` result, and saves it as `tools.json`."""
        path = self.root / CATALOG_NAME
        return read_catalog(read_text(path), str(path)) if path.exists() else Catalog()

    @catalog.setter
    def catalog(self, tools: Iterable[Mapping[str, Any]] | str | os.PathLike[str]) -> None:
        if isinstance(tools, str | os.PathLike):
            if not (path := Path(tools).expanduser()).is_file():
                raise Error(f"There is no file at {tools}. For a server, assign `project.discover(url)`.")
            tools = listed_tools(read_text(path), os.fspath(tools))
        text = simplejson.dumps({"tools": list(tools)}, indent=2, ensure_ascii=False) + "\n"
        read_catalog(text, "catalog")
        write_atomic(self.root / CATALOG_NAME, text.encode(errors="backslashreplace"))

    def discover(self, url: str | None = None) -> list[dict[str, Any]]:
        """The tools that the project's servers, or the one at `url`, list now. They suit `catalog`."""
        from workbench.project.discovery import discover_tools

        return bridge.wait(discover_tools(self.config, self.settings, url))

    @property
    def rules(self) -> list[dict[str, Any]]:
        """A copy of the action policy's rules. Assign a list to change them."""
        policy = self.config.action_policy
        return policy.model_dump(exclude_unset=True).get("rules", []) if policy else []

    @rules.setter
    def rules(self, rules: Sequence[Mapping[str, Any]]) -> None:
        self.file.edit(lambda data: section(data, "action_policy").update(rules=list(rules)))

    def set_posture(self, namespace: str | None = None, **keys: str | None) -> None:
        """Set `mode`, `no_match`, `on_failure`, `audit_level` or `disabled_reason`. None unsets one."""
        place = ("default",) if namespace is None else ("namespaces", namespace)
        self.file.edit(lambda data: update(section(data, "governance", *place), keys))

    def connect(self, name: str, *, engine: str = "llm", **keys: Any) -> str:
        """Add or replace a connection, and return its name: `gate.connection = project.connect(...)`."""
        if engine not in _CONNECTION_SECTIONS:
            raise Error(
                f"'{engine}' is not an engine with connections.{suggest(engine, _CONNECTION_SECTIONS)}"
            )
        for key in ("api_key", "token"):
            if keys.get(key) and environment.referenced_name(str(keys[key])) is None:
                raise Error(
                    f"{CONFIG_NAME} goes into git. Put the {key} in a variable and pass 'env:ITS_NAME'."
                )

        def change(data: dict[str, Any]) -> None:
            entries = {entry["name"]: entry for entry in data.get(_CONNECTION_SECTIONS[engine]) or []}
            data[_CONNECTION_SECTIONS[engine]] = list((entries | {name: {"name": name, **keys}}).values())

        self.file.edit(change)
        return name

    # Building

    def build(self, progress: Progress | None = None) -> list[Build]:
        """Build each action that is stale, and supply the bundled ones that `wanaku.yaml` names."""
        return bridge.wait(self.abuild(progress))

    async def abuild(self, progress: Progress | None = None) -> list[Build]:
        own = [action for action in self.actions.values() if action.folder]
        named = [action for action in self._named_actions(self.config) if not action.folder]
        return [built for action in own + named if (built := await action.abuild(progress))]

    def _named_actions(self, config: Config) -> list[Action]:
        paths = dict.fromkeys(definition.processor.path for definition in config.evaluators or ())
        return [self.actions.at(path) for path in paths]

    async def prepare(
        self,
        change: Change | None = None,
        *,
        target: Target | None = None,
        previews: Mapping[str, str] | None = None,
        progress: Progress | None = None,
    ) -> Bench:
        """The project as it is now, or as it would be after `change`, with its stale actions rebuilt.

        With `previews`, actions run from source instead, each from the unsaved text given for its name,
        if there is one. Rust has no preview, and is built.
        """
        config = self.file.changed(change) if change else self.config
        settings = self.settings
        if target:
            settings = settings.model_copy(update={"target": parse(Settings, {"target": target}).target})
        previewed: dict[str, Component] = {}
        for action in self._named_actions(config):
            source = action.source
            if previews is not None and source and source.language != "rust":
                previewed[action.path] = await preview_component(source, previews.get(action.name))
            else:
                await action.abuild(progress)

        def load(path: str) -> Component:
            return previewed.get(path) or load_component((self.root / path).read_bytes())

        evaluators = await asyncio.to_thread(
            compile_evaluators,
            config.evaluators or (),
            config.connections,
            settings,
            load,
            config.document,
            config.evaluators_at,
        )
        snapshot = Snapshot(config.governance, config.action_policy, evaluators)
        return Bench(self.root, config, settings, snapshot, self.catalog)

    # Running

    def run(
        self,
        call: Call | Case,
        *,
        reply: Any = None,
        replies: Sequence[Any] | None = None,
        engines: Engines = "live",
        target: Target | None = None,
    ) -> Result:
        """Judge one call with the built actions. `reply` scripts the engine's answer.

        Nothing is sent to an upstream. `target="wanaku"` builds the prompt as stock Wanaku does.
        """
        return bridge.wait(self.arun(_sample(call).scripted(reply, replies), engines=engines, target=target))

    def preview(
        self,
        call: Call | Case,
        *,
        reply: Any = None,
        replies: Sequence[Any] | None = None,
        engines: Engines = "replay",
        target: Target | None = None,
        sources: Mapping[str, str] | None = None,
    ) -> Result:
        """`run` on unbuilt source, or on the unsaved `sources` given by action name. It calls no model."""
        scripted = _sample(call).scripted(reply, replies)
        return bridge.wait(self.arun(scripted, engines=engines, target=target, previews=sources or {}))

    async def arun(
        self,
        call: Call | Case,
        *,
        engines: Engines = "live",
        target: Target | None = None,
        previews: Mapping[str, str] | None = None,
    ) -> Result:
        return await Judge(await self.prepare(target=target, previews=previews), engines).run(_sample(call))

    # Proving

    def test(
        self,
        cases: "Source | None" = None,
        *,
        engines: Engines = "replay",
        repeats: int = 1,
        concurrency: int = CONCURRENCY,
        target: Target | None = None,
    ) -> SuiteResult:
        """Run the project's cases, or the given ones. An interrupt returns the results so far.

        `replay` calls no engine, `record` asks for what has no recording yet, and `live` asks for everything.
        """
        chosen = self._chosen(cases)
        progress = ProgressLine(len(chosen))
        options = {"repeats": repeats, "concurrency": concurrency, **progress.hooks}
        return progress.follow(self.atest(chosen, engines=engines, target=target, **options))

    async def atest(
        self,
        cases: "Source | None" = None,
        *,
        engines: Engines = "replay",
        target: Target | None = None,
        **options: Any,
    ) -> SuiteResult:
        """The options are those of `workbench.suite.run_suite`."""
        return await run_suite(await self.prepare(target=target), self._chosen(cases), engines, **options)

    def compare(
        self,
        evaluator: str | None = None,
        *,
        prompts: Choices = (),
        connections: Choices = (),
        actions: Choices = (),
        cases: "Source | None" = None,
        engines: Engines = "record",
        **options: Any,
    ) -> Comparison:
        """Test every combination on one evaluator, without changing a file but for new recordings.

        Each of the three is a list, or a dict by label. The options are `repeats` and `concurrency`.
        """
        changes, chosen = (
            variants(self.evaluators, evaluator, prompts, connections, actions),
            self._chosen(cases),
        )
        progress = ProgressLine(len(chosen) * len(changes))
        return progress.follow(self._compare(changes, chosen, engines, options | progress.hooks))

    async def acompare(
        self,
        evaluator: str | None = None,
        *,
        prompts: Choices = (),
        connections: Choices = (),
        actions: Choices = (),
        cases: "Source | None" = None,
        engines: Engines = "record",
        **options: Any,
    ) -> Comparison:
        changes = variants(self.evaluators, evaluator, prompts, connections, actions)
        return await self._compare(changes, self._chosen(cases), engines, options)

    async def _compare(
        self, changes: Mapping[str, Change], cases: Cases, engines: Engines, options: Mapping[str, Any]
    ) -> Comparison:
        # All are built first, so that a mistake in the last does not come to light after paying for the rest.
        benches = {label: await self.prepare(change) for label, change in changes.items()}
        return await run_comparison(benches, cases, engines, **options)

    def diff(
        self,
        gateway: "Gateway | str",
        cases: "Source | None" = None,
        *,
        engines: Engines = "record",
        token: str | None = None,
        **options: Any,
    ) -> Diff:
        """What deploying the files would change on a running gateway, given by its handle or management URL.

        `cases` may be captured traffic, such as `gateway.traffic`. No call reaches the gateway's upstreams.
        """
        from workbench.suite.deployed import diff_with_gateway

        chosen, bench = self._chosen(cases), bridge.wait(self.prepare())
        progress = ProgressLine(2 * len(chosen))
        options |= progress.hooks
        return progress.follow(diff_with_gateway(bench, gateway, token, chosen, engines, **options))

    def drill(
        self,
        cases: "Source | None" = None,
        *,
        engines: Engines = "replay",
        progress: Callable[[int, int], None] | None = None,
    ) -> "DrillResult":
        """Try faults, and disguises of the blocked cases, and say which get through."""
        from workbench.drill import run_drill

        return bridge.wait(run_drill(bridge.wait(self.prepare()), self._chosen(cases), engines, progress))

    def check(self, cases: "Source | None" = None) -> "CheckResult":
        """Find mistakes and gaps in the files. It builds nothing and calls no model."""
        from workbench.check import run_check

        return bridge.wait(run_check(self, None if cases is None else load_cases(cases)))

    def prune(self) -> list[Path]:
        """Delete the recordings that neither the project's cases nor their drill use, and say which."""
        results = self.test()
        if results.interrupted or not len(results) or any(each.unrecorded for each in results):
            raise Error("Nothing was pruned, since not every case could be replayed. Record them first.")
        return recordings.prune(self.root, results.recordings | self.drill().recordings)

    def _chosen(self, cases: "Source | None") -> Cases:
        return load_cases(self.cases if cases is None else cases)

    # Shipping

    def serve(self, **options: Any) -> "Gateway":
        """Launch the full gateway in a child process, in place of this project's last launch."""
        from workbench.launch import serve

        return serve(self.root, **options)

    def export(self, folder: str | os.PathLike[str], *, target: Target = "workbench") -> "Export":
        """Write what a deployment needs into a folder, for this gateway or for Wanaku."""
        from workbench.project.export import export

        return bridge.wait(export(self, folder, target))


def _way_to_a_project(place: Path, given: str | os.PathLike[str]) -> str:
    nearby = [*sorted(place.glob(f"*/{CONFIG_NAME}")), *(folder / CONFIG_NAME for folder in place.parents)]
    start = f"`workbench new {shlex.quote(os.fspath(given))}`"
    if found := next((config for config in nearby if config.is_file()), None):
        return f"Did you mean the project in {found.parent}? Otherwise start one with {start}."
    return f"Start a project with {start}."


def _sample(call: Call | Case) -> Call:
    if not isinstance(call, Call | Case):
        raise Error("Expected a sample request, such as wb.call('restart-database', {'target': 'prod'}).")
    return call.call if isinstance(call, Case) else call
