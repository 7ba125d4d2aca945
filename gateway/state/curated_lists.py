"""The effects that evaluations have committed: curated lists, and the tools that actions copied."""

from collections.abc import Iterator
from typing import NamedTuple

from pydantic import BaseModel

from gateway.model import jsontext
from gateway.state import formats
from gateway.state.mirror import Log, Mirror
from gateway.state.storage import CURATED_LISTS, Record

CAPACITY = 2000
MAX_BYTES = 16 * 1024 * 1024


class Scope(NamedTuple):
    """A list replaces the last one of its scope, and holds while the binding does."""

    namespace: str
    binding: str | None
    method: str


class Copy(NamedTuple):
    """A reference, so that a copy follows its source."""

    name: str
    source: str
    target: str
    target_binding: str | None


class CuratedList(NamedTuple):
    scope: Scope
    revision: int | None
    """Of the evaluators that made it."""
    tools: tuple[str, ...] | None
    copies: tuple[Copy, ...]


class _Shape(BaseModel):
    assembly: CuratedList


class CuratedLists(Log):
    """Forgetting one is safe: the next call in its namespace has the list evaluated first."""

    def __init__(self, mirror: Mirror) -> None:
        super().__init__(mirror, CURATED_LISTS, CAPACITY, MAX_BYTES)
        self._latest: dict[Scope, tuple[Record, CuratedList]] = {}

    def __iter__(self) -> Iterator[CuratedList]:
        return (curated for _, curated in self._latest.values())

    def get(self, scope: Scope) -> CuratedList | None:
        latest = self._latest.get(scope)
        return latest[1] if latest else None

    async def commit(self, curated: CuratedList) -> None:
        await self._mirror.catch_up()
        if curated != self.get(curated.scope):
            await self._append(jsontext.encode(formats.versioned({"assembly": curated})))

    def take(self, records: list[Record]) -> None:
        super().take(records)
        if records:
            self._mirror.on_change()

    def _added(self, record: Record) -> Scope:
        curated = formats.read(_Shape, record.content).assembly
        self._latest[curated.scope] = record, curated
        return curated.scope

    def _evicted(self, record: Record, key: Scope) -> None:
        if self._latest[key][0] is record:
            del self._latest[key]
