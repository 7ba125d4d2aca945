"""Content hashes, cached for as long as a file's size and times stay the same."""

import hashlib
import time
from functools import lru_cache
from pathlib import Path

# Some file systems keep times to two seconds, so a younger file can change and look the same.
_SETTLED_NS = 3_000_000_000


def file_hash(path: Path) -> str | None:
    """The SHA-256 of a file, or None if there is no such file."""
    try:
        stat = path.stat()
        if time.time_ns() - max(stat.st_mtime_ns, stat.st_ctime_ns) < _SETTLED_NS:
            return _read_hash.__wrapped__(path)
        return _read_hash(path, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None


def joint_hash(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="surrogatepass")).hexdigest()


@lru_cache(maxsize=20_000)
def _read_hash(path: Path, *signature: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
