"""The live gateway beside that of an earlier release, on one instant model and upstream.

    python -m benchmarks.release PATH    # a checkout of that release, with its own .venv

Each judges every call with an `llm` engine and its bundled action, and audits it. The load and the mock
share the machine's cores with them.
"""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import uvloop

from benchmarks.harness import figure, interleave, machine, table
from benchmarks.traffic import servers
from benchmarks.traffic.load import Load

HERE = Path(__file__).parent.parent


def _rate(load: Load) -> float:
    return uvloop.run(load.run(32, seconds=2)).checked().rate


def _latency(load: Load) -> float:
    return uvloop.run(load.run(1, seconds=1)).checked().latencies.median


def compare(released: Path) -> None:
    gateways = {
        "the release": (released, 1, 0),
        "one worker": (HERE, 1, 0),
        "two workers": (HERE, 2, 0),
        "two workers, with a conversation of 10 turns in each prompt": (HERE, 2, 10),
    }
    with servers.upstream() as upstream, ExitStack() as stack:
        loads = {}
        for name, (checkout, workers, turns) in gateways.items():
            server = stack.enter_context(servers.safety_gate(upstream.url, checkout, workers, turns))
            loads[name] = Load(f"{server.url}/mcp", conversation=servers.CONVERSATION if turns else None)

        def measured(measure: Callable[[Load], float]) -> list:
            return list(interleave({name: partial(measure, load) for name, load in loads.items()}).values())

        rates, latencies = measured(_rate), measured(_latency)
    rows = [
        [
            name,
            rate.show("calls/s"),
            f"{figure(rate.median / rates[0].median)}x",
            latency.show("ms", 1000),
            f"{figure(latencies[0].median / latency.median)}x",
        ]
        for name, rate, latency in zip(loads, rates, latencies, strict=True)
    ]
    table("A judged call", ["", "32 connections", "ratio", "median at one", "sooner"], rows)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(machine())
    compare(Path(sys.argv[1]).absolute())
