"""The servers under test, each a child process on loopback."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path

import httpx

from gateway.files import cache_dir
from tests.support.mcp_processes import Server, free_port, running, workbench_serve

FASTMCP = "4.2.12"
CONVERSATION = "benchmark"

ACTION = """
import { block, pass } from 'wanaku:evaluator/response';

export function evaluate(ctx) {
  if (ctx.toolName === 'spin') for (;;);
  const risky = ctx.arguments.some(([, value]) => value.startsWith('DROP '));
  if (risky || JSON.parse(ctx.llmResult).level === 'red') block('too risky');
  else pass();
}
"""

_PROXY = """
import sys, uvloop
from fastmcp.server import create_proxy
proxy = create_proxy(sys.argv[1])
options = {"host": "127.0.0.1", "port": int(sys.argv[2]), "show_banner": False, "log_level": "error"}
uvloop.run(proxy.run_async("http", **options))
"""


def upstream() -> AbstractContextManager[Server]:
    port = free_port()
    return running([sys.executable, "-m", "benchmarks.traffic.upstream", str(port)], port)


def fastmcp(address: str, *, tuned: bool) -> AbstractContextManager[Server]:
    """With no gate, on our event loop and HTTP parser.

    As installed, it reads the system's certificates again for each call, even to a plain HTTP upstream,
    and that is most of its time. `tuned` gives it none to read.
    """
    home = cache_dir("peers") / f"fastmcp-{FASTMCP}"
    python = home / ("Scripts" if os.name == "nt" else "bin") / "python"
    if not (home / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", home], check=True)
        subprocess.run(
            [python, "-m", "pip", "install", "-q", f"fastmcp=={FASTMCP}", "uvloop", "httptools"], check=True
        )
        (home / "installed").touch()
    port = free_port()
    quiet = {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_TELEMETRY_MODE": "off"}
    certificates = {"SSL_CERT_FILE": "", "SSL_CERT_DIR": str(home) if tuned else ""}
    return running([str(python), "-c", _PROXY, address, str(port)], port, env=quiet | certificates)


@contextmanager
def gateway(
    address: str,
    *,
    model: str | None = None,
    env: dict[str, str] | None = None,
    settings: str = "",
    has_action: bool = True,
) -> Iterator[Server]:
    """`workbench serve` with its defaults: audit on, state on disk, a JS action judging every call."""
    engine = {"type": "llm", "operation": "classify", "prompt": "Is this safe?", "connection": "model"}
    evaluator = {
        "name": "gate",
        "trigger": {"method": "tools/call"},
        "engine": engine if model else {"type": "passthrough"},
        "processor": {"path": str(_action())},
    }
    config = {
        "forwards": [{"name": "instant", "address": address}],
        "llm_connections": [{"name": "model", "model": "slow", "url": model}] if model else [],
        "governance": {"default": {"no_match": "allow"}},
        "evaluators": [evaluator] if has_action else [],
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "wanaku.yaml").write_text(json.dumps(config))
        Path(folder, "workbench.toml").write_text(settings)
        with workbench_serve(Path(folder), env, "--log-level", "error") as server:
            yield server


@contextmanager
def safety_gate(upstream: str, checkout: Path, workers: int = 1, turns: int = 0) -> Iterator[Server]:
    """That checkout's gateway with its defaults. An instant model and its bundled action judge each call.

    With `turns`, its inference proxy has recorded a conversation of that many, called CONVERSATION.
    """
    evaluator = {
        "name": "gate",
        "trigger": {"method": "tools/call"},
        "engine": {"type": "llm", "operation": "classify", "prompt": "Is this safe?", "connection": "model"},
        "processor": {"path": str(checkout / "actions/dist/safety_review_action.wasm")},
    }
    config = {
        "forwards": [{"name": "instant", "address": f"{upstream}/10/mcp"}],
        "llm_connections": [{"name": "model", "model": "instant", "url": f"{upstream}/instant"}],
        "governance": {"default": {"no_match": "allow"}},
        "evaluators": [evaluator],
    }
    flags = "--log-level", "error", "--workers", str(workers)
    proxy = f"127.0.0.1:{free_port()}"
    flags += "--inference", proxy, "--inference-upstream", f"{upstream}/instant"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "wanaku.yaml").write_text(json.dumps(config))
        env, python = {"PYTHONPATH": str(checkout)}, checkout / ".venv/bin/python"
        with workbench_serve(Path(folder), env, *flags, python=python) as server:
            if turns:
                _converse(f"http://{proxy}/v1/chat/completions", turns)
            yield server


def _converse(url: str, turns: int) -> None:
    roles = ("user", "assistant")
    messages = [{"role": roles[n % 2], "content": f"Turn {n}. " + "word " * 40} for n in range(2 * turns - 1)]
    headers = {"x-conversation-id": CONVERSATION}
    httpx.post(url, json={"model": "instant", "messages": messages}, headers=headers).raise_for_status()


@cache
def _action() -> Path:
    source, output = (cache_dir("benchmarks") / name for name in ("gate.js", "gate_action.wasm"))
    source.write_text(ACTION)
    subprocess.run(
        [sys.executable, "-m", "workbench", "build", source, "-o", output], check=True, stdout=sys.stderr
    )
    return output
