"""The state behind a project's Studios.

One thread, the desk, carries out commands in the order they came, watches the files, and publishes what
has changed. It does nothing slow: that is for jobs. The browser gets the state as sheets of JSON.
"""

import json
import logging
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from gateway.config import Config
from gateway.model.errors import Error
from gateway.redaction import Redactor
from workbench.project import Project
from workbench.project.evaluators import EvaluatorView
from workbench.studio.documents import Documents
from workbench.studio.drafts import Drafts
from workbench.studio.jobs import Jobs
from workbench.studio.panels import PANELS
from workbench.studio.verdicts import Verdicts

Answer = Callable[[dict[str, Any]], object]

_LOOK_SECONDS = 0.4
_IDLE_SECONDS = 0.8

_log = logging.getLogger(__name__)


class Workspace:
    def __init__(self, project: Project) -> None:
        self.project = Project(project.file.path)  # Its own, as a cell may be using the other's caches.
        self.redactor = Redactor()
        self.drafts = Drafts(project.root)
        self.documents = Documents(self.drafts, project.root)
        self.jobs = Jobs(self.wake, self.explain)
        self.verdicts = Verdicts(self.project, self.jobs)
        self.evaluator_name: str | None = None
        self._config: Config | None = None
        self._sheets: dict[str, str] = {}
        self._inbox: queue.SimpleQueue[tuple[str, dict[str, Any], Answer] | None] = queue.SimpleQueue()
        self.closed = False
        self.panels = {panel.name: panel(self) for panel in PANELS}

    @property
    def evaluator(self) -> EvaluatorView | None:
        return self.project.evaluators[self.evaluator_name] if self.evaluator_name else None

    def start(self, publish: Callable[[dict[str, str]], object]) -> None:
        threading.Thread(target=self._desk, args=(publish,), name="studio", daemon=True).start()

    def close(self) -> None:
        self.closed = True
        self.jobs.cancel()
        self.wake()

    def wake(self) -> None:
        self._inbox.put(None)

    def ask(self, command: str, arguments: dict[str, Any], answer: Answer = lambda reply: None) -> None:
        """`command` is `panel.method`. The answer holds a `value` or an `error`."""
        self._inbox.put((command, arguments, answer))

    def explain(self, error: Exception) -> str:
        """For the person, with places given from the project's folder."""
        text = str(error)
        if not isinstance(error, Error | OSError):
            _log.debug("A Studio command failed", exc_info=error)
            text = f"Unexpected {type(error).__name__}: {text}"
        return self.redactor.text(text.replace(f"{self.project.root}/", ""))

    def sheets(self) -> dict[str, str]:
        """Look at the files again. A panel that cannot be shown keeps its last sheet, and says why."""
        problems: list[str] = []

        def attempt(work: Callable[[], object]) -> None:
            try:
                work()
            except Exception as error:
                problems.append(self.explain(error))

        attempt(self.verdicts.read_cases)
        attempt(self._read_files)
        for panel in self.panels.values():
            for name, view in panel.sheets().items():
                self._sheets.setdefault(name, "null")
                attempt(partial(self._write_sheet, name, view))
        self._sheets["jobs"] = json.dumps(self.jobs.view())
        self._sheets["problems"] = json.dumps(list(dict.fromkeys(problems)))
        return self._sheets

    def _write_sheet(self, name: str, view: Callable[[], Any]) -> None:
        shown = view()
        self._sheets[name] = shown if isinstance(shown, str) else json.dumps(shown, default=str)

    def _read_files(self) -> None:
        if (config := self.project.config) is not self._config:
            self._config, self.redactor = config, Redactor.for_config(config)
        names = list(self.project.evaluators)
        if self.evaluator_name not in names:
            self.evaluator_name = names[0] if names else None
        self.verdicts.follow_files()

    def _desk(self, publish: Callable[[dict[str, str]], object]) -> None:
        while True:
            answers = []
            with suppress(queue.Empty):
                asked = self._inbox.get(timeout=_LOOK_SECONDS if self.jobs.busy() else _IDLE_SECONDS)
                due = time.monotonic() + _LOOK_SECONDS
                while True:
                    if asked:
                        command, arguments, answer = asked
                        answers.append((answer, self._carry_out(command, arguments)))
                    if time.monotonic() > due:
                        break
                    asked = self._inbox.get_nowait()
            if self.closed:
                return
            publish(self.sheets())
            for answer, reply in answers:
                answer(reply)

    def _carry_out(self, command: str, arguments: dict[str, Any]) -> dict[str, Any]:
        panel, _, method = command.partition(".")
        try:
            return {"value": self.panels[panel].carry_out(method, arguments)}
        except Exception as error:
            return {"error": self.explain(error)}
