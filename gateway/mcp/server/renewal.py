"""One client's subscription, which outlasts the upstream session that it was made on."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from gateway.mcp.client.session import RETRY_SECONDS
from gateway.mcp.protocol import RpcError


class Held(NamedTuple):
    release: Callable[[], object]
    lost: asyncio.Event
    """Set when its upstream session has closed for good, as when the forward is replaced."""


def keep_up(
    held: Held, subscribe: Callable[[], Awaitable[Held | None]], renewed: Callable[[], None]
) -> Callable[[], object]:
    """Subscribes again whenever it is lost. Returns the function that ends it."""
    current: Held | None = held

    async def renew() -> None:
        nonlocal current
        while current:
            await current.lost.wait()
            current = None
            pause, longest = RETRY_SECONDS
            while not current:
                await asyncio.sleep(pause)
                pause = min(2 * pause, longest)
                with suppress(RpcError):
                    current = await subscribe()
            renewed()

    def end() -> None:
        task.cancel()
        if current and not current.lost.is_set():
            current.release()

    task = asyncio.create_task(renew())
    return end
