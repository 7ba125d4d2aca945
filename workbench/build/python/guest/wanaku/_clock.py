"""The request's time, and random numbers that follow from it. The interpreter's own clock would trap."""

import datetime
import random
import sys
import time
from collections.abc import Callable
from functools import cache
from importlib import import_module
from itertools import count
from types import FrameType
from typing import Any

from . import _host

_wall_clock = import_module("wit_world.imports.wall_clock")
_generators = count()

is_loading = False
"""Whether the top level of the author's modules is running."""
early_read: list[tuple[str, int]] = []
"""The stack, innermost first, at which it first read the clock."""


@cache
def _request_ns() -> int:
    now = _wall_clock.now()
    return int(now.seconds * 10**9 + now.nanoseconds)


def _now_ns() -> int:
    if _host.started:
        return _request_ns()
    frame: FrameType | None = sys._getframe(1)
    # The standard library notes when it was loaded and when a line was logged. Neither decides anything.
    if not is_loading or (frame and frame.f_globals.get("__name__") == "logging"):
        return 0
    if not early_read:  # Kept, so that the load fails even if the module catches the error.
        while frame:
            early_read.append((frame.f_code.co_filename, frame.f_lineno))
            frame = frame.f_back
    raise RuntimeError("there is no request yet, and so no time")


def _now() -> float:
    return _now_ns() / 10**9


class _LikeOriginal(type):
    """So that a value made in C still counts as an instance of the class that replaces its own."""

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, cls.__base__) if cls in _REPLACEMENTS else super().__instancecheck__(value)  # type: ignore[arg-type]


class _Datetime(datetime.datetime, metaclass=_LikeOriginal):
    @classmethod
    def now(cls, tz: datetime.tzinfo | None = None) -> Any:
        return cls.fromtimestamp(_now(), tz)

    @classmethod
    def utcnow(cls) -> Any:
        return cls.fromtimestamp(_now())


class _Date(datetime.date, metaclass=_LikeOriginal):
    @classmethod
    def today(cls) -> Any:
        return cls.fromtimestamp(_now())


_REPLACEMENTS = (_Datetime, _Date)


def provide_clock() -> None:
    def at_now(convert: Callable[[float], object]) -> Callable[..., object]:
        return lambda seconds=None: convert(_now() if seconds is None else seconds)

    strftime, asctime, gmtime = time.strftime, time.asctime, time.gmtime
    stopwatches = ("monotonic", "perf_counter", "process_time", "thread_time")
    vars(time).update(dict.fromkeys(stopwatches, lambda: 0.0))
    vars(time).update(dict.fromkeys((f"{name}_ns" for name in stopwatches), lambda: 0))
    # A function of C is not bound to the class that keeps it, and `logging` relies on that.
    vars(time).update(time=staticmethod(_now), time_ns=staticmethod(_now_ns))
    for name in ("gmtime", "localtime", "ctime"):
        setattr(time, name, staticmethod(at_now(getattr(time, name))))
    vars(time).update(clock_gettime=lambda clock: _now() if clock == time.CLOCK_REALTIME else 0.0)
    vars(time).update(clock_gettime_ns=lambda clock: _now_ns() if clock == time.CLOCK_REALTIME else 0)
    vars(time).update(strftime=lambda form, when=None: strftime(form, when or gmtime(_now())))
    vars(time).update(asctime=lambda when=None: asctime(when or gmtime(_now())))
    for replacement in _REPLACEMENTS:
        replacement.__name__ = replacement.__qualname__ = replacement.__mro__[1].__name__
        setattr(datetime, replacement.__name__, replacement)


def provide_randomness() -> None:
    """A generator that the author did not seed is seeded by the time, at its first draw in a run."""
    generator: Any = random.Random
    seed = generator.seed

    def seed_by_default(self: Any, a: Any = None, version: int = 2) -> None:
        self._number = next(_generators) if a is None else None
        seed(self, self._number if a is None else a, version)

    def seeding_first(draw: Callable[..., object]) -> Callable[..., object]:
        def seeded(self: Any, *arguments: object) -> object:
            if _host.started and getattr(self, "_number", None) is not None:
                self.seed(self._number << 64 | _request_ns())
            return draw(self, *arguments)

        return seeded

    setstate = generator.setstate

    def set_chosen_state(self: Any, state: Any) -> None:
        self._number = None
        setstate(self, state)

    generator.seed, generator.setstate = seed_by_default, set_chosen_state
    for name in ("random", "getrandbits", "getstate"):
        setattr(generator, name, seeding_first(getattr(generator, name)))
    shared = vars(random)["_inst"]
    for name in ("seed", "setstate", "random", "getrandbits", "getstate"):
        setattr(random, name, getattr(shared, name))
    shared.seed()
