"""Whose credentials a call carries, as a server made with the official SDK sees it."""

import base64
import json
from collections import defaultdict
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple

import httpx2
import pytest
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from starlette.responses import Response

from tests.support import mcp_gateway
from tests.support.mcp_gateway import modern, tool_call
from tests.support.mcp_upstream import sdk_server

pytestmark = pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning")

LOGIN = f"Basic {base64.b64encode(b'service:made-up').decode()}"


class Seen(NamedTuple):
    credential: str | None
    session: str | None
    headers: dict


@asynccontextmanager
async def guarded(era, header):
    """Yields the server's URL, and every request that it got. It refuses the credential `expired`."""
    server, seen = sdk_server(era), []
    inner = server.streamable_http_app()

    async def app(scope, receive, send):
        headers = {name.decode(): value.decode() for name, value in scope["headers"]}
        credential = headers.get(header)
        seen.append(Seen(credential, headers.get("mcp-session-id"), headers))
        await (Response(status_code=401) if credential == "expired" else inner)(scope, receive, send)

    async with mcp_gateway.listening(app) as url, server.session_manager.run():
        yield f"{url}/mcp", seen


@asynccontextmanager
async def behind_gateway(folder, era, header, fixed):
    async with guarded(era, header) as (url, seen):
        entry = {"url": url, "headers": {"X-Plan": "gold"}}
        if fixed == LOGIN:
            entry["url"] = url.replace("//", "//service:made-up@")
        else:
            entry["headers"][header.title()] = fixed
        (folder / "mcp.json").write_text(json.dumps({"mcpServers": {"billing": entry}}))
        async with mcp_gateway.gateway(folder, mcp_servers="mcp.json", forward_headers=[header]) as gateway:
            assert {each.credential for each in seen} == {fixed}, "discovery has the fixed one"
            yield gateway, seen


def assert_no_session_is_shared(seen):
    users = defaultdict(set)
    for each in seen:
        users[each.session].add(each.credential)
    assert all(len(credentials) == 1 for session, credentials in users.items() if session)


@pytest.mark.parametrize("upstream", ["legacy", "modern"])
@pytest.mark.parametrize("mode", ["legacy", "auto"])
@pytest.mark.parametrize(
    ("header", "fixed"), [("authorization", "Bearer service"), ("authorization", LOGIN), ("x-key", "service")]
)
async def test_a_call_carries_its_clients_credential_or_none(tmp_path, upstream, mode, header, fixed):
    async with behind_gateway(tmp_path, upstream, header, fixed) as (gateway, seen):
        for credential in ("ana", None, "expired", "bob"):
            async with AsyncExitStack() as stack:
                http = httpx2.AsyncClient(headers={header: credential} if credential else {}, trust_env=False)
                transport = streamable_http_client(
                    gateway.url(), http_client=await stack.enter_async_context(http)
                )
                client = await stack.enter_async_context(Client(transport, mode=mode, cache=None))
                before = len(seen)
                if credential == "expired":
                    with pytest.raises(MCPError, match="HTTP 401"):
                        await client.call_tool("echo", {"text": "hi"})
                else:
                    assert (await client.call_tool("echo", {"text": "hi"})).content[0].text == "hi"
                assert (seen[-1].credential, seen[-1].headers["x-plan"]) == (credential, "gold")
                assert fixed not in {each.credential for each in seen[before:]}
        assert_no_session_is_shared(seen)


async def test_another_credential_does_not_ride_on_a_sessions_upstream_session(tmp_path):
    async with behind_gateway(tmp_path, "legacy", "x-key", "service") as (gateway, seen):
        session, used = await gateway.session(), []
        for headers in ({"x-key": "ana"}, {"x-key": "bob"}, {}, {"x-key": "ana"}):
            assert "result" in await gateway.ask(tool_call("echo", {"text": "hi"}), session | headers)
            used.append(seen[-1].session)
        assert len(set(used)) == 3 and used[0] == used[3]
        assert_no_session_is_shared(seen)


async def test_another_credential_cannot_answer_an_open_call(tmp_path):
    async with behind_gateway(tmp_path, "legacy", "x-key", "service") as (gateway, _):
        call, headers = modern(tool_call("interview", {"topic": "a"}), {"elicitation": {}, "sampling": {}})
        headers["accept"] = "application/json"
        asked = (await gateway.ask(call, headers | {"x-key": "ana"}))["result"]
        call["params"]["requestState"] = asked["requestState"]
        assert "another request" in (await gateway.ask(call, headers | {"x-key": "bob"}))["error"]["message"]
        assert "result" in await gateway.ask(call, headers | {"x-key": "ana"})


async def test_a_label_that_is_added_later_takes_the_login_from_calls(tmp_path):
    async with guarded("modern", "authorization") as (url, seen):
        forward = {"name": "billing", "address": url.replace("//", "//service:made-up@")}
        async with mcp_gateway.gateway(tmp_path, [forward]) as gateway:
            await gateway.ask(tool_call("echo", {"text": "hi"}), {"authorization": "ana"})
            assert seen[-1].credential == LOGIN
            forward["labels"] = {"wanaku.forward_headers": "Authorization"}
            mcp_gateway.write_project(tmp_path, [forward])
            await gateway.service.reload()
            await gateway.service.discovery.refresh("billing")
            await gateway.ask(tool_call("echo", {"text": "hi"}), {"authorization": "ana"})
            assert seen[-1].credential == "ana"
