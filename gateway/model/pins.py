"""The tools that a gate was tested with. With `pin_tools`, any other is held."""

import hashlib
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from gateway.model import jsontext
from gateway.model.catalog import NOT_PINNED, Entry, name_prefix
from gateway.model.clashes import Claim
from gateway.model.definitions import Change, Definition, Subject, fields, is_same


class _Place(NamedTuple):
    """A pin is for one server's tool, or if it names no server, for that of a namespace."""

    forward: str
    namespace: str
    name: str

    @classmethod
    def of(cls, forward: str | None, namespace: str, name: str) -> "_Place":
        return cls(forward, "", name) if forward else cls("", namespace, name)


class Pins:
    def __init__(self, definitions: Mapping[_Place, Definition]) -> None:
        self._definitions = definitions
        self.names = frozenset(
            name
            for forward, _, own in definitions
            for name in (own, name_prefix(forward) + own if forward else own)
        )
        """All that a pinned tool may be served as."""

    def __len__(self) -> int:
        return len(self._definitions)

    def __bool__(self) -> bool:
        return True  # With no pins at all, every tool is held.

    @classmethod
    def of(cls, tools: Iterable[Entry]) -> "Pins":
        """The first of a name counts, as in a catalog."""
        last_first = reversed(list(tools))
        return cls(
            {_Place.of(each.forward, each.namespace, each.name): each.definition for each in last_first}
        )

    @classmethod
    def unpack(cls, packed: bytes) -> "Pins":
        return cls({_Place(*place): definition for place, definition in jsontext.loads(packed)})

    @cached_property
    def packed(self) -> bytes:
        return jsontext.canonical(
            [[list(place), self._definitions[place]] for place in sorted(self._definitions)]
        )

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.packed).hexdigest()

    def _place(self, forward: str | None, namespace: str, name: str) -> _Place:
        own, shared = _Place.of(forward, namespace, name), _Place("", namespace, name)
        return shared if own not in self._definitions and shared in self._definitions else own

    def definition(self, forward: str | None, namespace: str, name: str) -> Definition | None:
        return self._definitions.get(self._place(forward, namespace, name))

    def check(self, entry: Entry) -> Entry:
        """The entry, marked as held if it is a tool that differs from its pin or has none."""
        if entry.kind != "tool":
            return entry
        if (pinned := self.definition(entry.forward, entry.namespace, entry.name)) is None:
            return replace(entry, held=NOT_PINNED)
        if is_same(pinned, entry.definition):
            return entry
        return replace(entry, held=f"it differs from the pinned one in {fields(pinned, entry.definition)}")

    def claims(self, servers: Mapping[str, str]) -> Iterator[Claim]:
        """A pinned tool keeps its name from any other. `servers` has each one's namespace, in order."""
        rank = {name: position for position, name in enumerate(servers)}
        places = (place for place in self._definitions if place.forward in rank)
        for forward, _, name in sorted(places, key=lambda place: rank[place.forward]):
            yield Claim(forward, "tool", servers[forward], name)

    def allows(self, forward: str, namespace: str, tool: Definition) -> bool:
        return is_same(self.definition(forward, namespace, tool["name"]), tool)

    def changes(
        self, tools: Iterable[Entry], servers: Mapping[str, str] | None = None, awaited: Container[str] = ()
    ) -> Iterator[Change]:
        """From the pins to these tools.

        `servers` has the namespace of each that has listed its tools, and only those can have removed one.
        In an `awaited` namespace, another has yet to.
        """
        unmatched = dict(self._definitions)
        for tool in _distinct(tools):
            place = self._place(tool.forward, tool.namespace, tool.name)
            unmatched.pop(place, None)
            if not is_same(pinned := self._definitions.get(place), tool.definition):
                subject = Subject("tool", tool.name)
                yield Change(tool.forward or "", tool.namespace, subject, pinned, tool.definition)
        for (forward, namespace, name), pinned in unmatched.items():
            if (
                servers is None
                or forward in servers
                or (namespace in servers.values() and namespace not in awaited)
            ):
                namespace = (servers or {}).get(forward, namespace)
                yield Change(forward, namespace, Subject("tool", name), pinned, None)

    def accepting(self, changes: Iterable[Change]) -> "Pins":
        definitions = dict(self._definitions)
        for change in changes:
            place = self._place(change.forward, change.namespace, change.subject.name)
            if change.after is None:
                definitions.pop(place, None)
            else:
                definitions[place] = change.after
        return Pins(definitions)


def _distinct(tools: Iterable[Entry]) -> Iterable[Entry]:
    """The first of a server's tools with one name counts, as in a catalog."""
    found: dict[tuple[str | None, str, str], Entry] = {}
    for tool in tools:
        found.setdefault((tool.forward, tool.namespace, tool.name), tool)
    return found.values()
