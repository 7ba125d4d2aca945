"""From an author's source to a WebAssembly component.

source        an action's files and language (ActionSource), and the template for each language
service       `build`: the cache, the locks, and the record that says whether a component is current
preview       `preview_component`: unbuilt source, run inside a component that was built once
javascript/, python/, rust/     one compiler each, with the code that it adds to the guest under guest/
host_api      the WIT's functions as each language spells them
toolchains/   Node, Rust and the other outside programs

The names below are imported on first use, so that `toolchains` can be had alone.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workbench.build.diagnostics import BuildError as BuildError
    from workbench.build.preview import preview_component as preview_component
    from workbench.build.record import is_current as is_current
    from workbench.build.service import Build as Build
    from workbench.build.service import build as build
    from workbench.build.source import LANGUAGES as LANGUAGES
    from workbench.build.source import ActionSource as ActionSource
    from workbench.build.source import Language as Language
    from workbench.build.source import entry_name as entry_name
    from workbench.build.source import language_named as language_named
    from workbench.build.source import template as template

_HOMES = {
    "BuildError": "diagnostics",
    "preview_component": "preview",
    "is_current": "record",
    "Build": "service",
    "build": "service",
    "LANGUAGES": "source",
    "ActionSource": "source",
    "Language": "source",
    "entry_name": "source",
    "language_named": "source",
    "template": "source",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
