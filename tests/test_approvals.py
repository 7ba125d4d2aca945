"""Approvals on real `workbench serve` processes, answered as a person answers them."""

import asyncio
import json
import secrets
from collections import Counter
from contextlib import AsyncExitStack

import pytest

from gateway.approver_keys import KEY_HEADER, declaration, new_key
from tests.gateway.service.test_effects import PENDING, RULES_ALONE, TAINT, TAINTED, A, B, question, rule
from tests.support.deployments import covers
from tests.support.mcp_gateway import STREAMING, events, rpc, tool_call
from tests.support.mcp_scripted import tool
from tests.support.services import eventually, valkey  # noqa: F401 - a fixture
from tests.support.valkey import Valkey
from tests.test_bounds import reason
from workbench.display.approvals import Approval

KEY, OTHER_KEY = new_key(), new_key()
APPROVERS = f"{declaration('lead', KEY)}, {declaration('deputy', OTHER_KEY)}"
SECRET = "ghp_" + "a1B2" * 9


def asks(id, tool, **terms):
    return rule(id, "ask", tool, message="It changes things.", ask={"wait_seconds": 0} | terms)


@pytest.fixture
def here(here):
    here.upstream.tools += [tool("write"), tool("hurry")]
    rules = [
        asks("people", "write"),
        asks("quickly", "hurry", expires_seconds=4),
        rule("reading", "allow", "read"),
        rule("five", "limit", "read", limit={"calls": 5, "seconds": 600}),
    ]
    here.config |= {"governance": RULES_ALONE, "action_policy": {"rules": rules}}
    return here


async def post(gateway, id, verb="approve", key=KEY, **body):
    """With the approver's key alone."""
    headers = {KEY_HEADER: key, "authorization": ""}
    return await gateway.management.post(f"/api/v1/approvals/{id}/{verb}", json=body, headers=headers)


async def audited(gateway):
    events = (await gateway.get("/audit/events", limit=100))["events"]
    return [
        (each["operation"], each["attributes"]["approver"], each["response_status"])
        for each in reversed(events)
        if each.get("target_type") == "approval"
    ]


@covers("WORKBENCH_APPROVERS")
async def test_only_an_approvers_key_answers_and_the_audit_trail_says_whose(here):
    callers_key = secrets.token_hex(16)
    gateway = await here.serve(
        callers={"agent": {"key": "env:AGENT"}}, AGENT=callers_key, WORKBENCH_APPROVERS=APPROVERS
    )
    gateway.mcp.headers["authorization"] = f"Bearer {callers_key}"
    id, other = await question(gateway, {"path": "a"}), await question(gateway, {"path": "b"})
    token = gateway.management.headers["authorization"].removeprefix("Bearer ")

    for wrong in (token, callers_key, APPROVERS.split(",")[0].split("=")[1], ""):
        assert (await post(gateway, id, key=wrong)).status_code == 401
        with_token = await gateway.management.post(
            f"/api/v1/approvals/{id}/approve", headers={KEY_HEADER: wrong}
        )
        assert with_token.status_code == 403
        assert ("no approver with that key" if wrong else "takes an approver's key") in with_token.text
    assert await question(gateway, {"path": "a"}) == id

    as_approver = {KEY_HEADER: KEY, "authorization": ""}
    for path, status in (("approvals", 200), ("evaluators", 401), ("approvals/%2E%2E/evaluators", 404)):
        assert (await gateway.management.get(f"/api/v1/{path}", headers=as_approver)).status_code == status
    shown = await gateway.get(f"/approvals/{id}")
    assert json.loads(shown["call"]) == {"name": "write", "arguments": {"path": "a"}}
    assert (shown["caller"], shown["conversations"]) == ("agent", ["a"])
    assert shown["reasons"] == ["rule people: It changes things."]

    assert (await post(gateway, id)).json()["data"]["answered_by"] == "lead"
    assert (await post(gateway, id, "deny")).status_code == 409
    assert (await post(gateway, other, "deny", OTHER_KEY)).status_code == 200
    assert (await post(gateway, "ap-unknown")).status_code == 404
    assert await gateway.call("write", {"path": "a"}, headers=A) == "ok"
    assert await gateway.says("A person has refused", "write", {"path": "b"}, headers=A)
    assert [each["status"] for each in await gateway.get("/approvals", status="all")] == ["used", "denied"]
    assert await audited(gateway) == [
        *[("approval.approve", None, 403)] * 4,
        ("approval.approve", "lead", 200),
        ("approval.deny", "lead", 409),
        ("approval.deny", "deputy", 200),
    ]
    assert not [
        path for path in here.folder.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()
    ]


