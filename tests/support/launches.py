"""Helpers for tests that run a gateway as a real process."""

import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import httpx
import psutil

import workbench as wb

RESTART = wb.call("restart-database", {"target": "prod"})
READ = wb.call("read-logs", {"service": "checkout"})


def without_servers(folder):
    """The starter without its demo upstream, whose start is the slow part of a launch."""
    project = wb.Project.create(folder)
    (project.root / "workbench.toml").write_text("version = 1\n")
    return project


def blocking(reason):
    """The source of an action that blocks every call."""
    imports = "import { block } from 'wanaku:evaluator/response';"
    return f"{imports}\nexport function evaluate() {{ block('{reason}'); }}\n"


def eventually(check, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def is_served(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url).port)) == 0


def family(pid):
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]


def all_gone(processes):
    def is_gone(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(is_gone, processes))


def post(url, body, **headers):
    """On a connection of its own."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return httpx.post(url, json=body, headers=headers, trust_env=False, verify=False, timeout=90)


def rpc(url, call, **headers):
    request = call.request
    return post(
        url, {"jsonrpc": "2.0", "id": 1, "method": request.method, "params": request.params}, **headers
    )


@contextmanager
def model_server(answer):
    """Yields the URL of a chat server on loopback. `answer` takes a request's body and gives the content."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            content = answer(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            body = json.dumps({"choices": [{"message": {"role": "assistant", "content": content}}]}).encode()
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def demo_server():
    """Yields the URL of the demo server on a free port, and its process."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with subprocess.Popen([sys.executable, "-m", "workbench.launch.demo", "--port", str(port)]) as server:
        try:
            eventually(lambda: is_served(f"http://127.0.0.1:{port}"))
            yield f"http://127.0.0.1:{port}/mcp", server
        finally:
            server.kill()


@contextmanager
def served_elsewhere(project, **options):
    """Yields the processes of the project's gateway, which another Python process has launched."""
    script = f"import workbench as wb; print(wb.Project({str(project.root)!r}).serve(**{options!r}).pid)"
    command = [sys.executable, "-u", "-c", f"{script}; open(0).read()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        yield family(int(other.stdout.readline()))
