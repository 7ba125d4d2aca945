"""Journals in one SQLite file."""

from collections.abc import Hashable, Sequence
from pathlib import Path

from gateway.state.database import Database
from gateway.state.journals.interface import PAGE, Record

_SCHEMA = """
CREATE TABLE IF NOT EXISTS records (journal TEXT NOT NULL, position INTEGER NOT NULL, content BLOB NOT NULL);
CREATE UNIQUE INDEX IF NOT EXISTS in_order ON records (journal, position)
"""
_READ = f"""
SELECT position, CASE WHEN position > ?2 THEN content END FROM records
WHERE journal = ?1 AND position >= ?2 ORDER BY position LIMIT {PAGE + 1}
"""


class SqliteJournals:
    def __init__(self, path: Path | None) -> None:
        self._database = Database(path, _SCHEMA)
        self._stamp = self._database.open_stamp()

    def place(self) -> str:
        return str(self._database.path or "memory")

    def stamp(self) -> Hashable:
        return self._stamp.read()

    async def read(self, name: str, after: int) -> Sequence[Record] | None:
        rows = self._database.rows(_READ, (name, after))
        if after and not (rows and rows.pop(0)[0] == after):
            return None
        return [Record(*row) for row in rows]

    async def append(self, name: str, after: int, records: Sequence[Record], remove: Sequence[int]) -> bool:
        with self._database.transaction() as sql:
            if (
                sql.execute("SELECT max(position) FROM records WHERE journal = ?", [name]).fetchone()[0] or 0
            ) != after:
                return False
            sql.executemany(
                "DELETE FROM records WHERE journal = ? AND position = ?", ((name, at) for at in remove)
            )
            sql.executemany("INSERT INTO records VALUES (?, ?, ?)", ((name, *record) for record in records))
        self._stamp.renew()
        return True

    async def replace(self, name: str, records: Sequence[Record]) -> None:
        with self._database.transaction() as sql:
            changes = ((content, name, position) for position, content in records)
            sql.executemany("UPDATE records SET content = ? WHERE journal = ? AND position = ?", changes)

    async def oldest(self) -> dict[str, int]:
        return dict(self._database.rows("SELECT journal, min(position) FROM records GROUP BY journal"))

    def close(self) -> None:
        self._database.close()
        self._stamp.close()
