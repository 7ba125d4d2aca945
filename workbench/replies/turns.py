"""Keeping to a connection's `concurrency`, across all the jobs on one event loop."""

import asyncio
from contextlib import AbstractAsyncContextManager, nullcontext
from weakref import WeakValueDictionary

from gateway.config.connections import Connection

_turns: WeakValueDictionary[tuple[object, ...], asyncio.Semaphore] = WeakValueDictionary()


def turn_at(connection: Connection) -> AbstractAsyncContextManager[None]:
    """Send the request inside it. Its timeout then starts only once the server is free for it."""
    if not connection.concurrency:
        return nullcontext()
    key = (asyncio.get_running_loop(), connection.name, connection.url, connection.concurrency)
    return _turns.setdefault(key, asyncio.Semaphore(connection.concurrency))
