"""Spreading connections over the workers that accept on one socket.

The system gives each to whoever asks first. So a burst goes to the worker that is awake, and stays there for
as long as its clients keep their connections.
"""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable, MutableSequence, Sized
from contextlib import suppress
from typing import NamedTuple

log = logging.getLogger(__name__)

_HOLD_BACK_SECONDS = 0.001
_RETRY_SECONDS = 1.0
_OPENING_SECONDS = 0.1


class Share(NamedTuple):
    counts: MutableSequence[int]
    """In shared memory: how many connections each worker had when it last took one."""
    worker: int

    def is_exceeded(self, count: int) -> bool:
        self.counts[self.worker] = count
        return count > min(self.counts) * 9 / 8 + 1


async def keep_accepting(
    bound: socket.socket,
    share: Share,
    connections: Sized,
    connect: Callable[[socket.socket], Awaitable[object]],
) -> None:
    """A worker with more than its share only holds back for a moment, since the others may be stuck."""
    loop, opening = asyncio.get_running_loop(), set[asyncio.Task[None]]()

    async def open_one(accepted: socket.socket) -> None:
        with suppress(OSError):  # The client has left, or has failed the TLS handshake.
            await connect(accepted)

    bound.setblocking(False)
    try:
        while True:
            try:
                accepted, _ = await loop.sock_accept(bound)
            except ConnectionError:
                continue
            except OSError as error:
                log.error("Cannot accept connections: %s.", error.strerror)
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            opening.add(task := asyncio.create_task(open_one(accepted)))
            task.add_done_callback(opening.discard)
            if share.is_exceeded(len(connections) + len(opening)):
                await asyncio.sleep(_HOLD_BACK_SECONDS)
    finally:
        if opening:  # Not cancelled: uvloop would close a connection without telling its protocol.
            await asyncio.wait(opening, timeout=_OPENING_SECONDS)
