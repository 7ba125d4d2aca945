"""Evaluations as JSON-ready data, for reports and for the trip from a gateway to a notebook."""

from functools import cache
from typing import Any

from pydantic import TypeAdapter

from gateway.model.trace import Evaluation


@cache
def _adapter() -> TypeAdapter[Evaluation]:
    return TypeAdapter(Evaluation)


def to_data(evaluation: Evaluation) -> dict[str, Any]:
    """Plain values that `jsontext` can write."""
    data: dict[str, Any] = _adapter().dump_python(evaluation)
    return data


def from_data(data: Any) -> Evaluation:
    return _adapter().validate_python(data)
