"""The live gateway beside FastMCP's ungated proxy, on one instant upstream.

    python -m benchmarks.gateway                 # everything but the million calls
    python -m benchmarks.gateway calls million   # only these parts

The load, the upstream and the server under test share the machine's cores.
"""

import asyncio
import sys
from collections.abc import Callable, Sequence
from functools import partial
from time import process_time

import aiohttp
import uvloop

from benchmarks.harness import Samples, figure, interleave, machine, table
from benchmarks.traffic import servers
from benchmarks.traffic.load import HEADERS, Load, Outcome
from gateway.http_client import HttpClient
from tests.support.mcp_processes import Server

OURS = "gateway"
PEER = f"FastMCP {servers.FASTMCP} proxy, no gate"
TUNED_PEER = "the same, with no certificates to read"
AMPLE_FUEL = {"WANAKU_EVALUATOR_PROCESSOR_FUEL": str(10**15)}
SECONDS = 2
REPEATS = 5
WARMUPS = 2
"""FastMCP's first seconds are several times slower than the rest."""


def _run(load: Load, connections: int, seconds: float = SECONDS) -> Outcome:
    return uvloop.run(load.run(connections, seconds=seconds)).checked()


def _rate(load: Load) -> float:
    return _run(load, 32).rate


def _latency(load: Load) -> float:
    return _run(load, 1, seconds=1).latencies.median


def cpu_per_call(server: Server, load: Load) -> float:
    before = sum(server.process.cpu_times()[:2])
    calls = len(_run(load, 32).latencies.values)
    return (sum(server.process.cpu_times()[:2]) - before) / calls


def _row(measure: Callable[[Load], float], loads: dict[str, Load]) -> list[str]:
    """Our figure, then each peer's with our lead over it."""
    contenders = {name: partial(measure, load) for name, load in loads.items()}
    ours, *peers = interleave(contenders, repeats=REPEATS, warmups=WARMUPS).values()
    unit = ("calls/s", 1) if measure is _rate else ("ms", 1000)
    cells = [ours.show(*unit)]
    for peer in peers:
        lead = ours.median / peer.median if measure is _rate else peer.median / ours.median
        cells += [peer.show(*unit), f"{figure(lead)}x"]
    return cells


def _compare(
    title: str, address: str, cases: dict[str, tuple[Callable[[Load], float], dict]], **options
) -> None:
    with (
        servers.gateway(address, **options) as ours,
        servers.fastmcp(address, tuned=False) as installed,
        servers.fastmcp(address, tuned=True) as tuned,
    ):
        urls = {OURS: ours.url, PEER: installed.url, TUNED_PEER: tuned.url}
        rows = [
            [case, *_row(measure, {name: Load(f"{url}/mcp", **given) for name, url in urls.items()})]
            for case, (measure, given) in cases.items()
        ]
    table(title, ["", OURS, PEER, "lead", TUNED_PEER, "lead"], rows)


def calls(upstream: str) -> None:
    cases = {
        "2026-07-28, 32 connections": (_rate, {}),
        "2026-07-28, median at 1 connection": (_latency, {}),
        "2025-11-25, 32 sessions": (_rate, {"modern": False}),
        "2025-11-25, median in 1 session": (_latency, {"modern": False}),
    }
    _compare("tools/call", f"{upstream}/10/mcp", cases)


def cpu(upstream: str) -> None:
    with servers.gateway(f"{upstream}/10/mcp") as ours:
        eras = {"2026-07-28": True, "2025-11-25": False}
        loads = {
            era: partial(cpu_per_call, ours, Load(f"{ours.url}/mcp", modern=modern))
            for era, modern in eras.items()
        }
        rows = [[era, each.show("µs", 1e6)] for era, each in interleave(loads, repeats=REPEATS).items()]
    table("The gateway's CPU time for one judged call, at 32 connections", ["era", "CPU"], rows)


def sizes(upstream: str) -> None:
    cases = {"1 KB each way": (_latency, {"size": 1000}), "1 MB each way": (_latency, {"size": 1_000_000})}
    _compare("tools/call by size, median at 1 connection", f"{upstream}/10/mcp", cases)
    _compare("The same with no evaluator, and still audited", f"{upstream}/10/mcp", cases, has_action=False)


def lists(upstream: str) -> None:
    for count in (10, 5000):
        cases = {"median at 1 connection": (_latency, {"tool": None, "size": 100 * count})}
        _compare(f"tools/list of {count:,} tools", f"{upstream}/{count}/mcp", cases)


