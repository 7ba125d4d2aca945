"""Streamable HTTP towards an upstream, in either era."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from gateway.http_client import Cookies, HttpClient, Response
from gateway.mcp.client.http_answers import (
    LINGER_SECONDS,
    POST,
    REPEATABLE,
    failure,
    in_body,
    in_event,
    is_stream,
    names_session,
    own_answer,
    read_all,
)
from gateway.mcp.client.transport import Receiver
from gateway.mcp.forward import Refused, SessionLost, UpstreamError
from gateway.mcp.protocol import Headers, JsonObject
from gateway.mcp.sse import EventParser
from gateway.model import jsontext
from gateway.model.errors import ConnectionLost

RESUME_ATTEMPTS = 3

_PING = b'{"jsonrpc":"2.0","id":"is-the-session-known","method":"ping"}'
_SHORTEST_PAUSE_SECONDS = 0.02
_TRY_LATER = (408, 409, 425, 429)


class HttpTransport:
    def __init__(self, client: HttpClient) -> None:
        self.alive = True
        self.receiver: Receiver = lambda message: None
        self._client = client
        self._session: Headers = {}
        self._cookies: Cookies | None = None
        """Only from `initialize` on. In the stateless era, one transport serves every caller."""
        self._notifications = EventParser()
        self._has_listened = False

    async def request(self, message: JsonObject, headers: Headers, related: Receiver) -> JsonObject:
        id, method = message["id"], message["method"]
        if opens := method == "initialize":
            self._cookies, self._session = Cookies(), {}
        response = await self._client.send(
            "POST",
            {**headers, **POST, **self._session},
            jsontext.encode(message),
            self._cookies,
            method in REPEATABLE,
        )
        if opens and (session := response.headers.get(b"mcp-session-id")):
            self._session = {"mcp-session-id": session.decode("latin-1")}
        if is_stream(response):
            return await self._follow(response, id, headers, related, opens)
        body = b"".join(response.chunks) if response.complete else await read_all(response)
        if response.status == 200:
            answer = None
            for each in in_body(body, response):
                if "method" in each:
                    related(each)
                elif each.get("id") in (id, None):
                    answer = each
            if answer is None:
                raise UpstreamError("it answered another request")
            return answer
        if (answer := own_answer(response, body, id)) is None:
            raise self._failure(response, body)
        # A tool that ran may also speak of a session, such as a browser's, and must not be called again.
        if self._session and names_session(response, body) and await self._is_forgotten(headers):
            raise self._failure(response, body)
        return answer

    async def send(self, message: JsonObject, headers: Headers) -> None:
        response = await self._client.send(
            "POST",
            headers | POST | self._session,
            jsontext.encode(message),
            self._cookies,
            message.get("method") in REPEATABLE,
        )
        _linger(response)
        if response.status >= 300:
            raise failure(response)

    async def listen(self, headers: Headers, opened: Callable[[], None]) -> None:
        events = self._notifications
        response = await self._get(headers, events)
        try:
            if not is_stream(response):
                body = await read_all(response)
                if events.last_id and response.status < 500:  # It may have let go of that event.
                    events.last_id = None
                    raise UpstreamError("it could not resume its stream of notifications")
                # Before a first success, a 404 only means that the server has no such route.
                if self._has_listened or response.status >= 500 or response.status in _TRY_LATER:
                    raise self._failure(response, body)
                raise Refused("it offers no stream of notifications")
            self._has_listened = True
            opened()
            await self._relay(response, events, None, self.receiver)
        finally:
            response.close()

    async def close(self, headers: Headers) -> None:
        was_alive, self.alive = self.alive, False
        if was_alive and self._session:
            with suppress(UpstreamError, TimeoutError):
                async with asyncio.timeout(LINGER_SECONDS):
                    (
                        await self._client.send("DELETE", headers | self._session, b"", self._cookies, True)
                    ).close()

    async def _follow(
        self, response: Response, id: int, headers: Headers, related: Receiver, opens: bool
    ) -> JsonObject:
        """A server of the handshake era may end the stream early. Resuming it does not repeat the request."""
        events = EventParser()
        while True:
            try:
                answer = await self._relay(response, events, id, related, opens)
            except ConnectionLost:
                if not (self._cookies and events.last_id):
                    raise
                answer = None
            except BaseException:
                response.close()
                raise
            if answer is not None:
                _linger(response)
                return answer
            if not (self._cookies and events.last_id):
                raise UpstreamError("its stream ended before the result")
            response = await self._resume(headers, events)

    async def _resume(self, headers: Headers, events: EventParser) -> Response:
        """The call may have run, so no failure here may look as if it had never been sent."""
        for _ in range(RESUME_ATTEMPTS):
            await asyncio.sleep(max(events.retry_seconds, _SHORTEST_PAUSE_SECONDS))
            with suppress(UpstreamError):
                response = await self._get(headers, events)
                if is_stream(response):
                    return response
                response.close()
                if response.status < 500 and response.status not in _TRY_LATER:
                    break
        raise UpstreamError("its stream ended before the result, and could not be resumed")

    async def _get(self, headers: Headers, events: EventParser) -> Response:
        events.restart()
        resume = {"last-event-id": events.last_id} if events.last_id else {}
        headers = headers | {"accept": "text/event-stream"} | self._session | resume
        return await self._client.send("GET", headers, b"", self._cookies)

    async def _relay(
        self, response: Response, events: EventParser, id: int | None, receiver: Receiver, opens: bool = False
    ) -> JsonObject | None:
        while True:
            chunk = await response.read_some()
            if not chunk and (id is None or events.last_id):
                return None
            # Some servers leave out the last blank line. If nothing can be resumed, that event counts.
            for type, data in events.typed(chunk or b"\n\n\n"):
                if opens and type == b"endpoint":
                    raise Refused("it speaks the older HTTP+SSE transport")
                for message in in_event(type, data):
                    if "method" in message:
                        receiver(message)
                    elif id is not None and message.get("id") == id:
                        return message
            if not chunk:
                return None
            response.keep(events.buffered)

    async def _is_forgotten(self, headers: Headers) -> bool:
        with suppress(UpstreamError):
            response = await self._client.send(
                "POST", headers | POST | self._session, _PING, self._cookies, True
            )
            _linger(response)
            return response.status in (400, 404)
        return False

    def _failure(self, response: Response, body: bytes) -> UpstreamError:
        if self._session and (response.status == 404 or names_session(response, body)):
            self.alive = False
            return SessionLost("it has forgotten the session")
        return failure(response)


def _linger(response: Response) -> None:
    if not response.complete:
        response.hand_over()
        asyncio.get_running_loop().call_later(LINGER_SECONDS, response.close)
