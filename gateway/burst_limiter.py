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
    """Nobody is turned away, and the order is kept."""

    def __init__(self, group_size: int = GROUP_SIZE) -> None:
        self._group_size = group_size
        self._waiting: dict[asyncio.AbstractEventLoop, deque[asyncio.Future[None]]] = {}

    async def enter(self) -> bool:
        """Whether it had to wait. A request that is alone in its turn of the loop does not."""
        loop = asyncio.get_running_loop()
        if (waiting := self._waiting.get(loop)) is None:
            self._waiting[loop] = deque()
            loop.call_soon(self._admit, loop)
            return False
        waiting.append(turn := loop.create_future())
        await turn
        return True

    def _admit(self, loop: asyncio.AbstractEventLoop) -> None:
        if not (waiting := self._waiting[loop]):
            del self._waiting[loop]
            return
        for _ in range(min(self._group_size, len(waiting))):
            if not (turn := waiting.popleft()).cancelled():
                turn.set_result(None)
        loop.call_soon(self._admit, loop)


large_reads = BurstLimiter(1)
"""For each piece of a large message. A small call takes about ten turns, and would wait for all in each."""
