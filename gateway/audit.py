"""Audit events in Wanaku's shape, derived from evaluations, and the query that finds them again.

An event copies named fields only, so nothing that is added to a trace reaches the trail unseen.
Storing and numbering events is the state layer's job.
"""

import random
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from gateway.model import jsontext
from gateway.model.errors import Error
from gateway.model.reasons import Reason
from gateway.model.request import CONVERSATION_ARGUMENT, TARGET_TYPES
from gateway.model.trace import Evaluation, EvaluatorRecord, PolicyRecord
from gateway.redaction import REDACTED, Redactor

SCHEMA_VERSION = "1.0"
FILTERS = (
    "category",
    "namespace",
    "actor",
    "operation",
    "target",
    "decision",
    "reason_code",
    "correlation_id",
)
DEFAULT_PAGE = 100
LARGEST_PAGE = 1000
LONGEST_TEXT = 2048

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
_DECISIONS = {"block": "block", "warn": "warn", "reject_malformed": "reject_malformed"}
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
        """One event for each step that had a say, policy first. `message` is the JSON-RPC request."""
        request, trace = evaluation.request, evaluation.trace
        events = self.decisions(trace.listing, message, header_id) if trace.listing else []
        if not (trace.policy or trace.evaluator):
            return events

        shared: Event = {
            "protocol": "mcp",
            "operation": self._clean(request.method),
            "namespace": self._clean(request.namespace),
        }
        if target := request.target:
            shared["target_type"] = TARGET_TYPES[request.method]
            is_uri = request.method == "resources/read"  # It may carry what the conversation gave away.
            shared["target"] = (
                _cut(self._redactor.knowing_from(evaluation).text(target)) if is_uri else self._clean(target)
            )
        named = request.arguments.get(CONVERSATION_ARGUMENT)
        named = named if isinstance(named, str) else None
        if conversation := trace.conversation_id or named:
            shared["conversation_id"] = self._clean(conversation)
        if self._capture_payloads:
            shared |= self._payload(message, self._redactor.knowing_from(evaluation))
        request_id = self._request_id(header_id or named or message.get("id"))

        if trace.policy:
            event = _event("decision", request_id, shared, trace.policy_revision)
            events.append(_add_policy(event, trace.policy, trace.mode))
        if trace.evaluator:
            event = _event("decision", request_id, shared, trace.evaluator_revision)
            events.append(_add_evaluator(event, trace.evaluator, evaluation))
            if detail := trace.evaluator.detail:
                event["explanation"] = _cut(self._redactor.knowing_from(evaluation).text(detail))
        if self._capture_payloads and evaluation.read_clock:
            for event in events:
                event["attributes"]["clock_ms"] = trace.time
        return events

    def administrative(
        self,
        operation: str,
        path: str,
        status: int,
        *,
        target_type: str = "evaluator_configuration",
        header_id: str | None = None,
        revision: int | None = None,
    ) -> Event:
        """A change that was asked of the management API, and the HTTP status of its answer."""
        changed = status < 400
        fields: Event = {
            "protocol": "http",
            "operation": operation,
            "target_type": target_type,
            "target": self._clean(path),
            "decision": "allow" if changed else "error",
            "reason_code": "configuration_changed" if changed else "configuration_change_failed",
            "explanation": "The change was made." if changed else "The change was refused.",
            "response_status": status,
            "attributes": {},
        }
        return _event("administrative", self._request_id(header_id), fields, revision)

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


def _cut(text: str) -> str:
    return text if len(text) <= LONGEST_TEXT else text[: LONGEST_TEXT - 1] + "…"


@lru_cache(maxsize=1)
def _timestamp(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))


def _event(category: str, request_id: str | None, fields: Event, revision: int | None) -> Event:
    # Longer than Wanaku's eight characters, so that the ids of busy replicas do not collide.
    event_id = "wk-" + random.randbytes(8).hex()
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


def _add_policy(event: Event, policy: PolicyRecord, mode: str) -> Event:
    attributes: Event = {"enforcement_mode": mode}
    if policy.result == "invalid_policy":
        decision = "error"
    elif policy.result == "invalid_request":
        decision = "reject_malformed"
    else:
        decision = "block" if policy.rejected or policy.result == "explicit_deny" else "allow"
        attributes["policy_decision"] = policy.result
    attributes["enforcement_action"] = "reject" if policy.rejected else "continue"
    if policy.matched_rules:
        attributes["matched_rule_ids"] = list(policy.matched_rules)
        attributes["deny_rule_ids"] = list(policy.deny_rules)
        attributes["deny_reason_codes"] = list(policy.deny_reason_codes)
    event["decision"] = decision
    event["reason_code"] = str(policy.reason_code)
    event["explanation"] = _POLICY_EXPLANATIONS[policy.result]
    event["filter"] = "wanaku_action_policy"
    event["attributes"] = attributes
    return event


def _add_evaluator(event: Event, record: EvaluatorRecord, evaluation: Evaluation) -> Event:
    trace = evaluation.trace
    effective = (record.action or "pass") if trace.mode == "enforce" else "pass"
    withheld = record.action not in (None, effective)
    attributes = {
        "effective_action": effective,
        "would_be_action": record.action,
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


@dataclass(frozen=True, slots=True)
class AuditQuery:
    equal: Mapping[str, str] = field(default_factory=dict)
    earliest: str = ""
    """Inclusive and in the form of an event's timestamp, as is `latest`, so that text order is time order."""
    latest: str = "9999-12-31T23:59:59Z"
    offset: int = 0
    limit: int = DEFAULT_PAGE

    @classmethod
    def parse(cls, parameters: Mapping[str, str]) -> "AuditQuery":
        """From a URL's query. Unknown parameters are ignored."""
        bounds = {
            name: _time(key, parameters[key])
            for name, key in (("earliest", "from"), ("latest", "to"))
            if key in parameters
        }
        return cls(
            {key: parameters[key] for key in FILTERS if key in parameters},
            offset=_number(parameters, "offset"),
            limit=min(_number(parameters, "limit") or DEFAULT_PAGE, LARGEST_PAGE),
            **bounds,
        )

    def matches(self, event: Event) -> bool:
        return self.earliest <= event["timestamp"] <= self.latest and all(
            event.get(key) == value for key, value in self.equal.items()
        )

    def page(self, newest_first: Iterable[Event]) -> dict[str, Any]:
        found = list(filter(self.matches, newest_first))
        events = found[self.offset : self.offset + self.limit]
        return {"events": events, "offset": self.offset, "limit": self.limit, "total": len(found)}


def _number(parameters: Mapping[str, str], key: str) -> int:
    text = parameters.get(key, "0")
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise Error(f"invalid {key}: {text[:80]}")
    return int(text)


def _time(key: str, text: str) -> str:
    """Refuses a bad time: an empty page would read as "nothing happened"."""
    try:
        moment = datetime.fromisoformat(text.upper())
        moment = moment.astimezone(UTC) if moment.tzinfo else moment
        if key == "from" and moment.microsecond:
            moment += timedelta(seconds=1)
    except (ValueError, OverflowError):
        raise Error(f"invalid {key}: {text[:80]}") from None
    return moment.replace(tzinfo=None).isoformat(timespec="seconds") + "Z"
