import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import httpx
import pytest
from mcp import Client as McpClient

import workbench as wb
from gateway.server.listeners import Address, listen
from tests.support.guests import guest
from tests.support.judging import unused_port
from tests.support.launches import (
    READ,
    RESTART,
    all_gone,
    blocking,
    eventually,
    family,
    is_served,
    model_server,
    post,
    rpc,
    without_servers,
)
from tests.support.released import RELEASE
from tests.support.stored import everything_in
from tests.support.valkey import Valkey
from workbench.client import ApiError, Client

SERVE = [sys.executable, "-m", "workbench", "serve", "--mcp", "0", "--inference", "0"]
KEY = "planted-connection-key"


def environment(folder, **variables):
    ours = {"WANAKU_MGMT_LISTEN": "127.0.0.1:0", "WANAKU_PERSIST_PATH": str(folder / "kept")}
    return os.environ | ours | variables


@contextmanager
def served(folder, *flags, launcher=(), **variables):
    log = folder / "log.txt"
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [*launcher, *SERVE, *flags],
            cwd=folder,
            env=environment(folder, **variables),
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        ) as process,
    ):
        try:
            banner = "".join(process.stdout.readline() for _ in range(4))
            assert "Ready" in banner, log.read_text()
            management, mcp, inference = re.findall(r"http://\S+", banner)
            yield SimpleNamespace(
                process=process, management=management, mcp=mcp, inference=inference, log=log.read_text
            )
        finally:
            process.terminate()


def test_a_stop_lets_calls_finish_and_the_log_has_each_query_and_no_key(tmp_path):
    asked, may_answer = threading.Event(), threading.Event()

    def answer(_):
        asked.set()
        may_answer.wait(60)
        return json.dumps({"level": "green", "reason": f"{KEY}\nforged"})

    project = without_servers(tmp_path)
    with model_server(answer) as model, ThreadPoolExecutor() as pool:
        project.connect("judge", url=f"{model}/v1", model="m", api_key="env:JUDGE_KEY")
        demo = "demo={python} -m workbench.launch.demo"
        variables = {"JUDGE_KEY": KEY, "WORKBENCH_TOKEN": "made-up", "WANAKU_INFERENCE_UPSTREAM": model}
        with served(
            tmp_path, "--stdio", demo, RUST_LOG="wanaku_feature_evaluator=debug", **variables
        ) as gateway:
            with pytest.raises(ApiError, match="token"):
                Client(gateway.management).tools()
            assert len(Client(gateway.management, "made-up").tools()) == 8
            processes = family(gateway.process.pid)

            call = pool.submit(rpc, gateway.mcp, wb.call("read-logs", {"service": KEY}))
            assert asked.wait(60)
            gateway.process.send_signal(signal.SIGINT)
            eventually(lambda: not is_served(gateway.mcp))
            may_answer.set()
            assert "timed out" in call.result().text
            assert gateway.process.wait() == 0 and all_gone(processes)

    assert re.search(r"DEBUG +safety-gate: llm query ok \(HTTP 200\) in [\d.]+ ms", gateway.log())
    assert KEY not in gateway.log() and "Traceback" not in gateway.log()
    assert b"read-logs" in everything_in(tmp_path / "kept")


def test_a_low_limit_on_open_files_is_raised(tmp_path):
    without_servers(tmp_path)
    launcher = ["sh", "-c", 'ulimit -S -n 64 && exec "$@"', "sh"]
    with served(tmp_path, launcher=launcher) as gateway, ExitStack() as idle:
        address = httpx.URL(gateway.mcp)
        for _ in range(200):
            idle.enter_context(socket.create_connection((address.host, address.port)))
        assert rpc(gateway.mcp, RESTART).json()["error"]["code"] == -32001


def test_a_stale_action_is_rebuilt_first_and_a_broken_one_is_never_served(tmp_path):
    project = without_servers(tmp_path)
    project.evaluators["safety-gate"].action = project.actions.put("own", js=blocking("first"))
    project.build()
    project.actions.put("own", js=blocking("second"))
    with served(tmp_path, "--allow-host", "gate.example") as gateway:
        assert rpc(gateway.mcp, READ, host="gate.example").json()["error"]["message"].endswith("second")
        assert "stand-in model" in gateway.log() and "DEBUG" not in gateway.log()

    project.actions.put("own", js="export function evaluate( {")
    assert "action.js:1" in refusal(tmp_path)


