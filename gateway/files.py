"""Atomic writes and the user's cache folder."""

import os
import secrets
from pathlib import Path

import platformdirs


def cache_dir(name: str) -> Path:
    """A folder in the user's cache, which WORKBENCH_CACHE relocates."""
    folder = Path(
        os.environ.get("WORKBENCH_CACHE") or platformdirs.user_cache_dir("evaluator-workbench"), name
    )
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def write_atomic(path: Path, content: str | bytes) -> None:
    """Replace a file so that a reader, or a restart after a crash, finds the old one or the new one."""
    path = path.resolve()  # Write through a symbolic link instead of replacing it.
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        with temporary.open("xb") as file:
            if path.exists():
                temporary.chmod(path.stat().st_mode)
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
