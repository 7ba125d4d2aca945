"""Carries out a project's commands in the order they came, and publishes the views that changed.

It all happens on the bridge's loop. The browser gets each view as JSON.
"""

import asyncio
import inspect
import json
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from gateway.model.errors import Error
from gateway.watching import changes
from workbench import bridge
from workbench.api import Project
from workbench.studio import tracking
from workbench.studio.groups import PANEL_TYPES
from workbench.studio.workspace import Workspace

SendReply = Callable[[dict[str, Any]], object]
Publish = Callable[[dict[str, str]], object]

_MOST_WAIT_SECONDS = 0.06
_QUICK_COMMAND_SECONDS = 0.02


class CommandLoop:
    """`open`, `ask` and `close` are for other threads."""

    def __init__(self, project: Project) -> None:
        self.workspace = Workspace(project)
        self.panels = {panel.name: panel(self.workspace) for panel in PANEL_TYPES}
        self.workspace.panels = dict(self.panels)
        self.views: dict[str, Callable[[], str]] = {}
        for panel in self.panels.values():
            if clashing := self.views.keys() & (views := panel.views()):
                raise RuntimeError(f"The {panel.name} panel's views {clashing} have another's name.")
            self.views |= views
        self.shown = dict.fromkeys([*self.views, "problems"], "null")
        """The JSON of each view, as it was last published."""
        self._publish: Publish = lambda changed: None
        self._turn = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._refreshing: asyncio.Handle | None = None
        self._failures: list[str] = []
        self._answers: list[Callable[[], object]] = []
        self._deadline: asyncio.TimerHandle | None = None
        self._closed = False

    @staticmethod
    def open(project: Project, subscribe: Callable[[dict[str, str]], Publish]) -> "CommandLoop":
        """`subscribe` is given every view, and returns what is to be given those that change."""

        async def start() -> CommandLoop:
            loop = CommandLoop(project)
            loop.refresh()
            loop._publish = subscribe(dict(loop.shown))
            tracking.listeners.add(loop._refresh_soon)
            for work in (loop._watch(), *(panel.background() for panel in loop.panels.values())):
                loop._spawn(work)
            return loop

        return bridge.wait(start())

    def ask(self, command: str, arguments: dict[str, Any], answer: SendReply = lambda reply: None) -> None:
        """`command` is `panel.method`. The answer holds a `value` or an `error`, and follows the views."""
        bridge.loop().call_soon_threadsafe(lambda: self._spawn(self._answer(command, arguments, answer)))

    def close(self) -> None:
        bridge.loop().call_soon_threadsafe(self._close)

    def _close(self) -> None:
        self._closed = True
        tracking.listeners.discard(self._refresh_soon)
        self.workspace.jobs.cancel()
        for task in self._tasks:
            task.cancel()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            why = self.workspace.explain(error)
            self._failures.append(f"A part of the Studio has stopped. Restart the kernel. {why}")
            self._refresh_soon()

    async def _answer(self, command: str, arguments: dict[str, Any], answer: SendReply) -> None:
        panel, _, name = command.partition(".")
        method = getattr(self.panels.get(panel), name, None)
        try:
            if method is None or not hasattr(method, "waits_its_turn"):
                raise Error(f"The Studio has no command '{command}'. Run its cell again.")
            if method.waits_its_turn:
                async with self._turn:
                    with self._looking():
                        value = await _awaited(self.panels[panel].carry_out(name, arguments))
            else:
                value = await _awaited(method(**arguments))
            reply = {"value": value}
        except Exception as error:
            reply = {"error": self.workspace.explain(error)}
        self._answers.append(partial(answer, reply))
        self._refresh_when_due()

    @contextmanager
    def _looking(self) -> Iterator[None]:
        self.workspace.forget_reads()
        self.workspace.disk.look_again()
        try:
            yield
        finally:
            self.workspace.disk.look_again()

    async def _watch(self) -> None:
        async for _ in changes(self._watched):
            async with self._turn:
                # Many cases take long to read, so a thread does it. If it cannot, the views say why.
                with suppress(Exception):
                    await asyncio.to_thread(len, self.workspace.project.cases)
                self.workspace.disk.look_again()

    def _watched(self) -> Iterator[Path]:
        yield from self.workspace.files.watched()
        yield from self.workspace.drafts.watched()
        for panel in self.panels.values():
            yield from panel.watched()

    def _refresh_soon(self) -> None:
        """A command ends with a refresh, so a quick one is not held up by another."""
        delay = _QUICK_COMMAND_SECONDS if self._turn.locked() else 0
        self._refreshing = self._refreshing or bridge.loop().call_later(delay, self._refresh_when_due)

    def _refresh_when_due(self) -> None:
        """An edit and its decision go out together, if the decision is quick. That halves the drawing."""
        problems = self._follow()
        if not self.workspace.latest.is_due:
            self._show(problems)
        elif not self._deadline:
            self._deadline = bridge.loop().call_later(_MOST_WAIT_SECONDS, self.refresh)

    def refresh(self) -> None:
        self._show(self._follow())

    def _follow(self) -> list[str]:
        """Let each part react to what has changed. Returns why any could not."""
        if self._refreshing:
            self._refreshing.cancel()
            self._refreshing = None
        workspace, problems = self.workspace, list(self._failures)
        panels = (panel.follow for panel in self.panels.values())
        followers = (workspace.follow, workspace.documents.follow, *panels, workspace.latest.follow)
        for follow in () if self._closed else followers:
            with self._noting(problems):
                follow()
        return problems

    def _show(self, problems: list[str]) -> None:
        """A view that cannot be made keeps its last state, and `problems` says why."""
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None
        if self._closed:
            return
        made = {}
        for name, view in self.views.items():
            with self._noting(problems):
                made[name] = view()
        made["problems"] = json.dumps(list(dict.fromkeys(problems)))
        if changed := {name: text for name, text in made.items() if text != self.shown[name]}:
            self.shown |= changed
            self._publish(changed)
        while self._answers:
            self._answers.pop(0)()

    @contextmanager
    def _noting(self, problems: list[str]) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            problems.append(self.workspace.explain(error))


async def _awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value
