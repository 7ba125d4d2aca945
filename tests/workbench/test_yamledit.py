import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.config.yamltext import read_yaml
from gateway.model import jsontext
from tests.support.values import JSON, TEXT
from workbench.yamledit import rewrite

FILE = """\
# The top.
evaluators:
# About a.
- name: a
  prompt: |  # Beside the prompt.
      One
      # not a comment

  # About the schema.
  schema: { enum: [yes,   no] }   # Beside the schema.

# About b.
-   name: "b"
    n: 007
    deep:
      - [1, 2]
      - - x
        - y

# About the rest.
rest:
    mode: enforce
# The end.
"""


def edited(change, text=FILE):
    data = jsontext.loads(jsontext.dumps(read_yaml(text).data))
    change(data)
    result = rewrite(text, data)
    assert read_yaml(result).data == data
    return result


def test_only_the_changed_lines_change():
    assert edited(lambda data: data["rest"].update(mode="audit")) == FILE.replace("enforce", "audit")
    assert edited(lambda data: data["evaluators"][1].update(name="c")) == FILE.replace('"b"', "c")


def test_the_comments_around_a_replaced_value_stay():
    result = edited(lambda data: data["evaluators"][0].update(prompt="Two\nlines\n", schema={"enum": ["ok"]}))
    expected = FILE.replace("      One\n      # not a comment", "    Two\n    lines")
    assert result == expected.replace("{ enum: [yes,   no] }", "{enum: [ok]}")


def test_a_comment_moves_and_goes_with_its_item():
    moved = edited(lambda data: data["evaluators"].reverse())
    assert (
        moved.index("# About b.")
        < moved.index('name: "b"')
        < moved.index("# About a.")
        < moved.index("name: a")
    )
    deleted = edited(lambda data: data["evaluators"].pop())
    assert ("# About b." in deleted, "# About the rest." in deleted) == (False, True)


def test_editing_an_anchored_value_leaves_its_aliases_as_they_were():
    result = edited(lambda data: data["a"].update(x=2), "a: &shared\n  x: 1\nb: *shared\n")
    assert read_yaml(result).data == {"a": {"x": 2}, "b": {"x": 1}}


@pytest.mark.parametrize("text", ["", "# only a comment\n", '{"a": 1}', "---\na: 1\n...\n", "a: 1"])
def test_any_way_of_writing_a_file_can_be_added_to(text):
    data = (read_yaml(text).data or {}) | {"b": [1]}
    result = rewrite(text, data)
    assert read_yaml(result).data == data
    assert result.count("#") == text.count("#")


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for child in value.values() if isinstance(value, dict) else value:
            yield from containers(child)


@settings(max_examples=300)
@given(st.data())
def test_any_run_of_edits_reads_back_and_keeps_the_top_and_the_end(draw):
    text = FILE
    for _ in range(3):
        data = copy.deepcopy(read_yaml(text).data)
        target = draw.draw(st.sampled_from(list(containers(data))))
        keys = list(target) if isinstance(target, dict) else list(range(len(target)))
        action = draw.draw(st.sampled_from(["set", "add", "delete"] if keys else ["add"]))
        if action == "delete":
            del target[draw.draw(st.sampled_from(keys))]
        elif action == "set":
            target[draw.draw(st.sampled_from(keys))] = draw.draw(JSON)
        elif isinstance(target, dict):
            target[draw.draw(TEXT)] = draw.draw(JSON)
        else:
            target.insert(0, draw.draw(JSON))
        text = rewrite(text, data)
        assert jsontext.canonical(read_yaml(text).data) == jsontext.canonical(data)
        assert "# The top." in text
        assert "# The end." in text
