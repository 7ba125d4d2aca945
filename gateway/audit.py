"""Audit events in Wanaku's shape, derived from evaluations.

An event copies named fields only, so nothing that is added to a trace reaches the trail unseen.
Storing and numbering events is the state layer's job.
"""

import random
import time
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from gateway.model import jsontext
from gateway.model.definitions import Change
from gateway.model.reasons import DENIED, Reason
from gateway.model.request import CONVERSATION_ARGUMENT, SERVER_MESSAGE, TARGET_TYPES, Request
from gateway.model.trace import ApprovalRecord, Evaluation, EvaluatorRecord, PolicyRecord, Trace
from gateway.redaction import REDACTED, Redactor

SCHEMA_VERSION = "1.0"
LONGEST_TEXT = 2048
LONGEST_DIFF = 16_384
MOST_DEFINITION_EVENTS = 200

Event = dict[str, Any]

_POLICY_EXPLANATIONS = {
    "explicit_allow": "An allow rule matched.",
    "explicit_deny": "A deny rule matched.",
    "no_match": "No rule matched.",
    "invalid_policy": "The action policy is invalid.",
    "invalid_request": "The action policy could not read the request.",
}
_EVALUATOR_EXPLANATIONS = {
    "evaluated": "The evaluator ran.",
    "no_match": "No evaluator's trigger matched.",
    "error": "The evaluator could not decide.",
    "not_evaluated": "The evaluator was skipped.",
}
_DECISIONS = {"block": "block", "withhold": "block", "warn": "warn", "reject_malformed": "reject_malformed"}
_REFUSALS = ("block", "reject_malformed", "withhold")
_POLICY, _MARKS = "wanaku_action_policy", "workbench_marks"
_APPROVALS = {
    "pending": ("ask", "A person must approve it"),
    "approved": ("pass", "A person has approved it"),
    "denied": ("block", "A person has refused it"),
}
_MADE = ("allow", "configuration_changed", "The change was made.")
_REFUSED = ("error", "configuration_change_failed", "The change was refused.")
_UNFINISHED = (
    "error",
    "configuration_change_unfinished",
    "The change was begun, and its outcome was not recorded. It may have been made.",
)
_NO_PAYLOAD: Event = {
    "redaction": {"redacted_fields": [], "payload_captured": False, "payload_truncated": False}
}


