"""The stages of what a server sends back: rules, and then the evaluators with `stage: result`."""

import logging
from collections.abc import Sequence
from typing import Any

from msgspec import structs

from gateway.config.policy import Rule
from gateway.config.redaction import Redaction
from gateway.engines.base import size_of
from gateway.engines.schema import ResultSchema
from gateway.long_steps import is_large, on_thread_if
from gateway.model import jsontext, output_text
from gateway.model.catalog import Catalog, Entry
from gateway.model.decision import Decision, Outcome
from gateway.model.effects import Effects
from gateway.model.jsonvalue import members
from gateway.model.reasons import DENIED, Failure, Reason
from gateway.model.request import SERVER_MESSAGE, TARGET_TYPES, Output, Request
from gateway.model.trace import PolicyRecord, Step
from gateway.pipeline.candidates import Under
from gateway.pipeline.chain import run_chain
from gateway.pipeline.judging import Judgement, Ports, not_done
from gateway.pipeline.targets import Selection, select
from gateway.pipeline.withholding import withheld
from gateway.policy.causes import why_denied
from gateway.policy.effects import proposed_by
from gateway.policy.outputs import with_output
from gateway.policy.reads import COMPLETION, governed_by_rules
from gateway.policy.rules import holds_for
from gateway.redaction import Redactor
from gateway.redaction.outputs import MOST_SECRETS, Redacted, TooManySecrets, is_plainly_clean, redacted
from gateway.snapshot import Snapshot

MOST_BYTES = 8 * 1024 * 1024
MOST_VALUES = 200_000
"""These two bound the time that rules take over one output."""
_CREDENTIALS = Redaction()
_METHODS = {kind: method for method, kind in TARGET_TYPES.items()}
_log = logging.getLogger(__name__)


def result_gate(request: Request, snapshot: Snapshot, catalog: Catalog) -> Selection | None:
    """For a request with an output, whichever that is. None if nothing selects it."""
    if not snapshot.judges_results:
        return None
    gate = select(request, snapshot, catalog)
    if others := [select(each, snapshot, catalog) for each in _stands_for(request, catalog)]:
        rules = {rule.id: rule for each in (gate, *others) for rule in each.rules}
        names = {evaluator.name for each in (gate, *others) for evaluator in each.chain}
        chain = [evaluator for evaluator in snapshot.evaluators if evaluator.name in names]
        gate = gate._replace(rules=[rules[id] for id in sorted(rules)], chain=chain)
    return gate if gate.rules or gate.chain else None


def leaves_alone(request: Request, snapshot: Snapshot, catalog: Catalog, redactor: Redactor) -> bool:
    """Whether only plain `redact` rules select the output, and `evaluate` would surely pass it."""
    gate = result_gate(request, snapshot, catalog)
    return bool(
        gate
        and request.output
        and not gate.chain
        and all(
            rule.effect == "redact" and not (rule.redact or rule.selectors.marks or rule.predicates)
            for rule in gate.rules
        )
        and is_plainly_clean(request.output, redactor)
    )


def _stands_for(request: Request, catalog: Catalog) -> Sequence[Request]:
    """A completion tells of its prompt or resource. What belongs to no request may tell of anything."""
    if request.method == COMPLETION:
        prompt = {"name": members(request.params, "ref").get("name")}
        return governed_by_rules(request) or [structs.replace(request, method="prompts/get", params=prompt)]
    if request.method != SERVER_MESSAGE:
        return ()
    return [
        structs.replace(
            request,
            method=_METHODS[entry.kind],
            params={"uri" if entry.kind == "resource" else "name": entry.key},
        )
        for kind in ("tool", "prompt", "resource")
        for entry in catalog.entries(kind, request.namespace)
        if entry.forward == request.params.get("forward")
    ]


async def judge_output(request: Request, snapshot: Snapshot, world: Under, ports: Ports) -> Judgement:
    """A withheld output still marks: the call did run, and a mark can only restrict."""
    trace, output = world.trace, request.output
    assert output
    if not (gate := result_gate(request, snapshot, world.catalog)):
        trace.steps.append(Step("trigger", "skipped", "no rule or trigger selects this result"))
        return Judgement(Decision(Outcome.PASS))
    posture = snapshot.governance.posture(request.namespace)
    effects = proposed_by(gate.rules, request, None)  # If it cannot be read, every mark holds.
    is_long = is_large(output.value)
    try:
        texts, seen = await on_thread_if(is_long, _read, request, gate)
        matched = [
            rule for rule in gate.rules if holds_for(rule, seen, gate.entry, world.user_words, world.marks)
        ]
        effects = proposed_by(matched, request, None)
        left = await on_thread_if(is_long, _redaction, matched, output, ports.redactor)
        trace.redacted, trace.removed = left.value if left.removed else None, left.removed
        decision = _ruling(matched, left, posture.mode == "enforce", world)
        if not decision.proceeds:
            trace.notes += why_denied(matched, seen, gate.entry)
        # Audit mode goes on after a deny, so that the evaluators' view is recorded too.
        has_text = bool(texts) or output.kind != "progress"  # No model is paid to read a bare count.
        if gate.chain and has_text and (decision.proceeds or posture.mode == "audit"):
            rest = structs.replace(request, output=Output(output.kind, left.value))
            later, more = await run_chain(gate.chain, rest, posture, world, ports)
            if decision.proceeds:
                decision, effects = _after(decision, later), effects.joined(Effects(marks=more.marks))
        if decision.rewritten is not None and gate.entry:
            await on_thread_if(is_long, _check_schema, output.value, decision.rewritten, gate.entry)
    except Failure as failure:
        decision = not_done(failure, "policy", trace)
    return Judgement(decision if decision.proceeds else withheld(decision, output, trace), effects)


