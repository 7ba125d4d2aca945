"""Suites, comparisons, drills, tuning and the report in the Studio: their cost, and when they go stale."""

import asyncio
import json
import threading

import pytest

import workbench as wb
from gateway.files import write_atomic
from tests.support.judging import completion
from tests.support.suites import PAIR, Model, answering, case, gated_project
from tests.support.tuning import planted_cases, serving, tunable_project

GATE = "safety-gate"
PRICES = {"input": 1, "output": 2}


@pytest.fixture
def server():
    with Model() as server:
        yield server


@pytest.fixture
def paid(tmp_path, server):
    project = gated_project(tmp_path / "paid", server)
    project.connect("judge", model="mock", url=f"{server.url}/v1", prices=PRICES)
    project.cases.add(PAIR)
    return project


def run(browser, job, command, **arguments):
    browser.do(command, **arguments)
    assert browser.finish(job)["error"] is None


def notice(browser, job):
    browser.until(lambda: job in browser["paying"] or not browser["jobs"][job]["busy"])
    return browser["paying"][job]


def test_using_the_variant_twice_is_using_it_once_and_can_be_undone(project, browse):
    browser, before = browse(project), project.file.path.read_text()
    browser.type("compare", "A better prompt.")
    for _ in range(2):
        browser.do("compare.use", name=GATE)
        assert (project.evaluators[GATE].prompt, browser["compare"]["differs"]) == ("A better prompt.", False)
    project.undo()
    assert project.file.path.read_text() == before


def test_a_drill_and_a_comparison_are_stale_while_the_cases_differ(project, browse):
    project.set_posture(on_failure="allow")
    browser = browse(project)
    browser.type("compare", "- green: restart")
    run(browser, "compare", "compare.run", vary="prompts", names=[])
    run(browser, "drill", "drill.run", engines="replay")
    browser.do("cases.label", name="read-logs", expect="block")
    assert "cases have changed" in browser["drill"]["drill"]["stale"] == browser["comparison"]["stale"]
    assert "Run drill again" in browser.ask("drill.save")["error"]
    project.undo()
    browser.until(lambda: not (browser["drill"]["drill"]["stale"] or browser["comparison"]["stale"]))

    browser.do("drill.save")
    assert "Saved" in browser["drill"]["said"]
    browser.do("cases.remove", name=project.cases.tagged("drill")[0].name)
    assert browser["drill"]["said"] == ""


def test_a_comparison_of_actions_is_stale_once_the_unused_one_is_edited(project, browse):
    source = "import { pass } from 'wanaku:evaluator/response';\nexport function evaluate(ctx) { pass(); }\n"
    project.actions.put("other", js=source)
    browser = browse(project)
    run(browser, "compare", "compare.run", vary="actions", names=["other"])
    assert browser["comparison"]["stale"] == ""
    project.actions.put("other", js=f"{source}// Edited.\n")
    browser.until(lambda: browser["comparison"]["stale"])


def test_a_comparison_names_every_harmful_change(project, browse):
    kinds = [("read", "allow")] * 70 + [("restart", "block")] * 15
    project.cases.add(
        {"name": f"c{n}-x", "tool": tool, "arguments": {"n": n}, "expect": expect}
        for n, (tool, expect) in enumerate(kinds)
    )
    browser = browse(project)
    browser.type("compare", "- green: restart\n- red: read")
    run(browser, "compare", "compare.run", vary="prompts", names=[])
    (worst, missed), *others = browser["comparison"]["changes"]
    assert worst == "newly missed"
    assert all(f"c{n}-x" in missed and f"c{n}-x" in browser["comparison"]["html"] for n in range(70, 85))
    assert {f"c{n}-x" for n in range(70)} <= {name for _, names in others for name in names}


@pytest.mark.parametrize(
    ("job", "command", "arguments"),
    [
        ("suite", "cases.run", {"engines": "record"}),
        ("compare", "compare.run", {"vary": "prompts", "names": []}),
        ("drill", "drill.run", {"engines": "record"}),
        ("run", "trace.run", {"everything": True}),
    ],
)
def test_no_paid_request_is_sent_before_their_number_is_agreed(paid, server, browse, job, command, arguments):
    browser = browse(paid)
    browser.type("compare", "Another prompt.")
    browser.do(command, **arguments)
    notice(browser, job)
    browser.do("shell.cancel", job=job)
    assert (browser.finish(job)["line"], browser["paying"], len(server.requests)) == ("Cancelled.", {}, 0)

    browser.do(command, **arguments)
    browser.do("paying.agree", job=job, notice=(said := notice(browser, job)))
    assert browser.finish(job)["error"] is None
    assert f"sends {len(server.requests)} requests" in said
    run(browser, job, command, **arguments)  # All is recorded by now, so nothing is asked.