class Auditor:
    def __init__(
        self, redactor: Redactor, capture_payloads: bool = False, payload_max_bytes: int = 16384
    ) -> None:
        self._redactor = redactor
        self._capture_payloads = capture_payloads
        self._payload_max_bytes = payload_max_bytes
        self._clean_name = lru_cache(maxsize=1024)(redactor.text)

    def decisions(
        self, evaluation: Evaluation, message: Mapping[str, Any], header_id: str | None = None
    ) -> list[Event]:
        """For the policy, each evaluator, an approval and marks. `message` is the JSON-RPC request."""
        request, trace = evaluation.request, evaluation.trace
        events = self.decisions(trace.listing, message, header_id) if trace.listing else []
        if not (trace.policy or trace.evaluator):
            return events
        knowing: list[Redactor] = []

        def clean(text: str) -> str:
            """Learning a conversation's secrets takes a while, and most calls have no text that needs it."""
            if not knowing:
                knowing.append(self._redactor.for_reasons_of(evaluation))
            return knowing[0].text(text)

        shared: Event = {
            "protocol": "mcp",
            "operation": self._clean(request.method),
            "namespace": self._clean(request.namespace),
        }
        if target := request.target:
            shared["target_type"] = TARGET_TYPES[request.method]
            is_uri = request.method == "resources/read"  # It may carry what the conversation gave away.
            shared["target"] = _cut(clean(target)) if is_uri else self._clean(target)
        elif request.method == SERVER_MESSAGE:
            shared |= {"target_type": "forward", "target": self._clean(str(request.params.get("forward")))}
        if request.caller.name:
            shared["actor"] = self._clean(request.caller.name)
        if trace.conversation_id:
            shared["conversation_id"] = self._clean(trace.conversation_id)
        if self._capture_payloads:
            shared |= self._payload(message, self._redactor.knowing_from(evaluation))
        request_id = self._request_id(request_id_of(request, message, header_id))

        first = len(events)
        if trace.policy:
            event = _event("decision", request_id, shared, trace.policy_revision)
            events.append(_add_policy(event, trace.policy, evaluation))
        # A call that got no list to be called from has its curator's record, and is refused by it too.
        for link in (*trace.chain, trace):
            if record := link.evaluator:
                event = _event("decision", request_id, shared, trace.evaluator_revision)
                events.append(_add_evaluator(event, record, link, evaluation))
                if record.detail:
                    event["explanation"] = _cut(clean(record.detail))
        if trace.approval:
            event = _event("decision", request_id, shared, trace.policy_revision)
            events.append(_add_approval(event, trace.approval, trace.mode))
            event["explanation"] = _cut(clean(event["explanation"]))
        if evaluation.effects.marks and (marks := evaluation.marks_added):
            event = _event("decision", request_id, shared, trace.policy_revision)
            events.append(_add_marks(event, list(map(self._clean, marks)), evaluation))
        if about := self._circumstances(evaluation):
            for event in events[first:]:
                event["attributes"] |= about
        if self._capture_payloads and evaluation.read_clock:
            for event in events:
                event["attributes"]["clock_ms"] = trace.time
        return events

    def _circumstances(self, evaluation: Evaluation) -> Event:
        """The attributes that all of a request's events have."""
        trace, about = evaluation.trace, dict[str, Any]()
        if trace.candidates and trace.candidates != (trace.conversation_id,):
            about["candidates"] = list(map(self._clean, trace.candidates))
        if output := evaluation.request.output:
            about |= {"stage": "result", "output_kind": output.kind}
        if trace.marks:
            about["marks"] = list(map(self._clean, trace.marks))
        if trace.spent:
            about["spent"] = dict(trace.spent)
        if trace.approval:
            about["approval"] = trace.approval.status
        return about

    def administrative(
        self,
        operation: str,
        path: str,
        status: int | None,
        *,
        target_type: str = "evaluator_configuration",
        header_id: str | None = None,
        revision: int | None = None,
        attributes: Mapping[str, Any] | None = None,
    ) -> Event:
        """A change that was asked of the management API, and the HTTP status of its answer, if it has one."""
        decision, reason, explanation = _UNFINISHED if status is None else _MADE if status < 400 else _REFUSED
        fields: Event = {
            "protocol": "http",
            "operation": operation,
            "target_type": target_type,
            "target": self._clean(path),
            "decision": decision,
            "reason_code": reason,
            "explanation": explanation,
            "attributes": dict(attributes or {}),
        }
        if approver := fields["attributes"].get("approver"):
            fields["actor"] = self._clean(approver)
        if status is not None:
            fields["response_status"] = status
        return _event("administrative", self._request_id(header_id), fields, revision)

    def definitions(self, changes: Sequence[Change], is_held: Callable[[Change], bool]) -> list[Event]:
        """For what one server has changed at once."""
        events = []
        for change in changes[:MOST_DEFINITION_EVENTS]:
            held, diff = is_held(change), self._redactor.text(change.diff)
            fields: Event = {
                "protocol": "mcp",
                "operation": "definition.change",
                "namespace": change.namespace,
                "target_type": change.subject.kind,
                "target": self._clean(change.subject.name or change.forward),
                "decision": "warn",
                "reason_code": f"definition_{change.what}",
                "explanation": self._clean(change.summary) + (" It is held." if held else ""),
                "attributes": {
                    "forward": change.forward,
                    "change_id": change.id,
                    "held": held,
                    "diff": _cut(diff, LONGEST_DIFF),
                    "diff_truncated": len(diff) > LONGEST_DIFF,
                },
            }
            events.append(_event("administrative", None, fields, None))
        if others := changes[MOST_DEFINITION_EVENTS:]:
            events[-1]["explanation"] += f" {len(others):,} more changes have no event of their own."
            events[-1]["attributes"]["others"] = _cut(
                self._redactor.text("\n".join(each.summary for each in others)), 16 * LONGEST_DIFF
            )
        return events

    def _clean(self, text: str) -> str:
        """For text that the caller chose. Names recur, so short ones are remembered."""
        return self._clean_name(text) if len(text) <= 256 else _cut(self._redactor.text(text))

    def _request_id(self, given: Any) -> str | None:
        if given is None:
            return None
        return str(given) if isinstance(given, int) else self._clean(str(given))

    def _payload(self, message: Mapping[str, Any], redactor: Redactor) -> Event:
        payload, places = redactor.scan(message)
        too_large = len(jsontext.encode(payload)) > self._payload_max_bytes
        return {
            "payload": REDACTED if too_large else payload,
            "redaction": {
                "redacted_fields": [] if too_large else places,
                "payload_captured": True,
                "payload_truncated": too_large,
            },
        }


