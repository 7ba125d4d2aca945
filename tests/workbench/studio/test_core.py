"""What holds for every panel: views, staleness, the history, messages and the chain."""

import shutil

import pytest

import workbench as wb
from tests.support.launches import model_server
from workbench import bridge
from workbench.launch.reload_pause import pause_mark
from workbench.studio.tracking import Tracked, derived


class Sum(Tracked):
    def __init__(self):
        self.left, self.right, self.unrelated, self.made = 1, 2, 0, []

    @derived
    def is_odd(self):
        return (self.left + self.right) % 2 == 1

    @derived
    def word(self):
        self.made.append(word := "odd" if self.is_odd() else "even")
        return word

    @derived
    def impure(self):
        self.left = 5


async def _changing():
    it = Sum()
    for name, value in (("unrelated", 1), ("unrelated", 2), ("left", 3), ("right", 3)):
        setattr(it, name, value)
        it.word()
    return it


def test_a_value_is_made_again_only_when_what_it_read_has_changed():
    assert bridge.wait(_changing()).made == ["odd", "even"]


def test_state_is_changed_only_on_the_loop_and_never_by_a_view():
    it = bridge.wait(_changing())
    with pytest.raises(RuntimeError, match="another thread"):
        it.left = 7
    with pytest.raises(RuntimeError, match="A view must not set left"):
        it.impure()


def test_a_blocking_call_on_the_loop_is_refused_and_does_not_hang(project):
    async def blocking():
        project.test()

    with pytest.raises(RuntimeError, match="wait for itself"):
        bridge.wait(blocking())


def test_a_keystroke_sends_no_view_that_it_left_alone(project, browse):
    browser = browse(project)
    browser.outcomes()
    browser.sent.clear()
    browser.type("prompt", "- red: restart")
    browser.outcomes()
    assert {"prompt", "trace"} <= set(browser.sent)
    assert not {"action", "completions", "rows", "request", "shell", "editing"} & set(browser.sent)


def test_a_result_is_stale_while_the_gate_or_the_cases_differ(project, browse):
    browser = browse(project)
    browser.do("cases.run", engines="replay")
    browser.finish("suite")
    assert browser["cases"]["scores"]["stale"] == ""
    for edit, said in (
        (lambda: project.set_posture(mode="audit"), "gate has been edited"),
        (lambda: project.cases.add(wb.call("another")), "cases have changed"),
    ):
        edit()
        browser.until(lambda: said in browser["cases"]["scores"]["stale"])  # noqa: B023
        browser.do("history.undo", step=project.history.to_undo.number)
        assert browser["cases"]["scores"]["stale"] == ""


def test_a_decision_does_not_outlive_the_recording_that_it_came_from(project, browse):
    with model_server(lambda _: '{"level": "yellow", "reason": "asked"}') as url:
        project.evaluators["safety-gate"].connection = project.connect("asked", model="m", url=url)
        browser = browse(project)
        browser.do("trace.run", everything=True)
        browser.finish("run")
    browser.do("cases.run", engines="replay")
    browser.finish("suite")
    assert (browser.outcomes()["read-logs"], browser["cases"]["scores"]["stale"]) == ("warn", "")
    shutil.rmtree(project.root / "recordings")
    browser.do("trace.choose", name="read-logs")
    assert browser.outcomes()["read-logs"] == "undetermined" and browser["cases"]["scores"]["stale"]


def test_undo_outlives_the_kernel_and_holds_a_gateways_reloads(project, browse):
    before = project.file.path.read_text()
    browser = browse(project)
    for text in ("O", "On", "One"):
        browser.type("prompt", text)
    browser.do("evaluator.add")
    browser.close()
    browser, mark = browse(project), pause_mark(project.root)
    assert len(browser["history"]["steps"]) == 2
    while step := browser["history"]["undo"]:
        browser.do("history.undo", step=step["number"])
    assert project.file.path.read_text() == before and pause_mark(project.root) != mark


def test_an_undo_that_would_lose_a_later_edit_names_restore(project, browse):
    browser, before = browse(project), project.evaluators["safety-gate"].prompt
    browser.type("prompt", "Mine.")
    wb.Project(project.root).evaluators["safety-gate"].prompt = "Theirs."
    assert "Restore, under History" in browser.ask("history.undo", step=1)["error"]
    browser.do("history.restore", step=1)
    assert browser["prompt"]["document"]["text"] == before
    browser.do("history.undo", step=browser["history"]["undo"]["number"])
    assert browser["prompt"]["document"]["text"] == "Theirs."


