"""One file of cases as it was read, of which a change costs only the cases around it.

An *excerpt* is the file's opening, up to its first case, then some cases in a row, and in JSON the file's
closing. It is a small file of the same format, so it is read and edited as any other. Where an excerpt may
mean something else than it does in the file, the whole file is used.
"""

import re
from bisect import bisect_left, bisect_right
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from io import BytesIO
from itertools import chain, compress, count, islice
from pathlib import Path
from typing import Any

import yaml

from gateway.files import shown_path
from gateway.model.errors import Error, InvalidInput, Problem
from workbench.cases import files, json_edits, tables
from workbench.cases.case import Case
from workbench.cases.collection import MOST_PROBLEMS, by_name
from workbench.cases.editing import Edit, edited_content

EditAt = Callable[[list[Any], int], object]
"""Alters a list of cases in place, at one position."""

_BLOCK = 1 << 16
_LONE_CR = re.compile(rb"\r(?!\n)")
_MOST_EXCERPTS = 50


@dataclass(frozen=True, eq=False, repr=False)
class CaseFile:
    path: Path
    content: bytes
    cases: Sequence[Case] = ()
    """With their repeats."""
    names: Sequence[str] = ()
    """Theirs, which are much quicker to search than the cases."""
    lines: Sequence[int] = ()
    """On which each case starts. Empty if the file cannot be cut into excerpts by its lines."""
    problems: Sequence[Problem] = ()

    @classmethod
    def read(cls, path: Path, content: bytes) -> "CaseFile":
        cases: list[Case] = []
        problems: list[Problem] = []
        for item in files.read_file(path, content=content):
            if isinstance(item, Case):
                cases.append(item)
                continue
            problems.append(item)
            if len(problems) == MOST_PROBLEMS:
                break
        names, lines = [case.name for case in cases], [case.line or 0 for case in cases]
        if cases and not problems and files.format_of(path) == "json" and (found := _json_cases(content)):
            starts, ends = [each.start for each in found], [each.end for each in found]
            return _JsonFile(path, content, cases, names, starts=starts, ends=ends)
        can_be_cut = all(lines) and not (problems or files.is_workbook(path) or _LONE_CR.search(content))
        return cls(path, content, cases, names, lines if can_be_cut else (), problems)

    def positions_of(self, name: str) -> list[int]:
        return list(compress(count(), map(name.__eq__, self.names)))

    def place(self, position: int) -> str:
        return ":".join(str(part) for part in (shown_path(self.path), self.cases[position].line) if part)

    def following(self, content: bytes) -> "CaseFile":
        """The file once it holds this content."""
        if content == self.content:
            return self
        return self._patched(content) or self._under_new_header(content) or CaseFile.read(self.path, content)

    def edited_at(self, positions: Sequence[int], edit: EditAt) -> "CaseFile":
        """Nothing is written."""

        def edit_each(positions: Sequence[int], items: list[Any]) -> None:
            for position in reversed(positions):
                edit(items, position)

        file = self
        for done, position in enumerate(reversed(positions)):
            # With a neighbour, the comments between cases fall as they do in the whole file.
            start = max(position - 1, 0)
            edited = len(positions) <= _MOST_EXCERPTS and file._edited_excerpt(
                start, start + 2, partial(edit_each, [position - start])
            )
            if not edited:
                return file._edited(partial(edit_each, positions[: len(positions) - done]))
            file = edited
        return file

    def extended(self, new: list[dict[str, Any]]) -> "CaseFile":
        """Nothing is written."""

        def extend(items: list[Any]) -> None:
            items.extend(new)

        return self._edited_excerpt(len(self.cases) - 2, len(self.cases), extend) or self._edited(extend)

    def _edited(self, edit: Edit) -> "CaseFile":
        return self._checked(edited_content(self.path, self.content, edit))

    def _checked(self, content: bytes) -> "CaseFile":
        if (file := self.following(content)).problems:
            why = Problem("Nothing was written, since the file would not load. Make the change by hand.")
            raise InvalidInput([*file.problems, why])
        return file

    def _edited_excerpt(self, start: int, stop: int, edit: Edit) -> "CaseFile | None":
        if len(self.lines) < 3:
            return None
        opening, begin, end = self.content[: self._offset(0)], self._offset(start), self._offset(stop)
        if self._shares_values(lines := self.content[begin:end]):
            return None
        try:
            edited = edited_content(self.path, opening + lines, edit)
        except Error:  # The whole file's error names the right line.
            return None
        if not edited.startswith(opening):
            widened = self._with_header_of(edited)
            return widened._edited_excerpt(start, stop, edit) if widened else None
        return self._spliced(begin, end, edited[len(opening) :])

    def _spliced(self, begin: int, end: int, edited: bytes) -> "CaseFile":
        whole = memoryview(self.content)
        return self._checked(b"".join((whole[:begin], edited, whole[end:])))

    def _with_header_of(self, other: bytes) -> "CaseFile | None":
        """The table under the other's header, if that differs only by last columns which no row fills."""
        if files.format_of(self.path) != "csv" or not self.lines:
            return None
        old, new = self.content[: self._offset(0)], self._opening_of(other)
        if new == old or not new.endswith(b"\n") or _LONE_CR.search(new):
            return None
        content = new + self.content[len(old) :]
        try:
            was, now = self._table(old), self._table(new)
            if any(now.cases()) or not was.reads_rows_as(now):
                return None
            if was.may_have_header_twice(self.content) or now.may_have_header_twice(content):
                return None
            whole = self._table(content) if now.width < was.width else None
            if whole and not (whole.reads_rows_as(now) and whole.has_heading_for_each_cell()):
                return None
        except Error:
            return None
        return replace(self, content=content)

    def _under_new_header(self, content: bytes) -> "CaseFile | None":
        """A first label adds a column, and undoing it takes that away. Rows change under the wider header."""
        if files.format_of(self.path) != "csv" or not self.lines:
            return None
        old, new = self.content[: self._offset(0)], self._opening_of(content)
        if len(new) > len(old):
            widened = self._with_header_of(content)
            return widened._patched(content) if widened else None
        changed = self._patched(old + content[len(new) :]) if new != old else None
        return changed._with_header_of(content) if changed else None

    def _opening_of(self, content: bytes) -> bytes:
        """As many of its lines as this file has above its first case."""
        return b"".join(islice(BytesIO(content), self.lines[0] - 1))

    def _table(self, content: bytes) -> tables.Table:
        return tables.Table(files.text_of(self.path, content), shown_path(self.path))

    def _patched(self, content: bytes) -> "CaseFile | None":
        """The excerpt runs from a case that starts above the change to a case that lies wholly below it."""
        if not self.lines:
            return None
        old, total = self.content, len(self.cases)
        head, change_end = _change(old, content)
        first_changed = old.count(b"\n", 0, head) + 1
        last_changed = first_changed + old.count(b"\n", head, change_end)
        if first_changed < self.lines[0]:
            return None
        start = max(bisect_left(self.lines, first_changed) - 1, 0)
        below = bisect_right(self.lines, last_changed)
        stop = min(below + 1, total)
        opening, begin, end = old[: self._offset(0)], self._offset(start), self._offset(stop)
        was, now = old[begin:end], content[begin : end + len(content) - len(old)]
        if self._shares_values(was) or self._shares_values(now):
            return None
        part = CaseFile.read(self.path, opening + now)
        lines = [line + self.lines[start] - self.lines[0] for line in part.lines]
        shift = now.count(b"\n") - was.count(b"\n")
        if lines[:1] != [self.lines[start]] or (below < total and lines[-1] != self.lines[below] + shift):
            return None
        lines = [*self.lines[:start], *lines, *map(shift.__add__, self.lines[stop:])]
        return self._holding(content, start, stop, part, lines=lines)

    def _holding(self, content: bytes, start: int, stop: int, part: "CaseFile", **places: Any) -> "CaseFile":
        """Cases that say the same stay the same objects, by which a reader can tell what changed."""
        known = {case.name: case for case in self.cases[start:stop]}
        cases = [
            same if (same := known.pop(case.name, None)) and same == case else case for case in part.cases
        ]
        return replace(
            self,
            content=content,
            cases=[*self.cases[:start], *cases, *self.cases[stop:]],
            names=[*self.names[:start], *part.names, *self.names[stop:]],
            **places,
        )

    def _offset(self, position: int) -> int:
        """Where that case's first line starts, or the file's end if it has no such case."""
        if position >= len(self.lines):
            return len(self.content)
        offset, above = 0, self.lines[position] - 1
        while (passed := self.content.count(b"\n", offset, offset + _BLOCK)) < above:
            offset, above = offset + _BLOCK, above - passed
        for _ in range(above):
            offset = self.content.index(b"\n", offset) + 1
        return offset

    def _shares_values(self, lines: bytes) -> bool:
        """Whether they have a YAML anchor or alias, and so may be tied to cases elsewhere."""
        if files.format_of(self.path) != "yaml" or not (b"&" in lines or b"*" in lines):
            return False
        try:
            tokens = yaml.scan(lines, yaml.CSafeLoader)
            return any(isinstance(each, yaml.AnchorToken | yaml.AliasToken) for each in tokens)
        except yaml.YAMLError:
            return True


