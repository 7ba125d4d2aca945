"""The world that live requests are judged in, and the committing of their effects."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, get_args

from gateway.model.catalog import Catalog, Entry, Kind
from gateway.model.conversation import Conversation
from gateway.model.reasons import Failure, Reason
from gateway.model.request import CONVERSATION_ARGUMENT, TARGET_TYPES, Request
from gateway.model.trace import Evaluation
from gateway.model.world import Curation, Effects
from gateway.snapshot import Snapshot
from gateway.state import NotFound, State
from gateway.state.curated_lists import Copy, CuratedList, Scope
from gateway.state.registry import Registry, Slot

LISTING = "tools/list"
SAMPLE = "sample"


@dataclass(slots=True)
class View:
    """The World of one request."""

    catalog: Catalog
    state: State
    revision: int | None
    lost: str | None = None
    """Why this request's effects cannot be stored, in which case its evaluation fails."""

    def binding(self, namespace: str) -> str | None:
        if self.lost:
            raise Failure(Reason.STATE_UNAVAILABLE, self.lost)
        return self.state.bindings.value.get(namespace)

    def conversation(self, conversation_id: str) -> Conversation:
        if self.state.mirror.outage and conversation_id:
            raise Failure(Reason.INTERACTIONS_UNAVAILABLE, self.state.mirror.outage)
        return self.state.history.conversation(conversation_id)

    def curation(self, namespace: str) -> Curation | None:
        if self.state.mirror.outage:
            raise Failure(Reason.STATE_UNAVAILABLE, self.state.mirror.outage)
        binding = self.binding(namespace)
        curated = self.state.curated_lists.get(Scope(namespace, binding, LISTING))
        if curated and curated.revision == self.revision:
            return Curation(namespace, binding, curated.tools)
        return None


class _Sources(NamedTuple):
    """Values that are replaced whole when they change."""

    registry: Registry
    forwards: Mapping[str, object]
    bindings: Mapping[str, str]
    snapshot: Snapshot


