"""The gateway's hook for building a project's actions before it applies the files."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from pathlib import Path

from gateway.config import load_config
from gateway.service.reloading import Sources
from workbench import bridge
from workbench.launch.reload_pause import pause_mark, refuse_edits_since
from workbench.project.actions import Actions

log = logging.getLogger(__name__)


class ProjectSources(Sources):
    def __init__(self, config: Path) -> None:
        self._config, self._root = config, config.absolute().parent
        self._actions = Actions(self._root)
        self._applied_mark = pause_mark(self._root)

    @property
    def paused(self) -> bool:
        """The Studio has edited the files since they were last applied on request."""
        return pause_mark(self._root) != self._applied_mark

    @asynccontextmanager
    async def rebuilt(self, *, asked: bool) -> AsyncIterator[None]:
        """If an action does not build, nothing is applied: its old component is not what the files say."""
        mark = pause_mark(self._root) if asked else self._applied_mark
        evaluators = load_config(self._config).evaluators if self._config.exists() else None
        for path in (Path(each.processor.path) for each in evaluators or ()):
            if not path.exists() and not path.is_absolute() and (self._root / path).exists():
                log.warning(
                    "Processor paths resolve against the working directory. Run this in %s.", self._root
                )
            if (action := self._actions.at(str(path.absolute()))).stale:
                # On another loop, so that no part of a build holds up a call.
                await asyncio.wrap_future(bridge.submit(action.abuild(log.info)))
        refuse_edits_since(mark, self._root)
        yield
        self._applied_mark = mark

    def stale(self, component: Path) -> bool:
        return self._actions.at(str(component)).stale

    def inputs(self, component: Path) -> Iterable[Path]:
        return [self._root / "actions", *self._actions.at(str(component)).inputs()]
