"""What a run's requests to models cost, with what was paid kept apart from what was replayed."""

from dataclasses import asdict, astuple, dataclass, replace
from operator import add
from typing import Any

import msgspec

from gateway.config.connections import Connection, LlmConnection
from gateway.engines.outbound import HttpReply
from workbench.display import counted, money


@dataclass(slots=True)
class Cost:
    """Money is in dollars, at the connections' `prices`. Scripted and stand-in replies count for nothing."""

    paid: float = 0.0
    requests: int = 0
    """Those that a model really answered."""
    tokens: int = 0
    replayed: float = 0.0
    """What the replies that were replayed would have cost."""
    replays: int = 0
    replayed_tokens: int = 0
    priced: int = 0
    """The requests and replays whose cost is known. The others lack prices or token counts."""
    calls: int = 0
    """Those that got every reply that they needed, and no made-up one. A rule's decision is one too."""
    cost_of_calls: float = 0.0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(*map(add, astuple(self), astuple(other)))

    @property
    def is_priced(self) -> bool:
        return self.priced > 0

    @property
    def unpriced(self) -> int:
        return self.requests + self.replays - self.priced

    @property
    def total(self) -> float | None:
        """What the run costs if nothing is replayed."""
        return self.paid + self.replayed if self.is_priced else None

    @property
    def per_1000_calls(self) -> float | None:
        return 1000 * self.cost_of_calls / self.calls if self.is_priced and self.calls else None

    @property
    def of_runs_alone(self) -> "Cost":
        """Without a figure for 1,000 calls, for several gates or for calls that are not typical."""
        return replace(self, calls=0, cost_of_calls=0.0)

    @property
    def figures(self) -> dict[str, str]:
        """By their heading. There are none if no model gave a reply."""
        if not (self.requests or self.replays):
            return {}
        sent = f"{counted(self.requests, 'request')}, {counted(self.tokens, 'token')}"
        replayed = f"{counted(self.replays, 'request')}, {counted(self.replayed_tokens, 'token')}"
        figures: dict[str, object]
        if not self.is_priced:
            figures = {"Sent": self.requests and sent, "Replayed": self.replays and replayed}
        else:
            each = self.per_1000_calls
            figures = {
                "Paid": f"{money(self.paid)} for {sent}" if self.requests else "nothing",
                "Replayed": self.replays and f"{replayed}, which would cost {money(self.replayed)}",
                "For 1,000 calls": each is not None and money(each),
                "Not in these sums": self.unpriced
                and f"{counted(self.unpriced, 'request')} with no prices or no token counts",
            }
        return {heading: str(figure) for heading, figure in figures.items() if figure}

    def __str__(self) -> str:
        return "\n".join(f"{heading:<23} {figure}" for heading, figure in self.figures.items())

    def to_data(self) -> dict[str, Any]:
        data = {key: value for key, value in asdict(self).items() if key not in ("priced", "cost_of_calls")}
        unknown = {} if self.is_priced else dict.fromkeys(("paid", "replayed"))
        return data | unknown | {"unpriced": self.unpriced, "per_1000_calls": self.per_1000_calls}


class _Usage(msgspec.Struct):
    prompt_tokens: int
    completion_tokens: int


class _Completion(msgspec.Struct):
    usage: _Usage


_read_completion = msgspec.json.Decoder(_Completion).decode


def tokens_of(reply: HttpReply) -> tuple[int, int] | None:
    """Those of the prompt and of the completion, if the server gave believable counts."""
    try:
        usage = _read_completion(reply.body).usage
    except (ValueError, RecursionError, msgspec.MsgspecError):
        return None
    counts = max(usage.prompt_tokens, 0), max(usage.completion_tokens, 0)
    return counts if sum(counts) < 2**63 else None


class Meter:
    """Counts each reply as it comes, so that repeats and the cases of an interrupted run count too."""

    def __init__(self) -> None:
        self._cost = Cost()

    @property
    def cost(self) -> Cost:
        """So far."""
        return replace(self._cost)

    def add(self, cost: Cost) -> None:
        self._cost += cost

    def count_reply(self, connection: Connection, reply: HttpReply) -> float | None:
        """Returns what it adds to its call's cost, or None if it says nothing of what a real call costs."""
        if reply.status != 200 or reply.source not in ("live", "recorded"):
            return None
        if not isinstance(connection, LlmConnection):
            return 0.0
        cost = self._cost
        counts = tokens_of(reply)
        tokens, dollars = (sum(counts), connection.cost(*counts)) if counts else (0, None)
        cost.priced += dollars is not None
        if reply.source == "live":
            cost.requests += 1
            cost.tokens += tokens
            cost.paid += dollars or 0.0
        else:
            cost.replays += 1
            cost.replayed_tokens += tokens
            cost.replayed += dollars or 0.0
        return dollars or 0.0

    def count_call(self, dollars: float) -> None:
        self._cost.calls += 1
        self._cost.cost_of_calls += dollars
