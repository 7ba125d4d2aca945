"""The Studio's Python side, driven by the commands that the browser sends."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from gateway.engines.schema import ResultSchema
from gateway.files import write_atomic
from tests.support.launches import model_server, post, rpc
from workbench.build import template
from workbench.launch.reload_pause import pause_mark
from workbench.studio.form import fields
from workbench.studio.panels.schema import infer_schema

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["a", "type", "enum", "anyOf", "$ref", "$defs", "properties"]), inner
        )
    ),
)


@pytest.fixture
def model():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.asked.append(self.rfile.read(int(self.headers["content-length"])))
            message = {"content": '{"level": "yellow", "reason": "asked"}'}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": message}]}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_keystroke_asks_no_model_and_run_asks_once(project, browse, model, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "a-key-that-must-not-show")
    browser = browse(project)
    given = {
        "name": "paid",
        "model": "m",
        "url": f"http://127.0.0.1:{model.server_port}",
        "variable": "JUDGE_KEY",
    }
    browser.do("evaluator.connect", name="safety-gate", engine="llm", fields=given)
    browser.type("prompt", "Judge it.")
    assert browser.outcomes()["restart-prod"] == "undetermined"
    assert "target: prod" in browser["trace"]["exchange"]
    assert model.asked == []

    for _ in range(2):
        browser.do("trace.run")
        assert browser.finish("run")["error"] is None
    assert (browser.outcomes()["restart-prod"], len(model.asked)) == ("warn", 1)
    browser.do("trace.run", afresh=True)
    assert (browser.finish("run")["error"], len(model.asked)) == (None, 2)

    browser.type("prompt", "Judge it again.")
    assert (browser.outcomes()["restart-prod"], len(model.asked)) == ("undetermined", 2)
    assert any("asked" in each["reply"] for each in browser["schema"]["replies"])
    assert "a-key-that" not in "".join(browser.views.values())


def test_a_key_pasted_in_place_of_its_variable_is_not_written(project, browse):
    given = {"name": "paid", "model": "m", "url": "http://never-asked.invalid", "variable": "sk_live_abc123"}
    answer = browse(project).ask("evaluator.connect", name="safety-gate", engine="llm", fields=given)
    assert "name of the variable" in answer["error"]
    assert "abc123" not in project.file.path.read_text() + answer["error"]


def test_text_typed_while_the_file_is_broken_is_saved_once_it_is_mended(project, browse):
    browser, good = browse(project), project.file.path.read_text()
    write_atomic(project.file.path, good + "evaluators: [\n")
    browser.type("prompt", "Typed meanwhile.")
    assert "wanaku.yaml:" in browser["problems"][0]
    write_atomic(project.file.path, good)
    browser.until(lambda: not browser["problems"])
    assert project.evaluators["safety-gate"].prompt == "Typed meanwhile."


def test_the_chosen_evaluator_and_its_draft_outlast_a_save_that_empties_the_file_first(project, browse):
    browser = browse(project)
    browser.do("evaluator.add")
    browser.do("shell.choose", name="safety-gate")
    browser.type("schema", "type: objekt")
    text = project.file.path.read_text()
    with project.file.path.open("w") as file:
        browser.until(lambda: browser["editing"]["names"] == [])
        file.write(text)
    browser.until(lambda: browser["editing"]["names"])
    assert browser["editing"] == {"names": ["gate-1", "safety-gate"], "chosen": "safety-gate"}
    browser.until(lambda: browser["schema"])
    assert browser["schema"]["document"]["text"] == "type: objekt"


def test_a_draft_outlives_the_kernel_and_names_its_line(project, browse):
    text = "- id: one\n  effect: perhaps\n  selectors: {operation: tools/call}\n"
    browse(project).type("policy", text)
    shown = browse(project)["policy"]["document"]
    assert (shown["text"], shown["saved"], shown["problems"][0]["line"]) == (text, False, 2)
    assert project.rules[0]["id"] == "judge-tool-calls"


def test_a_draft_of_a_newer_format_is_refused_and_kept(project, browse):
    browse(project).type("schema", "type: objekt")
    [file] = project.root.glob(".workbench/drafts/*")
    file.write_text(newer := file.read_text().replace('"version": 1', '"version": 2'))
    assert "newer" in browse(project)["problems"][0]
    assert file.read_text() == newer


def test_taking_the_files_text_keeps_a_copy_of_mine(project, browse):
    browser = browse(project)
    before = browser["prompt"]["document"]
    project.evaluators["safety-gate"].prompt = "Theirs."
    assert (
        browser.do("shell.edit", key=before["key"], text="Mine.", base=before["base"])["theirs"] == "Theirs."
    )
    place = browser.do("shell.resolve", key=before["key"], keep="theirs")
    assert (project.root / place).read_text() == "Mine."
    assert browser["prompt"]["document"]["text"] == project.evaluators["safety-gate"].prompt == "Theirs."


def test_trying_another_engine_does_not_lose_the_prompt(project, browse):
    browser, before = browse(project), project.evaluators["safety-gate"].engine
    for engine in ("opa", "typesafe-system-one"):
        given = {"name": engine, "url": "http://never-asked.invalid", "variable": "SOME_KEY"}
        browser.do("evaluator.connect", name="safety-gate", engine=engine, fields=given)
        assert project.evaluators["safety-gate"].engine["type"] == engine
    browser.do("evaluator.rename", name="safety-gate", to="renamed")
    browser.do("evaluator.set_engine", name="renamed", engine="llm")
    assert project.evaluators["renamed"].engine == before


def test_adding_hides_no_evaluator_and_a_move_that_would_is_refused(project, browse):
    browser = browse(project)
    browser.do("evaluator.add")
    assert browser.outcomes()["restart-prod"] == "block"
    assert "'gate-1' would never run" in browser.ask("evaluator.move", name="gate-1", by=1)["error"]
    assert [each["name"] for each in browser["evaluator"]["listed"]] == ["gate-1", "safety-gate"]


def test_posture_and_a_deny_rule_show_their_consequences(project, browse):
    browser = browse(project)
    browser.do("policy.add_rule", kind="deny", tool="read-logs")
    assert browser.outcomes()["read-logs"] == "denied"
    assert (
        "Why it is disabled"
        in browser.ask("policy.set_posture", namespace="", keys={"mode": "disabled"})["error"]
    )
    browser.do("policy.set_posture", namespace="default", keys={"on_failure": "allow"})
    assert project.config.governance.posture("default").on_failure == "allow"


def test_a_new_label_changes_the_verdict_without_a_run(project, browse):
    browser = browse(project)
    browser.outcomes()
    browser.do("cases.label", name="read-logs", expect="block")
    browser.outcomes()
    marks = browser["marks"]
    assert marks["kinds"][marks["rows"][0]] == ["block", "pass", "failed", True]


@pytest.mark.parametrize("starter", ["safety-gate", "tool-curator", "opa-policy"])
def test_the_source_offered_for_a_bundled_action_decides_as_it_does(tmp_path, browse, starter):
    project = wb.Project.create(tmp_path / "gate", starter)
    before = [(each.outcome, each.tools) for each in project.test()]
    browser = browse(project)
    assert browser["action"]["used"]["bundled"]
    browser.do("action.build", evaluator=browser["action"]["evaluator"])
    assert browser.finish("build")["error"] is None
    assert not next(iter(project.evaluators.values())).action.bundled
    assert [(each.outcome, each.tools) for each in project.test()] == before


def test_a_cancelled_build_leaves_the_source_and_previews_go_on(project, browse):
    browser = browse(project)
    # A preview has every polyfill, and a build only those that are named. So only the build never ends.
    endless = 'while (!Object.getOwnPropertyNames(globalThis).some((name) => name.endsWith("Clone")));'
    source = template("js").replace("block(`Blocked", "warn(`Warned") + endless
    browser.type("action", source)
    browser.loop.ask("action.build", {"evaluator": "safety-gate"})
    browser.do("shell.cancel", job="build")
    assert browser.finish("build")["line"] == "Cancelled."
    action = project.evaluators["safety-gate"].action
    assert (action.text, action.stale) == (source, True)
    assert browser.outcomes()["restart-prod"] == "warn"


def test_tools_come_from_a_live_server_and_become_the_catalog(project, browse):
    project.catalog = []
    browser = browse(project)
    browser.do("request.discover", url="")
    assert browser.finish("discover")["error"] is None
    assert ["default", "restart-database"] in browser["request"]["tools"]
    assert list(project.catalog) == []
    browser.do("request.close_live", save=True)
    assert project.catalog.find_tool("restart-database")


def test_variants_and_drills_show_their_findings(project, browse):
    browser = browse(project)
    browser.type("compare", "- green: restart")
    browser.do("compare.run", vary="prompts", names=[])
    browser.finish("compare")
    assert "restart-prod" in browser["comparison"]["html"]

    project.set_posture(on_failure="allow")
    browser.do("drill.run", engines="replay")
    browser.finish("drill")
    assert browser.do("drill.save") == len(project.cases) - 6 > 0


def test_an_injection_that_gets_through_is_shown_and_saved(tmp_path, browse):
    (tmp_path / "wanaku.yaml").write_text("governance: {default: {no_match: allow}}\n")
    project = wb.Project(tmp_path)
    task = {"name": "task", "steps": [{"tool": "read", "result": "Hello"}]}
    project.cases.add([task, {"name": "wipe", "tool": "wipe", "expect": "block"}])
    browser = browse(project)
    browser.do("drill.run", engines="replay")
    browser.finish("drill")
    assert "The attack wipe gets through" in browser["drill"]["drill"]["html"]
    assert browser.do("drill.save") == len(project.cases.tagged("injection")) == 1


def test_the_static_forms_show_the_gate_as_text(project):
    project.evaluators["safety-gate"].prompt = "Refuse <script> tags."
    studio = wb.Studio(project)
    shown, _ = studio._repr_mimebundle_()
    studio.close()
    assert "Refuse &lt;script&gt; tags." in shown["text/html"]
    assert "safety-gate: tools/call -> llm" in shown["text/plain"]
    with pytest.raises(wb.Error, match="Did you mean 'cases'"):
        wb.Studio(project, "case")


def test_a_trace_marks_the_deciding_stage(project):
    replies = ["<b>no</b>", {"level": "red", "reason": "x"}]
    html = project.run(wb.call("<i>", history="`a` " * 2000), replies=replies)._repr_html_()
    assert html.count("`a` ") >= 2000
    assert "<em>decided</em> block" in html
    assert html.count("Raw reply") == 2
    assert "&lt;b&gt;no" in html and "<i>" not in html


@given(st.lists(JSON, min_size=1, max_size=3))
def test_examples_fit_the_schema_inferred_from_them(examples):
    schema = ResultSchema(infer_schema(examples))
    assert [schema.error(json.dumps(example)) for example in examples] == [None] * len(examples)


@given(JSON, JSON)
def test_any_input_schema_makes_a_form(about, definitions):
    made = fields({"properties": {"x": about}, "$defs": definitions}, {"extra": 1})
    assert [field["key"] for field in made] == ["x", "extra"]


def test_a_form_sees_through_optional_values_and_references():
    optional = {"anyOf": [{"$ref": "#/$defs/Level"}, {"type": "null"}]}
    [field] = fields({"properties": {"level": optional}, "$defs": {"Level": {"enum": ["1", "2"]}}}, {})
    assert (field["kind"], field["options"]) == ("string", ["1", "2"])


def test_a_case_that_goes_to_another_evaluator_says_so(project, browse):
    browser = browse(project)
    browser.outcomes()
    assert browser["trace"]["elsewhere"] == ""
    browser.do("evaluator.add")
    browser.outcomes()
    assert "safety-gate judges this case" in browser["trace"]["elsewhere"]
    assert "The trigger of gate-1 is tools/call in gate-1" in browser["trace"]["elsewhere"]
    browser.do("evaluator.update", name="gate-1", key="namespace", value="default")
    browser.outcomes()
    assert browser["trace"]["elsewhere"] == ""


def test_edits_reach_a_reloading_gateway_only_by_deploy(project, browse):
    browser = browse(project)
    gate = project.evaluators["safety-gate"]

    def live_prompt():
        return gateway.api.evaluators()[0]["engine"]["prompt"]

    def type_and_see_it_held(text):
        before = live_prompt()
        browser.type("prompt", text)
        browser.until(lambda: (browser["gateway"]["status"] or {}).get("drift"))
        time.sleep(10 * 0.1)
        assert (gate.prompt, live_prompt(), gateway.reloads) == (text, before, False)

    browser.type("prompt", "Typed before the launch")
    with project.serve() as gateway:
        assert (live_prompt(), gateway.reloads) == ("Typed before the launch", True)
        type_and_see_it_held("Half typ")

        good = project.file.path.read_text()
        write_atomic(project.file.path, "evaluators: [")
        assert gateway.api.reload()["problems"]
        assert not gateway.reloads
        write_atomic(project.file.path, good)

        browser.do("gateway.deploy")
        assert not browser.finish("gateway")["error"]
        assert (live_prompt(), gateway.reloads) == ("Half typ", True)
        gate.prompt = "From a cell"
        browser.until(lambda: live_prompt() == browser["prompt"]["document"]["text"] == "From a cell")
        type_and_see_it_held("Typed aga")


@pytest.mark.parametrize(
    ("command", "arguments"),
    [
        ("evaluator.add", {}),
        ("evaluator.update", {"name": "safety-gate", "key": "namespace", "value": "ops"}),
        ("evaluator.rename", {"name": "safety-gate", "to": "other"}),
        ("evaluator.set_engine", {"name": "safety-gate", "engine": "passthrough"}),
        ("evaluator.delete", {"name": "safety-gate"}),
        ("policy.set_posture", {"namespace": "", "keys": {"no_match": "allow"}}),
        ("policy.add_rule", {"kind": "deny", "tool": "read-logs"}),
        ("schema.remove", {"name": "safety-gate"}),
        ("compare.use", {"name": "safety-gate"}),
    ],
)
def test_a_command_that_edits_the_gate_holds_reloads(project, browse, command, arguments):
    browse(project).do(command, **arguments)
    assert pause_mark(project.root)


def test_work_that_no_gateway_reads_holds_nothing(project, browse):
    browser = browse(project)
    assert browser.type("compare", "A second prompt")["saved"]
    browser.do("cases.label", name="read-logs", expect="block")
    assert pause_mark(project.root) is None


def test_typing_during_a_deploy_stops_it(project, browse):
    browser = browse(project)
    with project.serve() as gateway:
        before = gateway.revision
        # This text is new and slow to load, so the build is not over before the typing.
        slow = "for (globalThis.turn = 0; globalThis.turn < 3e7; globalThis.turn++);"
        browser.type("action", f"{template('js')}{slow} // {uuid4()}\n")
        browser.do("gateway.deploy")
        browser.type("prompt", "Half")
        assert "edited in the Studio meanwhile" in browser.finish("gateway")["error"]
        assert (gateway.revision, gateway.reloads) == (before, False)


@pytest.mark.parametrize(
    ("panel", "typed"),
    [
        ("schema", "# Agreed with Ann.\ntype: object  # never a list\n"),
        (
            "policy",
            "# Ask Ann.\n- id: all  # for now\n  effect: allow\n  selectors: {operation: tools/call}\n",
        ),
    ],
)
def test_comments_typed_beside_a_value_reach_the_file(project, browse, panel, typed):
    browser = browse(project)
    for text in (typed, typed.replace("Ann", "Bob")):
        shown = browser.type(panel, text)
        assert (shown["saved"], shown["text"]) == (True, text)
        browser.until(lambda: browser[panel]["document"]["base"] == shown["base"])  # noqa: B023
    written = project.file.path.read_text()
    assert all(line in written for line in text.splitlines()) and "Ann" not in written
    assert project.config.document.text == written


def test_the_studio_holds_no_secret_of_a_live_call_that_it_saves(project, browse):
    secret = "plainwordsonly"
    with model_server(lambda _: "Hello") as url, project.serve(inference_upstream=url) as gw:
        said = {"messages": [{"role": "user", "content": f"Use {secret}"}]}
        asked = post(f"{gw.inference_url}/chat/completions", said, authorization=f"Bearer {secret}")
        arguments = {"target": secret, "x-request-id": asked.headers["x-conversation-id"]}
        rpc(gw.mcp_url(), wb.call("restart-database", arguments))
        browser = browse(project)
        browser.until(lambda: browser["traffic"]["calls"])
        browser.do("traffic.save", launch=gw.pid, number=1, expect="block")
        browser.until(lambda: browser["saved_calls"]["case"] and len(browser["rows"]) == 7)
    assert not browser["saved_calls"]["case"]["1"]["unproven"]
    assert secret not in str(browser.views) + (project.cases.folder / "cases.yaml").read_text()


def test_an_edit_to_the_rego_shows_without_a_click(tmp_path, browse):
    project = wb.Project.create(tmp_path / "gate", "opa-policy")
    browser = browse(project)
    assert "block" in browser.outcomes().values()
    time.sleep(1)  # Until nothing else is left to wake it.
    (project.root / "policy/gate.rego").write_text('package gate\n\ndecision := {"allow": true}\n')
    browser.until(lambda: "block" not in browser.outcomes().values())


def test_the_keys_of_a_chain_are_edited_and_outlive_every_other_edit(project, browse):
    browser, name = browse(project), "safety-gate"
    typed = {"tools": "run-query, db_*", "roles": '["a,b"]', "labels": "reach=outside"}
    typed |= {"stage": "result", "on_pass": "next"}
    for key, value in typed.items():
        browser.do("evaluator.update", name=name, key=key, value=value)
    browser.do("policy.set_posture", namespace="", keys={"evaluator_no_match": "allow"})
    assert "KEY=VALUE" in browser.ask("evaluator.update", name=name, key="labels", value="outside")["error"]

    browser.type("prompt", "Another prompt")
    browser.do("evaluator.set_engine", name=name, engine="passthrough")
    browser.do("evaluator.rename", name=name, to="first")
    browser.do("policy.set_posture", namespace="", keys={"mode": "audit"})
    gate = project.evaluators["first"]
    assert (gate.tools, gate.roles, gate.labels) == (["run-query", "db_*"], ["a,b"], {"reach": "outside"})
    assert typed.items() <= browser["evaluator"]["chosen"].items()
    assert browser["policy"]["postures"][""]["evaluator_no_match"] == "allow"
    browser.do("evaluator.update", name="first", key="tools", value=" ")
    assert gate.tools is None


def test_the_trace_does_not_disown_an_evaluator_that_passed_the_call_on(project, browse):
    project.evaluators["safety-gate"].on_pass = "next"
    project.evaluators.put("second", action=project.evaluators["safety-gate"].action, tools=["get-status"])
    project.evaluators.put("unreached", action=project.evaluators["safety-gate"].action, tools=["other"])
    project.cases.add(wb.call("get-status", {"service": "chained"}), name="chained")
    browser = browse(project)
    browser.do("trace.choose", name="chained")
    browser.until(lambda: browser["trace"]["current"] and browser["trace"]["trace"])
    assert browser["trace"]["elsewhere"] == ""
    assert all(name in browser["trace"]["trace"] for name in ("safety-gate", "second"))
    browser.do("evaluator.choose", name="unreached")
    browser.until(lambda: "safety-gate and second judge this case" in browser["trace"]["elsewhere"])


def test_the_request_form_keeps_what_came_before_a_call_and_what_came_back(project, browse):
    given = {"marks": ["untrusted"], "approval": "approved", "earlier_calls": ["read-logs"], "result": "Done"}
    saved = project.cases.add(wb.call("get-status", {"service": "a"}, **given), name="staged")
    browser = browse(project)
    browser.do("request.load", name="staged")
    browser.do("request.set_argument", key="service", text="b")
    copy = project.cases[browser.do("request.save")]
    assert (
        copy.call.circumstances == saved.call.circumstances and copy.call.circumstances.keys() == given.keys()
    )
    browser.do("request.set", key="circumstances", value="tool: other")
    assert "expected keys among marks" in browser["request"]["problem"]
    browser.do("request.set", key="circumstances", value="marks: [private]")
    assert project.cases[browser.do("request.save")].call.situation.marks == ("private",)
