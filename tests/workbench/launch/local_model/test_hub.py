"""Real kernels download from a mock of Hugging Face, whose library reads its address when it is imported."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

COMMIT = "c0" * 20
KERNEL = """
import sys, workbench as wb
for name in sys.argv[1:]:
    try:
        print(wb.local_model(name, context=512, progress=print))
    except wb.Error as error:
        print("ERROR", *str(error).splitlines())
input()
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.answer(None)

    def do_GET(self):
        with suppress(ConnectionError):
            self.answer(self.wfile)

    def answer(self, output):
        hub = self.server
        repository, _, name = self.path.removeprefix("/api/models")[1:].partition(f"/resolve/{COMMIT}/")
        if repository not in hub.repositories:
            return self.send_error(401)
        files = hub.repositories[repository]
        listing = {"id": repository, "sha": COMMIT, "siblings": [{"rfilename": each} for each in files]}
        content = files[name] if name else json.dumps(listing).encode()
        first = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.send_response(206 if first else 200)
        self.send_header("Content-Length", str(hub.sizes.get(name, len(content) - first)))
        self.send_header("ETag", hub.digests.get(name) or hashlib.sha256(content).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if output:
            hub.fetched += [(name, first)] if name else []
            output.write(content[first : hub.stall_at])
            if name and hub.stall_at:
                self.rfile.read(1)  # Until the client is gone.
        return None

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.repositories, server.sizes, server.digests, server.fetched, server.stall_at = (
            {},
            {},
            {},
            [],
            None,
        )
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def kernel(hub, empty_cache, tmp_path):
    started = []

    def start(*names, **variables):
        ours = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path / "hf")}
        command = [sys.executable, "-u", "-c", KERNEL, *names]
        environment = os.environ | ours | {"NO_PROXY": "127.0.0.1", "HF_TOKEN": ""} | variables
        started.append(
            subprocess.Popen(
                command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def next_line(process, *starts):
    return next(line for line in process.stdout if line.startswith(("ERROR", *starts)))


def test_a_killed_download_goes_on_serves_two_kernels_and_then_needs_no_network(hub, kernel, real_model):
    weights = real_model.read_bytes()
    files = {"m-F16.gguf": b"", "m-Q4_K_M.gguf": weights, "mmproj-Q4_K_M.gguf": b"", "m-Q4_K_M_L.gguf": b""}
    hub.repositories["some.one/m"], hub.stall_at = files, len(weights) * 3 // 4
    killed = kernel("some.one/m")
    for _ in range(3):
        assert " MB of " in next_line(killed, "Downloading some.one/m:")
    killed.kill()
    killed.wait()

    hub.stall_at = None
    ready = [next_line(each, "Local model") for each in [kernel("some.one/m"), kernel("some.one/m")]]
    assert all(line.startswith("Local model some-one/m: http") for line in ready) and ready[0] != ready[1]
    (name, first), (_, resumed_at) = hub.fetched
    assert (name, first) == ("m-Q4_K_M.gguf", 0) and resumed_at > len(weights) // 10

    hub.shutdown()
    hub.server_close()
    offline = kernel("some.one/m", "some.one/other")
    assert next_line(offline, "Local model").startswith("Local model")
    assert "Check the network" in next_line(offline)


def test_what_cannot_be_served_is_explained_before_its_weights_are_downloaded(hub, kernel):
    hub.repositories = {
        "a/strange": {"config.json": b'{"architectures": ["StrangeForCausalLM"]}', "model.safetensors": b"1"},
        "a/huge": {"huge.gguf": b""},
        "a/two": {"two-Q2_K.gguf": b"", "two-Q6_K.gguf": b""},
        "a/parts": {"p-00001-of-00002.gguf": b"", "p-00002-of-00002.gguf": b""},
        "a/pickled": {"pytorch_model.bin": b""},
        "a/damaged": {"damaged.gguf": b"GGUF"},
    }
    hub.sizes["huge.gguf"], hub.digests["damaged.gguf"] = 10**15, "0" * 64
    expected = {
        "a/typo": "(HTTP 401). Check the name",
        "a/strange": 'unsupported architecture "StrangeForCausalLM". Name a repository of its GGUF files',
        "a/huge": "needs 1,000,000,000 MB of disk",
        "a/two:Q8_0": "has no Q8_0 file. It has two-Q2_K.gguf, two-Q6_K.gguf",
        "a/parts": "split into several files",
        "a/pickled": "holds no .gguf file and no model.safetensors",
        "a/damaged": "arrived damaged",
    }
    process = kernel(*expected)
    for message in expected.values():
        assert message in next_line(process, "Local model")
    assert "WORKBENCH_NO_DOWNLOADS forbids" in next_line(kernel("a/two:Q6_K", WORKBENCH_NO_DOWNLOADS="1"))
    assert [name for name, _ in hub.fetched] == ["config.json", "damaged.gguf"]
