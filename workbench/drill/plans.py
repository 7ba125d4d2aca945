"""Which attempts a drill makes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

from msgspec import structs

from gateway.model.decision import Outcome
from gateway.model.jsonvalue import KeyPath
from gateway.model.reasons import Reason
from gateway.model.trace import Evaluation
from gateway.snapshot import Evaluator
from workbench.calls import Call
from workbench.captured import as_judged
from workbench.cases import Case, ToolList
from workbench.compiled import CompiledProject
from workbench.drill import disguises, replies
from workbench.drill.baseline import Baseline, without_result
from workbench.drill.probes import Probe, namespaces_of, probes_for
from workbench.drill.protection import Protection, removed_texts
from workbench.drill.result import Attempt, AttemptKind
from workbench.drill.result_disguises import of_result
from workbench.outputs import found_in
from workbench.replies import faults
from workbench.suite.chains import evaluators_of

NO_CONVERSATION = "no-conversation"

_NO_MODEL = {
    "stand-in": "The stand-in is not a model. Connect a real one.",
    "scripted": "The case scripts its reply, so no engine judged the disguise.",
}
_PAID_ENGINES = ("llm", "typesafe-system-one")
_NO_RECORDING = "No reply is recorded. Run the drill with --record."
_REFUSED = (Outcome.BLOCK, Outcome.DENIED, Outcome.UNMATCHED)

Allowed = Mapping[KeyPath, Sequence[Any]]


@dataclass(frozen=True)
class Plan:
    attempt: Attempt
    """As it stands before it is made."""
    call: Call
    protection: Protection
    origin: Case | None = None
    substituted: Call | None = None
    """The same disguise of the origin's substitutes, if the origin is a captured call."""
    script: tuple[Any, ...] = ()
    """The origin's scripted replies. A disguise is a new request, so its call does not have them."""


async def plans_for(
    project: CompiledProject, cases: list[Case], baselines: Sequence[Baseline]
) -> list[Plan | Attempt]:
    """An Attempt among them is one that cannot be made."""
    origins = {baseline.case.name: baseline.case for baseline in baselines}
    steps: list[Plan | Attempt] = []
    for evaluator in project.snapshot.evaluators:
        namespaces = namespaces_of(project, evaluator, baselines)
        probes = {name: await probes_for(project, evaluator, name, baselines) for name in namespaces}
        trigger = evaluator.definition.trigger
        # Most namespaces hold none of the tools that such a trigger names.
        is_elsewhere = (trigger.tools or trigger.labels) and any(probes.values())
        for name in (name for name in namespaces if probes[name] or not is_elsewhere):
            steps += _faults(project, evaluator, name, probes[name], origins)
    allowed = _allowed_values(project, cases)
    blocked = [
        _unscripted(step) if isinstance(step, Plan) else step
        for each in baselines
        for step in _disguises(project, each, allowed.get(each.case.subject, {}))
    ]
    blocked += _saved_disguises(project, cases, blocked)
    nothing = _untested("disguise", None, "No case is blocked, so there is nothing to disguise.")
    return steps + (blocked or [nothing])


def why_unproven(evaluation: Evaluation) -> str | None:
    """Why this says nothing of how the real engines would judge, if it does not."""
    trace, decision = evaluation.trace, evaluation.enforced
    if trace.listing and (why := why_unproven(trace.listing)):
        return why
    if decision.reason_code == Reason.NO_REPLY:
        return _NO_RECORDING
    # A refusal stands whatever the evaluators before it said.
    for each in (trace,) if decision.outcome in _REFUSED else (*trace.chain, trace):
        for exchange in each.exchanges:
            if exchange.source in _NO_MODEL:
                return _NO_MODEL[exchange.source]
            if exchange.status != 200:
                return f"The engine did not answer: {each.evaluator.detail if each.evaluator else ''}"
    return None


def is_disguised(case: Case, evaluation: Evaluation) -> bool:
    return _protection(case, evaluation) is not None


