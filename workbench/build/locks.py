"""One writer at a time, across tasks, kernels and command lines."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from gateway.files import file_lock


@asynccontextmanager
async def locked(target: Path, on_wait: Callable[[], None] | None = None) -> AsyncIterator[None]:
    """Hold a lock that lies beside `target`."""
    lock = file_lock(target.with_name(f"{target.name}.lock"))
    while True:
        try:
            lock.acquire(blocking=False)
            break
        except TimeoutError:
            # Waiting here instead of in a thread lets a cancelled task leave at once.
            if on_wait:
                on_wait()
                on_wait = None
            await asyncio.sleep(0.05)
    try:
        yield
    finally:
        lock.release()
