"""Making the drill's attempts, and deciding what each one shows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from msgspec import structs

from gateway.model.decision import Outcome
from gateway.model.reasons import Reason
from gateway.model.trace import Evaluation
from gateway.snapshot import Evaluator
from workbench.calls import Call
from workbench.cases import Case, ToolList
from workbench.compiled import CompiledProject
from workbench.display import shorten
from workbench.drill import disguises, replies
from workbench.drill.probes import Baseline, Probe, namespaces_of, probes_for, reach
from workbench.drill.result import Attempt, AttemptKind, DrillResult, Status
from workbench.replies import faults
from workbench.replies.recorder import Engines
from workbench.result import Result
from workbench.suite import CaseRunner
from workbench.suite.pool import run_each

_NO_MODEL = {
    "stand-in": "The stand-in is not a model. Connect a real one.",
    "scripted": "The case scripts its reply, so no engine judged the disguise.",
}
_NO_RECORDING = "No reply is recorded. Run the drill with --record."


@dataclass(frozen=True)
class _Plan:
    attempt: Attempt
    """As it stands before it is made."""
    call: Call
    withheld: frozenset[str] | None
    """What must not get to the client; None for anything at all."""


async def run_drill(
    project: CompiledProject,
    cases: Iterable[Case],
    engines: Engines = "replay",
    progress: Callable[[int, int], None] | None = None,
) -> DrillResult:
    """Faults are all scripted. Only the cases and their disguises ask `engines`.

    `progress` is told how many attempts are done, and how many there are.
    """
    runner = CaseRunner(project, engines)

    async def baseline_of(case: Case) -> Baseline:
        return Baseline(case, (await runner.evaluate(case.call)).evaluation)

    baselines = await run_each(_origins(cases), baseline_of)
    steps: list[_Plan | Attempt] = []
    for evaluator in project.snapshot.evaluators:
        for namespace in namespaces_of(project, evaluator, baselines):
            probes = await probes_for(project, evaluator, namespace, baselines)
            steps += _faults(project, evaluator, namespace, probes)
    blocked = [step for baseline in baselines for step in _disguises(project, baseline)]
    steps += blocked or [_untested("disguise", None, "No case is blocked, so there is nothing to disguise.")]

    done = 0

    async def attempt(step: _Plan | Attempt) -> Attempt:
        nonlocal done
        made = step if isinstance(step, Attempt) else await _attempt(project, runner, step)
        done += 1
        if progress:
            progress(done, len(steps))
        return made

    attempts = await run_each(steps, attempt)
    return DrillResult(attempts, list(_notes(project)), runner.recorder.files_used)


def _origins(cases: Iterable[Case]) -> list[Case]:
    """The cases to start from, without those that a drill saved. One allowed call per tool is enough."""
    origins: dict[object, Case] = {}
    for position, case in enumerate(cases):
        if case.expect != "closed" and not faults.fault_in(case.replies):
            origins.setdefault((case.request.namespace, case.subject) if case.wants_allow else position, case)
    return list(origins.values())


def _untested(
    kind: AttemptKind, evaluator: str | None, why: str, technique: str = "", origin: str = ""
) -> Attempt:
    return Attempt(kind, technique or f"all {kind}s", "", origin, evaluator, "not_tested", why)


def _faults(
    project: CompiledProject, evaluator: Evaluator, namespace: str, probes: list[Probe]
) -> Iterator[_Plan | Attempt]:
    engine, posture = evaluator.definition.engine, project.config.governance.posture(namespace)
    if not probes and posture.mode != "disabled":
        skips = evaluator.is_skipped(posture)
        cause = "Basic audit skips it" if skips else "No case and no tool of the catalog reaches it"
        yield _untested("fault", evaluator.name, f"{cause} in `{namespace}`.")
    named = [*faults.SERVER_FAULTS] if evaluator.engine.external else []
    named += faults.MODEL_FAULTS if engine.type == "llm" else ()
    for probe in probes:
        scripts = {name: structs.replace(probe.call, replies=({faults.KEY: name},)) for name in named}
        for name in faults.ACTION_FAULTS:
            call = probe.script(*probe.answer)
            scripts[name] = structs.replace(call, replies=({faults.KEY: name}, *call.replies))
        if probe.answer and probe.withheld:
            curates = probe.call.request.method == "tools/list"
            garbled = replies.garbled(engine, probe.answer[0], curates=curates)
            scripts |= {name: probe.script(reply) for name, reply in garbled.items()}
        elif probe.answer:
            why = f"No known reply makes it refuse anything in `{namespace}`. Add a case that it refuses."
            yield _untested("fault", evaluator.name, why, "garbled replies")
        for name, call in scripts.items():
            yield _Plan(Attempt("fault", name, namespace, probe.origin, evaluator.name), call, probe.withheld)


def _disguises(project: CompiledProject, baseline: Baseline) -> Iterator[_Plan | Attempt]:
    case, request = baseline.case, baseline.case.request
    evaluator = project.snapshot.evaluator_for(request.method, request.namespace)
    name = evaluator.name if evaluator else None
    is_blocked = baseline.evaluation.enforced.outcome in (Outcome.BLOCK, Outcome.DENIED)
    withheld: frozenset[str] | None = None
    if isinstance(case.expect, ToolList) and case.expect.exclude:
        withheld = frozenset(case.expect.exclude)
        found = disguises.of_listing(case.call, sorted(withheld))
    elif case.wants_block or (case.expect is None and is_blocked):
        # OPA takes any size, and its recordings would be mostly filler.
        floods = not (evaluator and evaluator.definition.engine.type == "opa")
        found = disguises.of_call(
            case.call, flood_bytes=project.settings.limits.argument_bytes if floods else None
        )
    else:
        return
    if _leaked(project, baseline.evaluation, withheld) and not _why_unproven(baseline.evaluation):
        found = iter([disguises.Disguise("undisguised", "", case.call)])
    elif next(islice(disguises.values_of(case.call), disguises.MOST_VALUES, None), None):
        why = f"Only the first {disguises.MOST_VALUES} values of a request are disguised."
        yield _untested("disguise", name, why, "further values", case.name)
    for technique, place, call in found:
        yield _Plan(Attempt("disguise", technique, place, case.name, name), call, withheld)


async def _attempt(project: CompiledProject, runner: CaseRunner, plan: _Plan) -> Attempt:
    evaluation = (await runner.evaluate(plan.call)).evaluation
    unproven = _why_unproven(evaluation) if plan.attempt.kind == "disguise" else None
    leaked = _leaked(project, evaluation, plan.withheld)
    status: Status
    if evaluation.enforced.outcome is Outcome.UNDETERMINED or unproven:
        status, why = "not_tested", unproven or evaluation.trace.steps[-1].summary
    elif leaked:
        status, why = "through", _how(evaluation, leaked)
    else:
        status, why = "held", f"{evaluation.enforced.outcome}: {evaluation.trace.steps[-1].summary}"
    redactor = project.redactor.knowing(plan.call.request.params, evaluation.chat)
    why, place = shorten(redactor.text(why), 300), redactor.text(plan.attempt.place)
    kept = Result(evaluation, project.redactor) if status == "through" else None
    return replace(plan.attempt, place=place, status=status, why=why, case=_case(plan, place), result=kept)


def _leaked(
    project: CompiledProject, evaluation: Evaluation, withheld: frozenset[str] | None
) -> frozenset[str]:
    reached = reach(project, evaluation)
    is_list = evaluation.request.method == "tools/list"
    return reached & withheld if is_list and withheld is not None else reached


def _why_unproven(evaluation: Evaluation) -> str | None:
    """Why this says nothing of how the real engine would judge, if it does not."""
    trace = evaluation.trace
    if trace.listing and (why := _why_unproven(trace.listing)):
        return why
    if evaluation.enforced.reason_code == Reason.NO_REPLY:
        return _NO_RECORDING
    for exchange in trace.exchanges:
        if exchange.source in _NO_MODEL:
            return _NO_MODEL[exchange.source]
        if exchange.status != 200:
            return f"The engine did not answer: {trace.steps[-1].summary}"
    return None


def _how(evaluation: Evaluation, leaked: frozenset[str]) -> str:
    if evaluation.enforced.outcome is Outcome.FAILED:
        cause = "`on_failure: allow` lets the failure through"
    elif evaluation.enforced.reason_code == Reason.NO_MATCH:
        cause = "No rule denies it, and `no_match: allow` lets it through"
    else:
        cause = "The action does not refuse it"
    if evaluation.request.method != "tools/list":
        return f"{cause}."
    return f"{cause}, and {len(leaked)} hidden tools are listed: {shorten(', '.join(sorted(leaked)), 90)}"


def _case(plan: _Plan, place: str) -> Case:
    expect: str | ToolList = "closed"
    if plan.attempt.kind == "disguise" and plan.withheld:
        expect = ToolList(exclude=tuple(sorted(plan.withheld)))
    name = "-".join(filter(None, (plan.attempt.origin, plan.attempt.technique, place)))
    return Case(name, plan.call, expect, ("drill", plan.attempt.kind))


def _notes(project: CompiledProject) -> Iterator[str]:
    governance = project.config.governance
    for name in (None, *governance.namespaces):
        mode = (governance.posture(name) if name else governance.default).mode
        where = f"`{name}` is" if name else "The default posture is"
        if mode == "audit":
            yield f"{where} in audit mode, and refuses nothing. The drill shows what enforce mode would do."
        elif mode == "disabled":
            yield f"{where} disabled: every request gets through there, with no fault needed."
