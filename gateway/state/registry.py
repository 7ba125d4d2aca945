"""The forwards, what they offered when they were last discovered, and the namespaces."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from gateway.model.catalog import Entry
from gateway.model.clashes import Claim
from gateway.model.definitions import Change, Definition, Definitions, Subject, definitions_of, is_same
from gateway.model.request import DEFAULT_NAMESPACE
from gateway.state.errors import Conflict, NotFound

MAX_FORWARDS = 1000
MAX_NAMESPACES = 10_000


class Slot(NamedTuple):
    """Which entry a flag is for. It outlasts the entry, so a server cannot shed it by relisting."""

    forward: str | None
    kind: str
    namespace: str
    key: str

    @classmethod
    def of(cls, entry: Entry) -> "Slot":
        return cls(entry.forward, entry.kind, entry.namespace, entry.renamed_from or entry.key)


@dataclass(frozen=True, slots=True)
class Registration:
    name: str
    address: str
    """Of a declared forward, only the part that may be shown."""
    namespace: str = DEFAULT_NAMESPACE
    labels: dict[str, str] = field(default_factory=dict)
    declared: bool = False
    """It comes from a gateway's files or flags, and only they say how to reach it."""
    server_info: dict[str, Any] | None = None
    entries: tuple[Entry, ...] = ()
    """Under the server's own names."""
    seen: Definitions | None = None
    """What it last offered. Unlike `entries`, this outlasts a new address and the removal of an entry."""
    unaccepted: Mapping[Subject, Definition | None] = field(default_factory=dict)
    """For each definition that has changed since it was first seen or last accepted, what it was then."""

    @property
    def tools(self) -> Iterator[Entry]:
        """As they were last seen."""
        for subject, definition in (self.seen or {}).items():
            if subject.kind == "tool":
                yield Entry("tool", definition, self.namespace, self.name)


class Report(NamedTuple):
    """The audit events of changes that are in the registry, until they are on the audit trail."""

    time: float
    """When a process took it on."""
    forward: str
    events: list[dict[str, Any]]


@dataclass(frozen=True, slots=True)
class Registry:
    forwards: Mapping[str, Registration] = field(default_factory=dict)
    namespaces: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    disabled: frozenset[Slot] = frozenset()
    reports: Mapping[str, Report] = field(default_factory=dict)
    order: tuple[str, ...] = field(init=False)
    """Of the forwards. It says who gets a name, so two registries that differ in it are not equal."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "order", tuple(self.forwards))

    def forward(self, name: str) -> Registration:
        if name not in self.forwards:
            raise NotFound(f"forward not found: {name}")
        return self.forwards[name]

    def namespace(self, name: str) -> dict[str, Any]:
        if name not in self.namespaces:
            raise NotFound(f"namespace not found: {name}")
        return self.namespaces[name]

    def flagged(self, entry: Entry) -> Entry:
        return replace(entry, enabled=False) if self.disabled and Slot.of(entry) in self.disabled else entry

    def entries(self, forwards: Iterable[str]) -> Iterator[Entry]:
        return (self.flagged(entry) for name in forwards for entry in self.forwards[name].entries)

    def with_forward(self, new: Registration) -> "Registry":
        """What was discovered stays only if the forward is the same as before."""
        if old := self.forwards.get(new.name):
            new = replace(new, seen=old.seen, unaccepted=old.unaccepted)
        if old and replace(old, server_info=None, entries=()) == new:
            return self
        return replace(self, forwards=bounded("forwards", {**self.forwards, new.name: new}, MAX_FORWARDS))

    def without_forward(self, name: str) -> "Registry":
        self.forward(name)
        disabled = frozenset(slot for slot in self.disabled if slot.forward != name)
        return replace(self, forwards=without(self.forwards, name), disabled=disabled)

    def declaring(self, declared: list[Registration]) -> "Registry":
        """These replace the declared forwards, and come first. Flags stay, as one that left may return."""
        names = [forward.name for forward in declared]
        kept = {name: old for name, old in self.forwards.items() if not old.declared or name in names}
        registry = replace(self, forwards=kept)
        for forward in declared:
            registry = registry.with_forward(forward)
        return replace(registry, forwards={name: registry.forwards[name] for name in (*names, *kept)})

    def claims(self, forwards: Iterable[str]) -> Iterator[Claim]:
        """A server keeps its names while it is down or has a new address.

        Adding or dropping a name moves none from one server to another until that is accepted.
        """
        added = []
        for stored in map(self.forward, forwards):
            for subject in (*(stored.seen or ()), *stored.unaccepted):
                claim = Claim(stored.name, subject.kind, stored.namespace, subject.name)
                if subject in stored.unaccepted and stored.unaccepted[subject] is None:
                    added.append(claim)
                else:
                    yield claim
        yield from added

    def discovering(self, name: str, found: Iterable[Entry], server_info: dict[str, Any]) -> "Registry":
        entries = sorted(found, key=lambda entry: entry.kind, reverse=True)  # As the file has them.
        seen = definitions_of(entries, server_info)
        return self._amending(name, entries=tuple(entries), server_info=server_info, seen=seen)

    def awaiting(
        self, name: str, earlier: Mapping[Subject, Definition | None], changes: Iterable[Change]
    ) -> "Registry":
        """These await acceptance, as `earlier` ones do. A definition that has changed back no longer does."""
        seen, before = self.forwards[name].seen or {}, {each.subject: each.before for each in changes}
        unaccepted = {
            key: was for key, was in {**before, **earlier}.items() if not is_same(was, seen.get(key))
        }
        return self._amending(name, unaccepted=unaccepted)

    def accepting(self, changes: Iterable[Change]) -> "Registry":
        """If the server has changed one again since, that change awaits acceptance in its turn."""
        registry, accepted = self, defaultdict[str, dict[Subject, Definition | None]](dict)
        for change in changes:
            accepted[change.forward][change.subject] = change.after
        for name in accepted.keys() & self.forwards.keys():
            registry = registry.awaiting(name, {**self.forwards[name].unaccepted, **accepted[name]}, ())
        return registry

    def reported(self, ids: Container[str]) -> "Registry":
        return replace(self, reports={id: each for id, each in self.reports.items() if id not in ids})

    def without_entry(self, slot: Slot) -> "Registry":
        owner = self.forward(slot.forward or "")
        return self._amending(owner.name, entries=tuple(e for e in owner.entries if Slot.of(e) != slot))

    def _amending(self, name: str, **changes: Any) -> "Registry":
        return replace(self, forwards={**self.forwards, name: replace(self.forwards[name], **changes)})

    def enabling(self, slot: Slot, enabled: bool) -> "Registry":
        return replace(self, disabled=self.disabled - {slot} if enabled else self.disabled | {slot})

    def with_namespaces(self, *entries: dict[str, Any]) -> "Registry":
        namespaces = {**self.namespaces, **{entry["name"]: entry for entry in entries}}
        return replace(self, namespaces=bounded("namespaces", namespaces, MAX_NAMESPACES))

    def without_namespace(self, name: str) -> "Registry":
        self.namespace(name)
        if name == DEFAULT_NAMESPACE:
            raise Conflict("the default namespace cannot be removed")
        return replace(self, namespaces=without(self.namespaces, name))


def without(items: Mapping[str, Any], name: str) -> dict[str, Any]:
    return {key: value for key, value in items.items() if key != name}


def bounded(what: str, items: dict[str, Any], limit: int) -> dict[str, Any]:
    if len(items) > limit:
        raise Conflict(f"a gateway holds at most {limit} {what}; remove one first")
    return items
