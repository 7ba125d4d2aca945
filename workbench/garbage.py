"""The garbage collector, in a process that is all ours. It is off during start-up, which makes no garbage."""

import gc

_OBJECTS_PER_COLLECTION = 20_000
"""Calls make almost no cycles, and at Python's default of 700 those in flight are scanned again and again."""


def collect_from_now() -> None:
    """What exists by now lasts to the end, and scanning it again would only pause calls."""
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    gc.enable()
