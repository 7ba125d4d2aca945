import asyncio
import threading
import time

import pytest

from gateway.model.action import ProcessorLimits
from gateway.model.conversation import Conversation
from gateway.model.reasons import Failure, Reason
from gateway.model.world import FixedWorld
from gateway.wasm import Runner, invocation, lane, load_component
from gateway.wasm.runner import HUGE, HUGE_SIZE, LONGER, SLOW
from tests.support.guests import SPIN, TOOL_NAME, action_input, argument, call, forever, guest, repeat, when
from tests.support.public_runner import PublicRunner

READS = call("conversation.get-history", "c"), call("marks.list-marks"), call("calls.earlier-calls")
GUEST = guest(
    when(TOOL_NAME, "slow", SPIN),
    when(TOOL_NAME, "asking", forever(call("validation.verify-llm-result", "text"))),
    when(TOOL_NAME, "longer", repeat(1_000_000), repeat(500, call("log.info", "working"))),
    when(TOOL_NAME, "reading", *READS),
    when(TOOL_NAME, "long", repeat(300_000_000)),
    call("response.warn", argument(0)),
)


@pytest.fixture
async def runner():
    runner = Runner(ProcessorLimits(concurrency=2, fuel=10**15, timeout_ms=120_000))
    yield runner
    runner.close()
    assert not instances()


def permits(runner):
    return runner.lanes[SLOW].taken


def is_idle(runner):
    return not any(each.taken or each.waiting for each in runner.lanes)


def instances():
    program = load_component(GUEST).program
    return [each for each in list(invocation._running.values()) if each.spec.program is program]


def start(runner, tool, text="", **fields):
    given = action_input(tool_name=tool, arguments={"text": text}, **fields)
    return asyncio.create_task(runner.run(load_component(GUEST), given))


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)


@pytest.mark.parametrize(("tool", "size"), [("quick", 0), ("quick", 1_000_000), ("longer", 0)])
async def test_a_burst_is_never_refused_and_no_answer_goes_astray(runner, tool, size):
    runs = await asyncio.gather(*(start(runner, tool, f"{number} {'x' * size}") for number in range(256)))
    assert [ran.failure for ran in runs] == [None] * 256
    assert [[warning.split()[0] for warning in ran.warnings] for ran in runs] == [
        [str(n)] for n in range(256)
    ]


async def test_waiting_for_a_turn_does_not_count_against_the_deadline():
    runner = Runner(ProcessorLimits(concurrency=1, timeout_ms=500))
    runs = await asyncio.gather(*(start(runner, "longer") for _ in range(256)))
    runner.close()
    assert {ran.failure for ran in runs} == {None}


async def test_a_slow_run_stalls_nobody(runner):
    slow = start(runner, "slow")
    await asyncio.sleep(0)
    assert (await start(runner, "quick")).failure is None
    assert (await start(runner, "longer")).failure is None
    assert permits(runner) == 0, "both went ahead while the slow one was still on the loop"
    await until(lambda: permits(runner) == 1)
    runs = await asyncio.gather(*(start(runner, tool) for tool in ("quick", "longer") * 20))
    assert {ran.failure for ran in runs} == {None}
    assert not slow.done()


async def test_while_slow_runs_hold_every_permit_only_another_slow_run_is_refused(runner):
    slow = [start(runner, "slow") for _ in range(2)]
    await until(lambda: permits(runner) == 2)
    more = [start(runner, "slow") for _ in range(8)]
    honest = [start(runner, tool) for tool in ("quick", "longer") * 20]
    honest += [start(runner, "long", "x" * size) for size in (HUGE_SIZE - 1000, 5 * HUGE_SIZE)]
    assert {ran.failure for ran in await asyncio.gather(*honest)} == {None}
    for refused in await asyncio.gather(*more):
        assert (refused.failure, refused.closed) == (Reason.PROCESSOR_OVERLOADED, False)
        assert "WANAKU_EVALUATOR_PROCESSOR_CONCURRENCY" in refused.detail
    assert not any(task.done() for task in slow)


async def test_runs_that_wait_hold_no_instance_and_the_next_takes_a_permit_that_comes_free():
    runner = Runner(ProcessorLimits(concurrency=1, fuel=10**15, timeout_ms=120_000), sheds_load=False)
    first = start(runner, "slow")
    await until(lambda: permits(runner) == 1)
    tasks = [start(runner, "slow", "x" * size) for size in (0, HUGE_SIZE) * 5]
    await until(lambda: (runner.lanes[SLOW].waiting, runner.lanes[HUGE].waiting) == (5, 4))
    await until(lambda: len(instances()) == 2)
    first.cancel()
    await until(lambda: (runner.lanes[SLOW].waiting, permits(runner)) == (4, 1))
    runner.close()
    assert {ran.failure for ran in await asyncio.gather(*tasks)} == {Reason.PROCESSOR_UNAVAILABLE}
    assert is_idle(runner) and not instances()


