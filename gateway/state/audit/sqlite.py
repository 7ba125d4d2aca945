"""The trail in `audit.db`, which the workers of one machine share.

A small append runs on the event loop, where it costs less than waking a thread would. It waits there for no
lock and does not sync. Reads have one thread, and larger writes and checkpoints another.
"""

import asyncio
import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TypeVar

from gateway.files import file_lock, keep_private
from gateway.state.audit.store import Batch, Contents, Edit, SealedTrace
from gateway.state.database import BUSY_SECONDS, Database
from gateway.state.errors import Unavailable

T = TypeVar("T")

FILE = "audit.db"

_SCHEMA = """
CREATE TABLE IF NOT EXISTS tail (end INTEGER PRIMARY KEY, lines BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS ledger (id INTEGER PRIMARY KEY, version INTEGER NOT NULL, content BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS parts (name TEXT PRIMARY KEY, content BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS traces (event_id TEXT PRIMARY KEY, shelf TEXT, keys TEXT, content BLOB);
CREATE TABLE IF NOT EXISTS pieces (id INTEGER PRIMARY KEY, key TEXT UNIQUE, content BLOB);
CREATE TABLE IF NOT EXISTS uses (piece INTEGER PRIMARY KEY, traces INTEGER);
CREATE TABLE IF NOT EXISTS trace_bytes (shelf TEXT PRIMARY KEY, bytes INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS intents (name TEXT PRIMARY KEY, line BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS appended_once (name TEXT PRIMARY KEY) WITHOUT ROWID;
INSERT OR IGNORE INTO ledger VALUES (0, 0, x'')
"""
_END = "SELECT coalesce(max(end), 0) FROM tail"
_APPEND = f"INSERT INTO tail VALUES (max(({_END}), ?) + ?, ?)"
_MOST_NAMES = 900
_LARGEST_ON_THE_LOOP = 128 * 1024
_CHECKPOINT_WAIT_MS = 50


class _Connection:
    """With the one thread that uses it."""

    def __init__(self, database: Database, *, threaded: bool) -> None:
        self.database = database
        self._thread = ThreadPoolExecutor(1, "audit") if threaded else None

    async def run(self, work: Callable[[Database], T]) -> T:
        if not self._thread:
            return work(self.database)
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, self.database)

    async def close(self) -> None:
        if self._thread:
            await self.run(Database.close)
            self._thread.shutdown(wait=False)


class _Counter:
    """Eight bytes that are overwritten in place, which a full disk still allows."""

    def __init__(self, path: Path | None) -> None:
        self._path, self._in_memory = path, 0
        self.add(0)

    def add(self, count: int) -> None:
        self._in_memory += count
        if not self._path:
            return
        try:
            with file_lock(lock := self._path.with_suffix(".lock")):
                keep_private(lock)
                with os.fdopen(os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600), "r+b", 0) as file:
                    total = int.from_bytes(file.read(8)) + count
                    file.seek(0)
                    file.write(total.to_bytes(8))
        except OSError as error:
            raise Unavailable(f"{self._path} cannot be written: {error.strerror}.") from None

    def read(self) -> int:
        try:
            return int.from_bytes(self._path.read_bytes()) if self._path else self._in_memory
        except OSError as error:
            raise Unavailable(f"{self._path} cannot be read: {error.strerror}.") from None


class SqliteStore:
    def __init__(self, path: Path | None) -> None:
        """In memory if there is no path."""
        self.place = str(path or "The audit trail in memory")
        with ExitStack() as on_failure:
            databases = []
            for _ in range(3 if path else 1):
                databases.append(database := Database(path, _SCHEMA))
                on_failure.callback(database.close)
                database.rows("PRAGMA wal_autocheckpoint = 0")
            self._unstored = _Counter(path and path.with_name("audit-unstored.count"))
            on_failure.pop_all()
        self._quick = databases[0]
        self._quick.rows("PRAGMA busy_timeout = 0")
        self._reader = _Connection(databases[1 if path else 0], threaded=bool(path))
        self._writer = _Connection(databases[-1], threaded=bool(path))

    def append_at_once(self, batch: Batch) -> int | None:
        if len(lines := b"\n".join(batch.lines)) > _LARGEST_ON_THE_LOOP:
            return None
        try:
            return _append(batch, lines, self._quick)
        except Unavailable:  # `append` waits for a lock, and reports anything else.
            return None

    async def append(self, batch: Batch) -> int | None:
        lines = b"\n".join(batch.lines)
        size = len(lines) + sum(len(trace.content) for trace in batch.traces)
        if size > _LARGEST_ON_THE_LOOP or any(trace.pieces for trace in batch.traces):
            return await self._writer.run(partial(_append, batch, lines))
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                return _append(batch, lines, self._quick)
            except Unavailable as error:
                code = getattr(error.__cause__, "sqlite_errorcode", 0) & 0xFF
                if code != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(0.001)

    async def contents(self, *, tail: bool) -> Contents:
        def read(database: Database) -> Contents:
            database.rows("BEGIN")
            try:
                [(version, ledger)] = database.rows("SELECT version, content FROM ledger")
                [(end,)] = database.rows(_END)
                trace_bytes = dict(database.rows("SELECT shelf, bytes FROM trace_bytes"))
                batches = database.rows("SELECT * FROM tail WHERE lines != x'' ORDER BY end") if tail else []
            finally:
                database.rows("ROLLBACK")
            return Contents(version, ledger, end, self._unstored.read(), trace_bytes, batches)

        return await self._reader.run(read)

    async def parts(self, names: Sequence[str]) -> list[bytes]:
        def read(database: Database) -> list[bytes]:
            found: dict[str, bytes] = {}
            for start in range(0, len(names), _MOST_NAMES):
                some = names[start : start + _MOST_NAMES]
                found |= database.rows(
                    f"SELECT * FROM parts WHERE name IN ({','.join('?' * len(some))})", some
                )
            return [found.get(name, b"") for name in names]

        return await self._reader.run(read)

    async def edit(self, edit: Edit) -> bool:
        return await self._writer.run(partial(_edit, edit))

    async def trace(self, event_id: str) -> tuple[bytes, dict[str, bytes]] | None:
        def read(database: Database) -> tuple[bytes, dict[str, bytes]] | None:
            for keys, content in database.rows(
                "SELECT keys, content FROM traces WHERE event_id = ?", [event_id]
            ):
                query = "SELECT key, content FROM pieces WHERE key = ?"
                return content, dict(row for key in keys.split() for row in database.rows(query, [key]))
            return None

        return await self._reader.run(read)

    async def intend(self, name: str, line: bytes) -> None:
        self._quick.check_file()
        await self._writer.run(
            lambda database: database.rows("INSERT INTO intents VALUES (?, ?)", [name, line])
        )

    async def intents(self) -> dict[str, bytes]:
        return dict(
            await self._reader.run(lambda database: database.rows("SELECT * FROM intents ORDER BY rowid"))
        )

    async def count_unstored(self, events: int) -> None:
        await self._reader.run(lambda _: self._unstored.add(events))

    async def checkpoint(self) -> None:
        await self._writer.run(_checkpoint)

    async def close(self) -> None:
        self._quick.close()
        await self._reader.close()
        await self._writer.close()


