"""The one way from blocking code to the async core.

The loop has a thread of its own, so it works alike in a script and in a kernel whose loop is busy.
"""

import asyncio
import sys
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_thread = threading.local()


def loop() -> asyncio.AbstractEventLoop:
    global _loop
    with _lock:
        if _loop is None:
            _loop = _new_loop()
            threading.Thread(target=_run, args=(_loop,), name="workbench", daemon=True).start()
    return _loop


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        # Not the policy's: kernels and libraries there choose one that cannot start a process.
        return asyncio.ProactorEventLoop()
    return asyncio.new_event_loop()


def _run(loop: asyncio.AbstractEventLoop) -> None:
    _thread.runs_the_loop = True
    loop.run_forever()


def on_loop() -> bool:
    return hasattr(_thread, "runs_the_loop")


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Start work in the background. Cancelling the future cancels it."""
    return asyncio.run_coroutine_threadsafe(work, loop())


def wait(work: Coroutine[Any, Any, T]) -> T:
    """Run work to its end. An interrupt cancels it."""
    if on_loop():
        work.close()
        raise RuntimeError("The loop would wait for itself. Call blocking code with asyncio.to_thread.")
    future = submit(work)
    try:
        return future.result()
    finally:
        future.cancel()
