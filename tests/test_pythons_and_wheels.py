"""Which Pythons and systems can install the workbench, and the workflows that run on GitHub."""

import os
import subprocess
import sys
from importlib.metadata import metadata
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

from tests.support.conda import conda_program

ROOT = Path(__file__).parents[1]
UV = Path(sys.executable).with_name("uv")
REFUSAL = "Python 3.14.0 crashes when it runs an action. Install Python 3.14.1 or later."


def run(*command, **variables):
    environment = os.environ | {"UV_SYSTEM_CERTS": "1"} | variables
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, encoding="utf-8")


@pytest.mark.parametrize("python", ["3.11", "3.15"])
@pytest.mark.parametrize(
    "system",
    [
        "x86_64-apple-darwin",
        "aarch64-apple-darwin",
        "x86_64-pc-windows-msvc",
        "x86_64-manylinux_2_28",
        "aarch64-manylinux_2_28",
    ],
)
def test_every_locked_package_has_a_wheel(system, python, tmp_path):
    ran = run(
        *(UV, "pip", "install", "--dry-run", "--target", tmp_path, "--only-binary", ":all:"),
        *("--python-platform", system, "--python-version", python, "-r", "requirements.lock"),
        MACOSX_DEPLOYMENT_TARGET="15.0" if python == "3.15" else "13.0",
    )
    assert ran.returncode == 0, ran.stderr


def test_the_python_that_aborts_is_refused_at_setup_at_install_and_before_an_action_runs(tmp_path):
    python = conda_program("python ==3.14.0 *_cp314")
    assert run(python, "run", "setup").stderr.strip() == REFUSAL

    # pip reads this. uv heeds only its lower bound, so there the next refusal is the first.
    allowed = SpecifierSet(metadata("evaluator-workbench")["Requires-Python"])
    assert [version in allowed for version in ("3.11.0", "3.14.0", "3.14.1")] == [True, False, True]

    install = (UV, "pip", "install", "--python", python, "--target", tmp_path, "-c", "requirements.lock")
    installed = run(*install, "-r", "pyproject.toml")
    assert installed.returncode == 0, installed.stderr
    load = "import sys, gateway.wasm; gateway.wasm.load_component(open(sys.argv[1], 'rb').read())"
    ran = run(python, "-c", load, "actions/dist/safety_review_action.wasm", PYTHONPATH=str(tmp_path))
    assert ran.returncode == 1 and REFUSAL in ran.stderr, ran.stderr


@pytest.mark.parametrize("folder", [".github", "workbench/project/starters/common/dot-github"])
def test_actionlint_accepts_the_workflow(folder):
    [workflow] = (ROOT / folder / "workflows").iterdir()
    ran = run(conda_program("actionlint 1.7.*"), workflow)
    assert ran.returncode == 0, ran.stdout + ran.stderr
