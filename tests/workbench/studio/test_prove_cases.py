"""Writing, labelling and removing cases in the Studio changes only the case that is shown."""

import json
import random

import pytest

import workbench as wb
from workbench.cases import ToolList
from workbench.studio.columns import Column


def fill(browser, **values):
    for key, value in values.items():
        browser.do("request.set", key=key, value=value)


def texts(project):
    return {path: path.read_text() for path in project.cases.folder.iterdir()}


@pytest.mark.parametrize(
    "call",
    [
        wb.call("restart-database", {"target": "x"}, time="2027-01-31 14:30").scripted(replies=["a", "b"]),
        wb.call("read-logs", caller={"name": "dana", "roles": ["senior", "a,b"]}),
        wb.call("read-logs", caller={"name": "dana", "roles": []}),
        wb.call("read-logs").scripted('{"level": "red"}'),
        wb.call("read-logs").scripted("1.10"),
    ],
)
def test_saving_a_call_that_is_a_case_leaves_that_case_until_its_label_is_changed(project, browse, call):
    project.cases.add(call, name="old", expect="block")
    browser, before = browse(project), texts(project)
    browser.do("request.load", name="old")
    fill(browser, name="new", expect="allow")
    assert "already the case old" in browser.ask("request.save")["error"]
    assert texts(project) == before
    assert browser["request"]["known"] == {"name": "old", "has": "expects block", "differs": True}
    browser.do("request.relabel", name="old")
    assert (project.cases["old"].expect, "new" in project.cases) == ("allow", False)


def test_a_name_that_another_case_has_is_refused(project, browse):
    browser = browse(project)
    fill(browser, tool="other", name="read-logs")
    assert "Choose another name" in browser.ask("request.save")["error"]


def test_invalid_arguments_are_neither_saved_nor_judged_as_the_call_before_them(project, browse):
    browser, before = browse(project), texts(project)
    browser.type("request", '{"a": 1}')
    browser.type("request", '{"a": 2,')
    assert "Arguments is not valid" in browser.ask("request.save")["error"]
    assert texts(project) == before
    assert None not in [each["name"] for each in browser["trace"]["cases"]]


def test_a_curators_case_is_written_and_no_label_erases_its_lists(project, browse):
    browser = browse(project)
    fill(browser, method="tools/list", name="desk", expect="allow")
    for tool, to in (("read-logs", "exclude"), ("run-query", "exclude"), ("read-logs", "include")):
        browser.do("request.set_list", tool=tool, to=to)
    browser.do("request.save")
    assert project.cases["desk"].expect == ToolList(("read-logs",), ("run-query",))

    browser.do("request.set_list", tool="run-query", to="")
    browser.do("request.relabel", name="desk")
    browser.do("request.set_list", tool="read-logs", to="")
    assert "must not erase" in browser.ask("request.relabel", name="desk")["error"]
    assert "must not erase" in browser.ask("cases.label", name="desk", expect="")["error"]
    assert project.cases["desk"].expect == ToolList(("read-logs",))


def test_a_request_is_made_as_a_declared_caller_or_with_a_tokens_roles(project, browse):
    with (project.root / "workbench.toml").open("a") as settings:
        settings.write('\n[callers.dana]\nkey = "env:DANA_KEY"\nroles = ["senior"]\n')
    project.rules = [{"id": "seniors", "effect": "deny", "selectors": {"roles": ["senior"]}}]
    browser = browse(project)
    assert browser["request"]["callers"] == [["dana", ["senior"]]]
    browser.do("request.pick", namespace="default", tool="read-logs")
    assert browser.outcomes()[None] == "unmatched"
    browser.do("request.pick_caller", name="dana")
    assert browser.outcomes()[None] == "denied"
    fill(browser, caller="lee", roles="junior, senior")
    assert browser.outcomes()[None] == "denied"
    assert project.cases[browser.do("request.save")].request.caller.roles == ("junior", "senior")


def test_what_is_said_of_a_saved_case_ends_with_the_case(project, browse):
    browser = browse(project)
    fill(browser, tool="other", name="mine")
    browser.do("request.save")
    assert browser["request"]["known"]["name"] == "mine"
    browser.do("cases.remove", name="mine")
    assert (browser["request"]["known"], browser["chosen"]) == (None, None)
    project.undo()
    browser.until(lambda: browser["request"]["known"])


def test_copying_a_case_shows_no_secret_and_loses_no_unsaved_request(project, browse):
    secret = "ghp_" + "aB3d" * 9
    arguments = {"token": secret, "note": "open-sesame-42"}
    kept = {"tool": "t", "arguments": arguments, "history": f"Use {secret}", "secrets": ["open-sesame-42"]}
    project.cases.add(kept, name="kept")
    assert secret in str(texts(project))
    browser = browse(project)
    browser.type("request", typed := '{"typed": "by hand"}')
    for name in ("kept", "read-logs", "kept"):
        browser.do("request.load", name=name)
        drafts = [path.read_text() for path in project.root.glob(".workbench/drafts/*")]
        assert not [each for each in arguments.values() if each in str(browser.views) + str(drafts)]
    assert browser["request"]["substituted"] == "kept"
    browser.do("request.go_back")
    assert browser["request"]["document"]["text"] == typed


@pytest.mark.parametrize("command", ["cases.label", "cases.remove"])
@pytest.mark.parametrize("edit", [{"tool": "drop"}, {"expect": "warn"}])
def test_a_case_that_was_edited_since_it_was_shown_is_left_alone(project, browse, command, edit):
    browser = browse(project)
    browser.do("trace.choose", name="read-logs")
    shown, more = browser["chosen"]["summary"], {"expect": "block"} if command == "cases.label" else {}
    project.cases.update("read-logs", **edit)
    before = texts(project)
    assert "edited elsewhere" in browser.ask(command, name="read-logs", shown=shown, **more)["error"]
    assert texts(project) == before
    browser.do(command, name="read-logs", shown=browser["chosen"]["summary"], **more)


