"""Keeping the registry true to the upstream servers: discovery, health and re-probes.

What a forward offers is shared between replicas. Whether it can be reached is each replica's own finding.
"""

import asyncio
import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

from gateway.config import Settings
from gateway.config.servers import NamespaceDefinition
from gateway.mcp import Discovery, Forward, UpstreamError, Upstreams
from gateway.mcp.protocol import LISTS
from gateway.model.catalog import Entry
from gateway.service.definitions import DefinitionChanges, Overtaken
from gateway.state import Conflict, State, Unavailable
from gateway.state.registry import Registration, Registry

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 5.0
"""How long a silent forward holds up those declared after it, and a start if its tools are stored."""
RELIST_SECONDS = 300
"""Between listings of a forward that is up, if the health check is off. It may change without saying so."""
_GATHER_SECONDS = 0.5
"""How long a first listing waits for the others, to be stored in one write with them."""
_FIRST_RETRY_SECONDS = 0.25
_REST_SECONDS = 0.05


class _Watch:
    """One forward, and the task that probes it when asked, often while it is down, and at intervals."""

    def __init__(self, forward: Forward) -> None:
        self.forward = forward
        self.problem: str | None = None
        self.found: Discovery | None = None
        """What this process last stored."""
        self.is_silent = False
        """Its last routine listing failed."""
        self.unsaved: Unavailable | None = None
        self.asked = asyncio.Event()
        self.next_round = self.first_round = asyncio.Event()
        self.has_listed = False
        self.in_line = asyncio.Event()
        """Set once no forward that was declared after it can be stored before it."""
        self.task: asyncio.Task[None]

    def ask(self) -> asyncio.Event:
        """The event is set when a probe that began after this call has ended."""
        self.asked.set()
        return self.next_round


