"""Native code for a component, compiled once and kept in the user's cache.

Loading native code is as good as running it, so it is never read from anywhere else.
"""

import hashlib
import platform
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

from wasmtime import WasmtimeError, component

from gateway.files import cache_dir, file_lock, prune_cache, write_atomic
from gateway.wasm.engine import CODE_SETTINGS, engine

MAX_CACHE_BYTES = 2 << 30


def compiled(binary: bytes) -> component.Component:
    """Raises WasmtimeError if `binary` is not a valid component."""
    key = hashlib.sha256(_compiler())
    key.update(binary)
    try:
        path = cache_dir("native") / f"{key.hexdigest()}.cwasm"
        return _read(path) or _compile_once(binary, path)
    except OSError:  # A read-only or full disk only makes loading slower.
        return component.Component(engine(), binary)


@cache
def _compiler() -> bytes:
    return repr((version("wasmtime"), platform.system(), platform.machine(), CODE_SETTINGS)).encode()


def _read(path: Path) -> component.Component | None:
    try:
        found = component.Component.deserialize_file(engine(), str(path))
    except WasmtimeError:  # Absent, cut short, or made for another processor.
        return None
    with suppress(OSError):
        path.touch()
    return found


def _compile_once(binary: bytes, path: Path) -> component.Component:
    # A fixed set of locks, since a lock file cannot be removed safely.
    with file_lock(path.with_name(f"{path.name[:2]}.lock")):
        if found := _read(path):
            return found
        fresh = component.Component(engine(), binary)
        write_atomic(path, bytes(fresh.serialize()))
    prune_cache(path.parent, MAX_CACHE_BYTES, ".cwasm")  # Every edit of an action leaves a file.
    # Mapped from the file, the code and the memory image are shared between processes.
    return _read(path) or fresh
