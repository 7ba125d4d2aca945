"""Comments and spelling in wanaku.yaml, through edits that take something away and bring it back."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from gateway.config.yamltext import read_yaml
from workbench import yamledit
from workbench.project import yamlparts

FILE = """\
llm_connections:
  - {name: judge, model: stand-in, url: "http://stand-in.invalid/v1"}

evaluators:
  - name: gate
    trigger: {method: tools/call}
    engine:
      type: llm  # Until the policy is written.
      # Agreed with the review board.
      operation: classify
      connection: judge
      prompt: |  # Keep it short.
        Judge the call.
        Answer in JSON.
      result_schema:
        type: object
        properties:
          # The action reads this.
          level: {enum: [green, red]}  # No yellow here.
    processor:
      path: actions/dist/safety_review_action.wasm

action_policy:
  rules:
    # Asked for by finance.
    - id: no-transfers
      effect: deny  # Never ask.
      selectors: {operation: tools/call, target_name: {matcher: exact, value: transfer-funds}}

    # Everything else goes to the judge.
    - id: rest
      effect: allow
      selectors: {operation: tools/call}
"""
SCHEMA, RULES = ("evaluators", 0, "engine", "result_schema"), ("action_policy", "rules")


@pytest.fixture
def project(project):
    project.file.path.write_text(FILE)
    return project


def text(project):
    return project.file.path.read_text()


def test_comments_come_back_with_the_engine(project):
    gate = project.evaluators["gate"]
    engine = gate.engine
    gate.engine = {"type": "passthrough"}
    assert "review board" not in text(project)
    wb.Project("guard").evaluators["gate"].engine = engine
    assert text(project) == FILE


def test_comments_come_back_with_a_mistyped_key(project):
    gate = project.evaluators["gate"]
    schema = gate.result_schema
    gate.result_schema = {"type": "object", "propertiesx": schema["properties"]}
    gate.result_schema = schema
    assert text(project) == FILE


@pytest.mark.parametrize("kept", [slice(1), slice(1, None), slice(0)])
def test_comments_come_back_with_a_rule(project, kept):
    rules = project.rules
    project.rules = rules[kept]
    project.rules = rules
    assert text(project) == FILE


def test_another_value_does_not_get_an_old_comment(project):
    first, rest = project.rules
    project.rules = [rest]
    project.rules = [first | {"effect": "allow"}, rest]
    assert "finance" not in text(project)


@pytest.mark.parametrize(
    "prompt",
    [
        "One \nTwo\n",
        "One\nTwo ",
        "One\nTwo\n\n",
        "One\n\tTwo\n",
        " One\nTwo",
        "One\n ",
        "\nOne",
        "One\nAnd...\n",
    ],
)
def test_a_prompt_of_several_lines_stays_a_block(project, prompt):
    gate = project.evaluators["gate"]
    gate.prompt = prompt
    assert gate.prompt == prompt
    assert "      prompt: |" in text(project)
    gate.prompt = "Judge the call.\nAnswer in JSON.\n"
    assert text(project) == FILE


@settings(max_examples=300)
@given(
    st.lists(st.text("a #:-.|\n\t", min_size=1, max_size=8), max_size=4),
    st.sampled_from(["", "\n", "\n# c\n"]),
)
def test_any_run_of_prompts_reads_back_and_leaves_its_neighbours(prompts, gap):
    file = f"list:\n- prompt: x\n{gap}- other: 1  # Stays.\n"
    for prompt in prompts:
        data = {"list": [{"prompt": prompt}, {"other": 1}]}
        file = yamledit.rewrite(file, data)
        assert read_yaml(file).data == data
        assert file.endswith(f"{gap[1:]}- other: 1  # Stays.\n")
        assert "\\n" not in file or prompt.startswith("\t") or not prompt.strip()


def test_a_part_is_the_text_that_was_written(project):
    part = project.file.part(SCHEMA)
    assert (
        part == "type: object\nproperties:\n  # The action reads this.\n"
        "  level: {enum: [green, red]}  # No yellow here.\n"
    )
    project.file.set_part(SCHEMA, typed := "# Mine.\n{type:   object}\n# The end.\n")
    assert project.file.part(SCHEMA) == typed
    project.file.set_part(SCHEMA, part)
    assert text(project) == FILE


@pytest.mark.parametrize(
    "spelling",
    [
        "",
        "action_policy:\n",
        "action_policy: {rules: []}\n",
        "action_policy:\n  rules: []  # None yet.\n",
        "action_policy:\n  rules:\n  - {id: a, effect: deny, selectors: {operation: tools/call}}\n",
        "action_policy:\n  rules: [\n    {id: a, effect: deny, selectors: {operation: tools/call}}\n  ]\n",
    ],
)
def test_a_part_can_be_typed_however_the_file_spells_it(project, spelling):
    start, end = FILE.partition("action_policy")[0], "# About the posture.\ngovernance: {}\n"
    project.file.path.write_text(start + spelling + end)
    rule = "- id: b  # Mine.\n  effect: deny\n  selectors: {operation: tools/call}\n"
    for typed in (rule, f"{rule}# - id: c\n", f"# First.\n{rule}", "[]\n# Later.\n", rule):
        project.file.set_part(RULES, typed)
        assert project.file.part(RULES) == typed
        assert text(project).startswith(start)
        assert end in text(project)
    assert "id: c" not in text(project)


@settings(max_examples=300)
@given(st.data(), st.sampled_from([SCHEMA, RULES]))
def test_any_typing_in_a_part_and_back_leaves_the_file_as_it_was(draw, path):
    file = start = FILE.replace("model: stand-in", 'model: "a\u2028b"')
    typed = part = yamlparts.part_of(file, path)
    for _ in range(3):
        at = draw.draw(st.integers(0, len(typed)))
        typed = (
            typed[:at]
            + draw.draw(st.text("x #:-[]{}|&*'\n", max_size=3))
            + typed[at + draw.draw(st.integers(0, 60)) :]
        )
        with suppress(wb.Error):
            file, _ = yamlparts.with_part(file, path, typed)
            assert read_yaml(yamlparts.part_of(file, path)).data == read_yaml(f"{typed.rstrip()}\n").data
    assert yamlparts.with_part(file, path, part)[0] == start


def test_a_mistake_in_a_part_has_the_line_in_the_part(project):
    with pytest.raises(wb.InvalidInput) as raised:
        project.file.set_part(RULES, project.file.part(RULES).replace("effect: allow", "effect: alow"))
    assert [(each.line, each.path) for each in raised.value.problems] == [(8, "effect")]
    assert text(project) == FILE


@pytest.mark.parametrize("edited", [0, 1])
@pytest.mark.parametrize("shared", ["result_schema", "engine"])
def test_typing_in_a_shared_part_changes_only_that_evaluator(project, shared, edited):
    engine = (
        "*it"
        if shared == "engine"
        else "{type: llm, operation: classify, connection: judge, prompt: p, result_schema: *it}"
    )
    other = f"  - name: other\n    trigger: {{method: tools/list}}\n    engine: {engine}\n"
    other += "    processor: {path: a.wasm}\n"
    project.file.path.write_text(
        FILE.replace(f" {shared}:", f" {shared}: &it").replace("\naction_policy", f"{other}action_policy")
    )
    schemas = [each.result_schema for each in project.evaluators.values()]
    project.file.set_part(("evaluators", edited, *SCHEMA[2:]), "type: array  # Mine.\n")
    schemas[edited] = {"type": "array"}
    assert [each.result_schema for each in project.evaluators.values()] == schemas
    assert "# Mine." in text(project)
