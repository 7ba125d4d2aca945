"""The action policy's verdict on a governed request."""

from functools import lru_cache
from typing import NamedTuple

from gateway.config.policy import ActionPolicy, Rule
from gateway.config.posture import Posture
from gateway.model.decision import Decision, Outcome
from gateway.model.reasons import DENIED, Reason
from gateway.model.trace import PolicyRecord, Step


class Ruling(NamedTuple):
    record: PolicyRecord
    step: Step
    refusal: Decision | None = None
    """What enforce mode answers, if the request goes no further there."""


def invalid_request(cause: str) -> Ruling:
    """Refused in audit mode too: nothing could be recorded about it."""
    return Ruling(
        PolicyRecord("invalid_request", Reason.INVALID_REQUEST, rejected=True),
        Step("policy", "refused", cause),
        Decision(Outcome.MALFORMED, Reason.INVALID_REQUEST, DENIED, "The action request is invalid."),
    )


def invalid_policy(posture: Posture) -> Ruling:
    denies = posture.on_failure == "deny"
    refusal = Decision(Outcome.FAILED, Reason.POLICY_INVALID, DENIED, "The action policy is unavailable.")
    return Ruling(
        PolicyRecord("invalid_policy", Reason.POLICY_INVALID, denies and posture.mode == "enforce"),
        Step("policy", "failed", f"the policy is invalid, and on_failure is {posture.on_failure}"),
        refusal if denies else None,
    )


def over_limit(rule: Rule, excess: str, ruling: Ruling, posture: Posture) -> Ruling:
    code = rule.reason_code or Reason.LIMIT_REACHED
    return Ruling(
        PolicyRecord(
            "explicit_deny", code, posture.mode == "enforce", ruling.record.matched_rules, (rule.id,), (code,)
        ),
        Step("policy", "refused", f"denied by rule {rule.id}. {excess}"),
        Decision(Outcome.DENIED, code, DENIED, f"{rule.message} {excess}" if rule.message else excess),
    )


def rule_on(policy: ActionPolicy | None, matched: list[Rule], posture: Posture) -> Ruling:
    enforcing = posture.mode == "enforce"
    if not matched:
        return _unmatched(
            "no rule matches" if policy else "there is no policy", (), posture.no_match, enforcing
        )
    ids = tuple(rule.id for rule in matched)
    if denying := [rule for rule in matched if rule.effect == "deny"]:
        codes = tuple(rule.reason_code or Reason.POLICY_DENIED for rule in denying)
        message = denying[0].message or "The requested action is not allowed."
        return Ruling(
            PolicyRecord(
                "explicit_deny", codes[0], enforcing, ids, tuple(rule.id for rule in denying), codes
            ),
            Step("policy", "refused", f"denied by rule {denying[0].id}"),
            Decision(Outcome.DENIED, codes[0], DENIED, message),
        )
    if permitting := [rule for rule in matched if rule.permits]:
        said = "allowed" if permitting[0].effect == "allow" else "left to a person"
        return Ruling(
            PolicyRecord("explicit_allow", Reason.POLICY_ALLOWED, False, ids),
            Step(
                "policy",
                "ok",
                f"{said} by rule {permitting[0].id}",
            ),
        )
    return _unmatched("no rule permits it", ids, posture.no_match, enforcing)


@lru_cache(maxsize=256)
def _unmatched(cause: str, ids: tuple[str, ...], no_match: str, enforcing: bool) -> Ruling:
    denies, summary = no_match == "deny", f"{cause}, and no_match is {no_match}"
    message = "No governance policy permits this action."
    return Ruling(
        PolicyRecord("no_match", Reason.POLICY_NO_MATCH, denies and enforcing, ids),
        Step("policy", "refused" if denies else "ok", summary),
        Decision(Outcome.UNMATCHED, Reason.POLICY_NO_MATCH, DENIED, message) if denies else None,
    )
