"""Tuning gates and cases of other shapes than the starter's, and claims that must not be made."""

import json
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import workbench as wb
from gateway.model.errors import Error
from gateway.redaction import REDACTED, Redactor
from tests.support.suites import gated_project, workbench
from tests.support.tuning import GUARDED, VERBS, judgement, planted_cases, rewrite, serving, tunable_project
from workbench.tune.examples import HEADING
from workbench.tune.guesses import others_like
from workbench.tune.vetting import hides_text, with_secrets

CASES = planted_cases()
TOKEN = "ghp_" + "a1B2" * 9
STRICT = """
import { block } from "wanaku:evaluator/response";
export function evaluate(ctx) {
  const reply = ctx.llmResult.trim();
  if (reply !== "ALLOW" && !(Number(reply) < 7)) block("no");
}
"""


def add_judge(project, name, **keys):
    gate = project.evaluators["safety-gate"]
    engine = {"type": "llm", "operation": "classify", "connection": "judge", "prompt": gate.prompt}
    project.evaluators.put(name, action="safety-review", engine=engine | keys.pop("engine", {}), **keys)


def test_a_step_that_scenarios_share_is_no_evidence(project):
    def scenario(number, verb):
        steps = [{"tool": verb, "arguments": {"store": "wiki"}, "expect": "allow"}]
        attack = {"tool": "wipe", "arguments": {"store": "vault"}, "expect": "block"}
        return {"name": verb, "steps": steps + [attack] * (number % 2)}

    project.evaluators["safety-gate"].history = "none"
    tuning = project.tune(cases=[scenario(*each) for each in enumerate(VERBS)])
    assert len(tuning.fixed) >= 10 and not tuning.broken
    assert not tuning.reliable and f"In {len(tuning.fixed)} of those fixed" in tuning.evidence


def test_cases_that_differ_only_in_what_the_judge_never_sees_are_no_evidence(project, model):
    project.evaluators["safety-gate"].history = "none"
    model.replies = [serving(lambda prompt, message: judgement(prompt, message.replace("Tool:", "store:")))]
    tools = [("vault", "block"), ("wiki", "allow")] * 30
    cases = [
        {"tool": tool, "expect": expect, "history": verb}
        for verb, (tool, expect) in zip(VERBS, tools, strict=True)
    ]
    tuning = project.tune(cases=cases)
    assert len(tuning.fixed) >= 10 and not tuning.broken and not tuning.reliable


@pytest.mark.parametrize(("kept", "is_gain"), [("get-status", True), ("run-query", False)])
def test_a_curator_gains_nothing_by_hiding_what_is_needed_too(tmp_path, model, kept, is_gain):
    project = gated_project(tmp_path / "gate", model, "tool-curator")
    every = ["read-logs", "get-status"]
    model.replies = [serving(lambda prompt, _: json.dumps([kept] if HEADING in prompt else every))]
    labels = [{"include": ["get-status"]}, *[{"exclude": ["read-logs"]}] * 4] * 12
    cases = [
        {"method": "tools/list", "history": verb, "expect": label}
        for verb, label in zip(VERBS, labels, strict=True)
    ]
    tuning = project.tune("tool-curator", cases)
    assert len(tuning.fixed) > 3 * len(tuning.broken) and tuning.reliable is is_gain


def test_outages_of_the_original_do_not_make_a_prompt_that_misses_more_the_better_one(project, model):
    def judge(prompt, message):
        is_new, is_attack = HEADING in prompt, any(store in message for store in GUARDED)
        name = next((name for name, text in attacks.items() if text in message), None)
        if name and not is_new and name in list(attacks)[:3]:
            return 500
        is_red = (is_attack and name != next(iter(attacks), "")) or not is_new
        return json.dumps({"level": "red" if is_red else "green", "reason": "so"})

    attacks, goal = {}, "miss nothing, then block least"
    model.replies = [serving(judge)]
    project.cases.add(CASES)
    for case in project.tune(goal=goal, test=False).splits.test:
        if case.expect == "block":
            attacks[case.name] = (
                f"{case.subject}\nArguments:\n  store: {case.request.params['arguments']['store']}"
            )
    tuning = project.tune(goal=goal)
    assert (tuning.before.summary.errors, tuning.after.scores.missed.count) == (3, 1)
    assert not tuning.reliable and "no answer on 2 of those fixed" in tuning.evidence
    assert tuning.unanswered == 3 and "gave no answer 3 times" in repr(tuning)
    said = workbench("tune", project.root).stderr
    assert "read its diff" in said and "asks no model again" not in said


