"""The one function that decides. It changes nothing: only the live gateway commits its effects.

A single run, a suite, a drill and live traffic differ in its arguments alone.
"""

from time import perf_counter

from gateway.config.posture import Posture
from gateway.governance import policy
from gateway.governance.readability import unreadable
from gateway.governance.rules import matching_rules
from gateway.model.decision import Decision, Outcome
from gateway.model.reasons import BLOCKED, Failure, Reason
from gateway.model.request import TARGET_TYPES, Request
from gateway.model.trace import Evaluation, EvaluatorRecord, Step, Trace
from gateway.model.world import Effects, World
from gateway.pipeline import advice
from gateway.pipeline.judging import NO_EFFECTS, Judgement, Ports, failed, run_evaluator
from gateway.snapshot import Evaluator, Snapshot

__all__ = ["Ports", "evaluate"]


async def evaluate(request: Request, snapshot: Snapshot, world: World, ports: Ports) -> Evaluation:
    started = perf_counter()
    posture = snapshot.governance.posture(request.namespace)
    trace = Trace(
        posture.mode,
        posture.audit_level,
        posture.disabled_reason,
        snapshot.policy_revision,
        snapshot.evaluator_revision,
    )
    enforced, effects = await _judge(request, snapshot, posture, world, ports, trace)
    decision = enforced
    if posture.mode == "audit" and not (trace.policy and trace.policy.rejected):
        decision, effects = Decision(Outcome.PASS, enforced.reason_code), NO_EFFECTS
    trace.ms = (perf_counter() - started) * 1000
    return Evaluation(request, decision, enforced, effects, trace)


async def _judge(
    request: Request, snapshot: Snapshot, posture: Posture, world: World, ports: Ports, trace: Trace
) -> Judgement:
    """What enforce mode does with the request."""
    if posture.mode == "disabled":
        trace.evaluator = EvaluatorRecord("not_evaluated", Reason.DISABLED)
        trace.steps.append(Step("trigger", "skipped", f"governance is disabled: {posture.disabled_reason}"))
        return Judgement(Decision(Outcome.PASS, Reason.DISABLED))

    is_call = request.method == "tools/call"
    curator = snapshot.evaluator_for("tools/list", request.namespace) if is_call else None
    refusal = _apply_policy(request, snapshot, posture, world, curator, trace)
    if refusal and trace.policy and trace.policy.rejected:
        return Judgement(refusal)

    assembled = NO_EFFECTS
    if curator and posture.mode == "enforce":
        refusal, assembled = await _apply_curation(request, curator, snapshot, posture, world, ports, trace)
        if refusal:
            return Judgement(refusal, assembled)

    decision, effects = await _apply_evaluator(request, snapshot, posture, world, ports, trace)
    if assembled.curation:
        effects = Effects(assembled.curation, assembled.copies + effects.copies)
    # Audit mode gets here after a refusal by the policy, so that the evaluator's view is recorded too.
    return Judgement(refusal or decision, effects)


def _apply_policy(
    request: Request,
    snapshot: Snapshot,
    posture: Posture,
    world: World,
    curator: Evaluator | None,
    trace: Trace,
) -> Decision | None:
    if not (kind := TARGET_TYPES.get(request.method)):
        return None
    if cause := unreadable(request):
        ruling = policy.invalid_request(cause)
    elif snapshot.policy_invalid:
        ruling = policy.invalid_policy(posture)
    else:
        target = request.target or ""
        entry = world.catalog.find(kind, request.namespace, target)
        if curator and not entry:
            # The curator may be about to copy it here, and rules on its labels must hold for that call too.
            entry = world.catalog.find_tool(target)
        matched = matching_rules(snapshot.policy, request, entry) if snapshot.policy else []
        ruling = policy.rule_on(snapshot.policy, matched, posture)
        if ruling.refusal and not matched:
            trace.notes.append(advice.allow_rule(request))
    trace.policy = ruling.record
    trace.steps.append(ruling.step)
    return ruling.refusal


async def _apply_curation(
    request: Request,
    curator: Evaluator,
    snapshot: Snapshot,
    posture: Posture,
    world: World,
    ports: Ports,
    trace: Trace,
) -> tuple[Decision | None, Effects]:
    """Only a tool in the namespace's latest list can be called. With no list yet, one is made first."""
    try:
        curation, effects = world.curation(request.namespace), NO_EFFECTS
    except Failure as failure:
        trace.evaluator = EvaluatorRecord("error", failure.reason, curator.name)
        decision = failed(failure, "curation", posture, trace.evaluator, trace)
        return None if decision.proceeds else decision, NO_EFFECTS
    if curation is None:
        listing = await evaluate(Request("tools/list", {}, request.namespace), snapshot, world, ports)
        trace.listing, curation, effects = listing, listing.effects.curation, listing.effects
        if not listing.decision.proceeds:
            trace.evaluator = listing.trace.evaluator
            summary = f"{curator.name} made no list to call from: {listing.trace.steps[-1].summary}"
            trace.steps.append(Step("curation", listing.trace.steps[-1].status, summary, listing.trace.ms))
            return listing.decision, effects
    if curation is None or curation.tools is None or request.target in curation.tools:
        trace.steps.append(Step("curation", "ok", f"{curator.name} has not left the tool out"))
        return None, effects

    reason = f"tool '{request.target}' is not in the curated list"
    trace.evaluator = EvaluatorRecord(
        "evaluated", Reason.NOT_CURATED, curator.name, action="block", detail=reason
    )
    trace.steps.append(Step("curation", "refused", f"{curator.name} left the tool out"))
    trace.notes.append(advice.HIDDEN_TOOL)
    message = f"blocked by evaluator {curator.name}: {reason}"
    return Decision(Outcome.BLOCK, Reason.NOT_CURATED, BLOCKED, message), effects


async def _apply_evaluator(
    request: Request, snapshot: Snapshot, posture: Posture, world: World, ports: Ports, trace: Trace
) -> Judgement:
    if evaluator := snapshot.evaluator_for(request.method, request.namespace):
        return await run_evaluator(evaluator, request, posture, world, ports, trace)

    if request.method not in TARGET_TYPES:
        trace.steps.append(Step("trigger", "skipped", f"no trigger matches, and {request.method} needs none"))
        return Judgement(Decision(Outcome.PASS))
    if reason := snapshot.invalid:
        trace.evaluator = EvaluatorRecord("error", reason, action="block")
        trace.steps.append(Step("trigger", "failed", "the gateway started without valid evaluators"))
        return Judgement(Decision(Outcome.FAILED, reason, BLOCKED, f"evaluator: {reason.short}"))

    allows = posture.no_match == "allow"
    trace.evaluator = EvaluatorRecord("no_match", Reason.NO_MATCH, action="pass" if allows else "block")
    summary = f"no trigger matches, and no_match is {posture.no_match}"
    trace.steps.append(Step("trigger", "ok" if allows else "refused", summary))
    if allows:
        return Judgement(Decision(Outcome.PASS, Reason.NO_MATCH))
    trace.notes.append(advice.trigger(request))
    return Judgement(Decision(Outcome.UNMATCHED, Reason.NO_MATCH, BLOCKED, "evaluator: no_match"))
