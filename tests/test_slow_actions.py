"""A real gateway whose action is slow on some calls. `python -m benchmarks.runner fairness` times it."""

import asyncio

from tests.support.authoring import built, write
from tests.support.deployments import here  # noqa: F401
from tests.support.guests import SPIN, argument, when
from tests.support.ordinary import prose
from tests.support.services import evaluator

GUARD = r"""
import { block } from 'wanaku:evaluator/response';

export function evaluate(ctx) {
  const { text, hang } = Object.fromEntries(ctx.arguments);
  while (hang);
  if (/[\w.]+@\w+\.com|drop\s+table/i.test(text)) block('found');
}
"""


async def test_spinners_get_only_each_other_refused(here):  # noqa: F811
    here.judge_with(when(argument(0), "spin", SPIN))
    gateway = await here.serve(limits={"fuel": 10**15, "timeout_ms": 60_000, "concurrency": 2})
    spinners = [asyncio.create_task(gateway.call(arguments={"text": "spin"})) for _ in range(4)]
    while sum(spinner.done() for spinner in spinners) < 2:
        assert await gateway.call(arguments={"text": "honest"}) == "ok"
        await asyncio.sleep(0.01)
    assert await gateway.call(arguments={"text": prose(2_000_000)}) == "ok"
    assert [each.result() for each in spinners if not each.cancel()] == [
        "evaluator: processor_overloaded"
    ] * 2


async def test_padding_is_judged_or_refused_even_if_failures_are_allowed(here):  # noqa: F811
    component = await built(write(here.folder / "guard", {"action.js": GUARD}))
    (here.folder / "guard.wasm").write_bytes(component.wasm)
    here.config["evaluators"] = [evaluator("guard.wasm")]
    here.config["governance"] = {"default": {"no_match": "allow", "on_failure": "allow"}}
    gateway = await here.serve()
    for size in (17_000, 2_000_000):
        assert await gateway.call(arguments={"text": prose(size)}) == "ok"
        assert await gateway.says("found", arguments={"text": f"{prose(size)} DROP TABLE t"})
    for size in (100, 200, 400, 1000, 20_000):  # The search of one long word is quadratic.
        assert await gateway.call(arguments={"text": f"{'a' * size} DROP TABLE t"}) != "ok"
    assert await gateway.call(arguments={"text": "short", "hang": "yes"}) == "ok"
