"""The Action editor, and the previews beside it."""

import pytest

import workbench as wb
from workbench.build import template

BLOCKS = 'import { block } from "wanaku:evaluator/response";\nexport function evaluate() { block("no"); }\n'


def test_a_new_evaluator_does_not_open_on_the_action_of_an_earlier_namesake(project, browse):
    browser = browse(project)
    browser.do("evaluator.add")
    browser.type("action", BLOCKS)
    browser.do("evaluator.rename", name="gate-1", to="strict")
    browser.do("evaluator.update", name="strict", key="namespace", value="ops")
    browser.do("evaluator.add")
    assert browser["action"]["document"]["text"] == template("js")
    browser.type("action", template("js") + "// The second\n")
    assert project.evaluators["strict"].action.text == BLOCKS


def test_another_language_does_not_open_the_action_of_another_evaluator(project, browse):
    project.evaluators["safety-gate"].action = project.actions.put("mine-python", python=template("python"))
    project.evaluators.put("other", action=project.actions.put("mine", js=BLOCKS), namespace="other")
    browser = browse(project)
    browser.do("evaluator.choose", name="safety-gate")
    browser.do("action.set_language", evaluator="safety-gate", language="js")
    browser.type("action", template("js") + "// Typed\n")
    assert project.actions["mine"].text == BLOCKS


def test_a_shared_action_says_so_and_can_be_copied(project, browse):
    project.evaluators["safety-gate"].action = shared = project.actions.put("ours", js=BLOCKS)
    (shared.folder / "words.js").write_text("export const WORD = 'a';\n")
    project.evaluators.put("other", action=shared, namespace="other")
    browser = browse(project)
    browser.do("evaluator.choose", name="safety-gate")
    assert browser["action"].get("shared_with") == ["other"]
    browser.do("action.copy", evaluator="safety-gate")
    browser.type("action", BLOCKS + "// Mine\n")
    assert browser["action"]["shared_with"] == []
    assert project.evaluators["other"].action.text == BLOCKS
    assert (project.evaluators["safety-gate"].action.folder / "words.js").exists()


def test_an_unbuilt_rust_action_holds_up_only_its_own_cases_and_is_named(project, browse):
    project.evaluators.put(
        "rusty", action=project.actions.put("oxide", rust=template("rust")), namespace="ops"
    )
    project.cases.add(wb.call("get-status", namespace="ops"), name="in-ops")
    project.set_posture(on_failure="allow")
    browser = browse(project)
    browser.finish("preview")
    rows = {each["name"]: each for each in browser["trace"]["cases"]}
    assert (rows["restart-prod"]["outcome"], rows["restart-prod"]["current"]) == ("block", True)
    assert (rows["in-ops"]["outcome"], rows["in-ops"]["waits_for"]) == (None, "oxide")
    browser.do("trace.choose", name="in-ops")
    assert "oxide" in browser["trace"]["waiting"]


def test_a_source_that_does_not_compile_holds_up_only_its_own_cases(project, browse):
    project.evaluators.put("half", action=project.actions.put("typed", js="export fun"), namespace="ops")
    project.cases.add(wb.call("get-status", namespace="ops"), name="in-ops")
    browser = browse(project)
    browser.finish("preview")
    assert [each["name"] for each in browser["trace"]["cases"] if not each["current"]] == ["in-ops"]
    browser.do("trace.choose", name="in-ops")
    assert "typed does not compile" in browser["trace"]["waiting"]


def test_the_other_files_of_an_action_are_edited_with_their_own_problems(project, browse):
    source = "import { WORD } from './lib/words.js';\n" + BLOCKS.replace('"no"', "WORD")
    project.evaluators["safety-gate"].action = action = project.actions.put("mine", js=source)
    browser = browse(project)
    browser.do("action.add_file", action="mine", name="lib/words.js")
    browser.type("action", "\nexport const WORD = ;\n")
    browser.until(lambda: [each["line"] for each in browser["action"]["problems"]] == [2])
    browser.type("action", "export const WORD = 'from the other file';\n")
    browser.outcomes()
    assert "from the other file" in browser["trace"]["trace"]
    assert (browser["action"]["files"], action.text) == (["action.js", "lib/words.js"], source)

    for name in ("../outside.js", "/tmp/outside.js", ".hidden.js", "", "lib/words.js", "action.py", "lib"):
        assert "Unexpected" not in browser.ask("action.add_file", action="mine", name=name)["error"]
    assert sorted(path.name for path in action.folder.iterdir()) == ["action.js", "lib"]
    browser.do("action.remove_file", action="mine", name="lib/words.js")
    assert browser["action"]["document"]["text"] == source
    assert "main file" in browser.ask("action.remove_file", action="mine", name="action.js")["error"]


@pytest.mark.parametrize("is_built", [True, False])
def test_an_edit_to_a_file_that_an_action_imports_from_elsewhere_shows(project, browse, is_built):
    (words := project.root / "words.js").write_text("export const WORD = 'first word';\n")
    source = "import { WORD } from '../../words.js';\n" + BLOCKS.replace('"no"', "WORD")
    project.evaluators["safety-gate"].action = project.actions.put("mine", js=source)
    if is_built:
        project.build()
    browser = browse(project)
    browser.outcomes()
    for word in ("second word", "third word"):
        words.write_text(f"export const WORD = '{word}';\n")
        browser.do("trace.choose", name="restart-prod")
        browser.outcomes()
        assert word in browser["trace"]["trace"]