@dataclass(frozen=True, eq=False, repr=False)
class _JsonFile(CaseFile):
    """It is cut by its bytes, since all of it may be one line."""

    starts: Sequence[int] = ()
    ends: Sequence[int] = ()

    @property
    def _frame(self) -> tuple[bytes, bytes]:
        return self.content[: self.starts[0]], self.content[self.ends[-1] :]

    def _edited_excerpt(self, start: int, stop: int, edit: Edit) -> CaseFile | None:
        if len(self.cases) < 3:
            return None
        (opening, closing), begin, end = self._frame, self.starts[start], self.ends[stop - 1]
        edited = edited_content(self.path, opening + self.content[begin:end] + closing, edit)
        if not (edited.startswith(opening) and edited.endswith(closing)):
            return None
        return self._spliced(begin, end, edited[len(opening) : -len(closing)])

    def _patched(self, content: bytes) -> CaseFile | None:
        head, change_end = _change(self.content, content)
        start, stop = bisect_right(self.starts, head) - 1, bisect_left(self.ends, change_end) + 1
        if start < 0 or stop > len(self.cases):
            return None
        (opening, closing), begin, shift = self._frame, self.starts[start], len(content) - len(self.content)
        now = content[begin : self.ends[stop - 1] + shift]
        part = CaseFile.read(self.path, opening + now + closing)
        if not (isinstance(part, _JsonFile) and part._frame == (opening, closing)):
            return None
        starts, ends = (
            [*old[:start], *map((begin - len(opening)).__add__, new), *map(shift.__add__, old[stop:])]
            for old, new in ((self.starts, part.starts), (self.ends, part.ends))
        )
        return self._holding(content, start, stop, part, starts=starts, ends=ends)


