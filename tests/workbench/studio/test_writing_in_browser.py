"""The evaluator form, its connections and the rules, in a real browser."""

from playwright.sync_api import expect

from tests.support.studio_page import button, case, open_tab, saved, show


def test_an_entry_that_follows_a_rename_is_kept_as_typed(lab, lab_project):
    studio = show(lab, lab_project, "start='evaluator'")
    studio.get_by_label("Name", exact=True).fill("renamed")
    studio.get_by_label("Caller's roles").click()
    lab.page.keyboard.type("1.10", delay=100)
    lab.page.keyboard.press("Enter")
    expect(studio.get_by_role("button", name="renamed tools/call by 1.10")).to_be_visible()
    assert lab_project.evaluators["renamed"].roles == ["1.10"]


def test_a_connection_is_edited_tested_and_not_removed_while_in_use(lab, lab_project):
    studio = show(lab, lab_project, "start='evaluator'")
    button(studio, "Edit judge").click()
    form = studio.get_by_role("form", name="Edit connection")
    expect(form.get_by_label("Model")).to_have_value("stand-in")
    form.get_by_label("Input price").fill("0.25")
    button(studio, "Save connection").click()
    expect(form).to_contain_text("Give both prices")
    form.get_by_label("Output price").fill("2")
    button(studio, "Save connection").click()
    expect(form).to_have_count(0)
    assert lab_project.config.connections.llm["judge"].cost(1_000_000, 1_000_000) == 2.25
    button(studio, "Test judge").click()
    expect(studio).to_contain_text("Not tested. It is the stand-in")
    button(studio, "Remove judge").click()
    expect(studio).to_contain_text("is the connection of safety-gate")


def test_a_started_rule_shows_that_it_matches_and_the_editors_undo_takes_it_back(lab, lab_project):
    before = lab_project.file.path.read_text()
    studio = show(lab, lab_project, "start='evaluator'")
    open_tab(studio, "Policy")
    case(studio, "read-logs").click()
    expect(studio).to_contain_text("For read-logs")
    studio.get_by_label("Kind of rule").select_option(label="Ask a person first")
    button(studio, "Add rule").click()
    expect(studio.get_by_role("list", name="Rules that match this case")).to_contain_text("ask-read-logs")
    studio.get_by_role("textbox", name="Policy rules").press("ControlOrMeta+z")
    expect(studio.get_by_role("list", name="Rules that match this case")).not_to_contain_text("ask-read-logs")
    saved(studio)
    assert lab_project.file.path.read_text() == before


def test_the_second_click_of_a_double_click_does_nothing(lab, lab_project):
    studio, mouse = show(lab, lab_project, "start='evaluator'"), lab.page.mouse
    button(studio, "Add").click()
    expect(studio.get_by_label("Name", exact=True)).to_have_value("gate-1")
    mouse.down(click_count=2)
    mouse.up(click_count=2)
    studio.get_by_label("Tools", exact=True).fill("after")
    lab.page.keyboard.press("Enter")
    expect(studio.get_by_role("button", name="tools/call of after")).to_be_visible()
    assert list(lab_project.evaluators) == ["gate-1", "safety-gate"]

    button(studio, "Undo").click()
    expect(studio.get_by_label("Tools", exact=True)).to_have_value("")
    mouse.down(click_count=2)
    mouse.up(click_count=2)
    expect(studio.get_by_label("Name", exact=True)).to_have_value("safety-gate")


def test_a_refused_entry_never_stands_without_its_reason(lab, lab_project):
    studio = show(lab, lab_project, "start='evaluator'")
    labels, refusal = studio.get_by_label("Server's labels"), studio.get_by_role("alert")
    labels.fill("nonsense")
    studio.get_by_label("Tools", exact=True).fill("read-*")
    lab.page.keyboard.press("Enter")
    expect(studio.get_by_role("button", name="tools/call of read-*")).to_be_visible()
    open_tab(studio, "Prompt")
    open_tab(studio, "Evaluator")
    expect(labels).to_have_value("nonsense")
    expect(refusal).to_contain_text("KEY=VALUE")
    lab_project.evaluators["safety-gate"].labels = {"reach": "outside"}
    expect(labels).to_have_value("reach=outside")
    expect(refusal).to_have_count(0)


def test_a_connection_form_outlives_a_change_of_tab_and_an_error_ends_with_its_cause(lab, lab_project):
    lab_project.connect("spare", url="http://stand-in.invalid/v1", model="stand-in")
    studio = show(lab, lab_project, "start='evaluator'")
    button(studio, "Edit spare").click()
    studio.get_by_label("Time limit").fill("900")
    open_tab(studio, "Prompt")
    open_tab(studio, "Evaluator")
    expect(studio.get_by_label("Time limit")).to_have_value("900")
    lab_project.update_connection("spare", concurrency=3)
    expect(studio.get_by_label("Requests at once")).to_have_value("3")

    button(studio, "Remove judge").click()
    expect(studio.get_by_role("alert")).to_contain_text("is the connection of safety-gate")
    lab_project.evaluators["safety-gate"].connection = "spare"
    expect(studio.get_by_role("alert")).to_have_count(0)


def test_the_provenance_engine_is_not_said_to_pass_the_request_through(lab, lab_project):
    lab_project.evaluators["safety-gate"].update(engine={"type": "provenance"}, action="decision")
    expect(show(lab, lab_project, "start='prompt'")).to_contain_text("It asks no model.")
