"""The audit store. Adding an event never waits and never fails; a background task stores batches."""

import asyncio
import json
import logging
import secrets
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from gateway.audit import FILTERS, AuditQuery, Event
from gateway.model import jsontext
from gateway.state import formats
from gateway.state.errors import NotFound, Unavailable
from gateway.state.storage import AUDIT, Storage

log = logging.getLogger(__name__)

FLUSH_SECONDS = 0.1
RETRY_SECONDS = 1.0
_STRIDE = 200
"""Events indexed between two chances for requests to run."""
_LARGEST_BATCH = 2000
_INDEXED = (*FILTERS, "timestamp", "event_id")


class AuditLog:
    def __init__(self, storage: Storage, capacity: int) -> None:
        self.capacity = capacity
        self.dropped = 0
        self.failures = 0
        self.last_error: str | None = None
        self._storage = storage
        self._waiting: deque[bytes] = deque()
        self._has_news = asyncio.Event()
        self._batch: list[bytes] = []
        """Perhaps sent, but not yet known to be stored."""
        self._batch_id = ""
        self._index: deque[Event] = deque(maxlen=capacity)
        """The fields that a query looks at. It is brought up to date only when someone asks."""
        self._position = ""
        self._writing = asyncio.Lock()
        self._reading = asyncio.Lock()

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            del event["sequence"]  # The storage numbers the events of all replicas.
            if self.dropped:
                event |= {"coverage_complete": False, "dropped_events": self.dropped}
            self._waiting.append(jsontext.encode(event))
        self._has_news.set()
        while len(self._waiting) > max(self.capacity, 5 * _LARGEST_BATCH):
            self._waiting.popleft()
            self.dropped += 1

    async def run(self) -> None:
        """Store what is added, until cancelled."""
        while True:
            await self._has_news.wait()
            await asyncio.sleep(RETRY_SECONDS if self.last_error else FLUSH_SECONDS)
            with suppress(Unavailable):
                await self.flush()

    async def flush(self) -> None:
        # Shielded, so that stopping never leaves it open whether a batch was written.
        await asyncio.shield(self._flush())
        if self.last_error:
            raise Unavailable(self.last_error)

    async def _flush(self) -> None:
        async with self._writing:
            self._has_news.clear()
            due = len(self._waiting)
            try:
                await self._send()
                while due > 0:
                    count = min(due, len(self._waiting), _LARGEST_BATCH)
                    self._batch = [self._waiting.popleft() for _ in range(count)]
                    self._batch_id = secrets.token_hex(8)
                    await self._send()
                    due -= _LARGEST_BATCH
            except Unavailable as error:
                if not self.last_error:
                    log.warning("Audit events are waiting in memory. %s", error)
                self.failures += 1
                self.last_error = str(error)
                self._has_news.set()
            else:
                self.last_error = None

    async def _send(self) -> None:
        if self._batch:
            await self._storage.append(AUDIT, self._batch, self.capacity, self._batch_id)
            self._batch = []

    async def _catch_up(self) -> None:
        await asyncio.shield(self._flush())
        async with self._reading:
            _, news = await self._storage.poll({AUDIT: self._position})
            for count, record in enumerate(news[AUDIT][-self.capacity :], 1):
                event = json.loads(record.content)
                self._index.append({key: event.get(key) for key in _INDEXED} | {"json": record.content})
                self._position = record.position
                if count % _STRIDE == 0:
                    await asyncio.sleep(0)

    async def search(self, query: AuditQuery) -> dict[str, Any]:
        await self._catch_up()
        page = query.page(reversed(self._index))
        return page | {"events": [formats.decode(found["json"]) for found in page["events"]]}

    async def find(self, event_id: str) -> Event:
        found = await self.search(AuditQuery({"event_id": event_id}))
        if not found["events"]:
            raise NotFound("audit event not found")
        event: Event = found["events"][0]
        return event

    async def health(self) -> dict[str, Any]:
        try:
            await self._catch_up()
            error = self.last_error
        except Unavailable as outage:
            error = str(outage)
        return {
            "healthy": error is None,
            "dropped_events": self.dropped,
            "retained_events": len(self._index),
            "waiting_events": len(self._waiting) + len(self._batch),
            "capacity": self.capacity,
            "last_error": error,
        }
