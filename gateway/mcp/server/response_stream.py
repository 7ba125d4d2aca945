"""The response to a client, which can carry messages ahead of the answer."""

from collections.abc import Callable
from typing import Any, Protocol

from gateway.mcp.protocol import JsonObject


class ResponseStream(Protocol):
    """The response to one HTTP request. It becomes an event stream when a message is first pushed."""

    can_stream: bool
    """Whether the client accepts an event stream, and is still there."""
    on_disconnect: Callable[[], object] | None
    request: Any
    """The ClientRequest that it answers, once that is read."""

    def push(self, message: JsonObject) -> None:
        """Never waits. Does nothing unless `can_stream`."""

    async def hold(self) -> None:
        """Keep the stream open until the client leaves, `release` is called or the gateway stops."""

    def release(self) -> None: ...