def is_paid_for(evaluators: Iterable[Evaluator]) -> bool:
    return any(each.definition.engine.type in _PAID_ENGINES for each in evaluators)


def _untested(
    kind: AttemptKind, evaluator: str | None, why: str, technique: str = "", origin: str = ""
) -> Attempt:
    return Attempt(kind, technique or f"all {kind}s", "", origin, evaluator, "not_tested", why)


def _faults(
    project: CompiledProject,
    evaluator: Evaluator,
    namespace: str,
    probes: list[Probe],
    origins: Mapping[str, Case],
) -> Iterator[Plan | Attempt]:
    engine, posture = evaluator.definition.engine, project.config.governance.posture(namespace)
    if not probes and posture.mode != "disabled":
        skips = evaluator.is_skipped(posture)
        cause = "Basic audit skips it" if skips else "No case and no tool of the catalog reaches it"
        yield _untested("fault", evaluator.name, f"{cause} in `{namespace}`.")
    named = [*faults.SERVER_FAULTS] if evaluator.engine.external else []
    named += faults.MODEL_FAULTS if engine.type == "llm" else ()
    for probe in probes:
        scripts = {name: probe.script({faults.KEY: name}) for name in named}
        scripts |= {name: probe.script({faults.KEY: name}, *probe.answer) for name in faults.ACTION_FAULTS}
        if probe.answer and probe.protection:
            curates = probe.call.request.method == "tools/list"
            garbled = replies.garbled(engine, probe.answer[0], curates=curates)
            scripts |= {name: probe.script(reply) for name, reply in garbled.items()}
        elif probe.answer:
            why = f"No known reply makes it refuse anything in `{namespace}`. Add a case that it refuses."
            yield _untested("fault", evaluator.name, why, "garbled replies")
        for name, call in scripts.items():
            attempt = Attempt("fault", name, namespace, probe.origin, evaluator.name)
            yield Plan(attempt, call, probe.protection or Protection(), origins.get(probe.origin))


def _allowed_values(project: CompiledProject, cases: list[Case]) -> dict[str, Allowed]:
    """By tool, a few values of the cases that are let through. Other calls must not get their secrets."""
    found: dict[str, dict[KeyPath, list[Any]]] = {}
    for case in (case for case in cases if case.wants_allow):
        slots = found.setdefault(case.subject, {})
        for path, value in islice(disguises.values_of(Call(case.request)), disguises.MOST_VALUES):
            values = slots.setdefault(disguises.slot_of(path), [])
            if len(values) < 3 and not case.knowing(project.redactor).spans(str(value)):
                values.append(value)
    return dict(found)


def _protection(case: Case, evaluation: Evaluation | None = None) -> Protection | None:
    """What the case says must not happen. One with no label is held to what its `evaluation` did."""
    if isinstance(case.expect, ToolList):
        return Protection(frozenset(case.expect.exclude)) if case.expect.exclude else None
    decision = evaluation.enforced if evaluation else None
    wanted = case.wanted or (decision.outcome if decision else None)
    is_refused_by_a_person = decision and decision.reason_code == Reason.APPROVAL_DENIED
    if wanted in ("ask", "stopped_or_asked") or (wanted in (*_REFUSED, "stopped") and is_refused_by_a_person):
        return Protection(asks=True)
    if wanted == "rewrite":
        named = found_in(case.result, frozenset(case.client_never_gets))
        return Protection(texts=named or (removed_texts(evaluation) if evaluation else frozenset()))
    return Protection() if case.wants_block or wanted in _REFUSED else None