def _json_cases(content: bytes) -> list[json_edits.Member]:
    """Where each is in a file that loads. A lone case has no list, and so no place in one."""
    text = content.decode("latin-1")  # Each byte is then one character.
    opening = len(content) - len(content.removeprefix(BOM_UTF8).lstrip())
    if text[opening] == "{":
        lists = (each.value_start for each in json_edits.members(text, opening) if each.key == "cases")
        if not (opening := next(lists, 0)):
            return []
    return list(json_edits.members(text, opening))


def cases_of(read: Collection[CaseFile]) -> dict[str, Case]:
    """By name. Raises InvalidInput."""
    named: dict[str, Case] = {}
    for file in read:
        # A change moves the cases below it, which are shared with the file as it was.
        for case, line in zip(file.cases, file.lines, strict=False):
            case.line = line
        named.update(zip(file.names, file.cases, strict=True))
    if len(named) == sum(len(file.cases) + len(file.problems) for file in read):
        return named
    return by_name(chain.from_iterable((*file.problems, *file.cases) for file in read))


def _change(old: bytes, new: bytes) -> tuple[int, int]:
    """Where the part that differs begins, and where it ends in `old`."""
    most = min(len(old), len(new))
    head = _shared(old, new, most, at_end=False)
    return head, len(old) - _shared(old, new, most - head, at_end=True)


def _shared(left: bytes, right: bytes, most: int, *, at_end: bool) -> int:
    """How many bytes they start with alike, or end with."""

    def part(of: bytes, start: int, stop: int) -> bytes:
        return of[len(of) - stop : len(of) - start] if at_end else of[start:stop]

    alike, step = 0, _BLOCK
    while step:
        if (stop := alike + step) <= most and part(left, alike, stop) == part(right, alike, stop):
            alike = stop
        else:
            step //= 2
    return alike
