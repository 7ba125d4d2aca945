"""A real gateway whose action is slow on some calls. `python -m benchmarks.runner fairness` times it."""

import asyncio

from tests.support.deployments import here  # noqa: F401
from tests.support.guests import SPIN, argument, when
from tests.support.ordinary import prose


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
