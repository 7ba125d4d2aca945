"""A folder in the cache that is either whole or absent."""

import asyncio
import shutil
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

from gateway.environment import NO_DOWNLOADS, downloads_allowed
from gateway.files import move_into_place
from gateway.model.errors import Error
from workbench.build.locks import locked
from workbench.build.progress import Progress


class ToolchainError(Error):
    """A program or package that is needed is not here and could not be installed."""


async def install_once(
    target: Path, fill: Callable[[Path], Awaitable[None]], *, what: str, by_hand: str, progress: Progress
) -> None:
    """Unless `target` exists, have `fill` make its content in another folder, then move that into place."""
    if target.is_dir():
        return
    if not downloads_allowed():
        raise ToolchainError(f"{what} is not installed, and {NO_DOWNLOADS} forbids downloading it. {by_hand}")
    async with locked(target, lambda: progress(f"Waiting for another process to install {what}")):
        if target.is_dir():
            return
        prefix = f"{target.name}.partial-"
        for abandoned in target.parent.glob(f"{prefix}*"):
            await asyncio.to_thread(shutil.rmtree, abandoned, ignore_errors=True)
        staging = Path(tempfile.mkdtemp(prefix=prefix, dir=target.parent))
        try:
            await fill(staging)
            move_into_place(staging, target)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    progress(f"Installed {what}")
