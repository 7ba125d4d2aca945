"""Adding events, finding them, and saying what is missing."""

import asyncio
import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any, get_args

from gateway.audit import Event
from gateway.config.audit import AuditRetention
from gateway.state.audit import records, sqlite
from gateway.state.audit.ledger import Cause, Ledger
from gateway.state.audit.migration import take_in_earlier
from gateway.state.audit.query import EventQuery
from gateway.state.audit.searching import search
from gateway.state.audit.segments import SEGMENT
from gateway.state.audit.store import Batch, Contents, SealedTrace, Store
from gateway.state.audit.traces import TraceSealer
from gateway.state.audit.upkeep import Limits, tidy
from gateway.state.errors import NotFound, Unavailable, Unreadable
from gateway.state.location import Location
from gateway.state.sealing import Seal

log = logging.getLogger(__name__)

MEMORY_BYTES = 64_000_000
"""The default size of a trail that is kept in memory."""
TIDY_SECONDS = 60.0
RETRY_SECONDS = 1.0
INTENT_SECONDS = 300
"""After this long, a change's process is taken to have died."""
_CHECKPOINT_BYTES = 16_000_000
_LOG_BYTES_A_BATCH = 10_000
"""SQLite logs whole pages."""
_BUSY_SECONDS = 0.001
_MANY_CALLS = 8
"""With so many being judged, a commit that follows another at once waits _BUSY_SECONDS for more events."""
_LONGEST_BACKLOG = 3 * SEGMENT


