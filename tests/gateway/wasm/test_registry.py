from dataclasses import replace

import pytest

from gateway.model.catalog import Catalog, Entry
from gateway.model.reasons import Reason
from gateway.model.world import FixedWorld
from gateway.wasm import registry
from tests.support.guests import call, guest, returned

SEARCH = Entry(
    "tool", {"name": "search", "description": "Finds"}, forward="web", address="http://web.test/mcp"
)
OFF = Entry("tool", {"name": "off"}, forward="web", enabled=False)
PAY = Entry("tool", {"name": "pay"}, "finance", forward="bank")
PROMPT = Entry("prompt", {"name": "greet"})


def world(*more):
    return FixedWorld(Catalog([SEARCH, OFF, PAY, PROMPT, *more]))


def copy(name, namespace):
    return call("registry.copy-tool-to-namespace", name, namespace)


def results(ran):
    return [each.result for each in ran.host_calls]


async def test_a_tool_entry(run):
    fields = (call("response.warn", returned(offset)) for offset in (0, 8, 16, 24, 36))
    ran = await run(guest(call("registry.list-tools"), *fields), world=world())
    assert ran.warnings == ["search", "Finds", "http://web.test/mcp", "mcp-forward", "default"]


async def test_only_listing_one_namespace_leaves_out_disabled_tools(run):
    steps = [call("registry.list-tools"), call("registry.list-tools-in-namespace", "default")]
    steps += [call("registry.get-tool", name) for name in ("off", "pay", "greet")]
    ran = await run(guest(*steps), world=world())
    assert results(ran) == ["3 tools", "1 tool", "in default", "in finance", "none"]


async def test_a_copy_is_visible_to_its_own_run_and_to_no_other(run):
    look = call("registry.list-tools-in-namespace", "desk"), call("registry.get-tool", "pay")
    shared = world()
    ran = await run(guest(copy("pay", "desk"), copy("pay", "desk"), *look), world=shared)
    assert results(ran) == ["true", "true", "1 tool", "in desk"]
    assert ran.copies == [replace(PAY, namespace="desk", copied_from="finance")]
    assert results(await run(guest(*look), world=shared)) == ["0 tools", "in finance"]


@pytest.mark.parametrize(
    ("name", "namespace", "holder", "result"),
    [
        ("absent", "desk", OFF, "false"),
        ("search", "", OFF, "false"),
        ("search", "desk", replace(SEARCH, namespace="desk", forward="other"), "false"),
        ("search", "desk", replace(SEARCH, namespace="desk"), "true"),
        ("search", "default", OFF, "true"),
    ],
)
async def test_a_copy_never_replaces_an_original(run, name, namespace, holder, result):
    ran = await run(guest(copy(name, namespace)), world=world(holder))
    assert (results(ran), ran.copies) == ([result], [])


async def test_a_committed_copy_is_staged_again_and_listed_once(run):
    committed = SEARCH.copy_to("desk")
    wasm = guest(copy("search", "desk"), call("registry.list-tools-in-namespace", "desk"))
    ran = await run(wasm, world=world(committed))
    assert (results(ran), ran.copies) == (["true", "1 tool"], [committed])


async def test_a_flood_of_copies_is_stopped(run, monkeypatch):
    monkeypatch.setattr(registry, "MAX_COPIES", 5)
    ran = await run(guest(*(copy("search", f"n{number}") for number in range(9))), world=world())
    assert (ran.failure, len(ran.copies)) == (Reason.PROCESSOR_EXECUTION_FAILED, 5)
    assert "more than 5 tools" in ran.detail
