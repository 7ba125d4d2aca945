"""What holds for each request on every listener: its share of the budget, and an answer even at a stop."""

import asyncio
from collections.abc import Awaitable

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gateway.http_client.buffers import Hold, request_hold
from gateway.server.connections import Wording

_PIECE_BYTES = 256 * 1024


class Bounded:
    def __init__(self, app: ASGIApp, wording: Wording) -> None:
        self._app, self._wording = app, wording

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_begun = False

        def sending(message: Message) -> Awaitable[None]:
            nonlocal has_begun
            has_begun = True
            return (
                send(message) if len(message.get("body", b"")) <= _PIECE_BYTES else _in_pieces(message, send)
            )

        request_hold.set(hold := Hold())
        try:
            await self._app(scope, receive, sending)
        except asyncio.CancelledError:  # Only a stop cancels a request's task.
            if not has_begun:
                body = self._wording("gateway_stopped", "the gateway stopped before it had answered")
                await Response(body, 503, media_type="application/json")(scope, receive, send)
        finally:
            hold.close()


async def _in_pieces(message: Message, send: Send) -> None:
    """Each `send` waits until the client has taken the last. So the request, and its hold, last as long."""
    body = message["body"]
    for start in range(0, len(body), _PIECE_BYTES):
        await send(
            {"type": "http.response.body", "body": body[start : start + _PIECE_BYTES], "more_body": True}
        )
    await send({**message, "body": b""})
