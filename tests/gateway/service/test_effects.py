"""Marks, limits and approvals on live gateways, which commit them."""

import asyncio
from collections import Counter

import pytest

from gateway.mcp import Envelope
from gateway.model.request import Request
from tests.support.guests import call
from tests.support.services import evaluator, eventually, llm, only_files

RULES_ALONE = {"default": {"no_match": "deny", "evaluator_no_match": "allow"}}
A, B = {"x-conversation-id": "a"}, {"x-conversation-id": "b"}
PENDING, TAINTED = "A person must approve", "it has read"


def rule(id, effect, tool, marks=None, **more):
    selectors = {"tools": [tool]} | ({"marks": marks} if marks else {})
    return {"id": id, "effect": effect, "selectors": selectors, **more}


TAINT = [
    rule("all", "allow", "*"),
    rule("reading", "mark", "read", mark="untrusted"),
    rule("no-writing", "deny", "write", ["untrusted"], message=TAINTED),
]


def limited(**limit):
    return [rule("all", "allow", "*"), rule("few", "limit", "write", limit={"seconds": 60} | limit)]


def asking(**terms):
    return [rule("people", "ask", "write", message="It changes things.", ask={"wait_seconds": 0} | terms)]


@pytest.fixture
async def upstream(site):
    site.write(governance=RULES_ALONE)
    return await site.upstream()


async def start(site, rules, **sections):
    site.write(action_policy={"rules": rules}, **sections)
    return await site.start()


async def question(gateway, arguments=None, headers=A):
    answer = await gateway.rpc("tools/call", {"name": "write", "arguments": arguments or {}}, headers=headers)
    assert PENDING in answer["error"]["message"]
    return answer["error"]["data"]["approval_id"]


async def race(gateways, **options):
    calls = (gateways[number % len(gateways)].call("write", **options) for number in range(100))
    return Counter(answer[:9] for answer in await asyncio.gather(*calls))


async def test_a_mark_holds_for_its_conversation_on_every_replica_and_after_a_restart(site, upstream):
    first, second = await start(site, TAINT), await site.start()
    assert await first.call("write", headers=A) == await first.call("read", headers=A) == "ok"
    for gateway in (second, await site.restart(first)):
        assert await gateway.says(TAINTED, "write", headers=A)
        assert await gateway.says(TAINTED, "write")  # Leaving the header out sheds nothing.
        assert await gateway.call("write", headers=B) == "ok"


async def test_a_call_to_a_disabled_tool_earns_no_mark_and_is_audited_as_refused(site, upstream):
    gateway = await start(site, TAINT)
    await gateway.data("PUT", "/tools/read/disable")
    error = (await gateway.rpc("tools/call", {"name": "read"}, headers=A))["error"]
    assert (error["code"], error["message"]) == (-32602, "tool not found: read")
    event = await gateway.get(f"/audit/events/{error['data']['event_id']}")
    assert (event["decision"], event["reason_code"]) == ("block", "tool_not_found")
    assert await gateway.call("write", headers=A) == "ok"


async def test_a_call_that_no_conversation_explains_marks_them_all(site, upstream):
    gateway = await start(site, TAINT)
    await gateway.chat("a", "Hello")
    await gateway.call("read")
    assert await gateway.says(TAINTED, "write", headers=A) and await gateway.says(TAINTED, "write", headers=B)
    event = (await gateway.rpc("tools/call", {"name": "write"}, headers=B))["error"]["data"]["event_id"]
    assert "untrusted on `caller`" in str(await gateway.get(f"/audit/events/{event}/explanation"))
    await gateway.service.effects.clear("", "caller")
    assert await gateway.says(TAINTED, "write", headers=A) and await gateway.call("write", headers=B) == "ok"


async def test_a_refused_call_marks_nothing_and_only_an_allow_or_an_ask_permits(site, upstream):
    gateway = await start(site, [*TAINT[1:], rule("writing", "allow", "write"), *limited(calls=9)[1:]])
    assert await gateway.says("No governance policy permits", "read")
    assert await gateway.call("write") == "ok" and await gateway.listed() == ["write"]


async def test_a_mark_that_comes_while_the_judge_thinks_still_refuses_the_call(site, upstream):
    model = await site.model()
    slow = evaluator(site.action("lenient"), engine=llm())
    slow["trigger"]["tools"] = ["write"]
    gateway, other = await start(site, TAINT, evaluators=[slow]), await site.start()

    async def read_meanwhile(_):
        await other.call("read", headers=A)
        return "{}"

    model.reply = read_meanwhile
    assert await gateway.says(TAINTED, "write", headers=A)
    assert len(upstream.bodies("tools/call")) == 1


async def test_a_limit_of_five_admits_five_of_a_hundred_on_two_replicas_and_after_a_kill(site, upstream):
    site.write(action_policy={"rules": limited(calls=5)})
    async with site.process() as first, site.process() as second:
        assert await race([first, second]) == {"ok": 5, "The limit": 95}
    assert await (await site.start()).says("Try again in", "write")
    assert len(upstream.bodies("tools/call")) == 5


async def test_a_window_slides_and_a_conversation_has_its_own(site, upstream):
    gateway = await start(site, limited(calls=1, seconds=1, per="conversation"))
    answers = [await gateway.call("write", headers=each) == "ok" for each in (A, A, B)]
    assert answers == [True, False, True]
    await eventually(lambda: gateway.says("ok", "write", headers=A))


