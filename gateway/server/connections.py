"""A client's connection, which is cut if the client stalls while it sends a request or takes an answer.

Its server looks at each connection a few times within the deadline, so a request needs no timer.
While the gateway is the one that is slow or silent, no time counts against the client.
"""

import asyncio
import logging
import socket
import struct
import sys
from array import array
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any, cast

from gateway.http_client.buffers import SMALL_BYTES
from gateway.server.joined_writes import JoinedWrites
from gateway.server.upgrades import WithoutUpgrades

log = logging.getLogger(__name__)

CHECKS = 10
"""How often a connection is looked at within the time that it may be stalled."""
SLOWEST_BYTES_A_SECOND = 1000
MAX_HEAD_BYTES = 256 * 1024
_MOST_PIPELINED = 128
_DISCARD_SECONDS = 0.002

Wording = Callable[[str, str], bytes]
"""Makes the JSON body of a listener's refusal from a reason code and a message."""


class Connection(WithoutUpgrades):
    _received = _head_bytes = 0
    _reading: object = None
    """The request that was being read at the last check."""
    _received_then = _read_checks = 0
    _unsent_then = _write_checks = 0

    def __init__(self, *, seconds: float, wording: Wording, **uvicorns: Any) -> None:
        super().__init__(**uvicorns)
        self._seconds, self._wording = seconds, wording
        self._least_bytes = seconds * SLOWEST_BYTES_A_SECOND

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast(asyncio.Transport, JoinedWrites(transport, self.loop))

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES:
            self._refuse(431, "headers_too_large", f"the headers are larger than {MAX_HEAD_BYTES} bytes")
        elif len(self.pipeline) > _MOST_PIPELINED:
            self.cut()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0  # So the trailers of a chunked body are bounded too.
        if self.cycle.response_complete and len(body) > SMALL_BYTES:
            # The rest of a refused upload is read so that its client gets to the refusal, but in no hurry.
            self.flow.pause_reading()
            self.loop.call_later(_DISCARD_SECONDS, self._read_on)
        super().on_body(body)

    def _read_on(self) -> None:
        if not self.transport.is_closing():
            self.flow.resume_reading()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()

    def resume_writing(self) -> None:
        self._unsent_then = self._write_checks = 0
        super().resume_writing()

    def check(self) -> None:
        if self._has_stalled_reading():
            log.info("Cut off %s, which had stopped reading its answer.", self._name)
            self.cut()
        elif self._has_stalled_sending():
            message = (
                f"the request came at under {SLOWEST_BYTES_A_SECOND} bytes a second for {self._seconds:g} s "
                "(the limit transfer_timeout_ms)"
            )
            self._refuse(408, "request_timeout", message)

    def cut(self) -> None:
        """With a reset, so that no client takes a part for the whole, and the system frees its buffers."""
        with suppress(OSError, AttributeError):  # It has closed meanwhile.
            bound = self.transport.get_extra_info("socket")
            linger = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
            if self.transport.is_closing():  # uvloop would ignore `abort`, and go on trying to flush.
                bound.shutdown(socket.SHUT_RDWR)
        self.transport.abort()

    @property
    def _name(self) -> str:
        return self.client[0] if self.client else "a client"

    def _has_stalled_sending(self) -> bool:
        cycle = self.cycle
        if cycle and not cycle.response_complete:
            is_ready = not (self.flow.read_paused or cycle.waiting_for_100_continue or self.pipeline)
            is_awaited = cycle.more_body and is_ready
        else:  # uvicorn's own timer covers an idle connection, until any byte comes.
            is_awaited = self.timeout_keep_alive_task is None
        has_moved = (
            self.scope is not self._reading or self._received >= self._received_then + self._least_bytes
        )
        if has_moved or not is_awaited or self.transport.is_closing():
            self._reading, self._received_then, self._read_checks = self.scope, self._received, 0
        else:
            self._read_checks += 1
        return self._read_checks > CHECKS

    def _has_stalled_reading(self) -> bool:
        unsent = self._unsent()
        if not unsent or unsent <= self._unsent_then - self._least_bytes:
            self._unsent_then, self._write_checks = unsent, 0
        else:
            self._unsent_then = max(unsent, self._unsent_then)
            self._write_checks += 1
        return self._write_checks > CHECKS

    def _unsent(self) -> int:
        """Linux holds megabytes, and asks for more only when a third has gone. So those count too."""
        ours, in_system = 0, array("i", [0])
        with suppress(OSError, ValueError, AttributeError):  # It has closed meanwhile.
            ours = self.transport.get_write_buffer_size()
            if sys.platform == "linux" and ours:
                import fcntl
                import termios

                fcntl.ioctl(self.transport.get_extra_info("socket").fileno(), termios.TIOCOUTQ, in_system)
        return ours + in_system[0]

    def _refuse(self, status: int, reason: str, message: str) -> None:
        """It is said only to a request that has begun, and that nothing else answers."""
        cycle = self.cycle
        is_in_body = cycle and cycle.scope is self.scope
        if (
            not cycle.response_started
            if is_in_body
            else self.scope and (not cycle or cycle.response_complete)
        ):
            log.info("Refused a request from %s: %s.", self._name, message)
            body = self._wording(reason, message)
            self.transport.write(
                b"HTTP/1.1 %d %b\r\ncontent-type: application/json\r\ncontent-length: %d\r\n"
                b"connection: close\r\n\r\n%b" % (status, HTTPStatus(status).phrase.encode(), len(body), body)
            )
        if cycle:
            cycle.disconnected = True
        self.transport.close()
