"""`tools.json`: a `tools/list` result, with what rules know of each tool, and the servers' resources."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from pydantic import ConfigDict, Field, model_validator

from gateway.config.connections import Name
from gateway.config.section import Section, parse
from gateway.config.servers import NamespaceName
from gateway.config.yamltext import Document
from gateway.model import jsontext
from gateway.model.catalog import Catalog, Entry, Kind
from gateway.model.errors import InvalidInput, Problem
from gateway.model.request import DEFAULT_NAMESPACE

CATALOG_NAME = "tools.json"

_OURS = ("namespace", "labels", "enabled", "forwardId")


class _Listed(Section):
    model_config = ConfigDict(extra="ignore")

    name: Name
    description: str = ""
    namespace: NamespaceName = DEFAULT_NAMESPACE
    labels: dict[str, str] = Field(default_factory=dict)
    enabled: bool = True
    forward: str | None = Field(default=None, alias="forwardId")


class _Resource(_Listed):
    uri: str = ""
    template: str = Field(default="", alias="uriTemplate")

    @model_validator(mode="after")
    def _has_an_address(self) -> "_Resource":
        if not (self.uri or self.template):
            raise ValueError("a resource needs a 'uri' or a 'uriTemplate'.")
        return self


class Listing(list[dict[str, Any]]):
    """Tools as `tools.json` holds them. The resources of the same servers come along, for rules on those."""

    def __init__(self, tools: Iterable[dict[str, Any]], resources: list[dict[str, Any]] | None) -> None:
        super().__init__(tools)
        self.resources = resources
        """None if nobody asked for them."""

    @classmethod
    def of(cls, entries: list[Entry]) -> "Listing":
        tools, resources = (
            [_stored(each) for each in entries if each.kind == kind] for kind in ("tool", "resource")
        )
        return cls(tools, resources)


def shown_entry(kind: Kind, shown: dict[str, Any]) -> Entry:
    """From the management API's form."""
    labels = {key: value for key, value in shown["labels"].items() if key != "wanaku.is_template"}
    return Entry(
        kind, shown["definition"], shown["namespace"], shown["forwardId"], "", labels, shown["enabled"]
    )


def _stored(entry: Entry) -> dict[str, Any]:
    ours = {
        "namespace": entry.namespace,
        "labels": entry.labels,
        "enabled": entry.enabled,
        "forwardId": entry.forward or None,
    }
    usual = {"namespace": DEFAULT_NAMESPACE, "labels": {}, "enabled": True, "forwardId": None}
    # A server does not choose its own labels on a gateway, so it must not here.
    return _definition(entry.definition) | {key: value for key, value in ours.items() if value != usual[key]}


def _definition(stored: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in stored.items() if key not in _OURS}


def catalog_text(tools: Iterable[Mapping[str, Any]]) -> str:
    resources = tools.resources if isinstance(tools, Listing) else None
    return (
        jsontext.indented({"tools": list(tools)} | ({} if resources is None else {"resources": resources}))
        + "\n"
    )


@lru_cache(maxsize=4)
def read_catalog(text: str, file: str) -> Catalog:
    """The tools, as the file has them."""
    tools, _ = read_entries(text, file)
    return Catalog(replace(tool, forward=tool.forward or tool.namespace) for tool in tools)


@lru_cache(maxsize=4)
def read_entries(text: str, file: str) -> tuple[list[Entry], list[Entry] | None]:
    """The tools, and the resources if the file has that list. An unnamed `forward` is None."""
    listing = listed_tools(text, file)
    tools = _entries("tool", listing, file)
    return tools, None if listing.resources is None else _entries("resource", listing.resources, file)


def listed_tools(text: str, file: str) -> Listing:
    """From the result, the whole JSON-RPC answer, a management API answer, or a bare list."""
    try:
        data = jsontext.loads(text)
    except ValueError as error:
        raise InvalidInput(
            [Problem(f"not valid JSON: {error}. JSON has no comments, trailing commas or code fences.", file)]
        ) from None
    resources = data.get("resources") if isinstance(data, dict) else None
    for wrapper in ("result", "data", "tools"):
        if isinstance(data, dict):
            data = data.get(wrapper, data)
    if not isinstance(data, list):
        raise InvalidInput([Problem('expected a tools/list result: {"tools": [{"name": ...}]}.', file)])
    return Listing(data, resources if isinstance(resources, list) else None)


def _entries(kind: Kind, items: list[dict[str, Any]], file: str) -> list[Entry]:
    shape: Any = list[_Listed] if kind == "tool" else list[_Resource]
    read: list[_Listed] = parse(shape, list(items), Document(list(items), file), (f"{kind}s",))
    return [
        Entry(kind, _definition(item), each.namespace, each.forward, labels=each.labels, enabled=each.enabled)
        for item, each in zip(items, read, strict=True)
    ]
