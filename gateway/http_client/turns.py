"""Handing very large responses to their readers one at a time, with room for small calls in between.

Reading one and writing it out again holds the event loop for tens of milliseconds, in the reader's own code.
"""

import asyncio
import time

VERY_LARGE_BYTES = 4 * 1024 * 1024
_PAUSE_SECONDS = 0.01
_LONGEST_SECONDS = 1.0


class Turns:
    _free_at = 0.0

    async def take(self) -> None:
        """The turn lasts until the caller next waits."""
        while (left := self._free_at - time.monotonic()) > 0:
            await asyncio.sleep(min(max(left, 0.001), _PAUSE_SECONDS))
        self._free_at = time.monotonic() + _LONGEST_SECONDS
        asyncio.get_running_loop().call_soon(self._end)

    def _end(self) -> None:
        self._free_at = time.monotonic() + _PAUSE_SECONDS


turns = Turns()
