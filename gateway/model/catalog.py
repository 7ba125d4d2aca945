"""What the upstream servers offer, by namespace."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from gateway.model.request import DEFAULT_NAMESPACE

Kind = Literal["tool", "resource", "prompt"]


@dataclass(frozen=True, slots=True)
class Entry:
    kind: Kind
    definition: dict[str, Any]
    """The MCP object, whole, as its server listed it."""
    namespace: str = DEFAULT_NAMESPACE
    forward: str | None = None
    """The name of the forward that serves it."""
    address: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    enabled: bool = True
    copied_from: str | None = None
    """For a tool that an action copied, the namespace of the original."""

    @property
    def name(self) -> str:
        return str(self.definition["name"])

    @property
    def description(self) -> str:
        return str(self.definition.get("description") or "")

    @property
    def key(self) -> str:
        """What a request calls it: a resource's URI or URI template, otherwise the name."""
        if self.kind == "resource":
            return str(self.definition.get("uri") or self.definition["uriTemplate"])
        return self.name

    def copy_to(self, namespace: str) -> "Entry":
        return replace(self, namespace=namespace, copied_from=self.copied_from or self.namespace)


class Catalog:
    """Immutable, so a request sees one catalog throughout. The first entry with a key keeps it."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._shelves: dict[tuple[str, str], dict[str, Entry]] = {}
        for entry in entries:
            self._shelves.setdefault((entry.kind, entry.namespace), {}).setdefault(entry.key, entry)
        namespaces = {namespace for _, namespace in self._shelves}
        self.namespaces = sorted(namespaces, key=lambda name: (name != DEFAULT_NAMESPACE, name))

    def __iter__(self) -> Iterator[Entry]:
        return (entry for shelf in self._shelves.values() for entry in shelf.values())

    def _shelf(self, kind: str, namespace: str) -> Mapping[str, Entry]:
        return self._shelves.get((kind, namespace), {})

    def find(self, kind: str, namespace: str, key: str) -> Entry | None:
        """The entry, even if it is disabled."""
        return self._shelf(kind, namespace).get(key)

    def listed(self, kind: str, namespace: str) -> list[Entry]:
        """The enabled entries of one namespace, in the order of discovery."""
        return [entry for entry in self._shelf(kind, namespace).values() if entry.enabled]

    def find_tool(self, name: str) -> Entry | None:
        """By name alone: in `default`, else in the first namespace that has it."""
        return next(filter(None, (self.find("tool", namespace, name) for namespace in self.namespaces)), None)
