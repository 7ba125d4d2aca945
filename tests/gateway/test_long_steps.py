import asyncio
import platform
import subprocess
import sys
import time

import pytest

from gateway.long_steps import VERY_LARGE_BYTES, LongSteps

COUNT_FAULTS = """
import asyncio, resource, sys
from gateway.long_steps import LongSteps
from gateway.memory import keep_freed_memory

def faults_of_a_copy():
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    copy = b"a" * 20_000_000
    return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

keep_freed_memory()
print(asyncio.run(LongSteps().run(faults_of_a_copy, int(sys.argv[1]))))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's heap is mapped ahead")
def test_a_step_that_gives_its_size_finds_its_memory_mapped():
    def faults(size):
        return int(subprocess.check_output([sys.executable, "-c", COUNT_FAULTS, str(size)]))

    assert 4 * faults(20_000_000) < faults(0)


async def test_other_work_runs_between_two_long_steps():
    steps, events = LongSteps(), []

    def step():
        time.sleep(0.01)
        events.append("step")
        asyncio.get_running_loop().call_soon(events.append, "other")

    async def in_a_turn():
        await steps.wait_for_turn(0)
        step()

    await asyncio.gather(steps.run(step), in_a_turn(), in_a_turn(), steps.run(step))
    await asyncio.sleep(0)
    assert events == ["step", "other"] * 4


async def test_a_step_that_is_cancelled_while_its_memory_is_mapped_does_not_run():
    steps, ran = LongSteps(), []
    first = asyncio.create_task(steps.run(lambda: ran.append("first"), 2 * VERY_LARGE_BYTES))
    await asyncio.sleep(0)
    was_waiting = first.cancel()
    await steps.run(lambda: ran.append("second"))
    assert ran == (["second"] if was_waiting else ["first", "second"])
