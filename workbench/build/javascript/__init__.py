"""JavaScript and TypeScript actions: bundled by rolldown, made into a component by jco.

host/     runs in Node: bundles the author's files and checks the result
guest/    runs in the component: the same host API and globals on both engines, and exception reports

On QuickJS, jco makes only a base: the engine and our runtime, with no action. A build loads the action's
script into the base, in the sandbox, and saves the memory. So an edit compiles none of the engine's code.
"""

import asyncio
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import workbench.build.toolchains as toolchains
from gateway.files import cache_dir, prune_cache, write_atomic
from workbench.build.compiler import CLOCK_WIT, WORLDS_WIT, Compiled, Previewable, recipe_of
from workbench.build.diagnostics import BuildError
from workbench.build.directory import BuildDirectory, load_failure, time_limit
from workbench.build.hashing import joint_hash
from workbench.build.javascript.bundler import HOME, Bundle, bundle_action, bundle_guest
from workbench.build.locks import locked
from workbench.build.progress import Progress
from workbench.build.source import ActionSource

if TYPE_CHECKING:
    from gateway.wasm import Component

_ENGINE_FLAGS = {
    "quickjs": ("--backend", "qjs", "--backend-qjs-disable-async", "--backend-qjs-stub-wasi"),
    "starlingmonkey": ("--disable", "all"),
}
_RECIPE_FILES = [
    HOME / "package-lock.json",
    HOME / "memory_module.wat",
    *HOME.glob("guest/**/*.js"),
    *HOME.glob("host/*.js"),
]
_BASES_BYTES = 256 << 20


def recipe() -> str:
    return recipe_of([*_RECIPE_FILES, CLOCK_WIT, WORLDS_WIT], _ENGINE_FLAGS)


async def tool_version(source: ActionSource, progress: Progress) -> str:
    return ""  # The lock file pins them all.


async def compile_action(source: ActionSource, progress: Progress) -> Compiled:
    progress("Bundling")
    bundle = await bundle_action(source, progress)
    make = _load_into_base if source.engine == "quickjs" else _make_with_jco
    return Compiled(await make(source, bundle, progress), bundle.inputs, bundle.warnings)


async def prepare_preview(source: ActionSource, text: str | None, progress: Progress) -> Previewable:
    bundle = await bundle_action(source, progress, text)
    needs = ("starlingmonkey",) if source.engine == "starlingmonkey" else ()
    return Previewable(bundle.script, bundle.inputs, needs, bundle.extensions)


async def compile_previewer(needs: tuple[str, ...], progress: Progress) -> bytes:
    [engine] = needs or ["quickjs"]
    with BuildDirectory(None) as directory:
        return await _componentize(directory, await bundle_guest(None, engine, progress), engine, progress)


async def jco(progress: Progress) -> tuple[Path, Path]:
    """The command that runs the pinned jco."""
    packages = await toolchains.provide_packages(HOME, progress)
    node = await toolchains.provide("node", progress)
    return node, packages / "node_modules/@bytecodealliance/jco/dist/jco.js"


async def _load_into_base(source: ActionSource, bundle: Bundle, progress: Progress) -> bytes:
    from gateway.wasm.preload import PreloadError, memory_after
    from workbench.build.javascript.snapshot import with_memory

    base = await _base(source, bundle, progress)
    progress("Loading the module into QuickJS")
    try:
        async with time_limit("QuickJS", source):
            memory = await memory_after(base, bundle.script)
    except PreloadError as error:
        raise BuildError(source, [load_failure(str(error))]) from None
    return await asyncio.to_thread(with_memory, base.wasm, memory)


async def _base(source: ActionSource, bundle: Bundle, progress: Progress) -> "Component":
    """The one with this bundle's imports and polyfills, made on first need."""
    from gateway.wasm import ComponentError, load_component
    from workbench.build.javascript.snapshot import with_memory_module_first

    key = joint_hash(recipe(), bundle.may_read_clock, bundle.extensions, bundle.polyfills)
    file = cache_dir("bases") / f"{key}.wasm"
    hash_file = file.with_suffix(".sha256")
    async with locked(file):
        with suppress(FileNotFoundError, ComponentError):
            os.utime(file)  # Pruning spares what is in use.
            base = await asyncio.to_thread(load_component, file.read_bytes())
            # A base with damaged data still loads, and every build would inherit the damage.
            if base.sha256.encode() == hash_file.read_bytes():
                return base
        wasm = with_memory_module_first(await _make_with_jco(source, replace(bundle, script=""), progress))
        write_atomic(file, wasm)
        base = await asyncio.to_thread(load_component, wasm)
        write_atomic(hash_file, base.sha256.encode())
    prune_cache(file.parent, _BASES_BYTES, ".wasm", ".sha256")
    return base


async def _make_with_jco(source: ActionSource, bundle: Bundle, progress: Progress) -> bytes:
    assert source.engine
    guest = await bundle_guest(bundle, source.engine, progress)
    with BuildDirectory(source, has_clock=bundle.may_read_clock, extensions=bundle.extensions) as directory:
        return await _componentize(directory, guest, source.engine, progress)


async def _componentize(directory: BuildDirectory, guest: str, engine: str, progress: Progress) -> bytes:
    (directory.folder / "guest.js").write_text(guest, encoding="utf-8")
    command = await jco(progress)
    progress(f"Making the component with jco ({engine})")
    world = ("--wit", directory.wit, "--world-name", directory.world)
    return await directory.make("jco", *command, "componentize", "guest.js", *world, *_ENGINE_FLAGS[engine])
