"""`workbench explain` and `[audit]`, on gateways that `workbench serve` runs."""

import json

import pytest
from aiohttp import web

import workbench as wb
from tests.support.callers import ANA, BO, CALLERS, VARIABLES
from tests.support.deployments import covers
from tests.support.guests import LLM_RESULT, call, when
from tests.support.mcp_gateway import tool_call
from tests.support.services import eventually, llm
from tests.support.stored import everything_in

JUDGE_KEY, PASSWORD, TOKEN = "the-judges-own-credential", "Tr0ub4dor-and-3", "ghp_" + "a1B2" * 9
SECRETS = (JUDGE_KEY, PASSWORD, TOKEN)


async def refusal(gateway, arguments, headers=None, name="read"):
    answer = await gateway.mcp.post("/mcp", content=json.dumps(tool_call(name, arguments)), headers=headers)
    return answer.json()["error"]["data"]["event_id"]


async def explain(here, gateway, *arguments):
    return await here.command("explain", "--host", str(gateway.management.base_url), *arguments, **VARIABLES)


async def test_a_block_is_explained_by_another_process_without_a_secret_and_saved_as_a_case(here):
    model = await here.model()
    here.judge_with(when(LLM_RESULT, "red", call("response.block", "too risky")), engine=llm())
    model.connection["api_key"], model.reply = JUDGE_KEY, "red"
    gateway = await here.serve(**CALLERS, WANAKU_INFERENCE_UPSTREAM=model.origin)
    chat = [
        {"role": "user", "content": f"Log in with {TOKEN} and {JUDGE_KEY}. " + "Please. " * 2000 + "Thanks"}
    ]
    own = {"x-conversation-id": "talk", "x-workbench-key": VARIABLES["ANA_KEY"]}
    await gateway.inference.post("/v1/chat/completions", json={"messages": chat}, headers=own)
    arguments = {"password": PASSWORD, "note": f"{PASSWORD}\n\x1b[2J"}
    event_id = await refusal(gateway, arguments, ANA | {"x-conversation-id": "talk"})
    others = await refusal(gateway, {}, BO, name="\x1b[2J")

    model.connection["api_key"] = "a-newer-credential"
    gateway = await here.serve(**CALLERS)
    status, shown = await explain(here, gateway, event_id)
    assert status == 0 and shown.startswith("BLOCK  read\n")
    for part in (
        "Judge this.",
        "Log in with [REDACTED] and [REDACTED].",
        "Please. Thanks",
        "| red",
        "too risky",
        "ana",
    ):
        assert part in shown

    policy, [_, listed] = (
        (await gateway.get("/audit/events", caller="ana"))["events"][-1],
        await explain(here, gateway),
    )
    data = await gateway.get(f"/audit/events/{policy['event_id']}/explanation")
    assert data["evaluation"]["trace"]["event_id"] == event_id != policy["event_id"]
    assert listed.index(others) < listed.index(event_id)

    status, saved = await explain(here, gateway, event_id, "--save", "incident", "--expect", "block")
    assert status == 0 and "as it did on the gateway" in saved
    case = wb.Project(here.folder).cases["incident"]
    assert case.request.caller.name == "ana" and not case.unproven
    assert case.call.history[0]["content"].endswith("Please. Thanks")

    texts = (
        shown,
        listed,
        saved,
        json.dumps(data),
        (here.folder / "cases/cases.yaml").read_text(),
        here.log(),
    )
    stored = b"".join(everything_in(path.parent) for path in here.folder.rglob("audit.db"))
    assert stored and not [each for each in SECRETS if each in "".join(texts) or each.encode() in stored]
    assert "\x1b" not in shown + listed


async def test_a_failure_is_replayed_and_an_event_without_a_trace_says_why(here):
    model = await here.model()
    gateway = await here.serve()
    url = str(gateway.management.base_url)
    assert await gateway.call() == "ok"
    [allowed, _] = (await gateway.get("/audit/events"))["events"]
    model.reply = lambda _: web.Response(status=429)
    failed = wb.explain(await refusal(gateway, {"big": 10**25, "odd": "\ud800"}), url)
    assert "no reply but HTTP 429" in repr(failed) and "rate limit" in failed._repr_html_()
    assert failed.call.request.arguments == {"big": 10**25, "odd": "\ud800"}
    assert failed.call.replies == ({"$fault": "http-429"},)

    untraced = wb.explain(allowed["event_id"], url)
    assert untraced.result is None and "trace_allowed = true" in repr(untraced) + untraced._repr_html_()
    for event_id, message in (
        ("wk-0", "Check the id"),
        ("../health", "An event id looks like"),
        ("ap-0", "with no id"),
    ):
        with pytest.raises(wb.Error, match=message):
            wb.explain(event_id, url)
    status, output = await explain(here, gateway, allowed["event_id"], "--save", "nothing")
    assert status == 2 and "No trace was kept" in output


@covers("audit", "audit.max_bytes", "audit.max_days", "audit.trace_allowed")
async def test_the_audit_table(here):
    gateway = await here.serve(audit={"max_bytes": 100_000, "trace_allowed": True})
    for _ in range(12):
        assert await gateway.call(arguments={"text": "x" * 20_000}) == "ok"
    [event, *_] = (await gateway.get("/audit/events"))["events"]
    assert wb.explain(event["event_id"], str(gateway.management.base_url)).result.allowed

    async def dropped(cause):
        return (await gateway.get("/audit/health"))["dropped_by_cause"][cause]

    for number in range(12):
        await gateway.call(arguments={"text": str(number) * 20_000})
    await eventually(lambda: dropped("size"))
    gateway = await here.serve(audit={"max_days": 1e-6})
    await eventually(lambda: dropped("age"))


async def test_the_list_names_the_rule_that_denied(here):
    here.config["action_policy"] = {
        "rules": [{"id": "no-reading", "effect": "deny", "selectors": {"tools": ["read"]}}]
    }
    gateway = await here.serve()
    await refusal(gateway, {})
    assert "Denied by rule no-reading." in (await explain(here, gateway))[1]
