"""Keeping a running gateway true to its files: rebuilding, reloading, and saying where they differ."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from gateway.config import Config, load_config, load_settings
from gateway.config.settings import SETTINGS_NAME
from gateway.model.errors import Error
from gateway.service import Reloaded, Service
from workbench import bridge
from workbench.build.hashing import file_hash
from workbench.build.record import Record
from workbench.launch.hold import hold_mark, refuse_edits_since
from workbench.project.actions import Action, Actions

log = logging.getLogger(__name__)

POLL_SECONDS = 0.1


class Edits:
    def __init__(self, config: Path) -> None:
        self._config = config
        self._root = config.absolute().parent
        self._seen: dict[Path, object] = {}
        self._turn = asyncio.Lock()
        self._deployed_mark = hold_mark(self._root)

    @property
    def held(self) -> bool:
        """The Studio has edited the files since they were last applied on request."""
        return hold_mark(self._root) != self._deployed_mark

    async def build(self) -> None:
        """Rebuild the stale actions that evaluators name. Raises Error."""
        self._seen = {path: _stamp(path) for path in self._watched()}
        if not self._config.exists():
            return
        config = load_config(self._config)
        paths = [Path(each.processor.path) for each in config.evaluators or ()]
        if any(not path.exists() and (self._root / path).exists() for path in paths):
            log.warning("Processor paths resolve against the working directory. Run this in %s.", self._root)
        for action in self._actions(config):
            if action.stale:
                # On another loop, so that no part of a build holds up a call.
                await asyncio.wrap_future(bridge.submit(action.abuild(log.info)))

    async def apply(self, service: Service, *, force: bool = False, asked: bool = True) -> Reloaded:
        """If an action does not build, nothing is applied: its old component is not what the files say."""
        async with self._turn:
            mark = hold_mark(self._root) if asked else self._deployed_mark
            try:
                await self.build()
                settings = load_settings(self._root)
                refuse_edits_since(mark, self._root)
            except (Error, OSError) as error:
                problems = service.redactor.text(str(error))
                log.error("The edit was not applied.\n%s", problems)
                service.last_reload = Reloaded(problems=tuple(problems.splitlines()))
                return service.last_reload
            reloaded = await service.reload(settings, force=force)
            if not reloaded.problems:
                self._deployed_mark = mark
            return reloaded

    async def follow(self, service: Service) -> None:
        """Apply each edit once the files have come to rest, until cancelled."""
        before = self._seen
        while True:
            await asyncio.sleep(POLL_SECONDS)
            now = {path: _stamp(path) for path in self._seen}
            if now == before != self._seen and not self.held:
                try:
                    await self.apply(service, asked=False)
                except Exception:
                    log.exception("The edit was not applied.")
            before = now

    def differences(self, service: Service) -> list[str]:
        """One sentence for each way in which the gateway is not what the files say."""
        try:
            config = load_config(self._config)
            if config.problems:
                return [f"The files are invalid: {problem}" for problem in config.problems]
            found = [*self._evaluator_differences(service, config), *_other_differences(service, config)]
            if load_settings(self._root).model_dump() != service.settings.model_dump():
                found.append(f"{SETTINGS_NAME} differs.")
        except (Error, OSError) as error:
            return [f"The files are invalid: {line}" for line in str(error).splitlines()]
        return found + [f"{key} needs a new launch." for key in service.last_reload.needs_restart]

    def _evaluator_differences(self, service: Service, config: Config) -> Iterator[str]:
        running = {evaluator.name: evaluator for evaluator in service.snapshot.evaluators}
        written = {definition.name: definition for definition in config.evaluators or ()}
        yield from (
            f"Evaluator '{name}' runs, and is not in the files." for name in running if name not in written
        )
        for (name, definition), action in zip(written.items(), self._actions(config), strict=True):
            if name not in running:
                yield f"Evaluator '{name}' is not deployed."
                continue
            if keys := _changed(running[name].definition.dump(), definition.dump()):
                yield f"Evaluator '{name}' differs in {', '.join(keys)}."
            if action.stale or file_hash(action.component) != running[name].component.sha256:
                yield f"Evaluator '{name}' runs another version of its action, {action.name}."
        if running.keys() == written.keys() and list(running) != list(written):
            yield "The evaluators are in another order."

    def _actions(self, config: Config) -> list[Action]:
        actions = Actions(self._root)
        return [actions.at(str(Path(each.processor.path).absolute())) for each in config.evaluators or ()]

    def _watched(self) -> Iterator[Path]:
        """Folders too, which change when a file is added."""
        yield from (self._config, self._root / SETTINGS_NAME, self._root / "actions")
        with suppress(Error, OSError):
            if servers := load_settings(self._root).mcp_servers:
                yield Path(servers)
            actions = self._actions(load_config(self._config))
            yield from (path for action in actions for path in (action.component, action.folder) if path)
            for action in actions:
                if source := action.source:
                    yield from (path for file in source.files() for path in (file, file.parent))
                    if record := Record.beside(action.component):
                        yield from (source.root / name for name in record.imports)


def _other_differences(service: Service, config: Config) -> Iterator[str]:
    running, written = service.snapshot.policy, config.action_policy
    if (running and running.dump()) != (written and written.dump()):
        yield "The action policy differs."
    for section in ("governance", "connections", "forwards", "namespaces", "audit"):
        if getattr(service.config, section) != getattr(config, section):
            yield f"The section '{section}' differs."


def _changed(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> list[str]:
    """Dotted keys, two levels deep."""
    keys = []
    for key in new | old:
        if not prefix and isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
            keys += _changed(old[key], new[key], f"{key}.")
        elif old.get(key) != new.get(key):
            keys.append(prefix + key)
    return keys


def _stamp(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
