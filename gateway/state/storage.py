"""The interface that every back end implements."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple, Protocol

EVALUATORS = "evaluator-revisions"
POLICIES = "action-policy-revisions"
REGISTRY = "registry"
BINDINGS = "bindings"

KEY_CHECK = "key-check"

Components = Mapping[str, bytes | None]
"""By SHA-256, every component that a document names: its bytes, or None if they are stored already."""


class Stored(NamedTuple):
    version: int = 0
    """0 if the document has never been written."""
    content: bytes = b""


class Storage(Protocol):
    """Any method may raise Unavailable."""

    shared: bool
    """Whether other processes change it too."""

    def place(self, name: str) -> str:
        """Where a person finds this document."""

    def stamp(self) -> Hashable:
        """It costs no query, and two are equal only if nothing was written between them."""

    async def versions(self) -> dict[str, int]:
        """Of each document."""

    async def read(self, name: str) -> Stored: ...

    async def write(self, name: str, expected: int, new: Stored, components: Components | None) -> bool:
        """Replace a document if its version is `expected`. Given `components`, keep no others."""

    async def component(self, sha256: str) -> bytes | None: ...

    async def close(self) -> None: ...
