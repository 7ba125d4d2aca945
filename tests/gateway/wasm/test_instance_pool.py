import asyncio

import pytest

from gateway.model.action import LogLine, ProcessorLimits
from gateway.wasm import Runner, instance_pool, invocation, load_component
from tests.support.guests import LLM_RESULT, action_input, call, guest

ONCE_ONLY = "(if (i32.load (i32.const 32)) (then unreachable)) (i32.store (i32.const 32) (i32.const 1))"


@pytest.fixture(autouse=True)
def no_spares():
    instance_pool.InstancePool().clear()


def alive(*components):
    programs = [component.program for component in components]
    return sum(each.spec.program in programs for each in list(invocation._running.values()))


async def run_apart(runner, component, text=""):
    ran = await runner.run(component, action_input(llm_result=text))
    await asyncio.sleep(0)
    return ran


async def test_a_spare_is_as_fresh_as_any_instance():
    runner, component = (
        Runner(ProcessorLimits()),
        load_component(guest(ONCE_ONLY, call("log.info", LLM_RESULT))),
    )
    runs = [await run_apart(runner, component, text) for text in "abcd"]
    assert alive(component) == 1
    assert [(ran.failure, ran.logs) for ran in runs] == [(None, [LogLine("info", text)]) for text in "abcd"]
    assert len({(ran.fuel, ran.memory_bytes) for ran in runs}) == 1


async def test_what_a_guest_does_while_starting_belongs_to_its_own_run():
    wasm = guest(call("response.block", "later"), start="(call $response.block (i32.const 0) (i32.const 0))")
    runner = Runner(ProcessorLimits())
    assert [(await run_apart(runner, load_component(wasm))).refusal for _ in range(3)] == [("block", "")] * 3


async def test_spares_are_few_and_go_when_a_runner_is_closed():
    runner = Runner(ProcessorLimits())
    components = [load_component(guest(call("log.info", f"spare {number}"))) for number in range(10)]
    for component in components * 2:
        await run_apart(runner, component)
    assert 0 < alive(*components) <= instance_pool.MAX_READY
    runner.close()
    assert alive(*components) == 0


async def test_idle_runners_never_use_up_the_engine():
    """A notebook makes a runner for each run, and the collector frees it whenever it likes."""
    component, runners = load_component(guest()), [Runner(ProcessorLimits()) for _ in range(1000)]
    assert {(await run_apart(runner, component)).failure for runner in runners} == {None}
    assert alive(component) == 1
