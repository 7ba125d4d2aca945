"""One SQLite file in the state folder. The processes of one machine may share it."""

import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from gateway.files import keep_private
from gateway.state.errors import Unavailable, Unreadable
from gateway.state.stamp import Stamp

BUSY_SECONDS = 5.0
_KEPT_LOG_BYTES = 8 * 1024 * 1024
_ADVICE = {
    sqlite3.SQLITE_FULL: " Free some space on that disk.",
    sqlite3.SQLITE_IOERR: " Check that the disk works and has room.",
    sqlite3.SQLITE_BUSY: " Another process has been writing to it for too long.",
}


class Database:
    """A commit survives `kill -9`. Any method may raise Unavailable. One thread at a time may use it."""

    def __init__(self, path: Path | None, schema: str, *, synced: bool = False) -> None:
        """In memory if there is no path. `schema` creates what is missing.

        If `synced`, a commit waits for the disk, and so survives a loss of power too.
        """
        self.path = path
        try:
            if path:
                _make_private(path)
            self._opened = path and path.stat()
            self._connection = sqlite3.connect(
                path or ":memory:", timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
        except (sqlite3.Error, OSError) as error:
            raise self._failure(error) from error
        try:
            self._use_write_ahead_log()
            self._connection.executescript(
                f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}; PRAGMA fullfsync = {synced:d};"
                f"PRAGMA journal_size_limit = {_KEPT_LOG_BYTES}; BEGIN IMMEDIATE; {schema}; COMMIT"
            )
        except sqlite3.Error as error:
            self.close()
            raise self._failure(error) from error

    def _use_write_ahead_log(self) -> None:
        """Of the processes that ask this of a new file together, SQLite refuses some without waiting."""
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL").fetchall()
                return
            except sqlite3.Error as error:
                if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
            time.sleep(0.01)

    def rows(self, query: str, parameters: Sequence[Any] = ()) -> list[Any]:
        try:
            return self._connection.execute(query, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def insert(self, query: str, parameters: Sequence[Any]) -> int:
        """As a transaction of its own. Returns the new row's id."""
        try:
            return self._connection.execute(query, parameters).lastrowid or 0
        except sqlite3.Error as error:
            raise self._failure(error) from error

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Other writers wait until it ends, so nothing inside may `await`."""
        try:
            with self._connection as connection:
                connection.execute("BEGIN IMMEDIATE")
                yield connection
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def open_stamp(self) -> Stamp:
        try:
            return Stamp(self.path)
        except OSError as error:
            raise self._failure(error) from error

    def check_file(self) -> None:
        """SQLite would go on writing to a file that was deleted, which the next start would not find."""
        with suppress(OSError):
            if not (self.path and self._opened) or os.path.samestat(self._opened, self.path.stat()):
                return
        raise Unavailable(f"{self.path} was removed or replaced while this gateway ran. Restart the gateway.")

    def close(self) -> None:
        self._connection.close()

    def _failure(self, error: Exception) -> Unavailable:
        if _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return Unreadable(self.path, error)
        advice = _ADVICE.get(_code(error), "")
        return Unavailable(f"The state in {self.path or 'memory'} cannot be used: {error}.{advice}")


def _code(error: Exception) -> int:
    """The primary result code, which is the low byte of an extended one."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _make_private(path: Path) -> None:
    """SQLite gives new side files the mode of the database. A restored copy may have any mode."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        path.touch(mode=0o600)
    for suffix in ("", "-wal", "-shm"):
        keep_private(path.with_name(path.name + suffix))
