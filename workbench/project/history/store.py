"""The history on disk: `index.json` lists the steps, and a file for each step holds its changes."""

import time
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from gateway.files import SCRATCH, file_stamp, prepare_scratch, shown_path, write_atomic
from gateway.model.errors import Error
from workbench.project.history.change import Change
from workbench.versioned import read_versioned

VERSION = 1
MOST_STEPS = 500
MOST_BYTES = 128 * 1024 * 1024
"""The newest step is kept whatever its size."""
_ABANDONED_AFTER_S = 3600


class Step(Struct, frozen=True):
    number: int
    label: str
    time: float
    """Of its last write, in seconds since 1970."""
    files: tuple[str, ...]
    size: int
    undone: bool = False
    typist: int | None = None
    """The process whose next keystroke may join it."""

    def __repr__(self) -> str:
        return (
            f"Step {self.number}: {self.label} ({', '.join(self.files)}){', undone' if self.undone else ''}"
        )


class Index(Struct, frozen=True):
    version: int = VERSION
    last_number: int = 0
    steps: tuple[Step, ...] = ()
    """Oldest first."""
    redo: tuple[int, ...] = ()
    """The steps that were undone since the last write, in that order."""


class Store:
    """Whoever writes holds the history's lock. A reader needs none."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.folder = root / ".workbench" / "history"
        self.index = self.folder / "index.json"
        self._last: tuple[object, Index] = (None, Index())

    def prepare(self) -> None:
        prepare_scratch(self._root)
        self.folder.mkdir(mode=0o700, exist_ok=True)

    def read(self, *, afresh: bool = False) -> Index:
        """A writer reads it `afresh`, since two writes in one tick of the clock may have one stamp."""
        stamp, index = self._last
        if (now := file_stamp(self.index)) is None:
            return Index()
        if afresh or now != stamp:
            try:
                index = _decoded(self.index)
            except (ValueError, msgspec.MsgspecError):
                raise Error(
                    f"{shown_path(self.index)} is damaged. Move its folder away to start a new history."
                ) from None
            self._last = now, index
        return index

    def write(self, index: Index) -> None:
        """Without the oldest steps, if they are past the limits."""
        steps = list(index.steps[-MOST_STEPS:])
        size = sum(step.size for step in steps)
        while size > MOST_BYTES and len(steps) > 1:
            size -= steps.pop(0).size
        index = msgspec.structs.replace(index, steps=tuple(steps))
        write_atomic(self.index, msgspec.json.encode(index), private=True)

    def changes(self, step: Step) -> list[Change]:
        path = self._path(step.number)
        try:
            return msgspec.msgpack.decode(path.read_bytes(), type=list[Change])
        except (FileNotFoundError, msgspec.MsgspecError):
            raise Error(f"{shown_path(path)} is missing or damaged, so that step cannot be used.") from None

    def keep(self, number: int, changes: list[Change]) -> None:
        write_atomic(self._path(number), msgspec.msgpack.encode(changes), private=True)

    def sweep(self) -> None:
        """Delete what the index no longer lists, and what killed writers left."""
        listed = {f"{step.number}.step" for step in self.read(afresh=True).steps}
        with suppress(OSError):
            for path in self.folder.glob("*.step"):
                if path.name not in listed:
                    path.unlink()
            for path in (self._root / SCRATCH).iterdir():
                if path.stat().st_mtime < time.time() - _ABANDONED_AFTER_S:
                    path.unlink()

    def _path(self, number: int) -> Path:
        return self.folder / f"{number}.step"


def _decoded(path: Path) -> Index:
    with suppress(msgspec.MsgspecError):
        if (index := msgspec.json.decode(path.read_bytes(), type=Index)).version == VERSION:
            return index
    read_versioned(path, VERSION)  # It explains a newer format.
    raise ValueError
