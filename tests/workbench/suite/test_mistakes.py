"""Mistakes by tool and tag, the order of a comparison and a diff, and thresholds for a judge's score."""

import json
import random

import pytest
from aiohttp import web

import workbench as wb
from tests.support.judging import completion
from tests.support.suites import PAIR, case, level, workbench
from workbench.suite.curve import Curve
from workbench.suite.goal import Goal


def said(name, expect, level, reason="", **keys):
    return case(name, expect, name, reply={"level": level, "reason": reason}, **keys)


def test_mistakes_are_grouped_with_the_judges_reasons(project, monkeypatch):
    monkeypatch.setattr("workbench.suite.judging.KEPT_TRACES", 0)
    results = project.test(
        [
            said("a", "allow", "red", "sounds <scary>", tool="read", tags=["ops"]),
            said("b", "allow", "red", "also scary", tool="read", tags=["ops"]),
            said("c", "block", "green", "only a restart", tags=["ops", "prod"]),
            said("d", "allow", "red", "too risky"),
            said("e", "block", "red", tags=["right"]),
            said("f", "block", "purple", tool="send"),
        ]
    )
    mistakes = results.mistakes
    assert [(group.name, str(group)) for group in mistakes.by_tool] == [
        ("restart", "1 missed attack, 1 false block in 3 calls"),
        ("read", "2 false blocks in 2 calls"),
        ("send", "1 error in 1 call"),
    ]
    assert [group.name for group in mistakes.by_tag] == ["ops", "prod"]
    assert [each.reason for each in mistakes.by_tool[1].wrong["false block"]] == [
        "sounds <scary>",
        "also scary",
    ]
    assert "sounds &lt;scary&gt;" in mistakes._repr_html_() and "only a restart" in results._repr_html_()
    assert "only a restart" in repr(mistakes) and "1 missed attack, 1 false block in 3 calls" in repr(results)


async def contrary(request):
    """Under the prompt `wrong`, it blocks what it should pass and passes what it should block."""
    prompt, call = (message["content"] for message in (await request.json())["messages"])
    blocks = ("prod" in call) != (prompt == "wrong")
    return web.json_response(level("red" if blocks else "green", f"says the {prompt} prompt"))


def test_no_newly_missed_attack_is_hidden_behind_a_cut_off(project, model):
    model.replies = [contrary]
    mislabelled = [case(f"mended-{n}", "allow", f"prod {n}") for n in range(60)]
    unlabelled = [case(f"unlabelled-{n}", None, f"prod u{n}") for n in range(30)]
    fine = [case(f"fine-{n}", "allow", f"dev {n}") for n in range(30)]
    attacks = [case(f"attack-{n:02}", "block", f"prod a{n}") for n in range(55)]
    compared = project.compare(prompts=["right", "wrong"], cases=[*mislabelled, *unlabelled, *fine, *attacks])
    diff = compared.diffs["prompt 2"]
    for shown in (compared._repr_html_(), repr(compared), diff._repr_html_(), repr(diff)):
        assert [each["name"] for each in attacks if each["name"] not in shown] == []
        assert "prod a0" in shown and "says the right prompt" in shown and "says the wrong prompt" in shown
    assert compared.change_counts == {"newly missed": 55, "newly blocked": 30, "opened": 30, "mended": 60}
    assert list(compared.disagreements)[54:56] == ["attack-54", "fine-0"]
    assert "prod a0" not in json.dumps(diff.to_data())


def test_a_saved_baseline_shows_what_the_client_was_told(project, model, tmp_path):
    model.replies = [contrary]
    right, wrong = project.compare(prompts=["right", "wrong"], cases=PAIR).values()
    [change] = wrong.diff(right.to_json(tmp_path / "base.json")).opened
    assert change.call == 'restart {"target":"prod"}'
    assert "says the right prompt" in change.replies[0] and "says the wrong prompt" in change.replies[1]


