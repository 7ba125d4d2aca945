"""The wheel, built from the source distribution and installed in a clean environment outside the checkout."""

import os
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import httpx
import pytest

from tests.support.judging import unused_port

ROOT = Path(__file__).parents[1]
UV = Path(sys.executable).with_name("uv")
JOURNEY = """
import workbench as wb
from workbench.build import template

assert "site-packages" in wb.__file__
project = wb.Project.create("guard")
project.evaluators["safety-gate"].action = project.actions.put("mine", js=template("js"))
assert project.test().ok
assert "safety-gate" in wb.Studio(project)._repr_mimebundle_()[0]["text/html"]
with project.serve() as gw:
    assert gw.send(wb.call("restart-database", {"target": "prod"})).code == -32001
    assert "checkout" in gw.send(wb.call("read-logs", {"service": "checkout"})).text
"""


def run(*command, cwd, **variables):
    # Without its bytecode, a clean environment compiles every library again for each command.
    environment = {**os.environ, "UV_SYSTEM_CERTS": "1", "PYTHONDONTWRITEBYTECODE": "", **variables}
    ran = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(UV, "build", "--python", sys.executable, "--out-dir", folder, cwd=ROOT)
    [built] = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def scripts(wheel):
    folder = wheel.parent
    run(UV, "venv", "--python", sys.executable, "clean", cwd=folder)
    run(
        UV,
        "pip",
        "install",
        "--python",
        "clean",
        "--constraint",
        ROOT / "requirements.lock",
        wheel,
        cwd=folder,
    )
    return folder / "clean" / UV.parent.name


def test_the_wheel_holds_the_studios_bundle_and_no_build_leftovers(wheel):
    assert b"cm-editor" in zipfile.ZipFile(wheel).read("workbench/studio/static/studio.js")
    folders = {part for name in zipfile.ZipFile(wheel).namelist() for part in name.split("/")}
    assert folders & {"node_modules", "target", "__pycache__", "tests"} == set()


def test_a_project_is_created_built_tested_shown_and_launched(scripts, tmp_path):
    run(scripts / "python", "-c", JOURNEY, cwd=tmp_path)


@pytest.mark.parametrize("starter", ["safety-gate", "tool-curator", "opa-policy", "provenance-gate"])
def test_shipped_components_need_no_node_and_no_rust(scripts, starter, tmp_path):
    bare = {"PATH": "", "WORKBENCH_NO_DOWNLOADS": "1", "WORKBENCH_CACHE": str(tmp_path / "cache")}
    run(scripts / "workbench", "new", "guard", "--starter", starter, cwd=tmp_path, **bare)
    run(scripts / "workbench", "test", "guard", cwd=tmp_path, **bare)


def test_lab_copies_the_tutorials_keeps_edited_ones_and_opens_the_quick_start(scripts, tmp_path):
    (edited := tmp_path / "lab/03-actions.ipynb").parent.mkdir()
    edited.write_text("mine")
    port = unused_port()
    command = [scripts / "workbench", "lab", "lab", "--no-browser", f"--port={port}", "--ip=127.0.0.1"]
    environment = {**os.environ, "JUPYTER_TOKEN": "t", "JUPYTER_RUNTIME_DIR": str(tmp_path / "runtime")}
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as lab:
        try:
            for _ in range(600):
                assert lab.poll() is None
                try:
                    opened = httpx.get(f"http://127.0.0.1:{port}/?token=t", timeout=60, trust_env=False)
                    break
                except httpx.ConnectError:
                    time.sleep(0.2)
        finally:
            lab.terminate()
    assert opened.headers["location"].startswith("/lab/tree/01-quick-start.ipynb")
    assert (len(list(edited.parent.glob("*.ipynb"))), edited.read_text()) == (8, "mine")
