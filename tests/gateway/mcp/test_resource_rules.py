"""Rules on resources, with the official SDK on both sides."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import pytest
from mcp import Client, MCPError, types

from tests.support import mcp_gateway
from tests.support.mcp_clients import watching
from tests.support.mcp_upstream import sdk_server

pytestmark = [
    pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning"),
    pytest.mark.parametrize("era", ["legacy", "modern"]),
]


def rule(effect, **selectors):
    return {"id": effect, "effect": effect, "selectors": selectors}


def under(prefix):
    return {"matcher": "prefix", "value": prefix}


@asynccontextmanager
async def client_behind(folder, era, *rules):
    server = sdk_server(era)
    server.resource("notes://note/keys", name="keys")(lambda: "the keys")
    async with mcp_gateway.sdk_over_http(server) as url:
        forward = {"name": "notes", "address": url, "labels": {"risk": "high"}}
        async with (
            mcp_gateway.gateway(folder, [forward], rules=rules) as gateway,
            Client(gateway.url(), mode="legacy" if era == "legacy" else "auto", cache=None) as client,
        ):
            yield client


async def subscribe(client, era, uri):
    if era == "legacy":
        await client.subscribe_resource(uri)
    else:
        async with client.listen(resource_subscriptions=["notes://index", uri]):
            pass


async def refusal(request):
    with pytest.raises(MCPError) as raised:
        await request
    return raised.value.error.data["reason_code"]


async def test_no_method_is_a_way_round_a_uri_rule(tmp_path, era):
    async with client_behind(tmp_path, era, rule("deny", uri=under("notes://note/secret"))) as client:
        template = types.ResourceTemplateReference(type="ref/resource", uri="notes://note/{name}")
        for ask in (
            lambda name: client.read_resource(f"notes://note/{name}"),
            lambda name: subscribe(client, era, f"notes://note/{name}"),
            lambda name: client.complete(template, {"name": "name", "value": name}),
        ):
            await ask("a..b")
            assert await refusal(ask("%73ecret")) == "action_policy_denied"
            assert await refusal(ask("a%2f%2e%2e%2fsecret")) == "invalid_action_request"


@pytest.mark.parametrize(
    "selectors", [{"labels": {"risk": "high"}}, {"target_name": {"matcher": "exact", "value": "keys"}}]
)
async def test_a_template_is_no_way_round_a_deny_on_labels_or_a_name(tmp_path, era, selectors):
    async with client_behind(tmp_path, era, rule("deny", **selectors)) as client:
        for uri in ("notes://note/keys", "notes://note/%6beys"):
            assert await refusal(client.read_resource(uri)) == "action_policy_denied"


async def test_an_update_is_held_to_the_rules_that_are_in_force(tmp_path, era):
    uris = ["notes://note/secret", "notes://index"]
    async with mcp_gateway.sdk_over_http(sdk_server(era)) as url:
        forwards = [{"name": "notes", "address": url}]
        async with (
            mcp_gateway.gateway(tmp_path, forwards) as gateway,
            watching(gateway, era, "default", uris) as (client, next_event),
        ):
            mcp_gateway.write_project(tmp_path, forwards, rules=[rule("deny", uri=under(uris[0]))])
            await gateway.service.reload()
            for uri in uris:
                await client.call_tool("touch", {"uri": uri})
            assert await next_event() == "notes://index"


@pytest.mark.parametrize("successor", ["legacy", "modern"])
async def test_a_subscription_outlasts_its_forward(tmp_path, era, successor):
    async with (
        mcp_gateway.sdk_over_http(sdk_server(era)) as old,
        mcp_gateway.sdk_over_http(sdk_server(successor)) as new,
        mcp_gateway.gateway(tmp_path, [{"name": "notes", "address": old}]) as gateway,
        watching(gateway, era, "default", ["notes://index"]) as (client, next_event),
        asyncio.timeout(30),
    ):
        mcp_gateway.write_project(tmp_path, [{"name": "notes", "address": new}])
        await gateway.service.reload()
        assert await next_event() == "notes://index", "it may have changed in between"
        await client.call_tool("touch", {"uri": "notes://index"})
        assert await next_event() == "notes://index"


async def test_a_subscription_outlasts_a_change_of_era(tmp_path, era):
    async with AsyncExitStack() as stack, asyncio.timeout(60):
        apps = []
        for each in (era, "modern" if era == "legacy" else "legacy"):
            server = sdk_server(each)
            apps.append(server.streamable_http_app())
            await stack.enter_async_context(server.session_manager.run())

        async def upgradable(scope, receive, send):
            await apps[0](scope, receive, send)

        url = await stack.enter_async_context(mcp_gateway.listening(upgradable))
        async with (
            mcp_gateway.gateway(tmp_path, [{"name": "notes", "address": f"{url}/mcp"}]) as gateway,
            watching(gateway, era, "default", ["notes://index"]) as (client, next_event),
        ):
            apps.reverse()
            await gateway.service.discovery.refresh("notes")
            assert await next_event() == "notes://index"
            await client.call_tool("touch", {"uri": "notes://index"})
            assert await next_event() == "notes://index"
