"""The garbage collector. `benchmarks.tuning` measures what this saves.

`pause` and `resume` are for a process that is all ours.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_PER_COLLECTION = 20_000
"""Calls make almost no cycles, and at Python's default of 700 those in flight are scanned again and again."""


@contextmanager
def loading() -> Iterator[None]:
    """For heavy imports, which make many objects and free none. It leaves the collector as it was."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def pause() -> None:
    """For start-up, which makes many objects and frees none."""
    gc.disable()


def resume() -> None:
    """What exists by now lasts to the end, and scanning it again would only pause calls."""
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    gc.enable()