async def test_a_full_queue_refuses_at_once_and_spares_quick_runs(runner):
    text = "x" * 5 * HUGE_SIZE
    tasks = [start(runner, "slow", text) for _ in range(lane.MAX_WAITING + 1)]
    await until(lambda: runner.lanes[HUGE].waiting == lane.MAX_WAITING)
    refused = await start(runner, "slow", text)
    assert (refused.failure, refused.closed) == (Reason.PROCESSOR_OVERLOADED, True)
    assert (await start(runner, "quick")).failure is None
    for task in reversed(tasks):
        task.cancel()
    await until(lambda: is_idle(runner))


async def test_a_run_that_starts_again_in_each_lane_ends_as_any_other():
    limits = ProcessorLimits(fuel=10**15, timeout_ms=120_000)
    wasm = guest(call("log.info", "once"), repeat(300_000_000), call("response.block", "no"))
    ran = await Runner(limits).run(load_component(wasm), action_input())
    calls, fuel = PublicRunner(wasm).run(action_input(), limits)
    assert ([each[:2] for each in ran.host_calls], ran.fuel) == (calls, fuel)


async def test_a_run_on_a_huge_input_is_not_begun_twice_while_its_seat_is_free(runner):
    begun = []
    work = call("validation.verify-llm-result", "text"), repeat(1_000_000)
    given = action_input(arguments={"text": "x" * HUGE_SIZE}, verify=begun.append)
    ran = await runner.run(load_component(guest(*work, repeat(500, call("log.info", "working")))), given)
    assert (ran.failure, begun) == (None, ["text"])
    assert is_idle(runner)


async def test_a_cancelled_run_keeps_its_permit_until_it_has_stopped(runner):
    entered, released = threading.Event(), threading.Event()

    def verify(text):
        if permits(runner):
            entered.set()
            released.wait(60)

    task = start(runner, "asking", verify=verify)
    await until(entered.is_set)
    task.cancel()
    await asyncio.wait([task])
    assert permits(runner) == 1
    released.set()
    await until(lambda: permits(runner) == 0)


async def test_cancelling_runs_on_the_loop_frees_their_instances_and_their_turns(runner):
    tasks = [start(runner, "slow") for _ in range(9)]
    await asyncio.sleep(0)
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    assert not instances() and not runner.lanes[LONGER].taken
    assert (await start(runner, "longer")).failure is None


async def test_closing_stops_slow_runs_and_fails_them(runner):
    slow = start(runner, "slow")
    await until(lambda: permits(runner) == 1)
    runner.close()
    assert (permits(runner), (await slow).failure) == (0, Reason.PROCESSOR_UNAVAILABLE)


def test_runners_on_several_threads_share_components_safely():
    failures = []

    async def burst():
        runner = Runner(ProcessorLimits(timeout_ms=120_000))
        runs = await asyncio.gather(*(start(runner, "quick", str(number)) for number in range(300)))
        failures.append([ran for number, ran in enumerate(runs) if ran.warnings != [str(number)]])

    threads = [threading.Thread(target=asyncio.run, args=(burst(),)) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert failures == [[], [], []]


async def test_one_pause_of_the_process_does_not_make_a_run_slow(runner):
    threads = []

    def verify(text):
        threads.append(threading.current_thread())
        end = time.thread_time() + {1: 0.002, 2: 0.1}.get(len(threads), 0)
        while time.thread_time() < end:  # As a full garbage collection does.
            pass

    component = load_component(guest(repeat(3, call("validation.verify-llm-result", "text"))))
    await runner.run(component, action_input(verify=verify))
    assert threads == [threading.current_thread()] * 3


@pytest.mark.parametrize("is_busy", [False, True], ids=["descheduled", "collecting garbage"])
async def test_a_pause_of_the_process_does_not_count_against_the_deadline(is_busy):
    pauses = [0.1] if is_busy else [0.1] * 3

    def verify(text):
        end = time.perf_counter() + (pauses.pop() if pauses else 0)
        while time.perf_counter() < end:
            if not is_busy:
                time.sleep(0.05)

    component = load_component(guest(repeat(5, call("validation.verify-llm-result", "text"))))
    ran = await Runner(ProcessorLimits(timeout_ms=20)).run(component, action_input(verify=verify))
    assert (ran.failure, len(ran.host_calls)) == (None, 5)


async def test_a_run_on_a_thread_reads_the_state_on_the_loop(runner):
    threads = []

    def read():
        threads.append(threading.current_thread())
        return ()

    def fail():
        raise Failure(Reason.STATE_UNAVAILABLE, "It is down.")

    class World(FixedWorld):
        def conversation(self, conversation_id):
            return Conversation(read())

    text = "x" * 5 * HUGE_SIZE
    ran = await start(runner, "reading", text, world=World(), marks=read, earlier_calls=read)
    assert (ran.failure, threads) == (None, [threading.current_thread()] * 3)
    assert (await start(runner, "reading", text, marks=fail)).failure == Reason.STATE_UNAVAILABLE

    waiting = start(runner, "reading", text)
    while not runner.lanes[HUGE].taken:
        await asyncio.sleep(0)
    runner.close()  # It holds up the loop, for which the run is waiting.
    assert (await waiting).failure == Reason.PROCESSOR_UNAVAILABLE
