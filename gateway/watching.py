"""Noticing edits to files."""

import os
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import aclosing, suppress
from pathlib import Path

_QUIET_MS = 40
"""An edit is over once the files have been left alone for this long."""
_MOST_WAITS = 10


async def changes(watched: Callable[[], Iterable[Path]]) -> AsyncIterator[None]:
    """Yields at first, and then after each edit to one of the paths, or directly inside one of them.

    A new watch begins before each yield, so nothing is missed while the caller reads the files, and a folder
    that was replaced is watched again.
    """
    from watchfiles import awatch

    while True:
        paths = _resolved(watched())
        nearest = _nearest(paths)
        batches = awatch(
            *nearest | {folder.parent for folder in nearest & paths},
            watch_filter=None,
            recursive=False,
            debounce=4 * _QUIET_MS,  # A log in the same folder may never fall quiet.
            step=_QUIET_MS,
            rust_timeout=_QUIET_MS,
            yield_on_timeout=True,
        )
        leading_there = paths.union(*(path.parents for path in paths))
        is_edit = (
            any(Path(name) in leading_there or Path(name).parent in paths for _, name in batch)
            async for batch in batches
        )
        with suppress(FileNotFoundError):  # A folder went while the watch began.
            async with aclosing(batches):
                for _ in range(_MOST_WAITS):
                    if not await anext(is_edit):
                        break
                yield
                if _resolved(watched()) == paths and _nearest(paths) == nearest:
                    while not await anext(is_edit):
                        pass


def _nearest(paths: set[Path]) -> set[Path]:
    """Editors replace a file, so its folder is watched; or while that is missing, the nearest above it."""
    return {next(folder for folder in (path, *path.parents) if folder.is_dir()) for path in paths}


def _resolved(paths: Iterable[Path]) -> set[Path]:
    """Where each one is, and every symbolic link on the way there, since any of those may be replaced."""
    found: set[Path] = set()
    waiting = [path.absolute() for path in paths]
    while waiting:
        path = waiting.pop()
        found.add(Path(os.path.realpath(path)))
        for link in filter(Path.is_symlink, (path, *path.parents)):
            if (place := link.parent.resolve() / link.name) not in found:
                found.add(place)
                waiting.append(link.parent / link.readlink() / path.relative_to(link))
    return found
