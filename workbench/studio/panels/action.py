"""An action's source, with diagnostics, completions and its build."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from gateway.config.yamltext import read_text
from gateway.model.errors import Error, Problem
from workbench.build import ActionSource, entry_name, template
from workbench.build.source import ENGINES, language_named
from workbench.display import duration
from workbench.display.markup import size
from workbench.studio import action_files
from workbench.studio.completions import all_completions
from workbench.studio.documents import EditedText, marks
from workbench.studio.files import ActionState
from workbench.studio.jobs import Job
from workbench.studio.panels.base import Panel, command, edit_command, view
from workbench.studio.tracking import derived, reading

_STARTS = Path(__file__).parent.parent / "starts"
"""JavaScript that decides as a bundled action does, for those that the template does not."""


class ActionPanel(Panel):
    """The editor may show an action that the evaluator does not use yet, or that does not exist yet.

    The first edit or build saves it and gives it to the evaluator. No other action is touched.
    """

    name = "action"
    steps: ClassVar = {
        "build": "Give {evaluator} the action shown",
        "copy": "Give {evaluator} its own copy of the action",
        "add_file": "Add {name} to the action {action}",
        "remove_file": "Remove {name} from the action {action}",
    }

    def open(self) -> None:
        self.documents.openers |= {"action": self._main_file, "action file": self._other_file}
        self._wanted: tuple[str, str, str] | None = None
        """The evaluator, the action that it had, and the language that was then chosen."""
        self._opened: dict[str, str] = {}
        """For each action, the file that is open in place of its main one."""
        self._warnings: tuple[object, list[Problem]] = (None, [])

    def _shown_action(self, evaluator: str) -> tuple[str, str]:
        """An action's name and language."""
        used = self.files.action_of(evaluator)
        source = self.files.source_of(used)
        language: str = source.language if source else "js"
        if self._wanted and self._wanted[:2] == (evaluator, used.name):
            language = self._wanted[2]
        if source and source.language == language:
            return used.name, language
        # Going back to a language finds the action that was left. An evaluator with no source starts afresh.
        return next(
            name
            for name in action_files.names_for(used.name if source else evaluator, language)
            if action_files.is_free(self.files, name) or (source and self._was_left(name, language))
        ), language

    def _was_left(self, name: str, language: str) -> bool:
        source = self.files.source_of(action) if (action := self.files.actions.get(name)) else None
        return source is not None and source.language == language and not self._users(name)

    def _users(self, action: str) -> list[str]:
        return [name for name in self.files.evaluators if self.files.action_of(name).name == action]

    def _main_file(self, evaluator: str, name: str, language: str) -> EditedText:
        used = self.files.action_of(evaluator).name

        def read() -> str:
            if action := self.project.actions.get(name):
                source = self.files.source_of(action)
                return read_text(source.entry) if source else ""
            start = _STARTS / f"{used}.js"
            return start.read_text("utf-8") if language == "js" and start.is_file() else template(language)

        def write(text: str) -> None:
            # Text that arrives after the evaluator was given another action must not take that back.
            takes_over = used != name and self._shown_action(evaluator) == (name, language)
            action = self.project.actions.put(name, **{language: text})
            if takes_over:
                self.project.evaluators[evaluator].action = action

        return EditedText(f"{name}-{entry_name(language)}", language, read, write)

    def _other_file(self, place: str) -> EditedText:
        action, _, name = place.partition("/")
        source = action_files.source_of(self.project, action)
        if (path := source.root / name) not in source.files():
            raise Error(f"The action {action} has no file {name} any more.")
        return EditedText(
            f"{action}-{name}",
            action_files.editor_language(name),
            lambda: read_text(path),
            lambda text: self.project.history.write(path, text),
        )

    @view("completions")
    def completions(self) -> dict[str, Any]:
        return all_completions()

    @view("action")
    def state(self) -> dict[str, Any] | None:
        if not (evaluator := self.workspace.evaluator):
            return None
        name, language = self._shown_action(evaluator.name)
        used, action = self.files.action_of(evaluator.name), self.files.actions.get(name)
        shown = self.files.state_of(action) if action else None
        source = shown.source if shown else None
        main = source.name_of(source.entry) if source else entry_name(language)
        files = list(dict.fromkeys([main, *(self._editable(source) if source else ())]))
        file = opened if (opened := self._opened.get(name, main)) in files else main
        key = (
            ("action", evaluator.name, name, language) if file == main else ("action file", f"{name}/{file}")
        )
        return {
            "evaluator": evaluator.name,
            "name": name,
            "language": language,
            "files": files,
            "file": file,
            "used": None if used.name == name else {"name": used.name, "bundled": used.bundled},
            "shared_with": [each for each in self._users(name) if each != evaluator.name],
            "exists": shown is not None,
            "built": shown is not None and not shown.unbuilt,
            "document": self.documents.view(*key),
            "problems": self._problems(shown, file) if shown else [],
        }

    @derived
    def _editable(self, source: ActionSource) -> list[str]:
        return [source.name_of(path) for path in self._paths(source) if self._is_editable(path)]

    @reading
    def _paths(self, source: ActionSource) -> list[Path]:
        return [path for path in source.files() if path != source.entry]

    @reading
    def _is_editable(self, path: Path) -> bool:
        return action_files.is_editable(path)

    def _problems(self, state: ActionState, file: str) -> list[dict[str, Any]]:
        """A problem in another file keeps that file's name, and marks no line."""
        if not (source := state.source):
            return []
        error = self.latest.build_error(state)
        found = list(error.problems) if error else self._thrown(state.action.name, file)
        warnings = self._warnings[1] if self._warnings[0] == state.digest else []

        def placed(problems: list[Problem], severity: str) -> list[dict[str, Any]]:
            named = [replace(each, file=each.file or source.name_of(source.entry)) for each in problems]
            own = [replace(each, file=None) for each in named if each.file == file]
            others = [each for each in named if each.file != file]
            return marks(own, severity) + [mark | {"line": None} for mark in marks(others, severity)]

        return placed(found, "error") + placed(warnings, "warning")

    def _thrown(self, action: str, file: str) -> list[Problem]:
        """Exceptions and panics in the visible cases."""
        problems, users = [], self._users(action)
        for name in filter(self.latest.is_current, self.latest.visible):
            judged = self.latest.results[name].result
            traces = judged.result.evaluation.traces if judged.result else []
            run = next((it.action for it in traces if it.evaluator and it.evaluator.name in users), None)
            place = run and re.search(rf"{re.escape(file)}:(\d+)(?::(\d+))?", run.detail)
            if run and place:
                column = int(place[2]) if place[2] else None
                problems.append(Problem(run.detail.partition("\n")[0], file, int(place[1]), column))
        return list(dict.fromkeys(problems))

    @command
    def set_language(self, evaluator: str, language: str) -> None:
        self._wanted = evaluator, self.files.action_of(evaluator).name, language_named(language)

    @command
    def open_file(self, action: str, name: str) -> None:
        self._opened = self._opened | {action: name}

    @edit_command
    def add_file(self, action: str, name: str) -> None:
        action_files.add_file(self.project, action, name.strip())
        self.open_file(action, name.strip())

    @edit_command
    def remove_file(self, action: str, name: str) -> None:
        action_files.remove_file(self.project, action, name)

    @edit_command
    def copy(self, evaluator: str) -> None:
        """Give it an action that no other evaluator uses."""
        source = action_files.source_of(self.project, self.files.action_of(evaluator).name)
        if source.engine not in (None, ENGINES[0]):
            raise Error("workbench.toml chooses this action's JavaScript engine, so copy both by hand.")
        names = action_files.names_for(evaluator, source.language)
        name = next(name for name in names if action_files.is_free(self.files, name))
        action_files.copy_action(self.project, source, name)
        self.project.evaluators[evaluator].action = name

    @edit_command
    def build(self, evaluator: str) -> None:
        name, language = self._shown_action(evaluator)
        if self.files.action_of(evaluator).name != name:
            document = self._main_file(evaluator, name, language)
            document.write(document.read())
        action = self.project.actions[name]
        self.disk.look_again()

        async def work(job: Job) -> str:
            if (built := await self.latest.building(lambda: action.abuild(job.report))) is None:
                return ""
            self.disk.look_again()
            self._warnings = self.files.state_of(action).digest, list(built.warnings)
            if built.origin != "compiled":
                return f"Built, {size(built.size)}. Nothing had to be compiled."
            return f"Built in {duration(built.seconds * 1000)}, {size(built.size)}."

        self.jobs.start("build", work)
