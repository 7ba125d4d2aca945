"""What one write did to one file, and how to make it again on a file that has been edited since."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Self

from msgspec import Struct

from gateway.model.errors import Error

MOST_WHOLE_BYTES = 256 * 1024
"""Of a larger file, only the stretch that changed is kept."""
_MARGIN = 2
"""The unchanged lines on each side of a stretch, by which it is found again."""
_BLOCK = 64 * 1024


class Conflict(Error):
    """Somebody else changed what this write would replace, so nothing was written."""


class Change(Struct, frozen=True):
    file: str
    """From the project's folder."""
    before: bytes | None
    """None stands for no file."""
    after: bytes | None
    start: int | None = None
    """Where the two begin in the file, if they are only a stretch of it."""

    @classmethod
    def between(cls, file: str, before: bytes | None, after: bytes | None) -> Self:
        if before is None or after is None or max(len(before), len(after)) <= MOST_WHOLE_BYTES:
            return cls(file, before, after)
        shorter = min(len(before), len(after))
        head = _shared(before, after, shorter, from_end=False)
        tail = _shared(before, after, shorter - head, from_end=True)
        start, stop = head + 1, len(before) - tail
        for _ in range(_MARGIN + 1):
            start = before.rfind(b"\n", 0, max(start - 1, 0)) + 1
            stop = before.find(b"\n", stop) + 1 or len(before)
        return cls(file, before[start:stop], after[start : stop + len(after) - len(before)], start)

    @property
    def size(self) -> int:
        return len(self.before or b"") + len(self.after or b"")

    def reversed(self) -> "Change":
        return Change(self.file, self.after, self.before, self.start)

    def applied(self, present: bytes | None) -> bytes | None:
        """The file after this change, with the edits that were made since. Raises Conflict."""
        if self.start is None and present in (self.before, self.after):
            return self.after
        if present is None or self.before is None or self.after is None:
            raise Conflict(self.file)
        if self.start is None:
            return _merged(self.file, self.before, self.after, present)
        start = self.start
        if not present.startswith(self.before, start):
            start = present.find(self.before)
            if start < 0 or present.find(self.before, start + 1) >= 0:
                raise Conflict(self.file)
        return b"".join((present[:start], self.after, present[start + len(self.before) :]))


def joined(changes: list[Change], new: Change) -> list[Change]:
    """With one more change. One that goes on from an earlier one becomes part of it."""
    position = max((at for at, each in enumerate(changes) if each.file == new.file), default=None)
    if position is None:
        return [*changes, new]
    last = changes[position]
    if last.start is not None or new.start is not None or last.after != new.before:
        return [*changes, new]
    both = [] if last.before == new.after else [Change(new.file, last.before, new.after)]
    return [*changes[:position], *both, *changes[position + 1 :]]


def _shared(left: bytes, right: bytes, most: int, *, from_end: bool) -> int:
    """How many bytes the two have in common at one end."""

    def part(whole: bytes, start: int, stop: int) -> bytes:
        return whole[len(whole) - stop : len(whole) - start] if from_end else whole[start:stop]

    count, size = 0, _BLOCK
    while size:
        if count + size <= most and part(left, count, count + size) == part(right, count, count + size):
            count += size
        else:
            size //= 2
    return count


def _merged(file: str, base: bytes, ours: bytes, theirs: bytes) -> bytes:
    """Both sets of edits. As in git, edits to lines that touch are a conflict."""
    lines = base.splitlines(keepends=True)
    result: list[bytes] = []
    done = -1
    for start, stop, new in sorted({*_edits(lines, ours), *_edits(lines, theirs)}):
        if start <= done:
            raise Conflict(file)
        result += [*lines[max(done, 0) : start], new]
        done = stop
    return b"".join([*result, *lines[max(done, 0) :]])


def _edits(lines: list[bytes], edited: bytes) -> Iterator[tuple[int, int, bytes]]:
    new = edited.splitlines(keepends=True)
    for kind, start, stop, new_start, new_stop in SequenceMatcher(None, lines, new).get_opcodes():
        if kind != "equal":
            yield start, stop, b"".join(new[new_start:new_stop])
