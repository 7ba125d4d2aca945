"""The terms of an `ask` rule and of a `limit` rule."""

from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

from pydantic import Field

from gateway.config.predicates import Predicate, predicate_problems
from gateway.config.section import Mistake, Section
from gateway.model.effects import Question
from gateway.model.operators.numbers import exact

MOST_CALLS = 100_000
MOST_WAIT_SECONDS = 600
_DAY = 86_400
_USUAL = Question(())


class AskTerms(Section):
    who: Literal["approver", "user"] = _USUAL.who
    """With `user`, the agent's own user may answer too, through MCP elicitation."""
    wait_seconds: int = Field(default=_USUAL.wait_seconds, ge=0, le=MOST_WAIT_SECONDS)
    """How long the call waits, before it is refused as pending."""
    expires_seconds: int = Field(default=_USUAL.expires_seconds, ge=1, le=7 * _DAY)
    """How long the question stays open, and then how long its answer holds."""


class Limit(Section):
    calls: int | None = Field(None, ge=1, le=MOST_CALLS)
    sum: str | None = None
    """Instead of `calls`: a JSON pointer to a number, such as /arguments/amount."""
    total: Any = None
    """The most that those numbers may add up to."""
    seconds: int = Field(ge=1, le=366 * _DAY)
    """The window, which slides."""
    per: Literal["caller", "conversation", "gateway"] = "caller"

    @cached_property
    def most(self) -> Decimal:
        return Decimal(self.calls or exact(self.total) or 0)

    @cached_property
    def amounts(self) -> Predicate:
        """Finds the numbers, as a rule on them would."""
        return Predicate.model_validate({"pointer": self.sum, "operator": "at_least", "value": 0})

    def problems(self) -> Iterator[Mistake]:
        if (self.calls is None) == (self.sum is None) or (self.sum is None) != (self.total is None):
            yield (), "give either 'calls', or both 'sum' and 'total'."
        elif self.sum is not None:
            if self.most <= 0:
                yield ("total",), "expected a number above zero, without quotes."
            yield from ((("sum",), message) for _, message in predicate_problems(self.amounts, is_wary=True))