def _read(request: Request, gate: Selection) -> tuple[list[str], Request]:
    """The output's texts, and the request as the rules see it. Raises Failure if the output is too large."""
    output, values = request.output, 0
    assert output
    waiting: list[Any] = [output.value]
    while waiting:
        if (values := values + len(holder := waiting.pop())) > MOST_VALUES:
            raise Failure(Reason.RESULT_TOO_LARGE, f"the result has more than {MOST_VALUES:,} JSON values")
        inner = holder.values() if isinstance(holder, dict) else holder
        waiting += [each for each in inner if isinstance(each, dict | list)]
    texts = output_text.texts(output)
    if (size := size_of(texts)) > MOST_BYTES:
        detail = f"the result's text is {size:,} bytes, and at most {MOST_BYTES:,} are judged"
        raise Failure(Reason.RESULT_TOO_LARGE, detail)
    if any(rule.predicates for rule in gate.rules):
        request = structs.replace(request, params=with_output(request.params, output, texts))
    return texts, request


def _redaction(matched: list[Rule], output: Output, redactor: Redactor | None) -> Redacted:
    """Raises Failure."""
    if not (terms := [rule.redact or _CREDENTIALS for rule in matched if rule.effect == "redact"]):
        return Redacted(output.value)
    patterns = [finder.spans for each in terms for finder in each.finders]
    try:
        return redacted(output, patterns, any(each.credentials for each in terms), redactor)
    except TooManySecrets:
        detail = f"more than {MOST_SECRETS:,} places in it look like secrets"
    except Exception as error:
        _log.exception("A redact rule broke unexpectedly")
        detail = f"an unexpected {type(error).__name__}; the log has its traceback"
    raise Failure(Reason.REDACTION_FAILED, detail)


def _ruling(matched: list[Rule], left: Redacted, enforcing: bool, world: Under) -> Decision:
    trace, ids = world.trace, tuple(rule.id for rule in matched)
    if denying := [rule for rule in matched if rule.effect == "deny"]:
        codes = tuple(rule.reason_code or Reason.POLICY_DENIED for rule in denying)
        trace.policy = PolicyRecord(
            "explicit_deny", codes[0], enforcing, ids, tuple(rule.id for rule in denying), codes
        )
        trace.steps.append(Step("policy", "refused", f"withheld by rule {denying[0].id}"))
        return Decision(Outcome.DENIED, codes[0], DENIED, denying[0].message)
    reason = Reason.REDACTED if left.removed else Reason.POLICY_ALLOWED
    if matched:
        trace.policy = PolicyRecord("explicit_allow", reason, False, ids)
    if not left.removed:
        trace.steps.append(Step("policy", "ok", "no rule withholds or changes it"))
        return Decision(Outcome.PASS)
    by = ", ".join(rule.id for rule in matched if rule.effect == "redact")
    trace.steps.append(Step("policy", "ok", f"{len(left.removed)} redacted by rule {by}"))
    return Decision(Outcome.REWRITE, reason, rewritten=left.value)


def _after(ruled: Decision, later: Decision) -> Decision:
    if not later.proceeds or later.rewritten is not None or ruled.rewritten is None:
        return later
    return structs.replace(ruled, warnings=later.warnings, metadata=later.metadata)


def _check_schema(old: dict[str, Any], new: dict[str, Any], tool: Entry) -> None:
    """A client would throw such a result away, and let the model think that the call had failed."""
    before, after = old.get("structuredContent"), new.get("structuredContent")
    if before is after or old.get("isError") or not (declared := members(tool.definition, "outputSchema")):
        return
    try:
        schema = ResultSchema(declared)
    except ValueError:
        return
    if (
        not new.get("isError")
        and schema.error(jsontext.dumps(after))
        and not schema.error(jsontext.dumps(before))
    ):
        raise Failure(
            Reason.REDACTION_FAILED, "once changed, structuredContent does not fit the outputSchema"
        )
