"""Running a build tool so that cancelling the build also ends the tool."""

import asyncio
import os
import shutil
import signal
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE

from gateway import reaper

_LONGEST_LINE = 1 << 28


@dataclass(frozen=True, slots=True)
class Finished:
    ok: bool
    stdout: str
    stderr: str


async def run(
    *command: str | Path,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    on_stderr: Callable[[str], None] = lambda line: None,
) -> Finished:
    program, *arguments = command
    process = await asyncio.create_subprocess_exec(
        # Windows would look on our PATH instead of the tool's, and only for an .exe.
        shutil.which(str(program), path=(env or {}).get("PATH")) or program,
        *arguments,
        cwd=cwd,
        env=env,
        stdin=DEVNULL,
        stdout=PIPE,
        stderr=PIPE,
        limit=_LONGEST_LINE,
        **reaper.OWN_SESSION,
    )
    try:
        assert process.stdout and process.stderr
        stdout, stderr = await asyncio.gather(process.stdout.read(), _lines(process.stderr, on_stderr))
        return Finished(await process.wait() == 0, stdout.decode(errors="replace"), stderr)
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                if sys.platform == "win32":
                    await asyncio.to_thread(reaper.end, [process.pid])
                else:  # It leads a process group of its own, so its children end with it.
                    os.killpg(process.pid, signal.SIGKILL)
            await process.wait()


async def _lines(stream: asyncio.StreamReader, on_line: Callable[[str], None]) -> str:
    lines = []
    async for line in stream:
        lines.append(line.decode(errors="replace"))
        on_line(lines[-1].strip())
    return "".join(lines)
