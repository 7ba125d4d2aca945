"""Equality, for the items of a list."""

from collections.abc import Sequence
from typing import Any

from gateway.model.operators.base import Operator
from gateway.model.operators.numbers import exact


class OneOf(Operator):
    def __init__(self, operands: Sequence[Any]) -> None:
        if any(isinstance(operand, list | dict | None) for operand in operands):
            raise ValueError("expected text, a number, true or false, since each item is compared by itself.")
        self._operands = set(map(_typed, operands))
        self._types = {kind for kind, _ in self._operands}

    def test(self, item: Any) -> bool | None:
        typed = _typed(item)
        return typed in self._operands if typed[0] in self._types else None

    def why_unclear(self, item: Any) -> str:
        return "Its type is not that of any operand. To compare text, put the operand in quotes."


def _typed(value: Any) -> tuple[type, Any]:
    """To a server 5.0 is 5. Python alone would also take true for 1."""
    number = exact(value)
    return (type(value), value) if number is None else (type(number), number)
