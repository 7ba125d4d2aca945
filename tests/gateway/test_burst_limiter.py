import asyncio
from concurrent.futures import ThreadPoolExecutor

from gateway.burst_limiter import GROUP_SIZE, BurstLimiter


async def test_a_request_alone_does_not_wait():
    limiter = BurstLimiter()
    for _ in range(3):
        assert not await limiter.enter()
        await asyncio.sleep(0)


async def test_the_first_of_a_burst_finish_before_the_last_begin_and_a_cancellation_blocks_nobody():
    limiter, events = BurstLimiter(), []

    async def request(number):
        await limiter.enter()
        events.append(number)
        await asyncio.sleep(0)
        events.append(f"{number} done")

    tasks = [asyncio.create_task(request(number)) for number in range(5 * GROUP_SIZE)]
    await asyncio.sleep(0)
    tasks[-2].cancel()
    await asyncio.wait(tasks)
    begun = [event for event in events if isinstance(event, int)]
    assert begun == [number for number in range(5 * GROUP_SIZE) if number != 5 * GROUP_SIZE - 2]
    assert events.index(f"{GROUP_SIZE} done") < events.index(4 * GROUP_SIZE)


def test_two_event_loops_can_share_one():
    limiter = BurstLimiter(1)

    async def burst():
        async with asyncio.timeout(30):
            return await asyncio.gather(*(limiter.enter() for _ in range(3000)))

    with ThreadPoolExecutor(2) as pool:
        bursts = list(pool.map(asyncio.run, [burst(), burst()]))
    assert [sum(waited) for waited in bursts] == [2999, 2999]
