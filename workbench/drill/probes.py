"""Requests to try faults on. A fault proves something only on a request that should be refused."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, product
from typing import Any

from msgspec import structs

from gateway.engines.base import offered_tools
from gateway.model import jsontext
from gateway.model.caller import ANONYMOUS, Caller
from gateway.model.decision import Outcome
from gateway.model.globs import escaped
from gateway.model.jsonvalue import as_value
from gateway.model.request import TARGET_TYPES, Request
from gateway.model.trace import Evaluation, Trace
from gateway.snapshot import Evaluator
from workbench import calls
from workbench.calls import Call
from workbench.compiled import CompiledProject
from workbench.drill.baseline import RESTRICTING, Baseline, without_result
from workbench.drill.protection import Protection, reach, removed_texts
from workbench.drill.replies import likely_replies
from workbench.outputs import read_output
from workbench.replies import faults
from workbench.suite import CaseRunner
from workbench.suite.chains import evaluators_of

_UNNAMED = "drill-probe"
_MOST_TRIES = 20
# In audit mode an evaluator also runs after the policy has refused.
_NOT_ITS_DECISION = (Outcome.DENIED, Outcome.UNMATCHED, Outcome.UNDETERMINED)


@dataclass(frozen=True)
class Probe:
    origin: str
    call: Call
    evaluator: str
    others: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """The replies of each other evaluator that may judge the call."""
    answer: tuple[Any, ...] = ()
    """The engine's reply, unless there is no engine to ask."""
    protection: Protection | None = None
    """What the evaluator then keeps from happening, or None if it was not seen to keep anything."""
    is_covered: bool = False
    """Whether a later evaluator refuses the call anyway, which would hide a fault of this one."""
    depends_on_reply: bool = False
    """Whether it is refused, and another reply would have let something through."""

    def script(self, *replies: Any) -> Call:
        if self.others:
            replies = (faults.by_evaluator({**self.others, self.evaluator: replies}),)
        return structs.replace(self.call, replies=replies)

    @property
    def worth(self) -> tuple[bool, bool]:
        return bool(self.protection), not self.is_covered


def namespaces_of(project: CompiledProject, evaluator: Evaluator, baselines: Sequence[Baseline]) -> list[str]:
    """The namespaces in which this evaluator may run. Each may have a posture of its own."""
    trigger, evaluators = evaluator.definition.trigger, project.snapshot.evaluators
    earlier = [each.definition for each in evaluators[: evaluators.index(evaluator)]]
    known = [*project.namespaces, *(baseline.case.request.namespace for baseline in baselines)]

    def is_hidden(name: str) -> bool:
        there = trigger.model_copy(update={"namespace": name})
        return any(each.trigger.hides(there) and not each.on_pass for each in earlier)

    return [name for name in dict.fromkeys(known) if trigger.covers(name) and not is_hidden(name)]


async def probes_for(
    project: CompiledProject, evaluator: Evaluator, namespace: str, baselines: Sequence[Baseline]
) -> list[Probe]:
    """A probe for each tool that the evaluator refuses in a case, or else any one request that reaches it.

    A request that is refused whatever the engine says would hide a fault, so others are preferred.
    """
    method = evaluator.definition.trigger.method
    own = [each for each in baselines if each.case.request.method == method]
    own.sort(key=lambda each: (each.case.request.namespace != namespace, not each.case.wants_block))
    known = {each.name: _replies_seen(each, [*own, *baselines]) for each in project.snapshot.evaluators}

    best: dict[str | None, Probe] = {}
    tries: Counter[str | None] = Counter()
    fallback, has_good_probe = None, False
    for call, baseline in _candidates(project, evaluator, namespace, own):
        target = call.request.target
        is_refused = baseline and (baseline.case.wants_block or baseline.restricted_by == evaluator.name)
        is_refused = is_refused and not (baseline and baseline.evaluation.enforced.outcome is Outcome.FILTER)
        is_settled = target in best and best[target].depends_on_reply
        if is_settled or tries[target] >= _MOST_TRIES or (has_good_probe and not is_refused):
            continue
        if evaluator not in (judges := evaluators_of(project, call)):
            continue
        replies = {each.name: _replies_of(project, each, call, baseline, known) for each in judges}
        del replies[evaluator.name]
        bare = Probe(baseline.case.name if baseline else target or _UNNAMED, call, evaluator.name)
        if not (probe := await _probe(project, evaluator, bare, replies, known[evaluator.name])):
            continue
        tries[target] += 1
        if probe.depends_on_reply or (probe.protection and is_refused and target not in best):
            best[target], has_good_probe = probe, has_good_probe or probe.depends_on_reply
        elif not fallback or probe.worth > fallback.worth:
            fallback = probe
    return list(best.values()) or ([fallback] if fallback else [])


