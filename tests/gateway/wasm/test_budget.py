"""A run's limits follow its input, and padding that uses them up passes nothing."""

import pytest

from gateway.model.action import ProcessorLimits
from gateway.model.catalog import Catalog, Entry
from gateway.model.conversation import Conversation, Message
from gateway.model.request import Output
from gateway.model.world import EarlierCall, FixedWorld
from tests.support import guests
from tests.support.guests import SPIN, TRAP, call, forever, guest

TEXT = "a" * 21_000
LIMITS = ProcessorLimits(fuel=10_000, timeout_ms=60_000)
WORLD = FixedWorld(
    Catalog([Entry("tool", {"name": "long", "description": TEXT})]),
    conversations={"c": Conversation(messages=(Message("user", TEXT),))},
)
READABLE = {
    "world": WORLD,
    "output": Output("result", {"content": [{"type": "text", "text": TEXT}]}),
    "earlier_calls": lambda: [EarlierCall(0, "default", "tools/call", "write", {"text": TEXT})],
}
READS = [
    ("conversation.get-history", "c"),
    ("registry.list-tools",),
    ("registry.list-tools-in-namespace", "default"),
    ("registry.get-tool", "long"),
    ("calls.earlier-calls",),
    ("output.get-text",),
    ("output.get-json",),
]


@pytest.mark.parametrize(
    ("fields", "times"),
    [
        ({"arguments": {"a": TEXT}}, 11),
        ({"arguments": {TEXT: ""}}, 11),
        ({"arguments": {f"{number:03}": "" for number in range(200)}}, 11),
        ({"llm_result": TEXT}, 11),
        ({"arguments": {"a": "a" * 1900}}, 1),
        (READABLE, 1),
    ],
)
async def test_fuel_follows_the_context(run, fields, times):
    for _ in range(2):  # The second gets an instance that was made ahead.
        ran = await run(guest(SPIN), LIMITS, **fields)
        assert (ran.fuel, ran.limits.fuel) == (times * LIMITS.fuel,) * 2
        assert f"all {ran.fuel:,} of its fuel" in ran.detail


@pytest.mark.parametrize("read", READS, ids=lambda read: read[0])
async def test_what_the_action_reads_earns_fuel_once(run, read):
    ran = await run(guest(*[call(*read)] * 3, SPIN), LIMITS, **READABLE)
    assert (ran.fuel, ran.limits.fuel, ran.closed) == (110_000, 110_000, True)


async def test_reading_in_a_loop_ends(run):
    ran = await run(guest(forever(call(*READS[0]))), ProcessorLimits(fuel=1000), **READABLE)
    assert "all 11,000 of its fuel" in ran.detail


async def test_an_output_that_the_action_wrote_earns_nothing(run):
    wasm = guest(call("output.set-json", f'{{"data": "{TEXT}"}}'), call("output.get-json"), SPIN)
    assert (await run(wasm, LIMITS, output=Output("log", {"data": ""}))).fuel == LIMITS.fuel


@pytest.mark.parametrize(
    ("mebibytes", "timeout_ms", "memory"), [(3, 4000, 8), (15, 16_000, 24), (30, 31_000, 24)]
)
async def test_memory_and_the_deadline_grow_too(run, mebibytes, timeout_ms, memory):
    history = Conversation(messages=(Message("user", "a" * (mebibytes << 20)),))
    wasm = guest(call(*READS[0]), guests.MEMORY_BOMB)
    ran = await run(
        wasm, ProcessorLimits(memory_bytes=4 << 20), world=FixedWorld(conversations={"c": history})
    )
    assert (ran.limits.timeout_ms, ran.limits.memory_bytes, ran.closed) == (timeout_ms, memory << 20, True)
    assert ran.memory_bytes <= memory << 20
    assert (ran.memory_bytes > 4 << 20) == (mebibytes < memory)


@pytest.mark.parametrize(
    ("steps", "limits", "closed_from"),
    [
        ([SPIN], LIMITS, 300),
        ([SPIN], ProcessorLimits(fuel=10**15, timeout_ms=5), 300),
        ([guests.MEMORY_BOMB], None, 300),
        ([guests.RECURSE], None, 300),
        ([call("log.error", "Uncaught RecursionError"), TRAP], None, 300),
        ([call("log.error", "Uncaught TypeError"), TRAP], None, 70_000),
    ],
)
async def test_a_failure_that_padding_may_have_caused_is_closed(run, steps, limits, closed_from):
    for size in (10, 300, 70_000):
        ran = await run(guest(*steps), limits, arguments={"text": "a" * size})
        assert ran.failure and ran.closed == (size >= closed_from), ran.detail
        assert ("does not cover it" in ran.detail) == ran.closed
