"""The one way from blocking code to the async core.

The loop has a thread of its own, so it works alike in a script and in a kernel whose loop is busy.
"""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Start work in the background. Cancelling the future cancels it."""
    global _loop
    with _lock:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="workbench", daemon=True).start()
    return asyncio.run_coroutine_threadsafe(work, _loop)


def wait(work: Coroutine[Any, Any, T]) -> T:
    """Run work to its end. An interrupt cancels it."""
    future = submit(work)
    try:
        return future.result()
    finally:
        future.cancel()
