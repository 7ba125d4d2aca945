"""Starting with many servers, or slow ones: few writes of the registry, and no tool missing."""

import asyncio

from gateway.service.definitions import MOST_REPORTS
from gateway.service.forwards import PATIENCE_SECONDS
from tests.support.mcp_scripted import result, tool

COUNT = 2 * MOST_REPORTS


async def writes(gateway):
    """A version is a count of writes, followed by 24 random bits."""
    registry = gateway.service.state.registry
    return (await gateway.service.state.mirror.storage.versions())[registry.name] >> 24


async def test_many_servers_are_stored_in_few_writes_and_each_change_is_audited(site):
    servers = [await site.upstream(f"tool-{n}", "shared", forward=f"server-{n}") for n in range(COUNT)]
    gateway = await site.start()
    assert len(await gateway.listed()) == 2 * COUNT
    assert (await gateway.get("/tools/shared"))["forwardId"] == "server-0"
    assert (first := await writes(gateway)) <= COUNT / 4

    await gateway.service.close()
    for number, server in enumerate(servers):
        server.tools.append(tool(f"new-{number}"))
    gateway = await site.start()
    assert len(await gateway.listed()) == 3 * COUNT
    assert await writes(gateway) - first <= COUNT / 2
    assert (await gateway.get("/audit/events", reason_code="definition_added"))["total"] == COUNT
    assert not gateway.service.state.registry.value.reports


async def test_a_start_waits_for_a_slow_server_whose_tools_are_not_stored(here):
    async def slowly(request, message):
        await asyncio.sleep(PATIENCE_SECONDS + 1)
        return result(message, {"tools": [tool("late")]})

    here.upstream.handlers["tools/list"] = slowly
    assert await (await here.serve()).listed() == ["late"]
