"""The files that install and start an export. tests/test_installed.py runs a gateway from them."""

import configparser
import os
import re
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import packages_distributions, version

import grimp
import pytest
from click.testing import CliRunner
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import workbench as wb
from workbench.cli import main

KEY = "ghp_" + "a1B2c3D4e5F6" * 3
UNIT = "workbench-gateway.service"


def required(folder):
    lines = (folder / "requirements.txt").read_text().splitlines()
    return {each.name: each for each in (Requirement(line) for line in lines if line[0] not in "#-")}


def libraries_that_serve_can_import():
    """However lazily."""
    graph = grimp.build_graph(
        "gateway",
        "workbench",
        include_external_packages=True,
        exclude_type_checking_imports=True,
        cache_dir=None,
    )
    reached, left = set(), {"workbench.cli.serve", *graph.find_descendants("gateway")}
    while left:
        reached.add(module := left.pop())
        left |= {
            module.rpartition(".")[0] or module,
            *graph.find_modules_directly_imported_by(module),
        } - reached
    return {name for name in reached if "." not in name} - {"gateway", "workbench", *sys.stdlib_module_names}


def test_the_requirements_have_each_library_that_the_gateway_can_import(project):
    (project.root / "workbench.toml").write_text("")
    pins, homes = required(project.export("out").folder), packages_distributions()
    lacking = {
        name
        for name in libraries_that_serve_can_import()
        if not any(canonicalize_name(each) in pins for each in homes.get(name, ()))
    }
    # Two read tables of cases, and one installs programs. Python 3.14 brings its own zstd.
    assert lacking - {"compression", "backports"} == {"openpyxl", "pandas", "rattler"}
    assert ("backports-zstd" in pins) == (sys.version_info < (3, 14))
    assert not pins.keys() & {"jupyterlab", "componentize-py", "numpy", "mcp"}


def test_each_library_is_pinned_to_the_tested_version_and_no_host_is_named(project):
    folder = project.export("out").folder
    pins = required(folder)
    [wheel] = folder.glob("*.whl")
    assert wheel.name.split("-")[1] in pins.pop("evaluator-workbench").specifier
    assert {name: str(each.specifier) for name, each in pins.items()} == {n: f"=={version(n)}" for n in pins}
    assert "://" not in (folder / "requirements.txt").read_text() + (folder / "Containerfile").read_text()
    assert "mcp" in pins  # For the demo server.


def test_the_same_code_gives_the_same_files_and_an_earlier_wheel_goes(project):
    first = (project.export("out").folder / "SHA256SUMS").read_text()
    assert (project.export("other").folder / "SHA256SUMS").read_text() == first
    (project.root / "workbench.toml").write_text("")  # So that the wheel needs no `mcp`.
    [wheel] = project.export("out").folder.glob("*.whl")
    assert wheel.name not in first
    assert not list(project.export("out", target="wanaku").folder.glob("*.whl"))


def test_an_edited_unit_and_the_folders_own_git_attributes_are_kept(project):
    folder = project.export("out").folder
    assert (folder / ".gitattributes").read_text() == "* -text\n"
    (folder / ".gitattributes").write_text("mine")
    assert (project.export("out").folder / ".gitattributes").read_text() == "mine"
    (folder / UNIT).write_text("mine")
    with pytest.raises(wb.Error, match=f"{UNIT} would be overwritten"):
        project.export("out")


def test_the_unit_is_sound(project):
    folder = project.export("out").folder
    unit = configparser.ConfigParser(strict=False)
    unit.read(folder / UNIT)
    assert unit["Service"]["User"] == unit["Service"]["StateDirectory"] == "workbench-gateway"
    if sys.platform == "linux" and (os.environ.get("CI") or shutil.which("systemd-analyze")):
        text = (folder / UNIT).read_text()
        (folder / UNIT).write_text(re.sub(r"(?m)^ExecStart=\S+", f"ExecStart={sys.executable}", text))
        verified = subprocess.run(
            ["systemd-analyze", "verify", folder / UNIT], capture_output=True, text=True
        )
        assert verified.returncode == 0 and UNIT not in verified.stderr, verified.stderr


def test_no_file_holds_a_secret_and_the_page_names_each_variable(project, monkeypatch):
    (project.root / "workbench.toml").write_text(
        'callers.ana.key = "env:ANA_KEY"\n'
        'servers.git = {command = "git-server", env = {GITHUB_TOKEN = "env:GIT_KEY", MAX_TOKENS = "9"}}\n'
        'telemetry.otlp = {endpoint = "https://otel.example", headers = {authorization = "env:OTEL_KEY"}}\n'
    )
    for name in (variables := ("ANA_KEY", "GIT_KEY", "OTEL_KEY")):
        monkeypatch.setenv(name, KEY)
    (project.root / ".env").write_text(KEY)
    export = project.export("out")
    assert export.ok and UNIT in export.files
    assert not [name for name in export.files if KEY.encode() in (export.folder / name).read_bytes()]
    assert all(f"Set `{name}`" in (export.folder / "PORTABILITY.md").read_text() for name in variables)
    copied = re.findall(r"(?m)^COPY (.*) \S+$", (export.folder / "Containerfile").read_text())
    assert set(" ".join(copied).split()) <= {name.partition("/")[0] for name in export.files}
    [wheel] = export.folder.glob("*.whl")
    assert {
        name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist() if "dist-info" not in name
    } == {
        "gateway",
        "workbench",
    }


@pytest.mark.parametrize(
    "line",
    [
        'servers.a = {command = "a", env = {DB_PASSWORD = "hunter2"}}',
        f'servers.a = {{command = "a", args = ["--login", "{KEY}"]}}',
        'servers.a = {url = "https://a.example/mcp", headers = {Authorization = "Bearer hunter2"}}',
        'servers.a.url = "https://a.example/mcp?api_key=hunter2"',
        'telemetry.otlp = {endpoint = "https://otel.example", headers = {x-api-key = "hunter2"}}',
    ],
)
def test_a_key_in_the_settings_is_an_error_and_gets_into_no_image(project, line):
    folder = project.export("out").folder
    (project.root / "workbench.toml").write_text(line)
    ran = CliRunner().invoke(main, ["export", str(project.root), "-o", str(folder)])
    assert ran.exit_code == 1 and "holds a credential" in ran.output
    assert "hunter2" not in ran.output and KEY not in ran.output
    assert not (folder / "Containerfile").exists() and not (folder / UNIT).exists()


def test_the_exit_status_follows_the_check(project):
    def status():
        return CliRunner().invoke(main, ["export", str(project.root), "-o", "out"]).exit_code

    assert status() == 0
    project.rules = [*project.rules, {"id": "a", "effect": "deny", "selectors": {"marks": ["never-set"]}}]
    assert status() == 1
