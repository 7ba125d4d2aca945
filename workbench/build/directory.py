"""The temporary folder in which jco or componentize-py loads a module and saves it as a component."""

import asyncio
import os
import re
import shutil
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Self
from urllib.parse import unquote

import workbench.build.processes as processes
from gateway import environment
from gateway.model.errors import Problem
from workbench.build.compiler import CLOCK_WIT, EXTENSIONS, EXTENSIONS_WIT, WIT_FILE, WORLD, WORLDS_WIT
from workbench.build.diagnostics import BuildError
from workbench.build.source import ActionSource
from workbench.build.toolchains import ToolchainError

TIMEOUT_SECONDS = 180

# The tools replace every import of WASI with a trap, so the clock goes through them under another name.
_CLOCK, _DISGUISED_CLOCK = b"wasi:clocks/wall-clock@0.2.0", b"host:clocks/wall-clock@0.2.0"
_TOOL_VARIABLES = ("PATH", "HOME", "SYSTEMROOT", "PYTHONPATH", "LD_LIBRARY_PATH")
# How a guest reports an exception from the top level of the author's module.
_LOAD_FAILURE = re.compile(r"load-failure:([\w%.!~*'()/-]+);")
_WITH_LOCATION = re.compile(r"(.*) at ([^\n]+?):(\d+)((?:\n  from .*)*)\Z", re.DOTALL)


class BuildDirectory:
    """A scratch folder with the world for an action or, if `source` is None, for previews."""

    wit = "wit"

    def __init__(
        self, source: ActionSource | None, *, has_clock: bool = True, extensions: Sequence[str] = ()
    ) -> None:
        self._source, self._has_clock, self._extensions = source, has_clock, extensions
        self.world = (
            "preview" if not source else "extended" if extensions else "timed" if has_clock else WORLD
        )

    def __enter__(self) -> Self:
        self._scratch = Path(tempfile.mkdtemp(prefix="workbench-")).resolve()
        # componentize-js loses its own files if the temporary folder is inside the working one.
        self.folder = self._scratch / "work"
        wit = self.folder / self.wit
        dependencies = wit if self.world == WORLD else wit / "deps"
        dependencies.mkdir(parents=True)
        shutil.copy(WIT_FILE, dependencies)
        if self.world != WORLD:
            (wit / WORLDS_WIT.name).write_text(self._worlds(), encoding="utf-8")
            shutil.copy(EXTENSIONS_WIT, dependencies)
            (dependencies / CLOCK_WIT.name).write_bytes(CLOCK_WIT.read_bytes().replace(b"wasi:", b"host:"))
        return self

    def __exit__(self, *exception: object) -> None:
        shutil.rmtree(self._scratch, ignore_errors=True)

    async def make(self, tool: str, *command: str | Path, env: dict[str, str] | None = None) -> bytes:
        """Run a command that takes `-o FILE` last, and return that file."""
        # The snapshot could keep any variable that the tool passes on, and ours may hold secrets.
        kept = environment.inherited(_TOOL_VARIABLES)
        kept |= dict.fromkeys(("TMPDIR", "TEMP"), str(self._scratch))
        async with time_limit(tool, self._source):
            finished = await processes.run(
                *command, "-o", "out.wasm", cwd=self.folder, env=kept | (env or {})
            )
        if not finished.ok:
            raise _error(self._source, _explain(tool, finished.stderr + finished.stdout))
        scratch = os.fsencode(self._scratch)
        wasm = (self.folder / "out.wasm").read_bytes().replace(scratch, b"/build".ljust(len(scratch), b"_"))
        # A component's own imports come first. The name means nothing to a host anywhere after that.
        return wasm.replace(_DISGUISED_CLOCK, _CLOCK, 1) if self._has_clock else wasm

    def _worlds(self) -> str:
        """The tools import all that a world names, so an action gets a world with only its own extensions."""
        base = "timed" if self._has_clock else f"wanaku:evaluator/{WORLD}"
        imports = "".join(f"import {EXTENSIONS}/{name}; " for name in self._extensions)
        return f"{WORLDS_WIT.read_text(encoding='utf-8')}\nworld extended {{ include {base}; {imports}}}\n"


@asynccontextmanager
async def time_limit(tool: str, source: ActionSource | None) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            yield
    except TimeoutError:
        cause = f"{tool} was stopped after {TIMEOUT_SECONDS} s"
        raise _error(source, Problem(f"{cause}. Look for an endless loop outside evaluate().")) from None


def _error(source: ActionSource | None, problem: Problem) -> Exception:
    return BuildError(source, [problem]) if source else ToolchainError(problem.message)


def _explain(tool: str, output: str) -> Problem:
    if not (failure := _LOAD_FAILURE.search(output)):
        lines = [line[:300] for line in output.strip().splitlines() if not line.lstrip().startswith("at ")]
        return Problem(f"{tool} failed: " + "\n".join(lines[:12]))
    return load_failure(unquote(failure[1]))


def load_failure(description: str) -> Problem:
    """From a guest's account of an exception at the top level of the author's module."""
    when = ", as the module loaded" if description.startswith("Uncaught") else ""
    if placed := _WITH_LOCATION.match(description):
        return Problem(placed[1] + when, placed[2], int(placed[3]))
    return Problem(description + when)