def refusal(folder, *flags):
    done = subprocess.run(
        [*SERVE, *flags], cwd=folder, env=environment(folder), capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (2, "") and "Traceback" not in done.stderr
    return done.stderr


def test_what_stops_a_start(tmp_path):
    with listen("mcp", Address()) as taken:
        port = Address.of(taken).port
        assert f"(--mcp). Port {port} is in use" in refusal(tmp_path, "--mcp", str(port))
    assert "Leave out --no-token" in refusal(tmp_path, "--management", "0.0.0.0:0", "--no-token")
    assert "kept in memory" in refusal(tmp_path, "--workers", "2", "--state", "none")
    assert "does not exist" in refusal(tmp_path, "--config", "typo.yaml")
    (tmp_path / "wanaku.yaml").write_text("evaluatros: []\n")
    assert "wanaku.yaml:1" in refusal(tmp_path)


async def test_workers_share_sessions_and_counts_and_are_replaced(tmp_path):
    wb.Project.create(tmp_path)
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    initialize = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}
    flags = ["--workers", "2", "--log-level", "debug"]
    with Valkey(tmp_path) as valkey, served(tmp_path, *flags, "--state", valkey.url) as gateway:
        workers = [each for each in family(gateway.process.pid) if "--multiprocessing-fork" in each.cmdline()]

        @contextmanager
        def accepted_by(number):
            """The other is paused only until the connection has been taken."""
            workers[1 - number].suspend()
            with httpx.Client(trust_env=False, timeout=60) as client:
                try:
                    client.post(gateway.mcp, json={"jsonrpc": "2.0", "id": 0, "method": "ping"})
                finally:
                    workers[1 - number].resume()
                yield client

        with accepted_by(0) as one, accepted_by(1) as other:
            session = {"mcp-session-id": one.post(gateway.mcp, json=initialize).headers["mcp-session-id"]}
            call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": READ.request.params}
            assert "timed out" in other.post(gateway.mcp, json=call, headers=session).text
            assert "timed out" in other.post(gateway.mcp, json=call).text
            with other.stream(
                "GET", gateway.mcp, headers=session | {"accept": "text/event-stream"}
            ) as stream:
                assert next(stream.iter_raw()).startswith(b":")
            assert one.delete(gateway.mcp, headers=session).is_success
            assert post(gateway.mcp, call, **session).status_code == 404
        assert {*re.findall(r"\[worker (\d)\] safety-gate: llm query", gateway.log())} == {"0", "1"}

        def passes():
            evaluators = Client(gateway.management).metrics()["evaluators"]
            return evaluators and evaluators["safety-gate"]["decisions"]["pass"]

        eventually(lambda: passes() == 2)
        workers[0].kill()
        eventually(lambda: gateway.log().count("protects nothing") == 3)
        assert (
            eventually(lambda: passes() == 2) and rpc(gateway.mcp, RESTART).json()["error"]["code"] == -32001
        )
        async with McpClient(gateway.mcp, mode="legacy") as client:
            assert len((await client.list_tools()).tools) == 8

        processes = family(gateway.process.pid)
        gateway.process.kill()
        eventually(lambda: all_gone(processes))
        assert not is_served(gateway.mcp)


def test_a_start_replaces_the_releases_curator_but_never_a_hot_update(tmp_path):
    place = "actions/dist/assembly_filter_action.wasm"
    released = (RELEASE / "projects/tool-curator" / place).read_bytes()

    def curator(api):
        return api.component(api.request("GET", "evaluators/revisions/active")["components"][place])

    for name in ("plain", "updated"):
        wb.Project.create(tmp_path / name, "tool-curator").build()
        (tmp_path / name / "workbench.toml").write_text("version = 1\n")
        (tmp_path / name / place).write_bytes(released)

    with served(tmp_path / "plain") as gateway, Client(gateway.management) as api:
        assert curator(api) == (tmp_path / "plain" / place).read_bytes() != released

    folder = tmp_path / "updated"
    (folder / "SHA256SUMS").touch()  # So that the first start mends nothing, like the release.
    with served(folder) as gateway, Client(gateway.management) as api:
        updated = api.request("GET", "evaluators")[:1]
        api.request("PUT", "evaluators", {"evaluators": updated})
    (folder / "SHA256SUMS").unlink()
    with served(folder) as gateway, Client(gateway.management) as api:
        assert (api.request("GET", "evaluators"), curator(api)) == (updated, released)
        assert "is from an earlier release" in gateway.log()


def test_a_replica_runs_the_revisions_rego_and_not_its_own_files(tmp_path):
    one, other = (wb.Project.create(tmp_path / name, "opa-policy") for name in ("one", "other"))
    url = f"http://127.0.0.1:{unused_port()}"
    for project in (one, other):
        project.connect("opa", engine="opa", url=url)
        (project.root / "workbench.toml").write_text("version = 1\n")
    (other.root / "policy/gate.rego").write_text("package gate\n\ndecision := true\n")

    def blocks(gateway):
        return rpc(gateway.mcp, RESTART).json()["error"]["code"] == -32001

    with Valkey(tmp_path) as valkey, served(one.root, "--state", valkey.url) as first:
        assert blocks(first)
        with served(other.root, "--state", valkey.url) as second, Client(second.management) as api:
            eventually(lambda: not blocks(first))
            assert "not found" in rpc(first.mcp, RESTART).text
            api.rollback(1)
            assert "denied by policy" in rpc(second.mcp, RESTART).text
            eventually(lambda: blocks(first))


def test_the_projects_own_component_outranks_one_in_the_working_directory(tmp_path):
    project = without_servers(tmp_path / "gate")
    project.build()
    path = project.config.evaluators[0].processor.path
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).write_bytes(guest())
    for outcome in ("blocked by evaluator", "tool not found"):
        with served(tmp_path, "--wanaku-config", "gate/wanaku.yaml", "--state", "none") as gateway:
            assert outcome in rpc(gateway.mcp, RESTART).text
        (project.root / path).unlink(missing_ok=True)
