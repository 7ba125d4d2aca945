"""What happens to a request."""

from enum import StrEnum

from msgspec import Struct, field


class Outcome(StrEnum):
    PASS = "pass"
    WARN = "warn"
    FILTER = "filter"
    BLOCK = "block"
    """By an action, or because a curator left the tool out."""
    DENIED = "denied"
    """By a deny rule."""
    UNMATCHED = "unmatched"
    """Refused by `no_match`."""
    MALFORMED = "malformed"
    FAILED = "failed"
    """An engine or action broke, whichever way `on_failure` went."""
    UNDETERMINED = "undetermined"
    """Offline, with no reply at hand."""


class Decision(Struct, frozen=True):
    outcome: Outcome
    reason_code: str | None = None
    """A Reason, or a deny rule's own code. None if neither step had a say."""
    code: int | None = None
    """The JSON-RPC error that the client gets; None if the request proceeds."""
    message: str | None = None
    """The text of that error."""
    tools: tuple[str, ...] | None = None
    """For `filter`: the names to list, each known, enabled and in the namespace."""
    warnings: tuple[str, ...] = ()
    metadata: dict[str, str] = field(default_factory=dict)

    @property
    def proceeds(self) -> bool:
        return self.code is None
