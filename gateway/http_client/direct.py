"""Keep-alive HTTP/1.1 connections to one origin, on the llhttp parser.

A general client costs more CPU than all the rest of the wire together (benchmarks/gateway.py compares them).
"""

import asyncio
import re
import select
import ssl
import sys
import time
from contextlib import suppress
from functools import partial
from typing import cast

import httptools

from gateway.burst_limiter import large_reads
from gateway.http_client.address import Address
from gateway.http_client.buffers import SMALL_BYTES
from gateway.http_client.failures import ClosedWhileIdle, not_connected
from gateway.http_client.response import CUT_SHORT, Headers, Response
from gateway.model.errors import ConnectionLost, UpstreamError
from gateway.network import connect_options

REUSE_SECONDS = 4.0
"""Node and uvicorn close an idle connection at five, and a call that crossed that could not be resent."""
REMEMBER_SECONDS = 60.0
"""For how long a server that closed an idle connection sooner is expected to do so again."""
MAX_HEAD_BYTES = 256 * 1024

_BUSY_SECONDS = 0.01
"""A connection that is reused as often as this is spared a system call."""
_KEEP_ALIVE = re.compile(rb"timeout=(\d{1,6})", re.IGNORECASE)
_FINAL_HEAD = re.compile(rb"(?>HTTP/1\.\d 10[^1].*?\n\r?\n)*+(HTTP/.*?\n\r?\n)", re.DOTALL)
_FOLD = re.compile(rb"\r?\n[ \t]+")
_LENGTHS = re.compile(rb"^content-length:[ \t]*(\d+)(?:[ \t]*,[ \t]*\1)*\s*$", re.IGNORECASE)