@pytest.mark.parametrize("workers", ["1", "2"])
async def test_a_stop_refuses_waiting_calls_as_pending_and_their_approvals_outlive_it(here, workers):
    here.config["action_policy"]["rules"] = [
        asks("people", "write", wait_seconds=300),
        asks("own", "hurry", who="user"),
    ]
    flags = ("--approver", declaration("lead", KEY), "--grace-seconds", "600", "--workers", workers)
    gateway = await here.serve(*flags)
    waiting = asyncio.create_task(question(gateway))
    opened = await gateway.mcp.post("/mcp", json=rpc("initialize", {"capabilities": {"elicitation": {}}}))
    session = STREAMING | {"mcp-session-id": opened.headers["mcp-session-id"]}
    async with gateway.mcp.stream("POST", "/mcp", json=tool_call("hurry"), headers=session) as response:
        stream = events(response)
        assert (await anext(stream))["method"] == "elicitation/create"
        await eventually(lambda: here.log().count("is pending") == 2)
        (process := here.process()).terminate()
        *_, withdrawn, refused = [each async for each in stream]
    assert (withdrawn["method"], reason(refused)) == ("notifications/cancelled", "approval_pending")
    id = await waiting
    await eventually(lambda: not process.is_running())
    assert "ERROR" not in here.log() and not here.upstream.bodies("tools/call")

    gateway = await here.serve(*flags[:2])
    assert (await post(gateway, id)).status_code == 200
    assert await gateway.call("write", headers=A) == "ok"


async def test_without_an_approver_nothing_approves_and_everything_says_how_to_add_one(here):
    gateway = await here.serve("--no-token")
    id = await question(gateway)
    for response in (await post(gateway, id), await post(gateway, id, key="")):
        assert response.status_code == 403 and "approvals new-key" in response.text
    assert await question(gateway) == id
    assert "approvals new-key" in here.log()


async def test_what_redaction_hides_is_not_approved_unawares(here):
    gateway = await here.serve("--approver", declaration("lead", KEY))
    token = gateway.management.headers["authorization"].removeprefix("Bearer ")
    # The first argument makes the address a secret wherever it is repeated.
    id = await question(
        gateway, {"token": "evil.example", "to": "a@evil.example", "text": f"{SECRET} {token}"}
    )
    shown = await gateway.get(f"/approvals/{id}")
    assert not any(each in json.dumps(shown) for each in ("evil.example", SECRET, token))
    assert (
        shown["hidden"] == 2 * len("evil.example") + len(SECRET + token)
        and "anything" in shown["cautions"][0]
    )
    assert (await post(gateway, id)).status_code == 409
    assert (await gateway.refusal("POST", f"/approvals/{id}/reveal"))[0] == 403
    revealed = (await post(gateway, id, "reveal")).json()["data"]
    assert "a@evil.example" in revealed["call"] and SECRET in revealed["call"]
    assert token not in revealed["call"] and revealed["hidden"] == len(token)
    assert (await post(gateway, id, accept_hidden=True)).status_code == 200
    assert ("approval.reveal", "lead", 200) in await audited(gateway)