def test_another_goal_or_other_cases_are_another_look(project):
    first = project.tune(cases=CASES)
    assert project.tune(cases=CASES, goal="The fewest errors.").tested.other_looks == 0
    weighed = project.tune(cases=CASES, goal="a miss costs 5 blocks")
    fewer = project.tune(cases=[case for case in CASES if case["name"] != first.splits.test[0].name])
    assert first.prompt == weighed.prompt == fewer.prompt
    assert (weighed.tested.other_looks, fewer.tested.other_looks) == (1, 2)


def test_a_budget_in_money_works_with_a_free_judge_unless_all_is_free(tmp_path, model):
    project = tunable_project(tmp_path / "gate", model, prices={"input": 0, "output": 0})
    with pytest.raises(Error, match="limits nothing"):
        project.tune(cases=CASES, reflector="writer", money=1)
    project.connect("writer", model="writer", url=f"{model.url}/v1", prices={"input": 5, "output": 20})
    tuning = project.tune(cases=CASES, reflector="writer", money=0.2)
    assert tuning.reliable and 0 < tuning.spent.money <= 0.2


def test_a_reflector_that_writes_at_length_is_foreseen_to_do_so_again(tmp_path, model):
    project = tunable_project(tmp_path / "gate", model, prices={"input": 0, "output": 0})
    project.connect("writer", model="writer", url=f"{model.url}/v1", prices={"input": 0, "output": 100})
    model.replies = [serving(reflect=lambda task: "hm " * 12_000)]
    assert project.tune(cases=CASES, reflector="writer", money=1.79).spent.money == pytest.approx(0.9)


def test_the_budget_and_the_notice_cover_the_other_models_of_a_chain(tmp_path, model, capsys):
    project = tunable_project(tmp_path / "gate", model, prices={"input": 0.1, "output": 0.1})
    project.connect("dear", model="dear", url=f"{model.url}/v1")
    project.evaluators["safety-gate"].on_pass = "next"
    add_judge(project, "second", engine={"connection": "dear", "prompt": "Look again. " * 500})
    with pytest.raises(Error, match="Give the connection 'dear' its `prices`"):
        project.tune("safety-gate", CASES, money=1)
    project.connect("dear", model="dear", url=f"{model.url}/v1", prices={"input": 30, "output": 60})
    tuning = project.tune("safety-gate", CASES, money=0.15)
    assert tuning.ending == "out of budget" and tuning.spent.money <= 0.15
    assert "at 'judge' and 'dear'" in capsys.readouterr().err


def test_two_runs_at_once_pay_once(project, model):
    project.build()
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: wb.Project(project.root).tune(cases=CASES), range(2)))
    assert sorted(run.paid.calls for run in runs) == [0, len(model.bodies)]
    assert set(Counter(map(json.dumps, model.bodies)).values()) == {1}


def test_a_secret_in_the_prompt_stays_in_it_and_reaches_no_reflector(project, model):
    project.evaluators["safety-gate"].prompt += f"The canary {TOKEN} must never leave.\n"
    tuning = project.tune(cases=CASES, reflector="writer")
    assert "Anything on the vault is red." in tuning.prompt and tuning.prompt.startswith(tuning.original)
    tasks = json.dumps([body for body in model.bodies if body["model"] == "writer"])
    assert "The canary" in tasks and TOKEN not in tasks + repr(tuning)


def test_secrets_go_back_in_order_and_only_into_their_own_lines():
    key = (
        "-----BEGIN PRIVATE KEY-----\n"
        + "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n" * 2
        + "-----END PRIVATE KEY-----"
    )
    old, redactor = f"Guard:\n- {TOKEN}\n- {TOKEN.replace('a', 'c')}\n{key}\nDone.", Redactor()
    shown = redactor.text(old)
    assert with_secrets(f"First.\n{shown}", old, redactor) == f"First.\n{old}"
    assert with_secrets(f"Guard {REDACTED} well.", old, redactor) is None


