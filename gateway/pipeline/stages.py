"""One request on its way through the stages, under one candidate. Each stage writes in the trace."""

from collections.abc import Awaitable, Callable
from time import time_ns

from msgspec import Struct, field, structs

from gateway.config.policy import Rule
from gateway.engines.base import offered_tools
from gateway.model.decision import Decision, Outcome
from gateway.model.effects import NO_EFFECTS, Effects
from gateway.model.reasons import BLOCKED, NOT_FOUND, Failure, Reason
from gateway.model.request import TARGET_TYPES, Request
from gateway.model.trace import Evaluation, EvaluatorRecord, Step, Trace
from gateway.model.world import Candidate, Match, World
from gateway.pipeline import advice
from gateway.pipeline.candidates import Under
from gateway.pipeline.chain import run_chain
from gateway.pipeline.judging import Judgement, Ports, failed, not_done
from gateway.pipeline.pins import held
from gateway.pipeline.results import judge_output
from gateway.pipeline.targets import Selection, select
from gateway.policy.causes import why_denied, why_not_allowed
from gateway.policy.effects import excess, proposed_by
from gateway.policy.reads import COMPLETION, governed_by_rules
from gateway.policy.request_validation import any_unreadable
from gateway.policy.rules import hides_tool, holds_for, spells_out
from gateway.policy.ruling import Ruling, invalid_policy, invalid_request, over_limit, rule_on
from gateway.snapshot import Evaluator, Snapshot


