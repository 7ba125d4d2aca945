from urllib.parse import quote

from tests.support.mcp_gateway import sdk_over_http
from tests.support.services import only_files
from workbench.launch.demo import demo_server


async def test_the_life_of_a_forward(site):
    server, other = await site.upstream(forward=None), await site.upstream("other", forward=None)
    gateway = await site.start()
    forward = {"name": "team/ops", "address": server.url, "namespace": "team", "labels": {"tier": "1"}}
    added = await gateway.data("POST", "/forwards", forward)
    assert added["forward"].items() >= (forward | {"available": True}).items()
    assert (added["tools_discovered"], added["forward"]["serverInfo"]["serverName"]) == (2, "scripted")
    assert await gateway.get("/forwards") == [added["forward"]] == [await gateway.get("/forwards/team/ops")]
    tool = await gateway.get("/tools/read", namespace="team")
    assert (tool["type"], tool["uri"], tool["labels"]) == ("mcp-forward", server.url, {"tier": "1"})

    moved = added["forward"] | {"address": other.url}
    assert (await gateway.refusal("POST", "/forwards", moved))[0] == 409
    await gateway.data("POST", "/forwards", moved, replace="true")
    assert await gateway.listed("team") == ["other"]
    assert await gateway.call("other", namespace="team") == "ok"
    assert (len(server.bodies("tools/call")), len(other.bodies("tools/call"))) == (0, 1)

    assert (await gateway.refusal("DELETE", "/forwards/team/ops", **{"label.tier": "2"}))[0] == 409
    assert await gateway.data("DELETE", "/forwards/team/ops", **{"label.tier": "1"}) == {
        "removed": "team/ops"
    }
    assert await gateway.get("/tools") == []
    assert (await gateway.refusal("POST", "/forwards/team/ops/refreshes"))[0] == 404


async def test_a_forward_that_cannot_be_reached_is_still_registered(site):
    server = await site.upstream(forward=None)
    await server.stop()
    gateway = await site.start(limits={"healthcheck_seconds": 0})
    added = await gateway.data("POST", "/forwards", {"name": "ops", "address": server.url})
    assert (added["tools_discovered"], added["forward"]["available"]) == (0, False)
    assert "could not connect" in added["forward"]["statusMessage"]
    await server.start()
    assert (await gateway.data("POST", "/forwards/ops/refreshes"))["tools_discovered"] == 2


@only_files
async def test_resources_and_prompts(site):
    async with sdk_over_http(demo_server()) as url:
        site.write(forwards=[{"name": "demo", "address": url}])
        gateway = await site.start()
        counts = await gateway.get("/management/statistics")
        assert (counts["resourcesCount"], counts["promptsCount"], counts["forwardsCount"]) == (1, 1, 1)
        [resource] = await gateway.get("/resources")
        assert resource == await gateway.get("/resources/runbook")
        assert resource == await gateway.get(f"/resources/{quote(resource['location'], safe='')}")
        assert not (await gateway.data("PUT", "/resources/runbook/disable"))["enabled"]
        assert (
            "not found" in (await gateway.rpc("resources/read", {"uri": "ops://runbook"}))["error"]["message"]
        )
        assert (await gateway.get("/prompts"))[0]["arguments"][0]["name"] == "service"
        await gateway.data("DELETE", "/prompts/investigate-incident")
        assert (await gateway.refusal("GET", "/prompts/investigate-incident"))[0] == 404
        await gateway.service.close()


async def test_namespaces(site):
    site.write(namespaces=[{"name": "declared"}])
    gateway = await site.start()
    assert await gateway.data("POST", "/namespaces", {"name": "team"}) == {"name": "team", "labels": {}}
    await gateway.data("PUT", "/namespaces/team", {"name": "ignored", "labels": {"a": "b"}})
    assert await gateway.get("/namespaces/team") == {"name": "team", "labels": {"a": "b"}}
    for body, status in (
        ({"name": "team"}, 409),
        ({"name": "Team"}, 400),
        ({"name": "a", "authRequired": True}, 400),
    ):
        assert (await gateway.refusal("POST", "/namespaces", body))[0] == status
    await gateway.data("DELETE", "/namespaces/team")
    assert (await gateway.refusal("DELETE", "/namespaces/default"))[0] == 409
    assert [each["name"] for each in await gateway.get("/namespaces")] == ["default", "declared"]
