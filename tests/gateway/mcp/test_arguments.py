"""What a server made with the official SDK makes of arguments, and what becomes of its results."""

from typing import Any

import pytest
from mcp import MCPError, types
from mcp.server import MCPServer
from pydantic import BaseModel

from tests.support import mcp_gateway
from tests.support.mcp_clients import connect
from tests.support.mcp_upstream import sdk_server


class Options(BaseModel):
    force: bool = False


def deny(pointer, operator, operand):
    test = {"pointer": f"/arguments/{pointer}", "operator": operator}
    test["values" if "one_of" in operator else "value"] = operand
    return {"id": "no", "effect": "deny", "selectors": {"operation": "tools/call"}, "predicates": [test]}


@pytest.mark.parametrize(
    ("rule", "denied", "allowed"),
    [
        (deny("target", "not_equals", "dev"), [{}], [{"target": "dev"}]),
        (deny("target", "equals", "prod"), [{}], [{"target": "dev"}]),
        (deny("region", "not_one_of", ["eu"]), [{"region": "us"}], [{}]),
        (
            deny("count", "equals", 0),
            [{"count": "0"}, {"count": 0.0}, {"count": False}],
            [{}, {"count": 2.0}],
        ),
        (
            deny("options/force", "equals", True),
            [{"options": {"force": "yes"}}, {"options": {"force": 1}}, {"options": '{"force": true}'}],
            [{}, {"options": None}, {"options": {}}, {"options": {"force": False}}],
        ),
        (
            deny("flags/wipe", "equals", True),
            [{"flags": '{"wipe": true}'}, {"flags": {"wipe": "yes"}}],
            [{}, {"flags": {}}, {"flags": {"wipe": False}}],
        ),
        (deny("flags/wipe", "not_equals", False), [{"flags": {"wipe": True}}], [{}, {"flags": {}}]),
        (
            deny("extra/a/0", "equals", 1),
            [{"extra": '{"a": [1]}'}],
            [{}, {"extra": "words"}, {"extra": '{"a": [2]}'}],
        ),
        (deny("extra/a", "exists", True), [{"extra": '{"a": null}'}], [{}, {"extra": '{"b": 1}'}]),
        (deny("target", "exists", True), [{"target": "dev"}], [{}]),
        (deny("of_another_tool", "not_equals", "dev"), [], [{}]),
    ],
)
async def test_a_deny_holds_for_what_the_server_would_run(tmp_path, rule, denied, allowed):
    server = MCPServer("ops", log_level=None)

    @server.tool()
    def restart(
        target: str = "prod",
        region: str = "eu",
        count: int = 1,
        options: Options | None = None,
        flags: dict[str, bool] | None = None,
        extra: Any = None,
    ) -> str:
        return "done"

    async with (
        mcp_gateway.sdk_over_http(server) as url,
        mcp_gateway.gateway(tmp_path, [{"name": "ops", "address": url}], rules=[rule]) as gateway,
        connect(gateway, "modern", "default") as client,
    ):
        for arguments in allowed:
            assert (await client.call_tool("restart", arguments)).content[0].text == "done"
        for arguments in denied:
            with pytest.raises(MCPError, match="not allowed"):
                await client.call_tool("restart", arguments)


async def test_a_legacy_client_gets_a_bare_list_as_text(tmp_path):
    server = sdk_server("modern")
    server.tool("rows")(lambda: types.CallToolResult(content=[], structured_content=[1, 2]))
    async with (
        mcp_gateway.sdk_over_http(server) as url,
        mcp_gateway.gateway(tmp_path, [{"name": "db", "address": url}]) as gateway,
        connect(gateway, "legacy", "default") as client,
    ):
        assert (await client.call_tool("rows")).content[0].text == "[1,2]"
