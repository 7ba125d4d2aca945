"""Undo and redo, and the list of what can be undone."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, ClassVar

from workbench.launch.reload_pause import pausing_reloads
from workbench.project.history import Step
from workbench.studio.panels.base import Panel, command, one_line, view
from workbench.studio.tracking import reading

SHOWN_STEPS = 100


class HistoryPanel(Panel):
    """Each command names its step, since another program may have added one to those on show."""

    name = "history"
    wording: ClassVar = {r"Restore the step to put back": "Press Restore, under History, to put back"}

    def watched(self) -> list[Path]:
        return [self.project.history.path]

    @reading
    def _steps(self) -> tuple[list[Step], int, Step | None, Step | None]:
        history = self.project.history
        return history[:SHOWN_STEPS], len(history), history.to_undo, history.to_redo

    @view("history")
    def state(self) -> dict[str, Any]:
        steps, total, to_undo, to_redo = self._steps()
        return {
            "steps": list(map(_shown, steps)),
            "total": total,
            "undo": to_undo and _shown(to_undo),
            "redo": to_redo and _shown(to_redo),
        }

    @command
    def undo(self, step: int) -> str:
        return f"Undone: {self._turn(self.project.undo, step).label}."

    @command
    def redo(self, step: int) -> str:
        return f"Redone: {self._turn(self.project.redo, step).label}."

    @command
    def restore(self, step: int) -> str:
        return f"Restored {', '.join(self._turn(self.project.restore, step).files)}. Undo takes that back."

    @command
    def diff(self, step: int) -> str:
        return self.project.history.diff(step)

    def _turn(self, turn: Callable[[int], Step], number: int) -> Step:
        files = [file for step in self.project.history if step.number == number for file in step.files]
        is_deployed = not all(file.startswith("cases/") for file in files)
        with pausing_reloads(self.project.root) if is_deployed else nullcontext():
            return turn(number)


def _shown(step: Step) -> dict[str, Any]:
    """The time is to the minute, so that a burst of typing does not send the list at each key."""
    return {
        "number": step.number,
        "label": one_line(step.label, 120),
        "time": step.time // 60 * 60,
        "files": one_line(", ".join(step.files), 120),
        "undone": step.undone,
    }
