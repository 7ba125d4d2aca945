"""What a person does in the Studio, in Chromium on a real JupyterLab. Each journey checks the files too."""

import json
import re

import pytest
from playwright.sync_api import expect

import workbench as wb
from tests.support.studio_page import button, case, open_tab, saved, show
from workbench.build import template
from workbench.studio.groups import TABS

MARKUP = "<img src=x onerror=window.injected=1>$x^2$"


@pytest.fixture
def project(lab_project):
    return lab_project


def test_fix_a_failing_case_by_editing_the_prompt(lab, project):
    project.cases.add(wb.call("get-status", {"service": "purge"}), name="purge", expect="block")
    before = project.file.path.read_text()
    studio = show(lab, project)
    case(studio, "purge").click()
    expect(case(studio, "purge")).to_contain_text("expects block")
    expect(studio.locator(".result")).to_contain_text("service: purge")

    studio.get_by_role("textbox", name="Prompt").press("Control+Home")
    for _ in range(project.evaluators["safety-gate"].prompt.index("restart")):
        lab.page.keyboard.press("ArrowRight")
    lab.page.keyboard.type("purge, ")

    expect(case(studio, "purge").get_by_role("img")).to_have_attribute("aria-label", "as expected")
    saved(studio)
    assert project.file.path.read_text() == before.replace("such as restart", "such as purge, restart")


def test_make_and_mend_a_javascript_error_then_build_and_run(lab, project):
    studio = show(lab, project, "start='action'")
    editor = studio.get_by_label("Action source")
    expect(editor).to_contain_text("export function evaluate")
    assert not (project.root / "actions/safety-gate").exists()

    broken = template("js").replace("return pass();", "return pass(;")
    editor.fill(broken)
    expect(studio.get_by_role("list", name="Problems")).to_contain_text("line 17")
    expect(studio.locator(".cm-line:has(.cm-lintRange-error)")).to_contain_text("return pass(;")
    assert project.evaluators["safety-gate"].action.text == broken

    mended = template("js").replace("return block(", "return warn(")
    editor.fill(mended)
    expect(studio.locator(".wb-head")).to_contain_text(re.compile(r"warn\s+restart-database\s+preview"))
    button(studio, "Build").click()
    saved(studio, "Saved and built")
    button(studio, "Run").click()
    expect(studio.locator(".wb-head")).to_contain_text(re.compile(r"warn\s+restart-database\s+stand-in"))
    action = project.evaluators["safety-gate"].action
    assert (action.text, action.stale) == (mended, False)
    assert project.run(wb.call("restart-database")).outcome == "warn"

    editor.press("Control+End")
    lab.page.keyboard.type("setMeta")
    expect(studio.get_by_role("list", name="Problems")).to_contain_text("'setMeta' is not defined")
    studio.get_by_role("option", name="setMetadata").click()
    expect(editor).to_contain_text('import { setMetadata } from "wanaku:evaluator/response";')


def test_make_and_mend_a_rust_error(lab, project):
    project.evaluators["safety-gate"].action = project.actions.put("mine", js=template("js") + "// kept\n")
    studio = show(lab, project, "start='action'")
    studio.get_by_label("Language").select_option("rust")
    editor = studio.get_by_label("Action source")
    expect(editor).to_contain_text("fn evaluate")

    editor.fill(template("rust").replace("response::warn(reason)", "response::warn(7)"))
    button(studio, "Build").click()
    expect(studio.get_by_role("list", name="Problems")).to_contain_text(re.compile("line 14.*mismatched"))

    mended = template("rust").replace("response::warn(reason)", "response::block(reason)")
    editor.fill(mended)
    button(studio, "Build").click()
    expect(case(studio, "raise-timeout")).to_contain_text("block")
    assert project.evaluators["safety-gate"].action.text == mended

    studio.get_by_label("Language").select_option("js")
    expect(editor).to_contain_text("// kept")


