"""An action's source, with diagnostics, completions and its build."""

import re
from dataclasses import replace
from functools import cache
from itertools import chain, count
from pathlib import Path
from typing import Any

from gateway.model.errors import Problem
from workbench.build import LANGUAGES, entry_name, host_api, template
from workbench.display import duration
from workbench.display.markup import size
from workbench.project.evaluators import EvaluatorView
from workbench.studio.documents import EditedText, marks
from workbench.studio.files import ActionState
from workbench.studio.jobs import Job
from workbench.studio.panels.base import Panel, command, edit_command, view

_STARTS = Path(__file__).parent.parent / "starts"
"""JavaScript that decides as a bundled action does, for those that the template does not."""


class ActionPanel(Panel):
    """The editor may show an action that the evaluator does not use yet, or that does not exist yet.

    The first edit or build saves it and gives it to the evaluator. No other action is touched.
    """

    name = "action"

    def open(self) -> None:
        self.documents.openers["action"] = self._document
        self._wanted: tuple[str, str, str] | None = None
        """The evaluator, the action that it had, and the language that was then chosen."""
        self._warnings: tuple[object, list[Problem]] = (None, [])

    @view("completions")
    def completions(self) -> dict[str, Any]:
        return _all_completions()

    def _shown_action(self, evaluator: EvaluatorView) -> tuple[str, str]:
        """An action's name and language."""
        used = self.files.action_of(evaluator.name)
        source = self.files.state_of(used).source
        language: str = source.language if source else "js"
        if self._wanted and self._wanted[:2] == (evaluator.name, used.name):
            language = self._wanted[2]
        if source and source.language == language:
            return used.name, language
        stem = used.name if source else re.sub(r"[^A-Za-z0-9]+", "-", evaluator.name).strip("-")[:48]
        stem = re.sub(rf"-({'|'.join(LANGUAGES)})(-\d+)?$", "", stem) or "action"
        names = chain([stem, f"{stem}-{language}"], (f"{stem}-{language}-{number}" for number in count(2)))
        return next(name for name in names if self._is_free(name, language)), language

    def _is_free(self, name: str, language: str) -> bool:
        if name not in self.files.actions:
            return name.lower() not in ("dist", "target")
        source = self.files.state_of(self.files.actions[name]).source
        return source is not None and source.language == language

    def _document(self, evaluator_name: str, name: str, language: str) -> EditedText:
        evaluator = self.project.evaluators[evaluator_name]

        def read() -> str:
            if action := self.project.actions.get(name):
                return action.text or ""
            start = _STARTS / f"{evaluator.action.name}.js"
            return start.read_text("utf-8") if language == "js" and start.is_file() else template(language)

        def write(text: str) -> None:
            action = self.project.actions.put(name, **{language: text})
            if evaluator.action.name != name:
                evaluator.action = action

        return EditedText(f"{name}-{entry_name(language)}", language, read, write)

    @view("action")
    def state(self) -> dict[str, Any] | None:
        if not (evaluator := self.workspace.evaluator):
            return None
        name, language = self._shown_action(evaluator)
        used, action = self.files.action_of(evaluator.name), self.files.actions.get(name)
        shown = self.files.state_of(action) if action else None
        source = shown.source if shown else None
        return {
            "name": name,
            "language": language,
            "file": source.entry.relative_to(self.files.root).as_posix()
            if source and source.entry.is_relative_to(self.files.root)
            else f"actions/{name}/{entry_name(language)}",
            "used": None if used.name == name else {"name": used.name, "bundled": used.bundled},
            "exists": shown is not None,
            "built": shown is not None and not shown.unbuilt,
            "document": self.documents.view("action", evaluator.name, name, language),
            "problems": self._problems(shown) if shown else [],
        }

    def _problems(self, action: ActionState) -> list[dict[str, Any]]:
        """A problem in another file keeps that file's name, and marks no line."""
        if not (source := action.source):
            return []
        entry, error = source.name_of(source.entry), self.latest.build_error
        found = list(error.problems) if error and error.source == source else self._thrown(entry)
        warnings = self._warnings[1] if self._warnings[0] == action.digest else []

        def placed(problems: list[Problem], severity: str) -> list[dict[str, Any]]:
            own = [replace(each, file=None) for each in problems if each.file in (None, entry)]
            others = [each for each in problems if each.file not in (None, entry)]
            return marks(own, severity) + [mark | {"line": None} for mark in marks(others, severity)]

        return placed(found, "error") + placed(warnings, "warning")

    def _thrown(self, entry: str) -> list[Problem]:
        """Exceptions and panics in the visible cases."""
        problems = []
        for name in filter(self.latest.is_current, self.latest.visible):
            judged = self.latest.results[name].result
            traces = judged.result.evaluation.traces if judged.result else []
            editing = self.workspace.evaluator_name
            run = next((it.action for it in traces if it.evaluator and it.evaluator.name == editing), None)
            place = run and re.search(rf"{re.escape(entry)}:(\d+)(?::(\d+))?", run.detail)
            if run and place:
                column = int(place[2]) if place[2] else None
                problems.append(Problem(run.detail.partition("\n")[0], None, int(place[1]), column))
        return list(dict.fromkeys(problems))

    @command
    def set_language(self, language: str) -> None:
        self._wanted = self.evaluator.name, self.evaluator.action.name, language

    @edit_command
    def build(self) -> None:
        evaluator = self.evaluator
        name, language = self._shown_action(evaluator)
        if evaluator.action.name != name:
            document = self._document(evaluator.name, name, language)
            document.write(document.read())
        action = self.project.actions[name]

        async def work(job: Job) -> str:
            built = await self.latest.building(action.abuild(job.report))
            if built is None:
                return ""
            self._warnings = built.source.digest(), list(built.warnings)
            if built.origin != "compiled":
                return f"Built, {size(built.size)}. Nothing had to be compiled."
            return f"Built in {duration(built.seconds * 1000)}, {size(built.size)}."

        self.jobs.start("build", work)


@cache
def _all_completions() -> dict[str, Any]:
    return {language: _completions(language) for language in LANGUAGES}


def _completions(language: str) -> dict[str, Any]:
    """A function brings its `imports` line along, unless the source matches `imported`."""
    functions = []
    for each in host_api.functions(language):
        label, name = each.name, each.interface
        if language == "rust":
            label, line, imported = (
                f"{name}::{label}",
                f"use wanaku::{name};",
                rf"use wanaku::[^;]*\b{name}\b",
            )
        elif language == "python":
            label, line = f"{name}.{label}", f"from wanaku import {name}"
            imported = rf"from wanaku import[^\n]*\b{name}\b"
        else:
            line, imported = f'import {{ {label} }} from "{each.module}";', rf"import\s*\{{[^}}]*\b{label}\b"
        detail = each.signature.removeprefix(each.name)
        about = {"label": label, "detail": detail, "info": f"{name}: {each.doc}"}
        functions.append(about | {"imports": line, "imported": imported})
    fields = [
        {"label": each.name, "detail": each.type, "info": each.doc}
        for each in host_api.fields(language)
        if each.record == "EvaluationContext"
    ]
    return {"functions": functions, "fields": fields}
