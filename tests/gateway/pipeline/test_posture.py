"""The two truth tables: what the policy and the evaluator do in each mode."""

from dataclasses import replace

import pytest

from gateway.config.yamltext import read_yaml
from gateway.model.reasons import Failure, Reason
from gateway.model.request import Request
from gateway.model.world import FixedWorld
from tests.support.guests import TRAP, call, guest
from tests.support.judging import (
    ALLOW_ALL,
    GREEN,
    PASSTHROUGH,
    catalog,
    evaluator,
    judge,
    llm,
    snapshot,
    tool_call,
)
from workbench.replies.scripted import ScriptedOutbound

MODES = {
    "enforce": {"mode": "enforce"},
    "basic": {"mode": "audit", "audit_level": "basic"},
    "full": {"mode": "audit", "audit_level": "full"},
    "disabled": {"mode": "disabled", "disabled_reason": "migration"},
}
DENY = {"rules": [*ALLOW_ALL["rules"], {"id": "no", "effect": "deny", "selectors": {"namespace": "default"}}]}
ELSEWHERE = {"rules": [{"id": "other", "effect": "allow", "selectors": {"namespace": "other"}}]}
BLOCK = call("response.block", "no")
MODEL = [{"name": "model", "model": "m", "url": "http://127.0.0.1:1"}]


def compiled(mode, posture, policy=ALLOW_ALL, engine=PASSTHROUGH, steps=(), method="tools/call"):
    sections = {
        "governance": {"default": MODES[mode] | posture},
        "action_policy": policy,
        "llm_connections": MODEL,
        "evaluators": [evaluator(engine, method=method)],
    }
    return snapshot(sections, {"gate": guest(*steps)})


class Down:
    calls = 0

    async def post(self, call):
        self.calls += 1
        raise Failure(Reason.REMOTE_UNAVAILABLE, "down")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("policy", "posture", "reason", "refusal"),
    [
        (ALLOW_ALL, {}, "action_policy_allowed", None),
        (DENY, {}, "action_policy_denied", ("denied", "The requested action is not allowed.")),
        (ELSEWHERE, {}, "governance_no_match", ("unmatched", "No governance policy permits this action.")),
        (None, {}, "governance_no_match", ("unmatched", "No governance policy permits this action.")),
        (ELSEWHERE, {"no_match": "allow"}, "governance_no_match", None),
        ("invalid", {}, "action_policy_invalid", ("failed", "The action policy is unavailable.")),
        ("invalid", {"on_failure": "allow"}, "action_policy_invalid", None),
    ],
)
async def test_the_policy_table(mode, policy, posture, reason, refusal):
    invalid = policy == "invalid"
    evaluation = await judge(
        replace(compiled(mode, posture, None if invalid else policy), policy_invalid=invalid)
    )
    decision, enforced, trace = evaluation.decision, evaluation.enforced, evaluation.trace
    if mode == "disabled":
        assert (decision.proceeds, trace.policy, trace.action) == (True, None, None)
        assert trace.evaluator.reason_code == "evaluator_disabled"
        return
    stops = bool(refusal) and mode == "enforce"
    assert (trace.policy.reason_code, trace.policy.rejected) == (reason, stops)
    assert decision.code == (-32003 if stops else None)
    assert (enforced.outcome, enforced.message) == (refusal or ("pass", None))
    assert (trace.action is None) is stops


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"name": 7},
        {"name": "x" * 257},
        {"name": "a\nb"},
        {"name": "\ud800"},
        {"name": "read", "arguments": '{"sql": "DROP"}'},
        {"name": "read", "Name": "restart"},
        {"name": "read", "argument\N{LATIN SMALL LETTER LONG S}": {"sql": "DROP"}},
    ],
)
async def test_an_unreadable_request_is_refused_unless_governance_is_off(mode, params):
    lenient = compiled(mode, {"no_match": "allow", "on_failure": "allow"}, None)
    decision = (await judge(lenient, Request("tools/call", params))).decision
    refused = ("malformed", -32003, "invalid_action_request")
    expected = ("pass", None, "evaluator_disabled") if mode == "disabled" else refused
    assert (decision.outcome, decision.code, decision.reason_code) == expected


