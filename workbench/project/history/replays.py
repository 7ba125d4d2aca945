"""For a notebook that is run again from the top: its old assignments must not replace later edits."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gateway.files import shown_path, write_atomic
from gateway.model.errors import Error
from workbench.versioned import read_versioned

VERSION = 1
_MOST_VALUES = 100


class Replays:
    """For each value: hashes of what was assigned to it and of what that left, and whether it was edited."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._pending: dict[str, tuple[dict[str, Any], Callable[[], Any]]] = {}

    def would_overwrite(self, what: str, read: Callable[[], Any], value: Any) -> bool:
        """Whether this assignment was made before, and somebody has edited the value since."""
        present, given = _hash(read()), _hash(value)
        known = self._read().get(what) or {"given": [], "left": present, "edited": False}
        # It stays edited for good, since a later cell may build on the edit and so make it look like ours.
        edited = known["edited"] or known["left"] != present
        if edited and given in known["given"] and given != present:
            return True
        values = [*(each for each in known["given"] if each != given), given][-_MOST_VALUES:]
        self._pending[what] = {"given": values, "edited": edited}, read
        return False

    def end_step(self, *, is_written: bool) -> None:
        pending, self._pending = self._pending, {}
        if pending and is_written:
            new = {what: known | {"left": _hash(read())} for what, (known, read) in pending.items()}
            write_atomic(self._path, json.dumps({"version": VERSION, "values": self._read() | new}))

    def _read(self) -> dict[str, Any]:
        try:
            return dict(read_versioned(self._path, VERSION)["values"])
        except FileNotFoundError:
            return {}
        except (ValueError, KeyError, TypeError):
            raise Error(f"{shown_path(self._path)} is damaged. Delete it.") from None


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:16]