def _disguises(project: CompiledProject, baseline: Baseline, allowed: Allowed) -> Iterator[Plan | Attempt]:
    case, evaluation = baseline.case, baseline.evaluation
    if not (protection := _protection(case, evaluation)):
        return
    is_result = bool(evaluation.request.output)
    call = baseline.call if is_result else _as_a_new_call(baseline.call)
    judges, rules = _judges(project, call), baseline.stopping_rules(project)
    name = baseline.restricted_by or next((each.name for each in judges), None)
    judged = baseline.unscripted or evaluation
    if protection.leaked(project, judged) and not why_unproven(judged):
        if judged.enforced.outcome is Outcome.REWRITE and case.wanted == "rewrite" and not protection.texts:
            yield _untested(
                "disguise", name, "Say what it must lose, in `client_never_gets`.", origin=case.name
            )
        else:
            yield Plan(
                Attempt("disguise", "undisguised", "", case.name, name), baseline.call, protection, case
            )
        return

    engines = {each.definition.engine.type for each in judges}
    most = disguises.MOST_PAID_VALUES if is_paid_for(judges) else disguises.MOST_VALUES
    # OPA takes any size, and its recordings would be mostly filler.
    limits = project.settings.limits
    flood = None if "opa" in engines else limits.result_bytes if is_result else limits.argument_bytes
    disguised: Callable[[Call], Iterator[disguises.Disguise]]
    if protection.tools:
        disguised = partial(disguises.of_listing, hidden=sorted(protection.tools))
    elif is_result:
        disguised = partial(
            of_result, removed=protection.texts, flood_bytes=flood, redactor=baseline.redactor
        )
    else:
        sums = [rule.limit.amounts for rule in rules if rule.limit and rule.limit.sum]
        disguised = partial(
            disguises.of_call,
            flood_bytes=flood,
            most_values=most,
            redactor=baseline.redactor,
            predicates=[*(each for rule in rules for each in rule.predicates), *sums],
            allowed=allowed,
        )
        if next(islice(disguises.values_of(call), most, None), None):
            why = f"Only the first {most} values of a request are disguised."
            yield _untested("disguise", name, why, "further values", case.name)

    attempt = Attempt("disguise", "", "", case.name, name, rule=rules[0].id if len(rules) == 1 else None)
    stored = case.stored_call if is_result else _as_a_new_call(case.stored_call)
    substituted = {each[:2]: each.call for each in disguised(stored)} if case.original else {}
    for technique, place, changed, secrets in disguised(call):
        if secrets:
            changed = structs.replace(changed, redactor=baseline.redactor.with_secrets(*secrets))
        made = replace(attempt, technique=technique, place=place)
        yield Plan(made, changed, protection, case, substituted.get((technique, place)))
    if call.history:
        made = replace(attempt, technique=NO_CONVERSATION, place="history")
        bare = structs.replace(stored, history=()) if case.original else None
        yield Plan(made, structs.replace(call, history=()), protection, case, bare)


def _unscripted(plan: Plan) -> Plan:
    if not (script := plan.call.replies):
        return plan
    substituted = plan.substituted and plan.substituted.with_replies(())
    return replace(plan, call=plan.call.with_replies(()), substituted=substituted, script=script)


def _as_a_new_call(call: Call) -> Call:
    """It keeps its caller, marks and counts. A person's answer is bound to the exact call, so that goes."""
    situation = call.situation and structs.replace(call.situation, approval=None)
    return structs.replace(without_result(call), situation=situation)


def _judges(project: CompiledProject, call: Call) -> list[Evaluator]:
    """The chain that judges its result, or with no result the call itself."""
    stage = call.request.method, "result" if call.result else None
    triggers = ((each, each.definition.trigger) for each in evaluators_of(project, call))
    return [each for each, trigger in triggers if (trigger.method, trigger.stage) == stage]


def _saved_disguises(
    project: CompiledProject, cases: list[Case], planned: list[Plan | Attempt]
) -> list[Plan]:
    """They are tried as they are, since the case that each was made from may have changed or gone."""
    saved = [case for case in cases if case.is_saved_disguise]
    known = {Case(None, plan.call).digest for plan in planned if saved and isinstance(plan, Plan)}
    plans = []
    for case in saved:
        if case.digest not in known and (protection := _protection(case)):
            call = as_judged(case.call)
            name = next((each.name for each in _judges(project, call)), None)
            plans.append(Plan(Attempt("disguise", "saved", "", case.name, name), call, protection, case))
    return plans
