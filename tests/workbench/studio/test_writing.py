"""The evaluator, connection, schema, rules and Rego panels."""

import re
from textwrap import dedent

import pytest
from aiohttp import web

import workbench as wb
from gateway.model import jsontext
from tests.support.suites import Model, level
from tests.workbench.project.test_kept_text import FILE
from workbench.studio.rule_starts import STARTS

GATE = "safety-gate"


def text(project):
    return project.file.path.read_text()


@pytest.fixture
def commented(project):
    project.file.path.write_text(FILE)
    return project


def test_a_new_evaluator_inherits_no_prompt_and_no_draft(project, browse):
    browser = browse(project)
    browser.do("evaluator.add")
    fresh = browser["prompt"]["document"]["text"]
    browser.type("prompt", "The deleted one's.")
    browser.type("schema", "type: objekt")
    browser.do("evaluator.set_engine", name="gate-1", engine="passthrough")
    browser.do("evaluator.delete", name="gate-1")
    browser.do("evaluator.add")
    assert (browser["prompt"]["document"]["text"], browser["schema"]["document"]["text"]) == (fresh, "")

    browser.do("evaluator.rename", name=browser["evaluator"]["chosen"]["name"], to="gate-1")
    assert browser["schema"]["document"]["text"] == ""
    assert "type: objekt" in [file.read_text() for file in project.root.glob(".workbench/replaced/*")]


def test_a_variant_follows_its_evaluator_through_a_rename(project, browse):
    browser = browse(project)
    browser.type("compare", "My variant.")
    browser.do("evaluator.rename", name=GATE, to="renamed")
    assert browser["compare"]["document"]["text"] == "My variant."


def test_add_works_after_a_rename_and_a_shared_action_is_named(project, browse):
    browser = browse(project)
    browser.do("evaluator.add")
    browser.do("evaluator.rename", name="gate-1", to="first")
    browser.do("evaluator.add")
    assert browser["evaluator"]["chosen"]["shared_with"] == []
    project.evaluators["first"].action = project.actions.put("own", js="export function evaluate() {}")
    browser.do("evaluator.update", name="gate-2", key="action", value="own")
    assert browser["evaluator"]["chosen"]["shared_with"] == ["first"]


@pytest.mark.parametrize(
    ("panel", "old", "new"),
    [
        ("schema", "properties:", "propertiesx:"),
        ("policy", dedent(FILE[FILE.index("    # Asked") : FILE.index("    # Everything")]), ""),
        ("prompt", "call.", "call. "),
    ],
)
def test_typing_and_taking_it_back_leaves_the_file_as_it_was(commented, browse, panel, old, new):
    browser = browse(commented)
    shown = browser[panel]["document"]["text"]
    assert old in shown
    assert browser.type(panel, shown.replace(old, new))["saved"]
    assert "\\n" not in text(commented)
    browser.type(panel, shown)
    assert text(commented) == FILE


@pytest.mark.parametrize(
    ("panel", "old", "new"),
    [("schema", "properties:", "propertiesx:"), ("schema", "enum:", "enu:"), ("policy", None, "[]")],
)
def test_a_slip_in_a_new_project_and_its_undo_leave_the_file_as_it_was(project, browse, panel, old, new):
    browser, before = browse(project), text(project)
    shown = browser[panel]["document"]["text"]
    assert browser.type(panel, shown.replace(old or shown, new))["saved"]
    assert text(project) != before
    browser.type(panel, shown)
    assert text(project) == before


def test_the_editors_show_and_keep_the_authors_own_spelling(project, browse):
    browser = browse(project)
    assert "level: {enum: [green, yellow, red]}" in browser["schema"]["document"]["text"]
    browser.type("schema", typed := '{"type":   "number", "maximum": 1.10}\n')
    assert browse(project)["schema"]["document"]["text"] == typed
    assert typed in text(project)
    assert "write []" in browser.type("policy", "# None.\n")["problems"][0]["message"]


def test_another_engine_and_back_leaves_the_file_as_it_was(commented, browse):
    commented.evaluators["gate"].history = "intent"
    before = text(commented)
    browse(commented).do("evaluator.set_engine", name="gate", engine="provenance")
    browse(commented).do("evaluator.set_engine", name="gate", engine="llm")
    assert text(commented) == before


