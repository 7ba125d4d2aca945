"""How a launched gateway is asked to stop on Windows, where the only signal for another process kills it."""

import asyncio
from contextlib import suppress
from pathlib import Path

_POLL_SECONDS = 0.25


def stop_file(root: Path, pid: int) -> Path:
    """`pid` is the one that the notebook knows: on Windows a virtual environment's Python is a wrapper."""
    return root / ".workbench" / f"stop-{pid}"


async def cancel_when_made(file: Path, task: asyncio.Task[None]) -> None:
    while not file.exists():
        await asyncio.sleep(_POLL_SECONDS)
    with suppress(OSError):
        file.unlink()
    if not task.cancelling():  # A second cancellation would cut its calls short.
        task.cancel()