def _spread(outcome: Outcome) -> list[str]:
    latencies = outcome.latencies
    times = (f"{figure(1000 * seconds)} ms" for seconds in (latencies.median, latencies.percentile(99)))
    return [f"{len(latencies.values):,}", str(len(outcome.failures)), *times]


def model(upstream: str) -> None:
    def measure() -> dict[str, Outcome]:
        with servers.gateway(f"{upstream}/10/mcp", model=f"{upstream}/v1") as ours:
            load = Load(f"{ours.url}/mcp")
            _run(load, 1, seconds=0)
            return {
                "one burst on a new gateway, all connections new": uvloop.run(load.run(500, each=1)),
                "sustained for 4 s": uvloop.run(load.run(500, seconds=4)),
            }

    rounds = [measure() for _ in range(REPEATS)]
    rows = []
    for name in rounds[0]:
        outcomes = [each[name] for each in rounds]
        medians = Samples(tuple(outcome.latencies.median for outcome in outcomes))
        rows.append([name, sum(len(outcome.failures) for outcome in outcomes), medians.show("ms", 1000)])
    table("500 concurrent calls, judged by a model that takes 200 ms", ["", "failed", "median"], rows)


def spin(upstream: str) -> None:
    async def beside_spinner(url: str) -> Outcome:
        spinner, others = await asyncio.gather(
            Load(url, "spin").run(1, seconds=10), Load(url).run(4, seconds=10)
        )
        if len(spinner.failures) != len(spinner.latencies.values) or spinner.latencies.median < 0.1:
            raise RuntimeError("the action did not spin until its deadline")
        return others

    with servers.gateway(f"{upstream}/10/mcp", env=AMPLE_FUEL) as ours:
        url = f"{ours.url}/mcp"
        rows = [
            ["alone", *_spread(_run(Load(url), 4, seconds=5))],
            ["beside a call whose action spins", *_spread(uvloop.run(beside_spinner(url)))],
        ]
    table("Four clients' calls", ["", "calls", "failed", "median", "p99"], rows)


def clients(upstream: str) -> None:
    """Why the gateway has its own few lines around llhttp."""
    url, body, count = f"{upstream}/10/mcp", b'{"jsonrpc":"2.0","id":1,"method":"ping"}', 3000

    async def with_llhttp() -> None:
        client = HttpClient(url, {}, 30, 2**20)
        for _ in range(count):
            await (await client.send("POST", HEADERS, body)).read()
        client.close()

    async def with_aiohttp() -> None:
        async with aiohttp.ClientSession(
            cookie_jar=aiohttp.DummyCookieJar(), timeout=aiohttp.ClientTimeout()
        ) as session:
            for _ in range(count):
                async with session.post(url, data=body, headers=HEADERS) as response:
                    await response.read()

    def cost(work: Callable) -> float:
        before = process_time()
        uvloop.run(work())
        return (process_time() - before) / count

    contenders = {
        "gateway.http_client": partial(cost, with_llhttp),
        "aiohttp": partial(cost, with_aiohttp),
    }
    samples: dict[str, Samples] = interleave(contenders, repeats=REPEATS)
    table(
        "CPU time for one POST",
        ["client", "CPU"],
        [[name, each.show("µs", 1e6)] for name, each in samples.items()],
    )


def million(upstream: str) -> None:
    with servers.gateway(f"{upstream}/10/mcp") as ours:
        rows = []
        for step in range(1, 11):
            outcome = uvloop.run(Load(f"{ours.url}/mcp").run(32, each=100_000 // 32)).checked()
            resident = ours.process.memory_info().rss / 1e6
            rows.append([f"{step * len(outcome.latencies.values):,}", f"{figure(resident)} MB"])
    table("The gateway's memory", ["calls", "resident"], rows)


PARTS = {part.__name__: part for part in (calls, cpu, sizes, lists, model, spin, clients, million)}


def main(names: Sequence[str] = ()) -> None:
    if unknown := set(names) - set(PARTS):
        sys.exit(f"Unknown part: {', '.join(sorted(unknown))}. Choose from: {', '.join(PARTS)}.")
    with servers.upstream() as upstream:
        for name in names or [name for name in PARTS if name != "million"]:
            PARTS[name](upstream.url)


if __name__ == "__main__":
    print(machine())
    main(sys.argv[1:])
