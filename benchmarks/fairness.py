"""What an honest client sees beside each fault of another: `python -m benchmarks.fairness [FAULT ...]`.

Each fault gets a new gateway, in which a model judges every call. The honest client starts a small call
every 10 ms whether or not the last is answered, and its time counts from when the call was due.
On Linux, allocations fail past 1 GiB (RLIMIT_DATA). That leaves out what the gateway has reserved but not
touched when it is ready, which is mostly the sandbox's stacks. Everything shares the machine's cores.
"""

import asyncio
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path

import httpx
import psutil
import uvloop

from benchmarks.harness import Samples, figure, machine, table
from benchmarks.traffic.site import HEADERS, TOKEN, Site, connect, office, post, site, tool_call, write_gate
from gateway.http_client import HttpClient
from gateway.model.errors import UpstreamError
from tests.support import flooding_server
from tests.support.services import SAFETY, evaluator, llm

SECONDS = 6
PACE_SECONDS = 0.01
GOAL_SECONDS = 0.05
CAP_BYTES = 2**30
MB = 1_000_000

Fault = Callable[[Site, ExitStack], None]
"""It runs on a thread. What it leaves on the stack stays until the honest client has finished."""


@cache
def _small_objects() -> bytes:
    return post("/mcp", *tool_call("echo", {"rows": [{"a": 1}] * (15 * MB // 8)}))


@cache
def _most_rows() -> bytes:
    rows = [dict.fromkeys("abcd", f"{number:0180}") for number in range(19_900)]
    return post("/mcp", *tool_call("echo", {"rows": rows}))


@cache
def _small_turns() -> bytes:
    chat = b'{"model":"any","messages":[%b]}' % b",".join([b'{"role":"user","content":"a"}'] * 33_000)
    return post("/v1/chat/completions", HEADERS, chat)


@cache
def _unfinished(path: str) -> bytes:
    return post(path, HEADERS, b" " * (15 * MB))[:-1]


def _send(url: str, request: bytes, stack: ExitStack) -> None:
    with suppress(OSError):
        stack.enter_context(connect(url)).sendall(request)


def alone(site: Site, stack: ExitStack) -> None:
    """no fault"""


def stalls(site: Site, stack: ExitStack) -> None:
    """10 clients never read a 20 MB result, and 30 stall in a 15 MB upload"""
    for _ in range(10):
        _send(site.mcp, post("/other/mcp", *tool_call("large", {"size": 20 * MB})), stack)
    for _ in range(30):
        _send(site.mcp, _unfinished("/mcp"), stack)


def chats(site: Site, stack: ExitStack) -> None:
    """100 clients stall in a 15 MB upload to the inference proxy"""
    for _ in range(100):
        _send(site.inference, _unfinished("/v1/chat/completions"), stack)


def drips(site: Site, stack: ExitStack) -> None:
    """600 clients send their headers at a byte a second"""
    urls = (site.mcp, site.inference, site.management)
    connections = [stack.enter_context(connect(url)) for url in urls for _ in range(200)]
    for byte in b"POST ":
        for connection in connections:
            connection.send(bytes([byte]))
        time.sleep(1)


def _flood(site: Site, stream: str, line: str, stack: ExitStack) -> None:
    _send(site.mcp, post("/mcp", *tool_call("flood", {"stream": stream, "line": line})), stack)


def stderr(site: Site, stack: ExitStack) -> None:
    """a stdio server floods standard error"""
    _flood(site, "stderr", "warning: could not reach the index, trying again\n", stack)


def stdout(site: Site, stack: ExitStack) -> None:
    """a stdio server floods standard output"""
    logged = '{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"again"}}'
    _flood(site, "stdout", f"trying again\n{logged}\n", stack)


def objects(site: Site, stack: ExitStack) -> None:
    """one 15 MB call of small objects"""
    _send(site.mcp, _small_objects(), stack)


def rows(site: Site, stack: ExitStack) -> None:
    """one 15 MB call with as many values as are allowed"""
    _send(site.mcp, _most_rows(), stack)


def turns(site: Site, stack: ExitStack) -> None:
    """one chat of 33,000 tiny turns, as many as are allowed"""
    _send(site.inference, _small_turns(), stack)


def spinners(site: Site, stack: ExitStack) -> None:
    """four callers whose action spins, with fuel raised"""
    for _ in range(SECONDS - 1):
        for _ in range(4):
            _send(site.mcp, post("/spin/mcp", *tool_call("echo", {})), stack)
        time.sleep(1)


def servers(site: Site, stack: ExitStack) -> None:
    """a reload adds 50 servers of 20 tools"""
    added = [{"name": f"server-{n}", "address": f"{site.office}/{n}/20/mcp"} for n in range(50)]
    write_gate(site.folder, site.office, forwards=added)
    request = post("/api/v1/management/reload", {"authorization": f"Bearer {TOKEN}"}, b"")
    _send(site.management, request, stack)


FAULTS = {
    each.__name__: each
    for each in (alone, stalls, chats, drips, stderr, stdout, objects, rows, turns, spinners, servers)
}


async def _beside(fault: Callable[[], None], site: Site) -> tuple[Samples, int, int]:
    """The honest calls' times, how many failed, and the gateway's most resident bytes."""
    client = HttpClient(f"{site.mcp}/mcp", {}, 30, MB)
    headers, body = tool_call("echo", {"text": "honest"})
    headers["x-conversation-id"] = "honest"  # Or its calls would be judged under the others' chats too.

    async def call(due: float) -> tuple[float, bool]:
        answer = b""
        with suppress(UpstreamError, TimeoutError):
            async with asyncio.timeout(20):
                answer = await (await client.send("POST", headers, body)).read()
        return time.monotonic() - due, b'"text":"honest"' in answer

    for _ in range(20):
        await call(0)
    faulting = asyncio.create_task(asyncio.to_thread(fault))
    calls, started, resident = [], time.monotonic(), 0
    for number in range(int(SECONDS / PACE_SECONDS)):
        await asyncio.sleep((due := started + number * PACE_SECONDS) - time.monotonic())
        calls.append(asyncio.create_task(call(due)))
        resident = max(resident, _resident(site.process))
    times, answered = zip(*await asyncio.gather(*calls), strict=True)
    await faulting
    client.close()
    return Samples(times), answered.count(False), max(resident, _resident(site.process))


def _resident(process: psutil.Process) -> int:
    """Linux keeps the peak. Elsewhere it is sampled."""
    with suppress(OSError, IndexError):
        return 1024 * int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
    return process.memory_info().rss


def _trial(fault: Fault, office: str, other_office: str) -> list[str]:
    settings = {
        "servers": {"noisy": {"command": "{python}", "args": [flooding_server.__file__]}},
        "limits": {"fuel": 10**15} if fault is spinners else {},
    }
    # A mock that is busy with 20 MB results would itself keep the honest client waiting.
    others = {"name": "other", "namespace": "other", "address": f"{other_office}/mcp"}
    judge = evaluator(SAFETY, "other", namespace="other", engine=llm())
    gate = {"forwards": [others], "evaluators": [judge]} if fault is stalls else {}
    with site(office, settings, "--grace-seconds", "0", **gate) as ours, ExitStack() as stack:
        if sys.platform == "linux":
            memory = ours.process.memory_info()
            ours.process.rlimit(psutil.RLIMIT_DATA, (CAP_BYTES + memory.data - memory.rss,) * 2)
        times, failed, resident = uvloop.run(_beside(partial(fault, ours, stack), ours))
    p99 = times.percentile(99)
    shown = (f"{figure(1000 * seconds)} ms" for seconds in (times.median, p99))
    is_met = p99 < GOAL_SECONDS and not failed and resident < CAP_BYTES
    return [str(fault.__doc__), *shown, str(failed), f"{resident / MB:.0f} MB", "met" if is_met else "missed"]


def _discovery(office: str, count: int) -> tuple[float, int]:
    """The gateway's CPU seconds until it is ready, and the tools that it then lists."""
    added = [{"name": f"server-{n}", "address": f"{office}/{n}/100/mcp"} for n in range(count)]
    with site(office, {}, forwards=added) as ours:
        seconds = sum(ours.process.cpu_times()[:2])
        listing = httpx.post(f"{ours.mcp}/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    return seconds, sum(tool["name"].startswith("tool-") for tool in listing.json()["result"]["tools"])


def discovery(office: str) -> None:
    _discovery(office, 0)  # This compiles the actions.
    base, _ = _discovery(office, 0)
    rows = []
    for count in (10, 50):
        seconds, listed = _discovery(office, count)
        rows.append([count, f"{figure(seconds - base)} s", f"{listed:,} of {100 * count:,}"])
    table("A start with servers of 100 tools each", ["servers", "added CPU time", "tools when ready"], rows)


def main(names: Sequence[str] = ()) -> None:
    if unknown := set(names) - {*FAULTS, "discovery"}:
        sys.exit(f"Unknown fault: {', '.join(sorted(unknown))}. Choose from: {', '.join(FAULTS)}, discovery.")
    for make in (_small_objects, _most_rows, _small_turns):
        make()  # Later, that would hold up the honest client.
    for path in ("/mcp", "/v1/chat/completions"):
        _unfinished(path)
    with office() as server, office() as other:
        if rows := [
            _trial(FAULTS[name], server.url, other.url) for name in names or FAULTS if name in FAULTS
        ]:
            cap = "under a cap of 1 GiB" if sys.platform == "linux" else "with no cap on memory"
            header = ["beside", "median", "p99", "refused", "peak memory", "goal"]
            table(f"An honest client's {int(SECONDS / PACE_SECONDS)} calls, {cap}", header, rows)
        if not names or "discovery" in names:
            discovery(server.url)


if __name__ == "__main__":
    print(machine())
    main(sys.argv[1:])
