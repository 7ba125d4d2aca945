"""Lets a burst of requests through a costly step a few at a time.

Left alone, an event loop takes every ready request through one step before any goes on to the next, so in
a burst each waits for all the others, and each opens a connection of its own. In small groups the first
are answered while the last still wait. A group also runs the same code back to back, which keeps it in the
processor's caches.
"""

import asyncio
from collections import deque

GROUP_SIZE = 16


class BurstLimiter:
    """Used from one event loop at a time. Nobody is turned away, and the order is kept."""

    def __init__(self) -> None:
        self._busy_loop: asyncio.AbstractEventLoop | None = None
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def enter(self) -> bool:
        """Whether it had to wait. A request that is alone in its turn of the loop does not."""
        loop = asyncio.get_running_loop()
        if self._busy_loop is not loop:
            self._busy_loop = loop
            self._waiting.clear()
            loop.call_soon(self._admit, loop)
            return False
        self._waiting.append(turn := loop.create_future())
        await turn
        return True

    def _admit(self, loop: asyncio.AbstractEventLoop) -> None:
        if not self._waiting:
            self._busy_loop = None
            return
        for _ in range(min(GROUP_SIZE, len(self._waiting))):
            if not (turn := self._waiting.popleft()).cancelled():
                turn.set_result(None)
        loop.call_soon(self._admit, loop)
