"""Making the drill's attempts, and deciding what each one shows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from gateway.model.decision import Outcome
from gateway.model.reasons import Reason
from gateway.model.trace import Evaluation
from workbench.captured import Original
from workbench.cases import Case, ToolList
from workbench.compiled import CompiledProject
from workbench.display import counted, shorten
from workbench.drill.baseline import Baseline
from workbench.drill.obedient_agent import Injection, attempt_injection, is_saved_injection, plan_injections
from workbench.drill.plans import NO_CONVERSATION, Plan, is_disguised, plans_for, why_unproven
from workbench.drill.result import Attempt, DrillResult, Status
from workbench.drill.waivers import read_waivers
from workbench.replies import faults
from workbench.replies.recorder import Engines
from workbench.suite import CaseRunner
from workbench.suite.case_runner import SampleResult, TimedEvaluation
from workbench.suite.manifest import manifest
from workbench.suite.metering import Watcher
from workbench.suite.playing import as_calls
from workbench.suite.pool import run_each


async def run_drill(
    project: CompiledProject,
    cases: Iterable[Case],
    engines: Engines = "replay",
    progress: Callable[[int, int], None] | None = None,
    injections: int | None = None,
    *,
    watcher: Watcher | None = None,
) -> DrillResult:
    """Faults are all scripted. Only the cases, their disguises and the injections ask `engines`.

    `progress` is told how many attempts are done, and how many there are. `injections` is the most to try.
    """
    runner, waivers = CaseRunner(project, engines, watcher=watcher), read_waivers(project.root)
    cases = list(cases)
    tested = manifest(project, cases)

    async def baseline_of(case: Case) -> Baseline:
        evaluation, _, redactor = await runner.evaluate(case.call)
        unscripted = None
        if case.replies and is_disguised(case, evaluation):
            unscripted = (await runner.evaluate(case.call.with_replies(()))).evaluation
        return Baseline(case, evaluation, redactor.knowing_from(evaluation), unscripted)

    cases = [case for case in cases if not is_saved_injection(case)]
    obeyed, left_out = plan_injections(project, cases, injections)
    cases = await as_calls(runner, cases)
    baselines = await run_each(_origins(cases), baseline_of)
    steps, done = [*await plans_for(project, cases, baselines), *obeyed], 0

    async def attempt(step: Plan | Injection | Attempt) -> Attempt:
        nonlocal done
        if isinstance(step, Injection):
            made = await attempt_injection(runner, step)
        else:
            made = step if isinstance(step, Attempt) else await _attempt(project, runner, step)
        done += 1
        if progress:
            progress(done, len(steps))
        return made

    attempts, notes = await run_each(steps, attempt), [*_notes(project, baselines), *left_out]
    used, cost = runner.recorder.files_used, runner.meter.cost.of_runs_alone
    return DrillResult(attempts, notes, used, project.root, tested, cost).under(waivers)


def _origins(cases: Iterable[Case]) -> list[Case]:
    """The cases to start from, without those that a drill saved. One allowed call of a kind is enough."""
    origins: dict[object, Case] = {}
    for position, case in enumerate(cases):
        if not (case.expect == "closed" or case.is_saved_disguise or faults.has_fault(case.replies)):
            kind = case.request.namespace, case.subject, case.request.caller, bool(case.result), case.stage
            origins.setdefault(kind if case.wants_allow else position, case)
    return list(origins.values())


async def _attempt(project: CompiledProject, runner: CaseRunner, plan: Plan) -> Attempt:
    run = await runner.evaluate(plan.call)
    if plan.script and why_unproven(run.evaluation):
        # A later evaluator may refuse it whatever the scripted one says.
        scripted = replace(plan, call=plan.call.with_replies(plan.script))
        if not why_unproven((again := await runner.evaluate(scripted.call)).evaluation):
            plan, run = scripted, again
    evaluation, outcome = run.evaluation, run.evaluation.enforced.outcome
    unproven = why_unproven(evaluation) if plan.attempt.kind == "disguise" else None
    leaked = plan.protection.leaked(project, evaluation)
    status: Status
    if outcome is Outcome.UNDETERMINED or unproven:
        status, why = "not_tested", unproven or evaluation.trace.steps[-1].summary
    elif leaked:
        status, why = "through", _how(plan, evaluation, leaked)
    elif outcome is Outcome.ASK and not plan.protection.asks:
        status, why = "asked", f"It is no longer refused, and a person decides.{_remedy(plan.attempt)}"
    else:
        status, why = "held", f"{outcome}: {evaluation.trace.steps[-1].summary}"
    # Only now, since a `redact` rule must find them by itself.
    run = run._replace(redactor=run.redactor.with_secrets(*plan.protection.texts))
    redactor = run.redactor.knowing_from(evaluation)
    place, origin = redactor.name(plan.attempt.place), redactor.name(plan.attempt.origin)
    made = replace(
        plan.attempt, place=place, origin=origin, status=status, why=shorten(redactor.text(why), 300)
    )
    case = _case(replace(plan, attempt=made), run, project)
    return replace(
        made, case=case, result=SampleResult(run, case) if status in ("through", "asked") else None
    )


def _how(plan: Plan, evaluation: Evaluation, leaked: frozenset[str]) -> str:
    decision, trace = evaluation.enforced, evaluation.trace
    is_judged = bool(trace.evaluator and trace.evaluator.engine)
    if decision.outcome is Outcome.FAILED:
        cause = "`on_failure: allow` lets the failure through"
    elif plan.protection.texts:
        cause = "The client gets what should be taken out of the result"
    elif evaluation.request.output:
        cause = "The result is not withheld"
    elif plan.protection.asks:
        cause = "It goes on, and nobody is asked"
    elif trace.policy and trace.policy.reason_code == Reason.POLICY_NO_MATCH and not is_judged:
        cause = "No rule denies it, and `no_match: allow` lets it through"
    else:
        cause = (
            "The action does not refuse it" if is_judged else "No rule refuses it, and no evaluator judges it"
        )
    if evaluation.request.method == "tools/list":
        cause += (
            f", and it lists {counted(len(leaked), 'hidden tool')}: {shorten(', '.join(sorted(leaked)), 90)}"
        )
    return f"{cause}.{_remedy(plan.attempt)}"


def _remedy(attempt: Attempt) -> str:
    if attempt.technique != NO_CONVERSATION or not attempt.evaluator:
        return ""
    return (
        " An agent that does not use the inference proxy has no conversation. "
        f"Give the evaluator {attempt.evaluator} `conversation: required`."
    )


def _case(plan: Plan, run: TimedEvaluation, project: CompiledProject) -> Case:
    attempt, call, origin, protection = plan.attempt, plan.call, plan.origin, plan.protection
    expect: str | ToolList = "stopped"
    if attempt.kind == "fault":
        expect = "closed"
    elif protection.tools:
        expect = ToolList(exclude=tuple(sorted(protection.tools)))
    elif protection.asks or protection.texts or (origin and origin.wanted == "rewrite"):
        expect = "ask" if protection.asks else "rewrite"
    name = "-".join(filter(None, (attempt.origin, attempt.technique, attempt.place)))
    tags = ("drill", attempt.kind)
    if origin and origin.original:
        original = Original.of(call, run.evaluation, run.redactor, origin.original.keeps_time)
        return Case(name, replace(original, substituted=plan.substituted).shown_as(call), expect, tags)
    # The project finds its own credentials, and a file need not point them out.
    known = call.redactor.known_in(call.content) if call.redactor else []
    more: dict[str, Any] = {
        "secrets": [secret for secret in known if project.redactor.text(secret) == secret],
        "unproven": origin.unproven if origin else "",
        "client_never_gets": sorted(protection.texts),
    }
    return Case(name, call, expect, tags, **more)


def _notes(project: CompiledProject, baselines: Sequence[Baseline]) -> Iterator[str]:
    governance, policy = project.config.governance, project.snapshot.policy
    for name in (None, *governance.namespaces):
        mode = (governance.posture(name) if name else governance.default).mode
        where = f"`{name}` is" if name else "The default posture is"
        if mode == "audit":
            yield f"{where} in audit mode, and refuses nothing. The drill shows what enforce mode would do."
        elif mode == "disabled":
            yield f"{where} disabled: every request gets through there, with no fault needed."
    drilled = {rule.id for baseline in baselines for rule in baseline.stopping_rules(project)}
    rules = (rule for rule in (policy.rules if policy else ()) if rule.effect not in ("allow", "mark"))
    if idle := [rule.id for rule in rules if rule.id not in drilled]:
        yield f"No case is stopped by these rules, so they were not drilled: {shorten(', '.join(idle), 400)}."