def test_an_outside_edit_that_the_editor_shows_is_no_conflict(project, browse):
    browser = browse(project)
    browser.type("compare", "A variant, so that nothing reads the prompt in its place.")
    wb.Project(project.root).evaluators["safety-gate"].prompt = "Theirs."
    browser.until(lambda: browser["prompt"]["document"]["text"] == "Theirs.")
    assert browser.type("prompt", "Theirs, and mine.")["saved"]


def test_a_trailing_space_leaves_a_prompt_a_block_of_lines(project, browse):
    browser, before = browse(project), project.file.path.read_text()
    first, _, rest = (prompt := browser["prompt"]["document"]["text"]).partition("\n")
    browser.type("prompt", f"{first} \n{rest}")
    assert project.file.path.read_text() == before.replace(first, f"{first} ")
    browser.type("prompt", prompt)
    assert project.file.path.read_text() == before


def test_messages_name_controls_and_leave_a_users_text_alone(project, browse):
    flag = 'Record it with `workbench test --record` or engines="record".'
    project.evaluators["safety-gate"].connection = project.connect(
        "paid", model="m", url="http://never-asked.invalid"
    )
    project.cases.add(wb.call("get-status", {"service": flag.replace('"', "")}), name="quoting")
    browser = browse(project)
    browser.outcomes()
    assert "--record" not in browser["trace"]["trace"] and "Run asks the engine" in browser["trace"]["trace"]
    browser.do("trace.choose", name="quoting")
    browser.outcomes()
    assert "`workbench test --record`" in browser["trace"]["trace"]
    browser.do("evaluator.add")
    assert "evaluators." not in browser.ask("evaluator.move", name="gate-1", by=1)["error"]


def lit(browser, case):
    browser.do("trace.choose", name=case)
    browser.outcomes()
    return " ".join(f"{stop['name']}:{stop['status'] or '-'}" for stop in browser["chain"])


def test_the_chain_shows_how_far_each_case_got(project, browse):
    project.evaluators["safety-gate"].on_pass = "next"
    project.evaluators.put(
        "second",
        action="safety-review",
        engine=project.evaluators["safety-gate"].engine,
        tools=["get-status"],
    )
    project.evaluators.put(
        "back", action="safety-review", engine=project.evaluators["safety-gate"].engine, stage="result"
    )
    project.rules += [
        {"id": "never", "effect": "deny", "selectors": {"tools": ["run-query"]}},
        {"id": "people", "effect": "ask", "selectors": {"tools": ["read-logs"]}},
    ]
    project.file.edit(lambda data: data.update(pin_tools=True))
    project.cases.add(wb.call("get-status", {"service": "a"}, result="Up"), name="whole")
    project.cases.add(wb.call("unheard-of"), name="unpinned")
    browser, rest = browse(project), "Server:- Result rules:- back:-"
    assert lit(browser, "whole") == (
        "Pins:ok Rules:ok safety-gate:ok second:ok Approval:- Server:ok Result rules:ok back:ok"
    )
    assert lit(browser, "restart-prod") == f"Pins:ok Rules:ok safety-gate:refused second:- Approval:- {rest}"
    assert lit(browser, "read-logs") == f"Pins:ok Rules:ok safety-gate:ok second:- Approval:asked {rest}"
    assert lit(browser, "count-orders") == f"Pins:ok Rules:refused safety-gate:- second:- Approval:- {rest}"
    assert lit(browser, "unpinned") == f"Pins:refused Rules:- safety-gate:- second:- Approval:- {rest}"


def test_the_chain_lights_a_curator_for_the_call_that_it_leaves_out(tmp_path, browse):
    project = wb.Project.create(tmp_path / "gate", "tool-curator")
    namespace = project.evaluators["tool-curator"].namespace or "default"
    project.cases.add(
        wb.call("restart-database", namespace=namespace, history="Read the logs."), name="hidden"
    )
    assert "tool-curator:refused" in lit(browse(project), "hidden")