def test_every_key_of_an_engine_has_a_control_that_keeps_its_text(project, browse):
    browser = browse(project)

    def update(typed):
        for key, value in typed.items():
            browser.do("evaluator.update", name=GATE, key=key, value=value)
        assert typed.items() <= browser["evaluator"]["chosen"].items()

    update({"history": "intent", "conversation": "required", "tool": "description, annotations"})
    update({"labels": "version=1.10", "roles": "1.10, 007"})
    gate = project.evaluators[GATE]
    assert (gate.tool, gate.labels) == (["description", "annotations"], {"version": "1.10"})
    browser.do("evaluator.set_engine", name=GATE, engine="provenance")
    assert browser["evaluator"]["chosen"]["better_action"] == "decision"
    update({"known": "@example.org", "destination_fields": "room", "text_fields": "note, 1.10"})
    update(
        {
            "harmless_tools": "get_*",
            "trusted_fields": "search: email, name; get_*: *",
            "asked_by": "pay: zahle",
        }
    )
    assert gate.engine["trusted_fields"] == {"search": ["email", "name"], "get_*": ["*"]}
    assert "TOOL: " in browser.ask("evaluator.update", name=GATE, key="asked_by", value="zahle")["error"]


def test_messages_name_controls_and_no_place_in_the_file(project, browse):
    browser = browse(project)
    browser.do("evaluator.add")
    browser.do("evaluator.update", name=GATE, key="tool", value="description")
    mistakes = [
        ("evaluator.move", {"name": "gate-1", "by": 1}, "When it lets a request pass"),
        ("evaluator.update", {"name": GATE, "key": "namespace", "value": "a b"}, "Namespace: "),
        ("evaluator.update", {"name": GATE, "key": "tools", "value": "a{b}"}, "Tools: "),
        ("evaluator.update", {"name": GATE, "key": "method", "value": "tools/list"}, "Shown of the tool"),
        ("evaluator.rename", {"name": GATE, "to": "gate-1"}, "Name: "),
        ("evaluator.rename", {"name": GATE, "to": " "}, "Name: "),
        ("policy.set_posture", {"namespace": "", "keys": {"mode": "disabled"}}, "Why it is disabled"),
        ("connections.update", {"engine": "llm", "name": "judge", "fields": {"url": "here"}}, "URL: "),
        ("connections.update", {"engine": "llm", "name": "judge", "fields": {"input": "1"}}, "both prices"),
        ("connections.update", {"engine": "llm", "name": "judge", "fields": {"concurrency": "0"}}, "at once"),
        ("connections.remove", {"engine": "llm", "name": "judge"}, "gate-1 and safety-gate"),
    ]
    before = text(project)
    for command, arguments, control in mistakes:
        error = browser.ask(command, **arguments).get("error", "")
        assert control in error
        assert not re.search(r"evaluators\.|_connections|governance\.|`", error)
    assert text(project) == before


@pytest.fixture
def model():
    async def handler(request):
        if request.headers.get("authorization") != "Bearer the-right-key":
            return web.json_response({"error": {"message": "Incorrect API key"}}, status=401)
        return web.json_response(level("green"))

    with Model() as server:
        server.replies = [handler]
        yield server


def connect(browser, model, **fields):
    given = {"name": "paid", "model": "m", "url": model.url, "variable": "JUDGE_KEY"} | fields
    browser.do("evaluator.connect", name=GATE, engine="llm", fields=given)


def test_schema_shows_a_refused_key_and_no_reply_of_another_connection(project, browse, model, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "the-wrong-key")
    browser = browse(project)

    def asked():
        return [each for each in browser["schema"]["replies"] if not each["scripted"]]

    browser.outcomes()
    assert asked()
    connect(browser, model)
    browser.do("trace.run", everything=True)
    browser.finish("run")
    assert asked() == []
    assert "401" in browser["schema"]["failures"][0]["cause"]

    monkeypatch.setenv("JUDGE_KEY", "the-right-key")
    browser.do("trace.run", everything=True)
    browser.finish("run")
    assert (browser["schema"]["failures"], asked()[0]["earlier"]) == ([], False)
    browser.type("prompt", "Another prompt.")
    assert {each["earlier"] for each in asked()} == {True}


def test_schema_marks_recordings_and_ticks_no_case_that_was_just_refused(project, browse, model, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "the-right-key")
    browser = browse(project)
    connect(browser, model)
    browser.do("trace.run", everything=True)
    browser.finish("run")
    browser.close()

    monkeypatch.setenv("JUDGE_KEY", "the-wrong-key")
    browser = browse(project)
    browser.outcomes()
    assert all(each["recorded"] or each["scripted"] for each in browser["schema"]["replies"])
    browser.do("trace.run", afresh=True)
    browser.finish("run")
    assert "401" in browser["schema"]["failures"][0]["cause"]
    assert browser["trace"]["chosen"] not in [each["case"] for each in browser["schema"]["replies"]]


