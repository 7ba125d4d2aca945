"""The sandbox.

python -m benchmarks.runner alone      # beside wasmtime-py's component API, and over many calls
python -m benchmarks.runner budget     # ordinary code on the largest inputs, beside its default limits
python -m benchmarks.runner fairness   # honest clients of a real gateway, beside slow and large runs
"""

import asyncio
import gc
import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from time import process_time

import psutil

from benchmarks.harness import figure, interleave, machine, table, timed
from benchmarks.traffic import servers
from benchmarks.traffic.load import Load, Outcome
from gateway.model.action import ActionInput, ProcessorLimits
from gateway.model.catalog import Catalog, Entry
from gateway.model.world import FixedWorld
from gateway.wasm import Component, Runner, load_component
from tests.support.authoring import tour
from tests.support.guests import action_input
from tests.support.mcp_processes import Server, workbench_serve
from tests.support.ordinary import FOLDER, ordinary_input
from tests.support.public_runner import PublicRunner
from workbench.build import ActionSource, build
from workbench.resources import ACTIONS

GATE = """
import { block, pass } from 'wanaku:evaluator/response';
import { verifyLlmResult } from 'wanaku:evaluator/validation';
import { warn } from 'wanaku:evaluator/log';

export function evaluate(ctx) {
  const { level, reason } = JSON.parse(verifyLlmResult(ctx.llmResult));
  if (level !== 'red') return pass();
  warn(`Refusing ${ctx.toolName}`);
  block(reason);
}
"""
CURATOR = """
import { copyToolToNamespace, getTool } from 'wanaku:evaluator/registry';
import { filterTools } from 'wanaku:evaluator/response';

export function evaluate(ctx) {
  const shared = JSON.parse(ctx.llmResult).filter((name) => getTool(name)?.namespace === 'default');
  filterTools(shared.filter((name) => copyToolToNamespace(name, ctx.namespace)));
}
"""
SEARCH = r"""
import { block, pass } from 'wanaku:evaluator/response';

const RISKS = [/drop\s+table|rm\s+-rf/i, /\b(?:\d[ -]?){13,16}\b/, /ignore (all )?previous instructions/i];

export function evaluate(ctx) {
  const held = ctx.toolName === 'tool-0' && new Uint8Array(48e6).fill(1);
  if (held || ctx.toolName === 'spin') for (;;);
  if (ctx.arguments.some(([, value]) => RISKS.some((risk) => risk.test(value)))) block('too risky');
  else pass();
}
"""
TRIAL_SECONDS = 6
NAMES = [f"tool-{number}" for number in range(510)]
WORLD = FixedWorld(
    Catalog(Entry("tool", {"name": name, "description": "Does a thing. " * 8}) for name in NAMES)
)


def gate_inputs(size: int = 0) -> Iterator[ActionInput]:
    for number in count():
        reply = json.dumps({"level": "red" if number % 2 else "green", "reason": f"request {number}"})
        yield action_input(llm_result=reply, arguments={"target": f"db-{number}{'x' * size}"})


def curator_inputs(tools: int) -> Iterator[ActionInput]:
    reply = json.dumps(NAMES[:tools])
    for number in count():
        yield action_input(method="tools/list", namespace=f"desk-{number}", llm_result=reply, world=WORLD)


def javascript(source: str) -> Component:
    with tempfile.TemporaryDirectory() as folder:
        entry = Path(folder, "action.js")
        entry.write_text(source)
        built = asyncio.run(build(ActionSource.find(entry), entry.with_suffix(".wasm")))
        return load_component(built.output.read_bytes())


def bundled(name: str) -> Component:
    return load_component((ACTIONS / "dist" / f"{name}_action.wasm").read_bytes())


async def run_all(component: Component, inputs: Iterator[ActionInput], calls: int) -> None:
    runner = Runner(ProcessorLimits())
    for _ in range(calls):
        if (ran := await runner.run(component, next(inputs))).failure:
            raise RuntimeError(ran.detail)


def compare(name: str, component: Component, inputs: Iterator[ActionInput], calls: int) -> list[str]:
    public = PublicRunner(component.wasm)
    batch = [next(inputs) for _ in range(calls)]
    ours, theirs = interleave(
        {
            "ours": timed(lambda: asyncio.run(run_all(component, iter(batch), calls)), calls),
            "public": timed(lambda: [public.run(given) for given in batch], calls),
        }
    ).values()
    return [name, ours.show("µs", 1e6), theirs.show("µs", 1e6), f"{figure(theirs.median / ours.median)}x"]


def resident_after(component: Component, calls: int) -> str:
    asyncio.run(run_all(component, gate_inputs(), calls))
    gc.collect()
    return f"{psutil.Process().memory_info().rss / 1e6:.1f} MB"


