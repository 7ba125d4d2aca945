"""A project's folder, with the reading and editing of its files."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from gateway.model.errors import Error
from gateway.model.file_names import CATALOG_NAME, CONFIG_NAME
from workbench import garbage

if TYPE_CHECKING:
    from gateway.config import Config, Settings
    from gateway.model.catalog import Catalog
    from workbench.project.actions import Actions
    from workbench.project.configfile import ConfigFile
    from workbench.project.evaluators import Evaluators
    from workbench.project.history import History, Step

P = TypeVar("P", bound="ProjectFiles")
T = TypeVar("T")


def made_once(make: Callable[[P], T]) -> Callable[[P], T]:
    """For a part that a project makes, and whose code it loads, on first use. Threads get the same one."""

    @wraps(make)
    def get(project: P) -> T:
        if make not in project._parts:
            with garbage.loading():
                project._parts.setdefault(make, make(project))
        part: T = project._parts[make]
        return part

    return get


class ProjectFiles:
    # So that assigning to a misspelt name, such as `project.rule`, is an error and not a lost edit.
    __slots__ = ("_config_path", "_parts", "root")

    def __init__(self, path: str | os.PathLike[str] = ".") -> None:
        place = Path(path).expanduser().resolve()
        config = place if place.is_file() else place / CONFIG_NAME
        if not config.is_file():
            raise Error(f"There is no {CONFIG_NAME} in {place}. {_way_to_a_project(place, path)}")
        self.root, self._config_path = config.parent, config
        self._parts: dict[object, Any] = {}

    @property
    @made_once
    def history(self) -> History:
        from workbench.project.history import History

        return History(self.root, self._config_path.name)

    @property
    @made_once
    def file(self) -> ConfigFile:
        from workbench.project.configfile import ConfigFile

        return ConfigFile(self._config_path, self.history)

    @property
    @made_once
    def actions(self) -> Actions:
        from workbench.project.actions import Actions

        return Actions(self.root, self.history)

    @property
    @made_once
    def evaluators(self) -> Evaluators:
        from workbench.project.evaluators import Evaluators

        return Evaluators(self.file, self.actions)

    @classmethod
    def create(
        cls,
        path: str | os.PathLike[str],
        starter: str = "safety-gate",
        *,
        exist_ok: bool = False,
        keep_edits: bool = False,
    ) -> Self:
        """With `exist_ok`, a project that is already there is opened as it is.

        With `keep_edits`, an assignment that was made before does not replace what a person has edited since.
        """
        from workbench.project import scaffold

        root = Path(path).expanduser()
        if root.is_file():
            raise Error(f"{root} is a file. A project needs a folder.")
        if not (root / CONFIG_NAME).exists():
            scaffold.lay_out(root, starter)
        elif not exist_ok:
            raise Error(f"{root} is a project already. Open it, or choose another folder.")
        project = cls(root)
        project.history.keep_edits = keep_edits
        return project

    @property
    def config(self) -> Config:
        """Raises InvalidInput if `wanaku.yaml` is broken."""
        return self.file.read()

    @property
    def settings(self) -> Settings:
        from gateway.config import load_settings

        return load_settings(self.root)

    @property
    def catalog(self) -> Catalog:
        """Takes a list of tools, or the path of a `tools/list` result, and saves it as `tools.json`."""
        from gateway.model.catalog import Catalog
        from workbench.project.catalog import read_catalog

        path = self.root / CATALOG_NAME
        text = self.history.reads.note(path, "the tools", self._catalog_text)
        return Catalog() if text is None else read_catalog(text, str(path))

    @catalog.setter
    def catalog(self, tools: Iterable[Mapping[str, Any]] | str | os.PathLike[str]) -> None:
        from gateway.config.tools_file import listed_tools
        from gateway.config.yamltext import read_text
        from workbench.project.catalog import catalog_text, read_catalog

        if isinstance(tools, str | os.PathLike):
            if not (path := Path(tools).expanduser()).is_file():
                raise Error(f"There is no file at {tools}. For a server, assign `project.discover(url)`.")
            tools = listed_tools(read_text(path), os.fspath(tools))
        text = catalog_text(tools)
        read_catalog(text, "catalog")
        with self.history.step("Change the tools"):
            if self.history.accepts(self.root / CATALOG_NAME, "the tools", self._catalog_text, text):
                self.history.write(CATALOG_NAME, text)

    def _catalog_text(self) -> str | None:
        from gateway.config.yamltext import read_text

        return read_text(path) if (path := self.root / CATALOG_NAME).exists() else None

    @property
    def rules(self) -> list[dict[str, Any]]:
        """A copy of the action policy's rules. Assign a list to change them."""
        return self.history.reads.note(self.file.path, "the rules", self._rules)

    @rules.setter
    def rules(self, rules: Sequence[Mapping[str, Any]]) -> None:
        from workbench.project.configfile import section

        listed = list(rules)
        with self.history.step("Change the rules"):
            if self.history.accepts(self.file.path, "the rules", self._rules, listed):
                self.file.edit(lambda data: section(data, "action_policy").update(rules=listed))

    def _rules(self) -> list[dict[str, Any]]:
        policy = self.config.action_policy
        return policy.model_dump(exclude_unset=True).get("rules", []) if policy else []

    def set_posture(self, namespace: str | None = None, **keys: str | None) -> None:
        """Set keys of the posture, such as `mode`, `no_match` or `evaluator_no_match`. None unsets one."""
        from workbench.project.configfile import section, update

        place = ("default",) if namespace is None else ("namespaces", namespace)
        self.file.edit(lambda data: update(section(data, "governance", *place), keys), "Change the posture")

    def connect(self, name: str, *, engine: str = "llm", preset: str | None = None, **keys: Any) -> str:
        """Add or replace a connection, and return its name: `gate.connection = project.connect(...)`.

        A `preset`, such as "openai", fills in the provider's url and key. With no url, the name may be one.
        """
        from workbench.project import connections

        connections.put(self.file, engine, name, preset, keys)
        return name

    def update_connection(self, connection: str, /, *, engine: str = "llm", **keys: Any) -> None:
        """Set some of its keys, and keep the rest. None removes one. Its evaluators follow a new `name`."""
        from workbench.project import connections

        connections.edit(self.file, engine, connection, keys)

    def remove_connection(self, name: str, *, engine: str = "llm") -> None:
        """One that an evaluator asks is refused."""
        from workbench.project import connections

        connections.remove(self.file, engine, name)

    def undo(self, step: Step | int | None = None) -> Step:
        """Take back the newest step of `history`, or the given one. Later edits to other lines stay."""
        return self.history.undo(step)

    def redo(self, step: Step | int | None = None) -> Step:
        """Make a step again that was undone."""
        return self.history.redo(step)

    def restore(self, step: Step | int) -> Step:
        """Put a step's files back as they were before it, whatever came since. That is a new step."""
        return self.history.restore(step)


def _way_to_a_project(place: Path, given: str | os.PathLike[str]) -> str:
    nearby = [*sorted(place.glob(f"*/{CONFIG_NAME}")), *(folder / CONFIG_NAME for folder in place.parents)]
    start = f"`workbench new {shlex.quote(os.fspath(given))}`"
    if found := next((config for config in nearby if config.is_file()), None):
        return f"Did you mean the project in {found.parent}? Otherwise start one with {start}."
    return f"Start a project with {start}."
