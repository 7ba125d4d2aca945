"""Noticing that a server has changed what it tells a model, and accepting such a change.

What a server last offered is in the shared registry. The process that writes a change there puts its audit
events beside it, in the same write. So a change is reported by one process, and a crash cannot lose it.
"""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from gateway.config.tools_file import CATALOG_NAME, read_tools
from gateway.mcp import Discovery
from gateway.model.definitions import (
    Change,
    Definition,
    Definitions,
    Subject,
    changes_between,
)
from gateway.model.errors import Error
from gateway.model.pins import Pins
from gateway.pipeline.pins import withholds
from gateway.service.active_config import ActiveConfig
from gateway.service.auditing import Auditing
from gateway.state import Conflict, State, Unavailable
from gateway.state.registry import Registration, Registry, Report
from gateway.state.registry_changes import RegistryChanges

log = logging.getLogger(__name__)

HOW_TO_SEE = "`workbench tools changes` shows what differs, and how to accept it."
ABANDONED_SECONDS = 60
"""After this long, the process that was to store a report is taken to have died."""
MOST_REPORTS = 20


class Overtaken(Exception):
    """Another process has stored other definitions since this listing began, and they may be the newer."""


class DefinitionChanges:
    def __init__(self, state: State, active: ActiveConfig, audit: Auditing) -> None:
        self._registry, self._active, self._audit = state.registry, active, audit
        self._own_reports: dict[str, bool] = {}
        """Whether each is on the audit trail yet."""
        self._reporting = asyncio.Lock()
        self._changes = RegistryChanges(state.registry, self._make_room_for_reports)

    def seen(self, name: str) -> Definitions | None:
        stored = self._registry.value.forwards.get(name)
        return stored.seen if stored else None

    async def store(
        self, name: str, found: Discovery, began_at: Definitions | None, is_wanted: Callable[[Registry], bool]
    ) -> None:
        """Put what a forward offers in the registry. `began_at` is what `seen` gave before it was asked.

        Raises Overtaken and Unavailable.
        """
        report_id = secrets.token_hex(8)

        def change(registry: Registry) -> Registry:
            if not is_wanted(registry):
                return registry
            old = registry.forwards[name]
            registry = registry.discovering(name, found.entries, found.server_info)
            new = registry.forwards[name]
            if not (changes := self._news(old, new)):
                return registry
            if old.seen is not None:
                if began_at is None or _differ(began_at, old.seen):
                    raise Overtaken
                registry = registry.awaiting(name, self._unaccepted(old), changes)
            if len(self._registry.value.reports) >= MOST_REPORTS:
                raise Unavailable("Earlier changes to definitions are yet to be audited.")
            events = self._audit.auditor.definitions(changes, self.is_held)
            return replace(
                registry, reports={**registry.reports, report_id: Report(time.time(), name, events)}
            )

        try:
            await self._changes.make(change)
        finally:
            if report_id in self._registry.value.reports:
                self._own_reports[report_id] = False

    async def _make_room_for_reports(self) -> None:
        if len(self._registry.value.reports) >= MOST_REPORTS:
            await self.report()

    def is_as_seen(self, name: str, found: Discovery) -> bool:
        if (seen := self.seen(name)) is None:
            return False
        new = self._registry.value.discovering(name, found.entries, found.server_info).forwards[name]
        return not _differ(seen, new.seen or {})

    def _news(self, old: Registration, new: Registration) -> list[Change]:
        """A server that is seen for the first time can differ only from the pins."""
        if old.seen is not None:
            return list(changes_between(new.name, new.namespace, old.seen, new.seen or {}))
        if not (pins := self._active.snapshot.pins):
            return []
        return [
            each for each in pins.changes(new.tools, {new.name: new.namespace}) if each.forward == new.name
        ]

    async def report(self) -> None:
        """Audit and log the changes that this process stored, or one that died. Raises Unavailable."""
        async with self._reporting:
            for report_id, report in self._registry.value.reports.items():
                if report_id not in self._own_reports and report.time + ABANDONED_SECONDS < time.time():
                    await self._take_over(report_id, report)
            own = dict(self._own_reports)
            for report_id, is_audited in own.items():
                if not is_audited and (due := self._registry.value.reports.get(report_id)):
                    await self._audit.definitions_changed(due.forward, due.events)
                    self._own_reports[report_id] = True
                    for event in due.events:
                        log.warning("%s\n%s", event["explanation"], event["attributes"]["diff"])
            if own:
                await self._registry.update(lambda registry: registry.reported(own))
            for report_id in own:
                del self._own_reports[report_id]

    async def _take_over(self, report_id: str, abandoned: Report) -> None:
        own = abandoned._replace(time=time.time())

        def change(registry: Registry) -> Registry:
            if registry.reports.get(report_id) != abandoned:
                return registry
            return replace(registry, reports={**registry.reports, report_id: own})

        if (await self._registry.update(change)).reports.get(report_id) == own:
            self._own_reports[report_id] = False

    def pending(self) -> list[Change]:
        """What nobody has accepted. Pinned tools are compared with their pins, and the rest with the past."""
        registry, pins = self._registry.value, self._active.snapshot.pins
        changes = list(_against(pins, registry)) if pins else []
        for stored in registry.forwards.values():
            for subject, before in self._unaccepted(stored).items():
                if not (pins and subject.kind == "tool"):
                    after = (stored.seen or {}).get(subject)
                    changes.append(Change(stored.name, stored.namespace, subject, before, after))
        return changes

    def _unaccepted(self, stored: Registration) -> Mapping[Subject, Definition | None]:
        """Renewing tools.json accepts a server's tools too."""
        if any(subject.kind == "tool" for subject in stored.unaccepted):
            with suppress(Error, OSError):
                written = read_tools(self._active.files.path.absolute().parent)
                servers = {stored.name: stored.namespace}
                if written is not None and not any(Pins.of(written).changes(stored.tools, servers)):
                    return {key: each for key, each in stored.unaccepted.items() if key.kind != "tool"}
        return stored.unaccepted

    def is_held(self, change: Change) -> bool:
        """Whether clients are kept from what the server offers now."""
        snapshot = self._active.snapshot
        if not (snapshot.pins and change.after and withholds(snapshot, change.namespace)):
            return False
        if change.subject.kind == "tool":
            return not snapshot.pins.allows(change.forward, change.namespace, change.after)
        return change.subject.kind == "instructions"

    def drift(self) -> Iterator[str]:
        changes = self.pending()
        yield from (f"{each.summary}{' It is held.' if self.is_held(each) else ''}" for each in changes)
        if changes:
            yield HOW_TO_SEE

    def warn_of_held(self) -> None:
        if count := sum(each.subject.kind == "tool" and self.is_held(each) for each in self.pending()):
            log.warning(
                "Tools that are held, because they differ from %s: %d. %s", CATALOG_NAME, count, HOW_TO_SEE
            )

    async def accept(self, ids: Collection[str]) -> tuple[list[Change], int | None]:
        """All of them or none. Gives the changes, and the revision of the new pins if there is one."""
        await self._active.install()
        pending = {each.id: each for each in self.pending()}
        if unknown := [each for each in ids if each not in pending]:
            raise Conflict(
                f"no change has the id {unknown[0]}, so nothing was accepted. It was accepted already, or "
                "the server has changed again. Look at the changes again."
            )
        changes, revision = [pending[each] for each in dict.fromkeys(ids)], None
        if self._active.snapshot.pins and (
            tools := [each for each in changes if each.subject.kind == "tool"]
        ):
            revision = await self._active.repin(lambda pins: pins.accepting(tools))
        await self._registry.update(lambda registry: registry.accepting(changes))
        return changes, revision


def _differ(one: Definitions, other: Definitions) -> bool:
    return any(changes_between("", "", one, other))


def _against(pins: Pins, registry: Registry) -> Iterator[Change]:
    forwards = registry.forwards.values()
    return pins.changes(
        (tool for each in forwards for tool in each.tools),
        {each.name: each.namespace for each in forwards if each.seen is not None},
        awaited={each.namespace for each in forwards if each.seen is None},
    )
