import socket
import subprocess
import sys

import psutil
import pytest

import workbench as wb
from tests.support.real_model import real_model  # noqa: F401
from workbench.launch.local_model import local_model

# ruff: noqa: F811


def test_a_project_is_judged_by_the_model_until_it_stops(real_model, tmp_path):
    project = wb.Project.create(tmp_path / "p")
    gate = project.evaluators["safety-gate"]
    call = wb.call("read-logs", {"service": "checkout"})
    with local_model(real_model, args=["--n-predict", "8"]) as model:
        assert local_model(real_model, args=["--n-predict", "8"]) is model
        gate.connection = project.connect(**model.connection)
        exchange = project.run(call).trace.exchanges[0]
        assert (exchange.source, exchange.status) == ("live", 200)
        assert exchange.reply and 0 < exchange.completion_tokens <= 8
    assert not model.alive
    assert project.run(call).reason_code == "evaluator_remote_unavailable"


def test_other_options_replace_the_server(real_model):
    with local_model(real_model, context=512) as first, local_model(real_model, context=1024) as second:
        assert (first.alive, second.alive) == (False, True)


def test_it_listens_on_loopback_and_ends_with_a_killed_kernel(real_model):
    script = "import sys, workbench.launch.local_model as m; print(m.local_model(sys.argv[1])); input()"
    command = [sys.executable, "-u", "-c", script, real_model]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as kernel:
        assert b"http://127.0.0.1:" in kernel.stdout.readline()
        children = psutil.Process(kernel.pid).children(recursive=True)
        [server] = [child for child in children if "llama" in child.name()]
        assert {socket.laddr.ip for socket in server.net_connections()} == {"127.0.0.1"}
        kernel.kill()
    server.wait(60)


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "There is no file"), (b"<html>", "not a GGUF file"), (b"GGUF\3\0\0\0", "model is whole")],
)
def test_a_bad_file_is_explained(tmp_path, content, message):
    if content:
        (tmp_path / "m.gguf").write_bytes(content)
    with pytest.raises(wb.Error, match=message):
        local_model(tmp_path / "m.gguf")


def test_a_failed_start_quotes_the_server(real_model):
    with pytest.raises(wb.Error, match=r"(?s)last words.*--no-such-flag"):
        local_model(real_model, args=["--no-such-flag"])


def test_a_taken_port_is_explained(real_model):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(wb.Error, match="in use"):
        local_model(real_model, port=taken.getsockname()[1])
