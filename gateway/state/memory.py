"""Storage that lasts as long as the process."""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from itertools import takewhile

from gateway.state.storage import Components, Record, Stored


class MemoryStorage:
    shared = False

    def __init__(self) -> None:
        self._documents: dict[str, Stored] = {}
        self._components: dict[str, bytes | None] = {}
        self._logs: defaultdict[str, deque[Record]] = defaultdict(deque)
        self._sequences: Counter[str] = Counter()

    def place(self, name: str) -> str:
        return f"'{name}' in memory"

    async def poll(self, after: Mapping[str, str]) -> tuple[dict[str, int], dict[str, list[Record]]]:
        versions = {name: stored.version for name, stored in self._documents.copy().items()}
        return versions, {log: self._after(log, position) for log, position in after.items()}

    def _after(self, log: str, position: str) -> list[Record]:
        return list(takewhile(lambda record: record.position != position, reversed(self._logs[log])))[::-1]

    async def read(self, name: str) -> Stored:
        return self._documents.get(name, Stored())

    async def write(self, name: str, expected: int, new: Stored, components: Components | None) -> bool:
        return self._write(name, expected, new, components)

    def _write(self, name: str, expected: int, new: Stored, components: Components | None) -> bool:
        if self._documents.get(name, Stored()).version != expected:
            return False
        self._keep(name, new.content, components)
        self._documents[name] = new
        return True

    def _keep(self, name: str, content: bytes, components: Components | None) -> None:
        if components is not None:
            self._components = {sha: wasm or self._components.get(sha) for sha, wasm in components.items()}

    async def component(self, sha256: str) -> bytes | None:
        return self._components.get(sha256)

    async def append(self, log: str, contents: Sequence[bytes], keep: int, batch: str = "") -> None:
        self._extend(log, self._numbered(log, contents), keep)

    def _numbered(self, log: str, contents: Sequence[bytes]) -> list[Record]:
        return [
            Record(str(sequence), b'{"sequence":%d,%s' % (sequence, content[1:]))
            for sequence, content in enumerate(contents, self._sequences[log])
        ]

    def _extend(self, log: str, records: list[Record], keep: int) -> None:
        if self._logs[log].maxlen != keep:
            self._logs[log] = deque(self._logs[log], keep)
        self._logs[log] += records
        self._sequences[log] += len(records)

    async def trim(self, log: str, oldest: str) -> None:
        records = self._logs[log]
        while records and int(records[0].position) < int(oldest):
            records.popleft()

    async def close(self) -> None:
        pass