@only_files
async def test_a_sum_is_exact_and_what_cannot_be_read_does_not_fit(site, upstream):
    gateway = await start(site, limited(sum="/arguments/amount", total=0.3))
    for unclear in ({}, {"amount": -5}, {"amount": "a lot"}, {"amount": True}, {"amount": 1e300}):
        assert await gateway.says("missing, negative, or alone over", "write", unclear)
    answers = [
        await gateway.call("write", {"amount": each}) == "ok" for each in (0.1, "0.1", [0.05, 0.05], 0, 1e-30)
    ]
    assert answers == [True, True, True, True, False]


async def test_of_a_hundred_retries_of_an_approved_call_on_two_replicas_one_runs(site, upstream):
    operator = await start(site, asking())
    async with site.process() as first, site.process() as second:
        id = await question(first)
        assert await question(second) == id
        await operator.service.effects.answer(id, True, "lead")
        assert await race([first, second], headers=A) == {"ok": 1, PENDING[:9]: 99}
        assert await question(first) != id
    assert len(upstream.bodies("tools/call")) == 1


@pytest.mark.parametrize("change", ["arguments", "conversation", "no conversation", "revision", "expired"])
async def test_an_approval_holds_for_that_very_call_alone(site, upstream, change):
    gateway = await start(site, asking(expires_seconds=1 if change == "expired" else 60))
    id = await question(gateway, {"path": "a"})
    await gateway.service.effects.answer(id, True, "lead")
    if change == "revision":
        await gateway.put(evaluator(site.action("lenient")))
    if change == "expired":
        await asyncio.sleep(1.05)
    headers = {"conversation": B, "no conversation": {}}.get(change, A)
    assert await question(gateway, {"path": "b" if change == "arguments" else "a"}, headers) != id
    assert upstream.bodies("tools/call") == []


@pytest.mark.parametrize(("approves", "expected"), [(True, "ok"), (False, "A person has refused")])
async def test_a_waiting_call_goes_on_as_soon_as_a_person_answers_on_another_replica(
    site, upstream, approves, expected
):
    gateway, effects = await start(site, asking(wait_seconds=60)), (await site.start()).service.effects
    waiting = asyncio.create_task(gateway.call("write", headers=A))

    async def asked():
        await effects.catch_up()
        return next(iter(effects.approvals), None)

    approval = await eventually(asked)
    assert approval.asked.question.reasons == ("rule people: It changes things.",)
    await effects.answer(approval.asked.id, approves, "lead")
    assert (await waiting).startswith(expected) and len(upstream.bodies("tools/call")) == approves


@only_files
async def test_a_refusal_outranks_a_question_and_an_action_may_ask(site, upstream):
    asks = evaluator(site.action("asks", call("approval.ask", "I am not sure"))) | {"on_pass": "next"}
    refuses = site.blocker("never", name="second")
    refuses["trigger"]["tools"] = ["read"]
    gateway = await start(site, TAINT[:1], evaluators=[asks, refuses])
    assert await gateway.says("never", "read")
    waiting = asyncio.create_task(gateway.call("write", headers=A))
    [asked] = await eventually(lambda: gateway.get("/approvals"))
    await gateway.service.effects.answer(asked["id"], True, "lead")
    assert await waiting == "ok"


@only_files
async def test_audit_mode_says_what_enforcing_would_do_and_its_marks_refuse_nothing(site, upstream):
    rules = [*TAINT, *limited(calls=1)[1:], *asking(wait_seconds=60)]
    gateway = await start(site, rules, governance={"default": RULES_ALONE["default"] | {"mode": "audit"}})
    seen = []
    gateway.service.observe(lambda evaluation, _: seen.append(evaluation.enforced.reason_code))
    assert {await gateway.call(tool, headers=A) for tool in ("write", "write", "read", "write")} == {"ok"}
    assert seen == [
        "approval_pending",
        "action_policy_limit_reached",
        "evaluator_no_match",
        "action_policy_denied",
    ]
    assert list(gateway.service.effects.approvals) == []
    site.write(governance=RULES_ALONE, action_policy={"rules": TAINT})
    await gateway.service.reload()
    assert await gateway.call("write", headers=A) == "ok"


@only_files
async def test_a_round_that_the_server_asks_for_is_not_counted_and_a_forged_one_is(site, upstream):
    gateway = await start(site, limited(calls=1))
    view = await gateway.service.judge(Request("tools/call", {"name": "write"}), Envelope({}))
    await view.expect_round("s")
    outcomes = []
    for state in ("forged", "s", "s"):
        again = Request("tools/call", {"name": "write", "requestState": state})
        outcomes.append((await gateway.service.judge(again, Envelope({}))).evaluation.decision.proceeds)
    assert outcomes == [False, True, False]


@only_files
async def test_a_caller_can_have_only_so_many_questions_open(site, upstream):
    gateway = await start(
        site, asking(), governance={"default": RULES_ALONE["default"] | {"on_failure": "allow"}}
    )
    for number in range(100):
        await question(gateway, {"n": number})
    assert await gateway.call("write", {"n": 100}, headers=A) == "evaluator: state_unavailable"
