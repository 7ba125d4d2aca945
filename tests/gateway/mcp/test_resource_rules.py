"""Rules on resources, with the official SDK on both sides."""

from contextlib import asynccontextmanager

import pytest
from mcp import Client, MCPError, types

from tests.support import mcp_gateway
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