class Trail:
    def __init__(self, store: Store, seal: Seal, limits: Limits) -> None:
        self.failures = 0
        self.last_error: str | None = None
        """Why the latest write failed, until one succeeds."""
        self._store, self._sealer, self._limits = store, TraceSealer(seal), limits
        self._batch = Batch()
        self._waiting: list[tuple[Sequence[Event], asyncio.Future[None]]] = []
        self._writer: asyncio.Task[None] | None = None
        self.calls_under_way = 0
        """How many requests are being judged. Their events may share a commit."""
        self._written_at = 0.0
        self._end = 0
        """The next sequence number that we know of. It shows what a Valkey that restarts empty has lost."""
        self._dropped = 0
        self._uncounted = 0
        """Events that were not stored, and that the store has not been told of."""
        self._backlog = self._untidy_bytes = self._unsynced_bytes = 0
        self._filled_a_segment = False
        self._upkeep_error: str | None = None
        self._has_chores = asyncio.Event()
        self._tidying = asyncio.Lock()
        self._keeper: asyncio.Task[None] | None = None

    @classmethod
    async def open(
        cls, location: Location, seal: Seal, retention: AuditRetention, max_records: int | None = None
    ) -> "Trail":
        """Raises Error."""
        store: Store
        size = retention.max_bytes
        if location.valkey:
            from gateway.state.audit.valkey import ValkeyStore  # Slow to import.

            store = ValkeyStore(location.valkey)
        else:
            store = sqlite.SqliteStore(location.file(sqlite.FILE))
            if not (location.folder or "max_bytes" in retention.model_fields_set):
                size = MEMORY_BYTES
        trail = cls(store, seal, Limits(size, retention.max_days * 86400, max_records))
        try:
            await trail._contents(tail=False)  # A newer format is refused before anything is written.
            await take_in_earlier(location, store)
            await trail._adopt_intents(older_than=0)
            await trail._tidy(whole=True)
        except BaseException:
            await store.close()
            raise
        trail._keeper = asyncio.create_task(trail._keep())
        return trail

    async def close(self) -> None:
        if not (keeper := self._keeper):
            return
        self._keeper = None
        if self._writer:
            await asyncio.wait([self._writer])
        keeper.cancel()
        await asyncio.wait([keeper])
        try:
            await self._count_unstored()
        except Unavailable as error:
            log.error("%d audit events were neither stored nor counted. %s", self._uncounted, error)
        await self._store.close()

    # Adding

    def seal(self, event_id: str, shelf: str, trace: bytes) -> SealedTrace:
        """For `add`, with the id of the event that decided. Any thread may call it."""
        return self._sealer.close(event_id, shelf, trace)

    def add(
        self,
        events: Sequence[Event],
        shelf: str,
        *,
        trace: SealedTrace | None = None,
        settles: str | None = None,
    ) -> "asyncio.Future[None]":
        """Done once the events are stored and numbered, or with Unavailable once they count as dropped.

        `settles` names the intent that they replace.
        """
        batch, deciding = self._batch, trace.event_id if trace else None
        lines = [records.line_of(event, shelf, deciding) for event in events]
        if trace:
            batch.traces.append(trace)
            self._untidy_bytes += trace.size
            self._unsynced_bytes += trace.size
        batch.lines += lines
        if settles:
            batch.settled.append(settles)
        self._waiting.append((events, stored := asyncio.get_running_loop().create_future()))
        if not self._writer:
            # It starts after the calls that are ready now, which so share one commit.
            self._writer = asyncio.create_task(self._write())
        return stored

    def add_at_once(self, events: Sequence[Event], shelf: str) -> bool:
        """Whether they were stored without a wait, as they are if no other call could share the commit."""
        if self.calls_under_way != 1 or self._writer or self._backlog > _LONGEST_BACKLOG:
            return False
        batch = Batch([records.line_of(event, shelf) for event in events], at_least=self._end)
        if (first := self._store.append_at_once(batch)) is None:
            return False
        self._stored(batch, events, first)
        return True

    async def _write(self) -> None:
        try:
            while self._waiting:
                if (
                    self.calls_under_way >= _MANY_CALLS
                    and time.monotonic() < self._written_at + _BUSY_SECONDS
                ):
                    await asyncio.sleep(_BUSY_SECONDS)
                if self._backlog > _LONGEST_BACKLOG:
                    await self._tidy(whole=False)
                batch, waiting, self._batch, self._waiting = self._batch, self._waiting, Batch(), []
                batch.at_least = self._end
                try:
                    events = chain.from_iterable([events for events, _ in waiting])
                    self._stored(batch, events, await self._store.append(batch) or 0)
                except Exception as error:  # Whatever it is, no call may be left waiting.
                    self._failed(error, len(batch.lines))
                    for _, stored in waiting:
                        if not stored.done():
                            stored.set_exception(Unavailable(self.last_error))
                self._written_at = time.monotonic()
                for _, stored in waiting:
                    if not stored.done():
                        stored.set_result(None)
        finally:
            self._writer = None

    def _stored(self, batch: Batch, events: Iterable[Event], sequence: int) -> None:
        if self.last_error:
            log.warning("Audit events are being stored again.")
            self.last_error = None
        self._filled_a_segment |= sequence % SEGMENT + len(batch.lines) >= SEGMENT
        for event in events:
            event["sequence"] = sequence
            sequence += 1
            if self._dropped:
                self._stamp(event)
        size = sum(map(len, batch.lines))
        self._end = sequence
        self._backlog += len(batch.lines)
        self._untidy_bytes += size
        self._unsynced_bytes += size + _LOG_BYTES_A_BATCH
        if self._filled_a_segment or self._is_heavy or self._unsynced_bytes > _CHECKPOINT_BYTES:
            self._has_chores.set()

    def _failed(self, error: Exception, events: int) -> None:
        if not self.last_error:
            trouble = None if isinstance(error, Unavailable) else error
            log.error(
                "Audit events cannot be stored, so enforced calls are refused. %s", error, exc_info=trouble
            )
        self.last_error = str(error) or type(error).__name__
        self.failures += 1
        self._uncounted += events
        self._dropped += events
        self._has_chores.set()

    async def intend(self, event: Event) -> None:
        """Keep the event aside until `add` settles it by its id. Raises Unavailable."""
        try:
            await self._store.intend(event["event_id"], records.line_of(event, records.ADMINISTRATIVE))
        except Unavailable as error:
            self._failed(error, 1)
            raise

    # Upkeep

    @property
    def _is_heavy(self) -> bool:
        return self._untidy_bytes > self._limits.bytes / 16

    async def _keep(self) -> None:
        due = time.monotonic() + (interval := min(TIDY_SECONDS, max(self._limits.seconds, RETRY_SECONDS)))
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(RETRY_SECONDS if self._is_ailing else due - time.monotonic()):
                    await self._has_chores.wait()
            self._has_chores.clear()
            if is_due := time.monotonic() >= due:
                due = time.monotonic() + interval
            with suppress(Unavailable):
                await self._count_unstored()
            if (whole := is_due or self._is_heavy) or self._filled_a_segment or self._upkeep_error:
                await self._tidy(whole=whole)
            with suppress(Unavailable):
                if self.last_error or self._unsynced_bytes > (0 if is_due else _CHECKPOINT_BYTES):
                    self._unsynced_bytes = 0
                    await self._store.checkpoint()
                if self.last_error:
                    await self._probe()
                if is_due:
                    await self._adopt_intents(older_than=INTENT_SECONDS)
            if self.last_error:
                await asyncio.sleep(RETRY_SECONDS / 10)  # Each refused call asks for this again.

    @property
    def _is_ailing(self) -> bool:
        return bool(self.last_error or self._upkeep_error or self._uncounted)

    async def _probe(self) -> None:
        """So that health recovers with no call: a load balancer may send none until it has."""
        await self._store.intend(name := f"probe-{id(self)}-{time.time_ns()}", b"")
        await self._count_unstored()
        await self.add((), records.ADMINISTRATIVE, settles=name)

    async def _count_unstored(self) -> None:
        if events := self._uncounted:
            self._uncounted -= events
            try:
                await self._store.count_unstored(events)
            except Unavailable:
                self._uncounted += events
                raise

    async def _tidy(self, *, whole: bool) -> None:
        async with self._tidying:
            self._backlog, self._filled_a_segment = 0, False
            self._untidy_bytes = 0 if whole else self._untidy_bytes
            try:
                with self._reading():
                    await tidy(self._store, self._limits, whole=whole)
                await self._contents(tail=True)
                self._upkeep_error = None
            except Unavailable as error:
                if not (self._upkeep_error or self.last_error):
                    log.error("The audit trail cannot be indexed or pruned. %s", error)
                self._upkeep_error = str(error)

    async def _adopt_intents(self, older_than: float) -> None:
        for name, line in (await self._store.intents()).items():
            with self._reading():
                made = records.seconds(records.read(line).event.timestamp) if line else 0
            if not older_than or made + older_than < time.time():
                await self._store.append(Batch([line] if line else [], settled=[name], once=name))

    # Reading

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise Unreadable(self._store.place, error) from None

    async def _contents(self, *, tail: bool) -> tuple[Contents, Ledger]:
        known = self._end
        contents = await self._store.contents(tail=tail)
        with self._reading():
            ledger = Ledger.of(contents)
        self._end = max(self._end, contents.end)
        if tail:
            gone = max(contents.end, known) - ledger.retained(contents)
            self._dropped = gone + contents.unstored + self._uncounted
        return contents, ledger

    async def _settled_contents(self) -> tuple[Contents, Ledger]:
        if self._limits.events:
            await self._tidy(whole=True)  # Whoever sets a number of records sees no more than that.
        return await self._contents(tail=True)

    def _stamp(self, event: Event) -> Event:
        dropped = max(self._dropped, event.get("dropped_events", 0))
        event["coverage_complete"], event["dropped_events"] = not dropped, dropped
        return event

    async def search(self, query: EventQuery) -> dict[str, Any]:
        contents, ledger = await self._settled_contents()
        with self._reading():
            found, total = await search(self._store, contents, ledger, query)
            events = [self._stamp(records.event_in(line, sequence)) for sequence, line in found]
        return {"events": events, "offset": query.offset, "limit": query.limit, "total": total}

    async def find(self, event_id: str) -> tuple[Event, str | None]:
        """The event, and the name of its call's trace if one was kept. Raises NotFound."""
        query = EventQuery({"event_id": frozenset([event_id])}, limit=1)
        contents, ledger = await self._settled_contents()
        with self._reading():
            found, _ = await search(self._store, contents, ledger, query, counts=False)
            for sequence, line in found:
                return self._stamp(records.event_in(line, sequence)), records.read(line).trace
        raise NotFound("audit event not found")

    async def trace(self, name: str) -> bytes | None:
        """None if retention has removed it. Raises ValueError if it cannot be unsealed."""
        found = await self._store.trace(name)
        return self._sealer.open(*found) if found else None

    async def health(self) -> dict[str, Any]:
        retained = size = error = None
        causes: dict[str, int] | None = None
        try:
            contents, ledger = await self._settled_contents()
        except Unavailable as outage:
            error = str(outage)
        else:
            retained = ledger.retained(contents)
            size = sum(usage.bytes for usage in ledger.shelves.values()) + sum(contents.trace_bytes.values())
            size += sum(len(lines) for _, lines in contents.tail)
            causes = {cause: ledger.removed.get(cause, 0) for cause in get_args(Cause)}
            causes["unstored"] = contents.unstored + self._uncounted
            causes["missing"] = self._dropped - sum(causes.values())
        error = self.last_error or error or self._upkeep_error
        return {
            "healthy": error is None,
            "dropped_events": self._dropped,
            "dropped_by_cause": causes,
            "retained_events": retained,
            "retained_bytes": size,
            "waiting_events": len(self._batch.lines),
            "capacity": self._limits.events,
            "max_bytes": self._limits.bytes,
            "max_days": self._limits.seconds / 86400,
            "last_error": error,
        }
