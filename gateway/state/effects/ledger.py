"""Everyone's effects. Each caller has a journal of their own, so that none can fill or slow another's."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from gateway.approver_keys import Approvers
from gateway.state.conversations.store import FOLLOW_SECONDS, IDLE_SECONDS, SWEEP_SECONDS
from gateway.state.effects.approvals import Approval
from gateway.state.effects.journal import EffectsJournal
from gateway.state.effects.records import Asking, Change, Settled
from gateway.state.errors import Conflict, NotFound, Unavailable
from gateway.state.journals import Journals
from gateway.state.sealing import Seal

log = logging.getLogger(__name__)

_COMMON, _PREFIX = "effects", "effects:"
_COMMON_SHARE = 8
"""A caller's share of the common journal is this many times smaller than their own."""
_POLL_SECONDS = 0.1
_ASKING_SECONDS = 3600


class EffectsLedger:
    """Any method that waits may raise Unavailable."""

    def __init__(
        self, journals: Journals, seal: Seal, most_bytes: int, clock: Callable[[], float] | None = None
    ) -> None:
        """`most_bytes` is for each caller. Only a scenario brings a clock of its own."""
        self.clock = clock or (lambda: time.time())
        self._storage, self._seal, self._most_bytes = journals, seal, most_bytes
        self._journals: dict[str, EffectsJournal] = {}
        self._used: dict[str, float] = {}
        self.common = EffectsJournal(_COMMON, journals, seal, most_bytes // _COMMON_SHARE, self.clock)
        """The counts of `per: gateway` limits, and which callers have approvals."""
        self.approvers = Approvers()
        """Those who may answer at this process."""
        self._is_stopping = False

    def of(self, caller: str) -> EffectsJournal:
        """It may be behind, or not yet read."""
        self._used[caller] = time.monotonic()
        if caller not in self._journals:
            self._journals[caller] = self._open(caller)
        return self._journals[caller]

    def _open(self, caller: str) -> EffectsJournal:
        return EffectsJournal(_PREFIX + caller, self._storage, self._seal, self._most_bytes, self.clock)

    async def callers(self) -> list[str]:
        return sorted(
            name.removeprefix(_PREFIX) for name in await self._storage.oldest() if name.startswith(_PREFIX)
        )

    # Approvals

    async def catch_up(self) -> None:
        """With every approval."""
        await self.common.catch_up()
        for caller in list(self.common.asking):
            await self.of(caller).catch_up()

    @property
    def approvals(self) -> Iterator[Approval]:
        return _oldest_first(each for journal in self._journals.values() for each in journal.approvals)

    def pending(self) -> Iterator[Approval]:
        now = self.clock()
        return _oldest_first(
            each for journal in self._journals.values() for each in journal.approvals.pending(now)
        )

    def question(self, id: str) -> Approval:
        """Raises NotFound."""
        for journal in self._journals.values():
            if (approval := journal.approvals.by_id.get(id)) and approval.asked.question:
                return approval
        raise NotFound(f"approval not found: {id[:80]}")

    async def expect_question(self, caller: str, until: float) -> None:
        """Comes before the question is stored, so that every process knows whose journal to read."""

        def asking() -> list[Change]:
            if any(each.until >= until for each in self.common.asking.get(caller, {}).values()):
                return []
            return [Asking(caller, self.common.stamp(), until + _ASKING_SECONDS)]

        await self.common.catch_up()
        if asking():
            await self.common.write(asking)

    async def answer(self, id: str, approves: bool, by: str) -> Approval:
        """Raises NotFound, or Conflict if it is no longer pending."""
        await self.catch_up()
        asked = self.question(id).asked

        def settled() -> list[Change]:
            found = self.question(id)
            if (status := found.status(now := self.clock())) != "pending":
                first = f": {found.answer.by} has {found.answer.status} it" if found.answer else ""
                raise Conflict(f"the approval {id} is {status}, and can no longer be answered{first}")
            return [Settled(asked.caller, now, asked.until, id, "approved" if approves else "denied", by)]

        await self.of(asked.caller).write(settled)
        return self.question(id)

    async def answered(self, id: str, seconds: float) -> bool:
        """Whether it stops being pending within this time."""
        with suppress(TimeoutError, Unavailable, NotFound):
            journal = self.of(self.question(id).asked.caller)
            async with asyncio.timeout(seconds):
                while approval := journal.approvals.by_id.get(id):
                    if (status := approval.status(self.clock())) != "pending":
                        return status != "expired"
                    if self._is_stopping:
                        break
                    await asyncio.sleep(_POLL_SECONDS)
                    await asyncio.shield(journal.catch_up())
        return False

    def end_waits(self) -> None:
        """Call as a stop begins, since no answer can reach this process then. The approvals stay pending."""
        self._is_stopping = True

    # Marks

    async def clear(self, caller: str, holder: str) -> list[str]:
        """Takes its marks off, and returns them. Raises NotFound if it has none."""
        journal, marks = self.of(caller), list[str]()

        def cleared() -> list[Change]:
            journal.expire()
            marks[:] = sorted(journal.marks(holder))
            if not marks:
                raise NotFound(f"{caller[:300] or 'the anonymous caller'} has no marks on '{holder[:300]}'")
            return [journal.clearing(caller, holder)]

        await journal.write(cleared)
        return marks

    # Upkeep

    async def maintain(self) -> None:
        """Keep up with other processes, put back what the storage loses, and forget, until cancelled."""
        swept = 0.0
        while True:
            await asyncio.sleep(FOLLOW_SECONDS)
            try:
                with suppress(Unavailable):  # Whoever needs a journal reports it.
                    await self._follow()
                    if time.time() - swept > SWEEP_SECONDS:
                        swept = time.time()
                        await self.sweep()
            except Exception:
                log.exception("Could not keep up with the stored marks, counts and approvals.")

    async def _follow(self) -> None:
        if self.common.position:
            await self.common.catch_up()
        for caller, journal in list(self._journals.items()):
            if time.monotonic() - self._used[caller] > IDLE_SECONDS:
                del self._journals[caller], self._used[caller]
            else:
                await journal.catch_up()

    async def sweep(self) -> None:
        """The calls of those who never come back are forgotten too."""
        for caller in await self.callers():
            await (self._journals.get(caller) or self._open(caller)).trim()


def _oldest_first(approvals: Iterable[Approval]) -> Iterator[Approval]:
    return iter(sorted(approvals, key=lambda each: each.asked.time))
