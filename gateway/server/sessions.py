"""Keeping an older-era MCP session with the worker that holds it.

A session lives in one process, and a client's next connection may reach any. So a session's id
starts with its worker's number, and the others pass its requests on. Stateless requests go nowhere.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

import aiohttp
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from yarl import URL

_SESSION = b"mcp-session-id"
_OF_THE_CONNECTION = {"host", "origin", "connection", "transfer-encoding", "expect"}


class SessionRouter:
    def __init__(self, app: ASGIApp, number: int, urls: Sequence[str], client: aiohttp.ClientSession) -> None:
        """`urls` reach each worker directly, in the order of their numbers."""
        self._app = app
        self._prefix = b"%d." % number
        self._others = {b"%d" % other: url for other, url in enumerate(urls) if other != number}
        self._client = client

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = scope["headers"]
        for position, (name, value) in enumerate(headers):
            if name == _SESSION:
                if url := self._others.get(value.partition(b".")[0]):
                    passing = asyncio.create_task(self._pass_on(url, Request(scope, receive), send))
                    with suppress(asyncio.CancelledError):
                        await asyncio.shield(passing)
                    return await passing  # At a stop, only the other worker knows whether the call has run.
                headers[position] = name, value.removeprefix(self._prefix)

        async def marking(message: Message) -> None:
            if "headers" in message:
                message["headers"] = [
                    (name, self._prefix + value if name == _SESSION else value)
                    for name, value in message["headers"]
                ]
            await send(message)

        return await self._app(scope, receive, marking)

    async def _pass_on(self, url: str, request: Request, send: Send) -> None:
        scope = request.scope
        # The other worker authenticates the request, and its 401 must name the address that the client used.
        told = {"x-forwarded-host": request.headers.get("host", ""), "x-forwarded-proto": scope["scheme"]}
        headers = [pair for pair in request.headers.items() if pair[0] not in _OF_THE_CONNECTION]
        headers += (pair for pair in told.items() if pair[0] not in request.headers)
        try:
            response = await self._client.request(
                request.method,
                URL(url + scope["raw_path"].decode("latin-1"), encoded=True),
                headers=headers,
                data=request.stream() if request.method == "POST" else None,
            )
        except (aiohttp.ClientError, ClientDisconnect):
            # Not 404, which would have the client repeat a call that may have run.
            await Response("The session's worker gave no answer.", 502)(scope, request.receive, send)
            return
        async with response:
            returned = {k: v for k, v in response.headers.items() if k.lower() not in _OF_THE_CONNECTION}
            answer = StreamingResponse(response.content.iter_any(), response.status, returned)
            with suppress(aiohttp.ClientError, ClientDisconnect):
                await answer(scope, request.receive, send)
