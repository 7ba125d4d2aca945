"""Streamable HTTP towards an upstream, in either era."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress

from gateway.http_client import HttpClient, Response
from gateway.mcp.client.transport import Receiver
from gateway.mcp.forward import Refused, SessionLost, UpstreamError
from gateway.mcp.protocol import Headers, JsonObject
from gateway.mcp.sse import EventParser
from gateway.model import jsontext

_POST = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
_ABOUT_SESSION = re.compile(rb"session|not initiali[sz]ed", re.IGNORECASE)
_CLOSE_SECONDS = 2.0


class HttpTransport:
    def __init__(self, client: HttpClient, max_bytes: int) -> None:
        self.alive = True
        self.receiver: Receiver = lambda message: None
        self._client = client
        self._max_bytes = max_bytes
        self._session: Headers = {}
        self._notifications = EventParser()
        self._has_listened = False

    async def request(self, message: JsonObject, headers: Headers, related: Receiver) -> JsonObject:
        response = await self._client.send("POST", headers | _POST | self._session, jsontext.encode(message))
        if message["method"] == "initialize" and (session := response.headers.get(b"mcp-session-id")):
            self._session = {"mcp-session-id": session.decode("latin-1")}
        if _is_stream(response):
            return await self._follow(response, message["id"], headers, related)
        try:
            body = await response.read()
        finally:
            response.close()
        if response.status == 200:
            answer = _parse(body)
            if answer.get("id") not in (message["id"], None):
                raise UpstreamError("it answered another request")
            return answer
        with suppress(UpstreamError):
            answer = _parse(body)
            if answer.get("id") == message["id"] and not (self._session and _names_session(response, body)):
                return answer
        raise self._failure(response, body)

    async def send(self, message: JsonObject, headers: Headers) -> None:
        response = await self._client.send("POST", headers | _POST | self._session, jsontext.encode(message))
        response.close()
        if response.status >= 300:
            raise UpstreamError(f"it answered HTTP {response.status}")

    async def listen(self, headers: Headers, opened: Callable[[], None]) -> None:
        response = await self._get(headers, self._notifications)
        try:
            if not _is_stream(response):
                # Before a first success, a 404 only means that the server has no such route.
                if self._has_listened or response.status >= 500:
                    raise self._failure(response, await response.read())
                raise Refused("it offers no stream of notifications")
            self._has_listened = True
            opened()
            await self._relay(response, self._notifications, None, self.receiver)
        finally:
            response.close()

    async def close(self, headers: Headers) -> None:
        was_alive, self.alive = self.alive, False
        if was_alive and self._session:
            with suppress(UpstreamError, TimeoutError):
                async with asyncio.timeout(_CLOSE_SECONDS):
                    (await self._client.send("DELETE", headers | self._session)).close()

    async def _follow(self, response: Response, id: int, headers: Headers, related: Receiver) -> JsonObject:
        """A server with sessions may end the stream early. Resuming it does not repeat the request."""
        events = EventParser()
        while True:
            try:
                answer = await self._relay(response, events, id, related)
            except BaseException:
                response.close()
                raise
            if answer is not None:
                if not response.complete:  # Its end is on the way, and then the connection can be reused.
                    asyncio.get_running_loop().call_later(_CLOSE_SECONDS, response.close)
                return answer
            if not (self._session and events.last_id):
                raise UpstreamError("its stream ended before the result")
            await asyncio.sleep(events.retry_seconds)
            response = await self._resume(headers, events)

    async def _resume(self, headers: Headers, events: EventParser) -> Response:
        """The call may have run, so no failure here may look as if it had never been sent."""
        with suppress(UpstreamError):
            response = await self._get(headers, events)
            if _is_stream(response):
                return response
            response.close()
        raise UpstreamError("its stream ended before the result, and could not be resumed")

    async def _get(self, headers: Headers, events: EventParser) -> Response:
        events.restart()
        resume = {"last-event-id": events.last_id} if events.last_id else {}
        return await self._client.send(
            "GET", headers | {"accept": "text/event-stream"} | self._session | resume
        )

    async def _relay(
        self, response: Response, events: EventParser, id: int | None, receiver: Receiver
    ) -> JsonObject | None:
        while chunk := await response.read_some():
            for data in events.feed(chunk):
                message = _parse(data)
                if "method" in message:
                    receiver(message)
                elif id is not None and message.get("id") == id:
                    return message
            if events.buffered > self._max_bytes:
                raise UpstreamError(f"its response is larger than {self._max_bytes} bytes")
        return None

    def _failure(self, response: Response, body: bytes) -> UpstreamError:
        if self._session and (response.status == 404 or _names_session(response, body)):
            self.alive = False
            return SessionLost("it has forgotten the session")
        kind = Refused if response.status in (400, 404, 405) else UpstreamError
        return kind(f"it answered HTTP {response.status}")


def _names_session(response: Response, body: bytes) -> bool:
    """The specification says 404 for a session that is gone; many servers say 400."""
    return response.status in (400, 404) and _ABOUT_SESSION.search(body) is not None


def _is_stream(response: Response) -> bool:
    content_type = response.headers.get(b"content-type", b"")
    return response.status == 200 and content_type.lower().startswith(b"text/event-stream")


def _parse(data: bytes) -> JsonObject:
    try:
        message = jsontext.loads(data)
    except ValueError as error:
        raise UpstreamError("its response is not valid JSON") from error
    if not isinstance(message, dict):
        raise UpstreamError("its response is not a JSON-RPC message")
    return message
