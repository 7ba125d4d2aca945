"""The sandbox alone: beside wasmtime-py's component API, beside a spinning action, and over many calls."""

import asyncio
import gc
import json
import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from time import perf_counter

import psutil

from benchmarks.harness import Samples, figure, interleave, machine, table, timed
from gateway.model.action import ActionInput, ProcessorLimits
from gateway.model.catalog import Catalog, Entry
from gateway.model.world import FixedWorld
from gateway.wasm import Component, Runner, load_component
from tests.support.guests import SPIN, action_input, guest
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
NAMES = [f"tool-{number}" for number in range(510)]
WORLD = FixedWorld(
    Catalog(Entry("tool", {"name": name, "description": "Does a thing. " * 8}) for name in NAMES)
)


def gate_inputs() -> Iterator[ActionInput]:
    for number in count():
        reply = json.dumps({"level": "red" if number % 2 else "green", "reason": f"request {number}"})
        yield action_input(llm_result=reply, arguments={"target": f"db-{number}"})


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


async def beside_spinner(component: Component, spinners: int, seconds: float = 3) -> list[str]:
    """A quick call falls due every 2 ms and is timed from then, so a stalled loop counts against it."""
    runner, spinner = Runner(ProcessorLimits(concurrency=2, fuel=10**15)), load_component(guest(SPIN))

    async def spin() -> None:
        while True:
            await runner.run(spinner, action_input())

    tasks = [asyncio.create_task(spin()) for _ in range(spinners)]
    inputs, waits, refused, start = gate_inputs(), [], 0, perf_counter()
    for tick in range(int(seconds * 500)):
        due = start + tick / 500
        await asyncio.sleep(due - perf_counter())
        refused += (await runner.run(component, next(inputs))).failure is not None
        waits.append(perf_counter() - due)
    for task in tasks:
        task.cancel()
    runner.close()
    samples = Samples(tuple(waits))
    shown = (f"{figure(wait * 1000)} ms" for wait in (samples.median, samples.percentile(99)))
    return ["an action that spins to its deadline" if spinners else "nothing", *shown, str(refused)]


def resident_after(component: Component, calls: int) -> str:
    asyncio.run(run_all(component, gate_inputs(), calls))
    gc.collect()
    return f"{psutil.Process().memory_info().rss / 1e6:.1f} MB"


def main() -> None:
    gate, curator = javascript(GATE), javascript(CURATOR)
    print(machine())
    memory = [resident_after(gate, calls) for calls in (1000, 49_000, 50_000)]
    table("Resident memory, JS safety gate", ["After 1,000 calls", "50,000", "100,000"], [memory])
    cases = [
        ("Safety gate, JS", gate, gate_inputs(), 500),
        ("Safety gate, bundled", bundled("safety_review"), gate_inputs(), 500),
        ("Curator of 20 tools, JS", curator, curator_inputs(20), 50),
        ("Curator of 20 tools, bundled", bundled("assembly_filter"), curator_inputs(20), 50),
        ("Curator of 510 tools, bundled", bundled("assembly_filter"), curator_inputs(510), 5),
    ]
    header = ["Action", "Runner", "wasmtime-py's component API", "Faster by"]
    table("One call on a fresh instance", header, (compare(*case) for case in cases))
    rows = (asyncio.run(beside_spinner(gate, spinners)) for spinners in (0, 1))
    table("Quick calls, 500 a second", ["Beside", "Median", "p99", "Refused"], rows)


if __name__ == "__main__":
    main()
