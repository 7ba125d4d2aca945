"""Telling, without a query, that no process has written to a database since it was last read."""

import mmap
import os
from collections.abc import Hashable
from pathlib import Path
from time import monotonic

from gateway.files import keep_private

_BYTES = 8
_TRUSTED_SECONDS = 0.1
"""A writer can be killed between its commit and its stamp. It had then acknowledged nothing."""


class Stamp:
    """A few random bytes in a file that each process has mapped. A writer renews them after its commit."""

    def __init__(self, database: Path | None) -> None:
        """Raises OSError."""
        if not database:
            self._shared = mmap.mmap(-1, _BYTES)
            return
        path = database.with_name(f"{database.name}-stamp")
        with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b", 0) as file:
            file.write(os.urandom(_BYTES))  # A full disk fails here, and not in the mapping.
            self._shared = mmap.mmap(file.fileno(), _BYTES)
        keep_private(path)

    def renew(self) -> None:
        self._shared[:] = os.urandom(_BYTES)

    def read(self) -> Hashable:
        """While it equals one that was read before a query, that query's answer still holds."""
        return self._shared[:], monotonic() // _TRUSTED_SECONDS

    def close(self) -> None:
        self._shared.close()
