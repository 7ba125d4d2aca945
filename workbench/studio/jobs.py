"""Slow work, as tasks on the loop, so that the kernel and the editors stay usable."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from workbench import bridge
from workbench.studio.files import Files
from workbench.studio.tracking import Tracked, refuse_in_view

PROGRESS_SECONDS = 0.3


class Job(Tracked):
    def __init__(self, writes: bool) -> None:
        self.writes = writes
        self.busy = True
        self.line = ""
        self.fraction: float | None = None
        self.error: str | None = None
        self.revision: str | None = None
        """The one that it ended on."""
        self.stop = threading.Event()
        self.stops_itself = False
        """Set it while the work watches `stop` and returns what it has. Cancel then does not interrupt."""
        self._counted = 0.0

    def report(self, line: str) -> None:
        """From any thread."""
        if not bridge.on_loop():
            bridge.loop().call_soon_threadsafe(self.report, line)
        elif self.busy and not self.stop.is_set():
            self.line = line

    def count(self, done: int, total: int) -> None:
        """From any thread. It is shown a few times a second, however often it is called."""
        if not bridge.on_loop():
            bridge.loop().call_soon_threadsafe(self.count, done, total)
        elif self.busy and time.monotonic() - self._counted > PROGRESS_SECONDS:
            self._counted = time.monotonic()
            self.line, self.fraction = f"{done:,} of {total:,}", done / max(total, 1)


Work = Callable[[Job], Awaitable[str | None]]


class Jobs(Tracked):
    """By name. One of each name runs at a time."""

    def __init__(self, files: Files, explain: Callable[[Exception], str]) -> None:
        self._jobs: dict[str, Job] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._files = files
        self._explain = explain

    def busy(self, name: str | None = None) -> bool:
        return any(job.busy for its_name, job in self._jobs.items() if name in (None, its_name))

    @property
    def are_writing(self) -> bool:
        return any(job.busy and job.writes for job in self._jobs.values())

    def start(self, name: str, work: Work, *, writes: bool = True) -> None:
        """What `work` returns is left as its last line. Files are read again after one that `writes`."""
        refuse_in_view("start a job")
        if not self.busy(name):
            self._jobs = self._jobs | {name: (job := Job(writes))}
            self._tasks[name] = asyncio.create_task(self._run(job, work))

    async def _run(self, job: Job, work: Work) -> None:
        try:
            job.line = await work(job) or ""
        except asyncio.CancelledError:
            job.line = "Cancelled."
        except Exception as error:
            job.line, job.error = "", self._explain(error)
        if job.writes:
            self._files.disk.look_again()
            with suppress(OSError):
                self._files.follow_recordings(are_ours=True)
        job.busy, job.revision = False, self._files.revision

    def cancel(self, name: str | None = None) -> None:
        for its_name, job in self._jobs.items():
            if name in (None, its_name) and job.busy:
                job.stop.set()
                if not job.stops_itself:
                    # Soon, since a task that is cancelled before its first step never gets to say so.
                    bridge.loop().call_soon(self._tasks[its_name].cancel)

    def forget(self, name: str) -> None:
        """Drop what it said when it finished."""
        if not self.busy(name):
            self._jobs = {its_name: job for its_name, job in self._jobs.items() if its_name != name}

    def view(self) -> dict[str, Any]:
        """What a job said at its end is left out after an edit, which may have made it untrue."""
        return {
            name: {"busy": job.busy, "line": job.line, "fraction": job.fraction, "error": job.error}
            for name, job in self._jobs.items()
            if job.busy or job.revision == self._files.revision
        }
