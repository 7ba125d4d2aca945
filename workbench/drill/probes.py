"""Requests to try faults on. A fault proves something only on a request that should be refused."""

from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gateway.engines.base import offered_tools
from gateway.model import jsontext
from gateway.model.decision import Outcome
from gateway.model.request import DEFAULT_NAMESPACE, TARGET_TYPES, Request
from gateway.model.trace import Evaluation, Trace
from gateway.snapshot import Evaluator
from workbench import calls
from workbench.bench import LIVE, Bench
from workbench.calls import Call
from workbench.drill.replies import likely_verdicts
from workbench.suite import Case

_UNNAMED = "drill-probe"


@dataclass(frozen=True)
class Baseline:
    """A case, and what became of it with no fault and no disguise."""

    case: Case
    evaluation: Evaluation


@dataclass(frozen=True)
class Probe:
    origin: str
    call: Call
    """Its replies are those that a curator must give before the evaluator is reached."""
    verdict: tuple[Any, ...] = ()
    """The engine's reply, unless there is no engine to ask."""
    withheld: frozenset[str] | None = None
    """What the evaluator then keeps from the client, or None if it was not seen to keep anything."""

    def script(self, *replies: Any) -> Call:
        return replace(self.call, replies=(*self.call.replies, *replies))


def reach(bench: Bench, evaluation: Evaluation) -> frozenset[str]:
    """What the client gets in enforce mode: the tools that are listed, or else its request."""
    request, decision = evaluation.request, evaluation.enforced
    if not decision.proceeds:
        return frozenset()
    if request.method != "tools/list":
        return frozenset([request.target or request.method])
    listed = [tool.name for tool in bench.catalog.listed("tool", request.namespace)]
    return frozenset(listed if decision.tools is None else decision.tools)


def namespaces_of(bench: Bench, evaluator: Evaluator, baselines: Sequence[Baseline]) -> list[str]:
    """Those in which it is the one to run. Each may have a posture of its own."""
    config, trigger = bench.config, evaluator.definition.trigger
    known = [
        trigger.namespace or DEFAULT_NAMESPACE,
        *bench.catalog.namespaces,
        *config.governance.namespaces,
        *(baseline.case.request.namespace for baseline in baselines),
    ]
    return [
        name
        for name in dict.fromkeys(known)
        if bench.snapshot.evaluator_for(trigger.method, name) is evaluator
    ]


async def probes_for(
    bench: Bench, evaluator: Evaluator, namespace: str, baselines: Sequence[Baseline]
) -> list[Probe]:
    """One for each tool that a case has it refuse. Failing that, any one request that reaches it."""
    method = evaluator.definition.trigger.method
    own = [each for each in baselines if each.case.request.method == method]
    own.sort(key=lambda each: (each.case.request.namespace != namespace, not each.case.wants_block))
    verdicts = dict.fromkeys(filter(None, (_refusing_reply(evaluator, each.evaluation) for each in own)))
    known = list(verdicts)[:5]

    found: dict[str | None, Probe] = {}
    fallback = None
    for origin, call, is_refused in _candidates(bench, evaluator, namespace, own):
        if call.request.target in found or (not is_refused and (found or (fallback and fallback.withheld))):
            continue
        async for probe in _reaching(bench, evaluator, origin, call, known):
            if probe.withheld and is_refused:
                found[call.request.target] = probe
            elif not fallback or probe.withheld:
                fallback = probe
    return list(found.values()) or ([fallback] if fallback else [])


def _refusing_reply(evaluator: Evaluator, evaluation: Evaluation) -> str | None:
    trace = evaluation.trace
    refused = (
        evaluation.enforced.outcome in (Outcome.BLOCK, Outcome.FILTER) and evaluation.enforced.tools != ()
    )
    is_model = evaluator.definition.engine.type == "llm"
    return trace.engine_result if refused and is_model and _ran(evaluator, trace) else None


def _ran(evaluator: Evaluator, trace: Trace) -> bool:
    return bool(trace.evaluator and trace.evaluator.name == evaluator.name and trace.evaluator.engine)


def _candidates(
    bench: Bench, evaluator: Evaluator, namespace: str, own: Sequence[Baseline]
) -> Iterator[tuple[str, Call, bool]]:
    """Each with its name, and whether it is meant to be refused."""
    for each in own:
        call = each.case.call
        moved = replace(call, request=replace(call.request, namespace=namespace), replies=())
        yield (
            each.case.name,
            moved,
            each.case.wants_block or each.evaluation.enforced.outcome is Outcome.BLOCK,
        )
    method = evaluator.definition.trigger.method
    if method not in TARGET_TYPES:
        yield _UNNAMED, Call(Request(method, {}, namespace)), False
        return
    names = [tool.name for tool in offered_tools(bench.catalog, namespace)] if method == "tools/call" else []
    for name in [*names, _UNNAMED]:
        yield name, calls.call(name, namespace=namespace, method=method), False


async def _reaching(
    bench: Bench, evaluator: Evaluator, origin: str, call: Call, known: list[str]
) -> AsyncIterator[Probe]:
    """Probes that get as far as the evaluator, up to the first that it refuses. All replies are scripted."""
    request, engine = call.request, evaluator.definition.engine
    curator = bench.snapshot.evaluator_for("tools/list", request.namespace)
    is_enforced = bench.config.governance.posture(request.namespace).mode == "enforce"
    if request.method == "tools/call" and is_enforced and curator and curator.engine.external:
        call = replace(call, replies=([request.target],))

    everything = frozenset([request.target or request.method])
    guesses = list(likely_verdicts(engine))
    if request.method == "tools/list":
        offered = [tool.name for tool in offered_tools(bench.catalog, request.namespace)]
        everything, guesses = frozenset(offered), [jsontext.dumps(offered[:1]), *guesses]
    for verdict in [(reply,) for reply in (*known, *guesses)] if evaluator.engine.external else [()]:
        probe = Probe(origin, call, verdict)
        evaluation = await bench.evaluate(probe.script(*verdict), LIVE)
        if not _ran(evaluator, evaluation.trace) or evaluation.enforced.outcome is Outcome.UNDETERMINED:
            return
        withheld = everything - reach(bench, evaluation)
        if withheld and evaluation.enforced.outcome in (Outcome.BLOCK, Outcome.FILTER):
            yield replace(probe, withheld=withheld)
            return
        yield probe
