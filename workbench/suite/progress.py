"""Waiting for a suite from blocking code: with a progress line, and an interrupt that keeps the results."""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Coroutine
from concurrent.futures import wait
from typing import Any, TypeVar

from workbench import bridge
from workbench.suite.case_result import CaseResult

T = TypeVar("T")

_REFRESH_SECONDS = 0.5


class ProgressLine:
    def __init__(self, total: int) -> None:
        self.stop = threading.Event()
        self._total = total
        self._counts: Counter[str] = Counter(passed=0, failed=0, error=0, unlabelled=0)

    @property
    def hooks(self) -> dict[str, Any]:
        """For `run_suite`."""
        return {"on_result": self._count, "stop": self.stop}

    def _count(self, result: CaseResult) -> None:
        self._counts[result.verdict] += 1

    def follow(self, work: Coroutine[Any, Any, T]) -> T:
        """A first interrupt sets `stop`, so that the work returns what it has. A second one is raised."""
        future, line = bridge.submit(work), None
        try:
            while not future.done():
                try:
                    if not wait([future], _REFRESH_SECONDS).done:
                        line = line or _line()
                        line(str(self))
                except KeyboardInterrupt:
                    if self.stop.is_set():
                        raise
                    self.stop.set()
            return future.result()
        finally:
            future.cancel()
            if line:
                line("")

    def __str__(self) -> str:
        counts = self._counts
        filled = 20 * counts.total() // max(self._total, 1)
        bar = "\N{FULL BLOCK}" * filled + "\N{LIGHT SHADE}" * (20 - filled)
        wrong = f"{counts['failed']:,} failed, {counts['error']:,} errors"
        return f"{bar} {counts.total():,} of {self._total:,}: {wrong}"


def tell(message: object) -> None:
    """Standard output may be JSON, except in a notebook, which would show the other stream as an error."""
    print(message, file=sys.stdout if _in_kernel() else sys.stderr, flush=True)


def _in_kernel() -> bool:
    """A script that only imports a widget has ipykernel too."""
    ipython = sys.modules.get("IPython")
    return bool(ipython and hasattr(ipython.get_ipython(), "kernel"))


def _line() -> Callable[[str], object]:
    """One that each text replaces: in a notebook, on a terminal, and otherwise nowhere."""
    if _in_kernel():
        from IPython.display import display

        if handle := display({"text/plain": ""}, raw=True, display_id=True):  # type: ignore[no-untyped-call]
            return lambda text: handle.update({"text/plain": text}, raw=True)
    if sys.stderr.isatty():
        return lambda text: print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)
    return lambda text: None
