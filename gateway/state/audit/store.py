"""What the trail needs of SQLite or Valkey. Each method is atomic, and may raise Unavailable."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from msgspec import Struct, field


class SealedTrace(NamedTuple):
    event_id: str
    shelf: str
    content: bytes
    pieces: dict[str, bytes]
    """By key. Traces share them, and each is kept for as long as one needs it."""
    size: int
    """Before it was cut and sealed."""


class Batch(Struct):
    lines: list[bytes] = field(default_factory=list)
    """One record each, with no line break."""
    traces: list[SealedTrace] = field(default_factory=list)
    settled: list[str] = field(default_factory=list)
    """The intents that it replaces."""
    once: str = ""
    """If a batch of this name was ever appended, this one is not."""
    at_least: int = 0
    """For its first sequence number. Those that it skips count as dropped."""


class Contents(NamedTuple):
    version: int
    ledger: bytes
    """Empty at first."""
    end: int
    """The next sequence number."""
    unstored: int
    trace_bytes: dict[str, int]
    """By shelf."""
    tail: list[tuple[int, bytes]]
    """For each batch, the sequence number after its last, and its lines. Only if asked for."""


class Edit(NamedTuple):
    version: int
    """Of the ledger that it replaces."""
    ledger: bytes
    indexed: int
    """The batches that end here or earlier leave the tail."""
    parts: dict[str, bytes]
    """Pages and index columns, by name. An empty one is deleted."""
    removed_traces: list[str]


class Store(Protocol):
    place: str
    """Where a person finds it."""

    def append_at_once(self, batch: Batch) -> int | None:
        """Like `append`, for a batch of lines alone. None if it would have to wait, and so did nothing."""

    async def append(self, batch: Batch) -> int | None:
        """The first sequence number, or None if `once` kept the batch out."""

    async def contents(self, *, tail: bool) -> Contents: ...

    async def parts(self, names: Sequence[str]) -> list[bytes]:
        """Empty for one that is missing."""

    async def edit(self, edit: Edit) -> bool:
        """False if another process has changed the ledger first."""

    async def trace(self, event_id: str) -> tuple[bytes, dict[str, bytes]] | None:
        """Its content and its pieces."""

    async def intend(self, name: str, line: bytes) -> None: ...

    async def intents(self) -> dict[str, bytes]: ...

    async def count_unstored(self, events: int) -> None: ...

    async def checkpoint(self) -> None:
        """Do the work that appends put off."""

    async def close(self) -> None: ...
