"""From an author's source to a WebAssembly component.

source        an action's files and language (ActionSource), and the template for each language
service       `build`: the cache, the locks, and the record that says whether a component is current
released      which components of the last release need no new build
preview       `preview_component`: unbuilt source, run inside a component that was built once
javascript/, python/, rust/     one compiler each, with the code that it adds to the guest under guest/
host_api      the WIT's functions as each language spells them
toolchains/   Node, Rust and the other outside programs

The wheel's build hook imports this package for `toolchains`, so nothing here loads the sandbox until it runs.
"""

from workbench.build.diagnostics import BuildError
from workbench.build.preview import preview_component
from workbench.build.record import is_current
from workbench.build.service import Build, build
from workbench.build.source import LANGUAGES, ActionSource, Language, entry_name, language_named, template

__all__ = [
    "LANGUAGES",
    "ActionSource",
    "Build",
    "BuildError",
    "Language",
    "build",
    "entry_name",
    "is_current",
    "language_named",
    "preview_component",
    "template",
]
