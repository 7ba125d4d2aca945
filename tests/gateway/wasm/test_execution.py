"""Guests that misbehave: each ends within its budget, says why, and leaves the next call unaffected."""

import gc
import re

import psutil
import pytest

from gateway.model.action import ProcessorLimits
from gateway.model.catalog import Catalog, Entry
from gateway.model.reasons import Reason
from gateway.model.world import FixedWorld
from gateway.wasm import Runner, host, load_component
from tests.support import guests
from tests.support.guests import SPIN, TRAP, ZEROS, Operand, action_input, call, forever, guest, repeat

DEFAULT = ProcessorLimits(timeout_ms=60_000)
SHORT = ProcessorLimits(fuel=10**15, timeout_ms=100)
WORLD = FixedWorld(Catalog(Entry("tool", {"name": f"tool-{number}"}) for number in range(500)))
GROW = "(drop (memory.grow (i32.const 900)))"
LETTERS = "(memory.fill (i32.const 99) (i32.const 97) (i32.const 10000))"


def names(count, length):
    """`filter-tools` with `count` names that all share the same `length` bytes of the guest's memory."""
    slot = "(i32.mul (local.get $n) (i32.const 8))"
    fill = repeat(count, f"(i64.store offset=1024 {slot} (i64.const {(length << 32) + 8_000_000}))")
    return GROW, fill, call("response.filter-tools", Operand(f"(i32.const 1032) (i32.const {count})"))


MISBEHAVIOUR = {
    "loop": ([SPIN], DEFAULT, "all 10,000,000 of its fuel.*WANAKU_EVALUATOR_PROCESSOR_FUEL"),
    "loop with fuel to spare": ([SPIN], SHORT, "deadline of 100 ms.*WANAKU_EVALUATOR_PROCESSOR_TIMEOUT_MS"),
    "memory bomb": (
        [guests.MEMORY_BOMB],
        DEFAULT,
        "67,108,864 bytes.*WANAKU_EVALUATOR_PROCESSOR_MEMORY_BYTES",
    ),
    "one huge allocation": ([call("log.info", ZEROS(1 << 30))], DEFAULT, "memory limit of 67,108,864"),
    "recursion": ([guests.RECURSE], DEFAULT, "out of stack"),
    "log flood": ([forever(call("log.info", "again"))], SHORT, "deadline"),
    "huge strings": (
        [GROW, LETTERS, forever(call("log.info", Operand("(i32.const 99) (i32.const 20000000)")))],
        SHORT,
        "deadline",
    ),
    "listing flood": ([forever(call("registry.list-tools"))], SHORT, "deadline"),
    "filling memory": (
        [GROW, forever("(memory.fill (i32.const 0) (i32.const 1) (i32.const 50000000))")],
        SHORT,
        "deadline",
    ),
    "too many names": (names(70_000, 1), DEFAULT, "list of 70,000 items"),
    "too much in names": (names(1000, 5000), DEFAULT, "more than 4 MiB"),
    "terabytes in names": (names(60_000, 40_000_000), DEFAULT, "more data to one host function"),
    "sleep": ([guests.SLEEP], DEFAULT, "tried to sleep"),
    "network": ([call("network.instance-network")], DEFAULT, "wasi:sockets.*no network"),
    "bad pointer": ([call("log.info", Operand("(i32.const -9) (i32.const 5)"))], DEFAULT, "out of bounds"),
    "bad UTF-8": (
        [
            "(i32.store (i32.const 0) (i32.const -1))",
            call("log.info", Operand("(i32.const 0) (i32.const 4)")),
        ],
        DEFAULT,
        "utf-8",
    ),
    "trap after a block": ([call("response.block", "no"), TRAP], DEFAULT, "trapped without saying why"),
    "last words": (
        [call("log.error", "TypeError at action.js:3"), TRAP],
        DEFAULT,
        "^TypeError at action.js:3$",
    ),
    "an error long before": (
        [call("log.error", "x"), call("response.pass"), TRAP],
        DEFAULT,
        "without saying",
    ),
    "an error before a loop": ([call("log.error", "x"), SPIN], DEFAULT, "of its fuel"),
    "out of memory": ([call("log.error", "out of memory"), TRAP], DEFAULT, "MEMORY_BYTES"),
}


