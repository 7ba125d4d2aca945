"""Taking in a whole body, within its own limit and the budget for all of them."""

from functools import partial

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from gateway.burst_limiter import large_reads
from gateway.http_client.buffers import REQUEST_DROPPED, SMALL_BYTES, request_hold
from gateway.long_steps import VERY_LARGE_BYTES, large_messages
from gateway.model.errors import Error

RETRY_SOON = {"retry-after": "5"}


class TooLarge(Error):
    pass


class Body:
    """It counts against the budget until its request is answered."""

    def __init__(self, limit: int, refusal: str) -> None:
        self._limit, self._refusal = limit, refusal
        self._chunks: list[bytes] = []
        self._size = 0

    async def add(self, chunk: bytes) -> None:
        """Raises TooLarge and NoRoom."""
        self._size += len(chunk)
        if self._size > self._limit:
            raise TooLarge(f"the body is larger than {self._limit} bytes")
        request_hold.get().add(len(chunk), self._refusal if self._size > SMALL_BYTES else None)
        self._chunks.append(chunk)
        if len(chunk) > SMALL_BYTES:
            await large_reads.enter()

    async def whole(self) -> bytes:
        join = partial(b"".join, self._chunks)
        return await large_messages.run(join, self._size) if self._size > VERY_LARGE_BYTES else join()


async def read_body(receive: Receive, limit: int) -> bytes:
    """Raises TooLarge, NoRoom and ClientDisconnect."""
    event = await receive()
    if not event.get("more_body") and 0 < len(whole := event.get("body", b"")) <= min(limit, SMALL_BYTES):
        return bytes(whole)
    body = Body(limit, REQUEST_DROPPED)
    while event["type"] == "http.request":
        await body.add(event.get("body", b""))
        if not event.get("more_body"):
            return await body.whole()
        event = await receive()
    raise ClientDisconnect
