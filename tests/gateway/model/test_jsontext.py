import json
from decimal import Decimal

import pytest
from hypothesis import given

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
