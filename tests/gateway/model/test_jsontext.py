import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.model import jsontext
from tests.support.values import JSON


@given(JSON)
def test_it_agrees_with_the_standard_library(value):
    assert json.loads(jsontext.encode(value)) == jsontext.loads(json.dumps(value)) == value


@pytest.mark.parametrize(
    "number", ["9007199254740993", "1" * 25, "0.12345678901234567890123", "1e400", "1.10"]
)
def test_a_number_keeps_its_exact_value(number):
    assert Decimal(jsontext.dumps(jsontext.loads(number))) == Decimal(number)


def test_a_lone_surrogate_leaves_as_it_came():
    assert jsontext.encode(jsontext.loads(b'["\\\\\\ud800"]')) == b'["\\\\\\ud800"]'


@pytest.mark.parametrize(
    "text",
    [
        b'{"a":{"b":1,"b":2}}',
        b'{"a":1,"\\u0061":2}',
        b"NaN",
        b"[1,]",
        b'"\xff"',
        b"1e99999999999999999999",
        b"[" * 10**5,
    ],
    ids=lambda text: repr(text[:20]),
)
def test_what_parsers_could_disagree_on_is_refused(text):
    with pytest.raises(ValueError):
        jsontext.loads(text)


def test_the_nesting_limit_is_exact():
    assert jsontext.loads("[" * 128 + "]" * 127 + ",[]]")
    with pytest.raises(ValueError, match="128"):
        jsontext.loads("[" * 129 + "]" * 129)


PIECES = [
    *'[]{},: "\\',
    '"a"',
    '"a":',
    '"\\u0061":',
    "1",
    "-0",
    "1.10",
    "1e400",
    "0.1",
    "9" * 25,
    "null",
    "NaN",
]


def outcome(read, text):
    try:
        return repr(read(text))
    except ValueError:
        return "refused"


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_the_quick_parsers_read_what_the_strict_one_does(text):
    for whole in (text, f"[{text}]", f'{{"a":1,{text}}}', f'{{"b":{text}}}'):
        assert outcome(jsontext.loads, whole.encode()) == outcome(jsontext._read_slowly, whole)


def values_in(value):
    if not isinstance(value, dict | list):
        return 0
    return max(len(value), 1) + sum(map(values_in, value.values() if isinstance(value, dict) else value))


@given(JSON, st.lists(st.text('[{,"\\a', max_size=8), max_size=4))
def test_values_are_counted_exactly_whatever_their_texts_hold(value, texts):
    whole = [value, texts, dict(zip(texts, texts, strict=True))]
    source, count = json.dumps(whole).encode(), values_in(whole)
    assert jsontext.has_more_values(source, count - 1)
    assert not jsontext.has_more_values(source, count)
