"""Instances made ahead of need.

Freeing one instance and making the next is almost half of a quick run. Done on the loop's next turn,
it overlaps the wait for the upstream instead of adding to it. Each instance still serves one run only.
"""

import asyncio
import weakref
from time import perf_counter

from gateway.wasm.capi import InstanceSpec, Invocation

MAX_READY = 4
_PREPARE_SECONDS = 0.002


class InstancePool:
    """Used from one event loop at a time."""

    def __init__(self) -> None:
        self._ready: dict[InstanceSpec, Invocation] = {}
        """Oldest first."""
        self._used: list[Invocation] = []
        weakref.finalize(self, _free, self._ready, self._used).atexit = False

    def take(self, spec: InstanceSpec) -> Invocation:
        return self._ready.pop(spec, None) or Invocation(spec)

    def replace_soon(self, used: Invocation) -> None:
        if self._used:  # Runs are coming back to back, so there is no wait to overlap.
            used.close()
        else:
            self._used.append(used)
            asyncio.get_running_loop().call_soon(self._replace)

    def clear(self) -> None:
        _free(self._ready, self._used)

    def _replace(self) -> None:
        if not self._used:
            return
        used = self._used.pop()
        used.close()
        if used.spec in self._ready:
            return
        if len(self._ready) == MAX_READY:
            # Making none in its place keeps many actions that take turns from each being made twice.
            self._ready.pop(next(iter(self._ready))).close()
            return
        instance = Invocation(used.spec)
        if instance.prepare(perf_counter() + _PREPARE_SECONDS):
            self._ready[used.spec] = instance
        else:
            instance.close()


def _free(ready: dict[InstanceSpec, Invocation], used: list[Invocation]) -> None:
    while ready:
        ready.popitem()[1].close()
    while used:
        used.pop().close()
