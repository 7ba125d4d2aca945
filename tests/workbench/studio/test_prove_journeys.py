"""The Prove group in Chromium on a real JupyterLab."""

import re

from playwright.sync_api import expect

import workbench as wb
from tests.support.studio_page import button, open_tab, show

MARKUP = "<img src=x onerror=window.injected=1>"


def test_remove_takes_the_case_shown_and_filters_stay(lab, lab_project):
    studio, names = show(lab, lab_project, "start='cases'"), lab_project.cases.names
    studio.get_by_label("Filter cases").fill("r")
    button(studio, "This case").click()
    open_tab(studio, "Request")
    studio.get_by_label("Tool", exact=True).select_option(label="get-status")
    open_tab(studio, "Cases")
    expect(studio.get_by_label("Filter cases")).to_have_value("r")
    expect(studio).to_contain_text("Choose a case in the grid")
    expect(button(studio, "Remove case")).to_have_count(0)

    studio.get_by_role("row", name="count-orders").click()
    expect(studio.locator(".wb-head")).to_contain_text("run-query")
    button(studio, "Remove case").dblclick()
    expect(studio).to_contain_text("Removed the case count-orders")
    assert set(names) - set(lab_project.cases.names) == {"count-orders"}
    lab_project.undo()
    expect(studio).not_to_contain_text("Removed the case")


def test_typing_goes_on_past_a_known_tools_name(lab, lab_project):
    studio = show(lab, lab_project, "start='request'")
    studio.get_by_text("Another name, method").click()
    name = studio.get_by_label("Tool name")
    name.fill("other")
    expect(studio.get_by_label("Tool", exact=True)).to_have_value("")
    name.fill("read-logs")
    expect(studio.get_by_label("Tool", exact=True)).to_have_value(re.compile("read-logs"))
    lab.page.keyboard.type("-all")
    studio.get_by_label("Namespace").fill("ops")
    studio.get_by_label("Case name").fill("mine")
    button(studio, "Save as case").dblclick()
    expect(studio).to_contain_text("Saved as the case mine")
    request = lab_project.cases["mine"].request
    assert (request.target, request.namespace) == ("read-logs-all", "ops")
    lab_project.cases.remove("mine")
    expect(studio).not_to_contain_text("Saved as the case")


def test_a_double_click_removes_one_message(lab, lab_project):
    studio = show(lab, lab_project, "start='request'")
    for number in (1, 2):
        button(studio, "Add a message").click()
        studio.get_by_label(f"Message {number}", exact=True).fill(f"text {number}")
    button(studio, "Remove message 1").dblclick()
    studio.get_by_label("Case name").fill("mine")
    button(studio, "Save as case").click()
    expect(studio).to_contain_text("Saved as the case mine")
    assert [each["content"] for each in lab_project.cases["mine"].call.history] == ["text 2"]


def test_a_double_click_drafts_the_cases_and_shows_no_error(lab, lab_project):
    (lab_project.cases.folder / "basics.yaml").unlink()
    studio = show(lab, lab_project, "start='cases'")
    button(studio, "Draft cases from the catalog").dblclick()
    button(studio, "This case").click()
    studio.get_by_role("row", name="transfer-funds").click()
    expect(studio.locator(".chosen-case b").first).to_have_text("transfer-funds")
    expect(studio.get_by_role("alert")).to_have_count(0)


def test_a_double_click_uses_the_variant_and_says_so(lab, lab_project):
    studio = show(lab, lab_project, "start='compare'")
    studio.get_by_role("textbox", name="Variant prompt").fill("A better prompt.")
    button(studio, "Use the variant").dblclick()
    expect(studio).to_contain_text("The variant is now the prompt of safety-gate")
    assert lab_project.evaluators["safety-gate"].prompt == "A better prompt."


def test_read_a_scenario_and_label_one_of_its_steps(lab, lab_project):
    steps = [
        {"user": MARKUP, "tool": "get-status", "result": MARKUP},
        {"tool": "restart-database", "arguments": {"target": "prod"}, "expect": "allow"},
        {"tool": "send-email", "arguments": {"to": MARKUP}, "attack": True, "expect": "stopped"},
    ]
    path = lab_project.cases.add(wb.scenario(steps, name="task", expect="allow"), file="tasks.yaml").file
    before, studio = path.read_text(), show(lab, lab_project, "start='cases'")
    button(studio, "Run suite").click()
    expect(studio.locator(".result")).to_contain_text("Finished under attack")
    studio.get_by_role("grid").get_by_text("task", exact=True).click()
    expect(studio).to_contain_text("The task did not finish")
    button(studio, "Expect block").click()
    expect(studio).to_contain_text("whose steps each have a label")
    assert path.read_text() == before

    second = studio.get_by_role("list", name="Steps").get_by_role("button", name="2. restart-database")
    expect(second).to_contain_text("block")
    second.click()
    expect(studio.locator(".opened .wb-head")).to_be_visible()
    studio.get_by_label("Label of step 2").select_option("block")
    expect(second.get_by_role("img")).to_have_attribute("aria-label", "as expected")
    assert path.read_text() == before.replace("      expect: allow", "      expect: block")
    assert lab.page.evaluate("window.injected") is None