def _append(batch: Batch, lines: bytes, database: Database) -> int | None:
    database.check_file()
    count = len(batch.lines)
    if count and not (batch.traces or batch.settled or batch.once):
        return database.insert(_APPEND, [batch.at_least, count, lines]) - count
    with database.transaction() as sql:
        for name in batch.settled:
            sql.execute("DELETE FROM intents WHERE name = ?", [name])
        if (
            batch.once
            and not sql.execute("INSERT OR IGNORE INTO appended_once VALUES (?)", [batch.once]).rowcount
        ):
            return None
        first: int = max(sql.execute(_END).fetchone()[0], batch.at_least)
        if count:
            sql.execute(_APPEND, [first, count, lines])
        for trace in batch.traces:
            _add_trace(sql, trace)
        return first


def _add_trace(sql: sqlite3.Connection, trace: SealedTrace) -> None:
    keys = " ".join(trace.pieces)
    sql.execute("INSERT INTO traces VALUES (?, ?, ?, ?)", [trace.event_id, trace.shelf, keys, trace.content])
    size = len(keys) + len(trace.content)
    for key, content in trace.pieces.items():
        # The counts have a table of their own, so that a long conversation's lie on one page.
        used = "UPDATE uses SET traces = traces + 1 WHERE piece = (SELECT id FROM pieces WHERE key = ?)"
        if not sql.execute(used, [key]).rowcount:
            piece = sql.execute("INSERT INTO pieces VALUES (NULL, ?, ?)", [key, content]).lastrowid
            sql.execute("INSERT INTO uses VALUES (?, 1)", [piece])
            size += len(content)
    _weigh(sql, trace.shelf, size)


def _remove_trace(sql: sqlite3.Connection, event_id: str) -> None:
    found = sql.execute("SELECT shelf, keys, length(content) FROM traces WHERE event_id = ?", [event_id])
    for shelf, keys, size in found.fetchall():
        sql.execute("DELETE FROM traces WHERE event_id = ?", [event_id])
        for key in keys.split():
            piece, length = sql.execute(
                "SELECT id, length(content) FROM pieces WHERE key = ?", [key]
            ).fetchone()
            sql.execute("UPDATE uses SET traces = traces - 1 WHERE piece = ?", [piece])
            if sql.execute("DELETE FROM uses WHERE piece = ? AND traces = 0", [piece]).rowcount:
                sql.execute("DELETE FROM pieces WHERE id = ?", [piece])
                size += length
        _weigh(sql, shelf, -size - len(keys))


def _weigh(sql: sqlite3.Connection, shelf: str, size: int) -> None:
    sql.execute(
        "INSERT INTO trace_bytes VALUES (:shelf, :size) "
        "ON CONFLICT (shelf) DO UPDATE SET bytes = bytes + :size",
        {"shelf": shelf, "size": size},
    )


def _edit(edit: Edit, database: Database) -> bool:
    with database.transaction() as sql:
        change = "UPDATE ledger SET version = version + 1, content = ? WHERE version = ?"
        if not sql.execute(change, [edit.ledger, edit.version]).rowcount:
            return False
        sql.execute("DELETE FROM tail WHERE end <= ?", [edit.indexed])
        sql.execute("INSERT INTO tail VALUES (?, x'')", [edit.indexed])  # It keeps the next sequence number.
        sql.executemany("DELETE FROM parts WHERE name = ?", [[name] for name in edit.parts])
        sql.executemany("INSERT INTO parts VALUES (?, ?)", [part for part in edit.parts.items() if part[1]])
        for event_id in edit.removed_traces:
            _remove_trace(sql, event_id)
        sql.execute("DELETE FROM trace_bytes WHERE bytes = 0")
        return True


def _checkpoint(database: Database) -> None:
    """The first pass holds up nobody, and leaves little for the second, which holds up writers.

    The first write after it syncs the log's header, so that write is made here and not on a loop.
    """
    database.rows("PRAGMA wal_checkpoint(PASSIVE)")
    database.rows(f"PRAGMA busy_timeout = {_CHECKPOINT_WAIT_MS}")
    try:
        database.rows("PRAGMA wal_checkpoint(RESTART)")
    finally:
        database.rows(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000:.0f}")
    database.rows("PRAGMA user_version = 1")
