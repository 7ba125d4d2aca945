"""Stand-ins for what would reach for a timer, a terminal or a disk, and so trap with no message."""

import builtins
import io
import os
import random
import sys
import time
from collections.abc import Callable
from typing import NoReturn

from . import log


class _Lines(io.TextIOBase):
    def __init__(self, write_line: Callable[[str], None]) -> None:
        self._write_line = write_line
        self._pending = ""

    def write(self, text: str) -> int:
        *lines, self._pending = (self._pending + text).split("\n")
        for line in lines:
            self._write_line(line)
        return len(text)

    def flush(self) -> None:
        if self._pending:
            self.write("\n")


def _absent(what: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: object, **options: object) -> NoReturn:
        raise OSError(f"an action has no {what}")

    return refuse


def redirect_output() -> None:
    sys.stdout, sys.stderr = _Lines(log.info), _Lines(log.warn)


def remove_the_disk() -> None:
    """Call once the standard library's modules are loaded: after the build, there are no files to load."""
    no_files = _absent("files; put the data in a Python module")
    vars(builtins).update(open=no_files, input=_absent("terminal"))
    vars(io).update(open=no_files, open_code=no_files)
    vars(os).update(dict.fromkeys(("open", "stat", "lstat", "listdir", "scandir"), no_files))
    no_secrets = _absent("source of secure randomness")
    vars(os).update(urandom=no_secrets, times=_absent("process to time"))
    vars(random).update(_urandom=no_secrets)
    vars(time).update(sleep=_absent("clock to sleep by"))
    sys.meta_path[:] = [finder for finder in sys.meta_path if getattr(finder, "__name__", "") != "PathFinder"]
