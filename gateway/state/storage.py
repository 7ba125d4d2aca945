"""The interface that every back end implements."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

EVALUATORS = "evaluator-revisions"
POLICIES = "action-policy-revisions"
REGISTRY = "registry"
BINDINGS = "bindings"

KEY_CHECK = "key-check"
HISTORY = "history"
CURATED_LISTS = "assemblies"  # The name that it is stored under.
AUDIT = "audit-events"

Components = Mapping[str, bytes | None]
"""By SHA-256, every component that a document names: its bytes, or None if they are stored already."""


class Stored(NamedTuple):
    version: int = 0
    """0 if the document has never been written."""
    content: bytes = b""


class Record(NamedTuple):
    position: str
    """Opaque. The empty position comes before every record."""
    content: bytes
    """The JSON object that was appended, with its `sequence` in the log added."""


class Storage(Protocol):
    """Any method may raise Unavailable."""

    shared: bool
    """Whether other processes change it too."""

    def place(self, name: str) -> str:
        """Where a person finds this document or log."""

    async def poll(self, after: Mapping[str, str]) -> tuple[dict[str, int], dict[str, list[Record]]]:
        """The version of each document, and the records of these logs after these positions."""

    async def read(self, name: str) -> Stored: ...

    async def write(self, name: str, expected: int, new: Stored, components: Components | None) -> bool:
        """Replace a document if its version is `expected`. Given `components`, keep no others."""

    async def component(self, sha256: str) -> bytes | None: ...

    async def append(self, log: str, contents: Sequence[bytes], keep: int, batch: str = "") -> None:
        """Add JSON objects. Sending the last `batch` again, after an error, does not add it twice."""

    async def trim(self, log: str, oldest: str) -> None:
        """Forget the records before this position."""

    async def close(self) -> None: ...
