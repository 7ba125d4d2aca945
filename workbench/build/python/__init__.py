"""Python actions, made into a component by componentize-py.

guest/    runs in the component: the `wanaku` package that actions import, and exception reports
"""

import json
import shutil
import sys
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path

from workbench.build.compiler import CLOCK_WIT, WORLDS_WIT, Compiled, Previewable, recipe_of
from workbench.build.directory import BuildDirectory
from workbench.build.progress import Progress
from workbench.build.python.modules import ENTRY_MODULE, Modules, gather
from workbench.build.source import ActionSource

GUEST = Path(__file__).with_name("guest")
_HASH_SEED = Path(__file__).with_name("hash_seed.wat")
_RECIPE_FILES = [*GUEST.rglob("*.py"), _HASH_SEED, CLOCK_WIT, WORLDS_WIT]
# In every component, so that a build has what its preview had. Any other import needs its own previewer.
_COMMON = """
    __future__ abc ast base64 binascii bisect collections collections.abc contextlib copy csv
    dataclasses datetime decimal difflib enum fnmatch fractions functools hashlib heapq hmac html io
    ipaddress itertools json logging math operator os os.path pathlib posixpath random re shlex
    statistics string struct sys textwrap time tomllib types typing unicodedata urllib urllib.parse uuid
"""


def recipe() -> str:
    return recipe_of(_RECIPE_FILES)


async def tool_version(source: ActionSource, progress: Progress) -> str:
    return _componentize_py_version()


async def compile_action(source: ActionSource, progress: Progress) -> Compiled:
    modules = gather(source)
    with BuildDirectory(source, extensions=sorted(modules.extensions)) as directory:
        wasm = await _componentize(directory, _script(modules), modules.standard, progress)
    return Compiled(wasm, _inputs(source, modules))


async def prepare_preview(source: ActionSource, text: str | None, progress: Progress) -> Previewable:
    modules = gather(source, text)
    needs = sorted(modules.standard.difference(_COMMON.split()))
    return Previewable(
        _script(modules), _inputs(source, modules), tuple(needs), tuple(sorted(modules.extensions))
    )


async def compile_previewer(needs: tuple[str, ...], progress: Progress) -> bytes:
    with BuildDirectory(None) as directory:
        return await _componentize(directory, None, needs, progress)


@cache
def _componentize_py_version() -> str:
    return version("componentize-py")


def _script(modules: Modules) -> str:
    """What `load` in guest/wanaku/_runtime.py takes."""
    return json.dumps(
        {"entry": ENTRY_MODULE, "modules": modules.authored, "extensions": sorted(modules.extensions)}
    )


def _inputs(source: ActionSource, modules: Modules) -> tuple[Path, ...]:
    return tuple(source.root / file for file, _ in modules.authored.values())


async def _componentize(
    directory: BuildDirectory, script: str | None, standard: Iterable[str], progress: Progress
) -> bytes:
    from gateway.wasm import assemble

    app = directory.folder / "app"
    shutil.copytree(GUEST, app, ignore=shutil.ignore_patterns("__pycache__"))
    settings = f"SCRIPT = {script!a}\nSTANDARD_MODULES = {sorted({*_COMMON.split(), *standard})!a}\n"
    (app / "_action_settings.py").write_text(settings, encoding="ascii")
    (app / "_hash_seed.cpython-314-wasm32-wasi.so").write_bytes(assemble(_HASH_SEED.read_bytes()))
    # componentize-py would otherwise offer the guest every package that we have installed.
    (directory.folder / "venv" / "lib" / "site-packages").mkdir(parents=True)
    progress("Making the component with componentize-py")
    return await directory.make(
        "componentize-py",
        *(sys.executable, "-c", "import componentize_py; componentize_py.script()"),
        *("--quiet", "--wit-path", directory.wit, "--world", directory.world),
        *("componentize", "--stub-wasi", "--python-path", "app", "_action_app"),
        env={"VIRTUAL_ENV": "venv"},
    )
