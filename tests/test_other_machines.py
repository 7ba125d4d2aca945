"""What macOS and Windows do differently. Each test runs on every system, and imitates what it can."""

import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import workbench as wb
from gateway.files import write_atomic
from gateway.http_client import HttpClient
from tests.support.launches import all_gone, eventually, family, without_servers
from workbench.client import Client
from workbench.launch.process import last_recorded, log_end
from workbench.launch.stop_file import stop_file

BUILD = """
import asyncio, sys, uuid
if sys.platform == "win32":  # As many kernels and libraries do.
    asyncio.set_event_loop_policy(asyncio.WindowsSelectorEventLoopPolicy())
import workbench as wb
project = wb.Project.create("gate", starter="argument-guard")
with open("gate/actions/argument-guard/action.js", "a") as file:
    file.write(f"// {uuid.uuid4()}, which no cache has\\n")
project.build()
assert project.test().ok
"""


class _Named(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("content-length", len(body := f'{{"data": "{self.server.host}", "error": null}}'))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def listen():
    """Starts a server that answers with its own address, and returns its port."""
    with ExitStack() as stack:

        def start(host, port=0):
            kind = type("Server", (HTTPServer,), {"address_family": socket.AF_INET6} if ":" in host else {})
            server = stack.enter_context(kind((host, port), _Named))
            server.host = host
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            stack.callback(server.shutdown)
            return server.server_port

        yield start


@pytest.fixture
def ipv6_first(monkeypatch):
    """As Windows resolves `localhost`."""
    resolve = socket.getaddrinfo

    def both(host, *rest, **more):
        hosts = ("::1", "127.0.0.1") if host == "localhost" else (host,)
        return [found for each in hosts for found in resolve(each, *rest, **more)]

    monkeypatch.setattr(socket, "getaddrinfo", both)


async def fetch(url):
    client = HttpClient(url, {}, 20, 1000)
    try:
        return await (await client.send("GET", {})).read()
    finally:
        client.close()


def test_an_action_builds_whatever_loop_the_kernel_has_chosen(tmp_path):
    subprocess.run([sys.executable, "-c", BUILD], cwd=tmp_path, check=True)


async def test_a_call_to_localhost_does_not_wait_for_an_ipv6_address_that_is_silent(listen, ipv6_first):
    port = listen("127.0.0.1")
    with socket.socket(socket.AF_INET6) as full, socket.socket(socket.AF_INET6) as waiting:
        full.bind(("::1", port))
        if sys.platform == "linux":  # With its queue full, it ignores a connection instead of refusing it.
            full.listen(0)
            waiting.connect(("::1", port))
        assert b"127.0.0.1" in await fetch(f"http://localhost:{port}")


def test_the_management_client_tries_ipv4_first_and_still_finds_a_gateway_on_ipv6(listen, ipv6_first):
    with Client(f"http://localhost:{listen('::1', listen('127.0.0.1'))}") as client:
        assert client.health() == "127.0.0.1"
    with Client(f"http://localhost:{listen('::1')}") as client:
        assert client.health() == "::1"


def test_a_launch_stops_in_good_order_without_a_signal(tmp_path):
    project = wb.Project.create(tmp_path)
    with project.serve() as gateway:
        assert "checkout" in gateway.send(wb.call("read-logs", {"service": "checkout"})).text
        processes = family(last_recorded(project.root).process.pid)
        (request := stop_file(project.root, processes[0].pid)).touch()
        eventually(lambda: all_gone(processes) and gateway.ending)
        assert gateway.ending == "Another launch or program stopped it."
    assert "Stopping" in log_end(project.root, 5) and not request.exists()


def test_a_file_is_replaced_though_a_reader_has_it_open_for_a_moment(tmp_path):
    (file := tmp_path / "file").write_text("old")
    threading.Timer(0.1, file.open().close).start()
    write_atomic(file, "new")
    assert (file.read_text(), list(tmp_path.iterdir())) == ("new", [file])


def test_output_to_a_pipe_is_utf_8_whatever_the_code_page(tmp_path):
    root = wb.Project.create(tmp_path).root
    case = "- {name: 再起動, tool: restart-database, arguments: {target: prod}, expect: pass}\n"
    (root / "cases/basics.yaml").write_bytes(case.encode())
    ran = subprocess.run(
        [sys.executable, "-m", "workbench", "test", root],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
    )
    assert (ran.returncode, ran.stderr) == (1, b"") and "再起動".encode() in ran.stdout


def test_a_command_given_as_a_list_keeps_its_backslashes(tmp_path):
    script = "import pathlib, sys; pathlib.Path(sys.argv[1]).write_text(sys.argv[2])"
    command = [sys.executable, "-c", script, seen := tmp_path / "seen", r"C:\data\new"]
    with without_servers(tmp_path / "gate").serve(commands={"notes": command}):
        assert eventually(lambda: seen.exists() and seen.read_text()) == r"C:\data\new"
