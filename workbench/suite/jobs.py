"""A suite, comparison, diff or drill that is ready to start, as blocking code runs it."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from workbench.replies.recorder import Engines
from workbench.suite.progress import ProgressLine, tell

T = TypeVar("T")


@dataclass(frozen=True)
class Job(Generic[T]):
    run: Callable[..., Coroutine[Any, Any, T]]
    """It takes `engines`, and options such as `watcher`."""
    cases: int = 0

    def start(self, engines: Engines, **options: Any) -> Coroutine[Any, Any, T]:
        """Before its first request to a paid model, it says how many there will be."""
        if engines == "replay":
            return self.run(engines, **options)
        from workbench.suite.forecast import Announcer

        return self.run(engines, watcher=Announcer(self.run, engines, tell), **options)

    def follow(self, engines: Engines) -> T:
        """Blocks, with a progress line."""
        progress = ProgressLine(self.cases)
        return progress.follow(self.start(engines, **progress.hooks))
