"""How an editor that saves as you type keeps its edits from a gateway that reloads.

Each such edit leaves a new random mark in the project. A gateway remembers the mark that it found when it
was launched or last deployed to, and applies nothing by itself while there is another. A file reaches
gateways in any process, and one that is slow to answer holds up no keystroke.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gateway.model.errors import Error

_MARK = Path(".workbench", "reload-pause")


def pause_mark(root: Path) -> bytes | None:
    try:
        return (root / _MARK).read_bytes()
    except OSError:
        return None


def refuse_edits_since(mark: bytes | None, root: Path) -> None:
    """A build takes long enough for someone to start typing."""
    if pause_mark(root) != mark:
        raise Error("The files were edited in the Studio meanwhile. Finish that edit, then try again.")


@contextmanager
def pausing_reloads(root: Path) -> Iterator[None]:
    """Around a write. The second mark is for a gateway that was launched or deployed to during it."""
    _leave_mark(root / _MARK)
    try:
        yield
    finally:
        _leave_mark(root / _MARK)


def _leave_mark(path: Path) -> None:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    # Not `write_atomic`, which waits for the disk: half a mark pauses a gateway as well as a whole one.
    path.write_text(secrets.token_hex(8))
