"""Keeping the steps of large requests from holding the event loop.

One that is a single call into C is spaced out. A search in Python can be interrupted, so it goes to a thread.
"""

import asyncio
from collections.abc import Callable
from time import perf_counter
from typing import Any, TypeVar, TypeVarTuple

T = TypeVar("T")
Given = TypeVarTuple("Given")

_MANY_CHARACTERS, _MANY_VALUES = 64 * 1024, 2000
_LONG_SECONDS = 0.005
_PAUSE_SECONDS = 0.005
"""Enough for a few small calls to go the whole way."""


class LongSteps:
    """Used from one event loop."""

    def __init__(self) -> None:
        self._free_at = 0.0

    async def run(self, step: Callable[[], T]) -> T:
        """A long step is followed by a pause, which other steps wait for too."""
        await self._pause()
        started = perf_counter()
        try:
            return step()
        finally:
            if (ended := perf_counter()) - started > _LONG_SECONDS:
                self._free_at = ended + _PAUSE_SECONDS
                await asyncio.sleep(_PAUSE_SECONDS)

    async def _pause(self) -> None:
        while (left := self._free_at - perf_counter()) > 0:
            await asyncio.sleep(max(left, 0.001))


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
