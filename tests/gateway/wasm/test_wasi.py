"""A real guest that imports WASI: jco's default output, without `--disable all`."""

import asyncio
import subprocess

import pytest

from gateway.model.action import LogLine
from gateway.model.reasons import Reason
from gateway.wasm import inspect_component
from workbench.build.javascript import jco
from workbench.resources import WIT

SOURCE = """
import { block } from 'wanaku:evaluator/response';
export function evaluate(ctx) {
  if (ctx.toolName === 'throw') throw new Error('boom');
  if (ctx.toolName === 'sleep') setTimeout(() => {}, 3600000);
  console.log('out');
  console.error('err');
  block(`${Date.now()} ${Math.random()} ${Math.random()} ${crypto.randomUUID()}`);
}
"""


@pytest.fixture(scope="module")
def wasm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wasi")
    (folder / "action.js").write_text(SOURCE)
    world = ["--wit", WIT / "evaluator.wit", "--world-name", "evaluator-action"]
    command = [*asyncio.run(jco(print)), "componentize", "action.js", *world, "-o", "action.wasm"]
    subprocess.run(command, cwd=folder, check=True)
    return (folder / "action.wasm").read_bytes()


async def test_the_clock_and_randomness_follow_the_time_of_the_request(run, wasm):
    assert any(name.startswith("wasi:http/") for name in inspect_component(wasm).imports)
    first, again, later = [await run(wasm, time=1_900_000_000_123 + wait) for wait in (0, 0, 1)]
    assert first.failure is None, first.detail
    now, one, another, uuid = first.refusal[1].split()
    assert (now, first.read_clock) == ("1900000000123", True)
    assert one != another
    assert (again.refusal, again.fuel) == (first.refusal, first.fuel)
    assert not {now, one, another, uuid} & set(later.refusal[1].split())
    assert "before 1970" in (await run(wasm, time=-1)).detail


async def test_output_goes_to_the_log(run, wasm):
    assert (await run(wasm)).logs == [LogLine("info", "out"), LogLine("error", "err")]


@pytest.mark.parametrize(("tool", "detail"), [("throw", "action.js:4"), ("sleep", "cannot wait")])
async def test_a_failure_says_why(run, wasm, tool, detail):
    ran = await run(wasm, tool_name=tool)
    assert ran.failure == Reason.PROCESSOR_EXECUTION_FAILED
    assert detail in ran.detail
