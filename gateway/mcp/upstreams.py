"""The live connections to the forwards."""

from collections.abc import Callable
from typing import Any

from gateway.mcp.forward import Discovery, Forward


class Upstreams:
    def __init__(self, settings: Any, on_list_changed: Callable[[str], None]) -> None:
        """`on_list_changed` gets the name of a forward that should be discovered again."""

    async def discover(self, forward: Forward) -> Discovery:
        """Connect if need be, and list everything. Raises UpstreamError."""
        raise NotImplementedError

    async def drop(self, name: str) -> None:
        """End the forward's sessions and processes."""

    async def close(self) -> None:
        """End every session and process."""
