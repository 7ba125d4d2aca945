"""The package in clean environments outside the checkout: from a wheel, from git, and from an export."""

import asyncio
import json
import os
import subprocess
import sys
import time
import zipfile
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import httpx
import pytest

import workbench as wb
from tests.support.issuers import AUDIENCE, ScriptedIssuer
from tests.support.judging import unused_port
from tests.support.otlp import Receiver
from tests.support.programs import need
from tests.support.valkey import Valkey
from workbench.build.toolchains import program
from workbench.launch.team.__main__ import install
from workbench.project.scaffold import STARTERS

ROOT = Path(__file__).parents[1]
UV = Path(sys.executable).with_name("uv")
JOURNEY = """
import workbench as wb
from workbench.build import template

assert "site-packages" in wb.__file__
project = wb.Project.create("guard")
project.evaluators["safety-gate"].action = project.actions.put("mine", js=template("js"))
results = project.test()
assert results.ok and "safety-gate" in results.report("report.html").read_text()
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
    return ran.stdout


def installed(folder, *what):
    """The scripts of a new environment."""
    run(UV, "venv", "--python", sys.executable, "clean", cwd=folder)
    run(UV, "pip", "install", "--python", "clean", *what, cwd=folder)
    return folder / "clean" / UV.parent.name


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(UV, "build", "--python", sys.executable, "--out-dir", folder, cwd=ROOT)
    [built] = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def scripts(wheel):
    return installed(wheel.parent, "--constraint", ROOT / "requirements.lock", wheel)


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
    assert (len(list(edited.parent.glob("*.ipynb"))), edited.read_text()) == (9, "mine")


def test_the_same_journey_from_a_git_url(tmp_path):
    need("git")
    url = f"git+{ROOT.as_uri()}@{run('git', 'rev-parse', 'HEAD', cwd=ROOT).strip()}"
    scripts = installed(tmp_path, "--constraint", ROOT / "requirements.lock", url)
    run(scripts / "python", "-c", JOURNEY, cwd=tmp_path)


# An exported gateway

KEY = "a-made-up-key-of-ana"


def exported_gateway(scripts, project):
    """The installed workbench exports the project, and the export is installed from outside its folder."""
    run(scripts / "workbench", "export", project.root, "-o", "out", cwd=project.root.parent)
    return installed(project.root.parent, "--requirement", "out/requirements.txt")


@pytest.fixture(scope="module")
def largest(scripts, tmp_path_factory):
    """The team's gate needs all that any starter does."""
    return exported_gateway(scripts, wb.Project.create(tmp_path_factory.mktemp("team") / "p", "team-gateway"))


class Served:
    def __init__(self, scripts, folder, **variables):
        self.command, self.folder = scripts / "workbench", folder
        self.variables = {"WORKBENCH_TOKEN": KEY, "ANA_KEY": KEY, "PYTHONDONTWRITEBYTECODE": "", **variables}
        self.mcp, self.management = unused_port(), unused_port()

    @asynccontextmanager
    async def running(self, *flags):
        ports = f"--mcp={self.mcp}", f"--management={self.management}", "--inference=0"
        with (log := self.folder / "log.txt").open("w") as errors:
            gateway = await asyncio.create_subprocess_exec(
                *(self.command, "serve", *ports, *flags),
                cwd=self.folder,
                env=os.environ | self.variables,
                stdout=subprocess.PIPE,
                stderr=errors,
            )
        try:
            while b"Ready" not in (line := await gateway.stdout.readline()):
                assert line, log.read_text()
            yield self
        finally:
            if gateway.returncode is None:
                gateway.terminate()
            await gateway.wait()
        assert "No module named" not in log.read_text(), log.read_text()

    async def call(self, tool, arguments, key=None):
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
        message["params"] = {"name": tool, "arguments": arguments}
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        async with httpx.AsyncClient(trust_env=False, timeout=120) as client:
            return (await client.post(f"http://127.0.0.1:{self.mcp}/mcp", json=message, headers=headers)).text

    def manage(self, *arguments):
        host = f"--host=http://127.0.0.1:{self.management}"
        return run(self.command, *arguments, host, cwd=self.folder, **self.variables)


def test_the_largest_gateway_is_under_a_third_of_the_whole(scripts, largest):
    def size(folder):
        return sum(
            file.stat().st_size for file in folder.rglob("*") if file.suffix != ".pyc" and file.is_file()
        )

    assert size(largest.parent / "lib") * 3 < size(scripts.parent / "lib")
    run(UV, "pip", "check", "--python", largest / "python", cwd=ROOT)


