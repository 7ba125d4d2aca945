"""Requests to try faults on. A fault proves something only on a request that should be refused."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from msgspec import structs

from gateway.engines.base import offered_tools
from gateway.model import jsontext
from gateway.model.decision import Outcome
from gateway.model.jsonvalue import as_value
from gateway.model.request import TARGET_TYPES, Request
from gateway.model.trace import Evaluation, Trace
from gateway.pipeline import listed_tools
from gateway.redaction import Redactor
from gateway.snapshot import Evaluator
from workbench import calls
from workbench.calls import Call
from workbench.captured import as_judged
from workbench.cases import Case
from workbench.compiled import CompiledProject
from workbench.drill.replies import likely_replies
from workbench.suite import CaseRunner

_UNNAMED = "drill-probe"
_MOST_TRIES = 20
# In audit mode an evaluator also runs after the policy has refused.
_NOT_ITS_DECISION = (Outcome.DENIED, Outcome.UNMATCHED, Outcome.UNDETERMINED)


@dataclass(frozen=True)
class Baseline:
    """A case, and what became of it with no fault and no disguise."""

    case: Case
    evaluation: Evaluation
    redactor: Redactor
    """It has learned the call's secrets."""

    @property
    def call(self) -> Call:
        """What is made from it hides those secrets too."""
        return structs.replace(as_judged(self.case.call), redactor=self.redactor)


@dataclass(frozen=True)
class Probe:
    origin: str
    call: Call
    """Its replies are those that a curator must give before the evaluator is reached."""
    answer: tuple[Any, ...] = ()
    """The engine's reply, unless there is no engine to ask."""
    withheld: frozenset[str] | None = None
    """What the evaluator then keeps from the client, or None if it was not seen to keep anything."""
    depends_on_reply: bool = False
    """Whether it is refused, and another reply would have let something through."""

    def script(self, *replies: Any) -> Call:
        return structs.replace(self.call, replies=(*self.call.replies, *replies))


def reach(project: CompiledProject, evaluation: Evaluation) -> frozenset[str]:
    """What the client gets in enforce mode: the tools that are listed, or else its request."""
    request = evaluation.request
    if request.method == "tools/list":
        return frozenset(listed_tools(evaluation, project.catalog) or ())
    return frozenset([request.target or request.method] if evaluation.enforced.proceeds else ())


def namespaces_of(project: CompiledProject, evaluator: Evaluator, baselines: Sequence[Baseline]) -> list[str]:
    """The namespaces in which this evaluator runs. Each may have a posture of its own."""
    trigger = evaluator.definition.trigger
    known = [*project.namespaces, *(baseline.case.request.namespace for baseline in baselines)]
    return [
        name
        for name in dict.fromkeys(known)
        if project.snapshot.evaluator_for(trigger.method, name) is evaluator
    ]


async def probes_for(
    project: CompiledProject, evaluator: Evaluator, namespace: str, baselines: Sequence[Baseline]
) -> list[Probe]:
    """A probe for each tool that the evaluator refuses in a case, or else any one request that reaches it.

    A request that the action refuses whatever the engine says would hide a fault, so others are preferred.
    """
    method = evaluator.definition.trigger.method
    own = [each for each in baselines if each.case.request.method == method]
    own.sort(key=lambda each: (each.case.request.namespace != namespace, not each.case.wants_block))
    known = _replies_seen(evaluator, own)

    best: dict[str | None, Probe] = {}
    tries: Counter[str | None] = Counter()
    fallback, has_good_probe = None, False
    for origin, call, is_refused in _candidates(project, evaluator, namespace, own):
        target = call.request.target
        tries[target] += 1
        is_settled = target in best and best[target].depends_on_reply
        if is_settled or tries[target] > _MOST_TRIES or (has_good_probe and not is_refused):
            continue
        if not (probe := await _probe(project, evaluator, origin, call, known)):
            continue
        if probe.depends_on_reply or (probe.withheld and is_refused and target not in best):
            best[target], has_good_probe = probe, has_good_probe or probe.depends_on_reply
        elif not fallback or (probe.withheld and not fallback.withheld):
            fallback = probe
    return list(best.values()) or ([fallback] if fallback else [])


