"""The prompt's history: each version that was scored, to compare and to restore.

Reading it hashes every case, so that is done only when a browser that shows it asks.
"""

import asyncio
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from gateway.model.errors import Error
from workbench.studio.panels.base import Panel, edit_command, side_command, view
from workbench.studio.tracking import derived, reading
from workbench.suite.prompt_history import PromptHistory, VersionDiff
from workbench.suite.prompt_store import FOLDER, folder_of


class _Read(NamedTuple):
    history: PromptHistory
    source: object


class VersionsPanel(Panel):
    name = "versions"
    steps = MappingProxyType({"restore": "Restore version {number} of the prompt of {name}"})
    wording = MappingProxyType(
        {
            r"give them to `project\.compare`": "restore each and press Run suite",
            r"Give both prompts to `project\.compare`": "Restore each, and press Run suite",
            r"Take `history\[\d+\]\.prompt`, fill in each (\S+), and assign it": (
                r"Copy it from The prompts into Prompt, and fill in each \1"
            ),
        }
    )

    def open(self) -> None:
        self._read: _Read | None = None
        self._case_set = ""
        self._pair: tuple[int, int] | None = None

    def watched(self) -> list[Path]:
        return [self.files.root / FOLDER, *(self.files.root / FOLDER).glob("*/**/")]

    @reading
    def _stamps(self, evaluator: str) -> object:
        return {
            path.name: path.stat().st_mtime_ns for path in folder_of(self.files.root, evaluator).glob("*/")
        }

    def _source(self) -> object:
        """All that the history is made from."""
        if not (evaluator := self.workspace.evaluator):
            return None
        return evaluator.name, evaluator.prompt, self._stamps(evaluator.name), self.latest.cases

    @view("versions_are_outdated")
    def are_outdated(self) -> bool:
        return not self._read or self._read.source != self._source()

    @derived
    def _history(self) -> PromptHistory | None:
        if not (self._read and self._read.history.evaluator == self.workspace.evaluator_name):
            return None
        history = self._read.history
        return (
            history.on(self._case_set)
            if self._case_set in (each.id for each in history.case_sets)
            else history
        )

    @derived
    def _diff(self) -> VersionDiff | None:
        """Until a pair is chosen, of the version in use or the newest, and the nearest one on the chart."""
        if not ((history := self._history()) and len(history) > 1):
            return None
        if self._pair and max(self._pair) <= len(history):
            return history.compare(*self._pair)
        used = next((each.number for each in history if each.is_in_use), len(history))
        charted = {row.version.number for row in history.charted.rows} if history.charted else set()
        others = (each.number for each in history if each.number != used)
        other = min(others, key=lambda number: (number not in charted, abs(number - used)))
        return history.compare(*sorted((other, used)))

    @view("versions")
    def state(self) -> dict[str, Any] | None:
        if (history := self._history()) is None:
            return None
        diff, charted = self._diff(), history.charted
        return {
            "evaluator": history.evaluator,
            "html": self.html("history", history),
            "versions": [[each.number, each.sha256, each.is_in_use] for each in history],
            "case_sets": [[each.id, each.title] for each in history.case_sets],
            "case_set": charted and charted.id,
            "pair": diff and [diff.before.number, diff.after.number],
            "diff": self.html("diff", diff),
        }

    @side_command
    async def read(self) -> None:
        while self.are_outdated() and (name := self.workspace.evaluator_name):
            source, cases = self._source(), list(self.latest.cases.values())
            history = await asyncio.to_thread(PromptHistory, self.project, name, cases)
            await asyncio.to_thread(getattr, history, "case_sets")
            self._read = _Read(history, source)

    @side_command
    def chart(self, case_set: str) -> None:
        self._case_set = case_set

    @side_command
    def compare(self, before: int, after: int) -> None:
        self._pair = before, after

    @edit_command
    def restore(self, name: str, number: int, sha256: str) -> None:
        history = PromptHistory(self.project, name, ())
        if history[number].sha256 != sha256:
            raise Error(f"Nothing was changed: version {number} is now another prompt. Look at it again.")
        history.restore(number)