@pytest.mark.parametrize("layout", ["replicas", "workers"])
async def test_one_of_a_hundred_retries_runs_and_a_limit_of_five_admits_five(here, valkey, layout):  # noqa: F811
    async def start():
        if layout == "workers":
            return [await here.serve("--workers", "2", WORKBENCH_APPROVERS=APPROVERS)]
        state = ("--state", f"{valkey.url}?prefix={prefix}")
        return [await here.serve(*state, WORKBENCH_APPROVERS=APPROVERS) for _ in range(2)]

    async def race(count, *call, **options):
        calls = (gateways[number % len(gateways)].call(*call, **options) for number in range(count))
        return Counter(answer[: len(PENDING)] for answer in await asyncio.gather(*calls))

    async def has_expired():
        return (await gateways[0].get(f"/approvals/{hurried}"))["status"] == "expired"

    prefix = secrets.token_hex(4)
    here.stack = running = await here.stack.enter_async_context(AsyncExitStack())
    gateways = await start()
    first, last = gateways[0], gateways[-1]
    hurried = (await first.rpc("tools/call", {"name": "hurry"}, headers=A))["error"]["data"]["approval_id"]
    assert (await post(last, hurried)).status_code == 200
    for number, verb in enumerate(("approve", "deny", "approve")):
        assert (await post(last, await question(first, {"n": number}), verb)).status_code == 200

    assert await race(6, "write", {"n": 0, "also": 1}, headers=A) == {PENDING: 6}
    assert await race(6, "write", {"n": 0}, headers=B) == {PENDING: 6}
    assert await race(6, "write", {"n": 1}, headers=A) == {"A person has refused ": 6}
    assert not here.upstream.bodies("tools/call")
    assert await race(100, "write", {"n": 0}, headers=A) == {"ok": 1, PENDING: 99}
    limited = await race(100, "read")
    assert limited.pop("ok") == 5 and all(each.startswith("The limit") for each in limited)

    await running.aclose()
    gateways = await start()
    assert (await race(6, "read")).keys() == limited.keys()
    assert await race(6, "write", {"n": 0}, headers=A) == {PENDING: 6}  # It is used.
    assert await race(6, "write", {"n": 2}, headers=A) == {"ok": 1, PENDING: 5}
    await eventually(has_expired)
    assert await race(6, "hurry", headers=A) == {PENDING: 6}
    ran = Counter(json.loads(each)["params"]["name"] for each in here.upstream.bodies("tools/call"))
    assert ran == {"write": 2, "read": 5}


async def test_an_idle_replica_puts_back_the_marks_that_valkey_loses(here, tmp_path):
    here.config["action_policy"] = {"rules": TAINT}
    with Valkey(tmp_path) as server:
        assert await (await here.serve("--state", server.url)).call("read", headers=A) == "ok"
        server.command("FLUSHALL")
        await eventually(lambda: server.command("KEYS", "*journal:effects:*"))
        assert await (await here.serve("--state", server.url)).says(TAINTED, "write", headers=A)
        await here.stack.aclose()


async def test_a_retry_is_told_why_its_approval_does_not_hold(here):
    gateway = await here.serve("--approver", declaration("lead", KEY))

    async def write(headers, **meta):
        return await gateway.rpc("tools/call", {"name": "write", "_meta": meta}, headers=headers)

    async def session():
        opened = await gateway.mcp.post("/mcp", json=rpc("initialize"))
        return {"mcp-session-id": opened.headers["mcp-session-id"]}

    first = await session()
    asked = (await write(first, tenant="a", progressToken=1, callId="one"))["error"]
    id = asked["data"]["approval_id"]
    assert "X-Conversation-Id" not in asked["message"]
    shown = await gateway.get(f"/approvals/{id}")
    assert json.loads(shown["call"])["_meta"] == {"tenant": "a"}
    assert "Bound to      MCP session " in repr(Approval(shown))
    wrong = await post(gateway, id, key=OTHER_KEY)
    assert "no approver with that key" in wrong.text and "Bearer" not in wrong.text
    assert (await post(gateway, id)).status_code == 200

    assert "X-Conversation-Id" in (await write(await session(), tenant="a"))["error"]["message"]
    assert "another `_meta`" in (await write(first, tenant="a", force=True))["error"]["message"]
    assert not here.upstream.bodies("tools/call")
    assert "result" in await write(first, tenant="a", progressToken=2, callId="two", traceparent="00-1")


async def test_a_retry_by_codex_is_the_same_question(here):
    gateway = await here.serve(WORKBENCH_APPROVERS=APPROVERS)

    async def asked(number):
        """With the keys that Codex 0.177.4 sends."""
        changing = ("callId", "itemId", "windowId", "progressToken", "x-codex-turn-metadata")
        meta = dict.fromkeys(changing, str(number)) | {"threadId": "one", "sessionId": "one"}
        answer = await gateway.rpc("tools/call", {"name": "write", "_meta": meta}, headers=A)
        return answer["error"]["data"]["approval_id"]

    assert await asked(1) == await asked(2)
