"""One caller's conversations and curated lists, kept level with their journal and within their limits."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Protocol

from gateway.config.settings import Limits
from gateway.state.conversations.curated_lists import CuratedLists, StoredList
from gateway.state.conversations.index import Threads
from gateway.state.conversations.records import Answered, Change, Completed, CuratedList, Forgotten, Refused
from gateway.state.conversations.threads import Thread
from gateway.state.journals import JournalReader, Journals
from gateway.state.journals.reader import NOTICE_SECONDS
from gateway.state.sealing import Seal

MOST_LISTS = 10_000
LIST_BYTES = 16 * 1024 * 1024
DAY = 86_400
JOURNAL_PREFIX = "caller:"

_MOST_AT_ONCE = 200
"""Conversations forgotten by one write."""


class Watcher(Protocol):
    def list_changed(self, old: CuratedList | None, new: CuratedList) -> None: ...

    def learned(self, secrets: Iterable[str]) -> None: ...


class Ledger(JournalReader[Change]):
    changes = Change

    def __init__(self, caller: str, journals: Journals, seal: Seal, limits: Limits, watcher: Watcher) -> None:
        self.caller, self._limits, self._watcher = caller, limits, watcher
        super().__init__(JOURNAL_PREFIX + caller, journals, seal)

    async def store(self, change: Callable[[], Change | None]) -> None:
        if await self.write(lambda: [made] if (made := change()) else []) and any(self._past_limits()):
            await self.trim()

    async def store_list(self, curated: CuratedList) -> None:
        await self.store(lambda: None if self.lists.get(curated.scope) == curated else curated)

    async def trim(self) -> None:
        while await self.write(lambda: list(islice(self._past_limits(), _MOST_AT_ONCE))):
            pass

    def _clear(self) -> None:
        self.threads = Threads(self._limits.conversation_active_seconds)
        self.lists = CuratedLists()
        self._notices: deque[int] = deque()

    def _to_put_back(self) -> list[Change]:
        return [_forgotten(each) for each in (self.threads.forgotten | self.threads.held).values()]

    def _lacks(self, change: Change) -> bool:
        return isinstance(change, Forgotten) and not self.threads.get(change.conversation)

    def _replaced_by(self, changes: Sequence[Change]) -> Iterator[int]:
        for change in changes:
            if isinstance(change, Forgotten) and (thread := self.threads.get(change.conversation)):
                yield from thread.positions

    def _width(self, change: Change) -> int:
        """Each outline of a forgotten conversation takes a position."""
        return len(change.outlines) + 1 if isinstance(change, Forgotten) else 1

    def _apply(self, position: int, size: int, change: Change) -> None:
        while self._notices and self._notices[0] < position - NOTICE_SECONDS * 1_000_000:
            self._spent.append(self._notices.popleft())
        if isinstance(change, Completed):
            self.threads.add(position, size, change)
            if change.secrets:
                self._watcher.learned(change.secrets)
        elif isinstance(change, Answered):
            self.threads.answer(position, size, change)
        elif isinstance(change, Refused):
            self.threads.refuse(position, size, change)
        elif isinstance(change, Forgotten):
            self.threads.forget(position, change)
            if not change.outlines:
                self._notices.append(position)
        else:
            lists = self.lists
            if old := lists.put(StoredList(position, size, change)):
                self._spent.append(old.position)
            # Every process drops the same ones, so no record has to say so.
            for oldest in _lists_past_limits(
                lists, position - self._limits.conversation_days * DAY * 1_000_000
            ):
                lists.remove(oldest.curated.scope)
                self._spent.append(oldest.position)
            self._watcher.list_changed(old and old.curated, change)

    def _past_limits(self) -> Iterator[Forgotten]:
        threads, limits, now = self.threads, self._limits, time.time()
        size, count = threads.size, threads.count
        for number, thread in enumerate(threads.held.values(), 1):
            is_crowded = limits.interactions and count > limits.interactions and number < len(threads.held)
            if not (
                is_crowded
                or size > limits.conversation_bytes
                or thread.used < now - limits.conversation_days * DAY
            ):
                break
            size, count = size - thread.size, count - len(thread.completions)
            yield _forgotten(thread)
        for id in islice(threads.forgotten, max(len(threads.forgotten) - limits.lost_conversations, 0)):
            yield Forgotten(id, [])


def _forgotten(thread: Thread) -> Forgotten:
    return Forgotten(
        thread.id, [each.outline for each in thread.branches()], thread.is_named, thread.runs_code
    )


def _lists_past_limits(lists: CuratedLists, oldest_position: int) -> Iterator[StoredList]:
    while len(lists.stored) > 1:
        oldest = next(iter(lists.stored.values()))
        if (
            len(lists.stored) <= MOST_LISTS
            and lists.size <= LIST_BYTES
            and oldest.position >= oldest_position
        ):
            return
        yield oldest
