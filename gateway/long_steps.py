"""Keeping the steps of large requests from holding the event loop.

One that is a single call into C is spaced out. A search in Python can be interrupted, so it goes to a thread.
"""

import asyncio
from collections.abc import Callable
from time import perf_counter
from typing import Any, TypeVar, TypeVarTuple

from gateway.memory import map_ahead

T = TypeVar("T")
Given = TypeVarTuple("Given")

VERY_LARGE_BYTES = 4 * 1024 * 1024
"""Copying a message of more than this is a long step."""
_MANY_CHARACTERS, _MANY_VALUES = 64 * 1024, 2000
_LONG_SECONDS = 0.005
_PAUSE_SECONDS = 0.005
"""Enough for a few small calls to go the whole way."""
_LONGEST_TURN_SECONDS = 1.0
"""In case an event loop closes during a turn."""


class LongSteps:
    """Steps that take turns. A long one is followed by a pause, which the others wait for too.

    A `size` is that of the block of memory that the step will allocate.
    """

    _free_at = 0.0

    async def run(self, step: Callable[[], T], size: int = 0) -> T:
        started = await self._begin(size)
        try:
            return step()
        finally:
            if self._end(started):
                await asyncio.sleep(_PAUSE_SECONDS)

    async def wait_for_turn(self, size: int) -> None:
        """The step is whatever the caller does until it next waits."""
        asyncio.get_running_loop().call_soon(self._end, await self._begin(size))

    async def _begin(self, size: int) -> float:
        while (left := self._free_at - perf_counter()) > 0:
            await asyncio.sleep(min(max(left, 0.001), _PAUSE_SECONDS))
        self._free_at = perf_counter() + _LONGEST_TURN_SECONDS
        if size > VERY_LARGE_BYTES:
            try:
                await map_ahead(size)
            except asyncio.CancelledError:
                self._free_at = 0.0
                raise
        return perf_counter()

    def _end(self, started: float) -> bool:
        is_long = (now := perf_counter()) - started > _LONG_SECONDS
        self._free_at = now + _PAUSE_SECONDS if is_long else now
        return is_long


large_messages = LongSteps()
"""Joining the pieces of very large messages, and parsing and encoding very large responses."""


def is_large(*values: Any) -> bool:
    """Whether a search of these JSON values is a long step. It stops counting early."""
    count = characters = 0
    waiting: list[Any] = [values]
    while waiting:
        if (count := count + len(holder := waiting.pop())) > _MANY_VALUES:
            return True
        for each in (*holder, *holder.values()) if isinstance(holder, dict) else holder:
            if isinstance(each, str):
                characters += len(each)
            elif isinstance(each, (dict, list)):
                waiting.append(each)
    return characters > _MANY_CHARACTERS


async def on_thread_if(is_long: bool, step: Callable[[*Given], T], *given: *Given) -> T:
    return await asyncio.to_thread(step, *given) if is_long else step(*given)
