"""One writer at a time, across tasks, kernels and command lines."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from filelock import FileLock, Timeout


@asynccontextmanager
async def locked(target: Path, on_wait: Callable[[], None] | None = None) -> AsyncIterator[None]:
    """Hold a lock that lies beside `target`. The system frees it if the process dies."""
    lock = FileLock(target.with_name(f"{target.name}.lock"), blocking=False)
    while True:
        try:
            lock.acquire()
            break
        except Timeout:
            # Waiting here instead of in a thread lets a cancelled task leave at once.
            if on_wait:
                on_wait()
                on_wait = None
            await asyncio.sleep(0.05)
    try:
        yield
    finally:
        lock.release()
