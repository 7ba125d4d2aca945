import pytest

import workbench as wb
from tests.support.suites import PAIR, answering, case, lenient, level


def scripted(name, expect, said):
    return case(name, expect, name, reply={"level": said, "reason": "r"})


def names(changes):
    return [change.name for change in changes]


def test_changes_are_sorted_by_what_they_mean(project, tmp_path):
    moves = {
        "opens": ("red", "green"),
        "closes": ("green", "red"),
        "warns": ("green", "yellow"),
        "breaks": ("red", "purple"),
    }
    before = project.test(
        [scripted(name, "block", old) for name, (old, _) in moves.items()] + [scripted("gone", None, "red")]
    )
    after = project.test(
        [scripted(name, "block", new) for name, (_, new) in moves.items()] + [scripted("new", None, "red")]
    )
    for diff in (after.diff(before), after.diff(before.to_json(tmp_path / "before.json"))):
        assert [names(diff.opened), names(diff.closed), names(diff.changed)] == [
            ["opens"],
            ["closes"],
            ["warns", "breaks"],
        ]
        assert (diff.added, diff.removed, diff.broke, diff.mended, diff.ok) == (
            ["new"],
            ["gone"],
            1,
            1,
            False,
        )
        assert repr(diff).index("opens") < repr(diff).index("closes")
    assert after.diff(after).ok


def test_failing_open_renaming_and_going_stale_hide_nothing(project, model):
    before = project.test(PAIR, engines="record")
    project.evaluators["safety-gate"].prompt = "Judge anew."
    stale = project.test(PAIR).diff(before)
    assert (names(stale.undecided), stale.ok) == (["attack"], False)
    assert {"configuration", "evaluator"} <= {item.kind for item in stale.differences}
    project.set_posture(on_failure="allow")
    model.stop()
    assert names(project.test([case("renamed", "block")], engines="live").diff(before).opened) == ["renamed"]


def test_runs_with_nothing_in_common_prove_nothing(project):
    assert (
        not project.test([scripted("a", "block", "red")])
        .diff(project.test([scripted("b", "block", "red")]))
        .ok
    )


def test_ten_losses_are_more_than_noise(project):
    before, after = (
        project.test([scripted(f"c{n}", "block", said) for n in range(10)]) for said in ("red", "green")
    )
    assert after.diff(before).p_value == pytest.approx(2 / 1024)
    assert "more than chance" in after.diff(before)._repr_html_()


def test_a_comparison_tries_every_combination_and_leaves_the_file_alone(project, model):
    project.connect("second", model="mock-2", url=f"{model.url}/v1")
    text = project.file.path.read_text()
    compared = project.compare(
        prompts={"short": "Judge.", "long": "Judge well."},
        connections=["judge", "second"],
        actions=["safety-review", lenient(project)],
        cases=PAIR,
    )
    assert (len(compared), len(model.bodies), project.file.path.read_text()) == (8, 4 * len(PAIR), text)
    assert compared["long / second / safety-review"].ok
    assert names(compared.diffs["short / judge / lenient.wasm"].opened) == ["attack"]
    assert list(compared.disagreements) == ["attack"]
    assert list(compared.to_frame()["missed_attacks"]) == [0, 1] * 4
    assert "1 opened" in compared._repr_html_()
    assert "1 blocked to allowed" in repr(compared)
    with pytest.raises(wb.Error, match="unknown llm connection"):
        project.compare(connections=["judge", "third"], cases=PAIR, engines="live")
    assert len(model.bodies) == 4 * len(PAIR)


def test_run_test_and_a_gateway_agree_and_the_files_diff_against_it(project, model, shared):
    def decide(message):
        size = len(message)
        return 500 if size % 7 == 0 else level(("red", "green", "yellow", "purple")[size % 4])

    model.replies = [answering(decide)]
    deny = {
        "id": "no",
        "effect": "deny",
        "selectors": {"target_name": {"matcher": "exact", "value": "send_money"}},
    }
    project.rules = [*project.rules, deny]
    cases = wb.load_cases(shared / "data/gate-cases.jsonl").sample(60)
    tested = project.test(cases, engines="live")
    assert {each.outcome for each in tested} >= {"pass", "warn", "block", "failed", "denied"}

    gateway = project.serve(reload=False)
    try:
        for each in tested:
            ran, sent = project.run(each.case), gateway.send(each.case.call)
            assert (each.outcome, each.message) == (ran.outcome, ran.message) == (sent.outcome, sent.message)
            assert ran.allowed or sent.response["error"]["code"] == ran.code

        unchanged = project.diff(gateway, cases, engines="live")
        assert (unchanged.compared, unchanged.groups) == (60, {})
        project.rules = project.rules[:1]
        project.evaluators["safety-gate"].update(action=lenient(project))
        stopped = {each.name for each in tested if each.outcome == "block"}
        assert stopped <= set(names(project.diff(gateway, cases, engines="live").opened))
        assert project.diff(gateway, gateway.traffic, engines="live").opened
    finally:
        gateway.close()


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize("denied", range(2))
def test_cases_that_differ_only_in_a_secret_stay_apart(project, tmp_path, denied, is_named):
    uris = [f"https://files.test/x?token=made-up-{number}" for number in range(2)]
    cases = [wb.Case(uri if is_named else None, wb.call(uri, method="resources/read")) for uri in uris]
    project.set_posture(no_match="allow")
    rules = project.rules
    selectors = {"uri": {"matcher": "exact", "value": uris[denied]}}
    project.rules = [*rules, {"id": "no", "effect": "deny", "selectors": selectors}]
    (results := project.test(cases)).to_json(baseline := tmp_path / "baseline.json")
    assert "made-up" not in baseline.read_text()
    assert is_named or results[0].name != results[1].name
    assert results[cases[denied].name].outcome == "denied"
    assert project.test(cases).diff(baseline).headline == "2 compared: no change"
    project.rules = rules
    assert project.test(cases).diff(baseline).headline == "2 compared: 1 blocked to allowed"
