"""Which programs we use, when one on PATH will do, and where ours go."""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from gateway.environment import inherited, search_path
from gateway.files import cache_dir
from gateway.model.errors import suggest
from workbench.build.progress import Progress, to_stderr
from workbench.build.toolchains.installs import ToolchainError, install_once

WASM_TARGET = "wasm32-unknown-unknown"
_CONDA_FOLDERS = ("bin", "Library/bin", "Scripts", ".") if os.name == "nt" else ("bin",)


@dataclass(frozen=True, slots=True)
class Tool:
    title: str
    executable: str
    purpose: str
    packages: tuple[str, ...]
    """What to install from conda-forge."""
    minimum: tuple[int, ...] = ()
    version_flag: str = "--version"
    problem: Callable[[Path, tuple[int, ...]], str | None] = lambda path, version: None
    """Why a copy of this version will still not do."""

    @property
    def home(self) -> Path:
        recipe = hashlib.sha256(" ".join(self.packages).encode()).hexdigest()[:8]
        return cache_dir("toolchains") / f"{self.executable}-{recipe}"

    @property
    def requirement(self) -> str:
        return f"{self.title} {_dotted(self.minimum)} or later" if self.minimum else self.title


@dataclass(frozen=True, slots=True)
class Found:
    path: Path | None
    """None if it has yet to be installed."""
    passed_over: str | None = None
    """Why the one on PATH is not used."""


def _node_problem(node: Path, version: tuple[int, ...]) -> str | None:
    if (21,) <= version < (22, 12):
        return "is between the versions that the bundler supports (20.19, or 22.12 and later)"
    return None if shutil.which("npm", path=environment(node)["PATH"]) else "has no npm"


def _cargo_problem(cargo: Path, version: tuple[int, ...]) -> str | None:
    rustc = shutil.which("rustc", path=environment(cargo)["PATH"])
    library = _output(rustc, "--print", "target-libdir", "--target", WASM_TARGET) if rustc else ""
    if not (library and Path(library).is_dir()):
        return f"has no {WASM_TARGET} target (`rustup target add {WASM_TARGET}` adds it)"
    if not any(Path(library).parents[1].glob("*/bin/wasm-component-ld*")):
        return "comes without the linker wasm-component-ld"
    return None if os.name == "nt" or shutil.which("cc") else "has no C compiler to link build scripts with"


TOOLS = {
    "node": Tool(
        "Node.js",
        "node",
        "JavaScript and TypeScript actions",
        ("nodejs 24.*",),
        (20, 19),
        problem=_node_problem,
    ),
    "cargo": Tool(
        "Rust",
        "cargo",
        "Rust actions",
        ("rust 1.96.*", f"rust-std-{WASM_TARGET} 1.96.*"),
        (1, 88),
        problem=_cargo_problem,
    ),
    "opa": Tool("OPA", "opa", "the opa engine", ("opa >=1,<2",), (1,), version_flag="version"),
    "valkey-server": Tool(
        "Valkey", "valkey-server", "state shared by replicas", ("valkey-server >=8",), (8,)
    ),
    "ollama": Tool("Ollama", "ollama", "a local model", ("ollama 0.24.* cpu*",), (0, 24)),
    "llama-server": Tool("llama.cpp", "llama-server", "a local model with flags", ("llama.cpp * cpu*",)),
}


def find(name: str) -> Found:
    """Look without installing: on PATH first, then in the cache."""
    if name not in TOOLS:
        raise ToolchainError(f"There is no toolchain named '{name}'.{suggest(name, TOOLS)}")
    tool = TOOLS[name]
    on_path = _on_path(tool, search_path())
    if on_path.path:
        return on_path
    folders = os.pathsep.join(str(tool.home / folder) for folder in _CONDA_FOLDERS)
    ours = shutil.which(tool.executable, path=folders)
    return Found(Path(ours) if ours else None, on_path.passed_over)


async def provide(name: str, progress: Progress | None = None) -> Path:
    """The program, installed first if need be. Progress goes to standard error unless it is asked for."""
    found = find(name)
    if found.path:
        return found.path
    tool, report = TOOLS[name], progress or to_stderr
    by_hand = f"Put {tool.requirement} on PATH" + (f"; {found.passed_over}." if found.passed_over else ".")

    async def fill(staging: Path) -> None:
        try:
            # An exported gateway has no py-rattler.
            from workbench.build.toolchains.conda import install_packages

            await install_packages(tool.packages, staging, tool.home, tool.title, report)
        except Exception as error:  # py-rattler's errors have no base class of their own.
            cause = str(error).strip().partition("\n")[0]
            raise ToolchainError(
                f"{tool.title} could not be installed from conda-forge: {cause}\n"
                f"Check the network and try again, or name a mirror in WORKBENCH_CONDA_CHANNEL. Or: {by_hand}"
            ) from error

    await install_once(tool.home, fill, what=tool.title, by_hand=by_hand, progress=report)
    if not (path := find(name).path):
        raise ToolchainError(f"{tool.home} holds no {tool.executable}. Delete that folder and try again.")
    return path


def environment(program: Path) -> dict[str, str]:
    """Our variables with the program's folder first on PATH, so that it finds its own companions."""
    return {**inherited(), "PATH": os.pathsep.join([str(program.parent), search_path()])}


def version(name: str, path: Path) -> str:
    return _dotted(_version(TOOLS[name], path))


@cache
def _on_path(tool: Tool, folders: str) -> Found:
    if not (found := shutil.which(tool.executable, path=folders)):
        return Found(None)
    path = Path(found).absolute()
    numbers = _version(tool, path)
    if numbers < tool.minimum:
        return Found(None, f"{path} is version {_dotted(numbers)}" if numbers else f"{path} does not run")
    problem = tool.problem(path, numbers)
    return Found(None, f"{path} {problem}") if problem else Found(path)


def _version(tool: Tool, path: Path) -> tuple[int, ...]:
    match = re.search(r"\d+(\.\d+)+", _output(path, tool.version_flag))
    return tuple(map(int, match[0].split("."))) if match else ()


def _output(*command: str | Path) -> str:
    # Ollama would ask whichever server is running, and give that one's version.
    variables = inherited() | {"OLLAMA_HOST": "127.0.0.1:0"}
    try:
        run = subprocess.run(command, capture_output=True, timeout=30, check=True, env=variables)
        return os.fsdecode(run.stdout).strip()
    except (OSError, subprocess.SubprocessError):
        return ""


def _dotted(numbers: tuple[int, ...]) -> str:
    return ".".join(map(str, numbers))
