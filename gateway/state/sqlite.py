"""Storage in one SQLite file, which the processes of one machine share, or in memory."""

import asyncio
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from gateway.state.database import Database
from gateway.state.storage import Components, Stored

T = TypeVar("T")

FILE = "state.db"
_SCHEMA = """
CREATE TABLE IF NOT EXISTS documents (name TEXT PRIMARY KEY, version INTEGER NOT NULL, content BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS components (sha256 TEXT PRIMARY KEY, content BLOB NOT NULL)
"""


class SqliteStorage:
    """A document is on disk before its write returns.

    Writes and components go through a thread, since they wait for the disk and for other writers.
    Documents are read on the event loop, through a connection that waits for neither.
    """

    def __init__(self, path: Path | None) -> None:
        self.shared = path is not None
        self._path = path
        self._writer = Database(path, _SCHEMA, synced=True)
        self._reader = Database(path, _SCHEMA) if path else self._writer
        self._stamp = self._writer.open_stamp()
        self._thread = ThreadPoolExecutor(1, "state")

    def place(self, name: str) -> str:
        return f"'{name}' in {self._path or 'memory'}"

    def stamp(self) -> Hashable:
        return self._stamp.read()

    async def versions(self) -> dict[str, int]:
        return dict(self._reader.rows("SELECT name, version FROM documents"))

    async def read(self, name: str) -> Stored:
        rows = self._reader.rows("SELECT version, content FROM documents WHERE name = ?", [name])
        return Stored(*rows[0]) if rows else Stored()

    async def write(self, name: str, expected: int, new: Stored, components: Components | None) -> bool:
        return await self._off_loop(self._write, name, expected, new, components)

    def _write(self, name: str, expected: int, new: Stored, components: Components | None) -> bool:
        self._writer.check_file()
        with self._writer.transaction() as sql:
            found = sql.execute("SELECT version FROM documents WHERE name = ?", [name]).fetchone()
            if (found[0] if found else 0) != expected:
                return False
            sql.execute("REPLACE INTO documents VALUES (?, ?, ?)", (name, *new))
            if components is not None:
                unnamed = [
                    row for row in sql.execute("SELECT sha256 FROM components") if row[0] not in components
                ]
                sql.executemany("DELETE FROM components WHERE sha256 = ?", unnamed)
                added = [(sha256, wasm) for sha256, wasm in components.items() if wasm]
                sql.executemany("REPLACE INTO components VALUES (?, ?)", added)
        self._stamp.renew()
        return True

    async def component(self, sha256: str) -> bytes | None:
        rows = await self._off_loop(
            self._writer.rows, "SELECT content FROM components WHERE sha256 = ?", [sha256]
        )
        return rows[0][0] if rows else None

    async def _off_loop(self, work: Callable[..., T], *arguments: Any) -> T:
        if not self._path:
            return work(*arguments)
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    async def close(self) -> None:
        await asyncio.to_thread(self._thread.shutdown)  # It finishes a write whose caller was cancelled.
        self._reader.close()
        self._writer.close()
        self._stamp.close()
