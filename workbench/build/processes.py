"""Running a build tool so that cancelling the build also ends the tool."""

import asyncio
import os
import signal
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE

_LONGEST_LINE = 1 << 28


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
        *command,
        cwd=cwd,
        env=env,
        stdin=PIPE,
        stdout=PIPE,
        stderr=PIPE,
        limit=_LONGEST_LINE,
        start_new_session=True,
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
    *command: str | Path,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    on_stderr: Callable[[str], None] = lambda line: None,
) -> Finished:
    async with started(*command, cwd=cwd, env=env) as process:
        assert process.stdin and process.stdout and process.stderr
        process.stdin.close()
        stdout, stderr = await asyncio.gather(process.stdout.read(), _lines(process.stderr, on_stderr))
        return Finished(await process.wait() == 0, stdout.decode(errors="replace"), stderr)


async def _lines(stream: asyncio.StreamReader, on_line: Callable[[str], None]) -> str:
    lines = []
    async for line in stream:
        lines.append(line.decode(errors="replace"))
        on_line(lines[-1].strip())
    return "".join(lines)
