"""Keeping this process's picture of one journal level with it, and writing to it."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any, ClassVar, Generic, TypeVar

import msgspec

from gateway.model import jsontext
from gateway.state import formats
from gateway.state.errors import Unreadable
from gateway.state.journals.interface import PAGE, Journals, Record
from gateway.state.rounds import SharedRounds
from gateway.state.sealing import Seal

NOTICE_SECONDS = 3600
"""A record that only says that something is gone stays this long. A reader that was away starts again."""

Change = TypeVar("Change")


class JournalReader(Generic[Change], ABC):
    """Whatever waits may raise Unavailable."""

    changes: ClassVar[Any]
    """The type of a record: a union of tagged Structs."""

    def __init__(self, name: str, journals: Journals, seal: Seal) -> None:
        self._name, self._journals, self._seal = name, journals, seal
        self._turn = asyncio.Lock()
        self._rounds = SharedRounds(self._read_news, self._turn)
        self._read_at = 0.0
        self._caught_up: object = None
        self._may_be_lost: list[Change] = []
        self._start_afresh()

    @abstractmethod
    def _clear(self) -> None: ...

    @abstractmethod
    def _apply(self, position: int, size: int, change: Change) -> None: ...

    @abstractmethod
    def _to_put_back(self) -> list[Change]:
        """What should stand in for this picture, if the storage turns out to have lost it."""

    @abstractmethod
    def _lacks(self, change: Change) -> bool:
        """Whether one of those is needed, now that the journal has been read again."""

    def _replaced_by(self, changes: Sequence[Change]) -> Iterable[int]:
        """The positions that are removed as these are written."""
        return ()

    def _width(self, change: Change) -> int:
        """How many positions it takes."""
        return 1

    def _start_afresh(self) -> None:
        self.position, self._free = 0, 1
        self._spent: list[int] = []
        """Records that no reader needs any more, for the next write to remove."""
        self._clear()

    async def catch_up(self) -> None:
        """Take in all that was stored before this call."""
        if (stamp := self._journals.stamp()) != self._caught_up:
            await self._rounds.join()
            self._caught_up = stamp

    async def write(self, changes: Callable[[], Sequence[Change]]) -> bool:
        """`changes` sees all that is stored, and runs again if another process is first. False if none."""
        async with self._turn:
            while True:
                await self._read_news()
                if not (made := changes()):
                    return False
                if await self._append(made):
                    return True

    async def _read_news(self) -> None:
        if self.position and time.time() - self._read_at > NOTICE_SECONDS / 2:
            self._start_afresh()
        while True:
            page = await self._journals.read(self._name, self.position)
            if page is None:  # The storage has lost records, or they went while this process was not looking.
                self._may_be_lost += self._to_put_back()
                self._start_afresh()
                continue
            for position, content in page:
                self._take(position, len(content), self._parse(content))
            self._read_at = time.time()
            if len(page) >= PAGE:
                await asyncio.sleep(0)
            elif not (
                lost := [each for each in self._may_be_lost if self._lacks(each)]
            ) or await self._append(lost):
                self._may_be_lost = []
                return

    async def _append(self, changes: Sequence[Change]) -> bool:
        position, written = max(self._free, time.time_ns() // 1000), []
        for change in changes:
            content = formats.versioned(msgspec.to_builtins(change, builtin_types=[Decimal]))
            written.append(Record(position, self._seal.close(jsontext.encode(content))))
            position += self._width(change)
        remove = [*self._replaced_by(changes), *self._spent]
        count = len(self._spent)
        if not await self._journals.append(self._name, self.position, written, remove):
            return False
        del self._spent[:count]
        for record, change in zip(written, changes, strict=True):
            self._take(record.position, len(record.content), change)
        return True

    def _take(self, position: int, size: int, change: Change) -> None:
        self.position, self._free = position, position + self._width(change)
        self._apply(position, size, change)

    def _parse(self, content: bytes) -> Change:
        try:
            formats.own_part(document := formats.decode(self._seal.open(content)))
            change: Change = msgspec.convert(document, self.changes)
        except (ValueError, msgspec.ValidationError) as error:
            raise Unreadable(self._journals.place(), error) from None
        return change
