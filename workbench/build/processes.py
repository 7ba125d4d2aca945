"""Running a build tool so that cancelling the build also ends the tool."""

import asyncio
import os
import signal
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE


@dataclass(frozen=True, slots=True)
class Finished:
    ok: bool
    stdout: str
    stderr: str


@asynccontextmanager
async def started(
    *command: str | Path, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> AsyncIterator[asyncio.subprocess.Process]:
    """A process with all three streams piped, which ends with the block, as do its children."""
    process = await asyncio.create_subprocess_exec(
        *command, cwd=cwd, env=env, stdin=PIPE, stdout=PIPE, stderr=PIPE, start_new_session=True
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            kill(process.pid)
            await process.wait()


def kill(pid: int) -> None:
    """End a process that leads a session of its own, with its children."""
    with suppress(ProcessLookupError):
        if sys.platform == "win32":
            os.kill(pid, signal.SIGTERM)
        else:
            os.killpg(pid, signal.SIGKILL)


async def run(
    *command: str | Path, cwd: Path | None = None, env: Mapping[str, str] | None = None, stdin: bytes = b""
) -> Finished:
    async with started(*command, cwd=cwd, env=env) as process:
        stdout, stderr = await process.communicate(stdin)
    return Finished(process.returncode == 0, stdout.decode(errors="replace"), stderr.decode(errors="replace"))
