"""Instances made ahead of need.

Freeing one instance and making the next is almost half of a quick run. Done on the loop's next turn,
it overlaps the wait for the upstream instead of adding to it. Each instance still serves one run only.
"""

import asyncio
import weakref
from time import perf_counter

from gateway.wasm.invocation import InstanceSpec, Invocation

MAX_READY = 4
_PREPARE_SECONDS = 0.002

_ready: dict[InstanceSpec, Invocation] = {}
"""Oldest first. Shared by all pools, since each spare holds one of the few slots of the process's engine.

Loops on several threads use it, so an instance belongs to whoever pops it.
"""


class InstancePool:
    """Used from one event loop at a time."""

    def __init__(self) -> None:
        self._used: list[Invocation] = []
        weakref.finalize(self, _free, self._used).atexit = False

    def take(self, spec: InstanceSpec) -> Invocation:
        return _ready.pop(spec, None) or Invocation(spec)

    def replace_soon(self, used: Invocation) -> None:
        if self._used:  # Runs are coming back to back, so there is no wait to overlap.
            used.close()
        else:
            self._used.append(used)
            asyncio.get_running_loop().call_soon(self._replace)

    def clear(self) -> None:
        _free(self._used)
        _drop(list(_ready))

    def _replace(self) -> None:
        if not self._used:
            return
        used = self._used.pop()
        used.close()
        if used.spec in _ready:
            return
        if len(_ready) >= MAX_READY:
            # Making none in its place keeps many actions that take turns from each being made twice.
            _drop(list(_ready)[:1])
            return
        instance = Invocation(used.spec)
        is_prepared = instance.prepare(perf_counter() + _PREPARE_SECONDS)
        if not (is_prepared and _ready.setdefault(used.spec, instance) is instance):
            instance.close()


def _drop(specs: list[InstanceSpec]) -> None:
    for spec in specs:
        if spare := _ready.pop(spec, None):
            spare.close()


def _free(used: list[Invocation]) -> None:
    while used:
        used.pop().close()