def request_id_of(request: Request, message: Mapping[str, Any], header_id: str | None) -> str | int | None:
    """Unredacted: the header, else the argument that names a conversation, else the JSON-RPC id."""
    named = request.arguments.get(CONVERSATION_ARGUMENT)
    return header_id or (named if isinstance(named, str) else None) or message.get("id")


def deciding(events: Sequence[Event], evaluation: Evaluation) -> Event:
    """The event of the step that decided. In audit mode the evaluator runs after a deny too."""
    last = events[-2] if events[-1]["filter"] == _MARKS else events[-1]
    for event in events if evaluation.trace.policy else ():
        if event["filter"] == _POLICY and (action := event["attributes"].get("would_be_action")):
            return event if action in _REFUSALS or not is_remarkable(last) else last
    return last


def is_remarkable(event: Event) -> bool:
    """Whether it tells of more than a plain pass, or would if the mode were enforce."""
    attributes = event.get("attributes", {})
    return (
        event.get("decision") != "allow"
        or attributes.get("would_be_action") in (*_REFUSALS, "warn", "rewrite")
        or "approval" in attributes
        or attributes.get("failure") is True
    )


def _cut(text: str, longest: int = LONGEST_TEXT) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


@lru_cache(maxsize=1)
def _timestamp(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))


def _event(category: str, request_id: str | None, fields: Event, revision: int | None) -> Event:
    # Longer than Wanaku's eight characters, so that the ids of busy replicas do not collide.
    event_id = f"wk-{random.getrandbits(64):016x}"
    event = {
        "schema_version": SCHEMA_VERSION,
        "event_id": event_id,
        "sequence": 0,
        "timestamp": _timestamp(int(time.time())),
        "category": category,
        "correlation_id": request_id or event_id,
        "stream_id": request_id or event_id,
        "coverage_complete": True,
        "dropped_events": 0,
        **_NO_PAYLOAD,
        **fields,
    }
    if request_id:
        event["request_id"] = request_id
    if revision is not None:
        event["policy_revision"] = str(revision)
    return event


