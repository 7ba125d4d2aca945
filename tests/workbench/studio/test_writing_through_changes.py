"""What is typed stays with its evaluator while the files change around it."""

import pytest

from tests.support.judging import unused_port

GATE, DRAFT = "safety-gate", "type: [unfinished"


def schema(browser):
    return browser["editing"]["chosen"], browser["schema"]["document"]["text"]


def test_drafts_and_the_choice_follow_a_rename_that_is_undone_and_redone(project, browse):
    browser = browse(project)
    browser.do("evaluator.add")
    browser.do("shell.choose", name=GATE)
    browser.type("schema", DRAFT)
    browser.type("compare", "My variant.")
    browser.do("evaluator.rename", name=GATE, to="strict")
    step = browser["history"]["undo"]["number"]
    for turn, name in (("undo", GATE), ("redo", "strict")):
        browser.do(f"history.{turn}", step=step)
        assert schema(browser) == (name, DRAFT)
        assert browser["compare"]["document"]["text"] == "My variant."


def test_a_keystroke_that_crosses_a_rename_in_a_cell_is_saved(project, browse):
    browser = browse(project)
    shown = browser["prompt"]["document"]
    project.evaluators[GATE].name = "strict"
    answer = browser.do("shell.edit", key=shown["key"], text="Late.", base=shown["base"])
    assert project.evaluators["strict"].prompt == "Late."
    for _ in range(2):
        browser.do("history.undo", step=browser["history"]["undo"]["number"])
    assert max(answer, browser["prompt"]["document"], key=lambda each: each["stamp"])["text"] == shown["text"]


def test_another_evaluator_in_the_same_place_gets_no_draft(project, browse):
    browser, before = browse(project), project.file.path.read_text()
    browser.type("schema", DRAFT)
    project.file.path.write_text(before.replace(GATE, "other").replace("You judge", "You weigh"))
    browser.until(lambda: browser["editing"]["chosen"] == "other")
    assert browser["schema"]["document"]["saved"]
    project.file.path.write_text(before)
    browser.until(lambda: schema(browser) == (GATE, DRAFT))


def test_two_kernels_show_each_others_draft_and_keep_it_through_a_rename(project, browse):
    one, other = browse(project), browse(project)
    assert one.outcomes() == other.outcomes()
    for text in (DRAFT, f"{DRAFT}, more", f"{DRAFT}, and more"):
        one.type("schema", text)
        other.until(lambda text=text: schema(other) == (GATE, text))
    one.do("evaluator.rename", name=GATE, to="strict")
    other.until(lambda: schema(other) == ("strict", text))
    assert schema(one) == ("strict", text)


def test_an_engine_comes_back_with_its_comments_after_a_rename(project, browse):
    path = project.file.path
    path.write_text(
        before := path.read_text().replace("      result_schema:", "      # Why.\n      result_schema:")
    )
    browser = browse(project)
    browser.do("evaluator.set_engine", name=GATE, engine="passthrough")
    browser.do("evaluator.rename", name=GATE, to="strict")
    browser.do("evaluator.set_engine", name="strict", engine="llm")
    assert path.read_text() == before.replace(GATE, "strict")


@pytest.mark.parametrize("below", ["\n", "\n\n      # About the schema.\n", ""])
def test_blank_lines_typed_after_a_prompt_leave_those_of_the_file(project, browse, below):
    path = project.file.path
    path.write_text(
        before := path.read_text().replace("      result_schema:", f"{below}      result_schema:")
    )
    browser = browse(project)
    prompt = browser["prompt"]["document"]["text"]
    for text in (f"{prompt}\n", f"{prompt}\n\n", f"{prompt}\n\nMore.", f"{prompt}\n", prompt):
        browser.type("prompt", text)
        assert project.evaluators[GATE].prompt == text
        assert "\\n" not in path.read_text()
    assert path.read_text() == before


def test_a_late_keystroke_does_not_take_back_the_action_that_a_cell_gave(project, browse):
    project.evaluators[GATE].action = project.actions.put("own", js="export function evaluate() {}\n")
    browser = browse(project)
    shown = browser["action"]["document"]
    project.evaluators[GATE].action = "safety-review"
    browser.do("shell.edit", key=shown["key"], text=f"{shown['text']}// Late.\n", base=shown["base"])
    assert project.evaluators[GATE].action.name == "safety-review"
    assert "// Late." in project.actions["own"].text


def test_a_late_build_gives_no_action_to_another_evaluator(project, browse):
    browser = browse(project)
    browser.do("evaluator.add")
    del project.evaluators["gate-1"]
    browser.until(lambda: browser["editing"]["chosen"] == GATE)
    assert "no evaluator named 'gate-1'" in browser.ask("action.build", evaluator="gate-1")["error"]
    assert project.evaluators[GATE].action.name == "safety-review"


def test_a_server_that_is_not_there_names_the_control(project, browse):
    project.connect("down", url=f"http://127.0.0.1:{unused_port()}/v1", model="any")
    browser = browse(project)
    browser.do("connections.test", engine="llm", name="down")
    browser.finish("connection")
    [note] = browser["connections"]["known"]["llm"][-1]["trial"]["notes"]
    assert note.endswith("correct its URL: press Edit beside it, under Evaluator.")
