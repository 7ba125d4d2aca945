"""A gateway in front of `office`, with all three listeners at hand, and clients that choose each byte."""

import json
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import tomlkit

from gateway.mcp.protocol import META_CAPABILITIES, META_VERSION, MODERN, Headers
from tests.support.guests import SPIN, call, guest
from tests.support.mcp_processes import Server, free_port, running, workbench_serve
from tests.support.services import SAFETY, evaluator, llm

TOKEN = "the-token-of-this-trial"
HEADERS = {"content-type": "application/json", "accept": "application/json, text/event-stream"}


def office() -> AbstractContextManager[Server]:
    port = free_port()
    return running([sys.executable, "-m", "benchmarks.traffic.office", str(port)], port)


@dataclass(frozen=True)
class Site:
    folder: Path
    process: psutil.Process
    office: str
    mcp: str
    inference: str
    management: str


def write_settings(folder: Path, settings: dict[str, Any]) -> None:
    (folder / "workbench.toml").write_text(tomlkit.dumps(settings))


def write_gate(folder: Path, office: str, **more: Any) -> None:
    """A model judges each call. In the namespace `spin`, the action never ends."""
    config = {
        "forwards": [{"name": "office", "address": f"{office}/mcp"}],
        "llm_connections": [{"name": "local-llama", "model": "instant", "url": f"{office}/judge"}],
        "governance": {"default": {"no_match": "allow"}},
        "evaluators": [
            evaluator(SAFETY, namespace="default", engine=llm()),
            evaluator("spin.wasm", "spin", namespace="spin"),
        ],
    }
    for key, value in more.items():
        config[key] = config[key] + value if key in config else value
    (folder / "wanaku.yaml").write_text(json.dumps(config))


@contextmanager
def site(office: str, settings: dict[str, Any], *flags: str, **gate: Any) -> Iterator[Site]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "spin.wasm").write_bytes(guest(SPIN))
        (folder / "pass.wasm").write_bytes(guest(call("response.pass")))
        write_settings(folder, settings)
        write_gate(folder, office, **gate)
        inference, management = (f"127.0.0.1:{free_port()}" for _ in range(2))
        flags += ("--inference", inference, "--management", management, "--inference-upstream", office)
        with workbench_serve(folder, {"WORKBENCH_TOKEN": TOKEN}, "--log-level", "error", *flags) as server:
            yield Site(
                folder, server.process, office, server.url, f"http://{inference}", f"http://{management}"
            )


def tool_call(
    name: str, arguments: dict[str, Any], *, modern: bool = True, id: int = 1
) -> tuple[Headers, bytes]:
    params: dict[str, Any] = {"name": name, "arguments": arguments}
    headers = dict(HEADERS)
    if modern:
        params["_meta"] = {META_VERSION: MODERN, META_CAPABILITIES: {}}
        headers |= {"mcp-protocol-version": MODERN, "mcp-method": "tools/call", "mcp-name": name}
    message = {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}
    return headers, json.dumps(message, separators=(",", ":")).encode()


def post(path: str, headers: Headers, body: bytes) -> bytes:
    fields = {"host": "localhost", "content-length": str(len(body))} | headers
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"POST {path} HTTP/1.1\r\n{lines}\r\n".encode() + body


def connect(url: str) -> socket.socket:
    return socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), timeout=20)