class LiveWorld:
    def __init__(self, state: State, snapshot: Snapshot) -> None:
        self.catalog = Catalog()
        self.watchers: list[Callable[[str, Kind], None]] = []
        self._state = state
        self._sources = _Sources(Registry(), {}, {}, snapshot)
        self.discovered = self.catalog
        self._copies: dict[Scope, tuple[Copy, ...]] = {}
        """Those that hold."""
        self._resolved: dict[Copy, Entry | None] = {}

    def may_be_behind(self, request: Request, snapshot: Snapshot) -> bool:
        """Whether what another replica wrote a moment ago could change this request's fate."""
        namespace, method = request.namespace, request.method
        if method in (LISTING, "tools/call") and snapshot.curator(namespace):
            return True
        if (target := request.target) and not self.catalog.find(TARGET_TYPES[method], namespace, target):
            return True
        if not (evaluator := snapshot.evaluator_for(method, namespace)):
            return False
        # Beside a call to a remote engine, the round trip costs nothing.
        return (
            namespace in self._state.bindings.value
            or CONVERSATION_ARGUMENT in request.arguments
            or evaluator.engine.external
        )

    def view(self, request: Request, snapshot: Snapshot) -> View:
        view = View(self.catalog, self._state, snapshot.evaluator_revision)
        is_listing = request.method == LISTING
        if is_listing and snapshot.curator(request.namespace):
            view.lost = self._state.mirror.outage
        if self._copies:
            # A list is assembled afresh, as in a test: the copies that it will replace are not there.
            scope = Scope(request.namespace, self._state.bindings.value.get(request.namespace), LISTING)
            curated = self._state.curated_lists.get(scope)
            is_replaced = is_listing or not curated or curated.revision != view.revision
            seen = [
                each for each in self._copies if each.method != SAMPLE and not (is_replaced and each == scope)
            ]
            if len(seen) < len(self._copies):
                view.catalog = self._with(self._copies[each] for each in seen)
        return view

    async def commit(self, evaluation: Evaluation, bindings: Mapping[str, str], *, is_sample: bool) -> None:
        """`bindings` are those that held when the evaluation began.

        A sample has a conversation of its own, so its list must hold for nobody else. Its copies are still
        needed, to route it.
        """
        request, effects = evaluation.request, evaluation.effects
        if (listing := evaluation.trace.listing) and not is_sample:
            await self.commit(listing, bindings, is_sample=False)
            effects = Effects(None, effects.copies[len(listing.effects.copies) :])
        if not (effects.curation or effects.copies):
            return
        copies = (
            Copy(entry.name, entry.copied_from, entry.namespace, bindings.get(entry.namespace))
            for entry in effects.copies
            if entry.copied_from
        )
        # In audit mode a curator that fails still has copies lent to it, and must be asked again.
        is_unmade = request.method == LISTING and not effects.curation and not is_sample
        curated = CuratedList(
            Scope(
                request.namespace, bindings.get(request.namespace), SAMPLE if is_sample else request.method
            ),
            None if is_unmade else evaluation.trace.evaluator_revision,
            effects.curation.tools if effects.curation else None,
            tuple(dict.fromkeys(copies)),
        )
        await self._state.curated_lists.commit(curated)

    def entry(self, kind: Kind, namespace: str, name: str) -> Entry:
        """A resource answers to its name as well as to its URI."""
        named = (
            each for each in self.catalog if (each.kind, each.namespace, each.name) == (kind, namespace, name)
        )
        if not (entry := self.catalog.find(kind, namespace, name) or next(named, None)):
            raise NotFound(f"{kind} not found: {name}")
        return entry

    async def enable(self, entry: Entry, enabled: bool) -> None:
        await self._state.registry.update(lambda registry: registry.enabling(Slot.of(entry), enabled))

    async def remove(self, entry: Entry) -> None:
        """Until the next discovery, or for a copy the next listing."""
        if not entry.copied_from:
            await self._state.registry.update(lambda registry: registry.without_entry(Slot.of(entry)))
            return
        for curated in list(self._state.curated_lists):
            kept = tuple(c for c in curated.copies if (c.name, c.target) != (entry.name, entry.namespace))
            if kept != curated.copies:
                await self._state.curated_lists.commit(curated._replace(copies=kept))

    def refresh(self, forwards: Mapping[str, object], snapshot: Snapshot) -> None:
        """Rebuild the catalog if what it rests on has changed, and tell the watchers."""
        old, old_catalog, old_copies = self._sources, self.catalog, self._copies
        new = self._sources = _Sources(
            self._state.registry.value, forwards, self._state.bindings.value, snapshot
        )
        rediscovered = new.registry is not old.registry or new.forwards is not old.forwards
        if rediscovered:
            self.discovered = Catalog(new.registry.entries(forwards))
            self._resolved = {}
        self._copies = dict(self._holding())
        if rediscovered or self._copies != old_copies:
            self._resolved = {
                copy: self._resolved.get(copy) or self._resolve(copy)
                for copies in self._copies.values()
                for copy in copies
            }
            self.catalog = self._with(self._copies.values())

        changed: set[tuple[str, Kind]] = set()
        if rediscovered:
            changed.update(_differences(old_catalog, self.catalog))
        if new.snapshot is not old.snapshot or new.bindings is not old.bindings:
            changed.update((namespace, "tool") for namespace in self._to_curate_again(old))
        changed.update((target, "tool") for target in _touched(old_copies, self._copies))
        for namespace, kind in changed:
            for watcher in self.watchers:
                watcher(namespace, kind)

    def _holding(self) -> Iterator[tuple[Scope, tuple[Copy, ...]]]:
        _, _, bindings, snapshot = self._sources
        for scope, revision, _, copies in self._state.curated_lists:
            if not copies or scope.binding != bindings.get(scope.namespace):
                continue
            # A list's copies outlast its revision while a curator remains, which replaces them before the
            # next call is let through. Calls that the old revision has just let through still find them.
            outlasts = scope.method == LISTING
            if snapshot.curator(scope.namespace) if outlasts else revision == snapshot.evaluator_revision:
                yield (
                    scope,
                    tuple(copy for copy in copies if copy.target_binding == bindings.get(copy.target)),
                )

    def _resolve(self, copy: Copy) -> Entry | None:
        source = self.discovered.find("tool", copy.source, copy.name)
        return source and self._sources.registry.flagged(source.copy_to(copy.target))

    def _with(self, lists: Iterable[tuple[Copy, ...]]) -> Catalog:
        copies = [entry for copies in lists for copy in copies if (entry := self._resolved[copy])]
        return Catalog([*self.discovered, *copies]) if copies else self.discovered

    def _to_curate_again(self, old: _Sources) -> Iterator[str]:
        new = self._sources
        revised = new.snapshot.evaluator_revision != old.snapshot.evaluator_revision
        for namespace in {
            *self.catalog.namespaces,
            *(each.scope.namespace for each in self._state.curated_lists),
        }:
            was, now = bool(old.snapshot.curator(namespace)), bool(new.snapshot.curator(namespace))
            if was != now or (
                now and (revised or old.bindings.get(namespace) != new.bindings.get(namespace))
            ):
                yield namespace


def _differences(old: Catalog, new: Catalog) -> Iterator[tuple[str, Kind]]:
    for namespace in {*old.namespaces, *new.namespaces}:
        for kind in get_args(Kind):
            if old.listed(kind, namespace) != new.listed(kind, namespace):
                yield namespace, kind


def _touched(old: Mapping[Scope, tuple[Copy, ...]], new: Mapping[Scope, tuple[Copy, ...]]) -> Iterator[str]:
    """Namespaces whose copies changed other than by their own listing, which would only ask for another."""
    for scope in old.keys() | new.keys():
        if old.get(scope) != new.get(scope):
            for copy in set(old.get(scope, ())) ^ set(new.get(scope, ())):
                if scope.method not in (LISTING, SAMPLE) or scope.namespace != copy.target:
                    yield copy.target
