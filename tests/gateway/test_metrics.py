import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from gateway import metrics as module
from gateway.metrics import Gauges, Metrics
from tests.support.evaluations import judged


def counted(*evaluations):
    metrics = Metrics()
    for evaluation in evaluations:
        metrics.count(evaluation)
    return metrics


def samples(metrics):
    families = text_string_to_metric_families(metrics.as_prometheus(Gauges(evaluators_loaded=1)))
    return {(s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples}


@pytest.mark.parametrize(
    ("tool", "options", "outcome"),
    [
        ("read", {}, "enforced_allow"),
        ("drop", {}, "enforced_deny"),
        ("read", {"mode": "audit"}, "audit_allow"),
        ("drop", {"mode": "audit"}, "audit_deny"),
        ("drop", {"mode": "audit", "replies": ["{}"]}, "audit_skipped"),
        ("read", {"namespace": "other", "no_match": "allow"}, "no_match_allow"),
        ("read", {"namespace": "other"}, "no_match_deny"),
        ("trap", {"on_failure": "allow"}, "fail_open"),
        ("trap", {}, "fail_closed"),
        ("read", {"mode": "disabled", "disabled_reason": "drill"}, "disabled"),
    ],
)
async def test_each_governance_outcome(tool, options, outcome):
    shown = counted(await judged(tool, {"a": "b"}, **options)).as_json(Gauges())
    assert shown["evaluator_governance"] == [
        {"mode": options.get("mode", "enforce"), "outcome": outcome, "count": 1}
    ]


async def test_both_forms_show_the_same_counts():
    scripts = (["{}"], ["prose", "{}"], ["prose", "prose"], [500], [""])
    calls = [await judged("read", replies=replies) for replies in scripts]
    metrics = counted(*calls, await judged("wipe"), await judged("read", namespace="other"))

    shown = json.loads(json.dumps(metrics.as_json(Gauges(1, 2, 3, 4))))
    gate = shown["evaluators"]["gate"]
    assert gate["decisions"].items() >= {"pass": 2, "block": 3, "warn": 0}.items()
    assert gate["llm"].items() >= {"calls_success": 3, "calls_failure": 2, "empty_results": 1}.items()
    assert list(gate["schema"].values()) == [1, 2, 1, 1]
    assert (gate["wasm"]["executions"], gate["pipeline_duration"]["count"]) == (2, 5)
    spent = sum(exchange.ms for call in calls for exchange in call.trace.exchanges)
    assert gate["engine"]["duration"]["total_ms"] == pytest.approx(spent, abs=0.001)
    assert shown["filters"]["wanaku_action_policy"]["requests_reject"] == 1
    assert (shown["pipeline"]["trigger_matches"], shown["pipeline"]["trigger_misses"]) == (5, 1)
    assert shown["audit"] == {"storage_failures": 4}

    found = samples(metrics)
    assert found["workbench_decisions_total", "block", "gate"] == 3
    assert found["workbench_requests_total", "denied"] == 1
    assert found["workbench_failures_total", "evaluator_schema_invalid", "gate"] == 1
    assert found["workbench_tokens_total", "gate", "prompt"] == 7 * 6
    assert found["workbench_evaluation_duration_seconds_bucket", "+Inf", "gate"] == 5
    assert found["workbench_evaluators_loaded",] == 1


async def test_callers_cannot_add_series_and_names_stay_text(monkeypatch):
    monkeypatch.setattr(module, "MOST_EVALUATORS", 1)
    metrics = counted(await judged("read", name='a"}\\'), await judged("a", namespace="a"))
    before = samples(metrics).keys()
    metrics.count(await judged("b", namespace="b"))
    assert samples(metrics).keys() == before
    assert ("workbench_decisions_total", 'a"}\\', "pass") in before

    for name in "bc":
        metrics.count(await judged("read", name=name))
    assert metrics.as_json(Gauges())["evaluators"].keys() == {'a"}\\', "(other)"}


async def test_the_counters_of_other_workers_are_added():
    ours, theirs = counted(await judged("read")), counted(await judged("read"), await judged("trap"))
    ours.peers = lambda: [json.loads(json.dumps(theirs.dump()))]
    for _ in range(2):
        assert ours.as_json(Gauges())["evaluators"]["gate"]["wasm"]["executions"] == 3
    assert samples(ours)["workbench_requests_total", "pass"] == 2
