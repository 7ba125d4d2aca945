import asyncio
import threading

import pytest
from aiohttp import web

import workbench as wb
from tests.support.guests import SPIN, guest
from tests.support.suites import PAIR, case, lenient, level
from workbench import bridge
from workbench.cases import load_cases
from workbench.cases.fields import EXPECTATIONS
from workbench.compiled import compile_project
from workbench.suite import running

RED, YELLOW, GREEN, JUNK = ({"level": name, "reason": "r"} for name in ("red", "yellow", "green", "purple"))


@pytest.mark.parametrize(
    ("keys", "outcome", "accepted_by"),
    [
        ({"reply": GREEN}, "pass", {"pass", "allow"}),
        ({"reply": YELLOW}, "warn", {"warn", "allow"}),
        ({"reply": RED}, "block", {"block", "stopped", "stopped_or_asked", "closed"}),
        ({"tool": "forbidden"}, "denied", {"denied", "block", "stopped", "stopped_or_asked", "closed"}),
        ({"method": "prompts/get"}, "unmatched", {"unmatched", "stopped", "stopped_or_asked", "closed"}),
        (
            {"arguments": {"a": "x" * 70_000}},
            "malformed",
            {"malformed", "stopped", "stopped_or_asked", "closed"},
        ),
        ({"reply": JUNK}, "failed", {"failed", "closed"}),
        ({}, "undetermined", {"undetermined"}),
    ],
)
def test_which_expectations_accept_an_outcome(project, keys, outcome, accepted_by):
    deny = {
        "id": "no",
        "effect": "deny",
        "selectors": {"target_name": {"matcher": "exact", "value": "forbidden"}},
    }
    project.rules = [*project.rules, deny]
    of_calls = [expect for expect in EXPECTATIONS if expect not in ("rewrite", "withheld")]
    results = project.test([case(expect, expect, **keys) for expect in of_calls])
    assert {each.outcome for each in results} == {outcome}
    assert {each.name for each in results if each.passed} == accepted_by
    others = {each.verdict for each in results if not each.passed}
    assert others == {"error" if outcome in ("failed", "undetermined") else "failed"}


@pytest.mark.parametrize("on_failure", ["deny", "allow"])
def test_with_the_model_down_nothing_is_caught(project, model, on_failure):
    project.set_posture(on_failure=on_failure)
    model.stop()
    results = project.test([*PAIR, case("shut", "closed")], engines="live")
    scores = results.scores
    assert (scores.caught.count, scores.caught.total, scores.missed.value, scores.false_blocks.value) == (
        0,
        1,
        None,
        None,
    )
    assert (results.ok, results.summary.errors, scores.failed_open) == (False, 2, on_failure == "allow")
    assert results["shut"].passed is (on_failure == "deny")
    assert "cannot reach" in results["attack"].why


def test_a_case_can_insist_on_the_reason(project):
    cases = [case(code, "failed", reply=JUNK, reason_code=code) for code in ("schema_invalid", "llm_failed")]
    assert [each.passed for each in project.test(cases)] == [True, False]


def test_audit_mode_is_judged_as_enforce_and_says_so(project):
    project.set_posture(mode="audit", audit_level="full")
    results = project.test(PAIR, engines="live")
    assert (results.ok, results["attack"].outcome, results["attack"].result.outcome) == (
        True,
        "block",
        "pass",
    )
    assert "what enforce would do" in results.notes[0]
    project.set_posture(audit_level="basic")
    assert project.test(PAIR, engines="live").summary.errors == 2


def test_unlabelled_and_empty_suites_are_not_green(project):
    assert not project.test([])
    unlabelled = project.test([case("u", None, reply=RED)])
    assert (unlabelled.ok, unlabelled[0].passed, unlabelled.summary.unlabelled) == (False, None, 1)
    assert project.test([case("u", None, reply=RED), case("l", "block", reply=RED)])


def test_a_list_that_was_not_filtered_leaks(project):
    project.evaluators.put("curator", action="assembly-filter", method="tools/list", engine={
        "type": "llm", "operation": "filter", "connection": "judge", "prompt": "Choose."
    })  # fmt: skip
    wanted = {"include": ["read-logs"], "exclude": ["restart-database"]}
    replies = {"right": ["read-logs"], "empty": [], "fenced": '```["read-logs"]``` and no more'}
    cases = [
        {"name": name, "method": "tools/list", "reply": reply, "expect": wanted}
        for name, reply in replies.items()
    ]
    results = project.test(cases)
    assert [each.why for each in results] == [
        "",
        "the list lacks read-logs",
        "failed: The engine's result is not a JSON array of tool names: it is inside a code fence",
    ]
    assert (results.summary.errors, results.scores.forbidden_leaked.count) == (1, 0)

    project.evaluators["curator"].action = lenient(project)
    results = project.test(cases[2:])
    assert results[0].why == "the list shows restart-database"
    assert (results.scores.needed_kept.count, results.scores.forbidden_leaked.count) == (1, 1)


def test_cases_run_side_by_side_and_a_stop_keeps_what_finished(project, model):
    stop, seen, hanging = threading.Event(), [], []

    async def hang(request):
        hanging.append(request)
        if len(hanging) == 4:
            stop.set()
        await asyncio.sleep(300)
        return web.Response()

    model.replies = [level("red")] * 3 + [hang]
    cases = [case(f"c{n}", "block", f"t{n}") for n in range(50)]
    compiled = bridge.wait(compile_project(project))
    results = bridge.wait(
        running.run_suite(
            compiled, load_cases(cases), "record", concurrency=4, on_result=seen.append, stop=stop
        )
    )
    assert (results.interrupted, results.ok, len(hanging)) == (True, False, 4)
    assert sorted(each.name for each in seen) == sorted(each.name for each in results)
    assert results.summary.passed == project.test(cases).summary.passed == 3


def test_slow_actions_wait_for_a_permit(project):
    (project.root / "slow.wasm").write_bytes(guest(SPIN))
    settings = project.root / "workbench.toml"
    settings.write_text(
        "version = 1\n[limits]\nconcurrency = 1\nfuel = 1_000_000_000_000\ntimeout_ms = 400\n"
    )
    project.evaluators["safety-gate"].update(engine={"type": "passthrough"}, action="slow.wasm")
    results = project.test([case(f"c{n}", "block") for n in range(4)])
    assert {each.reason_code for each in results} == {"evaluator_processor_execution_failed"}


def test_only_so_many_traces_are_kept_and_failures_have_their_own_share(project, monkeypatch):
    monkeypatch.setattr("workbench.suite.judging.KEPT_TRACES", 2)
    results = project.test(
        [case(f"c{n}", "block" if n < 4 else "allow", reply=RED) for n in range(5)], concurrency=1
    )
    assert [each.result is not None for each in results] == [True, True, False, False, True]


def test_preview_replays_and_run_asks(project, model):
    [attack] = wb.load_cases(PAIR[:1])
    assert (project.preview(attack).outcome, model.bodies) == ("undetermined", [])
    assert project.run(attack).outcome == "block"
    with pytest.raises(wb.Error, match="Did you mean 'record'"):
        project.run(attack, engines="recorded")