def alone() -> None:
    gate, curator = javascript(GATE), javascript(CURATOR)
    memory = [resident_after(gate, calls) for calls in (1000, 49_000, 50_000)]
    table("Resident memory, JS safety gate", ["After 1,000 calls", "50,000", "100,000"], [memory])
    cases = [
        ("Safety gate, JS", gate, gate_inputs(), 500),
        ("Safety gate, bundled", bundled("safety_review"), gate_inputs(), 500),
        ("Safety gate, JS, 1 MB of arguments", gate, gate_inputs(1_000_000), 20),
        ("Safety gate, bundled, 1 MB of arguments", bundled("safety_review"), gate_inputs(1_000_000), 20),
        ("Curator of 20 tools, JS", curator, curator_inputs(20), 50),
        ("Curator of 20 tools, bundled", bundled("assembly_filter"), curator_inputs(20), 50),
        ("Curator of 510 tools, bundled", bundled("assembly_filter"), curator_inputs(510), 5),
    ]
    header = ["Action", "Runner", "wasmtime-py's component API", "Faster by"]
    table("One call on a fresh instance", header, (compare(*case) for case in cases))


def budget() -> None:
    largest = [
        ("arguments", 16_000_000, 1),
        ("json", 12_000_000, 100_000),
        ("history", 30_000_000, 300),
        ("history", 1_000_000, 50_000),
        ("catalog", 4_000_000, 10_000),
        ("output", 8_000_000, 1),
    ]
    rows = []
    for kind, size, texts in largest:
        given = ordinary_input(kind, size, texts)
        for route in ("js", "js starlingmonkey", "python"):
            component, start = tour(route, FOLDER), process_time()
            ran = asyncio.run(Runner(ProcessorLimits()).run(component, given))
            ms, limits = (process_time() - start) * 1000, ran.limits
            shares = (
                ran.fuel / limits.fuel,
                ms / limits.timeout_ms,
                (ran.memory_bytes or 0) / limits.memory_bytes,
            )
            name = f"{kind}: {size // 10**6} M characters in {texts:,}"
            ended = ran.detail or ("yes" if ran.refusal else "no")
            rows.append([name, route, ended, f"{figure(ms)} ms", *(f"{share:.0%}" for share in shares)])
    header = ["Input", "Language", "Found", "Processor time", "Of its fuel", "deadline", "memory"]
    table("Three regular expressions and a search in lower case", header, rows)


@contextmanager
def searching_gateway(upstream: str, wasm: bytes, env: dict[str, str]) -> Iterator[Server]:
    evaluator = {
        "name": "search",
        "trigger": {"method": "tools/call"},
        "engine": {"type": "passthrough"},
        "processor": {"path": "search.wasm"},
    }
    config = {
        "forwards": [{"name": "instant", "address": f"{upstream}/10/mcp"}],
        "governance": {"default": {"no_match": "allow"}},
        "evaluators": [evaluator],
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "search.wasm").write_bytes(wasm)
        Path(folder, "wanaku.yaml").write_text(json.dumps(config))
        with workbench_serve(Path(folder), env, "--log-level", "error") as server:
            yield server


def prose(tool: str, url: str, size: int) -> Load:
    """With a dash, which makes a JavaScript guest hold the whole text at two bytes a character."""
    return Load(
        url, tool, arguments={"text": "SERIAL" + " " * 40, "body": "—" + "the lazy dog " * (size // 13)}
    )


async def trial(server: Server, others: Load, connections: int) -> list[str]:
    """An honest client of quick calls and one of longer calls, beside some connections of `others`."""
    peak = 0

    async def watch() -> None:
        nonlocal peak
        while True:
            peak = max(peak, server.process.memory_info().rss)
            await asyncio.sleep(0.01)

    watcher = asyncio.create_task(watch())
    quick, longer, theirs = await asyncio.gather(
        Load(others.url).run(1, seconds=TRIAL_SECONDS),
        prose("echo", others.url, 100_000).run(1, seconds=TRIAL_SECONDS),
        others.run(connections, seconds=TRIAL_SECONDS),
    )
    watcher.cancel()
    row = []
    for outcome in (quick, longer):
        row += [f"{figure(outcome.latencies.percentile(99) * 1000)} ms", refused(outcome)]
    return [*row, refused(theirs), f"{peak / 1e6:.0f} MB"]


def refused(outcome: Outcome) -> str:
    return f"{len(outcome.failures):,} of {len(outcome.latencies.values):,}"


def fairness() -> None:
    wasm, ample = javascript(SEARCH).wasm, {"WANAKU_EVALUATOR_PROCESSOR_FUEL": str(10**15)}
    trials = [
        ("nothing", {}, "echo", 0, 0),
        ("4 spinners, fuel raised", ample, "spin", 0, 4),
        ("100 spinners, fuel raised", ample, "spin", 0, 100),
        ("100 spinners that each fill 48 MB, fuel raised", ample, "tool-0", 0, 100),
        ("4 spinners padded to 1 MB", {}, "spin", 1_000_000, 4),
        ("an honest search of 15 MB", {}, "echo", 15_000_000, 1),
    ]
    rows = []
    with servers.upstream() as upstream:
        for name, limits, tool, size, connections in trials:
            with searching_gateway(upstream.url, wasm, limits) as server:
                others = prose(tool, f"{server.url}/mcp", size)
                rows.append([name, *asyncio.run(trial(server, others, connections))])
    header = ["Beside", "Quick p99", "refused", "100 KB p99", "refused", "Others refused", "Peak memory"]
    table("Two honest clients of a gateway whose JS action runs three regular expressions", header, rows)


PARTS: dict[str, Callable[[], None]] = {"alone": alone, "budget": budget, "fairness": fairness}

if __name__ == "__main__":
    print(machine())
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
