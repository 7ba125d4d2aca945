"""The garbage collector, in a process that is all ours. `benchmarks.tuning` measures what this saves."""

import gc

_OBJECTS_PER_COLLECTION = 20_000
"""Calls make almost no cycles, and at Python's default of 700 those in flight are scanned again and again."""


def pause() -> None:
    """For start-up, which makes many objects and frees none."""
    gc.disable()


def resume() -> None:
    """What exists by now lasts to the end, and scanning it again would only pause calls."""
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    gc.enable()