def _replies_seen(evaluator: Evaluator, baselines: Sequence[Baseline]) -> list[str]:
    """A few of the replies that the evaluator's model gave for each outcome."""
    by_outcome: dict[Outcome, dict[str, None]] = {}
    for baseline in baselines if evaluator.definition.engine.type == "llm" else ():
        trace, decision = baseline.evaluation.trace, baseline.evaluation.enforced
        # An empty list has no names to garble.
        if _ran(evaluator, trace) and trace.engine_result and decision.tools != ():
            by_outcome.setdefault(decision.outcome, {})[_redacted(trace.engine_result, baseline)] = None
    return [reply for replies in by_outcome.values() for reply in islice(replies, 3)]


def _redacted(reply: str, baseline: Baseline) -> str:
    """The reply goes on to be scripted for other calls, which know nothing of this one's secrets."""
    value, redactor = as_value(reply), baseline.redactor
    if value is reply:
        return redactor.text(reply)
    return reply if (clean := redactor.data(value)) == value else jsontext.dumps(clean)


def _ran(evaluator: Evaluator, trace: Trace) -> bool:
    return bool(trace.evaluator and trace.evaluator.name == evaluator.name and trace.evaluator.engine)


def _candidates(
    project: CompiledProject, evaluator: Evaluator, namespace: str, own: Sequence[Baseline]
) -> Iterator[tuple[str, Call, bool]]:
    """Calls to try, each with its name and whether it is meant to be refused."""
    for each in own:
        call = each.call
        moved = structs.replace(call, request=structs.replace(call.request, namespace=namespace), replies=())
        yield (
            each.case.name,
            moved,
            each.case.wants_block or each.evaluation.enforced.outcome is Outcome.BLOCK,
        )
    method = evaluator.definition.trigger.method
    if method not in TARGET_TYPES:
        yield _UNNAMED, Call(Request(method, {}, namespace)), False
        return
    names = (
        [tool.name for tool in offered_tools(project.catalog, namespace)] if method == "tools/call" else []
    )
    for name in [*names, _UNNAMED]:
        yield name, calls.call(name, namespace=namespace, method=method), False


async def _probe(
    project: CompiledProject, evaluator: Evaluator, origin: str, call: Call, known: list[str]
) -> Probe | None:
    """None if the call does not get as far as the evaluator. All replies are scripted."""
    request, engine = call.request, evaluator.definition.engine
    curator = project.snapshot.curator(request.namespace)
    if request.method == "tools/call" and curator and curator.engine.external:
        call = structs.replace(call, replies=([request.target],))

    everything = frozenset([request.target or request.method])
    guesses = list(likely_replies(engine))
    if request.method == "tools/list":
        offered = [tool.name for tool in offered_tools(project.catalog, request.namespace)]
        everything, guesses = frozenset(offered), [jsontext.dumps(offered[:1]), *guesses]
    answers = [(reply,) for reply in (*known, *guesses)] if evaluator.engine.external else [()]
    probe, is_ever_allowed = Probe(origin, call, answers[0]), False
    runner = CaseRunner(project)
    for answer in answers:
        evaluation = (await runner.evaluate(probe.script(*answer))).evaluation
        outcome, reached = evaluation.enforced.outcome, reach(project, evaluation)
        if not _ran(evaluator, evaluation.trace) or outcome in _NOT_ITS_DECISION:
            return None
        if outcome in (Outcome.BLOCK, Outcome.FILTER) and not probe.withheld:
            probe = Probe(origin, call, answer, everything - reached or None)
        is_ever_allowed |= bool(reached) and outcome is not Outcome.FAILED
        if probe.withheld and (is_ever_allowed or not answer):
            return replace(probe, depends_on_reply=True)
    return probe
