"""A project's view of `tools.json`: reading it as a catalog, writing it, and what a new one would change."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from gateway.config.tools_file import CATALOG_NAME, Listing, read_entries, read_tools
from gateway.model import jsontext
from gateway.model.catalog import Catalog, Entry, Kind
from gateway.model.clashes import named
from gateway.model.errors import Error
from gateway.model.pins import Pins

__all__ = ["CATALOG_NAME", "catalog_text", "describe_renewal", "read_catalog", "shown_entry"]


def shown_entry(kind: Kind, shown: dict[str, Any]) -> Entry:
    """From the management API's form."""
    labels = {key: value for key, value in shown["labels"].items() if key != "wanaku.is_template"}
    return Entry(
        kind, shown["definition"], shown["namespace"], shown["forwardId"], "", labels, shown["enabled"]
    )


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
    entries = (replace(tool, forward=tool.forward or tool.namespace) for tool in tools)
    return Catalog(named(entries, {}).entries)


def describe_renewal(root: Path, listing: Listing) -> Iterator[str]:
    """What saving the listing would change in the definitions of `tools.json`. Nothing without one."""
    try:
        written = read_tools(root)
    except Error:
        yield f"{CATALOG_NAME} cannot be read, so these tools are not compared with it."
        return
    tools, _ = read_entries(catalog_text(listing), CATALOG_NAME)
    if written is not None and (changes := list(Pins.of(written).changes(tools))):
        yield f"These tools differ from those in {CATALOG_NAME}:"
        yield from (f"\n{change.summary}\n{change.diff}" for change in changes)
