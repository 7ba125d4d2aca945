"""Keeping a server that talks without end from taking the event loop."""

import asyncio
import time

SHARE = 0.1
"""Of the processor's time."""
_BURST_SECONDS = 0.002


class Pacer:
    """For work that no request waits on. While it rests, the server's pipe fills, and the server waits."""

    def __init__(self) -> None:
        self._paid_until = 0.0

    async def rest_after(self, began: float) -> None:
        """`began` is from `time.thread_time`."""
        now = time.monotonic()
        self._paid_until = max(self._paid_until, now) + (time.thread_time() - began) / SHARE
        if (owed := self._paid_until - now) > _BURST_SECONDS / SHARE:
            await asyncio.sleep(owed)
