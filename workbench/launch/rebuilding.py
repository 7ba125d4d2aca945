"""The gateway's hook for building a project's actions, and starting its OPA, before it applies the files."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from pathlib import Path

from gateway.config import load_config
from gateway.rego import Rego
from gateway.service import Service
from gateway.service.config_files import find_component
from gateway.service.reloading import Sources
from workbench import bridge
from workbench.launch.kept_sources import keep_source
from workbench.launch.reload_pause import pause_mark, refuse_edits_since
from workbench.project.actions import Action, Actions
from workbench.replies.local_opa import LocalOpa

log = logging.getLogger(__name__)


class ProjectSources(Sources):
    def __init__(self, config: Path, opa: LocalOpa, *, for_notebook: bool) -> None:
        """Outside a notebook, a superseded component stays until `mend` is called, and no source is kept."""
        self._opa, self._mends, self._keeps_sources = opa, for_notebook, for_notebook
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
        for path in (each.processor.path for each in evaluators or ()):
            action = self._actions.at(path)
            if not action.folder:  # One that the project has the source of is built, whatever lies elsewhere.
                action = self._actions.at(str(find_component(path, self._root, Path.cwd())))
            if self._is_stale(action):
                # On another loop, so that no part of a build holds up a call.
                await asyncio.wrap_future(bridge.submit(action.abuild(log.info)))
            if self._keeps_sources:
                await asyncio.to_thread(keep_source, action)
        refuse_edits_since(mark, self._root)
        yield
        self._applied_mark = mark

    async def prepare(self, rego: Rego) -> None:
        await self._opa.prepare(rego)

    def stale(self, component: Path) -> bool:
        return self._is_stale(self._actions.at(str(component)))

    def _is_stale(self, action: Action) -> bool:
        return action.stale and (self._mends or not action.superseded)

    async def mend(self, service: Service) -> None:
        """A new component counts as an edit, which replaces a hot update. An upgrade must not do that."""
        files, evaluators = service.active.files, service.config.evaluators or ()
        actions = (self._actions.at(str(files.component_path(each.processor.path))) for each in evaluators)
        old = next((action for action in actions if action.superseded), None)
        runs_the_files = old is not None and not service.reloader.file_drift()
        self._mends = True
        if runs_the_files:
            await service.reload()
        elif old:
            log.warning(
                "%s is from an earlier release, and stays because a hot update is in force. "
                "Put that update in the files, run `workbench build`, and restart.",
                old.component,
            )

    def inputs(self, component: Path) -> Iterable[Path]:
        return [self._root / "actions", *self._actions.at(str(component)).inputs()]
