"""Servers as child processes on loopback, for tests and benchmarks."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Server:
    url: str
    process: psutil.Process


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running(command, port, *, env=None, cwd=None):
    """Yields once the port answers HTTP."""
    with subprocess.Popen(command, env=os.environ | (env or {}), cwd=cwd, stdout=subprocess.DEVNULL) as child:
        try:
            deadline = time.monotonic() + 120
            while not _answers(port):
                if child.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command} did not start")
                time.sleep(0.1)
            yield Server(f"http://127.0.0.1:{port}", psutil.Process(child.pid))
        finally:
            child.terminate()
            try:
                child.wait(20)
            except subprocess.TimeoutExpired:
                child.kill()


def workbench_serve(folder, env=None, *flags, python=sys.executable):
    """The real command on the folder's wanaku.yaml, with its state in that folder. The URL is MCP's."""
    port = free_port()
    listeners = ["--mcp", f"127.0.0.1:{port}", "--management", "127.0.0.1:0", "--inference", "127.0.0.1:0"]
    env = {"WANAKU_PERSIST_PATH": str(folder / "state"), "WORKBENCH_TOKEN": "one-that-nothing-asks-for"} | (
        env or {}
    )
    return running([python, "-m", "workbench", "serve", *listeners, *flags], port, env=env, cwd=folder)


def _answers(port):
    try:
        with socket.create_connection(("127.0.0.1", port), timeout=5) as connection:
            connection.sendall(b"GET / HTTP/1.1\r\nhost: 127.0.0.1:%d\r\n\r\n" % port)
            return bool(connection.recv(1))
    except OSError:
        return False
