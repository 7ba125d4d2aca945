import json

import pytest
from hypothesis import given

from gateway.config.yamltext import read_text, read_yaml
from gateway.model.errors import InvalidInput
from tests.support.values import JSON, TEXT


def test_what_yaml_1_1_would_convert_stays_text():
    text = "[yes, no, on, 12:30, 2026-01-01, 007, +4912345, 1_000, .inf, '1', !!str 2]"
    assert read_yaml(text).data == text[1:-1].replace("'", "").replace("!!str ", "").split(", ")
    assert read_yaml("{true: TRUE, 1: ~, n: -1e3}").data == {"true": True, "1": None, "n": -1000.0}


@given(JSON.filter(lambda value: json.dumps(value, ensure_ascii=False).isprintable()))
def test_json_is_read_as_json(value):
    assert read_yaml(json.dumps(value, ensure_ascii=False)).data == value


@given(TEXT)
def test_any_text_is_read_or_explained(text):
    try:
        json.dumps(read_yaml(text, "f.yaml").data)
    except InvalidInput as error:
        assert str(error).startswith("f.yaml:")


def test_anchors_and_merges():
    assert read_yaml("a: &x {p: 1, q: 2}\nb: {q: 3, <<: *x}").data["b"] == {"p": 1, "q": 3}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", "f.yaml:3:1: the key 'a' is repeated"),
        ("a:\n\t- 1", "f.yaml:2:1: .*spaces, not tabs"),
        ("a: 1\n---\nb: 2", "f.yaml:2:1: a second YAML document"),
        ("a: !!python/name:os.system", "f.yaml:1:4: YAML tags"),
        ("a: &x [*x]", "f.yaml:1:8: this alias"),
        ("é: 1\nb: \x07", "f.yaml:2: a control character"),
        ("```yaml\na: 1\n```", "Line 1 has a Markdown fence"),
        ("a: 1\nb:\xa02\nc: 3", "Line 2 has a no-break space"),
        ("[" * 200, "nested deeper"),
        ("[" * 10**5, "f.yaml:1:.*nest"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)),
            "aliases expand",
        ),
    ],
    ids=range(11),
)
def test_bad_yaml_is_refused_with_its_place(text, message):
    with pytest.raises(InvalidInput, match=message):
        read_yaml(text, "f.yaml")


def test_a_syntax_error_does_not_quote_the_line():
    with pytest.raises(InvalidInput) as refusal:
        read_yaml('api_key: "hunter2-secret\nurl: [')
    assert "hunter2" not in str(refusal.value)


def test_a_byte_order_mark_is_fine_and_another_encoding_is_named(tmp_path):
    path = tmp_path / "f.yaml"
    path.write_bytes("a: é\r\n".encode("utf-8-sig"))
    assert read_text(path) == "a: é\n"
    path.write_bytes("a: 1\nb: é\n".encode("cp1252"))
    with pytest.raises(InvalidInput, match=r"f\.yaml:2: this is not UTF-8"):
        read_text(path)
