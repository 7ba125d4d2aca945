"""Slow work, each piece on a thread of its own, so that the kernel and the editors stay usable."""

import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError, Future
from typing import Any, TypeVar

from workbench import bridge

T = TypeVar("T")


class Job:
    def __init__(self, changed: Callable[[], None]) -> None:
        self.busy = True
        self.line = ""
        self.fraction: float | None = None
        self.error: str | None = None
        self.stop = threading.Event()
        self._changed = changed
        self._awaited: Future[Any] | None = None

    def report(self, line: str) -> None:
        if not self.stop.is_set():  # Cancelled work may still report a line.
            self.line = line
            self._changed()

    def count(self, done: int, total: int) -> None:
        """Shown at the next refresh, however often it is called."""
        self.line, self.fraction = f"{done:,} of {total:,}", done / max(total, 1)

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """`bridge.wait`, which `cancel` interrupts."""
        future = bridge.submit(work)
        self._awaited = future
        if self.stop.is_set():
            future.cancel()
        return future.result()

    def cancel(self) -> None:
        self.stop.set()
        if self._awaited:
            self._awaited.cancel()


class Jobs:
    """By name. One of each name runs at a time."""

    def __init__(self, changed: Callable[[], None], explain: Callable[[Exception], str]) -> None:
        self._jobs: dict[str, Job] = {}
        self._changed = changed
        self._explain = explain

    def busy(self, name: str | None = None) -> bool:
        return any(job.busy for its_name, job in self._jobs.copy().items() if name in (None, its_name))

    def start(self, name: str, work: Callable[[Job], str | None]) -> None:
        """What `work` returns is left as the job's last line."""
        if self.busy(name):
            return
        job = self._jobs[name] = Job(self._changed)

        def run() -> None:
            try:
                job.line = work(job) or ""
            except CancelledError:
                job.line = "Cancelled."
            except Exception as error:
                job.line, job.error = "", self._explain(error)
            job.busy = False
            self._changed()

        threading.Thread(target=run, name=f"studio-{name}", daemon=True).start()

    def cancel(self, name: str | None = None) -> None:
        for its_name, job in self._jobs.copy().items():
            if name in (None, its_name):
                job.cancel()

    def forget(self, *names: str) -> None:
        """Drop what these said when they finished, which an edit has made untrue."""
        for name in names:
            if not self.busy(name):
                self._jobs.pop(name, None)

    def view(self) -> dict[str, Any]:
        return {
            name: {"busy": job.busy, "line": job.line, "fraction": job.fraction, "error": job.error}
            for name, job in self._jobs.copy().items()
        }