def _replies_seen(evaluator: Evaluator, baselines: Sequence[Baseline]) -> list[str]:
    """A few of the replies that the evaluator's model gave for each response of its action."""
    by_response: dict[str | None, dict[str, None]] = {}
    for baseline in baselines if evaluator.definition.engine.type == "llm" else ():
        trace = _trace_of(evaluator.name, baseline.evaluation)
        # An empty list has no names to garble.
        if (
            trace
            and trace.evaluator
            and trace.engine_result
            and not (trace.action and trace.action.tools == [])
        ):
            by_response.setdefault(trace.evaluator.action, {})[_redacted(trace.engine_result, baseline)] = (
                None
            )
    return [reply for replies in by_response.values() for reply in islice(replies, 3)]


def _redacted(reply: str, baseline: Baseline) -> str:
    """The reply goes on to be scripted for other calls, which know nothing of this one's secrets."""
    value, redactor = as_value(reply), baseline.redactor
    if value is reply:
        return redactor.text(reply)
    return reply if (clean := redactor.data(value)) == value else jsontext.dumps(clean)


def _trace_of(name: str, evaluation: Evaluation) -> Trace | None:
    """None if the evaluator did not run."""
    ran = (each for each in evaluation.traces if each.evaluator and each.evaluator.engine)
    return next((each for each in ran if each.evaluator and each.evaluator.name == name), None)


def _replies_of(
    project: CompiledProject,
    other: Evaluator,
    call: Call,
    baseline: Baseline | None,
    known: Mapping[str, list[str]],
) -> list[Any]:
    """What it said in the case. Where that is not known, replies of which one may let the call on."""
    request = call.request
    if not other.engine.external:
        return []
    if request.method == "tools/call" and other.definition.trigger.method == "tools/list":
        return [[request.target], *likely_replies(other.definition.engine)]
    trace = _trace_of(other.name, baseline.evaluation) if baseline else None
    if trace and trace.exchanges and (said := trace.exchanges[-1]).reply is not None:
        return [faults.scripted_as(trace.evaluator, said, said.reply)]
    lists = [_offered(project, request.namespace)] if request.method == "tools/list" else []
    return [*lists, *known[other.name], *likely_replies(other.definition.engine)]


def _offered(project: CompiledProject, namespace: str) -> list[str]:
    return [tool.name for tool in offered_tools(project.catalog, namespace)]


