"""What a run may spend, and what it has spent."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from gateway.config.connections import LlmConnection, OpaConnection
from gateway.engines.model_servers import may_be_cut
from gateway.engines.outbound import HttpCall, HttpReply
from gateway.model import jsontext
from gateway.model.errors import Error
from gateway.model.jsonvalue import as_value, dig
from workbench.display import counted, money
from workbench.replies.keys import canonical_request, key_of
from workbench.suite.cost import tokens_of
from workbench.suite.metering import Watcher

DEFAULT_CALLS = 400
BYTES_PER_TOKEN = 3
"""Fewer than in most text, so that an estimate errs on the dear side."""


class Spend(NamedTuple):
    calls: float = 0
    tokens: float = 0
    money: float = 0

    def plus(self, other: "Spend", times: float = 1) -> "Spend":
        return Spend(*(own + times * more for own, more in zip(self, other, strict=True)))

    def __str__(self) -> str:
        calls, tokens = counted(round(self.calls), "call"), f"{self.tokens:,.0f} tokens"
        return f"{calls}, {tokens} and {money(self.money)}" if self.money else f"{calls} and {tokens}"


@dataclass(frozen=True)
class Budget:
    """Each limit that is given holds. Money is in dollars."""

    calls: int | None = None
    tokens: int | None = None
    money: float | None = None

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            is_number = isinstance(limit, int | float) and not isinstance(limit, bool)
            if limit is not None and not (is_number and 0 < limit < math.inf):
                raise Error(f"The budget in {name} must be a number above 0.")
        if not any(vars(self).values()):
            object.__setattr__(self, "calls", DEFAULT_CALLS)

    def share(self, spend: Spend) -> float:
        """Of the limit that it comes nearest to."""
        limits = (self.calls, self.tokens, self.money)
        return max(spent / limit for spent, limit in zip(spend, limits, strict=True) if limit)

    def __str__(self) -> str:
        limits = (
            self.calls and f"{self.calls:,} calls",
            self.tokens and f"{self.tokens:,} tokens",
            self.money and money(self.money),
        )
        return " and ".join(limit for limit in limits if limit)


class Spending(Watcher):
    """Counts each distinct request to a model, and its repeat where that checks for a cut prompt.

    A replayed request counts too. So a run that is resumed takes the same path, and all of its parts
    together keep to the budget.
    """

    def __init__(self) -> None:
        self.spent = Spend()
        self.paid = Spend()
        """The part that was asked now, and not replayed."""
        self.is_estimate = False
        """Whether a server gave no count of tokens."""
        self.longest_reply = 0
        """In tokens."""
        self.unanswered = 0
        """The latest requests in a row at which the server itself failed."""
        self.requests: list[HttpCall] = []
        """Each is added to this list."""
        self._counted: set[str] = set()

    def answered(self, request: HttpCall, reply: HttpReply | None) -> None:
        self.requests.append(call := request)
        if isinstance(call.connection, OpaConnection):
            return
        has_failed = reply is None or reply.status >= 500 or reply.status in (401, 402, 403, 404, 429)
        self.unanswered = self.unanswered + 1 if has_failed else 0
        key, is_paid = key_of(canonical_request(call)), reply is None or reply.source == "live"
        if key in self._counted and not is_paid:
            return
        self._counted.add(key)
        asked, said = (0, 0) if reply is None or has_failed else self._tokens(call, reply)
        self.longest_reply = max(self.longest_reply, said)
        times = 1 + (
            isinstance(call.connection, LlmConnection) and may_be_cut(call, asked, said, is_ollama=False)
        )
        spend = Spend().plus(Spend(1, asked + said, call.connection.cost(asked, said) or 0), times)
        self.spent = self.spent.plus(spend)
        self.paid = self.paid.plus(spend, is_paid)

    def _tokens(self, call: HttpCall, reply: HttpReply) -> tuple[int, int]:
        if counts := tokens_of(reply):
            return counts
        self.is_estimate = True
        content = dig(as_value(reply.body.decode(errors="replace")), "choices", 0, "message", "content")
        return len(jsontext.encode(call.body)) // BYTES_PER_TOKEN, len(str(content or "")) // BYTES_PER_TOKEN
