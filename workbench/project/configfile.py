"""A project's `wanaku.yaml`: read anew when it changes, and edited only into something valid."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from gateway.config import Config, read_config
from gateway.config.section import locate
from gateway.config.yamltext import read_text
from gateway.engines.schema_problems import schema_problems
from gateway.files import shown_path
from gateway.model import jsontext
from gateway.model.errors import Error, InvalidInput
from gateway.model.jsonvalue import KeyPath
from workbench import yamledit
from workbench.project import yamlparts
from workbench.project.history import History

Change = Callable[[dict[str, Any]], object]
"""Alters the file's data in place."""


class ConfigFile:
    def __init__(self, path: Path, history: History | None = None) -> None:
        self.path = path
        self.history = History(path.parent, path.name) if history is None else history
        self._last: Config | None = None

    def read(self) -> Config:
        """Raises InvalidInput with every problem."""
        text = read_text(self.path)
        if self._last is None or self._last.document.text != text:
            self._last = self.validate(text)
        return self._last

    def validate(self, text: str) -> Config:
        config = read_config(text, shown_path(self.path))
        mistakes = schema_problems(config.evaluators or ())
        if problems := config.problems + locate(mistakes, config.document, config.evaluators_at):
            raise InvalidInput(problems)
        return config

    def changed(self, change: Change) -> Config:
        """What the file would be after the change. Nothing is written."""
        document = self.read().document
        data = jsontext.loads(jsontext.dumps(document.data))  # A deep copy in which aliases share nothing.
        change(data)
        try:
            data = jsontext.loads(jsontext.dumps(data))
        except (TypeError, ValueError) as error:
            raise Error(f"{self.path.name} can hold only JSON values: {error}") from None
        try:
            return self._no_worse(
                self.validate(yamledit.rewrite(document.text, data, self._with_lost_comments))
            )
        except InvalidInput as error:
            # Line numbers would point into a text that was never written.
            raise InvalidInput(replace(problem, file=None, line=None) for problem in error.problems) from None

    def _no_worse(self, config: Config) -> Config:
        """A file that hides an evaluator already can still be edited, and so mended."""
        if len(hidden := config.hidden_problems) > len(self.read().hidden_problems):
            raise InvalidInput(hidden)
        return config

    def _with_lost_comments(self) -> Iterator[str]:
        changes = self.history.changes_to(self.path)
        return (before for before, after in changes if before.count("#") > after.count("#"))

    def edit(self, change: Change, label: str | None = None) -> None:
        """`label` names the step in the history."""
        with self.history.step(label or f"Edit {self.path.name}"):
            base = self.read().document.text
            self._write(self.changed(change), base)

    def replace(self, old: str, new: str) -> None:
        """Write a text that was made from `old`, unless the file has changed since."""
        if read_text(self.path) != new:
            self.history.write(self.path, new, base=old)

    def _write(self, config: Config, base: str) -> None:
        if config.document.text != base:
            self.history.write(self.path, config.document.text, base=base)
            self._last = config

    def part(self, path: KeyPath) -> str:
        """The value at that path as the file spells it, with its comments. Empty if there is none."""
        return yamlparts.part_of(self.read().document.text, path)

    def set_part(self, path: KeyPath, part: str, label: str | None = None) -> None:
        """Write a value as `part` spells it. The lines of an InvalidInput are those of `part`."""
        with self.history.step(label or f"Edit {self.path.name}"):
            base = self.read().document.text
            text, lines = yamlparts.with_part(base, path, part)
            try:
                self._write(self._no_worse(self.validate(text)), base)
            except InvalidInput as error:
                raise InvalidInput(yamlparts.placed(each, path, lines) for each in error.problems) from None


def section(data: dict[str, Any], *keys: str) -> dict[str, Any]:
    """The mapping at that path, made if it is missing or empty."""
    for key in keys:
        data[key] = data.get(key) or {}
        data = data[key]
    return data


def update(mapping: dict[str, Any], values: dict[str, Any]) -> None:
    """None removes a key."""
    mapping.update(values)
    for key, value in values.items():
        if value is None:
            del mapping[key]
