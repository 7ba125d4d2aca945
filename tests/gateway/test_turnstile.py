import asyncio

from gateway.turnstile import GROUP, Turnstile


async def test_a_request_alone_does_not_wait():
    turnstile = Turnstile()
    for _ in range(3):
        assert not await turnstile.enter()
        await asyncio.sleep(0)


async def test_the_first_of_a_burst_finish_before_the_last_begin_and_a_cancellation_blocks_nobody():
    turnstile, events = Turnstile(), []

    async def request(number):
        await turnstile.enter()
        events.append(number)
        await asyncio.sleep(0)
        events.append(f"{number} done")

    tasks = [asyncio.create_task(request(number)) for number in range(5 * GROUP)]
    await asyncio.sleep(0)
    tasks[-2].cancel()
    await asyncio.wait(tasks)
    begun = [event for event in events if isinstance(event, int)]
    assert begun == [number for number in range(5 * GROUP) if number != 5 * GROUP - 2]
    assert events.index(f"{GROUP} done") < events.index(4 * GROUP)
