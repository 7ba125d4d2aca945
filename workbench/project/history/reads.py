"""What a thread has read of a project, so that it cannot write back a value that has changed since."""

import copy
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from gateway.model.errors import Error
from workbench.project.history.change import Conflict

T = TypeVar("T")
_GONE = object()


class Reads(threading.local):
    """A value is named by its file and by words for a message, such as "the rules"."""

    def __init__(self) -> None:
        self._seen: dict[tuple[Path, str], tuple[Any, Callable[[], Any]]] = {}

    def note(self, path: Path, what: str, read: Callable[[], T]) -> T:
        """Returns the value. `read` gives it anew each time."""
        value = read()
        self._seen[path, what] = copy.deepcopy(value) if isinstance(value, dict | list) else value, read
        return value

    def check(self, path: Path, *names: str) -> None:
        """Before those values are assigned. Raises Conflict, once."""
        seen = {what: self._seen.pop((path, what)) for what in names if (path, what) in self._seen}
        if stale := [what for what, (value, read) in seen.items() if _now(read) != value]:
            raise Conflict(
                f"Somebody changed {stale[-1]} in {path.name} after you read it, so nothing was written. "
                "Read it again, and repeat your change."
            )

    @contextmanager
    def writing(self, path: Path) -> Iterator[None]:
        """Around a write by this thread, which is no news to it."""
        fresh = [key for key, (value, read) in self._seen.items() if key[0] == path and _now(read) == value]
        yield
        for key in fresh:
            value, read = self._seen[key]
            if _now(read) != value:
                del self._seen[key]


def _now(read: Callable[[], Any]) -> Any:
    try:
        return read()
    except (Error, OSError):
        return _GONE