class Shared(Struct):
    """What is the same under every candidate."""

    request: Request
    snapshot: Snapshot
    world: World
    match: Match
    make_list: Callable[[Request], Awaitable[Evaluation]] | None = None
    time: int = field(default_factory=lambda: time_ns() // 1_000_000)
    listing: Evaluation | None = None


class Stages:
    __slots__ = ("posture", "request", "selection", "shared", "snapshot", "trace", "world")

    def __init__(self, shared: Shared, candidate: Candidate) -> None:
        request, snapshot = self.request, self.snapshot = shared.request, shared.snapshot
        posture = self.posture = snapshot.governance.posture(request.namespace)
        self.shared = shared
        self.trace = Trace(
            posture.mode,
            posture.audit_level,
            posture.disabled_reason,
            snapshot.policy_revision,
            snapshot.evaluator_revision,
            shared.time if request.time is None else request.time,
            candidate.id,
            tuple(shared.match.conversations),
            target=snapshot.target,
        )
        self.world = Under(shared.world, shared.match, candidate, request, self.trace)
        self.selection = select(request, snapshot, self.world.catalog)
        if (entry := self.selection.entry) and entry.renamed_from:
            # Predicates, engines and actions get the name that the server will get.
            self.request = structs.replace(request, params=entry.addressed(request.params))
            self.world.catalog = self.world.catalog.under_own_name(entry)

    async def evaluate(self, ports: Ports) -> Evaluation:
        """What enforce mode does with the request, short of asking a person."""
        decision, effects = await self._run(ports)
        return Evaluation(self.shared.request, decision, decision, effects, self.trace, self.world.chat())

    async def _run(self, ports: Ports) -> Judgement:
        request, posture, trace = self.request, self.posture, self.trace
        if posture.mode == "disabled":
            trace.evaluator = EvaluatorRecord("not_evaluated", Reason.DISABLED)
            trace.steps.append(
                Step("trigger", "skipped", f"governance is disabled: {posture.disabled_reason}")
            )
            return Judgement(Decision(Outcome.PASS, Reason.DISABLED))

        if request.output:
            return await judge_output(request, self.snapshot, self.world, ports)
        if refusal := self.pins():
            return Judgement(refusal)
        try:
            refusal, ruled = self.policy()
        except Failure as failure:
            return Judgement(not_done(failure, "policy", trace))
        if refusal and trace.policy and trace.policy.rejected:
            return Judgement(refusal)

        entry = self.selection.entry
        if entry and request.method == "tools/call" and self.shared.world.is_disabled(entry):
            return Judgement(refusal or self.disabled_tool())

        listed = NO_EFFECTS
        if request.method == "tools/call" and (curator := self.curator()):
            uncurated, listed = await self.curation(curator)
            if uncurated:
                return Judgement(refusal or uncurated, listed)

        if chain := self.selection.chain:
            decision, effects = await run_chain(chain, request, posture, self.world, ports)
        else:
            decision, effects = self.no_evaluator(), NO_EFFECTS
        if request.method == "tools/list" and decision.proceeds:
            decision = self.without_forbidden(decision, effects)
        # Audit mode gets here after a refusal by the policy, so that the evaluator's view is recorded too.
        if refusal or not (decision.proceeds or decision.reason_code is Reason.EXTERNAL_SKIPPED):
            return Judgement(refusal or decision, listed)
        if ruled is not NO_EFFECTS:
            effects = ruled.joined(effects)
        if listed is not NO_EFFECTS:
            effects = structs.replace(
                effects, curation=listed.curation, copies=listed.copies + effects.copies
            )
        if (effects.question or effects.counts) and (paid := self.paid_round()):
            effects = structs.replace(effects, question=None, counts=(), uses=paid)
        return Judgement(decision, effects)

    def pins(self) -> Decision | None:
        return held(self.shared.request, self.selection.entry, self.trace)

    def disabled_tool(self) -> Decision:
        """The call cannot run, so it must not earn a mark, spend a limit or trouble a person."""
        name, reason = self.shared.request.target or "", Reason.TOOL_DISABLED
        self.trace.evaluator = EvaluatorRecord(
            "evaluated", reason, action="block", detail="the tool is disabled"
        )
        self.trace.steps.append(Step("trigger", "refused", "an operator has disabled the tool"))
        return Decision(Outcome.BLOCK, reason, NOT_FOUND, f"tool not found: {name[:300]}")

    def policy(self) -> tuple[Decision | None, Effects]:
        """Raises Failure if something that a rule reads is lost or out of reach."""
        request, effects = self.request, NO_EFFECTS
        if not (governed := governed_by_rules(request)):
            return None, effects
        if cause := any_unreadable(governed):
            ruling = invalid_request(cause)
        elif self.snapshot.policy_invalid:
            ruling = invalid_policy(self.posture)
        else:
            for each in governed:
                selection = (
                    self.selection if each is request else select(each, self.snapshot, self.world.catalog)
                )
                matched = self.matching(each, selection)
                if request.method == COMPLETION and not any(rule.effect == "deny" for rule in matched):
                    return None, effects  # Half a URI cannot be held to the allow rules.
                if (ruling := rule_on(self.snapshot.policy, matched, self.posture)).refusal:
                    self.trace.notes += why_denied(matched, each, selection.entry)
                    if ruling.record.result == "no_match":
                        self.trace.notes += why_not_allowed(
                            selection.rules, each, selection.entry, self.world.user_words
                        )
                        self.trace.notes.append(
                            advice.allow_rule(self.shared.request if each is request else each)
                        )
                    break
                if each is request and self.snapshot.has_effects:
                    effects = proposed_by(matched, request, selection.entry)
                    ruling = self.within_limits(matched, effects, ruling)
        self.trace.policy = ruling.record
        self.trace.steps.append(ruling.step)
        return ruling.refusal, effects

    def matching(self, request: Request, selection: Selection) -> list[Rule]:
        entry, words, marks = selection.entry, self.world.user_words, self.world.marks
        matched = [rule for rule in selection.rules if holds_for(rule, request, entry, words, marks)]
        denies = [rule for rule in matched if rule.effect == "deny"]
        if denies and not (
            request is self.request and any(spells_out(rule, request, entry) for rule in denies)
        ):
            self.trace.notes.append(advice.DENIED_BY_MEANING)
        return matched

    def within_limits(self, matched: list[Rule], effects: Effects, ruling: Ruling) -> Ruling:
        for count in effects.counts if effects.counts and not self.paid_round() else ():
            spent = self.shared.world.spent(count, self.shared.match)
            self.trace.spent[count.rule] = spent.amount
            if cause := excess(count, spent):
                return over_limit(
                    next(rule for rule in matched if rule.id == count.rule), cause, ruling, self.posture
                )
        return ruling

    def paid_round(self) -> str | None:
        return self.shared.world.paid_round(self.shared.request, self.shared.match)

    def curator(self) -> Evaluator | None:
        """The first evaluator of this caller's `tools/list`."""
        if not self.snapshot.curator(self.request.namespace):
            return None
        return next(iter(self.snapshot.chain_for(self._list_request())), None)

    def _list_request(self) -> Request:
        return Request("tools/list", {}, self.request.namespace, self.trace.time, self.request.caller)

    def without_forbidden(self, decision: Decision, effects: Effects) -> Decision:
        """A tool that the caller may never call is not listed."""
        policy, request = self.snapshot.policy, self.request
        if not policy or policy.loads_in_wanaku:
            return decision
        copies = (copy for copy in effects.copies if copy.namespace == request.namespace)
        tools = {tool.name: tool for tool in (*self.world.catalog.listed("tool", request.namespace), *copies)}
        names = tuple(tools) if decision.tools is None else decision.tools
        enforcing = self.posture.model_copy(update={"mode": "enforce"})
        kept = tuple(
            name
            for name in names
            if name not in tools or not hides_tool(policy, enforcing, request, tools[name])
        )
        if kept == names:
            return decision
        self.trace.steps.append(
            Step("policy", "ok", f"{len(names) - len(kept)} left out that the caller may never call")
        )
        return structs.replace(decision, outcome=Outcome.FILTER, tools=kept)

    async def curation(self, curator: Evaluator) -> tuple[Decision | None, Effects]:
        """Only a tool in the namespace's latest list can be called. With no list yet, one is made first."""
        request, world, trace = self.shared.request, self.shared.world, self.trace
        try:
            curation, effects = world.curation(request.namespace), NO_EFFECTS
        except Failure as failure:
            trace.evaluator = EvaluatorRecord("error", failure.reason, curator.name)
            decision = failed(failure, "curation", self.posture, trace.evaluator, trace)
            return None if decision.proceeds else decision, NO_EFFECTS
        if curation is None:
            shared = self.shared
            assert shared.make_list
            listing = shared.listing = shared.listing or await shared.make_list(self._list_request())
            trace.listing, curation, effects = listing, listing.effects.curation, listing.effects
            if not listing.enforced.proceeds:
                trace.evaluator, last = listing.trace.evaluator, listing.trace.steps[-1]
                summary = f"{curator.name} made no list to call from: {last.summary}"
                trace.steps.append(Step("curation", last.status, summary, listing.trace.ms))
                return listing.enforced, effects
        is_listed = curation is None or curation.tools is None or request.target in curation.tools
        if is_listed and not world.is_hidden(request, trace.candidates):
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

    def shadow(self, effects: Effects, trace: Trace) -> Effects:
        """What audit mode keeps: enforce mode's marks, counts and list, and the tools that clients need."""
        namespace, catalog = self.request.namespace, self.world.catalog
        if self.request.method != "tools/list" or not self.selection.chain:
            listed = trace.listing.effects if trace.listing else NO_EFFECTS
            return Effects(listed.curation, listed.copies, effects.marks, effects.counts, uses=effects.uses)
        if any(tool.copied_from is None for tool in catalog.entries("tool", namespace)):
            return Effects(
                effects.curation, tuple(each for each in effects.copies if each.namespace == namespace)
            )
        # Its only tools are those that the curator copies, and audit mode must withhold none of them.
        return Effects(
            effects.curation, tuple(tool.copy_to(namespace) for tool in offered_tools(catalog, namespace))
        )

    def no_evaluator(self) -> Decision:
        method, posture, trace = self.request.method, self.posture, self.trace
        if method not in TARGET_TYPES:
            trace.steps.append(Step("trigger", "skipped", f"no trigger matches, and {method} needs none"))
            return Decision(Outcome.PASS)
        if reason := self.snapshot.invalid:
            trace.evaluator = EvaluatorRecord("error", reason, action="block")
            trace.steps.append(Step("trigger", "failed", "the gateway started without valid evaluators"))
            return Decision(Outcome.FAILED, reason, BLOCKED, f"evaluator: {reason.short}")
        allows, key = (
            posture.allows_unjudged,
            "evaluator_no_match" if posture.evaluator_no_match else "no_match",
        )
        trace.evaluator = EvaluatorRecord("no_match", Reason.NO_MATCH, action="pass" if allows else "block")
        summary = f"no trigger matches, and {key} is {'allow' if allows else 'deny'}"
        trace.steps.append(Step("trigger", "ok" if allows else "refused", summary))
        if allows:
            return Decision(Outcome.PASS, Reason.NO_MATCH)
        trace.notes.append(advice.trigger(self.request))
        return Decision(Outcome.UNMATCHED, Reason.NO_MATCH, BLOCKED, "evaluator: no_match")
