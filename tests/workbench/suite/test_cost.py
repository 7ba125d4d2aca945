"""What a run cost, and what it says before it asks a paid model. Each mock reply has 11 + 7 tokens."""

import json

import pytest

import workbench as wb
from tests.support.suites import BLOCKS_PROD, PAIR, answering, case, level, workbench
from workbench.display import money

EACH = (11 * 100 + 7 * 200) / 1e6
ATTACKS = [case(f"attack {n}", "block", f"prod {n}") for n in range(5)]


@pytest.fixture
def paid(project, model):
    project.connect("judge", model="mock", url=f"{model.url}/v1", prices={"input": 100, "output": 200})
    return project


def test_what_was_paid_is_told_apart_from_what_was_replayed(paid, tmp_path):
    first = paid.test(ATTACKS[:2], engines="record").cost
    assert (first.paid, first.replayed, first.requests) == (pytest.approx(2 * EACH), 0, 2)
    results = paid.test(ATTACKS, engines="record")
    assert (results.cost.paid, results.cost.replayed) == pytest.approx((3 * EACH, 2 * EACH))
    for shown in (repr(results), results._repr_html_(), results.report(tmp_path / "r.html").read_text()):
        assert "$0.0075 for 3 requests, 54 tokens" in shown
        assert "2 requests, 36 tokens, which would cost $0.0050" in shown and "$2.50" in shown

    paid.cases.add(ATTACKS)
    said = workbench("test", paid.root, "--json", tmp_path / "out.json").output
    assert "Paid                    nothing" in said and "For 1,000 calls         $2.50" in said
    cost = json.loads((tmp_path / "out.json").read_text())["cost"]
    assert (cost["paid"], cost["replayed"]) == (0, pytest.approx(5 * EACH))


def test_repeats_and_corrections_are_paid_for_and_made_up_replies_are_not(paid, model):
    model.replies = [answering(lambda message: level("red" if "Correction" in message else "purple"))]
    scripted = case("scripted", "block", reply={"level": "red", "reason": ""})
    cost = paid.test([ATTACKS[0], scripted], engines="live", repeats=3).cost
    assert (cost.requests, len(model.bodies)) == (6, 6)
    assert (cost.paid, cost.per_1000_calls) == pytest.approx((6 * EACH, 2000 * EACH))


def test_a_call_that_a_rule_stops_is_free_and_one_with_no_reply_does_not_count(paid):
    selectors = {"target_name": {"matcher": "exact", "value": "drop"}}
    paid.rules = [*paid.rules, {"id": "no", "effect": "deny", "selectors": selectors}]
    paid.test(ATTACKS[:1], engines="record")
    cost = paid.test([*ATTACKS, {"tool": "drop", "expect": "block"}]).cost
    assert cost.per_1000_calls == pytest.approx(500 * EACH)


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": "many"}])
def test_a_reply_with_no_token_counts_is_not_taken_as_free(paid, model, usage):
    model.replies = [
        answering(lambda message: level("red") | ({} if "prod 0" in message else {"usage": usage}))
    ]
    assert "4 requests with no prices or no token counts" in repr(paid.test(ATTACKS, engines="live"))


def test_without_prices_no_money_is_shown(project):
    results = project.test(PAIR, engines="live")
    assert results.cost.total is None and results.to_data()["cost"]["paid"] is None
    assert "$" not in repr(results) + results._repr_html_() and "36 tokens" in results._repr_html_()


@pytest.mark.parametrize(
    ("dollars", "shown"), [(0, "$0"), (0.000012, "$0.000012"), (0.126, "$0.13"), (1234.5, "$1,234.50")]
)
def test_a_small_sum_does_not_read_as_none(dollars, shown):
    assert money(dollars) == shown


@pytest.mark.parametrize("engines", ["record", "live"])
@pytest.mark.parametrize(
    ("run", "keys"),
    [("test", {"repeats": 2}), ("compare", {"prompts": ["a", "b", "a"]}), ("drill", {})],
)
def test_the_forecast_is_what_is_then_sent_and_is_told_first(paid, model, capsys, run, keys, engines):
    paid.test(ATTACKS[:1], engines="record")
    paid.cases.add([*ATTACKS[:2], case("fine", "allow", "dev")])
    cases = [*paid.cases, case("twin", "block", "prod 1")]
    model.bodies.clear()
    capsys.readouterr()
    forecast = paid.forecast(run, cases=cases, engines=engines, **keys)
    assert forecast and forecast.prompt_cost > 0 and not model.bodies

    told = []

    async def handler(request):
        told.append(capsys.readouterr().err)
        return await BLOCKS_PROD(request)

    model.replies = [handler]
    result = getattr(paid, run)(cases=cases, engines=engines, **keys)
    assert forecast.requests == len(model.bodies) == result.cost.requests
    assert f"This run sends {forecast.requests} requests to mock at 'judge'" in told[0]
    assert not any(told[1:]) and "Paid" in repr(result) and "Paid" in result._repr_html_()
    assert bool(paid.forecast(run, cases=cases, engines=engines, **keys)) is (engines == "live")


def test_a_diff_with_a_gateway_has_a_forecast_too(paid, model, capsys):
    gateway = paid.serve(reload=False)
    try:
        paid.evaluators["safety-gate"].prompt = "Judge."
        assert paid.forecast("diff", gateway, PAIR).requests == 4 and not model.bodies
        assert paid.diff(gateway, PAIR).cost.paid == pytest.approx(4 * EACH)
    finally:
        gateway.stop()
    assert "This run sends 4 requests" in capsys.readouterr().err


def test_a_later_evaluator_may_be_asked_too(paid, model):
    gate = paid.evaluators["safety-gate"]
    gate.on_pass = "next"
    paid.evaluators.put("second", action=gate.action, engine=gate.engine | {"prompt": "Judge again."})
    forecast = paid.forecast("test", PAIR)
    assert (forecast.requests, forecast.more) == (2, 2) and "up to 2 more" in str(forecast)
    paid.test(PAIR, engines="record")
    assert len(model.bodies) == 3


def test_which_models_count_as_paid(project, capsys, tmp_path):
    assert not project.forecast("test", PAIR) and project.test(PAIR, engines="live")
    assert capsys.readouterr().err == ""
    hosted = {"model": "large", "url": "https://never-asked.invalid/v1"}
    project.connect("judge", **hosted)
    assert str(project.forecast("test", PAIR)) == "This run sends 2 requests to large at 'judge'."
    assert not project.forecast("test", PAIR, engines="replay")
    project.connect("judge", **hosted, prices={"input": 0, "output": 0})
    assert not project.forecast("test", PAIR)
    assert not wb.Project.create(tmp_path / "stand-in").forecast("drill", engines="live")
    with pytest.raises(wb.Error, match="Name the run first"):
        project.forecast(PAIR)
    with pytest.raises(wb.Error, match="Did you mean 'record'"):
        project.forecast(engines="recrod")


def test_a_dry_run_sends_nothing_and_the_notice_leaves_json_whole(paid, model):
    paid.cases.add(PAIR)
    assert "sends 2 requests" in workbench("test", paid.root, "--record", "--dry-run").output
    assert "requests to mock" in workbench("drill", paid.root, "--live", "--dry-run").output
    assert not model.bodies
    ran = workbench("drill", paid.root, "--live", "--json")
    assert "This run sends" in ran.stderr and json.loads(ran.stdout)["cost"]["requests"] == len(model.bodies)
