"""Working through many cases side by side."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

CONCURRENCY = 8
_YIELD_SECONDS = 0.02


async def run_each(
    items: Sequence[T],
    work: Callable[[T], Awaitable[R]],
    concurrency: int = CONCURRENCY,
    stop: threading.Event | None = None,
) -> list[R]:
    """The results in the items' order. Setting `stop` returns those that have finished."""
    finished: list[R | None] = [None] * len(items)
    waiting = enumerate(items)
    stop = stop or threading.Event()
    yielded = time.monotonic()

    async def worker() -> None:
        nonlocal yielded
        for position, item in waiting:
            if stop.is_set():
                return
            finished[position] = await work(item)
            # A replay never waits, and would keep the loop from everyone else who shares it.
            if time.monotonic() - yielded > _YIELD_SECONDS:
                await asyncio.sleep(0)
                yielded = time.monotonic()

    workers = {asyncio.create_task(worker()) for _ in range(min(concurrency, len(items)))}
    running = workers
    try:
        while running and not stop.is_set():
            done, running = await asyncio.wait(running, timeout=0.05, return_when=asyncio.FIRST_EXCEPTION)
            for task in done:
                task.result()
    finally:
        for task in workers:
            task.cancel()
        await asyncio.gather(*workers, return_exceptions=True)
    return [result for result in finished if result is not None]
