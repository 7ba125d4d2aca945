"""What every back end of the journals implements."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, Protocol

PAGE = 64
"""The most records in one read."""


class Record(NamedTuple):
    position: int
    """About when it was written, in microseconds since 1970. It only ever rises."""
    content: bytes


class Journals(Protocol):
    """Any method may raise Unavailable."""

    def place(self) -> str:
        """Where a person finds them."""

    def stamp(self) -> Hashable:
        """It costs no query, and two are equal only if nothing was written between them."""

    async def read(self, name: str, after: int) -> Sequence[Record] | None:
        """The next page. None if there is no record at `after` any more, and the reader must start again."""

    async def append(self, name: str, after: int, records: Sequence[Record], remove: Sequence[int]) -> bool:
        """Does nothing, and says so, unless the last record is at `after`."""

    async def replace(self, name: str, records: Sequence[Record]) -> None:
        """Give those that are still there another content."""

    async def oldest(self) -> dict[str, int]:
        """The first position of each journal."""

    def close(self) -> None: ...
