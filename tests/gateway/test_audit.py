import json
import re

import pytest
from msgspec import structs

from gateway.audit import LONGEST_TEXT, Auditor, AuditQuery
from gateway.model.errors import Error
from gateway.redaction import Redactor
from tests.support.evaluations import judged

KEY = "planted-connection-key"
auditor = Auditor(Redactor([KEY]))


def events_of(evaluation, by=auditor, header=None):
    message = {"jsonrpc": "2.0", "id": 0, "method": "tools/call", "params": evaluation.request.params}
    return by.decisions(evaluation, message, header)


async def test_a_blocked_call_gives_a_policy_event_and_then_the_reason():
    policy, evaluator = events_of(await judged("drop", {"why": "it is production"}))

    assert policy.items() >= {"decision": "allow", "filter": "wanaku_action_policy"}.items()
    assert policy["attributes"]["matched_rule_ids"] == ["all"] and policy["policy_revision"] == "2"
    assert re.fullmatch(r"wk-\w+", evaluator.pop("event_id"))
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", evaluator.pop("timestamp"))
    assert isinstance(evaluator.pop("duration_ms"), int)
    assert len(evaluator["attributes"].pop("component_sha256")) == 64
    assert json.loads(json.dumps(evaluator)) == {
        "schema_version": "1.0",
        "sequence": 0,
        "category": "decision",
        "decision": "block",
        **dict.fromkeys(("correlation_id", "stream_id", "request_id"), "0"),
        "protocol": "mcp",
        "operation": "tools/call",
        "namespace": "default",
        "target_type": "tool",
        "target": "drop",
        "reason_code": "evaluator_evaluated",
        "explanation": "it is production",
        "filter": "wanaku_evaluator",
        "evaluator": "gate",
        "policy_revision": "4",
        "redaction": {"redacted_fields": [], "payload_captured": False, "payload_truncated": False},
        "coverage_complete": True,
        "dropped_events": 0,
        "attributes": {
            "effective_action": "block",
            "would_be_action": "block",
            "enforcement_mode": "enforce",
            "audit_level": "basic",
            "evaluation_status": "evaluated",
            "engine": "passthrough",
            **dict.fromkeys(("skipped", "failure", "no_match", "side_effects_suppressed"), False),
        },
    }


@pytest.mark.parametrize(
    ("tool", "options", "expected"),
    [
        ("wipe", {}, [("block", "wipes")]),
        ("wipe", {"mode": "audit"}, [("block", "wipes"), ("allow", "evaluator_evaluated")]),
        ("read", {"mode": "disabled", "disabled_reason": "drill"}, [("allow", "evaluator_disabled")]),
        ("odd", {}, [..., ("warn", "evaluator_evaluated")]),
        ("read", {"namespace": "other"}, [..., ("block", "evaluator_no_match")]),
        ("trap", {}, [..., ("block", "evaluator_processor_execution_failed")]),
        ("trap", {"on_failure": "allow"}, [..., ("allow", "evaluator_processor_execution_failed")]),
        ("", {}, [("reject_malformed", "invalid_action_request")]),
    ],
)
async def test_decisions_follow_the_effective_action(tool, options, expected):
    found = [(event["decision"], event["reason_code"]) for event in events_of(await judged(tool, **options))]
    assert found == [("allow", "action_policy_allowed") if each is ... else each for each in expected]


async def test_audit_mode_records_what_it_withheld():
    _, event = events_of(await judged("drop", {"why": "no"}, mode="audit"))
    withheld = {"effective_action": "pass", "would_be_action": "block", "side_effects_suppressed": True}
    assert event["decision"] == "allow" and event["attributes"].items() >= withheld.items()

    _, event = events_of(await judged("drop", replies=["{}"], mode="audit"))
    assert event["attributes"].items() >= {"skipped": True, "would_be_action": None}.items()


async def test_the_correlation_id_is_the_header_then_the_argument():
    evaluation = await judged("read", {"x-request-id": "wk-talk"})
    assert {event["correlation_id"] for event in events_of(evaluation, header="h")} == {"h"}
    assert events_of(evaluation)[0].items() >= {"request_id": "wk-talk", "conversation_id": "wk-talk"}.items()


async def test_a_listing_made_for_a_call_is_audited_first():
    call, listing = await judged("read"), await judged("wipe")
    call = structs.replace(call, trace=structs.replace(call.trace, listing=listing))
    assert [event["target"] for event in events_of(call)] == ["wipe", "read", "read"]


async def test_no_field_holds_a_secret_and_none_is_unbounded():
    arguments = {"why": f"saw {KEY} and hunter22 " + "x" * 9000, "password": "hunter22", "x-request-id": KEY}
    capturing = Auditor(Redactor([KEY]), capture_payloads=True)
    events = events_of(await judged("drop", arguments), capturing, header=KEY * 500)
    assert KEY not in json.dumps(events) and "hunter22" not in json.dumps(events)
    assert events[1]["explanation"].startswith("saw [REDACTED] and [REDACTED] x")
    assert len(events[1]["explanation"]) == LONGEST_TEXT >= len(events[1]["request_id"])
    assert "/params/arguments/password" in events[1]["redaction"]["redacted_fields"]

    [event, _] = events_of(await judged("read", {"pad": "x" * 20_000}), capturing)
    assert (event["payload"], event["redaction"]["payload_truncated"]) == ("[REDACTED]", True)


def test_administrative_events():
    made = auditor.administrative("evaluator.update", "/api/v1/evaluators", 200, revision=3)
    refused = auditor.administrative("evaluator.update", f"/api/v1/{KEY}", 422)
    assert (made["decision"], made["reason_code"]) == ("allow", "configuration_changed")
    assert (made["policy_revision"], made["correlation_id"]) == ("3", made["event_id"])
    assert (refused["decision"], refused["target"]) == ("error", "/api/v1/[REDACTED]")


EVENTS = [
    {"timestamp": f"2026-01-01T00:00:0{n}Z", "n": n, "decision": "block" if n % 2 else "allow"}
    for n in (5, 4, 3, 2, 1)
]


@pytest.mark.parametrize(
    ("parameters", "expected", "total"),
    [
        ({"unknown": "x", "limit": "0"}, [5, 4, 3, 2, 1], 5),
        ({"decision": "block", "offset": "1", "limit": "1"}, [3], 3),
        ({"actor": "me"}, [], 0),
        ({"from": "2026-01-01T01:00:02+01:00", "to": "2026-01-01t00:00:04z"}, [4, 3, 2], 3),
        ({"from": "2026-01-01T00:00:02.5Z", "to": "2026-01-01T00:00:04.5Z"}, [4, 3], 2),
    ],
)
def test_queries(parameters, expected, total):
    page = AuditQuery.parse(parameters).page(EVENTS)
    assert ([event["n"] for event in page["events"]], page["total"]) == (expected, total)


@pytest.mark.parametrize("key", ["offset", "limit", "from", "to"])
def test_a_bad_query_is_refused(key):
    assert AuditQuery.parse({"limit": "5000"}).limit == 1000
    with pytest.raises(Error, match=f"invalid {key}: -1"):
        AuditQuery.parse({key: "-1"})