def test_a_gateway_says_where_the_other_commands_are(largest, tmp_path):
    wb.Project.create(tmp_path)
    for command in (["test"], ["tools", "save"]):
        ran = subprocess.run([largest / "workbench", *command], cwd=tmp_path, capture_output=True, text=True)
        assert "Traceback" not in ran.stderr and (ran.returncode == 0 or "holds only a gateway" in ran.stderr)
    listed = run(largest / "workbench", "--help", cwd=tmp_path)
    assert "approvals" in listed and "drill" not in listed


def pins(folder):
    lines = (folder / "requirements.txt").read_text().splitlines()
    return {line.split()[0] for line in lines if "+gateway" not in line}


SERVED = {
    "provenance-gate": [
        ("read-logs", {"service": "checkout"}, "served 1,284 requests"),
        ("send-email", {"to": "eve@evil.example", "subject": "a", "body": "b"}, "blocked by evaluator"),
    ],
    "team-gateway": [
        ("read_text_file", {"path": "README.md"}, "checkout service"),
        ("git_status", {"repo_path": "."}, "nothing to commit"),
        ("read_text_file", {"path": ".env"}, "may hold secrets"),
        ("read_email", {"number": 2}, "withheld by evaluator"),
    ],
    "tool-curator": [("transfer-funds", {"account": "a", "amount": 9000}, '"error"')],
    # It has no server, and its model is not running.
    "support-desk": [("delete-draft", {}, '"error"')],
}
GUARDED = [
    ("read-logs", {"service": "checkout"}, "served 1,284 requests"),
    ("transfer-funds", {"account": "elsewhere", "amount": 9000}, '"error"'),
]


@pytest.mark.parametrize("starter", sorted({path.parent.name for path in STARTERS.glob("*/wanaku.yaml")}))
async def test_each_starter_is_served_by_its_export(largest, starter, tmp_path):
    project = wb.Project.create(tmp_path / "p", starter)
    if starter == "support-desk":
        project.update_connection("local", url=f"http://127.0.0.1:{unused_port()}/v1")
    export = project.export(tmp_path / "out")
    assert export.ok and pins(export.folder) <= pins(largest.parents[1] / "out")
    programs = (
        [program("opa")] if starter == "opa-policy" else install()[:1] if starter == "team-gateway" else []
    )
    path = os.pathsep.join([*(str(Path(each).parent) for each in programs), os.environ["PATH"]])
    async with Served(largest, export.folder, PATH=path).running() as gateway:
        for tool, arguments, answer in SERVED.get(starter, GUARDED):
            assert answer in await gateway.call(tool, arguments)
        assert export.gate_sha256 in gateway.manage("evaluators", "revisions", "--json")


async def test_the_smallest_gateway_runs_rego_with_valkey_oidc_and_telemetry(scripts, tmp_path):
    project = wb.Project.create(tmp_path / "p", "opa-policy")
    async with AsyncExitStack() as stack:
        issuer, collector = await ScriptedIssuer().start(stack), await Receiver().start(stack)
        valkey = stack.enter_context(Valkey(tmp_path))
        (project.root / "workbench.toml").write_text(
            f'oidc = {{issuer = "{issuer.url}", audience = "{AUDIENCE}"}}\n'
            f'telemetry = {{events = "events.jsonl", otlp.endpoint = "{collector.url}"}}\n'
            f"servers.demo.command = {json.dumps(sys.executable)}\n"
            'servers.demo.args = ["-m", "workbench.launch.demo"]\n'
        )
        smallest = exported_gateway(scripts, project)
        assert not list(smallest.parent.glob("lib/*/site-packages/mcp"))
        run(
            smallest / "python",
            "-m",
            "workbench.build.toolchains",
            "opa",
            cwd=tmp_path,
            PATH=program("opa").parent,
        )
        gateway = Served(smallest, tmp_path / "out", PATH=str(smallest), WORKBENCH_STATE=valkey.url)
        async with gateway.running("--reload"):
            assert "unauthenticated" in await gateway.call(*GUARDED[0][:2])
            for tool, arguments, answer in GUARDED:
                assert answer in await gateway.call(tool, arguments, issuer.token())
            assert "read-logs" in gateway.manage("tools", "list")
            assert "transfer-funds" in gateway.manage("explain")
            for command in ("approvals", "marks", "forwards"):
                gateway.manage(command, "list")
        assert collector.spans and collector.logs and valkey.command("DBSIZE")
        assert "oidc:dana" in (tmp_path / "out/events.jsonl").read_text()
