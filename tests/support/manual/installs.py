"""Lets pip run with no index: it installs the workbench, and finds the libraries where the tests do."""

import os
import shutil
import sysconfig
from pathlib import Path

from tests.support.manual.pages import ROOT

_SOURCE = ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE")
_PACKAGED = ("gateway", "workbench", "wit", "actions", "notebooks")
_LEFTOVERS = shutil.ignore_patterns("__pycache__", "node_modules", "target")


def borrow_libraries():
    """For each environment that the page has made. The rest of it runs what is installed there."""
    for folder in (Path.home(), Path.cwd()):
        for packages in folder.glob("*/lib/python*/site-packages"):
            (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"), "utf-8")
    os.environ.pop("PYTHONPATH", None)
    # pip reads the last two backwards: "0" turns isolation and compiling off.
    os.environ |= {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0", "PIP_NO_COMPILE": "0"}


def copy_of_the_repository():
    """A build writes the Studio's bundle, which other tests are reading in the checkout."""
    copy = Path.home() / "repository"
    for name in _PACKAGED:
        shutil.copytree(ROOT / name, copy / name, ignore=_LEFTOVERS)
    for name in _SOURCE:
        shutil.copy(ROOT / name, copy)
    return copy