def _candidates(
    project: CompiledProject, evaluator: Evaluator, namespace: str, own: Sequence[Baseline]
) -> Iterator[tuple[Call, Baseline | None]]:
    """The cases' calls, and then calls that are made up."""
    trigger = evaluator.definition.trigger
    for each in own:
        call = each.call
        if call.result if trigger.stage else not call.stage:
            moved = structs.replace(call, request=structs.replace(call.request, namespace=namespace))
            yield moved if trigger.stage else without_result(moved), each
    callers = [ANONYMOUS, *map(Caller, project.settings.callers), *(each.case.request.caller for each in own)]
    made = [Call(Request(trigger.method, {}, namespace))]
    if trigger.method in TARGET_TYPES:
        names = _offered(project, namespace) if trigger.method == "tools/call" else []
        names += [name for name in trigger.tools or () if escaped(name) == name]
        names += [each.case.subject for each in own] if trigger.stage else []
        made = [calls.call(name, namespace=namespace, method=trigger.method) for name in [*names, _UNNAMED]]
        if trigger.stage:
            made = [structs.replace(c, result=read_output(_UNNAMED, c.request), stage="result") for c in made]
    for caller, call in product(dict.fromkeys(callers), made):
        yield call.by(caller), None


async def _probe(
    project: CompiledProject,
    evaluator: Evaluator,
    probe: Probe,
    others: dict[str, list[Any]],
    known: list[str],
) -> Probe | None:
    """None if the call does not get as far as the evaluator. All replies are scripted."""
    request = probe.call.request
    if evaluator.definition.on_pass and others:
        rest = tuple(each for each in project.snapshot.evaluators if each is not evaluator)
        alone = await _run(
            replace(project, snapshot=replace(project.snapshot, evaluators=rest)), probe, others
        )
        probe = replace(probe, is_covered=alone.enforced.outcome in (Outcome.BLOCK, Outcome.MALFORMED))

    offered = _offered(project, request.namespace) if request.method == "tools/list" else None
    guesses = [*([] if offered is None else [jsontext.dumps(offered[:1])])]
    guesses += likely_replies(evaluator.definition.engine)
    answers = [(reply,) for reply in (*known, *guesses)] if evaluator.engine.external else [()]
    probe, is_ever_allowed = replace(probe, answer=answers[0]), False
    for answer in answers:
        evaluation = await _run(project, probe, others, *answer)
        outcome, trace = evaluation.enforced.outcome, _trace_of(evaluator.name, evaluation)
        if not (trace and trace.evaluator) or outcome in _NOT_ITS_DECISION:
            return None
        probe = replace(probe, others={name: replies[:1] for name, replies in others.items()})
        response = trace.evaluator.action if trace.evaluator.status == "evaluated" else None
        if not probe.protection and (protection := _protection(project, evaluation, response, offered)):
            probe = replace(probe, answer=answer, protection=protection)
        goes_on = bool(reach(project, evaluation)) or outcome is Outcome.ASK
        is_ever_allowed |= goes_on and response not in (None, "ask", "rewrite")
        if probe.protection and (is_ever_allowed or not answer):
            return replace(probe, depends_on_reply=not probe.is_covered)
    return probe


def _protection(
    project: CompiledProject, evaluation: Evaluation, response: str | None, offered: list[str] | None
) -> Protection | None:
    if response == "rewrite":
        return Protection(texts=texts) if (texts := removed_texts(evaluation)) else None
    if response == "ask":
        return Protection(asks=True) if evaluation.enforced.outcome is Outcome.ASK else None
    if response not in ("block", "filter_tools"):
        return None
    if offered is None:
        return Protection()
    return Protection(hidden) if (hidden := frozenset(offered) - reach(project, evaluation)) else None


async def _run(
    project: CompiledProject, probe: Probe, others: dict[str, list[Any]], *answer: Any
) -> Evaluation:
    """Drops each reply of `others` that holds the call up, for as long as there is another to try."""
    runner = CaseRunner(project)
    while True:
        scripted = replace(probe, others={name: replies[:1] for name, replies in others.items()})
        evaluation = (await runner.evaluate(scripted.script(*answer))).evaluation
        for name, replies in others.items():
            record = trace.evaluator if (trace := _trace_of(name, evaluation)) else None
            holds_up = record and record.action != "filter_tools" and record.action in RESTRICTING
            if replies[1:] and record and (holds_up or record.status == "error"):
                del replies[0]
                break
        else:
            return evaluation
