"""Running a server's main coroutine until it is told to stop, and leaving no process behind."""

import asyncio
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from gateway.memory import keep_freed_memory
from gateway.network import make_room_for_connections

_PARENT_CHECK_SECONDS = 0.25


def run(main: Coroutine[Any, Any, None], *, parent: int | None = None, patience: float = 0) -> None:
    """SIGINT or SIGTERM cancels `main`, which then cleans up; a second one cuts that short.

    So does the end of the process `parent`. Then nobody is left to insist, so after `patience`
    seconds this process ends whatever it is doing.
    """
    make_room_for_connections()
    keep_freed_memory()
    if sys.platform == "win32":
        new_loop = asyncio.new_event_loop
    else:
        from uvloop import new_event_loop as new_loop

    with asyncio.Runner(loop_factory=new_loop) as runner:
        loop = runner.get_loop()
        task = loop.create_task(main)

        def stop(*_: object) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(task.cancel)

        # Ctrl-Break is what one Windows program can send another without killing it.
        for number in (signal.SIGINT, getattr(signal, "SIGBREAK", signal.SIGTERM)):
            signal.signal(number, stop)
        if parent:
            threading.Thread(target=_outlive, args=(parent, stop, patience), daemon=True).start()
        with suppress(asyncio.CancelledError):
            loop.run_until_complete(task)


def _outlive(parent: int, stop: Callable[[], None], patience: float) -> None:
    # Not the end of a pipe: a kernel's forks would hold that open after the kernel itself was killed.
    if sys.platform == "win32":
        import psutil

        with suppress(psutil.Error):
            psutil.Process(parent).wait()
    else:
        while os.getppid() == parent:
            time.sleep(_PARENT_CHECK_SECONDS)
    with leaving_no_children():
        stop()
        time.sleep(patience)
    os._exit(1)


@contextmanager
def leaving_no_children(pid: int | None = None) -> Iterator[None]:
    """Kill those of a process's descendants that survive the block.

    They are listed first: once a wrapper such as `npx` has gone, nothing leads to its child.
    """
    import psutil

    descendants: list[psutil.Process] = []
    with suppress(psutil.Error):
        descendants = psutil.Process(pid).children(recursive=True)
    try:
        yield
    finally:
        for process in descendants:
            with suppress(psutil.Error):
                process.kill()
