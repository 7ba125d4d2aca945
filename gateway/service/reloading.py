"""Keeping a gateway true to its files: applying them, and saying how they differ from what runs."""

import hashlib
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from ctypes import c_bool
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gateway.config import load_config
from gateway.config.settings import SETTINGS_NAME
from gateway.config.tools_file import CATALOG_NAME
from gateway.gate import LIMITS, SETTINGS
from gateway.mcp import Forward
from gateway.model.errors import Error, InvalidInput, Problem
from gateway.rego import FOLDER, Rego, rego_paths
from gateway.service.active_config import ActiveConfig
from gateway.service.config_files import ConfigFiles
from gateway.service.declared import declared_forwards
from gateway.service.forwards import Forwards

NO_CALLER_LEFT = (
    f"The last caller was removed, so every client is refused. Declare a caller in {SETTINGS_NAME}. "
    "To let in clients without a key instead, restart the gateway."
)


@dataclass(frozen=True, slots=True)
class Reloaded:
    changed: tuple[str, ...] = ()
    """The sections that took effect."""
    needs_restart: tuple[str, ...] = ()
    """Settings that differ from those in force."""
    problems: tuple[str, ...] = ()
    """If there are any, the gateway goes on with what it had."""

    @property
    def declares_servers(self) -> bool:
        return "forwards" in self.changed or "namespaces" in self.changed


class Sources:
    """The hook for whoever builds the components and starts OPA. By itself a gateway does neither."""

    @property
    def paused(self) -> bool:
        """Whether edits must wait until someone asks for them."""
        return False

    @asynccontextmanager
    async def rebuilt(self, *, asked: bool) -> AsyncIterator[None]:
        """Builds what is stale, or raises Error. The files are applied inside the block."""
        yield

    async def prepare(self, rego: Rego) -> None:
        """Makes it ready for the outbound seam to ask, or raises InvalidInput."""
        raise InvalidInput([Problem("nothing here starts OPA for it. Use `workbench serve`.", FOLDER)])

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
        self.had_callers = c_bool(active.files.settings.declares_callers)
        """Then nobody is let in without a key until a restart: half a file looks like one with no callers."""

    def share_with_workers(self, had_callers: c_bool) -> None:
        if self.had_callers:
            had_callers.value = True
        self.had_callers = had_callers

    @property
    def refuses_everyone(self) -> bool:
        return self.had_callers.value and not self._active.files.settings.declares_callers

    def _read(self, force: bool = False) -> ConfigFiles:
        return ConfigFiles.read(self._started_with.path, self._started_with.base, force)

    async def apply(self, force: bool, asked: bool) -> Reloaded:
        """Raises Error, with nothing changed."""
        async with self.sources.rebuilt(asked=asked):
            files = self._read(force)
            if not asked:
                self._refuse_unfinished_saves(files)
            declared = declared_forwards(files.config, files.settings, files.root, self._from_flags)
            sections = self._changed_sections(files)
            revised = await self._active.reload(files)
            if files.settings.declares_callers:
                self.had_callers.value = True
            reloaded = Reloaded(tuple(dict.fromkeys((*revised, *sections))), self._needing_restart(files))
            # Declaring again would undo what the management API has done since.
            if reloaded.declares_servers:
                await self._discovery.declare(declared, files.config.namespaces)
            elif "pins" in revised:
                self._discovery.definitions.warn_of_held()
        return reloaded

    def _refuse_unfinished_saves(self, files: ConfigFiles) -> None:
        """Many programs empty a file before they write it, and an empty one is valid."""
        emptied = [name for name in files.empty - self._active.files.empty if (files.root / name).exists()]
        if emptied:
            why = "it is empty, as during a save. If it is to hold nothing, put a comment in it."
            raise InvalidInput(Problem(why, name) for name in sorted(emptied))

    def drift(self) -> list[str]:
        """How the gateway differs from its files, and its servers from what was accepted of them."""
        return [*self.file_drift(), *self._discovery.definitions.drift()]

    def file_drift(self) -> list[str]:
        """One sentence for each way in which the gateway is not what the files say."""
        try:
            files = self._read()
            self._refuse_unfinished_saves(files)
            if problems := files.config.problems:
                return [f"The files are invalid: {problem}" for problem in problems]
            written = files.gate(self._component_hashes(files))
            found = list(self._active.gate.differences(written))
            found += (f"The section '{section}' differs." for section in self._changed_sections(files))
        except (Error, OSError) as error:
            return [f"The files are invalid: {line}" for line in str(error).splitlines()]
        in_gate: dict[str, Any] = dict.fromkeys(SETTINGS, True) | {"limits": set(LIMITS)}
        if files.settings.model_dump(exclude=in_gate) != self._active.files.settings.model_dump(
            exclude=in_gate
        ):
            found.append(f"{SETTINGS_NAME} differs.")
        found += (f"{key} needs a new launch." for key in self._needing_restart(self._active.files))
        if self.refuses_everyone and not files.settings.declares_callers:
            found.append(NO_CALLER_LEFT)
        return list(dict.fromkeys(found))

    def _component_hashes(self, files: ConfigFiles) -> dict[str, str]:
        """None for a component that is missing, or that its source has outgrown."""
        paths = {definition.processor.path for definition in files.config.evaluators or ()}
        built = (
            path
            for path in paths
            if files.component_path(path).is_file() and not self.sources.stale(files.component_path(path))
        )
        return {path: hashlib.sha256(files.component(path)).hexdigest() for path in built}

    def watched(self) -> Iterator[Path]:
        config = self._started_with.path
        yield from (config, config.with_name(SETTINGS_NAME), config.with_name(CATALOG_NAME))
        with suppress(Error, OSError):
            written = load_config(config)
            yield from rego_paths(config.absolute().parent, written)
            files = self._read()
            if files.settings.mcp_servers:
                yield Path(files.settings.mcp_servers)
            for evaluator in files.config.evaluators or ():
                yield (component := files.component_path(evaluator.processor.path))
                yield from self.sources.inputs(component)

    def _changed_sections(self, files: ConfigFiles) -> list[str]:
        """Those outside the gate. Of a connection, that is its credential."""
        old = self._active.files.config
        changed = [
            name for name in ("audit", "namespaces") if getattr(old, name) != getattr(files.config, name)
        ]
        was = self._active.files.settings
        if (was.callers, was.oidc) != (files.settings.callers, files.settings.oidc):
            changed.append("callers")
        if was.refusals != files.settings.refusals:
            changed.append("refusals")
        in_use = {each.label: each.credentials for each in self._active.snapshot.connections}
        written = files.config.connections
        if any(in_use.get(each.label, each.credentials) != each.credentials for each in written):
            changed.append("connections")
        declared = declared_forwards(files.config, files.settings, files.root, self._from_flags)
        return (
            changed
            if list(declared.items()) == list(self._discovery.declared.items())
            else [*changed, "forwards"]
        )

    def _needing_restart(self, files: ConfigFiles) -> tuple[str, ...]:
        def fixed(files: ConfigFiles) -> dict[str, Any]:
            limits = files.settings.limits.model_dump(exclude=set(LIMITS))
            return {
                **{f"limits.{key}": value for key, value in limits.items()},
                "forward_headers": files.settings.forward_headers,
                **{f"audit.{key}": value for key, value in files.settings.audit.model_dump().items()},
                "telemetry": files.settings.telemetry,
                "audit.max_records": files.config.audit.overridden().max_records,
            }

        before = fixed(self._started_with)
        return tuple(key for key, value in fixed(files).items() if value != before[key])
