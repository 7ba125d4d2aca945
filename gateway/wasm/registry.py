"""The catalog as one run sees it: with the copies that it has staged so far."""

from weakref import WeakKeyDictionary

import gateway.wasm.values as values
from gateway.model.catalog import Catalog, Entry
from gateway.model.request import DEFAULT_NAMESPACE
from gateway.wasm.values import Trap, Value

MAX_COPIES = 20_000
MAX_NAMESPACE_LENGTH = 255

_tool_entry = values.record_type("name", "description", "uri", "tool-type", "namespace")
_FORWARDED = values.string("mcp-forward")
_lowered: WeakKeyDictionary[Catalog, dict[tuple[str, str], Value]] = WeakKeyDictionary()
"""A catalog never changes, so each of its tools is laid out for guests once."""


class StagedCatalog:
    def __init__(self, catalog: Catalog, copies: list[Entry]) -> None:
        self._catalog = catalog
        self._copies = copies
        self._staged: dict[str, dict[str, Entry]] = {}
        """By the tool's name, then its namespace."""
        self._lowered = _lowered.setdefault(catalog, {})

    def tools(self) -> list[Entry]:
        """In every namespace, disabled ones too."""
        return self._with_copies([entry for entry in self._catalog if entry.kind == "tool"], self._copies)

    def tools_in(self, namespace: str) -> list[Entry]:
        copies = [copy for copy in self._copies if copy.namespace == namespace and copy.enabled]
        return self._with_copies(self._catalog.listed("tool", namespace), copies)

    def find(self, name: str) -> Entry | None:
        found = self._catalog.find_tool(name)
        if found is None or found.namespace == DEFAULT_NAMESPACE or name not in self._staged:
            return found
        places = {found.namespace: found} | self._staged[name]
        return places.get(DEFAULT_NAMESPACE) or places[min(places)]

    def copy(self, name: str, namespace: str) -> bool:
        """False if there is no such tool, or another server owns its name in `namespace`."""
        source = self.find(name)
        if source is None or not 0 < len(namespace) <= MAX_NAMESPACE_LENGTH:
            return False
        staged = self._staged.setdefault(name, {})
        holder = staged.get(namespace) or self._catalog.find("tool", namespace, name)
        if holder and holder.forward != source.forward:
            return False
        # An earlier run's copy is staged again, because this run's copies replace that run's.
        if namespace not in staged and (holder is None or holder.copied_from):
            if len(self._copies) == MAX_COPIES:
                raise Trap(f"The action copied more than {MAX_COPIES:,} tools.")
            staged[namespace] = source.copy_to(namespace)
            self._copies.append(staged[namespace])
        return True

    def lower(self, entry: Entry) -> Value:
        """The `tool-entry` record."""
        name, namespace = key = entry.name, entry.namespace
        is_staged = namespace in self._staged.get(name, ())
        if not is_staged and (known := self._lowered.get(key)):
            return known
        texts = map(values.string, (name, entry.description, entry.address))
        value = _tool_entry(*texts, _FORWARDED, values.optional_string(namespace))
        if not is_staged:
            self._lowered[key] = value
        return value

    def _with_copies(self, entries: list[Entry], copies: list[Entry]) -> list[Entry]:
        if not copies:
            return entries
        return list({(entry.namespace, entry.name): entry for entry in entries + copies}.values())
