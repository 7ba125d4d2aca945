"""`tools.json`: a `tools/list` result, with what rules know of each tool, and the servers' resources."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, model_validator

from gateway.config.connections import Name
from gateway.config.file import Config
from gateway.config.section import Section, parse
from gateway.config.servers import NamespaceName
from gateway.config.yamltext import Document, read_text
from gateway.model import jsontext
from gateway.model.catalog import Entry, Kind
from gateway.model.errors import InvalidInput, Problem
from gateway.model.file_names import CATALOG_NAME as CATALOG_NAME
from gateway.model.jsonvalue import members
from gateway.model.pins import Pins
from gateway.model.request import DEFAULT_NAMESPACE

_SET_ASIDE = "serverKeys"
"""Holds the members of a definition that have the name of one of ours."""
_OURS = ("namespace", "labels", "enabled", "forwardId", _SET_ASIDE)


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


def _stored(entry: Entry) -> dict[str, Any]:
    ours = {
        "namespace": entry.namespace,
        "labels": entry.labels,
        "enabled": entry.enabled,
        "forwardId": entry.forward or None,
    }
    usual = {"namespace": DEFAULT_NAMESPACE, "labels": {}, "enabled": True, "forwardId": None}
    # A server does not choose its own labels on a gateway, so it must not here.
    aside = {key: value for key, value in entry.own_definition.items() if key in _OURS}
    return (
        _without_ours(entry.own_definition)
        | ({_SET_ASIDE: aside} if aside else {})
        | {key: value for key, value in ours.items() if value != usual[key]}
    )


def _without_ours(stored: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in stored.items() if key not in _OURS}


def _definition(stored: dict[str, Any]) -> dict[str, Any]:
    return members(stored, _SET_ASIDE) | _without_ours(stored)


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


def read_tools(root: Path) -> list[Entry] | None:
    """None if the project has no such file."""
    path = root / CATALOG_NAME
    return read_entries(read_text(path), str(path))[0] if path.exists() else None


def read_pins(root: Path, config: Config) -> Pins | None:
    """None if the project does not pin its tools."""
    if not config.pin_tools:
        return None
    if (tools := read_tools(root)) is None:
        message = (
            f"there is no {CATALOG_NAME} in {root}, so every tool would be held. "
            "Write it with `workbench tools save` or `project.catalog = project.discover()`, "
            "or remove this key."
        )
        raise InvalidInput([config.document.problem(("pin_tools",), message)])
    return Pins.of(tools)
