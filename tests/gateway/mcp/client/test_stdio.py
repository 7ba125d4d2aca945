"""Commands that do not start, or that bend the rules of stdio."""

import asyncio
import sys

import psutil
import pytest

from gateway.config import Settings
from gateway.mcp import Forward, UpstreamError, Upstreams
from gateway.mcp.client import stdio_transport, upstream

SERVER = """
import json, os, signal, sys, time
quirk = sys.argv[1]
print("Listening on stdio {", flush=True)
for line in sys.stdin:
    message = json.loads(line)
    if message["method"] == "server/discover" and quirk == "exits on a probe":
        sys.exit(1)
    results = {
        "initialize": {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}},
        "tools/list": {"tools": [{"name": str(os.getpid()), "n": float("nan") if quirk == "NaN" else 1}]},
    }
    if message["method"] in results:
        response = {"jsonrpc": "2.0", "id": message["id"], "result": results[message["method"]]}
        print(json.dumps(response), end="\\r\\n", flush=True)
if quirk == "will not stop":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(60)
"""


@pytest.fixture
async def upstreams(monkeypatch):
    monkeypatch.setattr(upstream, "PROBE_SECONDS", 0.3)
    monkeypatch.setattr(stdio_transport, "_GRACE_SECONDS", 0.5)
    upstreams = Upstreams(Settings(), lambda name: None)
    yield upstreams
    await upstreams.close()


def python(*args, **more):
    return Forward("local", command=sys.executable, args=("-c", *args), **more)


@pytest.mark.parametrize("quirk", ["ignores a probe", "exits on a probe", "will not stop"])
async def test_an_older_server_is_found_and_is_gone_once_dropped(upstreams, quirk):
    [entry] = (await upstreams.discover(python(SERVER, quirk))).entries
    assert psutil.pid_exists(int(entry.name))
    await upstreams.drop("local")
    assert not psutil.pid_exists(int(entry.name))


async def test_a_modern_server_that_starts_too_slowly_for_the_probe_is_still_found(upstreams):
    server = """
import json, sys
def answer(line):
    message = json.loads(line)
    reply = {"result": {"supportedVersions": ["2026-07-28"], "capabilities": {}, "tools": []}}
    if message["method"] == "initialize":
        reply = {"error": {"code": -32022, "message": "too old"}}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
for line in [input(), input()]:
    answer(line)
for line in sys.stdin:
    answer(line)
"""
    assert (await upstreams.discover(python(server))).server_info["protocolVersion"] == "2026-07-28"


async def test_a_response_that_is_not_json_fails_its_call(upstreams):
    with pytest.raises(UpstreamError, match="not valid JSON"):
        await upstreams.discover(python(SERVER, "NaN"))


async def test_a_missing_command_is_named_as_the_cause(upstreams):
    with pytest.raises(UpstreamError, match=r"could not be started: the program was not found.*full path"):
        await upstreams.discover(Forward("local", command="no-such-program-here"))


async def test_the_log_has_the_last_output_of_a_crash_without_its_secrets(upstreams, caplog):
    crash = "import os, sys; sys.exit('cannot log in with ' + os.environ['KEY'])"
    with pytest.raises(UpstreamError, match="log") as raised:
        await upstreams.discover(python(crash, env={"KEY": "planted-value-17"}))
    async with asyncio.timeout(30):
        while "cannot log in with" not in caplog.text:
            await asyncio.sleep(0.02)
    assert "planted-value-17" not in caplog.text + str(raised.value)


async def test_the_log_says_why_a_server_that_sent_too_much_was_ended(upstreams, caplog):
    flood = f"import sys; input(); print('x' * {Settings().limits.response_bytes + 1}); sys.stdin.read()"
    with pytest.raises(UpstreamError, match="larger than"):
        await upstreams.discover(python(flood))
    assert "Forward local is ended, because its response is larger than" in caplog.text
