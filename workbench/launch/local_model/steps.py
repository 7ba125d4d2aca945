"""Progress, the time limit and the need for disk space, over the steps that make a model ready."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gateway.files import file_lock
from gateway.model.errors import Error
from workbench.build.progress import Progress


class Steps:
    def __init__(self, progress: Progress, timeout: float | None) -> None:
        self.report = progress
        self._timeout, self._started = timeout, time.monotonic()

    @property
    def seconds_left(self) -> float | None:
        """Raises Error if there are none."""
        if self._timeout is None:
            return None
        if (left := self._timeout - (time.monotonic() - self._started)) <= 0:
            raise self.out_of_time()
        return left

    def check_time(self) -> None:
        _ = self.seconds_left

    def out_of_time(self) -> Error:
        return Error(
            f"The model was not ready in {self._timeout:g} s. Pass a larger timeout=, or none. "
            "A download goes on from where it stopped."
        )

    def meter(self, doing: str, total: int, done: int = 0) -> Callable[[int], None]:
        """A function to call with each number of bytes that is done. It reports each tenth of the total."""

        def advance(count: int) -> None:
            nonlocal done
            self.check_time()
            before, done = done, done + count
            if total and 10 * done // total > 10 * before // total:
                self.report(f"{doing}: {megabytes(done)} of {megabytes(total)}")

        return advance

    @contextmanager
    def alone(self, path: Path, doing: str) -> Iterator[None]:
        """Hold a lock between processes."""
        lock = file_lock(path)
        try:
            lock.acquire(blocking=False)
        except TimeoutError:
            self.report(f"Waiting for another process to {doing}")
            try:
                lock.acquire(timeout=self.seconds_left)
            except TimeoutError:
                raise self.out_of_time() from None
        try:
            yield
        finally:
            lock.release()


def megabytes(count: int) -> str:
    return f"{count / 1e6:,.0f} MB"


def require_space(folder: Path, needed: int, name: str) -> None:
    if (free := shutil.disk_usage(folder).free) < needed:
        raise Error(
            f"{name} needs {megabytes(needed)} of disk, and {folder} has {megabytes(free)} free. "
            "Make room, or set WORKBENCH_CACHE to a folder on another disk."
        )
