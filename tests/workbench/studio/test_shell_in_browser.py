"""The shell and the shared controls, in Chromium on a real JupyterLab."""

from playwright.sync_api import expect

from gateway.files import write_atomic
from tests.support.launches import eventually
from tests.support.studio_page import button, case, saved, show


def test_a_field_that_is_left_untouched_shows_what_the_file_has(lab, lab_project):
    studio = show(lab, lab_project, "start='evaluator'")
    studio.get_by_label("Namespace").click()
    lab_project.evaluators["safety-gate"].namespace = "ops"
    expect(studio.get_by_text("tools/call in ops").first).to_be_visible()
    expect(studio.get_by_label("Namespace")).to_have_value("ops", timeout=20_000)


def test_a_burst_of_typing_is_undone_and_redone_as_one_step(lab, lab_project):
    before = lab_project.file.path.read_text()
    studio = show(lab, lab_project)
    editor = studio.get_by_role("textbox", name="Prompt")
    editor.press("Control+End")
    lab.page.keyboard.type("Be strict.", delay=30)
    saved(studio)
    button(studio, "History").click()
    [step] = studio.get_by_role("list", name="Changes").get_by_role("listitem").all()
    step.get_by_text("Edit the prompt of safety-gate").click()
    expect(step.locator("pre")).to_contain_text("Be strict.")

    button(studio, "Undo").click()
    expect(editor).not_to_contain_text("Be strict.")
    expect(studio.get_by_text("Undone: Edit the prompt of safety-gate.")).to_be_visible()
    assert lab_project.file.path.read_text() == before
    button(studio, "Redo").click()
    expect(editor).to_contain_text("Be strict.")


def test_the_chain_lights_up_for_the_chosen_case_and_chooses_an_evaluator(lab, lab_project):
    lab_project.evaluators.put("in-ops", action="safety-review", namespace="ops")
    studio = show(lab, lab_project, "evaluator='in-ops'")
    chain = studio.get_by_role("list", name="The way through the gate")
    gate = chain.get_by_role("button", name="safety-gate")
    expect(gate).to_have_accessible_name("refused it safety-gate")
    case(studio, "read-logs").click()
    expect(gate).to_have_accessible_name("let it go on safety-gate")
    gate.click()
    expect(studio.get_by_label("Evaluator being edited")).to_have_value("safety-gate")


def test_a_restart_shows_at_once_that_nothing_is_up_to_date(lab, lab_project):
    studio = show(lab, lab_project)
    expect(studio.get_by_text("No gateway here")).to_be_visible()
    lab.restart()
    expect(studio.get_by_role("alert")).to_contain_text("The kernel has stopped or restarted")
    expect(studio.get_by_text("No gateway here")).to_have_count(0)
    studio = show(lab, lab_project)
    expect(studio.get_by_role("alert")).to_have_count(0)


def test_keys_typed_while_the_file_is_broken_are_all_saved_once_it_is_mended(lab, lab_project):
    path, good = lab_project.file.path, lab_project.file.path.read_text()
    studio = show(lab, lab_project)
    write_atomic(path, good + "half: [\n")
    expect(studio.get_by_text("A project file needs mending")).to_be_visible()
    studio.get_by_role("textbox", name="Prompt").press("Control+End")
    lab.page.keyboard.type("Typed meanwhile.")
    drafts = lab_project.root / ".workbench/drafts"
    eventually(lambda: any("Typed meanwhile." in each.read_text() for each in drafts.glob("*.json")))
    write_atomic(path, good)
    saved(studio)
    assert lab_project.evaluators["safety-gate"].prompt.endswith("Typed meanwhile.")