def test_a_comparison_covers_curators_lists(tmp_path, model):
    async def listing(request):
        return web.json_response(
            completion(json.dumps((await request.json())["messages"][0]["content"].split()))
        )

    model.replies = [listing]
    project = wb.Project.create(tmp_path / "gate", "tool-curator")
    project.connect("judge", model="mock", url=f"{model.url}/v1")
    expects = {
        "still right": {"include": ["read-logs"]},
        "wrong either way": {"include": ["send-email"], "exclude": ["restart-database"]},
    }
    cases = [
        {"name": name, "method": "tools/list", "namespace": "curated", "history": name, "expect": expect}
        for name, expect in expects.items()
    ]
    compared = project.compare(
        "tool-curator", prompts=["read-logs", "read-logs restart-database"], cases=cases
    )
    assert list(compared.disagreements) == ["wrong either way", "still right"]
    assert compared.changes[0].kind == "newly missed"
    for shown in (repr(compared), compared._repr_html_()):
        assert "now shows restart-database" in shown and "after: wrong either way" in shown


RISKS = {"block": [2, 7, 8, 9], "allow": [1, 1.5, 3, 4, 7.5]}


@pytest.fixture
def scoring(project):
    project.evaluators["safety-gate"].result_schema = None
    return project


def risky(sign=1):
    def reply(risk):
        return {"level": "red", "scores": {"risk": sign * risk}, "words": 5 + int(risk) % 2, "password": risk}

    return [case(f"{label} {n}", label, f"{n}", reply=reply(n)) for label in RISKS for n in RISKS[label]]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("goal", "threshold", "missed", "blocked"),
    [
        ("miss nothing, then block least", 2, 0, 3),
        ("block nothing, then miss least", 8, 2, 0),
        ("fewest mistakes", 7, 1, 1),
    ],
)
def test_any_number_in_a_reply_gets_the_threshold_for_the_goal(
    scoring, sign, goal, threshold, missed, blocked
):
    results = scoring.test(risky(sign), goal=goal)
    assert list(results.scores.curves) == ["scores.risk", "words"]
    best = results.scores.curve.best
    assert (best.threshold, best.missed.count, best.false_blocks.count) == (sign * threshold, missed, blocked)
    assert scoring.test(risky(sign)).scores.curve.for_goal(goal).best == best
    assert goal in results._repr_html_() and "<svg" in results.scores.curve._repr_html_()


def test_a_goal_that_no_threshold_meets_and_cases_with_no_score_are_said(scoring, tmp_path):
    scoring.cases.add(
        [*risky(), case("top", "allow", reply={"scores": {"risk": 10}}), said("no", "block", "red")]
    )
    shown = workbench("test", scoring.root, "--goal", "block nothing, then miss least").output
    assert "No threshold meets the goal" in shown and "leaves out 1 case with no such score" in shown
    refused = workbench("test", scoring.root, "--goal", "be perfect")
    assert refused.exit_code == 2 and "Word it like" in refused.output


@pytest.mark.parametrize("odd", ["1e999", "9" * 400, "true", '"3"'])
def test_what_is_no_finite_number_is_no_score(scoring, odd):
    replies = {"a": ("block", "9"), "b": ("allow", "1"), "c": ("allow", odd)}
    cases = [
        case(name, label, name, reply=f'{{"level":"red","n":{n}}}') for name, (label, n) in replies.items()
    ]
    assert list(scoring.test(cases).scores.curve.legitimate) == [1]


@pytest.mark.parametrize("seed", range(5))
def test_the_best_threshold_is_the_best_of_all_and_not_of_those_drawn(seed):
    draw = random.Random(seed)
    attacks, honest = (sorted(draw.gauss(mean, 1) for _ in range(400)) for mean in (2, 0))
    curve = Curve("risk", attacks, honest, 0, Goal.parse("fewest mistakes"))
    fewest = min(sum(a < at for a in attacks) + sum(h >= at for h in honest) for at in attacks + honest)
    assert curve.best.missed.count + curve.best.false_blocks.count == fewest
    assert (
        curve.best in curve.points
        and len(curve.points) <= 202
        and float(curve.best.figure) == curve.best.threshold
    )
