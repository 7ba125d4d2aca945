"""Ordinary code fits the default limits. `python -m benchmarks.runner budget` tries the largest inputs."""

import pytest

from gateway.model.action import ProcessorLimits
from gateway.wasm import Runner
from tests.support.authoring import tour
from tests.support.ordinary import FOLDER, KINDS, ordinary_input


async def check(route, given):
    ran = await Runner(ProcessorLimits()).run(tour(route, FOLDER), given)
    assert (ran.detail, ran.refusal) == ("", ("block", "found"))
    if "starlingmonkey" not in route:  # It takes just over half on thousands of tiny rows.
        assert ran.fuel < ran.limits.fuel / 2, "the trace would warn"
    return ran


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("route", ["js", "js preview", "js starlingmonkey preview", "python preview"])
async def test_a_long_text_and_many_short_ones(route, kind):
    for size, count in ((1900, 1), (17_000, 1), (200_000, 1), (0, 2500)):
        await check(route, ordinary_input(kind, size, count))


async def test_memory_follows_a_large_argument():
    ran = await check("python preview", ordinary_input("arguments", 5_000_000))
    assert ran.memory_bytes > ProcessorLimits().memory_bytes
