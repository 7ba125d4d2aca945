"""What a judge said about a call: its reply, the reason in it, and the numbers in it."""

import math
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from msgspec import Struct

from gateway.model import jsontext
from gateway.model.jsonvalue import as_value, dig
from gateway.model.trace import Evaluation, ReplySource, Trace
from gateway.redaction import Redactor

_MAY_HOLD_A_NUMBER = re.compile(r"(?:\A|\":)\s*-?\d")
_REASONS = ("reason", "reasoning", "explanation", "rationale")
_DEEPEST = 3


class Answer(Struct, frozen=True, gc=False):
    """Its text is not redacted, so it shows none by itself."""

    evaluator: str
    engine: str | None
    source: ReplySource | None
    text: str

    def shown(self, redactor: Redactor) -> str:
        value = as_value(self.text)
        if isinstance(value, dict | list) and (clean := redactor.data(value)) != value:
            return redactor.text(jsontext.dumps(clean))
        return redactor.text(self.text)

    @property
    def numbers(self) -> dict[str, float]:
        """By their dotted key. A reply that is just a number is a `score`."""
        if not _MAY_HOLD_A_NUMBER.search(self.text):
            return {}
        value = as_value(self.text)
        if self.engine == "typesafe-system-one":
            value = {"probability": dig(value, "answer", "noul")}
        return dict(_numbers(value if isinstance(value, dict) else {"score": value}, "", _DEEPEST))

    def __repr__(self) -> str:
        return f"Answer(of {self.evaluator!r})"


def answers_in(evaluation: Evaluation, deciding: Trace) -> tuple[Answer, ...]:
    """In order, except that the deciding evaluator's is last."""
    return tuple(
        Answer(each.evaluator.name or "", each.evaluator.engine, each.exchanges[-1].source, text)
        for each in sorted(evaluation.traces, key=lambda trace: trace is deciding)
        if each.exchanges and each.evaluator and (text := each.engine_result or each.exchanges[-1].reply)
    )


def reason_in(reply: str) -> str:
    value = as_value(reply)
    return next((text for key in _REASONS if isinstance(text := dig(value, key), str) and text), reply)


def _numbers(members: dict[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, float]]:
    for key, value in members.items():
        if isinstance(value, dict) and depth > 1:
            yield from _numbers(value, f"{prefix}{key}.", depth - 1)
        # An integer too large for a float would raise, where a Decimal becomes infinite.
        elif type(value) in (int, float, Decimal) and math.isfinite(number := float(Decimal(value))):
            yield prefix + key, number
