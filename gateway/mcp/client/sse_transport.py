"""The HTTP+SSE transport of 2024: one stream brings all that the server says, and names where to post.

The SDK's client is not used, because it would round numbers and have rules of its own for proxies and limits.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from gateway.http_client import Cookies, HttpClient, Response
from gateway.mcp.client.http_answers import (
    POST,
    REPEATABLE,
    failure,
    in_event,
    is_stream,
    names_session,
    own_answer,
    read_all,
)
from gateway.mcp.client.transport import Receiver, answered_id
from gateway.mcp.forward import Refused, SessionLost, UpstreamError
from gateway.mcp.protocol import Headers, JsonObject, is_id
from gateway.mcp.sse import EventParser
from gateway.model import jsontext

ENDPOINT_SECONDS = 5.0
"""A server of this transport names its endpoint at once. One of the newer may hold a silent stream open."""

_Events = AsyncIterator[tuple[bytes, bytes]]


class SseTransport:
    def __init__(self, client: HttpClient, max_bytes: int) -> None:
        self.alive = True
        self.receiver: Receiver = lambda message: None
        self._client = client
        self._max_bytes = max_bytes
        self._cookies = Cookies()
        self._endpoint = ""
        self._stream: Response | None = None
        self._reader: asyncio.Task[None] | None = None
        self._pending: dict[str | int, asyncio.Future[JsonObject | UpstreamError]] = {}

    async def request(self, message: JsonObject, headers: Headers, related: Receiver) -> JsonObject:
        if not self._stream:  # Not before now, because the stream needs the client's credentials too.
            await self._open(headers)
        answered = self._pending[message["id"]] = asyncio.get_running_loop().create_future()
        try:
            # Some servers answer in the response to the post, which should only acknowledge it.
            answer = await self._post(message, headers) or await answered
        except UpstreamError:
            if not (answered.done() and isinstance(answer := answered.result(), dict)):
                raise
        finally:
            del self._pending[message["id"]]
        if isinstance(answer, UpstreamError):
            raise answer
        return answer

    async def send(self, message: JsonObject, headers: Headers) -> None:
        await self._post(message, headers)

    async def listen(self, headers: Headers, opened: Callable[[], None]) -> None:
        opened()
        if self._reader:
            await asyncio.wait([self._reader])

    async def close(self, headers: Headers) -> None:
        self._end("its connection was closed")
        if self._reader:
            self._reader.cancel()
            await asyncio.wait([self._reader])

    async def _open(self, headers: Headers) -> None:
        accept = {"accept": "text/event-stream"}
        self._stream = stream = await self._client.send("GET", headers | accept, b"", self._cookies)
        if not is_stream(stream):
            raise failure(stream)
        stream.is_shared = True
        events = self._events(stream)
        with suppress(TimeoutError):
            async with asyncio.timeout(ENDPOINT_SECONDS):
                async for type, data in events:
                    if type == b"endpoint":
                        self._endpoint = self._checked(stream, data)
                        break
        if not self._endpoint:
            raise Refused("its stream names no endpoint")
        self._reader = asyncio.create_task(self._read(events))

    def _checked(self, stream: Response, endpoint: bytes) -> str:
        if not (target := self._client.address.follow(stream.target, endpoint.decode(errors="replace"))):
            raise UpstreamError("its stream names an endpoint on another origin, where nothing is sent")
        return target

    async def _post(self, message: JsonObject, headers: Headers) -> JsonObject | None:
        if not self.alive:
            raise SessionLost("its stream has ended")
        response = await self._client.send(
            "POST",
            headers | POST,
            jsontext.encode(message),
            self._cookies,
            message.get("method") in REPEATABLE,
            self._endpoint,
        )
        body = await read_all(response)
        if "id" in message and (answer := own_answer(response, body, message["id"])):
            return answer
        if response.status < 300:
            return None
        if response.status in (404, 410) or names_session(response, body):
            self.alive = False
            raise SessionLost("it has forgotten the session")
        raise failure(response)

    async def _events(self, stream: Response) -> _Events:
        parser = EventParser()
        while chunk := await stream.read_some():
            for event in parser.typed(chunk):
                yield event
            stream.keep(parser.buffered)

    async def _read(self, events: _Events) -> None:
        cause = "its stream ended before the result"
        try:
            async for type, data in events:
                self._dispatch(type, data)
        except UpstreamError as error:
            cause = str(error)
        finally:
            self._end(cause)

    def _dispatch(self, type: bytes, data: bytes) -> None:
        try:
            messages = in_event(type, data)
        except UpstreamError as error:  # A response that holds NaN, say, fails only its own call.
            return self._settle(answered_id(data), error)
        for message in messages:
            if "method" in message:
                self.receiver(message)
            else:
                self._settle(message.get("id"), message)
        return None

    def _settle(self, id: object, answer: JsonObject | UpstreamError) -> None:
        if is_id(id) and (answered := self._pending.get(id)) and not answered.done():
            answered.set_result(answer)

    def _end(self, cause: str) -> None:
        self.alive = False
        if self._stream:
            self._stream.close()
        for id in self._pending:
            self._settle(id, UpstreamError(cause))
