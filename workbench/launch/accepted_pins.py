"""Putting the tools that were accepted on a gateway into `tools.json`, and no others."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from gateway.config.tools_file import CATALOG_NAME, Listing, listed_tools, read_entries
from gateway.config.yamltext import read_text
from gateway.model.catalog import Entry
from gateway.model.pins import Pins
from workbench.project.catalog import catalog_text
from workbench.project.files import ProjectFiles


def save_pins(project: ProjectFiles, pins: Pins, accepted: Iterable[Mapping[str, Any]]) -> None:
    """`accepted` holds changes as the management API gives them, and `pins` their definitions."""
    with project.history.step("Pin the accepted tools"):
        for change in accepted:
            if change["kind"] == "tool":
                _save_pin(project, pins, change["forward"], change["namespace"], change["name"])


def _save_pin(project: ProjectFiles, pins: Pins, forward: str | None, namespace: str, name: str) -> None:
    text = read_text(project.root / CATALOG_NAME)
    listing, (entries, _) = listed_tools(text, CATALOG_NAME), read_entries(text, CATALOG_NAME)
    named = [(at, each) for at, each in enumerate(entries) if each.name == name]
    own = [(at, each) for at, each in named if forward and each.forward == forward]
    shared = [(at, each) for at, each in named if not each.forward and each.namespace == namespace]
    at, entry = next(iter(own or shared), (len(entries), Entry("tool", {}, namespace, forward)))
    definition = pins.definition(forward, namespace, name)
    listing[at : at + 1] = Listing.of([replace(entry, definition=definition)] if definition else [])
    project.history.write(CATALOG_NAME, catalog_text(listing))