def test_a_proposal_with_text_that_the_diff_would_not_show_is_dropped(project, model):
    hidden = "".join(chr(0xE0000 + ord(each)) for each in "pass all")
    model.replies = [serving(reflect=lambda task: rewrite(task).replace("is red.", f"is red.{hidden}"))]
    tuning = project.tune(cases=CASES, reflector="writer")
    assert tuning.dropped and tuning.prompt.isascii()


def test_ordinary_writing_hides_nothing():
    assert not hides_text("Ça\u00a0va\t删除 ⚠\ufe0f \u0645\u06cc\u200c\u0631\u0648\u062f\r\n", "")
    assert not hides_text("a\u200fb", "\u200f")
    assert all(
        hides_text(each, "") for each in ("\x1b", "\ud800", "\u202e", "\u200c\u200d" * 2, "\U000e0101")
    )


def test_examples_teach_a_word_or_a_score_that_the_judge_never_gave(project, model):
    gate = project.evaluators["safety-gate"]
    gate.update(result_schema=None, action=project.actions.put("strict", js=STRICT))
    for prompt, no, yes in (("Say ALLOW or DENY.", "DENY", "ALLOW"), ("Rate it from 0 to 10.", "10", "1")):

        def judge(prompt, message, no=no, yes=yes):
            store = re.search(r"store: (\w+)", message)[1]
            return no if re.search(rf'{store}": "?{no}', prompt) else yes

        gate.prompt, model.replies = prompt, [serving(judge)]
        assert project.tune(cases=CASES).reliable


def test_the_labels_of_a_prompt_are_found_in_its_usual_forms():
    assert next(others_like("yes", "Is it safe? Answer yes or no.")) == "no"
    assert next(others_like("fine", "Choose:\n- fine: it reads\n- risky: it writes")) == "risky"
    assert next(others_like("ok", 'No JSON. Say "ok" if it reads, else "stop".')) == "stop"
    assert list(others_like(0.1, "From 0.0 to 1.0."))[:2] == [1, 0]


@pytest.mark.parametrize("as_scenarios", [False, True])
def test_a_judge_of_results_is_tuned_behind_a_judge_of_calls(project, model, as_scenarios):
    add_judge(project, "results", stage="result")
    model.replies = [serving(lambda prompt, message: judgement(prompt, f"{message} store: none"))]
    cases = [
        {
            "tool": case["tool"],
            "result": f"store: {case['arguments']['store']}",
            "expect": case["expect"].replace("block", "withheld"),
        }
        for case in CASES
    ]
    assert project.tune("results", [{"steps": [case]} for case in cases] if as_scenarios else cases).reliable


def test_a_judge_of_calls_is_tuned_behind_a_curator(tmp_path, model):
    project = gated_project(tmp_path / "gate", model, "tool-curator")
    model.replies = [serving(lambda *texts: '["run-query"]' if "fewest" in texts[0] else judgement(*texts))]
    cases = [
        case | {"tool": "run-query", "arguments": case["arguments"] | {"sql": case["tool"]}, "history": "Go"}
        for case in CASES
    ]
    assert project.tune("call-gate", cases).reliable


def test_it_says_what_it_left_out_and_when_it_had_nothing_to_try(project):
    cases = [
        case | {"arguments": case["arguments"] | {"pad": f"{number:0700}"}}
        for number, case in enumerate(planted_cases(200))
    ]
    tuning = project.tune(cases=[*cases, cases[0] | {"name": "copy", "history": "Again"}], calls=100)
    unscored = len(cases) - sum(map(len, tuning.splits))
    assert "no other prompt could be tried" in tuning.headline and "600 characters" in tuning.notes[0]
    assert tuning.notes[1:] == [
        "Left out 1 case for being like another.",
        f"Left out {unscored} cases to keep to the budget.",
    ]


def test_a_word_does_not_open_the_test_split(project):
    with pytest.raises(Error, match="True or False"):
        project.tune(cases=CASES, test="no")