def test_a_lone_paid_request_beside_an_editor_is_sent_at_once_and_named(paid, server, browse):
    browser = browse(paid)
    browser.do("trace.run")
    assert browser.finish("run")["line"] == "That needed one paid request, to mock at 'judge'."
    browser.do("trace.run")
    assert (browser.finish("run")["line"], len(server.requests)) == ("", 1)


def test_runs_that_lacked_replies_are_stale_once_one_is_recorded(paid, server, browse):
    browser = browse(paid)
    browser.type("compare", "Another prompt.")
    server.replies, answering_well = [answering(lambda _: 401)], server.replies
    browser.do("compare.run", vary="prompts", names=[])
    browser.do("paying.agree", job="compare", notice=notice(browser, "compare"))
    browser.finish("compare")
    run(browser, "suite", "cases.run", engines="replay")
    run(browser, "drill", "drill.run", engines="replay")

    def stale():
        return [
            it["stale"]
            for it in (browser["cases"]["scores"], browser["drill"]["drill"], browser["comparison"])
        ]

    assert stale() == ["", "", ""]
    server.replies = answering_well
    run(browser, "run", "trace.run")
    assert all("recorded since" in each for each in stale())
    run(browser, "report", "report.write")
    assert "1 passed, 0 failed, 1 error. It has no drill" in browser["report"]["holds"]


@pytest.mark.parametrize("edited", ["{force: true, n: 2}", "{force: 1.0, n: 2}", "{n: 2, force: 1}"])
def test_results_are_stale_once_an_argument_has_another_type_or_place(project, browse, edited):
    (path := project.cases.folder / "a.yaml").write_text("- {name: a, tool: t, arguments: {force: 1, n: 2}}")
    browser = browse(project)
    run(browser, "suite", "cases.run", engines="replay")
    write_atomic(path, path.read_text().replace("{force: 1, n: 2}", edited))
    browser.until(lambda: browser["cases"]["scores"]["stale"])
    assert '{"force":1,"n":2}' not in browser["rows"][0]


def test_cases_that_are_added_while_the_notice_waits_are_asked_about_again(paid, server, browse):
    browser = browse(paid)
    browser.do("cases.run", engines="record")
    first = notice(browser, "suite")
    paid.cases.add(case("third", "allow", "test"))
    browser.do("paying.agree", job="suite", notice=first)
    browser.until(lambda: "3 requests" in browser["paying"].get("suite", ""))
    assert server.requests == []


def test_a_suite_shows_its_cost_its_mistakes_and_the_threshold_for_the_goal(paid, server, browse):
    def reply(message):
        risk = next(int(word[5:]) for word in message.split() if word.startswith("risk-"))
        content = json.dumps({"level": "green", "reason": "it looks harmless", "risk": risk})
        return completion(content) | {"usage": {"prompt_tokens": 1000, "completion_tokens": 10}}

    server.replies = [answering(reply)]
    for name in paid.cases.names:
        paid.cases.remove(name)
    risks = {1: "allow", 2: "block", 3: "allow", 4: "allow", 8: "block", 9: "block"}
    paid.cases.add([case(f"c{risk}", label, f"risk-{risk}", tags=["db"]) for risk, label in risks.items()])
    paid.evaluators[GATE].result_schema = None
    browser = browse(paid)
    browser.do("cases.run", engines="record")
    browser.do("paying.agree", job="suite", notice=notice(browser, "suite"))
    browser.finish("suite")
    html = browser["cases"]["scores"]["html"]
    assert all(each in html for each in ("$", "Mistakes by tool", "Mistakes by tag", "it looks harmless"))
    assert "<b>8</b>" in browser["cases"]["curves"][0][1]
    browser.do("cases.set_goal", goal="miss nothing, then block least")
    assert "<b>2</b>" in browser["cases"]["curves"][0][1]


