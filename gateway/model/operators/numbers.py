"""Numeric bounds."""

import re
from collections.abc import Callable
from decimal import Decimal
from operator import ge, gt, le, lt
from typing import Any

from gateway.model.operators.base import Operator

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "greater_than": gt,
    "at_least": ge,
    "less_than": lt,
    "at_most": le,
}

# Parsers disagree on the rest: 010 may be 8, 1e3 may be 1, and 1,500 may be 1.5.
_PLAIN_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*+)(\.[0-9]++)?")


class Bound(Operator):
    def __init__(self, comparison: str, operand: Any) -> None:
        if (bound := exact(operand)) is None:
            raise ValueError("expected a number, such as 100 or 99.95, without quotes.")
        self._compare, self._bound = COMPARISONS[comparison], bound

    def test(self, item: Any) -> bool | None:
        if (number := as_number(item)) is None:
            return None
        # Most servers round to a double, which can land on the bound itself.
        answer = self._compare(number, self._bound)
        return answer if answer == self._compare(float(number), float(self._bound)) else None

    def why_unclear(self, item: Any) -> str:
        if as_number(item) is None:
            return "It is not a number. Have the agent send one, or a plain decimal such as 12.50 as text."
        return "A server that rounds it may get the bound itself. Have the agent send fewer digits."


def as_number(item: Any) -> Decimal | None:
    """A number, or text that is a plain decimal."""
    return Decimal(item) if isinstance(item, str) and _PLAIN_DECIMAL.fullmatch(item) else exact(item)


def exact(value: Any) -> Decimal | None:
    """A finite number as it was written, so that 0.1 is one tenth. None for anything else."""
    if type(value) not in (int, float, Decimal):
        return None
    number = Decimal(repr(value) if isinstance(value, float) else value)
    return number if number.is_finite() else None
