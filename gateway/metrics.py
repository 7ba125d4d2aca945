"""Counters derived from traces, shown as Wanaku's JSON and as Prometheus text.

Labels come from fixed vocabularies and evaluator names, never from a request, so no caller can
make the set of series grow.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

from gateway.config.evaluators import ENGINE_TYPES
from gateway.model.action import ResponseKind
from gateway.model.reasons import Reason
from gateway.model.trace import Evaluation, EvaluatorRecord, Trace

if TYPE_CHECKING:
    from prometheus_client import Metric

PROMETHEUS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
MOST_EVALUATORS = 1000
"""Names past this many, over the life of the process, are counted together as OTHER."""
OTHER = "(other)"

_BUCKETS_MS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10000, 30000)
_ENGINES = tuple(name.replace("-", "_") for name in ENGINE_TYPES)
_STAGE_AND_STATUS = attrgetter("stage", "status")
_REFUSALS = ("block", "reject_malformed")
_POLICY, _EVALUATOR = "wanaku_action_policy", "wanaku_evaluator"

# Name: what it counts, then its labels.
_COUNTERS = {
    "requests": ("Requests judged.", "outcome"),
    "outputs": (
        "What servers sent back, if it was refused, changed, marked or evaluated.",
        "kind",
        "outcome",
    ),
    "approvals": ("Times that a call needed a person, by what they had said.", "mode", "status"),
    "limited": ("Calls that a limit refused or, in audit mode, would.", "mode"),
    "marked": ("Calls and outputs that put a mark on.", "mode"),
    "filter_requests": ("Requests that a step continued or rejected.", "filter", "result"),
    "filter_errors": ("Requests on which a step could not decide.", "filter"),
    "governance": ("What the evaluator step did or, in audit mode, would do.", "mode", "outcome"),
    "triggers": ("Requests with and without a matching trigger.", "result"),
    "decisions": ("Effective actions.", "evaluator", "action"),
    "failures": ("Evaluations that could not decide.", "evaluator", "reason"),
    "engine_calls": ("Engine queries, without corrections.", "evaluator", "engine", "result"),
    "empty_results": ("Model replies with no content.", "evaluator"),
    "tokens": ("Tokens that engines reported.", "evaluator", "kind"),
    "schema_checks": ("Replies checked against result_schema.", "evaluator", "attempt", "result"),
    "fuel": ("Fuel that actions burned.", "evaluator"),
}
_TIMINGS = {
    "filter": ("Time in a step.", "filter"),
    "evaluation": ("Time from trigger to decision.", "evaluator"),
    "engine": ("Time in an engine.", "evaluator", "engine"),
    "action": ("Time in an action.", "evaluator"),
}

_Key = tuple[str, ...]
Counters = dict[str, list[Any]]
"""What `Metrics.dump` returns."""


class Gauges(NamedTuple):
    evaluators_loaded: int = 0
    wasm_compiled: int = 0
    namespace_bindings: int = 0
    audit_storage_failures: int = 0


def _new_timing() -> list[float]:
    """A count for each bucket, one for anything slower, and the sum."""
    return [0] * (len(_BUCKETS_MS) + 2)


class Metrics:
    def __init__(self) -> None:
        self._counts: defaultdict[_Key, int] = defaultdict(int)
        self._timings: defaultdict[_Key, list[float]] = defaultdict(_new_timing)
        self._evaluators: set[str] = set()
        self.peers: Callable[[], Iterable[Counters]] = tuple
        """The dumps of the other workers behind the same port, which are added to what is shown."""

    def count(self, evaluation: Evaluation) -> None:
        counts, trace = self._counts, evaluation.trace
        if evaluation.effects.marks and evaluation.marks_added:
            counts["marked", trace.mode] += 1
        if output := evaluation.request.output:  # Its request has been counted.
            counts["outputs", output.kind, evaluation.decision.outcome] += 1
            self._count_evaluators(trace)
            return
        counts["requests", evaluation.decision.outcome] += 1
        if trace.approval:
            counts["approvals", trace.mode, trace.approval.status] += 1
        if trace.spent and trace.policy and not trace.spent.keys().isdisjoint(trace.policy.deny_rules):
            counts["limited", trace.mode] += 1
        if trace.listing:
            self._count_steps(trace.listing)
        self._count_steps(evaluation)

    def _count_steps(self, evaluation: Evaluation) -> None:
        counts, trace = self._counts, evaluation.trace
        spent, last, broken = 0.0, None, None
        for link in trace.links:
            if record := link.evaluator:
                spent, last = spent + record.ms, record
                broken = record if record.status == "error" else broken
        if policy := trace.policy:
            counts["filter_requests", _POLICY, "reject" if policy.rejected else "continue"] += 1
            if policy.result == "invalid_policy":
                counts["filter_errors", _POLICY] += 1
            # The policy is all that runs besides the evaluators.
            others = (trace.listing.trace.ms if trace.listing else 0.0) + spent
            self._time(("filter", _POLICY), max(trace.ms - others, 0.0))
        if not last:
            return
        goes_on = evaluation.decision.proceeds or trace.approval
        counts["filter_requests", _EVALUATOR, "continue" if goes_on else "reject"] += 1
        # A failure that was tolerated is news, unless a later evaluator refused the call after all.
        telling = last if last.action in _REFUSALS else broken or last
        counts["governance", trace.mode, _governance(telling, evaluation)] += 1
        self._time(("filter", _EVALUATOR), spent)
        if broken:
            counts["filter_errors", _EVALUATOR] += 1
        if last.name:
            counts["triggers", "match"] += 1
            self._count_evaluators(trace)
        elif last.status == "no_match":
            counts["triggers", "miss"] += 1

    def _count_evaluators(self, trace: Trace) -> None:
        for link in trace.links:
            if (record := link.evaluator) and record.name:
                self._count_evaluator(self._label(record.name), record, link, trace)

    def _count_evaluator(self, name: str, record: EvaluatorRecord, trace: Trace, whole: Trace) -> None:
        counts = self._counts
        counts["decisions", name, (record.action or "pass") if trace.mode == "enforce" else "pass"] += 1
        self._time(("evaluation", name), record.ms)
        if record.status == "error":
            counts["failures", name, record.reason_code] += 1
        if record.engine and (trace.exchanges or trace.engine_result is not None):
            self._count_engine(name, record.engine.replace("-", "_"), trace, whole)
        if run := trace.action:
            counts["fuel", name] += run.fuel
            self._time(("action", name), run.ms)

    def _count_engine(self, name: str, engine: str, trace: Trace, whole: Trace) -> None:
        counts, exchanges = self._counts, trace.exchanges
        first_error = exchanges[0].schema_error if exchanges else None
        answered = trace.engine_result is not None or first_error is not None
        counts["engine_calls", name, engine, "success" if answered else "failure"] += 1
        self._time(("engine", name, engine), sum([exchange.ms for exchange in exchanges]))
        if not exchanges:
            return
        if engine == "llm" and (reply := exchanges[0].reply) is not None and not reply.strip():
            counts["empty_results", name] += 1
        steps = [step for step, link in whole.linked_steps() if link is trace] if whole.chain else whole.steps
        if first_error or ("schema", "ok") in map(_STAGE_AND_STATUS, steps):
            counts["schema_checks", name, "first", "fail" if first_error else "pass"] += 1
        if len(exchanges) > 1:
            counts["schema_checks", name, "retry", "fail" if trace.engine_result is None else "pass"] += 1
        for exchange in exchanges:
            counts["tokens", name, "prompt"] += exchange.prompt_tokens or 0
            counts["tokens", name, "completion"] += exchange.completion_tokens or 0

    def _label(self, name: str) -> str:
        if name not in self._evaluators:
            name = name if len(self._evaluators) < MOST_EVALUATORS else OTHER
            self._evaluators.add(name)
        return name

    def _time(self, key: _Key, ms: float) -> None:
        timing = self._timings[key]
        timing[bisect_left(_BUCKETS_MS, ms)] += 1
        timing[-1] += ms

    def dump(self) -> Counters:
        """This process's own counters, ready for JSON."""
        return {"counts": list(self._counts.items()), "timings": list(self._timings.items())}

    def _total(self) -> "Metrics":
        total = Metrics()
        for counters in (self.dump(), *self.peers()):
            for key, count in counters["counts"]:
                total._counts[tuple(map(str, key))] += count
            for key, timing in counters["timings"]:
                sums = zip(total._timings[tuple(key)], timing, strict=True)
                total._timings[tuple(key)] = [ours + theirs for ours, theirs in sums]
        return total

    def as_json(self, gauges: Gauges) -> dict[str, Any]:
        total = self._total()
        counts = total._counts
        rows = sorted(counts.items())
        names = sorted({key[1] for key in counts if key[0] == "decisions"})

        def failures(reason: Reason) -> int:
            return sum(counts["failures", name, reason] for name in names)

        return {
            "evaluator_governance": [
                {"mode": key[1], "outcome": key[2], "count": count}
                for key, count in rows
                if key[0] == "governance"
            ],
            "filters": {
                step: {
                    "requests_continue": counts["filter_requests", step, "continue"],
                    "requests_reject": counts["filter_requests", step, "reject"],
                    "requests_other": 0,
                    "errors": counts["filter_errors", step],
                    "duration": total._duration(("filter", step)),
                }
                for step in (_POLICY, _EVALUATOR)
            },
            "evaluators": {name: total._evaluator_json(name) for name in names},
            "pipeline": {
                "trigger_matches": counts["triggers", "match"],
                "trigger_misses": counts["triggers", "miss"],
                "skipped_no_match": counts["triggers", "miss"],
                "skipped_no_state": failures(Reason.STATE_UNAVAILABLE),
                "skipped_no_interactions": failures(Reason.INTERACTIONS_UNAVAILABLE),
                # Neither can happen here: a request has a method, and the catalog is in memory.
                "skipped_no_method": 0,
                "skipped_no_registry": 0,
            },
            "gauges": {
                "evaluators_loaded": gauges.evaluators_loaded,
                "wasm_compiled": gauges.wasm_compiled,
                "namespace_bindings": gauges.namespace_bindings,
            },
            "audit": {"storage_failures": gauges.audit_storage_failures},
        }

    def _evaluator_json(self, name: str) -> dict[str, Any]:
        counts = self._counts
        runs = self._duration(("action", name))
        return {
            "decisions": {action: counts["decisions", name, action] for action in get_args(ResponseKind)},
            "llm": {
                "calls_success": counts["engine_calls", name, "llm", "success"],
                "calls_failure": counts["engine_calls", name, "llm", "failure"],
                "empty_results": counts["empty_results", name],
                "duration": self._duration(("engine", name, "llm")),
            },
            "engine": {
                **{
                    f"{engine}_{result}": counts["engine_calls", name, engine, result]
                    for engine in _ENGINES
                    for result in ("success", "failure")
                },
                "duration": self._duration(*(("engine", name, engine) for engine in _ENGINES)),
            },
            "schema": {
                "validations_pass": counts["schema_checks", name, "first", "pass"],
                "validations_fail": counts["schema_checks", name, "first", "fail"],
                "retries_success": counts["schema_checks", name, "retry", "pass"],
                "retries_failure": counts["schema_checks", name, "retry", "fail"],
            },
            "wasm": {
                "executions": runs["count"],
                "not_found": counts["failures", name, Reason.PROCESSOR_UNAVAILABLE],
                "duration": runs,
            },
            "pipeline_duration": self._duration(("evaluation", name)),
        }

    def _duration(self, *keys: _Key) -> dict[str, float]:
        count = sum(sum(self._timings[key][:-1]) for key in keys)
        total = sum(self._timings[key][-1] for key in keys)
        return {"count": count, "total_ms": round(total, 3), "avg_ms": round(total / (count or 1), 3)}

    def as_prometheus(self, gauges: Gauges) -> str:
        from prometheus_client import generate_latest

        return generate_latest(_Families(list(self._total()._families(gauges)))).decode()

    def _families(self, gauges: Gauges) -> Iterator["Metric"]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

        counters = {
            name: CounterMetricFamily(f"workbench_{name}", about, labels=labels)
            for name, (about, *labels) in _COUNTERS.items()
        }
        for (name, *labels), count in sorted(self._counts.items()):
            counters[name].add_metric(labels, count)
        histograms = {
            name: HistogramMetricFamily(f"workbench_{name}_duration_seconds", about, labels=labels)
            for name, (about, *labels) in _TIMINGS.items()
        }
        bounds = [*(str(ms / 1000) for ms in _BUCKETS_MS), "+Inf"]
        for (name, *labels), (*buckets, ms) in sorted(self._timings.items()):
            histograms[name].add_metric(
                labels, list(zip(bounds, accumulate(buckets), strict=True)), ms / 1000
            )
        yield from counters.values()
        yield from histograms.values()
        for name, value in gauges._asdict().items():
            family = CounterMetricFamily if name.endswith("failures") else GaugeMetricFamily
            yield family(f"workbench_{name}", name.replace("_", " ").capitalize() + ".", value)


class _Families(NamedTuple):
    families: list["Metric"]

    def collect(self) -> list["Metric"]:
        return self.families


def _governance(record: EvaluatorRecord, evaluation: Evaluation) -> str:
    mode, allowed = evaluation.trace.mode, record.action not in _REFUSALS
    if mode == "disabled":
        return "disabled"
    if record.status == "not_evaluated":
        return "audit_skipped"
    if record.status == "error":
        return "fail_open" if allowed else "fail_closed"
    kind = "no_match" if record.status == "no_match" else "audit" if mode == "audit" else "enforced"
    return f"{kind}_allow" if allowed else f"{kind}_deny"