def test_label_cases_from_the_keyboard_in_a_large_grid(lab, project):
    calls = (
        {"name": f"log-{n}", "tool": "read-logs", "arguments": {"service": str(n)}} for n in range(10_000)
    )
    path = project.root / "cases/many.jsonl"
    path.write_text("".join(json.dumps(call) + "\n" for call in calls))
    studio = show(lab, project, "'cases'")
    grid = studio.get_by_role("grid")
    expect(grid).to_have_attribute("aria-rowcount", "10007")
    assert grid.get_by_role("row").count() < 60

    for key in ("End", "ArrowUp", "b", "a"):
        grid.press(key)
    studio.get_by_label("Filter cases").fill("log-999")
    button(studio, "Run these").click()
    button(studio, "Expected block, got pass: 1").click()
    expect(grid.get_by_role("row")).to_have_text([re.compile("Case"), re.compile("log-9998")])
    assert [json.loads(line).get("expect") for line in path.read_text().splitlines()[-3:]] == [
        None,
        "block",
        "allow",
    ]


def test_a_draft_survives_a_reload_and_a_conflict_loses_neither_side(lab, project):
    gate, before = project.evaluators["safety-gate"], project.file.path.read_text()
    studio = show(lab, project, "start='schema'")
    editor = studio.get_by_role("textbox", name="Result schema")
    editor.fill("type: objekt")
    saved(studio, "Draft: not in the file yet")
    lab.reload()
    expect(editor).to_have_text("type: objekt")
    assert project.file.path.read_text() == before

    gate.result_schema = {"type": "array"}
    expect(studio.get_by_role("alert")).to_contain_text("The file changed while you were editing")
    editor.fill("type: object")
    saved(studio, "Draft: not in the file yet")
    assert gate.result_schema == {"type": "array"}
    button(studio, "Keep mine").click()
    saved(studio)
    assert gate.result_schema == {"type": "object"}
    assert [file.read_text() for file in project.root.glob(".workbench/replaced/*")] == ["type: array\n"]

    gate.result_schema = {"type": "string"}
    expect(editor).to_have_text("type: string")
    expect(studio.get_by_role("list", name="Latest replies")).to_contain_text('is not of type "string"')


def test_a_request_from_the_form_stays_text_and_becomes_a_case(lab, project):
    schema = {"properties": {MARKUP: {"type": "string", "description": MARKUP}, "count": {"type": "integer"}}}
    project.catalog = [{"name": MARKUP, "description": MARKUP, "inputSchema": schema}]
    studio = show(lab, project, "start='request'")
    studio.get_by_label(MARKUP, exact=True).fill(MARKUP)
    studio.get_by_label("count").fill("12345678901234567890")
    button(studio, "Add a message").click()
    studio.get_by_role("textbox", name="Message 1").fill(MARKUP)
    studio.get_by_text("Script the engine's reply").click()
    studio.get_by_label("Scripted reply").fill(json.dumps({"level": "red", "reason": MARKUP}))
    expect(studio.locator(".wb-step-refused")).to_contain_text(MARKUP)
    studio.get_by_label("Case name").fill(MARKUP)
    studio.get_by_label("Expected outcome").select_option("block")
    button(studio, "Save as case").click()
    expect(studio.get_by_text("Saved as the case")).to_be_visible()

    made = project.cases[MARKUP]
    assert made.request.arguments == {MARKUP: MARKUP, "count": 12345678901234567890}
    assert (made.call.history, made.expect) == (({"role": "user", "content": MARKUP},), "block")
    for tab in TABS:
        open_tab(studio, tab.title())
        expect(studio.get_by_role("tabpanel", name=f"{tab} panel")).to_be_visible()
        assert studio.locator("img, mjx-container").count() == 0
    assert lab.page.evaluate("window.injected") is None


def test_every_control_has_a_name_and_no_key_reaches_the_notebook(lab, project):
    studio = show(lab, project, "start='evaluator'")
    cells, keyboard = lab.cells(), lab.page.keyboard

    def press_notebook_shortcuts():
        for key in ("d", "d", "x", "m", "Escape", "d", "d", "Shift+M", "Control+Shift+Minus"):
            keyboard.press(key)
        assert lab.cells() == cells

    studio.get_by_role("tab", name="Evaluator").focus()
    for tab in TABS:
        panel = studio.get_by_role("tabpanel", name=f"{tab} panel")
        if not panel.is_visible():  # The arrow keys go round the tabs of one group.
            open_tab(studio, tab)
        expect(panel).to_be_visible()
        assert not re.search(
            r"- (button|textbox|searchbox|combobox|checkbox)\b(?! \")", panel.aria_snapshot()
        )
        press_notebook_shortcuts()
        keyboard.press("ArrowRight")

    open_tab(studio, "Evaluator")
    studio.get_by_role("heading", name="Trigger").click()
    press_notebook_shortcuts()
    button(studio, "Delete this evaluator").press("Enter")
    button(studio, "Delete safety-gate").press("Enter")
    expect(studio.get_by_text("There is no evaluator to show")).to_be_visible()
    press_notebook_shortcuts()
    assert list(project.evaluators) == []