@pytest.mark.parametrize("mode", ["enforce", "basic", "full"])
@pytest.mark.parametrize(
    ("setup", "posture", "reason", "outcome", "code"),
    [
        ({"method": "prompts/get"}, {}, "no_match", "unmatched", -32001),
        ({"method": "prompts/get"}, {"no_match": "allow"}, "no_match", "pass", None),
        ({"steps": [BLOCK, TRAP]}, {}, "processor_execution_failed", "failed", -32001),
        ({"steps": [BLOCK, TRAP]}, {"on_failure": "allow"}, "processor_execution_failed", "failed", None),
        ({"steps": [BLOCK]}, {"on_failure": "allow"}, "evaluated", "block", -32001),
        (
            {"steps": [call("response.reject-malformed", "?")]},
            {"on_failure": "allow"},
            "evaluated",
            "malformed",
            -32002,
        ),
        ({"steps": [call("response.warn", "hm")]}, {}, "evaluated", "warn", None),
        ({}, {}, "evaluated", "pass", None),
    ],
)
async def test_the_evaluator_table(mode, setup, posture, reason, outcome, code):
    evaluation = await judge(compiled(mode, posture, **setup))
    assert evaluation.trace.evaluator.reason_code == f"evaluator_{reason}"
    assert (evaluation.enforced.outcome, evaluation.enforced.code) == (outcome, code)
    decision = evaluation.decision
    assert (decision.outcome, decision.code) == ((outcome, code) if mode == "enforce" else ("pass", None))


@pytest.mark.parametrize(
    ("mode", "on_failure", "asked", "reason", "code"),
    [
        ("enforce", "deny", 1, "remote_unavailable", -32001),
        ("enforce", "allow", 1, "remote_unavailable", None),
        ("full", "deny", 1, "remote_unavailable", None),
        ("basic", "deny", 0, "external_evaluation_disabled", None),
        ("disabled", "deny", 0, "disabled", None),
    ],
)
async def test_who_asks_an_external_engine(mode, on_failure, asked, reason, code):
    down = Down()
    evaluation = await judge(compiled(mode, {"on_failure": on_failure}, engine=llm()), outbound=down)
    assert (down.calls, evaluation.decision.code, evaluation.trace.action) == (asked, code, None)
    assert evaluation.trace.evaluator.reason_code == f"evaluator_{reason}"


@pytest.mark.parametrize("mode", ["enforce", "basic", "full"])
@pytest.mark.parametrize("reason", [Reason.CONFIGURATION_INVALID, Reason.CONNECTION_CONFIGURATION_INVALID])
async def test_an_invalid_runtime_denies_whatever_on_failure_says_and_still_serves_lists(mode, reason):
    invalid = replace(
        compiled(mode, {"on_failure": "allow", "no_match": "allow"}), evaluators=(), invalid=reason
    )
    evaluation, listing = await judge(invalid), await judge(invalid, Request("tools/list"))
    assert evaluation.trace.evaluator.reason_code == reason
    assert evaluation.decision.message == (f"evaluator: {reason.short}" if mode == "enforce" else None)
    assert (listing.decision.proceeds, listing.trace.policy, listing.trace.evaluator) == (True, None, None)


@pytest.mark.parametrize(("own", "lent"), [([], ["a", "b"]), (["own"], ["a"])])
async def test_audit_mode_keeps_the_list_and_copies_only_into_its_own_namespace(own, lent):
    steps = [call("registry.copy-tool-to-namespace", "a", target) for target in ("team", "enforced")]
    steps.append(call("response.filter-tools", ["a"]))
    audited = compiled("full", {}, engine=llm(), steps=steps, method="tools/list")
    world = FixedWorld(catalog(default=["a", "b"], team=own))
    evaluation = await judge(audited, Request("tools/list", {}, "team"), world, ScriptedOutbound([GREEN]))
    assert (evaluation.enforced.tools, evaluation.decision.tools) == (("a",), None)
    assert evaluation.effects.curation.tools == ("a",)
    assert [(each.namespace, each.name) for each in evaluation.effects.copies] == [
        ("team", name) for name in lent
    ]


async def test_a_namespace_overrides_the_default_key_by_key():
    governance = {"default": {"on_failure": "allow"}, "namespaces": {"lab": {"no_match": "allow"}}}
    sections = {"governance": governance, "action_policy": None, "evaluators": [evaluator(PASSTHROUGH)]}
    mixed = snapshot(sections, {"gate": guest(TRAP)})
    assert (await judge(mixed, tool_call(namespace="lab"))).decision.proceeds
    assert (await judge(mixed)).decision.outcome == "unmatched"


async def test_the_lines_that_a_no_match_refusal_offers_do_let_the_call_through():
    request, sections = tool_call(namespace="007"), {"action_policy": None}

    async def offered_lines():
        evaluation = await judge(snapshot(sections, {}), request)
        assert evaluation.decision.outcome == "unmatched"
        return evaluation.trace.notes[0].text.split("`")[1::2]

    sections["action_policy"] = {"rules": read_yaml((await offered_lines())[-1]).data}
    trigger, posture, _ = await offered_lines()
    judged = sections | {"evaluators": [evaluator(PASSTHROUGH) | read_yaml(trigger).data]}
    unjudged = sections | {"governance": {"namespaces": read_yaml(posture).data}}
    assert (
        await judge(snapshot(judged, {"gate": guest()}), request)
    ).decision.reason_code == "evaluator_evaluated"
    assert (await judge(snapshot(unjudged, {}), request)).decision.proceeds
