"""Content hashes, cached for as long as a file's size and times stay the same."""

import hashlib
import time
from functools import lru_cache
from pathlib import Path

# Some file systems keep times to two seconds, so a younger file can change and look the same.
_SETTLED_NS = 3_000_000_000
# Code and manifests, which mean the same with either line ending, and notes.
_CODE = frozenset(
    (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".py", ".rs", ".wit", ".json", ".toml", ".lock", ".md")
)


def file_hash(path: Path) -> str | None:
    """The SHA-256 of a file, or None if there is no such file."""
    return _hash(path, as_lf=False)


def source_hash(path: Path) -> str | None:
    """Of a file that a build reads. In data, which an action may embed, the line endings count."""
    return _hash(path, as_lf=path.suffix in _CODE)


def _hash_as_committed(path: Path) -> str | None:
    return _hash(path, as_lf=True)


RECORDED_HASHES = (source_hash, file_hash, _hash_as_committed)
"""What a record may hold for an unchanged file: ours, release 0.1.0's, or that from before git added CRs."""


def joint_hash(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="surrogatepass")).hexdigest()


def _hash(path: Path, as_lf: bool) -> str | None:
    try:
        stat = path.stat()
        if time.time_ns() - max(stat.st_mtime_ns, stat.st_ctime_ns) < _SETTLED_NS:
            return _read_hash.__wrapped__(path, as_lf)
        return _read_hash(path, as_lf, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None


@lru_cache(maxsize=20_000)
def _read_hash(path: Path, as_lf: bool, *signature: int) -> str:
    with path.open("rb") as file:
        if as_lf:
            return hashlib.sha256(file.read().replace(b"\r\n", b"\n")).hexdigest()
        return hashlib.file_digest(file, "sha256").hexdigest()
