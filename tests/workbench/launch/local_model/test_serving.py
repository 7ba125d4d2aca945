import socket
import subprocess
import sys
from contextlib import closing

import httpx
import psutil
import pytest

import workbench as wb
from gateway import reaper
from workbench.launch.local_model import ollama
from workbench.launch.local_model.steps import Steps
from workbench.launch.local_model.threads import threads_for

CALL = wb.call("read-logs", {"service": "checkout"})


def test_a_project_is_judged_by_the_model_until_it_stops(real_model, tmp_path):
    project = wb.Project.create(tmp_path / "p")
    project.set_posture(on_failure="allow")
    file = tmp_path / "my judge (1).gguf"
    file.symlink_to(real_model)
    changed = file.stat().st_mtime_ns
    with wb.local_model(file, context=512, max_tokens=8) as model:
        assert wb.local_model(file, context=512, max_tokens=8) is model
        project.evaluators["safety-gate"].connection = project.connect(**model.connection)
        exchange = project.run(CALL).trace.exchanges[0]
        assert (exchange.source, exchange.status) == ("live", 200)
        assert exchange.reply and 0 < exchange.completion_tokens <= 8
        too_long = project.run(wb.call("run-query", {"sql": "SELECT 1; " * 400}))
        assert (too_long.outcome, too_long.reason_code) == ("malformed", "evaluator_context_exceeded")
    assert not model.alive
    assert file.stat().st_mtime_ns == changed
    project.set_posture(on_failure="deny")
    assert project.run(CALL).reason_code == "evaluator_remote_unavailable"


def test_other_options_replace_the_server_at_the_same_url(real_model):
    with wb.local_model(real_model, context=512) as first, wb.local_model(real_model, context=1024) as second:
        assert (first.alive, second.alive) == (False, True)
        [loaded] = httpx.get(httpx.URL(second.url).join("/api/ps"), trust_env=False).json()["models"]
        assert loaded["context_length"] == 1024


@pytest.mark.parametrize("killed", ["the kernel", "Ollama"])
def test_it_listens_on_loopback_and_leaves_no_process(real_model, killed):
    script = "import sys, workbench as wb; print(wb.local_model(sys.argv[1], context=512)); input()"
    command = [sys.executable, "-u", "-c", script, real_model]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as kernel:
        assert b"http://127.0.0.1:" in kernel.stdout.readline()
        children = psutil.Process(kernel.pid).children(recursive=True)
        server, runner = (child for child in children if child.name() == "ollama")
        assert {each.laddr.ip for child in (server, runner) for each in child.net_connections()} == {
            "127.0.0.1"
        }
        (kernel if killed == "the kernel" else server).kill()
        psutil.wait_procs([server, runner], 60)
        assert not any(map(reaper.is_running, (server, runner)))
        kernel.kill()


def test_a_running_ollama_gains_a_model_and_keeps_its_own(real_model):
    server, api = ollama.start(None, None, Steps(print, None))

    def loaded():
        return [
            each["name"] for each in httpx.get(f"{server.origin}/api/ps", trust_env=False).json()["models"]
        ]

    with closing(server):
        with wb.local_model(real_model, server=f"{server.origin}/v1", context=512, threads=1) as model:
            assert (model.url, loaded()) == (f"{server.origin}/v1", [model.name])
        assert server.alive and not model.alive
        api.create("theirs", **{"from": model.name})
        with wb.local_model("theirs", server=server.origin, context=256, threads=1) as held:
            assert set(api.models()) == {model.name, "theirs:latest", held.name}
            assert held.name in loaded()
    with pytest.raises(wb.Error, match=r"did not answer.*Start it"):
        wb.local_model(real_model, server=server.origin)


@pytest.mark.parametrize(
    ("files", "given", "message"),
    [
        ({}, "m.gguf", "There is no file"),
        ({"m.gguf": b"<html>"}, "m.gguf", "not a GGUF file"),
        ({"m.gguf": b"GGUF\3\0\0\0"}, "m.gguf", "model is whole"),
        ({"m.gguf": b"GGUF\3\0\0\0" + bytes(16)}, ".", "no chat template"),
        ({"notes.txt": b""}, ".", "holds no .gguf file"),
        ({"a.gguf": b"GGUF", "b.gguf": b"GGUF"}, ".", "several models: a.gguf, b.gguf"),
        ({"a-00001-of-00002.gguf": b"GGUF", "a-00002-of-00002.gguf": b"GGUF"}, ".", "server='llama.cpp'"),
        ({"model.safetensors": b""}, ".", "it has no config.json"),
        ({"model.safetensors": b"", "config.json": b"{"}, ".", "missing or damaged"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, files, given, message):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(wb.Error, match=message):
        wb.local_model(tmp_path / given)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"args": "--threads 4"}, "takes a list"),
        ({"args": ["-t", "4"], "server": "ollama"}, "flags of llama.cpp"),
        ({"server": "vllm"}, "server= takes"),
        ({"context": "8k"}, "context= takes a whole number"),
        ({"threads": 0}, "threads= takes a whole number"),
        ({"timeout": 0}, "not ready in 0 s"),
    ],
)
def test_a_bad_option_is_explained(real_model, options, message):
    with pytest.raises(wb.Error, match=message):
        wb.local_model(real_model, **options)


def test_a_taken_port_is_explained(real_model):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(wb.Error, match="in use"):
        wb.local_model(real_model, port=taken.getsockname()[1])


@pytest.mark.parametrize(
    ("load", "quota", "threads"),
    [
        ([2] * 16, None, 8),
        ([100] * 6 + [0, 0], None, 2),
        ([100, 100], None, 1),
        ([0] * 64, 2.5, 2),
        ([0] * 8, 0.5, 1),
    ],
)
def test_a_model_takes_only_cores_that_it_need_not_share(load, quota, threads):
    assert threads_for(load, quota) == threads
