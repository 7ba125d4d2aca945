import asyncio
import socket
from contextlib import ExitStack

from gateway.server.listeners import Address, listen
from gateway.server.sharing_connections import Share, keep_accepting


async def taken_of_a_burst(held, awake):
    """How many of 60 connections each worker takes, given how many each holds."""
    taken = [[] for _ in held]
    with ExitStack() as stack:
        bound = stack.enter_context(listen("mcp", Address()))
        for _ in range(60):
            stack.enter_context(socket.create_connection(Address.of(bound)))

        def start(worker):
            connections = [None] * held[worker]

            async def connect(accepted):
                connections.append(accepted)
                taken[worker].append(stack.enter_context(accepted))

            own = stack.enter_context(bound.dup())
            return asyncio.create_task(keep_accepting(own, Share(counts, worker), connections, connect))

        counts = list(held)
        tasks = [start(worker) for worker in awake]
        async with asyncio.timeout(30):
            while sum(map(len, taken)) < 60:
                await asyncio.sleep(0.01)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    return [len(each) for each in taken]


async def test_a_burst_goes_to_the_worker_with_fewer_connections():
    busy, idle = await taken_of_a_burst([500, 0], awake=[0, 1])
    assert idle > 3 * busy


async def test_a_worker_takes_them_all_if_the_other_is_stuck():
    assert await taken_of_a_burst([500, 0], awake=[0]) == [60, 0]
