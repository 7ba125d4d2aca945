from mcp import Client

from workbench.launch.demo import demo_server

CALLS = {
    "read-logs": {"service": "checkout"},
    "get-status": {"service": "checkout"},
    "run-query": {"sql": "SELECT 1"},
    "update-config": {"key": "retries", "value": 3},
    "restart-database": {"target": "prod"},
    "send-email": {"to": "ops@example.com", "subject": "Hi", "body": "Hello"},
    "transfer-funds": {"account": "A-1", "amount": 12.5},
}


async def test_every_tool_says_that_it_is_pretend_and_every_call_is_remembered():
    async with Client(demo_server()) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == [*CALLS, "list-received-calls"]
        for name, arguments in CALLS.items():
            assert "(demo: " in (await client.call_tool(name, arguments)).content[0].text
        assert (await client.call_tool("run-query", {})).is_error
        received = (await client.call_tool("list-received-calls")).structured_content["calls"]
    sent = [*CALLS.items(), ("run-query", {})]
    assert received == [{"tool": name, "arguments": arguments} for name, arguments in sent]


async def test_it_has_a_resource_and_a_prompt():
    async with Client(demo_server()) as client:
        assert "Runbook" in (await client.read_resource("ops://runbook")).contents[0].text
        prompt = await client.get_prompt("investigate-incident", {"service": "checkout"})
        assert "checkout" in prompt.messages[0].content.text
