from concurrent.futures import ThreadPoolExecutor

import pytest

import workbench as wb


def comments(project):
    return [line for line in project.file.path.read_text().splitlines() if line.lstrip().startswith("#")]


def test_setters_edit_the_file_and_keep_its_comments(project):
    before, gate = comments(project), project.evaluators["safety-gate"]
    gate.prompt = "First line\n# second: line"
    gate.result_schema = "{type: object, properties: {level: {enum: [yes, no]}}}"
    gate.namespace = "prod"
    gate.name = "judge"
    reopened = wb.Project("guard").evaluators["judge"]
    assert (
        (reopened.prompt, reopened.namespace)
        == (gate.prompt, "prod")
        == ("First line\n# second: line", "prod")
    )
    assert reopened.result_schema["properties"]["level"]["enum"] == ["yes", "no"]
    assert comments(project) == [*before[:-2], "        # second: line", *before[-2:]]


@pytest.mark.parametrize(
    ("attribute", "value", "message"),
    [
        ("connection", "jugde", "Did you mean 'judge'"),
        ("result_schema", {"type": "objekt"}, "not a JSON Schema"),
        ("result_schema", '{"type": ', "result_schema:"),
        ("result_schema", {"enum": {1, 2}}, "only JSON values"),
        ("method", "tools/cal", "would never fire"),
        ("prompt", " ", "empty"),
        ("prompt", None, "required"),
        ("decision_path", "a/b", "unknown key"),
        ("action", "opa-alow", "Did you mean 'opa-allow'"),
        ("action", "missing.wasm", "no component"),
    ],
)
def test_a_bad_value_is_explained_and_nothing_is_written(project, attribute, value, message):
    before = project.file.path.read_bytes()
    with pytest.raises(wb.Error, match=message):
        setattr(project.evaluators["safety-gate"], attribute, value)
    assert project.file.path.read_bytes() == before


def test_a_misspelled_name_fails(project):
    with pytest.raises(AttributeError):
        project.evaluators["safety-gate"].promt = "x"
    with pytest.raises(KeyError, match="Did you mean 'safety-gate'"):
        project.evaluators["safety_gate"]


def test_evaluators_are_added_where_they_can_fire_and_moved_and_deleted(project):
    for _ in range(2):
        project.evaluators.put("finance", action="opa-allow", namespace="finance")
        project.evaluators.put("reads", action="opa-allow", method="resources/read")
    assert list(project.evaluators) == ["finance", "safety-gate", "reads"]
    project.evaluators.move("reads", 0)
    del project.evaluators["finance"]
    assert list(project.evaluators) == ["reads", "safety-gate"]


def test_rules_and_posture_take_effect(project):
    read = wb.call("read-logs")
    deny = {
        "id": "no-reads",
        "effect": "deny",
        "selectors": {"target_name": {"matcher": "glob", "value": "read-*"}},
    }
    project.rules = [*project.rules, deny]
    assert project.run(read).outcome == "denied"
    project.set_posture("default", mode="audit", audit_level="full")
    result = project.run(read)
    assert (result.outcome, result.enforced) == ("pass", "denied")


def test_a_literal_key_is_never_written(project):
    with pytest.raises(wb.Error, match="env:") as refusal:
        project.connect("hosted", model="m", url="https://llm.example/v1", api_key="hunter2")
    assert "hunter2" not in f"{refusal.value}{project.file.path.read_text()}"


def test_edits_from_several_kernels_all_land(project):
    def add(number):
        wb.Project("guard").evaluators.put(f"gate-{number}", action="opa-allow", namespace=f"team-{number}")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(12)))
    assert len(project.evaluators) == 13


def test_creating_twice_loses_nothing(project):
    project.evaluators["safety-gate"].prompt = "Mine"
    with pytest.raises(wb.Error, match="a project already"):
        wb.Project.create("guard")
    assert wb.Project.create("guard", exist_ok=True).evaluators["safety-gate"].prompt == "Mine"


def test_another_language_sets_the_old_source_aside(project):
    project.actions.put("mine", js="// precious")
    assert project.actions.put("mine", python="# new").source.language == "python"
    assert [file.read_text() for file in project.root.rglob("action.js")] == ["// precious"]


@pytest.mark.parametrize("name", ["../escape", "dist", "", "safety_review"])
def test_an_action_cannot_take_a_harmful_name(project, name):
    with pytest.raises(wb.Error):
        project.actions.put(name, js="")


def test_the_catalog_keeps_namespaces_and_explains_a_bad_tool(project):
    project.catalog = [{"name": "pay", "namespace": "finance", "labels": {"risk": "high"}, "inputSchema": {}}]
    entry = project.catalog.find("tool", "finance", "pay")
    assert (entry.labels, entry.definition) == ({"risk": "high"}, {"name": "pay", "inputSchema": {}})
    with pytest.raises(wb.InvalidInput, match=r"tools\.0\.name"):
        project.catalog = [{"title": "nameless"}]
    assert len(list(project.catalog)) == 1