class _Connection(asyncio.Protocol):
    """The `on_` methods are the parser's callbacks."""

    def __init__(self, pool: "Direct") -> None:
        self.loop = asyncio.get_running_loop()
        self.response: Response | None = None
        self.answers = 0
        self.answered_at = 0.0
        self.reusable_until = 0.0
        self.head_bytes = 0
        """Since the request, or since the last piece of the body. So trailers count too."""
        self._pool = pool
        self._fields: list[tuple[bytes, bytes]] = []
        self._start = b""
        """What has come of a response whose headers are not all in."""
        self._parser = _parser_for(self)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._pool.connections.add(self)
        if sys.platform != "win32":
            self._poll = select.poll()
            if (socket := transport.get_extra_info("socket")) and socket.fileno() >= 0:
                self._poll.register(socket.fileno(), select.POLLIN)

    def is_quiet(self) -> bool:
        """The server may have closed it since the event loop last looked."""
        return sys.platform == "win32" or not self._poll.poll(0)

    def abort(self) -> None:
        self._pool.idle.pop(self, None)
        self.transport.abort()

    def data_received(self, data: bytes) -> None:
        if (response := self.response) is None:  # Such as a 408 that says that it is closing.
            self.eof_received()
            return self.abort()
        self.head_bytes += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._parse_again(response, self._start + data)
        if self.head_bytes > MAX_HEAD_BYTES:
            response.fail(UpstreamError("its response's headers are too large"))
        if response.status:
            self._start = b""
            response.wake()
        else:
            self._start += data
        if len(data) > SMALL_BYTES and self.response and not self.transport.is_closing():
            self.transport.pause_reading()  # uvloop would read megabytes before any other call had a turn.
            self._reading_on = self.loop.create_task(self._read_on())
        return None

    async def _read_on(self) -> None:
        await large_reads.enter()
        if not self.transport.is_closing():
            self.transport.resume_reading()

    def _parse_again(self, response: Response, received: bytes) -> None:
        """llhttp refuses folded lines and a repeated length, which HTTP lets a client mend."""
        if not response.status and received.startswith(b"HTTP/"):
            if not (head := _FINAL_HEAD.match(received)):
                return  # The parser stays in error, so the next piece comes here too.
            lines = _FOLD.sub(b" ", head[1]).splitlines(keepends=True)
            lines = [_LENGTHS.sub(rb"content-length: \1\r\n", line) for line in lines]
            self._fields.clear()
            self._parser = _parser_for(self)
            with suppress(httptools.HttpParserError, httptools.HttpParserUpgrade):
                self._parser.feed_data(b"".join(dict.fromkeys(lines)) + received[head.end() :])
                if response.status:
                    return
        response.fail(UpstreamError("its response is not valid HTTP"))

    def on_header(self, name: bytes, value: bytes) -> None:
        self._fields.append((name.lower(), value.strip()))

    def on_headers_complete(self) -> None:
        assert self.response
        if (status := self._parser.get_status_code()) >= 200:
            self.response.start(status, self._fields)

    def on_body(self, chunk: bytes) -> None:
        assert self.response
        self.head_bytes = 0
        self.response.add(chunk)

    def on_message_complete(self) -> None:
        response = self.response
        assert response
        self._fields.clear()  # With the trailers, which may not change a header.
        if not response.status:
            return
        response.finish()
        self.response, headers = None, response.headers
        if response.status in (204, 304):  # These have no body, but one that was announced may still come.
            in_doubt = b"transfer-encoding" in headers or headers.get(b"content-length", b"0") != b"0"
        else:
            in_doubt = b"transfer-encoding" in headers and b"content-length" in headers
        is_sound = response.complete and not in_doubt and not self.transport.get_write_buffer_size()
        if not (is_sound and self._parser.should_keep_alive()):
            self.abort()
            return
        self.answers += 1
        self.answered_at = now = time.monotonic()
        self.reusable_until = now + REUSE_SECONDS
        if b"keep-alive" in headers and (hint := _KEEP_ALIVE.search(headers[b"keep-alive"])):
            self.reusable_until = now + min(REUSE_SECONDS, 0.8 * int(hint[1]))
        self._pool.idle[self] = None

    def eof_received(self) -> None:
        if self in self._pool.idle:
            del self._pool.idle[self]
            self._pool.closed_while_idle(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self.eof_received()
        self._pool.connections.discard(self)
        response, self.response = self.response, None  # The parser keeps this until the next collection.
        if response is None or response.error:
            return
        coding = response.headers.get(b"transfer-encoding")
        framed = coding.lower().endswith(b"chunked") if coding else b"content-length" in response.headers
        if response.status and not (framed or exc):
            response.finish()
            response.wake()
        elif self.answers and not (response.status or self.head_bytes):
            response.fail(ClosedWhileIdle(CUT_SHORT))
        else:
            response.fail(ConnectionLost(CUT_SHORT))


def _parser_for(connection: _Connection) -> httptools.HttpResponseParser:
    parser = httptools.HttpResponseParser(connection)
    # What RFC 9112 lets a client accept. `on_message_complete` ends a connection that is left in doubt.
    parser.set_dangerous_leniencies(
        lenient_chunked_length=True, lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
    )
    return parser


class Direct:
    def __init__(
        self, address: Address, trust: ssl.SSLContext | None, connect_seconds: float, max_bytes: int
    ) -> None:
        self.connections: set[_Connection] = set()
        self.idle: dict[_Connection, None] = {}
        self._address = address
        self._trust = trust
        self._connect_seconds = connect_seconds
        self._max_bytes = max_bytes
        self._patience = REUSE_SECONDS
        self._impatient_until = 0.0
        self._sweeper: asyncio.TimerHandle | None = None

    async def ask(self, method: str, target: str, headers: Headers, body: bytes) -> Response:
        connection = self._reusable() or await self._connect()
        response = connection.response = Response(connection.loop, connection.abort, self._max_bytes)
        connection.head_bytes = 0
        lines = "\r\n".join(map(": ".join, headers.items()))
        if body or method == "POST":
            head = f"{method} {target} HTTP/1.1\r\n{lines}\r\ncontent-length: {len(body)}\r\n\r\n"
        else:
            head = f"{method} {target} HTTP/1.1\r\n{lines}\r\n\r\n"
        if len(body) <= SMALL_BYTES:
            connection.transport.write(head.encode("latin-1") + body)
        else:
            connection.transport.writelines((head.encode("latin-1"), body))
        try:
            while not response.status:
                await response.wait()
        except BaseException as error:
            response.close()
            if isinstance(error, ClosedWhileIdle):
                self.closed_while_idle(connection)
            raise
        return response

    def close(self) -> None:
        if self._sweeper:
            self._sweeper.cancel()
            self._sweeper = None
        for connection in list(self.connections):
            connection.abort()

    def closed_while_idle(self, connection: _Connection) -> None:
        """Stay well clear of the age at which the server closes, so that no call crosses it."""
        now = time.monotonic()
        # The event loop may have noticed late.
        if (patience := (now - connection.answered_at) / 2 - 0.05) < REUSE_SECONDS / 2:
            self._patience = min(patience, self._patience) if now < self._impatient_until else patience
            self._impatient_until = now + REMEMBER_SECONDS

    def _reusable(self) -> _Connection | None:
        while self.idle:
            connection, now = self.idle.popitem()[0], time.monotonic()
            if now < connection.reusable_until and not connection.transport.is_closing():
                age = now - connection.answered_at
                if (connection.answers < 2 or age > _BUSY_SECONDS) and not connection.is_quiet():
                    self.closed_while_idle(connection)
                elif now >= self._impatient_until or age < self._patience:
                    return connection
            connection.abort()
        return None

    async def _connect(self) -> _Connection:
        loop, address = asyncio.get_running_loop(), self._address
        try:
            async with asyncio.timeout(self._connect_seconds):
                _, connection = await loop.create_connection(
                    partial(_Connection, self),
                    address.host,
                    address.port,
                    ssl=self._trust,
                    **connect_options(address.host),
                )
            if connection.transport.is_closing():
                raise ConnectionResetError
        except OSError as error:
            raise not_connected(error, address.host) from error
        self._sweeper = self._sweeper or loop.call_later(REUSE_SECONDS, self._sweep)
        return connection

    def _sweep(self) -> None:
        """The last used is reused first, so those that a burst opened would stay while calls come."""
        now = time.monotonic()
        for connection in [each for each in self.idle if each.reusable_until < now]:
            connection.abort()
        loop = asyncio.get_running_loop()
        self._sweeper = loop.call_later(REUSE_SECONDS, self._sweep) if self.connections else None
