"""Every bound on size, time and number that the wire keeps to."""

from dataclasses import dataclass

from gateway.config import Settings


@dataclass(frozen=True, slots=True)
class Limits:
    body_bytes: int
    """Of a client's request."""
    response_bytes: int
    """Of one message from an upstream."""
    sessions: int
    """Of client sessions, and likewise of listening streams, parked calls and a forward's sessions."""
    silence_seconds: float
    """How long an upstream may say nothing about a call. Progress starts it again."""
    connect_seconds: float = 30
    """For connecting, the handshake, and each page of a list."""
    answer_seconds: float = 600
    """How long a client, or the person at it, may take over a server's question."""
    idle_seconds: float = 3600
    processes: int = 32
    """That one stdio forward may start for sessions that need their own."""

    @classmethod
    def of(cls, settings: Settings) -> "Limits":
        given = settings.limits
        return cls(given.body_bytes, 4 * given.body_bytes, given.sessions, given.forward_timeout_ms / 1000)
