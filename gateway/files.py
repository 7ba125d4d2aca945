"""Atomic writes, locks, the user's cache folder, and how a file is named to a reader."""

import errno
import hashlib
import os
import re
import secrets
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from difflib import SequenceMatcher
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from gateway import environment

if TYPE_CHECKING:
    from filelock import BaseFileLock

SCRATCH = Path(".workbench", "unfinished")
Parts = Callable[[], Iterable[bytes]]
"""Gives content that is too large to hold whole, from its start each time."""

_REPLACE_SECONDS = 2.0
_BOM = "\ufeff"
_LINE_END = re.compile(r"\r\n?|\n")


def cache_dir(name: str) -> Path:
    """A folder in the user's cache, which WORKBENCH_CACHE relocates."""
    folder = Path(environment.cache_folder() or platformdirs.user_cache_dir("evaluator-workbench"), name)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def prune_cache(folder: Path, max_bytes: int, *suffixes: str) -> None:
    """Delete the entries unused for longest. Each has a file for each suffix, and the first is measured."""
    with suppress(OSError):  # Another process is pruning, or Windows holds a file that is in use.
        total = 0
        for path in sorted(folder.glob(f"*{suffixes[0]}"), key=lambda path: -path.stat().st_mtime):
            total += path.stat().st_size
            if total > max_bytes:
                for suffix in suffixes:
                    path.with_suffix(suffix).unlink()


def file_lock(path: Path) -> "BaseFileLock":
    """Between processes. The system frees it if its holder dies."""
    from filelock import FileLock  # Slow to import, and a run that only reads takes no lock.

    return FileLock(path)


def editing(path: Path) -> "BaseFileLock":
    """Keeps two kernels from undoing each other's edits, and leaves nothing in the user's folder."""
    return file_lock(cache_dir("locks") / hashlib.sha256(bytes(path)).hexdigest())


def file_stamp(path: Path) -> tuple[int, int, int] | None:
    """Changes when the file does. None if there is no file."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def write_atomic(path: Path, content: str | bytes | Parts, *, private: bool = False) -> None:
    """Replace a file so that a reader, or a restart after a crash, finds the old one or the new one.

    A `private` file is at no moment readable by anyone but its owner.
    """
    path = path.resolve()  # Write through a symbolic link instead of replacing it.
    path.parent.mkdir(parents=True, exist_ok=True)
    data = content.encode() if isinstance(content, str) else content
    # A writer that is killed leaves its temporary file, so in a project that goes where git does not look.
    if scratch := next(filter(os.path.isdir, (folder / SCRATCH for folder in path.parents)), None):
        try:
            return _write_by_way_of(scratch, path, data, private)
        except OSError as error:
            if error.errno not in (errno.EXDEV, errno.EACCES, errno.EROFS):
                raise
    return _write_by_way_of(path.parent, path, data, private)


def _write_by_way_of(folder: Path, path: Path, data: bytes | Parts, private: bool) -> None:
    temporary = folder / f".{path.name}.{secrets.token_hex(4)}.tmp"
    try:
        with open(temporary, "xb", opener=partial(os.open, mode=0o600 if private else 0o666)) as file:
            if path.exists() and not private:
                temporary.chmod(path.stat().st_mode)
            file.writelines(data() if callable(data) else [data])
            file.flush()
            os.fsync(file.fileno())
        move_into_place(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def move_into_place(made: Path, path: Path) -> None:
    """Windows refuses for as long as a reader or a virus scanner has either open, which is seldom long."""
    deadline = time.monotonic() + _REPLACE_SECONDS
    while sys.platform == "win32" and time.monotonic() < deadline:
        with suppress(PermissionError):
            made.replace(path)
            return
        time.sleep(0.01)
    made.replace(path)


def prepare_scratch(root: Path) -> None:
    """Give a project its `.workbench/`, which git ignores, with a folder for unfinished writes."""
    if not (scratch := root / SCRATCH).is_dir():
        scratch.mkdir(parents=True, exist_ok=True)
        write_atomic(scratch.with_name(".gitignore"), "*\n")


def write_edited(path: Path, text: str) -> None:
    """Replace the text of a generated file, which keeps its byte-order mark and its line endings.

    What a person authors is written through the project's history instead.
    """
    write_atomic(path, as_edited(path, text).encode(errors="backslashreplace"))


def as_edited(path: Path, text: str) -> str:
    """The text with that file's byte-order mark and line endings."""
    return in_style_of(path.read_bytes() if path.exists() else b"", text)


def in_style_of(before: bytes, text: str) -> str:
    with suppress(UnicodeDecodeError):
        if old := before.decode():
            mark = _BOM if old.startswith(_BOM) else ""
            return mark + _with_endings_of(old.removeprefix(_BOM), text.removeprefix(_BOM))
    return text


def _with_endings_of(old: str, text: str) -> str:
    """They may be mixed: Excel ends a row with CRLF, and a line inside a cell with LF."""
    if "\r" not in old and "\r" not in text:
        return text
    endings, lines = _LINE_END.findall(old), _LINE_END.split(text)
    if len(set(endings)) < 2:
        return endings[0].join(lines) if endings else text
    *before, _ = _LINE_END.split(old)
    *after, rest = lines
    kept = [endings[0]] * len(after)
    # Comparing is slow, and most edits touch one place.
    start = _shared_lines(before, after)
    end = _shared_lines(reversed(before[start:]), reversed(after[start:]))
    kept[:start], kept[len(after) - end :] = endings[:start], endings[len(before) - end :]
    changes = SequenceMatcher(None, before[start : len(before) - end], after[start : len(after) - end])
    for _, old_start, old_stop, new_start, new_stop in changes.get_opcodes():
        for was, now in zip(range(old_start, old_stop), range(new_start, new_stop), strict=False):
            kept[start + now] = endings[start + was]
    mixed = "".join(map(str.__add__, after, kept)) + rest
    # A lone CR before an empty line's LF would read as one ending.
    return mixed if _LINE_END.split(mixed) == lines else endings[0].join(lines)


def _shared_lines(left: Iterable[str], right: Iterable[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, left, right)))


def keep_private(path: Path) -> None:
    """Take away what others may do with a file, if it exists and is ours to change."""
    with suppress(OSError):
        if (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & 0o700)


def sync_folder(folder: Path) -> None:
    """Have the names that were added to it or removed from it survive a loss of power."""
    with suppress(OSError):  # Windows and some file systems cannot.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def shown_path(path: Path) -> str:
    """For a message on this machine: from the working directory, if it lies there."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def portable_name(path: Path, root: Path) -> str:
    """For a reader on another machine: from the project's folder, or else by name alone."""
    return path.relative_to(root).as_posix() if path.is_relative_to(root) else path.name
