import json
import os
import shutil
import signal
import sys

import psutil
import pytest
from jupyter_client.manager import start_new_kernel

import workbench as wb
from tests.support.launches import RESTART, all_gone, eventually, family, is_served, without_servers
from workbench.launch.launcher import running

# Answers the handshake, ignores the end of its input, and has a child of its own, as `npx` does.
STUBBORN = """
import json, signal, subprocess, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"])
for line in sys.stdin:
    asked = json.loads(line)
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}}
    unknown = {"error": {"code": -32601, "message": "no"}}
    if "id" in asked:
        answer = {"result": hello} if asked["method"] == "initialize" else unknown
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
time.sleep(300)
"""


@pytest.fixture
def kernel(tmp_path):
    manager, client = start_new_kernel(cwd=str(tmp_path))

    def run(cell):
        outputs = []
        reply = client.execute_interactive(cell, output_hook=outputs.append, timeout=120)
        assert reply["content"]["status"] == "ok", reply["content"]
        return next(
            (each["content"]["data"] for each in outputs if each["msg_type"] == "execute_result"), None
        )

    yield manager, run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def gateways_of(pid):
    return [child for child in psutil.Process(pid).children() if "workbench.launch.child" in child.cmdline()]


def test_the_launch_cell_run_twice_and_the_kernel_killed(kernel):
    manager, run = kernel
    cell = "import workbench as wb\ngw = wb.Project.create('guard', exist_ok=True).serve({})\ngw"
    shown = run(cell.format(""))
    pid = int(run("import os; os.getpid()")["text/plain"])
    first = family(gateways_of(pid)[0].pid)
    assert len(first) == 2 and "mcpServers" in shown["text/html"]

    run(cell.format(f"commands={{'stubborn': [{sys.executable!r}, '-c', {STUBBORN!r}]}}"))
    [gateway] = gateways_of(pid)
    assert all_gone(first)
    urls = run("f'{gw.mcp_url()} {gw.inference_url} {gw.management_url}'")["text/plain"]
    urls = urls.strip("'").split()
    assert urls[0] in shown["text/plain"], "a pasted configuration stays right"

    manager.interrupt_kernel()
    assert run("str(gw.send(wb.call('read-logs', {'service': 'a'})).outcome)")["text/plain"] == "'pass'"

    second = family(gateway.pid)
    assert len(second) == 4
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: all_gone(second))
    assert not any(map(is_served, urls))


def test_a_launch_replaces_another_kernels_but_not_a_copys(kernel, tmp_path):
    _, run = kernel
    project = without_servers(tmp_path / "guard")
    theirs = family(int(run("import workbench as wb; wb.Project('guard').serve().pid")["text/plain"]))

    with wb.Project(shutil.copytree(project.root, tmp_path / "copy")).serve() as copy:
        assert not all_gone(theirs)
        with project.serve() as ours:
            assert all_gone(theirs) and copy.alive
            assert ours.send(RESTART).outcome == "block"


def test_a_launch_that_fails_says_why_and_spares_the_last(tmp_path):
    project = without_servers(tmp_path)
    good = project.file.path.read_text()
    before = set(psutil.Process().children())
    with project.serve(reload=False) as gw:
        for broken, cause in (
            (good + "forwards: 3\n", r"wanaku\.yaml:\d+"),
            (good.replace("safety_review_action", "missing"), "missing.wasm"),
            (
                good.replace("model: stand-in", "model: m\n    api_key: env:NOT_SET_ANYWHERE"),
                "NOT_SET_ANYWHERE",
            ),
        ):
            project.file.path.write_text(broken)
            with pytest.raises(wb.Error, match=cause):
                project.serve()
        assert gw.send(RESTART).outcome == "block"

    project.file.path.write_text(good)
    with pytest.raises(wb.Error, match="http:// or https://"):
        project.serve(forwards=["localhost:1"])
    (tmp_path / ".workbench" / "state" / "evaluator-revisions.json").write_text("{")
    with pytest.raises(wb.Error, match=r"evaluator-revisions\.json"):
        project.serve()
    assert set(psutil.Process().children()) <= before and running(tmp_path) is None


def test_a_closed_gateway_keeps_its_traffic_and_leaves_nothing(tmp_path):
    project = without_servers(tmp_path / "guard")
    servers = tmp_path / "servers.json"
    servers.write_text(json.dumps({"mcpServers": {"absent": {"command": "no-such-program-here"}}}))
    with project.serve(mcp_servers=servers) as gw:
        gw.send(RESTART)
        assert "absent: 0 tools, UNAVAILABLE" in repr(gw)
    gw.close()
    assert [call.outcome for call in gw.traffic] == ["block"] and "Stopping" in gw.logs()
    assert not gw.alive and not is_served(gw.mcp_url()) and "stopped" in gw._repr_html_()
    with pytest.raises(wb.Error, match=r"project\.serve\(\) again"):
        gw.send(RESTART)

    with project.serve() as gw:
        assert gw.api.forwards() == []
