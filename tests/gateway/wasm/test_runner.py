import asyncio
import threading
import time

import pytest

from gateway.model.action import ProcessorLimits
from gateway.model.reasons import Reason
from gateway.model.world import FixedWorld
from gateway.wasm import Runner, capi, load_component
from tests.support.guests import SPIN, TOOL_NAME, action_input, argument, call, forever, guest, repeat, when

GUEST = guest(
    when(TOOL_NAME, "slow", SPIN),
    when(TOOL_NAME, "asking", forever(call("conversation.get-history", "c"))),
    when(TOOL_NAME, "longer", repeat(1_000_000), repeat(500, call("log.info", "working"))),
    call("response.warn", argument(0)),
)


@pytest.fixture
async def runner():
    runner = Runner(ProcessorLimits(concurrency=2, fuel=10**15, timeout_ms=120_000))
    yield runner
    runner.close()
    assert not instances()


def instances():
    program = load_component(GUEST).program
    return [each for each in list(capi._running.values()) if each.spec.program is program]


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
    assert runner.permits_held == 0, "both went ahead while the slow one was still on the loop"
    await until(lambda: runner.permits_held == 1)
    runs = await asyncio.gather(*(start(runner, tool) for tool in ("quick", "longer") * 20))
    assert {ran.failure for ran in runs} == {None}
    assert not slow.done()


async def test_while_slow_runs_hold_every_permit_the_next_is_refused_at_once(runner):
    slow = [start(runner, "slow") for _ in range(2)]
    await until(lambda: runner.permits_held == 2)
    refused = await start(runner, "slow")
    assert (refused.failure, refused.fuel) == (Reason.PROCESSOR_OVERLOADED, 0)
    assert "WANAKU_EVALUATOR_PROCESSOR_CONCURRENCY" in refused.detail

    slow[0].cancel()
    await until(lambda: runner.permits_held == 1)
    assert (await start(runner, "quick")).failure is None


async def test_a_burst_of_slow_runs_is_not_queued(runner):
    tasks = [start(runner, "slow") for _ in range(10)]
    await until(lambda: sum(task.done() for task in tasks) == 8)
    assert {task.result().failure for task in tasks if task.done()} == {Reason.PROCESSOR_OVERLOADED}
    assert runner.permits_held == 2


async def test_a_cancelled_run_keeps_its_permit_until_it_has_stopped(runner):
    entered, released = threading.Event(), threading.Event()

    class Stuck(FixedWorld):
        def conversation(self, conversation_id):
            if runner.permits_held:
                entered.set()
                released.wait(60)
            return super().conversation(conversation_id)

    task = start(runner, "asking", world=Stuck())
    await until(entered.is_set)
    task.cancel()
    await asyncio.wait([task])
    assert runner.permits_held == 1
    released.set()
    await until(lambda: runner.permits_held == 0)


async def test_cancelling_runs_on_the_loop_frees_their_instances_and_their_turns(runner):
    tasks = [start(runner, "slow") for _ in range(9)]
    await asyncio.sleep(0)
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    assert not instances()
    assert (await start(runner, "longer")).failure is None


async def test_closing_stops_slow_runs_and_fails_them(runner):
    slow = start(runner, "slow")
    await until(lambda: runner.permits_held == 1)
    runner.close()
    assert (runner.permits_held, (await slow).failure) == (0, Reason.PROCESSOR_UNAVAILABLE)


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

    class Pausing(FixedWorld):
        def conversation(self, conversation_id):
            threads.append(threading.current_thread())
            end = time.thread_time() + {1: 0.01, 2: 0.1}.get(len(threads), 0)
            while time.thread_time() < end:  # As a full garbage collection does.
                pass
            return super().conversation(conversation_id)

    component = load_component(guest(repeat(3, call("conversation.get-history", "c"))))
    await runner.run(component, action_input(world=Pausing()))
    assert threads == [threading.current_thread()] * 3
