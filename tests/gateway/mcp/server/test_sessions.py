import asyncio

from tests.support.mcp_gateway import STREAMING, events, modern, rpc, tool_call


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.02)


async def test_the_version_is_the_clients_if_known_and_else_the_latest(gateway):
    for asked, agreed in [("2025-03-26", "2025-03-26"), ("2025-06-18", "2025-06-18"), ("1999", "2025-11-25")]:
        answer = await gateway.ask(rpc("initialize", {"protocolVersion": asked}))
        assert answer["result"]["protocolVersion"] == agreed


async def test_only_what_a_forward_has_is_advertised(gateway):
    lists = {kind: {"listChanged": True} for kind in ("tools", "prompts", "resources")}
    assert (await gateway.ask(rpc("initialize")))["result"]["capabilities"] == lists
    assert (await gateway.ask(*modern(rpc("server/discover"))))["result"]["capabilities"] == lists


async def test_each_session_has_its_own_upstream_session_and_ends_it(gateway, upstream):
    first, second = await gateway.session(), await gateway.session()
    for session in (first, second, first):
        await gateway.ask(tool_call("echo"), session)
    a, b, again = (headers["mcp-session-id"] for headers in upstream.headers("tools/call"))
    assert a == again != b
    assert (await gateway.http.delete("/mcp", headers=first)).status_code == 200
    await until(lambda: upstream.ended == [a])
    assert (await gateway.post(rpc("ping"), first)).status_code == 404
    assert (await gateway.post(rpc("ping"), second)).status_code == 200


async def test_unknown_sessions_and_those_of_another_namespace_get_404(gateway):
    assert (await gateway.post(rpc("ping"), {"mcp-session-id": "made-up"})).status_code == 404
    assert (await gateway.post(rpc("ping"), await gateway.session(), namespace="other")).status_code == 404
    assert (await gateway.http.get("/mcp", headers=STREAMING)).status_code == 405


async def test_another_gateway_takes_a_session_up_with_its_capabilities(start, upstream):
    session = await (await start()).session({"sampling": {"tools": {}}, "tasks": {}})
    assert "result" in await (await start()).ask(tool_call("echo"), session)
    assert b'"capabilities":{"sampling":{"tools":{}}}' in upstream.bodies("initialize")[-1]


async def test_at_the_limit_idle_sessions_give_way_and_busy_ones_do_not(start):
    gateway = await start(limits={"sessions": 2})
    first, second, third = [await gateway.session() for _ in range(3)]
    async with (
        gateway.http.stream("GET", "/mcp", headers=first | STREAMING) as one,
        gateway.http.stream("GET", "/mcp", headers=third | STREAMING) as two,
    ):
        assert (one.status_code, two.status_code) == (200, 200)
        refused = await gateway.post(rpc("ping"), second)
        assert (refused.status_code, refused.json()["error"]["data"]["reason_code"]) == (
            503,
            "too_many_sessions",
        )


async def test_an_idle_session_frees_its_upstream_session_and_can_come_back(start, upstream):
    gateway = await start(limits={"session_idle_seconds": 1})
    session = await gateway.session()
    await gateway.ask(tool_call("echo"), session)
    await until(lambda: upstream.ended)
    assert "result" in await gateway.ask(tool_call("echo"), session)


async def test_a_stop_ends_open_streams_in_good_order(gateway):
    listen = modern(rpc("subscriptions/listen", {"notifications": {"toolsListChanged": True}}, id="s"))
    async with (
        gateway.stream(*listen) as listening,
        gateway.http.stream("GET", "/mcp", headers=await gateway.session() | STREAMING) as standing,
    ):
        gateway.app.end_streams()
        acknowledgement, last = [message async for message in events(listening)]
        assert acknowledgement["params"]["notifications"] == {"toolsListChanged": True}
        assert (last["id"], last["result"]["resultType"]) == ("s", "complete")
        assert [message async for message in events(standing)] == []
