"""One budget for the bytes that this process holds of messages on their way in or out.

A message may take half of what the others have left. So large ones run out of room first, and cannot
shut out smaller ones. One that is alone always fits, as its size has a limit of its own.
"""

import logging
import math
import time
from contextvars import ContextVar

from gateway.model.errors import UpstreamError

log = logging.getLogger(__name__)

SMALL_BYTES = 128 * 1024
"""A message of no more than this is never refused."""
_WARN_SECONDS = 10


class NoRoom(UpstreamError):
    reason_code = "buffers_full"


NO_ROOM = "large messages have filled the gateway's buffers (the limit buffer_bytes)"
REQUEST_DROPPED = f"{NO_ROOM}, so the request did not run. Try again shortly"
RESPONSE_DROPPED = f"its response was dropped, because {NO_ROOM}. The request itself has run"


class _Budget:
    limit: float = math.inf
    used = 0
    warned_at = -math.inf

    def refuse(self, size: int, message: str) -> NoRoom:
        if (now := time.monotonic()) > self.warned_at + _WARN_SECONDS:
            self.warned_at = now
            log.warning(
                "A message of %d bytes was refused, as %d are held already. If that is usual, and there "
                "is memory to spare, raise limits.buffer_bytes.",
                size,
                self.used,
            )
        return NoRoom(message)


budget = _Budget()


class Hold:
    """The bytes that one request or one upstream's message holds. Used on the event loop alone."""

    size = 0
    is_open = True
    _counted = 0
    request: "Hold | None" = None
    """That of the request which this message answers. The two together are still alone."""

    def resize(self, size: int, refusal: str | None = None) -> None:
        """With a `refusal`, it raises NoRoom with those words if it would grow past its share."""
        if size > SMALL_BYTES and self.is_open:
            others = budget.used - self._counted
            is_alone = others == (self.request._counted if self.request else 0)
            if refusal and not is_alone and size > self.size and 2 * size > budget.limit - others:
                raise budget.refuse(size, refusal)
            budget.used, self._counted = others + size, size
        elif self._counted:
            budget.used, self._counted = budget.used - self._counted, 0
        self.size = size

    def add(self, size: int, refusal: str | None = None) -> None:
        self.resize(self.size + size, refusal)

    def close(self) -> None:
        """A task that outlives its request still finds this hold, and it then counts nothing."""
        self.is_open = False
        if self._counted:
            self.resize(0)


_NOBODY = Hold()
_NOBODY.close()

request_hold = ContextVar("request_hold", default=_NOBODY)
"""That of the client's request which the running task serves."""