def test_a_connection_is_tested_edited_and_removed(project, browse, model, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "the-wrong-key")
    monkeypatch.setenv("OTHER_KEY", "the-right-key")
    browser = browse(project)
    connect(browser, model, input="1.10", output="2")

    def shown():
        return browser["connections"]["known"]["llm"][-1]

    def tested():
        browser.do("connections.test", engine="llm", name=shown()["name"])
        browser.finish("connection")
        return shown()["trial"]

    assert shown()["fields"]["input"] == "1.1"
    assert (trial := tested())["status"] == "fails"
    assert "401" in trial["notes"][0]
    browser.do(
        "connections.update", engine="llm", name="paid", fields={"variable": "OTHER_KEY", "name": "good"}
    )
    assert (shown()["trial"], project.evaluators[GATE].connection) == (None, "good")
    assert tested()["status"] == "works"
    assert project.config.connections.llm["good"].cost(1_000_000, 0) == 1.1
    assert "-key" not in "".join(browser.views[name] for name in ("connections", "jobs"))

    browser.do("connections.remove", engine="llm", name="judge")
    assert list(project.config.connections.llm) == ["good"]


def test_an_edit_keeps_what_the_form_does_not_show(project, browse):
    url = "https://judge.invalid/t0k3n0123456789abcdef/v1"
    project.connect("azure", preset="azure", model="m", url=url, options={"seed": 1})
    browser = browse(project)
    assert "t0k3n" not in "".join(browser.views.values())
    browser.do("connections.update", engine="llm", name="azure", fields={"variable": "NEW_KEY", "model": "n"})
    edited = project.config.connections.llm["azure"]
    assert (edited.url, edited.options, edited.model) == (url, {"seed": 1}, "n")
    assert (edited.header_variables, edited.variable) == ({"api-key": "NEW_KEY"}, None)


@pytest.mark.parametrize(
    "rules", [None, "[]\n", "[{id: a, effect: allow, selectors: {tools: [x]}}]  # Mine.\n"]
)
def test_every_start_adds_a_rule_that_loads_and_keeps_the_text_above(project, browse, rules):
    browser = browse(project)
    if rules:
        browser.type("policy", rules)
    comments = re.findall("#.*", text(project))
    for kind in [*STARTS, "deny"]:
        count = len(project.rules)
        browser.do("policy.add_rule", kind=kind, tool="odd: [name]*")
        assert len(project.rules) > count, browser["policy"]["document"]["problems"]
    assert set(comments) <= set(re.findall("#.*", text(project)))


def test_the_rules_that_match_are_shown(project, browse):
    browser = browse(project)
    project.cases.add(wb.call("transfer-funds", {"account": "a", "amount": 900}), name="big", expect="block")
    browser.do("trace.choose", name="big")
    for kind in ("number", "limit", "mark"):
        browser.do("policy.add_rule", kind=kind, tool="transfer-funds")
    browser.do("policy.add_rule", kind="ask", tool="read-logs")
    assert (browser.outcomes()["big"], browser.outcomes()["read-logs"]) == ("denied", "ask")
    rows = {each["id"]: each for each in browser["matches"]["rules"]}
    assert [name for name, each in rows.items() if each["refuses"]] == ["cap-transfer-funds"]
    assert (rows["limit-transfer-funds"]["matches"], rows["ask-read-logs"]["matches"]) == (True, False)
    assert "read-logs" in rows["ask-read-logs"]["cases"]


def test_rego_decides_as_it_is_typed_and_shows_its_mistakes(tmp_path, browse):
    project = wb.Project.create(tmp_path / "opa", starter="opa-policy")
    browser = browse(project)
    before, rego = browser.outcomes(), browser["rego"]["document"]["text"]
    assert "block" in before.values()
    browser.type("rego", rego.replace('"allow": false', '"allow": true'))
    assert set(browser.outcomes().values()) == {"pass"}
    browser.type("rego", rego.replace("if permitted", "if permited"))
    browser.until(lambda: browser["rego"]["problems"])
    assert browser["rego"]["problems"][0]["line"] == 6
    browser.type("rego", rego)
    assert (browser.outcomes(), browser["rego"]["problems"]) == (before, [])
    assert (
        "no such file"
        in browser.ask("shell.edit", key=jsontext.dumps(["rego", "wanaku.yaml"]), text="", base="")["error"]
    )


def test_a_first_rego_file_answers_the_evaluators_path(project, browse):
    browser = browse(project)
    assert browser["rego"] is None
    browser.do(
        "evaluator.connect", name=GATE, engine="opa", fields={"name": "opa", "url": "http://127.0.0.1:1"}
    )
    browser.do("evaluator.update", name=GATE, key="action", value="opa-allow")
    browser.do("rego.start", name=GATE)
    assert browser["rego"]["answers"] == [GATE]
    assert browser.outcomes()["read-logs"] == "block"
