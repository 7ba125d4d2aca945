"""Working through many cases side by side."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from itertools import islice
from typing import Protocol, TypeVar

from workbench.suite.defaults import CONCURRENCY

T = TypeVar("T")
T_contra = TypeVar("T_contra", contravariant=True)
R = TypeVar("R")

_YIELD_SECONDS = 0.02
_BATCH = 250
_BATCHES_AT_ONCE = 2


class Assistant(Protocol[T_contra, R]):
    """Does the same work somewhere else, a batch at a time."""

    def takes(self, item: T_contra, /) -> bool: ...

    async def ready(self) -> bool: ...

    async def run(self, items: Sequence[T_contra], /) -> list[R] | None:
        """None leaves them to be done here."""


async def run_each(
    items: Sequence[T],
    work: Callable[[T], Awaitable[R]],
    concurrency: int = CONCURRENCY,
    stop: threading.Event | None = None,
    on_result: Callable[[R], object] | None = None,
    assistant: Assistant[T, R] | None = None,
) -> list[R]:
    """The results in the items' order. Setting `stop` returns those that have finished."""
    finished: list[R | None] = [None] * len(items)
    waiting = iter(range(len(items)))
    left_over: deque[int] = deque()
    """Positions that were drawn for the assistant, and that it has not done."""
    stop = stop or threading.Event()
    yielded = time.monotonic()
    lent = 0

    def finish(position: int, result: R) -> None:
        finished[position] = result
        if on_result:
            on_result(result)

    async def worker() -> None:
        nonlocal yielded
        while not stop.is_set():
            if (position := left_over.popleft() if left_over else next(waiting, None)) is None:
                if not lent:
                    return
                await asyncio.sleep(_YIELD_SECONDS)  # The assistant may yet hand some back.
                continue
            finish(position, await work(items[position]))
            # A replay never waits, and would keep the loop from everyone else who shares it.
            if time.monotonic() - yielded > _YIELD_SECONDS:
                await asyncio.sleep(0)
                yielded = time.monotonic()

    async def lender(assistant: Assistant[T, R]) -> None:
        nonlocal lent
        while await assistant.ready() and (drawn := list(islice(waiting, _BATCH))):
            batch: list[int] = []
            for position in drawn:
                (batch if assistant.takes(items[position]) else left_over).append(position)
            lent += 1
            results = await assistant.run([items[position] for position in batch])
            if results is None:
                left_over.extend(batch)
            for position, result in zip(batch, results or (), strict=False):
                finish(position, result)
            lent -= 1

    workers = {asyncio.create_task(worker()) for _ in range(min(concurrency, len(items)))}
    lenders = (
        {asyncio.create_task(lender(assistant)) for _ in range(_BATCHES_AT_ONCE)} if assistant else set()
    )
    running = workers | lenders
    try:
        while running - lenders and not stop.is_set():
            done, running = await asyncio.wait(running, timeout=0.05, return_when=asyncio.FIRST_EXCEPTION)
            for task in done:
                task.result()
    finally:
        for task in workers | lenders:
            task.cancel()
        await asyncio.gather(*workers, *lenders, return_exceptions=True)
    return [result for result in finished if result is not None]