def _add_policy(event: Event, policy: PolicyRecord, evaluation: Evaluation) -> Event:
    attributes: Event = {"enforcement_mode": evaluation.trace.mode}
    if policy.result == "invalid_policy":
        decision = "error"
    elif policy.result == "invalid_request":
        decision = "reject_malformed"
    else:
        decision = "block" if policy.rejected or policy.result == "explicit_deny" else "allow"
        attributes["policy_decision"] = policy.result
    attributes["enforcement_action"] = "reject" if policy.rejected else "continue"
    trace, output = evaluation.trace, evaluation.request.output
    if policy.rejected or (evaluation.enforced.code == DENIED and not trace.approval):
        refusal = "reject_malformed" if decision == "reject_malformed" else "block"
        attributes["would_be_action"] = "withhold" if output else refusal
    elif trace.removed:
        attributes["would_be_action"] = "rewrite"
    if trace.removed:
        attributes["redactions"] = len(trace.removed)
    if policy.matched_rules:
        attributes["matched_rule_ids"] = list(policy.matched_rules)
        attributes["deny_rule_ids"] = list(policy.deny_rules)
        attributes["deny_reason_codes"] = list(policy.deny_reason_codes)
    event["decision"] = decision
    event["reason_code"] = str(policy.reason_code)
    event["explanation"] = _POLICY_EXPLANATIONS[policy.result]
    if policy.matched_rules and (output or evaluation.effects.question or trace.spent or trace.approval):
        # The fixed sentences would tell of an allow or a deny, where a limit or a question had the say.
        event["explanation"] = _sentence(next(it.summary for it in trace.steps if it.stage == "policy"))
    event["filter"] = _POLICY
    event["attributes"] = attributes
    return event


def _sentence(summary: str) -> str:
    return _cut(f"{summary[:1].upper()}{summary[1:].removesuffix('.')}.")


def _add_approval(event: Event, record: ApprovalRecord, mode: str) -> Event:
    """A call that waits has not been forwarded, so Wanaku's word for it is `block`."""
    action, said = _APPROVALS[record.status]
    effective = action if mode == "enforce" else "pass"
    attributes = {"effective_action": effective, "would_be_action": action, "enforcement_mode": mode}
    event |= {
        "decision": "allow" if effective == "pass" else "block",
        "reason_code": f"approval_{record.status}",
        "explanation": f"{said}: {'; '.join(record.reasons)}",
        "filter": "workbench_approval",
        "attributes": attributes | ({"approval_id": record.id} if record.id else {}),
    }
    return event


def _add_marks(event: Event, marks: list[str], evaluation: Evaluation) -> Event:
    trace = evaluation.trace
    attributes: Event = {"marks_added": marks, "enforcement_mode": trace.mode}
    if trace.policy and trace.policy.matched_rules:
        attributes["matched_rule_ids"] = list(trace.policy.matched_rules)
    said = "is marked" if trace.mode == "enforce" else "would be marked"
    event |= {
        "decision": "allow",
        "reason_code": "marks_added",
        "explanation": _cut(f"The conversation {said}: {', '.join(marks)}."),
        "filter": _MARKS,
        "attributes": attributes,
    }
    return event


def _add_evaluator(event: Event, record: EvaluatorRecord, trace: Trace, evaluation: Evaluation) -> Event:
    """`trace` is the evaluator's own part."""
    action = "withhold" if evaluation.request.output and record.action in _REFUSALS else record.action
    effective = (action or "pass") if trace.mode == "enforce" else "pass"
    withheld = action not in (None, effective)
    attributes = {
        "effective_action": effective,
        "would_be_action": action,
        "enforcement_mode": trace.mode,
        "audit_level": trace.audit_level,
        "evaluation_status": record.status,
        "skipped": record.status == "not_evaluated",
        "failure": record.status == "error",
        "no_match": record.reason_code is Reason.NO_MATCH,
        "side_effects_suppressed": withheld
        or bool(trace.action and trace.action.copies and not evaluation.effects.copies),
    }
    if record.engine:
        attributes["engine"] = record.engine
    if record.decision_path:
        attributes["decision_path"] = record.decision_path
    if trace.disabled_reason:
        attributes["disabled_reason"] = trace.disabled_reason
    if trace.action:
        attributes["component_sha256"] = trace.action.component
    if trace.exchanges and trace.exchanges[-1].source == "stand-in":
        attributes["stand_in_model"] = True
    if record.name:
        event["evaluator"] = record.name
    event["decision"] = _DECISIONS.get(effective, "allow")
    event["reason_code"] = str(record.reason_code)
    event["explanation"] = _EVALUATOR_EXPLANATIONS[record.status]
    event["filter"] = "wanaku_evaluator"
    event["duration_ms"] = round(record.ms)
    event["attributes"] = attributes
    return event
