"""The audit trail as one JSON file that grows in place, an event a line.

A write costs as much as its batch. The file is rewritten only once it holds twice what is kept.
"""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from gateway.files import write_atomic
from gateway.model import jsontext
from gateway.state import formats
from gateway.state.errors import Unreadable
from gateway.state.storage import Record

_OPENING = b'{"workbench":{"version":%d},"events":[\n' % formats.VERSION
_CLOSING = b"]}\n"


class AuditFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._written = 0
        """How many events the file holds, or 0 if it is not known to end as we left it."""

    def load(self) -> list[Record]:
        if not self._path.exists():
            return []
        try:
            document = _parse(self._path.read_bytes())
            formats.own_part(document)
            events = document["events"]
            if not all(
                isinstance(event["sequence"], int) and isinstance(event["timestamp"], str) for event in events
            ):
                raise TypeError
        except ValueError as error:
            raise Unreadable(self._path, error) from None
        except (KeyError, TypeError):
            raise Unreadable(self._path, "it does not hold a list of audit events under 'events'") from None
        return [Record(str(event["sequence"]), jsontext.encode(event)) for event in events]

    def append(self, earlier: Collection[Record], new: list[Record], keep: int) -> None:
        written, self._written = self._written, 0
        if 0 < written < 2 * keep:
            with self._path.open("r+b") as file:
                file.seek(-len(_CLOSING), os.SEEK_END)
                file.truncate()
                file.write(b"," + _lines(new) + _CLOSING)
            self._written = written + len(new)
        else:
            kept = [*earlier, *new][-keep:]
            write_atomic(self._path, _OPENING + _lines(kept) + _CLOSING)
            self._written = len(kept)


def _lines(records: list[Record]) -> bytes:
    return b"\n,".join(record.content for record in records) + b"\n"


def _parse(content: bytes) -> Any:
    if content.startswith(_OPENING) and content.rstrip().rpartition(b"\n")[2] != _CLOSING.rstrip():
        # Killed in the middle of a batch: the lines that have ended are whole.
        content = content.rpartition(b"\n")[0] + _CLOSING
    return formats.decode(content)
