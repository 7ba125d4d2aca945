"""The Rego under `policy/`. A keystroke is saved, and the cases are then decided by an OPA that runs it."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from gateway.config.yamltext import read_text
from gateway.model.errors import Error, InvalidInput, Problem
from gateway.rego import FOLDER, Rego, read_rego
from workbench.replies.recorder import OPA
from workbench.studio.documents import EditedText, marks
from workbench.studio.jobs import Job
from workbench.studio.panels.base import Panel, command, edit_command, view
from workbench.studio.tracking import reading

_LANGUAGES = {".rego": "rego", ".json": "json", ".yaml": "yaml", ".yml": "yaml"}
_MOST_BYTES = 1024 * 1024
_START = """\
# Names what may pass. The input has method, namespace, tool_name and arguments.
package {package}

default {rule} := {{"allow": false, "reason": "no rule permits this call"}}

{rule} := {{"allow": true}} if permitted

permitted if input.tool_name in {{"name-a-tool-here"}}
"""


class RegoPanel(Panel):
    name = "rego"
    steps: ClassVar = {"start": "Start a Rego policy for {name}"}

    def open(self) -> None:
        self.documents.openers["rego"] = self._document
        self._chosen: str | None = None
        self._is_edited = False
        """Until then the recordings may answer, and OPA need not even be installed."""
        self._checked: tuple[str, tuple[Problem, ...]] = ("", ())
        """The hash of a Rego, and its mistakes."""

    def watched(self) -> Iterable[Path]:
        return (folder := self.files.root / FOLDER, *folder.glob("**/"))

    @reading
    def _names(self) -> list[str]:
        """Of the files that an editor can show: policies, then their tests, then data."""
        root, found = self.files.root, []
        for place, folders, names in os.walk(root / FOLDER):
            folders[:] = [name for name in folders if name[0] != "."]
            for path in (Path(place, name) for name in names if name[0] != "."):
                if path.suffix in _LANGUAGES and path.is_file() and path.stat().st_size <= _MOST_BYTES:
                    found.append(path.relative_to(root).as_posix())
        return sorted(found, key=lambda name: (not name.endswith(".rego"), name.endswith("_test.rego"), name))

    @reading
    def _rego(self) -> Rego | None:
        return read_rego(self.files.root, self.files.config)

    def _document(self, name: str) -> EditedText:
        if name not in self._names():
            raise Error(f"There is no such file under {FOLDER}/ any more.")
        path = self.files.root / name

        def write(text: str) -> None:
            self.project.history.write(name, text)
            self._is_edited = True

        return EditedText(path.name, _LANGUAGES[path.suffix], lambda: read_text(path), write)

    @view("rego")
    def state(self) -> dict[str, Any] | None:
        askers = [each for each in self.files.config.evaluators or () if each.engine.type == "opa"]
        if not ((names := self._names()) or askers):
            return None
        rego, name = self._rego(), self._chosen if self._chosen in names else next(iter(names), None)
        answers = [each.name for each in askers if rego and rego.answers(each)]
        problems = self._checked[1] if rego and self._checked[0] == rego.sha256 else ()
        return {
            "files": names,
            "file": name,
            "document": name and self.documents.view("rego", name),
            "answers": answers,
            "elsewhere": [each.name for each in askers if each.name not in answers],
            "problems": marks(replace(each, file=None) for each in problems if each.file == name)
            + [mark | {"line": None} for mark in marks(each for each in problems if each.file != name)],
        }

    def follow(self) -> None:
        """No case on show may reach OPA, so it is asked to compile each edit."""
        if self._is_edited and (rego := self._rego()) and rego.sha256 != self._checked[0]:

            async def work(job: Job) -> None:
                problems: tuple[Problem, ...] = ()
                try:
                    await OPA.prepare(rego)
                except InvalidInput as error:
                    problems = error.problems
                finally:
                    self._checked = rego.sha256, problems

            self.jobs.start("rego", work, writes=False)

    @command
    def choose(self, file: str) -> None:
        self._chosen = file

    @edit_command
    def start(self, name: str) -> None:
        """Write a first policy at that evaluator's decision path."""
        *package, rule = (self.project.evaluators[name].decision_path or "").split("/")
        if not package:
            raise Error(f"Give {name} a Decision path with a package and a rule, such as gate/decision.")
        file = f"{FOLDER}/{'_'.join(package)}.rego"
        if (self.files.root / file).exists():
            raise Error(f"{file} exists already. Give it the package {'.'.join(package)}.")
        self.project.history.write(file, _START.format(package=".".join(package), rule=rule))
        self._chosen, self._is_edited = file, True
