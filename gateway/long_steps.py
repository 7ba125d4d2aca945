"""Spacing out the steps of large requests, each of which holds the event loop for some milliseconds."""

import asyncio
from collections.abc import Callable
from time import perf_counter
from typing import TypeVar

T = TypeVar("T")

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
