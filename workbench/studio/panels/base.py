"""What every panel is made of."""

import inspect
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial, wraps
from pathlib import Path
from typing import Any, ClassVar, TypeVar, cast

from gateway.model import jsontext
from gateway.model.errors import Error
from gateway.model.jsonvalue import KeyPath
from workbench.api import Project
from workbench.display import printable, shorten
from workbench.launch.reload_pause import pausing_reloads
from workbench.project.evaluators import EvaluatorView
from workbench.studio.basis import Dated
from workbench.studio.tracking import Tracked, derived, refuse_in_view
from workbench.studio.workspace import Workspace

F = TypeVar("F", bound=Callable[..., Any])
P = TypeVar("P", bound="Panel")


def view(name: str) -> Callable[[F], F]:
    """The browser gets what the method returns, as JSON under that name. It only reads state."""

    def mark(method: F) -> F:
        method.view_name = name  # type: ignore[attr-defined]
        return method

    return mark


def command(method: F) -> F:
    """The browser may call it. Commands run one at a time, so it must be quick or start a job."""
    method.waits_its_turn = True  # type: ignore[attr-defined]
    return method


def side_command(method: F) -> F:
    """A command that writes no file. It waits for no other, and none waits for it."""
    method.waits_its_turn = False  # type: ignore[attr-defined]
    return method


def edit_command(method: F) -> F:
    """A command that changes what a gateway would run."""

    @wraps(method)
    def paused(panel: "Panel", *given: Any, **arguments: Any) -> Any:
        with pausing_reloads(panel.project.root):
            return method(panel, *given, **arguments)

    @wraps(method)
    async def awaited(panel: "Panel", *given: Any, **arguments: Any) -> Any:
        with pausing_reloads(panel.project.root):
            return await method(panel, *given, **arguments)

    edit: Any = awaited if inspect.iscoroutinefunction(method) else paused
    edit.edits = True
    return cast(F, command(edit))


def one_line(text: str, limit: int) -> str:
    """A caller's text for a list, with any character that would reorder its neighbours spelled out."""
    return printable(shorten(text, limit))


def arguments_line(arguments: dict[str, Any]) -> str:
    return one_line(jsontext.dumps(arguments), 120) if arguments else ""


class Panel(Tracked):
    name: ClassVar[str]
    wording: ClassVar[Mapping[str, str]] = {}
    """Patterns in messages, and what the Studio says in their place."""
    steps: ClassVar[Mapping[str, str]] = {}
    """What the history calls a command, such as "Remove the case {name}", filled in from its arguments."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.disk = workspace.disk
        self.files = workspace.files
        self.documents = workspace.documents
        self.latest = workspace.latest
        self.jobs = workspace.jobs
        self._rendered: dict[str, tuple[tuple[object, ...], str]] = {}
        workspace.wording.add(self.wording)
        self.open()

    def open(self) -> None:
        """Set up the panel's own state and documents."""

    def follow(self) -> None:
        """React to a change of any state, before the views are made. It runs often, so it must be quick."""

    async def background(self) -> None:
        """Runs for as long as the Studio is open."""

    def watched(self) -> Iterable[Path]:
        """Further files and folders that the panel reads."""
        return ()

    def views(self) -> dict[str, Callable[[], str]]:
        members = inspect.getmembers(type(self), lambda member: hasattr(member, "view_name"))
        return {method.view_name: partial(self._json_of, method) for _, method in members}

    def carry_out(self, name: str, arguments: dict[str, Any]) -> Any:
        """Its writes are one step of the history, unless it is a coroutine: a step holds a lock."""
        method = getattr(self, name)
        if inspect.iscoroutinefunction(method) or not (name in self.steps or hasattr(method, "edits")):
            return method(**arguments)
        label = self.steps.get(name, f"{self.name.capitalize()}: {name.replace('_', ' ')}")
        with self.project.history.step(label.format_map(defaultdict(str, arguments))):
            return method(**arguments)

    @derived
    def _json_of(self, method: Callable[[Any], Any]) -> str:
        return json.dumps(method(self), default=str, separators=(",", ":"))

    @property
    def project(self) -> Project:
        refuse_in_view("use the project. Use `files`, or a method marked `reading`", unless_reading=True)
        return self.workspace.project

    def other(self, kind: type[P]) -> P:
        return cast(P, self.workspace.panels[kind.name])

    @property
    def evaluator(self) -> EvaluatorView:
        """The one being edited, for a command."""
        if name := self.workspace.evaluator_name:
            return self.project.evaluators[name]
        raise Error("There is no evaluator yet. Add one under Evaluator.")

    def engine_key(self, evaluator: str, key: str) -> KeyPath:
        """Where it is in `wanaku.yaml`."""
        return (*self.files.config.evaluators_at, self.files.evaluators.position(evaluator), "engine", key)

    def html(self, slot: str, it: Any, template: str | None = None, **values: Any) -> str | None:
        """The same HTML as the result has in a notebook. A slot is rendered again only for a new object."""
        if it is None:
            return None
        known = self._rendered.get(slot)
        if known is None or known[0][0] is not it or known[0][1:] != (template, values):
            html = self.workspace.wording.render(f"{template or it.template}.html", it=it, **values)
            known = self._rendered[slot] = (it, template, values), html
        return known[1]

    def dated(
        self, slot: str, it: Dated[Any] | None, template: str | None = None, *, choices: object = None
    ) -> dict[str, Any] | None:
        """A result's HTML, and why it is `stale` if it is. `choices` is what its basis would have now."""
        if it is None:
            return None
        return {
            "html": self.html(slot, it.result, template),
            "stale": it.basis.staleness(self.files, choices),
        }