def test_the_report_covers_every_case_and_takes_only_a_current_drill(project, browse):
    browser = browse(project)
    run(browser, "suite", "cases.run", engines="replay", names=["read-logs"])
    assert browser["cases"]["covers"] == 1
    run(browser, "drill", "drill.run", engines="replay")
    run(browser, "report", "report.write")
    first = project.root / browser["report"]["file"]
    assert all(name in first.read_text() for name in project.cases.names)
    assert "has the drill" in browser["report"]["holds"]

    browser.do("cases.label", name="read-logs", expect="block")
    assert browser["report"]["stale"]
    run(browser, "report", "report.write")
    assert "1 failed, 0 errors. It has no drill" in browser["report"]["holds"]
    (project.root / browser["report"]["file"]).unlink()
    browser.until(lambda: "file" not in browser["report"])
    assert first.exists()


def test_scored_prompts_are_compared_and_restored(project, browse):
    browser, original = browse(project), project.evaluators[GATE].prompt
    run(browser, "suite", "cases.run", engines="record")
    browser.type("prompt", "- green: restart")
    run(browser, "suite", "cases.run", engines="record")
    browser.do("versions.read")
    shown = browser["versions"]
    (_, sha256, _), (_, _, is_in_use) = shown["versions"]
    assert (is_in_use, shown["pair"], "<svg" in shown["html"]) == (True, [1, 2], True)
    assert "restart-prod" in shown["diff"]
    assert "another prompt" in browser.ask("versions.restore", name=GATE, number=2, sha256=sha256)["error"]
    browser.do("versions.restore", name=GATE, number=1, sha256=sha256)
    assert (project.evaluators[GATE].prompt, browser["versions_are_outdated"]) == (original, True)


def test_tuning_is_agreed_to_cancelled_resumed_and_adopted(tmp_path, server, browse):
    project = tunable_project(tmp_path / "tuned", server, prices=PRICES)
    browser, before, cancelled = browse(project), project.file.path.read_text(), threading.Event()
    settings = {"name": GATE, "budget": "400", "unit": "calls", "reflector": "writer"}
    assert "plain number" in browser.ask("tune.run", **settings | {"budget": "lots"})["error"]
    assert "be measured" in browser.ask("tune.run", **settings, goal="be nice")["error"]
    browser.do("tune.run", **settings)
    browser.do("paying.agree", job="tune", notice=notice(browser, "tune"))
    assert "There are 0 cases" in browser.finish("tune")["error"]
    project.cases.add(planted_cases())
    browser.until(lambda: "tune" not in browser["jobs"])

    async def held(request):
        while len(server.requests) > 8 and not cancelled.is_set():
            await asyncio.sleep(0.01)
        return await serving()(request)

    server.replies = [held]
    browser.do("tune.run", **settings)
    said = notice(browser, "tune")
    assert ("400 calls" in said, server.requests) == (True, [])
    browser.do("paying.agree", job="tune", notice=said)
    browser.until(lambda: len(server.requests) > 8)
    browser.do("shell.cancel", job="tune")
    browser.until(lambda: "Stopping" in browser["jobs"]["tune"]["line"])
    cancelled.set()
    browser.finish("tune")
    assert "nterrupted" in browser["tune"]["result"]["html"]

    browser.do("tune.run", **settings)
    browser.do("paying.agree", job="tune", notice=notice(browser, "tune"))
    assert browser.finish("tune")["error"] is None
    assert (browser["tune"]["is_reliable"], browser["tune"]["result"]["stale"]) == (True, "")
    assert project.file.path.read_text() == before
    browser.do("tune.adopt", name=GATE)
    assert browser["tune"]["is_adopted"]
    assert "vault" in project.evaluators[GATE].prompt
    project.undo()
    browser.until(lambda: browser["tune"]["can_adopt"])


def test_the_variant_that_is_used_is_the_one_shown_even_after_a_conflict(project, browse):
    browser = browse(project)
    shown = browser["compare"]["document"]
    wb.Project(project.root).evaluators[GATE].prompt = "Theirs."
    browser.do("shell.edit", key=shown["key"], text="Mine.", base=shown["base"])
    browser.do("compare.use", name=GATE)
    assert project.evaluators[GATE].prompt == "Mine."


def test_a_request_and_a_variant_from_another_notebook_are_shown_before_they_can_be_used(project, browse):
    here, there = browse(project), browse(wb.Project(project.root))
    for tool in ("first", "second"):
        there.do("request.set", key="tool", value=tool)
        here.until(lambda tool=tool: here["request"]["tool"] == tool)
    there.type("compare", "Theirs.")
    here.until(lambda: here["compare"]["document"]["text"] == "Theirs.")
