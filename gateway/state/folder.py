"""Storage in a local folder that one gateway has to itself.

Bindings, history and curated lists stay in memory. A document is on disk before its write returns.
"""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from gateway.files import write_atomic
from gateway.model.errors import Error
from gateway.state.audit_file import AuditFile
from gateway.state.errors import Unavailable
from gateway.state.memory import MemoryStorage
from gateway.state.storage import AUDIT, EVALUATORS, POLICIES, REGISTRY, Components, Stored

T = TypeVar("T")

_DURABLE = (EVALUATORS, POLICIES, REGISTRY)


class FolderStorage(MemoryStorage):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder.absolute()
        self._audit_file = AuditFile(self._path(AUDIT))
        self._lock = FileLock(self._folder / "gateway.lock", blocking=False, thread_local=False)
        # One thread puts the writes in order, and finishes one whose caller has been cancelled.
        self._disk = ThreadPoolExecutor(1, "state")
        try:
            self._load()
        except Timeout:
            raise Error(
                f"Another gateway is using the state folder {self._folder}. Stop it, give this one its own "
                "folder with --state or WANAKU_PERSIST_PATH, or let them share state with --state redis://..."
            ) from None
        except (OSError, Error) as error:
            self._lock.release()
            raise self._failure(error) if isinstance(error, OSError) else error from None

    def _load(self) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock.acquire()
        for name in _DURABLE:
            with suppress(FileNotFoundError):
                self._documents[name] = Stored(1, self._path(name).read_bytes())
        if events := self._audit_file.load():
            self._logs[AUDIT] += events
            self._sequences[AUDIT] = int(events[-1].position) + 1
        for name in (*_DURABLE, AUDIT):
            for left_by_a_crash in self._folder.glob(f".{name}.json.*.tmp"):
                left_by_a_crash.unlink()

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}.json"

    def _component_path(self, sha256: str) -> Path:
        return self._folder / "evaluator-components" / f"{sha256}.wasm"

    def _failure(self, error: OSError) -> Unavailable:
        return Unavailable(f"The state folder {self._folder} cannot be used: {error}")

    async def _on_disk(self, work: Callable[..., T], *arguments: Any) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._disk, work, *arguments)
        except OSError as error:
            raise self._failure(error) from error

    def place(self, name: str) -> str:
        return str(self._path(name))

    async def write(self, name: str, expected: int, new: Stored, components: Components | None) -> bool:
        return await self._on_disk(self._write, name, expected, new, components)

    def _keep(self, name: str, content: bytes, components: Components | None) -> None:
        """In an order that leaves every named component in place, wherever a crash falls."""
        for sha256, wasm in (components or {}).items():
            if wasm and wasm != self._read_component(sha256):
                write_atomic(self._component_path(sha256), wasm)
        if name in _DURABLE:
            path = self._path(name)
            is_new = not path.exists()
            write_atomic(path, content)
            if is_new:
                path.chmod(0o600)  # A forward's address may hold a credential.
        if components is not None:
            with suppress(OSError):
                for path in self._component_path("").parent.iterdir():
                    if path.stem not in components:
                        path.unlink()

    def _read_component(self, sha256: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return self._component_path(sha256).read_bytes()
        return None

    async def component(self, sha256: str) -> bytes | None:
        return await self._on_disk(self._read_component, sha256)

    async def append(self, log: str, contents: Sequence[bytes], keep: int, batch: str = "") -> None:
        records = self._numbered(log, contents)
        if log == AUDIT:
            await self._on_disk(self._audit_file.append, self._logs[log], records, keep)
        self._extend(log, records, keep)

    async def close(self) -> None:
        await asyncio.to_thread(self._disk.shutdown)
        self._lock.release()