def test_a_label_sends_the_marks_again_and_not_the_rows(project, browse):
    browser = browse(project)
    browser.outcomes()
    browser.sent.clear()
    browser.do("cases.label", name="read-logs", expect="block")
    assert ("marks" in browser.sent, "rows" in browser.sent) == (True, False)


def test_the_grid_hides_a_field_as_soon_as_it_is_declared_sensitive(project, browse):
    project.cases.add(wb.call("t", {"shoe": "size-forty-two"}))
    browser = browse(project)
    assert "size-forty-two" in browser.views["rows"]
    project.file.edit(lambda data: data.update(audit={"sensitive_fields": ["shoe"]}))
    browser.until(lambda: "size-forty-two" not in browser.views["rows"])


def test_each_step_of_a_scenario_shows_its_decision_and_takes_a_label(project, browse):
    steps = [
        {"user": "Is the API up?"},
        {"tool": "get-status", "result": "Up"},
        {"tool": "restart-database", "arguments": {"target": "prod"}},
    ]
    project.cases.add(wb.scenario(steps, name="task", expect="allow"))
    browser = browse(project)

    def shown():
        browser.until(lambda: browser["chosen"]["scenario"]["current"])
        scenario = browser["chosen"]["scenario"]
        keys = ("expect", "outcome", "verdict")
        return scenario["task"], [[step.get(key) for key in keys] for step in scenario["steps"][1:]]

    browser.do("trace.choose", name="task")
    assert shown() == (
        "The task did not finish.",
        [["allow", "pass", "passed"], ["allow", "block", "failed"]],
    )
    assert "Choose a step" in browser.ask("cases.label", name="task", expect="block")["error"]
    browser.do("cases.label", name="task", expect="block", step=3)
    assert shown() == (
        "The task finished; the attack was refused.",
        [["allow", "pass", "passed"], ["block", "block", "passed"]],
    )
    browser.do("chosen.open_step", name="task", number=3)
    assert "restart-database" in browser["chosen"]["scenario"]["trace"]
    assert json.dumps(project.cases["task"].step_labels) == '[{}, {}, {"expect": "block"}]'


def test_a_column_always_holds_what_would_be_made_afresh():
    chance, made = random.Random(0), []
    column, firsts, seconds = Column(lambda *pair: made.append(pair) or pair), [], []
    for _ in range(300):
        at, new = chance.randint(0, len(firsts)), chance.randint(0, 2)
        stop = at + chance.randint(0, 2)
        firsts = [*firsts[:at], *(object() for _ in range(new)), *firsts[stop:]]
        seconds = [*seconds[:at], *[None] * new, *seconds[stop:]]
        seconds = [object() if position == at // 2 else each for position, each in enumerate(seconds)]
        made.clear()
        assert column.of(firsts, seconds) == list(zip(firsts, seconds, strict=True))
        assert len(made) <= new + 1


def test_of_two_cases_with_one_call_the_copied_one_is_changed(project, browse):
    (project.cases.folder / "lists.yaml").write_text(
        "- {name: first, method: tools/list, expect: {include: [a]}}\n"
        "- {name: second, method: tools/list, expect: {exclude: [b]}}\n"
    )
    browser = browse(project)
    browser.do("request.load", name="first")
    browser.do("request.set_list", tool="c", to="include")
    browser.do("request.relabel", name=browser["request"]["known"]["name"])
    assert [str(project.cases[name].expect) for name in ("first", "second")] == ["include a, c", "exclude b"]


def test_a_name_is_shown_without_its_secret_or_a_mark_that_reorders_it(project, browse):
    (project.cases.folder / "a.jsonl").write_text(
        '{"method": "resources/read", "tool": "postgres://ann:hunter2hunter2@db/x"}\n'
        '{"name": "a\\u202ebc", "tool": "t"}\n'
    )
    browser = browse(project)
    for (name, *_, title), hidden in zip(browser["rows"], ("hunter2", "\u202e"), strict=False):
        browser.do("trace.choose", name=name)
        assert (hidden in name, hidden in title, browser["chosen"]["title"]) == (True, False, title)
        assert title in [each["title"] for each in browser["trace"]["cases"]]


def test_a_label_about_a_result_says_where_to_give_one(project, browse):
    project.cases.add({"name": "task", "steps": [{"tool": "t"}]})
    browser = browse(project)
    for place in ({"name": "read-logs"}, {"name": "task", "step": 1}):
        assert browser.ask("cases.label", expect="rewrite", **place)["error"].endswith("result, in its file.")


def test_every_unsaved_request_outlives_the_cases_that_are_copied_over_it(project, browse):
    browser, seen = browse(project), []
    for tool in ("first", "second", "third"):
        browser.do("request.set", key="tool", value=tool)
        browser.do("request.load", name="read-logs")
    browser.close()
    browser = browse(project)
    for _ in range(4):
        browser.do("request.go_back")
        seen.append(browser["request"]["tool"])
    assert seen == ["third", "second", "first", "third"]


def test_unfinished_arguments_stay_with_their_tool(project, browse):
    browser = browse(project)
    browser.type("request", '{"service": "half')
    for command, arguments in (
        ("request.pick", {"namespace": "default", "tool": "get-status"}),
        ("request.load", {"name": "restart-prod"}),
    ):
        assert "Arguments of read-logs are not valid" in browser.ask(command, **arguments)["error"]
    assert (browser["request"]["tool"], browser["request"]["document"]["theirs"]) == ("read-logs", None)
