"""Evaluations as JSON-ready data, for reports and for the trip from a gateway to a notebook."""

from decimal import Decimal
from typing import Any

import msgspec

from gateway.model.trace import Evaluation


def to_data(evaluation: Evaluation) -> dict[str, Any]:
    """Plain values that `jsontext` can write."""
    data: dict[str, Any] = msgspec.to_builtins(evaluation, builtin_types=[Decimal])
    return data


def from_data(data: Any) -> Evaluation:
    return msgspec.convert(data, Evaluation)