@pytest.mark.parametrize(("steps", "limits", "detail"), MISBEHAVIOUR.values(), ids=MISBEHAVIOUR)
async def test_misbehaviour(steps, limits, detail):
    runner = Runner(limits)
    component = load_component(
        guest(guests.when(guests.TOOL_NAME, "bad", *steps), call("response.warn", "ok"))
    )

    ran = await runner.run(component, action_input(tool_name="bad", world=WORLD))
    assert ran.failure == Reason.PROCESSOR_EXECUTION_FAILED
    assert re.search(detail, ran.detail), ran.detail
    assert ran.fuel <= limits.fuel and ran.memory_bytes <= limits.memory_bytes
    assert len(repr(ran)) < 2_000_000

    after = await runner.run(component, action_input())
    assert (after.failure, after.warnings) == (None, ["ok"])
    assert not any(lane.taken for lane in runner.lanes)


@pytest.mark.parametrize(
    ("start", "limits", "detail"),
    [
        ("(loop (br 0))", DEFAULT, "of its fuel"),
        ("(loop (br 0))", SHORT, "deadline"),
        ("unreachable", DEFAULT, "could not start"),
        ("", ProcessorLimits(memory_bytes=1000), "memory limit of 1,000 bytes just to start"),
    ],
)
async def test_budgets_cover_instantiation(run, start, limits, detail):
    ran = await run(guest(start=start), limits)
    assert ran.failure == Reason.PROCESSOR_INSTANTIATION_FAILED
    assert detail in ran.detail


@pytest.mark.parametrize(
    ("module", "count"),
    [("", 127), ("(table 10001 funcref)", 1), ("(table 1 funcref)", 9), ("(memory 1)", 8)],
)
async def test_instances_tables_and_memories_are_limited(run, module, count):
    more = f"(core module $more {module}) {'(core instance (instantiate $more))' * count}"
    ran = await run(guests.guest_text().replace("(core module $heap", f"{more} (core module $heap").encode())
    assert ran.failure == Reason.PROCESSOR_INSTANTIATION_FAILED


async def test_a_huge_reason_is_cut_and_still_blocks(run):
    ran = await run(guest(call("response.block", ZEROS(30_000_000))), DEFAULT)
    assert (ran.failure, ran.refusal) == (None, ("block", "\0" * host.MAX_TEXT_BYTES + "…"))


async def test_running_out_of_fuel_on_a_large_input_names_its_size(run):
    ran = await run(guest(SPIN), ProcessorLimits(fuel=10_000), arguments={"text": "x" * 1_000_000})
    assert "input of about 1,000,104 characters" in ran.detail


@pytest.mark.parametrize(
    "extra",
    [
        "",
        "(core module $gc (type $s (struct)) (global (ref $s) (struct.new $s)))"
        "(core instance (instantiate $gc))",
        '(component $in (core module $m (memory (export "m") 2)) (core instance (instantiate $m)))'
        "(instance (instantiate $in))",
    ],
)
async def test_memory_is_the_real_peak(run, extra):
    text = guests.guest_text("(drop (memory.grow (i32.const 9)))")
    ran = await run(text.replace("(core module $heap", f"{extra} (core module $heap").encode())
    assert (ran.failure, ran.memory_bytes) == (None, 10 * 65536)


@pytest.mark.parametrize("address", [32, 5_000_000])
async def test_a_run_finds_nothing_that_the_last_one_left(run, address):
    place = f"(i32.const {address})"
    wasm = guest(GROW, f"(if (i32.load {place}) (then unreachable)) (i32.store {place} (i32.const 1))")
    assert [(await run(wasm)).failure for _ in range(3)] == [None] * 3


async def test_many_calls_leave_memory_flat():
    """The benchmark does the same with 100,000."""
    component = load_component(
        guest(
            call("registry.get-tool", "tool-1"),
            call("registry.copy-tool-to-namespace", "tool-1", guests.LLM_RESULT),
            call("validation.verify-llm-result", guests.LLM_RESULT),
            guests.when(guests.TOOL_NAME, "1", TRAP),
            guests.when(guests.TOOL_NAME, "2", guests.SLEEP),
        )
    )
    runner = Runner(DEFAULT)

    async def resident_after(calls):
        for number in range(calls):
            given = action_input(tool_name=str(number % 3), llm_result=f"{number:200}", world=WORLD)
            await runner.run(component, given)
        gc.collect()
        return psutil.Process().memory_info().rss

    warm = await resident_after(2000)
    assert await resident_after(30_000) - warm < 1_000_000
