"""A response as it arrives. A connection fills it, and one task reads it."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import partial
from typing import TYPE_CHECKING

from gateway.http_client.buffers import RESPONSE_DROPPED, SMALL_BYTES, Hold, request_hold
from gateway.long_steps import VERY_LARGE_BYTES, large_messages
from gateway.model.errors import UpstreamError

if TYPE_CHECKING:
    from gateway.http_client.codings import Unpacker

Headers = dict[str, str]
"""Names are in lower case."""

CUT_SHORT = "the connection closed before it answered"

_NO_HEADERS: Mapping[bytes, bytes] = {}


class Response:
    status = 0
    headers = _NO_HEADERS
    """Names are in lower case. The different values of a repeated header are joined with commas."""
    set_cookies: Sequence[bytes] = ()
    target = ""
    """The path and query that answered, after any redirects."""
    complete = False
    error: UpstreamError | None = None
    is_shared = False
    """Whether it carries the answers to many requests. Then it is never ended for want of room."""
    _unread = _kept = 0
    _hold: Hold | None = None
    _unpacker: "Unpacker | None" = None
    _waiter: asyncio.Future[None] | None = None

    def __init__(self, loop: asyncio.AbstractEventLoop, abort: Callable[[], object], max_bytes: int) -> None:
        self.chunks: list[bytes] = []
        """What has come of the body, and is not yet read."""
        self._loop = loop
        self._abort = abort
        self._max_bytes = max_bytes
        self._request_hold = request_hold.get()

    async def read(self) -> bytes:
        while not self.complete:
            await self.wait()
        if self._unread > VERY_LARGE_BYTES:
            self.chunks = [await large_messages.run(partial(b"".join, self.chunks), self._unread)]
            await large_messages.wait_for_turn(self._unread)  # The reader parses it.
        else:
            self.chunks = [b"".join(self.chunks)]
        return self.chunks[0]

    async def read_some(self) -> bytes:
        """Empty at the end."""
        while not self.chunks and not self.complete:
            await self.wait()
        if self._kept > VERY_LARGE_BYTES and self.chunks and self.chunks[-1].endswith((b"\n\n", b"\r\n\r\n")):
            await large_messages.wait_for_turn(self._kept)  # This ends an event.
        chunks, self.chunks, self._unread = self.chunks, [], 0
        return b"".join(chunks)

    def keep(self, size: int) -> None:
        """The reader still holds so much of what it has read. Raises UpstreamError if that is too much."""
        self._kept = size
        self._count(size)

    def hand_over(self) -> None:
        """What was read counts as its request's from now on: it stays in memory until that is answered."""
        if self._hold:
            self._request_hold.add(self._hold.size)
            self._release()
            self._hold, self._kept = None, 0

    def close(self) -> None:
        if not self.complete:
            self._release()
            self._abort()

    def wait(self) -> asyncio.Future[None]:
        if self.error:
            raise copy(self.error)  # Or its traceback would keep the body until the next collection.
        self._waiter = self._loop.create_future()
        return self._waiter

    def wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def start(self, status: int, fields: list[tuple[bytes, bytes]]) -> None:
        """`fields` are all the headers, with their names in lower case."""
        self.status = status
        self.headers = headers = dict(fields)
        if len(headers) < len(fields) or b"set-cookie" in headers:
            self.set_cookies = [value for name, value in fields if name == b"set-cookie"]
            values: dict[bytes, list[bytes]] = {}
            for name, value in dict.fromkeys(fields):
                values.setdefault(name, []).append(value)
            headers.update({name: b", ".join(each) for name, each in values.items()})
        if b"content-encoding" in headers or headers.get(b"transfer-encoding", b"chunked") != b"chunked":
            from gateway.http_client.codings import CODINGS, Unpacker

            named = headers.get(b"content-encoding", b"") + b"," + headers.get(b"transfer-encoding", b"")
            codings = named.decode("latin-1").lower().replace(",", " ").split()
            try:  # Like a browser, it passes over other names: servers write `identity`, `none` and `utf-8`.
                self._unpacker = Unpacker([name for name in codings if name in CODINGS])
            except ValueError as error:
                self.fail(UpstreamError(f"its response {error}"))

    def add(self, chunk: bytes) -> None:
        if self.error:
            return
        if self._unpacker:
            try:
                chunk = self._unpacker.feed(chunk, self._max_bytes)
            except ValueError as error:
                self.fail(UpstreamError(f"its response {error}"))
                return
        self._unread += len(chunk)
        try:
            self._count(self._unread)
        except UpstreamError as error:
            self.fail(error.with_traceback(None))
            return
        if chunk:
            self.chunks.append(chunk)

    def finish(self) -> None:
        if self._unpacker and not self._unpacker.finished:
            self.fail(UpstreamError("its compressed response is cut short"))
        self.complete = not self.error
        self.hand_over()

    def fail(self, error: UpstreamError) -> None:
        self.error = self.error or error
        self._release()
        self._abort()
        self.wake()

    def _count(self, size: int) -> None:
        if size > self._max_bytes:
            raise UpstreamError(f"its response is larger than {self._max_bytes} bytes")
        held = self._unread + self._kept
        if (held > SMALL_BYTES or self._hold) and not (self.complete or self.error):
            if not self._hold:
                self._hold = Hold()
                self._hold.request = self._request_hold
            self._hold.resize(held, None if self.is_shared else RESPONSE_DROPPED)

    def _release(self) -> None:
        if self._hold:
            self._hold.close()
