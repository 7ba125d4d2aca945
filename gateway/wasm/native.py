"""Native code for a component or a core module, compiled once and kept in the user's cache.

Loading native code is as good as running it, so it is never read from anywhere else.
"""

import hashlib
import platform
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

from wasmtime import Module, WasmtimeError, component

from gateway.files import cache_dir, file_lock, prune_cache, write_atomic
from gateway.wasm.engine import CODE_SETTINGS, engine

MAX_CACHE_BYTES = 2 << 30

_Code = TypeVar("_Code", component.Component, Module)


def compiled(binary: bytes) -> component.Component:
    """Raises WasmtimeError if `binary` is not a valid component."""
    return _cached(component.Component, binary)


def compiled_module(binary: bytes) -> Module:
    """Raises WasmtimeError if `binary` is not a valid core module."""
    if not binary.startswith(b"\0asm"):  # Wasmtime would read it as text.
        raise WasmtimeError("expected a core module")
    return _cached(Module, binary)


def _cached(kind: type[_Code], binary: bytes) -> _Code:
    key = hashlib.sha256(_compiler())
    key.update(binary)
    try:
        path = cache_dir("native") / f"{key.hexdigest()}.cwasm"
        return _read(kind, path) or _compile_once(kind, binary, path)
    except OSError:  # A read-only or full disk only makes loading slower.
        return kind(engine(), binary)


@cache
def _compiler() -> bytes:
    return repr((version("wasmtime"), platform.system(), platform.machine(), CODE_SETTINGS)).encode()


def _read(kind: type[_Code], path: Path) -> _Code | None:
    try:
        found = kind.deserialize_file(engine(), str(path))
    except WasmtimeError:  # Absent, cut short, or made for another processor.
        return None
    with suppress(OSError):
        path.touch()
    return found


def _compile_once(kind: type[_Code], binary: bytes, path: Path) -> _Code:
    # A fixed set of locks, since a lock file cannot be removed safely.
    with file_lock(path.with_name(f"{path.name[:2]}.lock")):
        if found := _read(kind, path):
            return found
        fresh = kind(engine(), binary)
        write_atomic(path, bytes(fresh.serialize()))
    prune_cache(path.parent, MAX_CACHE_BYTES, ".cwasm")  # Every edit of an action leaves a file.
    # Mapped from the file, the code and the memory image are shared between processes.
    return _read(kind, path) or fresh
