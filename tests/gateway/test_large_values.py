"""Which values are searched on a thread."""

import pytest

from gateway.long_steps import is_large


@pytest.mark.parametrize(
    "value",
    [{"a": [{"text": "x" * 70_000}]}, {"x" * 70_000: 1}, {"rows": [[0] * 50] * 50}, ["x" * 100] * 700],
)
def test_much_text_or_many_values_are_large_wherever_they_stand(value):
    assert is_large(value)
    assert is_large({"small": 1}, None, value)


def test_a_usual_call_is_not():
    assert not is_large(
        {"name": "write", "arguments": {"text": "x" * 20_000, "lines": list(range(500))}}, None
    )
