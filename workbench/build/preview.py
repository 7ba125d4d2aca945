"""Running unbuilt source, in the sandbox, in milliseconds."""

import asyncio
from collections import OrderedDict
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, cast

from gateway.files import cache_dir, write_atomic
from gateway.model.errors import Error
from workbench.build.compiler import EXTENSIONS, Interpreter
from workbench.build.diagnostics import read_source
from workbench.build.hashing import file_hash, joint_hash
from workbench.build.languages import compiler_for
from workbench.build.locks import locked
from workbench.build.progress import Progress, report_installs_only
from workbench.build.record import hash_imports, unchanged
from workbench.build.source import ActionSource

if TYPE_CHECKING:
    from gateway.wasm import Component

PREVIEWED = ("js", "ts", "python")
_MAX_CACHED = 32

_previews: OrderedDict[tuple[ActionSource, str, str], tuple[dict[str, str | None], "Component"]] = (
    OrderedDict()
)
_previewers: dict[Path, "Component"] = {}


async def preview_component(
    source: ActionSource, text: str | None = None, progress: Progress | None = None
) -> "Component":
    """The action as it is now, for the pipeline to run. `text` stands in for its entry file.

    Raises BuildError for whatever a build would refuse before it ran the source.
    """
    if source.language not in PREVIEWED:
        raise Error("A Rust action has no preview. Run it instead: building an edit takes about a second.")
    # By the entry's text, so that what was prepared from an editor's text serves once that is saved.
    others = (f"{file} {file_hash(file)}" for file in source.files() if file != source.entry)
    text = read_source(source, source.entry) if text is None else text
    key = (source, joint_hash(*others), text)
    if (known := _previews.get(key)) and unchanged(source, known[0]):
        return known[1]
    report = progress or report_installs_only
    interpreter = cast(Interpreter, compiler_for(source))
    prepared = await interpreter.prepare_preview(source, text, report)
    previewer = await _previewer(interpreter, source, prepared.needs, report)
    component = previewer.with_source(
        prepared.script, (f"{EXTENSIONS}/{name}" for name in prepared.extensions)
    )
    _previews[key] = (hash_imports(source, prepared.inputs), component)
    if len(_previews) > _MAX_CACHED:
        _previews.popitem(last=False)
    return component


def was_previewed(source: ActionSource) -> bool:
    """If so, its tools are installed and running."""
    return any(key[0] == source for key in _previews)


def imports_of(source: ActionSource) -> Iterable[str]:
    """The other files that its latest preview read, by their names from its folder."""
    return next((imports for key, (imports, _) in reversed(_previews.items()) if key[0] == source), ())


async def _previewer(
    interpreter: Interpreter, source: ActionSource, needs: tuple[str, ...], progress: Progress
) -> "Component":
    from gateway.wasm import load_component

    tools = await interpreter.tool_version(source, progress)
    file = cache_dir("previewers") / f"{joint_hash(interpreter.recipe(), tools, *needs)}.wasm"
    if file not in _previewers:
        async with locked(file):
            if not file.exists():
                with_what = f" with {', '.join(needs)}" if needs else ""
                progress(f"Installing the sandbox for {source.language} previews{with_what}, once")
                write_atomic(file, await interpreter.compile_previewer(needs, progress))
            _previewers[file] = await asyncio.to_thread(load_component, file.read_bytes(), previews=True)
    return _previewers[file]
