"""The one thread that carries out a project's commands, in the order they came, and publishes what changed.

It does nothing slow: that is for jobs. The browser gets the state of each panel as JSON.
"""

import json
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from gateway.watching import changes
from workbench import bridge
from workbench.api import Project
from workbench.studio.panels import PANEL_TYPES
from workbench.studio.workspace import Workspace

SendReply = Callable[[dict[str, Any]], object]

_PROGRESS_SECONDS = 0.4


class CommandLoop:
    def __init__(self, project: Project) -> None:
        self.workspace = Workspace(project, self.wake, self.panel_states)
        self.panels = {panel.name: panel(self.workspace) for panel in PANEL_TYPES}
        self._panel_states: dict[str, str] = {}
        self._inbox: queue.SimpleQueue[tuple[str, dict[str, Any], SendReply] | None] = queue.SimpleQueue()
        self._watching: Future[None] = Future()

    def start(self, publish: Callable[[dict[str, str]], object]) -> None:
        threading.Thread(target=self._run, args=(publish,), name="studio", daemon=True).start()
        self._watching = bridge.submit(self._watch())

    async def _watch(self) -> None:
        async for _ in changes(self.workspace.watched):
            self.wake()

    def close(self) -> None:
        self.workspace.closed = True
        self.workspace.jobs.cancel()
        self._watching.cancel()
        self.wake()

    def wake(self) -> None:
        self._inbox.put(None)

    def ask(self, command: str, arguments: dict[str, Any], answer: SendReply = lambda reply: None) -> None:
        """`command` is `panel.method`. The answer holds a `value` or an `error`."""
        self._inbox.put((command, arguments, answer))

    def panel_states(self) -> dict[str, str]:
        """Look at the files again. A panel that cannot be shown keeps its last state, and says why."""
        problems: list[str] = []

        def attempt(work: Callable[[], object]) -> None:
            try:
                work()
            except Exception as error:
                problems.append(self.workspace.explain(error))

        attempt(self.workspace.latest.read_cases)
        attempt(self.workspace.read_files)
        for panel in self.panels.values():
            for name, view in panel.panel_states().items():
                self._panel_states.setdefault(name, "null")
                attempt(partial(self._write_state, name, view))
        self._panel_states["jobs"] = json.dumps(self.workspace.jobs.view())
        self._panel_states["problems"] = json.dumps(list(dict.fromkeys(problems)))
        return self._panel_states

    def _write_state(self, name: str, view: Callable[[], Any]) -> None:
        shown = view()
        self._panel_states[name] = shown if isinstance(shown, str) else json.dumps(shown, default=str)

    def _run(self, publish: Callable[[dict[str, str]], object]) -> None:
        while True:
            answers = []
            with suppress(queue.Empty):
                asked = self._inbox.get(timeout=_PROGRESS_SECONDS if self.workspace.jobs.busy() else None)
                due = time.monotonic() + _PROGRESS_SECONDS
                while True:
                    if asked:
                        command, arguments, answer = asked
                        answers.append((answer, self._carry_out(command, arguments)))
                    if time.monotonic() > due:
                        break
                    asked = self._inbox.get_nowait()
            if self.workspace.closed:
                return
            publish(self.panel_states())
            for answer, reply in answers:
                answer(reply)

    def _carry_out(self, command: str, arguments: dict[str, Any]) -> dict[str, Any]:
        panel, _, method = command.partition(".")
        try:
            return {"value": self.panels[panel].carry_out(method, arguments)}
        except Exception as error:
            return {"error": self.workspace.explain(error)}
