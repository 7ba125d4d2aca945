"""Keeping a gateway true to its files: applying them, and saying how they differ from what runs."""

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gateway.config import Config
from gateway.config.settings import SETTINGS_NAME
from gateway.mcp import Forward
from gateway.model.errors import Error
from gateway.service.active_config import ActiveConfig
from gateway.service.config_files import ConfigFiles
from gateway.service.declared import declared_forwards
from gateway.service.forwards import Forwards

_READ_AT_EACH_RELOAD = {"model_timeout_ms", "argument_bytes", "history_bytes"}


@dataclass(frozen=True, slots=True)
class Reloaded:
    changed: tuple[str, ...] = ()
    """The sections that took effect."""
    needs_restart: tuple[str, ...] = ()
    """Settings that differ from those in force."""
    problems: tuple[str, ...] = ()
    """If there are any, the gateway goes on with what it had."""


class Sources:
    """The hook for whoever builds the components. By itself a gateway builds nothing."""

    @property
    def paused(self) -> bool:
        """Whether edits must wait until someone asks for them."""
        return False

    @asynccontextmanager
    async def rebuilt(self, *, asked: bool) -> AsyncIterator[None]:
        """Builds what is stale, or raises Error. The files are applied inside the block."""
        yield

    def stale(self, component: Path) -> bool:
        return False

    def inputs(self, component: Path) -> Iterable[Path]:
        """What it is built from."""
        return ()


class Reloader:
    def __init__(
        self, active: ActiveConfig, discovery: Forwards, from_flags: Sequence[Forward], sources: Sources
    ) -> None:
        self.sources = sources
        self._active, self._discovery, self._from_flags = active, discovery, from_flags
        self._started_with = active.files

    def _read(self, force: bool = False) -> ConfigFiles:
        return ConfigFiles.read(self._started_with.path, self._started_with.base, force)

    async def apply(self, force: bool, asked: bool) -> Reloaded:
        """Raises Error, with nothing changed."""
        async with self.sources.rebuilt(asked=asked):
            files = self._read(force)
            declared = declared_forwards(files.config, files.settings, self._from_flags)
            sections = self._changed_sections(files)
            revised = await self._active.reload(files)
            # Declaring again would undo what the management API has done since.
            if "forwards" in sections or "namespaces" in sections:
                await self._discovery.declare(declared, files.config.namespaces)
                await self._discovery.settle()
        return Reloaded((*revised, *sections), self._needing_restart(files))

    def drift(self) -> list[str]:
        """One sentence for each way in which the gateway is not what the files say."""
        try:
            files = self._read()
            if problems := files.config.problems:
                return [f"The files are invalid: {problem}" for problem in problems]
            found = list(self._evaluator_differences(files))
            running, written = self._active.snapshot.policy, files.config.action_policy
            if (running and running.dump()) != (written and written.dump()):
                found.append("The action policy differs.")
            found += (f"The section '{section}' differs." for section in self._changed_sections(files))
        except (Error, OSError) as error:
            return [f"The files are invalid: {line}" for line in str(error).splitlines()]
        if files.settings.model_dump() != self._active.files.settings.model_dump():
            found.append(f"{SETTINGS_NAME} differs.")
        return found + [f"{key} needs a new launch." for key in self._needing_restart(self._active.files)]

    def watched(self) -> Iterator[Path]:
        config = self._started_with.path
        yield from (config, config.with_name(SETTINGS_NAME))
        with suppress(Error, OSError):
            files = self._read()
            if files.settings.mcp_servers:
                yield Path(files.settings.mcp_servers)
            for evaluator in files.config.evaluators or ():
                yield (component := files.base / evaluator.processor.path)
                yield from self.sources.inputs(component)

    def _changed_sections(self, files: ConfigFiles) -> list[str]:
        old: Config = self._active.files.config
        sections = ("governance", "connections", "audit", "namespaces")
        changed = [name for name in sections if getattr(old, name) != getattr(files.config, name)]
        declared = declared_forwards(files.config, files.settings, self._from_flags)
        return changed if declared == self._discovery.declared else [*changed, "forwards"]

    def _evaluator_differences(self, files: ConfigFiles) -> Iterator[str]:
        running = {evaluator.name: evaluator for evaluator in self._active.snapshot.evaluators}
        written = {definition.name: definition for definition in files.config.evaluators or ()}
        yield from (
            f"Evaluator '{name}' runs, and is not in the files." for name in running if name not in written
        )
        for name, definition in written.items():
            if name not in running:
                yield f"Evaluator '{name}' is not deployed."
                continue
            if keys := _changed_keys(running[name].definition.dump(), definition.dump()):
                yield f"Evaluator '{name}' differs in {', '.join(keys)}."
            path = definition.processor.path
            if self.sources.stale(files.base / path) or files.component(path) != running[name].component.wasm:
                yield f"Evaluator '{name}' runs another version of its action, {path}."
        if running.keys() == written.keys() and list(running) != list(written):
            yield "The evaluators are in another order."

    def _needing_restart(self, files: ConfigFiles) -> tuple[str, ...]:
        def fixed(files: ConfigFiles) -> dict[str, Any]:
            limits = files.settings.limits.model_dump(exclude=_READ_AT_EACH_RELOAD)
            return {
                **{f"limits.{key}": value for key, value in limits.items()},
                "forward_headers": files.settings.forward_headers,
                "audit.max_records": files.config.audit.overridden().max_records,
            }

        before = fixed(self._started_with)
        return tuple(key for key, value in fixed(files).items() if value != before[key])


def _changed_keys(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> list[str]:
    """Dotted, two levels deep."""
    keys = []
    for key in new | old:
        if not prefix and isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
            keys += _changed_keys(old[key], new[key], f"{key}.")
        elif old.get(key) != new.get(key):
            keys.append(prefix + key)
    return keys
