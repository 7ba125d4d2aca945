"""The resident Node process that bundles and checks JavaScript and TypeScript (host/serve.js)."""

import asyncio
import atexit
import json
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import workbench.build.host_api as host_api
import workbench.build.toolchains as toolchains
from gateway import reaper
from gateway.model.errors import Problem, suggest
from workbench.build.diagnostics import BuildError, read_source
from workbench.build.progress import Progress
from workbench.build.source import ActionSource
from workbench.build.toolchains.npm import MANIFESTS

HOME = Path(__file__).parent


@dataclass(frozen=True, slots=True)
class Bundle:
    script: str
    """What `load` in guest/runtime.js takes."""
    polyfills: list[str]
    may_read_clock: bool
    extensions: tuple[str, ...]
    inputs: tuple[Path, ...]
    warnings: tuple[Problem, ...]


class _NodeProcess:
    """Driven from threads, so that it belongs to no one event loop. It ends when we do."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        atexit.register(self._stop)

    def ask(self, command: list[Path], request: dict[str, Any]) -> Any:
        with self._lock:
            if self._process is None or self._process.poll() is not None or self._process.args != command:
                self._stop()
                # In a session of its own, so that interrupting a cell does not end it.
                pipe = subprocess.PIPE
                self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, **reaper.OWN_SESSION)
            assert self._process.stdin and self._process.stdout
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
            if line := self._process.stdout.readline():
                return json.loads(line)
            return {"crash": f"Node ended with status {self._process.wait()}."}

    def _stop(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()
            self._process = None


_node = _NodeProcess()


async def bundle_action(source: ActionSource, progress: Progress, text: str | None = None) -> Bundle:
    """Raises BuildError. `text` stands in for the entry file."""
    request: dict[str, Any] = {
        "operation": "action",
        "root": str(source.root),
        "entry": str(source.entry),
        "text": (read_source(source, source.entry) if text is None else text)
        .encode(errors="replace")
        .decode(),
        "engine": source.engine,
        "api": host_api.names_by_interface("js"),
        "extensions": host_api.extensions(),
        "packageFolders": [],
    }
    answer = await _ask(request, progress)
    # A fresh clone has a lock file but no node_modules.
    is_locked = all((source.path / name).is_file() for name in MANIFESTS)
    if is_locked and any(problem.get("needsPackages") for problem in answer["problems"]):
        installed = await toolchains.provide_packages(source.path, progress)
        answer = await _ask(request | {"packageFolders": [str(installed / "node_modules")]}, progress)
        inputs = answer.get("inputs", [])
        answer["inputs"] = [file for file in inputs if not Path(file).is_relative_to(installed.resolve())]
    if answer["problems"]:
        raise BuildError(source, map(_problem, answer["problems"]), text)
    warnings = tuple(map(_problem, answer["warnings"]))
    files = tuple(map(Path, answer["inputs"]))
    extensions = tuple(answer["extensions"])
    return Bundle(answer["script"], answer["polyfills"], answer["mayReadClock"], extensions, files, warnings)


async def bundle_guest(bundle: Bundle | None, engine: str, progress: Progress) -> str:
    """The module for jco: our runtime around one action or, for None, the one that runs previews.

    With an empty script, the module takes its action from its first call.
    """
    action = bundle and {
        "script": bundle.script,
        "polyfills": bundle.polyfills,
        "mayReadClock": bundle.may_read_clock,
    }
    extensions = bundle.extensions if bundle else host_api.extensions()
    request = {"operation": "guest", "action": action, "engine": engine, "extensions": extensions}
    return str((await _ask(request, progress))["code"])


async def _ask(request: dict[str, Any], progress: Progress) -> Any:
    node = await toolchains.provide("node", progress)
    packages = await toolchains.provide_packages(HOME, progress)
    answer = await asyncio.to_thread(_node.ask, [node, HOME / "host" / "serve.js", packages], request)
    if "crash" in answer:
        raise toolchains.ToolchainError(f"The bundler failed: {answer['crash'][:1000]}")
    return answer


def _problem(found: dict[str, Any]) -> Problem:
    advice = suggest(found["misspelled"], found["choices"]) if "misspelled" in found else ""
    return Problem(found["message"] + advice, found.get("file"), found.get("line"), found.get("column"))