class Forwards:
    def __init__(self, state: State, settings: Settings, definitions: DefinitionChanges) -> None:
        self.definitions = definitions
        self.upstreams = Upstreams(settings, self.rediscover)
        self.known: dict[str, Forward] = {}
        """Replaced, never changed in place."""
        self._registry = state.registry
        self._longest_retry = settings.limits.healthcheck_seconds
        self.declared: Mapping[str, Forward] = {}
        self._begun = asyncio.Event()
        self._followed: Registry | None = None
        self._watches: dict[str, _Watch] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._gathering: asyncio.Task[None] | None = None

    def available(self, name: str) -> Forward | None:
        watch = self._watches.get(name)
        return watch.forward if watch and watch.problem is None else None

    def available_in(self, namespace: str) -> list[Forward]:
        return [
            each for each in self.known.values() if each.namespace == namespace and self.available(each.name)
        ]

    def problem(self, name: str) -> str | None:
        if name not in self._watches:
            return "Another replica's files declare it, and this one's do not."
        undiscovered = self._registry.value.forward(name).server_info is None
        return self._watches[name].problem or ("It has not answered yet." if undiscovered else None)

    def warning(self, name: str) -> str | None:
        watch = self._watches.get(name)
        return _warning(watch.found) if watch and watch.found and not watch.problem else None

    def warm_up(self, declared: Mapping[str, Forward]) -> None:
        """Begin to connect, and store nothing: a gateway that fails to start must leave the state alone."""
        self.declared = declared
        for forward in declared.values():
            self._begin(forward)

    async def declare(self, declared: Mapping[str, Forward], namespaces: list[NamespaceDefinition]) -> None:
        forwards = [_registration(forward, declared=True) for forward in declared.values()]
        named = [each.dump() for each in namespaces]
        await self._registry.update(lambda old: old.declaring(forwards).with_namespaces(*named))
        self._begun.set()
        self.declared, self._followed = declared, None
        self.follow()

    async def settle(self) -> None:
        """Wait for first discoveries, so that no client's first list lacks a server's tools.

        A silent HTTP server is left behind only if what it last offered is stored, and so is served.
        """
        watches = dict(self._watches)
        await _wait(watch.first_round for watch in watches.values())
        for name, watch in watches.items():
            stored = self._registry.value.forwards.get(name)
            is_served = stored and stored.server_info is not None
            if watch.forward.command or watch.has_listed or not is_served:
                if not (watch.has_listed or watch.first_round.is_set()):
                    log.info("Waiting for the forward %s to list what it offers.", name)
                await watch.first_round.wait()
        self.definitions.warn_of_held()

    async def add(self, forward: Forward, *, replacing: bool) -> None:
        def change(registry: Registry) -> Registry:
            self._refuse_command(forward.name)
            if forward.name in registry.forwards and not replacing:
                raise Conflict(f"forward already exists: {forward.name}")
            return registry.with_forward(_registration(forward, declared=False))

        await self._registry.update(change)
        await self.refresh(forward.name)

    async def remove(self, name: str, labels: Mapping[str, str]) -> None:
        def change(registry: Registry) -> Registry:
            self._refuse_command(name)
            if not labels.items() <= registry.forward(name).labels.items():
                raise Conflict(f"forward {name} does not have these labels")
            return registry.without_forward(name)

        await self._registry.update(change)

    def _refuse_command(self, name: str) -> None:
        if name in self.declared and self.declared[name].command:
            raise Conflict(f"forward {name} is a command; change it in the gateway's settings or flags")

    async def refresh(self, name: str) -> None:
        self._registry.value.forward(name)
        if watch := self._watches.get(name):
            await watch.ask().wait()
            if watch.unsaved:
                raise watch.unsaved

    def rediscover(self, name: str) -> None:
        if watch := self._watches.get(name):
            watch.ask()

    def report_unreachable(self, name: str) -> None:
        # With re-probes off, a forward that was marked down would stay so.
        if self._longest_retry:
            self.rediscover(name)

    def follow(self) -> None:
        """Watch the forwards that the registry holds now, and no others."""
        if (registry := self._registry.value) is self._followed or not self._begun.is_set():
            return
        self._followed = registry
        known = {
            name: forward for name, each in registry.forwards.items() if (forward := self._resolve(each))
        }
        for name, watch in list(self._watches.items()):
            if known.get(name) != watch.forward:
                del self._watches[name]
                watch.task.cancel()
                watch.next_round.set()
                watch.in_line.set()
                if name not in known:
                    self._keep(asyncio.create_task(self.upstreams.drop(name)))
        for name, forward in known.items():
            if name not in self._watches:
                self._begin(forward)
        if list(known.items()) != list(self.known.items()):  # The order says who gets a name.
            self.known = known

    def _resolve(self, stored: Registration) -> Forward | None:
        if stored.declared:
            return self.declared.get(stored.name)
        return Forward(stored.name, stored.namespace, stored.address, labels=stored.labels)

    def _begin(self, forward: Forward) -> None:
        earlier = [each for each in self._watches.values() if each.forward.namespace == forward.namespace]
        watch = self._watches[forward.name] = _Watch(forward)
        watch.ask()
        watch.task = asyncio.create_task(self._keep_probing(watch, [each.in_line for each in earlier]))
        self._keep(watch.task)

    def _keep(self, task: asyncio.Task[None]) -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _keep_probing(self, watch: _Watch, earlier: list[asyncio.Event]) -> None:
        delay = 0.0
        while not watch.task.cancelling():  # Before Python 3.12, `wait_for` can swallow a cancellation.
            is_up = not (watch.problem or watch.unsaved)
            with suppress(TimeoutError):
                async with asyncio.timeout(
                    (self._longest_retry or RELIST_SECONDS) if is_up else delay or None
                ):
                    await watch.asked.wait()
            is_routine = is_up and not watch.asked.is_set()
            watch.asked.clear()
            this_round, watch.next_round = watch.next_round, asyncio.Event()
            try:
                await self._probe(watch, earlier, is_routine)
            finally:
                this_round.set()
                watch.in_line.set()
            longest = 5 if watch.unsaved else self._longest_retry if watch.problem else 0
            delay = min(2 * delay or _FIRST_RETRY_SECONDS, longest)
            await asyncio.sleep(_REST_SECONDS)  # A server may announce changes without end.

    async def _probe(self, watch: _Watch, earlier: list[asyncio.Event], is_routine: bool) -> None:
        forward, problem, watch.unsaved = watch.forward, None, None
        try:
            await self._discover(watch, earlier, is_routine)
            watch.is_silent = False
        except UpstreamError as error:
            if not is_routine:
                problem = error.detail
            elif not watch.is_silent:  # It may only be busy with a call, so calls go on.
                watch.is_silent = True
                log.warning("The forward %s could not be checked for changes: %s", forward.name, error.detail)
        except Unavailable as error:
            watch.unsaved = error
        except Exception:
            log.exception("Could not discover the forward %s.", forward.name)
            problem = "Discovery failed; see the gateway's log."
        if problem and problem != watch.problem:
            log.warning("The forward %s is unavailable: %s", forward.name, problem)
        elif watch.problem and not problem:
            log.info("The forward %s is available again.", forward.name)
        watch.problem = problem

    async def _discover(self, watch: _Watch, earlier: list[asyncio.Event], is_routine: bool) -> None:
        forward = watch.forward

        def is_wanted(registry: Registry) -> bool:
            stored = registry.forwards.get(forward.name)
            return bool(stored and self._resolve(stored) == forward and stored.namespace == forward.namespace)

        while True:
            began_at = self.definitions.seen(forward.name)
            found = await self.upstreams.discover(forward)
            watch.has_listed = True
            await self._begun.wait()
            await _wait(earlier)  # So that no name is served by the quicker of two, only to move.
            if not watch.in_line.is_set():
                watch.in_line.set()
                await self._gather()
            found = _filled_in(found, self._registry.value.forwards.get(forward.name))
            if found.warnings and found.warnings != (watch.found and watch.found.warnings):
                log.warning("The forward %s is served in part. %s", forward.name, _warning(found))
            is_as_stored = is_routine and watch.found and _resources(watch.found) == _resources(found)
            try:
                if not (is_as_stored and self.definitions.is_as_seen(forward.name, found)):
                    await self.definitions.store(forward.name, found, began_at, is_wanted)
                watch.found = found
                await self.definitions.report()
                return
            except Overtaken:
                await asyncio.sleep(_REST_SECONDS)

    async def _gather(self) -> None:
        """All who wait here go on in the same turn of the loop, and in the order in which they came."""
        if not self._gathering or self._gathering.done():
            others = [watch.in_line for watch in self._watches.values()]
            self._gathering = asyncio.create_task(_wait(others, _GATHER_SECONDS))
            self._keep(self._gathering)
        await asyncio.wait([self._gathering])

    async def close(self) -> None:
        for watch in self._watches.values():
            watch.task.cancel()
            watch.next_round.set()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.upstreams.close()


def _filled_in(found: Discovery, stored: Registration | None) -> Discovery:
    """A list that failed keeps what it last held, or each failure would pass for a removal."""
    if not (found.failed and stored):
        return found
    lists, fresh = (
        [LISTS[method] for method in found.failed],
        {(each.kind, each.key) for each in found.entries},
    )
    kept = (
        entry
        for entry in stored.entries
        if (entry.kind, entry.key) not in fresh
        and any(entry.kind == kind and identifier in entry.definition for kind, _, identifier in lists)
    )
    return replace(found, entries=(*found.entries, *kept))


def _resources(found: Discovery) -> list[Entry]:
    return [entry for entry in found.entries if entry.kind == "resource"]


def _warning(found: Discovery) -> str:
    return " ".join(f"{failure[0].upper()}{failure[1:]}." for failure in found.warnings)


def _registration(forward: Forward, *, declared: bool) -> Registration:
    address = forward.location if declared else forward.address
    return Registration(forward.name, address, forward.namespace, forward.labels, declared)


async def _wait(events: Iterable[asyncio.Event], seconds: float = PATIENCE_SECONDS) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            for event in events:
                await event.wait()
