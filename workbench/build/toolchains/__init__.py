"""The outside programs that we need: from PATH if good enough, else installed once in the user's cache.

program(name)           the path of one of TOOLS
npm_packages(folder)    a folder with the node_modules that a package.json and its lock pin
environment(path)       the variables to run such a program with

Both have an async twin, `provide` and `provide_packages`. Nothing here imports more than filelock and
platformdirs until there is something to install, as the wheel's build hook uses it too.
"""

from pathlib import Path

from workbench.bridge import wait
from workbench.build.progress import Progress
from workbench.build.toolchains.installs import ToolchainError
from workbench.build.toolchains.npm import provide_packages
from workbench.build.toolchains.programs import TOOLS, environment, find, provide

__all__ = [
    "TOOLS",
    "ToolchainError",
    "environment",
    "find",
    "npm_packages",
    "program",
    "provide",
    "provide_packages",
]


def program(name: str, progress: Progress | None = None) -> Path:
    return wait(provide(name, progress))


def npm_packages(folder: Path, progress: Progress | None = None) -> Path:
    return wait(provide_packages(folder, progress))
