"""Building an action once: not if it is current, from the cache if it was built before, else compiled."""

import asyncio
import hashlib
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gateway.files import cache_dir, prune_cache, write_atomic
from gateway.model.errors import InvalidInput, Problem
from workbench.build.diagnostics import BuildError, describe
from workbench.build.hashing import joint_hash
from workbench.build.languages import compiler_for
from workbench.build.locks import locked
from workbench.build.progress import Progress, report_installs_only
from workbench.build.record import RECORD_SUFFIX, BuildRecord, current_record, hash_imports
from workbench.build.source import ActionSource

CACHE_BYTES = 1 << 30
_ATTEMPTS = 5

BuildOrigin = Literal["current", "cache", "compiled"]


@dataclass(frozen=True, slots=True)
class Build:
    source: ActionSource
    output: Path
    origin: BuildOrigin
    sha256: str
    size: int
    seconds: float
    warnings: tuple[Problem, ...] = ()

    def __str__(self) -> str:
        how = {"current": "is current", "cache": "came from the cache", "compiled": "was built"}[self.origin]
        took = f" in {self.seconds:.1f} s" if self.origin == "compiled" else ""
        warnings = (f"\nwarning: {describe(self.source, warning)}" for warning in self.warnings)
        return f"{self.output.name} {how}{took} ({self.size / 1000:,.0f} kB){''.join(warnings)}"


async def build(source: ActionSource, output: Path, progress: Progress | None = None) -> Build:
    """Make `output` current, or raise BuildError and leave it as it was.

    Cancelling the task ends the compiler. `bridge.submit(build(...))` is a background build.
    """
    began, output = time.perf_counter(), output.absolute()
    if output.suffix != ".wasm" or output.is_dir():
        raise InvalidInput([Problem("A component is a file whose name ends in .wasm.", str(output))])
    origin: BuildOrigin = "current"
    if not (record := current_record(source, output)):
        report = progress or report_installs_only
        guard = cache_dir("locks") / joint_hash(output.resolve())
        async with locked(guard, lambda: report(f"Waiting for another build of {output.name}")):
            origin, record = await _make_current(source, output, report)
    seconds = time.perf_counter() - began
    return Build(source, output, origin, record.component, output.stat().st_size, seconds, record.warnings)


async def _make_current(
    source: ActionSource, output: Path, progress: Progress
) -> tuple[BuildOrigin, BuildRecord]:
    if record := current_record(source, output):
        return "current", record
    compiler = compiler_for(source)
    tools = await compiler.tool_version(source, progress)
    for _ in range(_ATTEMPTS):
        digest, recipe, began = source.digest(), compiler.recipe(), time.time_ns()
        cached = cache_dir("builds") / f"{joint_hash(digest, recipe, tools)}.wasm"
        async with locked(cached, lambda: progress("Waiting for another build of the same source")):
            with suppress(FileNotFoundError):  # Another process may be pruning it.
                if record := current_record(source, cached):
                    await asyncio.to_thread(_publish, cached.read_bytes(), record, output)
                    cached.touch()
                    return "cache", record
            compiled = await compiler.compile_action(source, progress)
            imports = hash_imports(source, compiled.inputs)
            if digest != source.digest() or _edited_since(began, compiled.inputs):
                progress("The source changed meanwhile; building again")
                continue
            sha256 = hashlib.sha256(compiled.wasm).hexdigest()
            record = BuildRecord(
                source.language, source.engine, digest, imports, recipe, sha256, compiled.warnings
            )
            await asyncio.to_thread(_publish, compiled.wasm, record, cached, output)
        prune_cache(cached.parent, CACHE_BYTES, ".wasm", RECORD_SUFFIX)
        return "compiled", record
    raise BuildError(source, [Problem("The source kept changing during the build. Build it again.")])


def _edited_since(began: int, inputs: tuple[Path, ...]) -> bool:
    written_by_cargo = ("Cargo.lock", "bindings.rs")
    times = (
        file.stat().st_mtime_ns for file in inputs if file.name not in written_by_cargo and file.exists()
    )
    return any(began < modified <= time.time_ns() for modified in times)


def _publish(wasm: bytes, record: BuildRecord, *places: Path) -> None:
    """The record names the component's hash, so a crash between the two writes reads as stale."""
    for place in places:
        write_atomic(place, wasm)
        record.write_beside(place)
