"""The recorded replies that one job has used."""

import hashlib
import os
import zlib
from collections import defaultdict
from collections.abc import Iterator

from gateway.model import jsontext
from workbench.replies.recordings import Recording, Sample

_PACKED_AT_ONCE = 100


class UsedReplies:
    """Their hash needs them all in order, and as values they would be a third of a large suite's memory.

    So each is a line: its key, four digits for its repeat, and its JSON. The lines are compressed, in groups
    by their first character and their folder, and only one group is ever unpacked.
    """

    def __init__(self) -> None:
        self._lines: defaultdict[tuple[str, str], list[bytes]] = defaultdict(list)
        self._packed: defaultdict[tuple[str, str], list[bytes]] = defaultdict(list)

    def add(self, recording: Recording, repeat: int, sample: Sample) -> None:
        line = f"{recording.key}{repeat:04}".encode() + jsontext.canonical(sample)
        self._extend((recording.key[0], recording.folder), [line])

    def _extend(self, group: tuple[str, str], new: list[bytes]) -> None:
        lines = self._lines[group]
        lines += new
        if len(lines) >= _PACKED_AT_ONCE:
            self._packed[group].append(zlib.compress(b"\n".join(lines), 1))
            lines.clear()

    def update(self, other: "UsedReplies") -> None:
        for group, lines in other._lines.items():
            self._packed[group] += other._packed[group]
            self._extend(group, lines)

    def _distinct(self, group: tuple[str, str]) -> set[bytes]:
        return set(self._lines[group]).union(
            *(zlib.decompress(each).split(b"\n") for each in self._packed[group])
        )

    def files(self) -> Iterator[str]:
        for first, folder in list(self._lines):
            yield from (
                f"{folder}{os.sep}{line[:32].decode()}.json" for line in self._distinct((first, folder))
            )

    def count_and_hash(self) -> tuple[int, str]:
        """As stored baselines have it: of the sorted JSON list of each one's file name, repeat and sample."""
        count, digest = 0, hashlib.sha256(b"[")
        for first in sorted({first for first, _ in self._lines}):
            lines = sorted(
                line for group in self._lines if group[0] == first for line in self._distinct(group)
            )
            rows = [b'["%b.json",%d,%b]' % (line[:32], int(line[32:36]), line[36:]) for line in lines]
            digest.update(b",".join([b"", *rows] if count else rows))
            count += len(rows)
        digest.update(b"]")
        return count, digest.hexdigest()