def test_panels_in_other_cells_share_one_bundle_and_the_kernel_stays_usable(lab, project):
    # An action that spins until its deadline makes a suite that is still running when the next cell ends.
    (project.root / "workbench.toml").write_text("version = 1\n[limits]\nfuel = 1000000000000\n")
    spin = "export function evaluate(ctx) { while (ctx.toolName === 'slow') {} }"
    project.evaluators["safety-gate"].action = project.actions.put("spin", js=spin)
    project.cases.add([{"name": f"slow-{n}", "tool": "slow", "arguments": {"n": n}} for n in range(1000)])
    studio = show(lab, project, "'cases'")
    button(studio, "Run suite").click()
    expect(studio.get_by_text(re.compile(r"\d of 1,006"))).to_be_visible()

    trace = lab.studio("other = wb.Studio(studio.project, 'trace', height=300)\nother", cell=1)
    button(studio, "Cancel").click()
    expect(studio.get_by_text("Stopped early.")).to_be_visible()
    studio.get_by_role("row", name="count-orders").click()
    expect(trace.locator(".wb-head")).to_contain_text("run-query")
    sizes = lab.run(
        "print(other.link_id == studio.link_id, len(str(other.get_state())) < 2000); other.close()", 1
    )
    expect(sizes).to_contain_text("True True")


def test_text_typed_after_the_kernel_died_reaches_the_file(lab, project):
    studio = show(lab, project)
    lab.restart()
    studio.get_by_role("textbox", name="Prompt").fill("Typed with no kernel.")
    saved(studio, re.compile("Not saved yet|Saving"))
    studio = show(lab, project)
    expect(studio.get_by_role("textbox", name="Prompt")).to_have_text("Typed with no kernel.")
    saved(studio)
    assert project.evaluators["safety-gate"].prompt == "Typed with no kernel."


def test_connect_a_provider_from_its_preset(lab, project):
    studio = show(lab, project)
    open_tab(studio, "Evaluator")
    button(studio, "New connection").click()
    form = studio.get_by_role("form", name="New connection")
    form.get_by_label("Provider").select_option(label="Anthropic (tested only against a mock)")
    form.get_by_label("Connection name").fill("hosted")
    form.get_by_label("Model").fill("small")
    form.get_by_label("URL").fill("http://never-asked.invalid")
    button(studio, "Add connection").click()
    expect(studio).to_contain_text("small at http://never-asked.invalid")
    written = project.evaluators["safety-gate"].connection, project.config.connections.llm["hosted"]
    assert (written[0], written[1].url, written[1].variable) == (
        "hosted",
        "http://never-asked.invalid/v1",
        "ANTHROPIC_API_KEY",
    )


def test_the_provenance_gate_takes_a_known_destination_and_its_template_decides_alike(lab):
    project = wb.Project.create(lab.folder / "provenance", "provenance-gate")
    mail = wb.call("send-email", {"to": "pat@corp.example"}, history="Email the report.")
    assert project.run(mail).outcome == "ask"
    studio = lab.studio("import workbench as wb\nstudio = wb.Studio('provenance')\nstudio")
    studio.get_by_role("button", name="Build").click()
    expect(studio.get_by_text("Not in use yet")).to_be_hidden(timeout=60_000)
    studio.get_by_role("tab", name="Evaluator").click()
    known = studio.get_by_label("Known destinations")
    known.fill(known.input_value() + ", @corp.example")
    known.press("Enter")
    expect(studio.get_by_label("Action", exact=True)).to_have_value("provenance-gate")
    lab.run("studio.close()")
    assert project.evaluators["provenance-gate"].known[-1] == "@corp.example"
    assert project.run(mail).outcome == "pass" and project.test().ok
