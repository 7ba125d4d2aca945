"""Stand-ins for what would reach for a clock, a terminal or a disk, and so trap with no message."""

import builtins
import datetime
import io
import os
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn

from . import log

now = 0.0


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


class _LikeOriginal(type):
    """So that a value made in C still counts as an instance of the class that replaces its own."""

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, cls.__base__) if cls in _REPLACEMENTS else super().__instancecheck__(value)  # type: ignore[arg-type]


class _Datetime(datetime.datetime, metaclass=_LikeOriginal):
    @classmethod
    def now(cls, tz: datetime.tzinfo | None = None) -> Any:
        return cls.fromtimestamp(now, tz)

    @classmethod
    def utcnow(cls) -> Any:
        return cls.fromtimestamp(now)


class _Date(datetime.date, metaclass=_LikeOriginal):
    @classmethod
    def today(cls) -> Any:
        return cls.fromtimestamp(now)


_REPLACEMENTS = (_Datetime, _Date)


def _absent(what: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: object, **options: object) -> NoReturn:
        raise OSError(f"an action has no {what}")

    return refuse


def stop_the_clock() -> None:
    def at_now(convert: Callable[[float], object]) -> Callable[..., object]:
        return lambda seconds=None: convert(now if seconds is None else seconds)

    strftime, gmtime = time.strftime, time.gmtime
    clocks = ("time", "monotonic", "perf_counter", "process_time")
    vars(time).update(dict.fromkeys(clocks, lambda: now))
    vars(time).update(dict.fromkeys((f"{name}_ns" for name in clocks), lambda: int(now * 1e9)))
    vars(time).update({name: at_now(getattr(time, name)) for name in ("gmtime", "localtime", "ctime")})
    vars(time).update(strftime=lambda form, when=None: strftime(form, when or gmtime(now)))
    vars(time).update(sleep=_absent("clock to sleep by"))
    for replacement in _REPLACEMENTS:
        replacement.__name__ = replacement.__qualname__ = replacement.__mro__[1].__name__
        setattr(datetime, replacement.__name__, replacement)


def redirect_output() -> None:
    sys.stdout, sys.stderr = _Lines(log.info), _Lines(log.warn)


def remove_the_disk() -> None:
    """Call once the standard library's modules are loaded: after the build, there are no files to load."""
    no_files = _absent("files; put the data in a Python module")
    vars(builtins).update(open=no_files, input=_absent("terminal"))
    vars(io).update(open=no_files, open_code=no_files)
    vars(os).update(dict.fromkeys(("open", "stat", "lstat", "listdir", "scandir"), no_files))
    vars(os).update(urandom=_absent("source of secure randomness"))
    sys.meta_path[:] = [finder for finder in sys.meta_path if getattr(finder, "__name__", "") != "PathFinder"]
