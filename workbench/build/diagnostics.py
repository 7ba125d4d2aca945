"""Why a source does not build, in its author's own lines."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gateway.files import shown_path
from gateway.model.errors import InvalidInput, Problem
from workbench.build.source import ActionSource

_SHOWN = 10
_EXCERPT_WIDTH = 100


class BuildError(InvalidInput):
    """Each Problem's `file` is relative to `source.root`. The message also quotes the lines."""

    def __init__(self, source: ActionSource, problems: Iterable[Problem], text: str | None = None) -> None:
        self.source = source
        entry = source.name_of(source.entry)
        super().__init__(dict.fromkeys(replace(each, file=each.file or entry) for each in problems))
        shown = [describe(source, problem, text) for problem in self.problems[:_SHOWN]]
        if hidden := self.problems[_SHOWN:]:
            shown.append(f"and {len(hidden)} more")
        self.args = ("\n".join(shown),)


def describe(source: ActionSource, problem: Problem, text: str | None = None) -> str:
    """The problem, placed from the working directory, over its line. `text` stands in for the entry."""
    file = Path(os.path.normpath(source.root / (problem.file or source.entry)))
    heading = str(replace(problem, file=shown_path(file)))
    if problem.line:
        with suppress(OSError, IndexError):
            if text is None or file != source.entry:
                text = file.read_text(encoding="utf-8-sig", errors="replace")
            return heading + _excerpt(text.split("\n")[problem.line - 1], problem.line, problem.column)
    return heading


def read_source(source: ActionSource, file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        problem = Problem("This is not UTF-8 text. Save the file as UTF-8.", source.name_of(file), line)
        raise BuildError(source, [problem]) from None


def _excerpt(line: str, number: int, column: int | None) -> str:
    start = max(0, (column or 0) - _EXCERPT_WIDTH + 20)
    shown = "".join(each if each.isprintable() else " " for each in line[start : start + _EXCERPT_WIDTH])
    if not shown.strip():
        return ""
    gutter = f"{number:>5} | "
    caret = f"\n{'| ':>{len(gutter)}}{'^':>{column - start}}" if column else ""
    return f"\n{gutter}{shown.rstrip()}{caret}"
