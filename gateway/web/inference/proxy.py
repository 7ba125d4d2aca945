"""Relaying one request to the model server, and recording it before its end is let through."""

import asyncio
import logging
import re
import secrets
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

import gateway.web.inference.dialects as dialects
from gateway.config.settings import Limits
from gateway.http_client import codings
from gateway.http_client.buffers import NO_ROOM, SMALL_BYTES, NoRoom, request_hold
from gateway.http_client.codings import CODINGS, MOST_LAYERS, Unpacker
from gateway.long_steps import LongSteps
from gateway.model import jsontext
from gateway.model.caller import ANONYMOUS, SCOPE_KEY, Caller
from gateway.model.conversation import CONVERSATION_HEADER, CONVERSATION_ID, CONVERSATION_ID_RULE, Interaction
from gateway.model.errors import Error
from gateway.model.jsonvalue import dig
from gateway.network import proxy_for
from gateway.state import Unavailable
from gateway.state.conversations import Arrival
from gateway.web.bodies import RETRY_SOON, Body, TooLarge
from gateway.web.inference.arrivals import arrival_of, options_of
from gateway.web.inference.chats import chat_in
from gateway.web.inference.refusals import ProxyRefusal, unreadable

if TYPE_CHECKING:
    import aiohttp

log = logging.getLogger(__name__)

CONNECT_SECONDS = 30
SILENCE_SECONDS = 600

_HOP = (
    r"connection|keep-alive|te|trailer|transfer-encoding|upgrade|http2-settings|proxy-.*|"
    + CONVERSATION_HEADER
)
# Cookies for localhost belong to whatever else runs there, Jupyter included.
_NOT_SENT = re.compile(rf"{_HOP}|host|expect|cookie|origin|x-xsrftoken")
_NOT_RETURNED = re.compile(rf"{_HOP}|date|set-cookie|access-control-.*")
_OF_PACKED_REPLY = (b"content-encoding", b"content-length")


class HistoryStore(Protocol):
    """Both raise Unavailable."""

    async def begin(self, caller: Caller, arrival: Arrival) -> None: ...

    async def record(self, caller: Caller, arrival: Arrival, interaction: Interaction) -> None: ...


_NO_ROOM = ProxyRefusal(503, NoRoom.reason_code, f"{NO_ROOM.capitalize()}. Try again shortly.")


class _Incoming:
    """The client's side of a request."""

    def __init__(self, scope: Scope, receive: Receive) -> None:
        self._request = Request(scope, receive)
        self._body_ended = asyncio.Event()
        self.headers = headers = self._request.headers
        self.has_body = "transfer-encoding" in headers or headers.get("content-length", "0") != "0"

    async def body(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._request.stream():
                yield chunk
        finally:
            self._body_ended.set()

    async def disconnect(self) -> None:
        if self.has_body:
            await self._body_ended.wait()
        while (await self._request.receive())["type"] != "http.disconnect":
            pass


_Body = bytes | AsyncIterator[bytes]


@dataclass(slots=True)
class _ProxiedRequest:
    path: str
    caller: Caller
    arrival: Arrival | None = None
    """None if the request is no part of a conversation, or once it is recorded."""
    options: dialects.Json = field(default_factory=dict)
    reply: dialects.Reply = field(default_factory=dialects.Reply)
    returned: dict[str, str] = field(default_factory=dict)
    """Our own headers of the response."""
    status: int = 499
    """Until the model server answers, the status that logs give to a client that left."""
    started: float = field(default_factory=time.time)


class InferenceProxy:
    """An ASGI app. `backend` is `host:port` or a URL, whose path goes before each request's."""

    def __init__(
        self,
        backend: str,
        history_store: HistoryStore,
        *,
        max_body_bytes: int,
        max_values: int = Limits().body_values,
        capture_payloads: bool = True,
    ) -> None:
        self._backend = (backend if "://" in backend else f"http://{backend}").rstrip("/")
        if not re.fullmatch(
            r"https?://([\w.-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?(/[^\s?#]*)?", self._backend
        ):
            raise Error(
                "The inference upstream must be host:port or an http(s) URL, without a login or a query. "
                "Clients send their own Authorization header."
            )
        self._http_proxy = proxy_for(self._backend)
        self._history = history_store
        self._max_body_bytes = max_body_bytes
        self._max_values = max_values
        self._long_steps = LongSteps()
        self._capture_payloads = capture_payloads
        self._via = f"1.1 workbench-{secrets.token_hex(4)}"
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        proxied = _ProxiedRequest(scope["path"], scope.get(SCOPE_KEY, ANONYMOUS))
        incoming = _Incoming(scope, receive)
        if "websocket" in incoming.headers.get("upgrade", "").lower():
            log.info("A WebSocket was turned away from the inference proxy.")
            # On this status, and on no other, Codex turns to HTTP without trying again.
            refusal = ProxyRefusal(426, "websocket_unsupported", "A WebSocket cannot be recorded. Use HTTP.")
            await JSONResponse(refusal.body, refusal.status)(scope, receive, send)
            return
        try:
            route = dialects.route_of(proxied.path)
            self._check_route(proxied.path, route, incoming.headers)
            body: _Body = incoming.body() if incoming.has_body else b""
            # Some servers answer whatever the method.
            if (scope["method"] == "POST" or incoming.has_body) and dialects.is_known_route(route):
                body = await self._read_all(incoming.body(), 413, "request")
                if (
                    request := await self._chat(await self._unpacked(incoming.headers, body), route)
                ) is not None:
                    await self._begin(route, incoming.headers, request, proxied)
            # A client that leaves stops the model too.
            relay = asyncio.create_task(self._relay(scope, body, proxied, send))
            disconnect = asyncio.create_task(incoming.disconnect())
            try:
                await asyncio.wait([relay, disconnect], return_when=asyncio.FIRST_COMPLETED)
                if relay.done():
                    relay.result()
            finally:
                relay.cancel()
                disconnect.cancel()
                await self._record(proxied)
        except ClientDisconnect:
            return
        except ProxyRefusal as refusal:
            log.warning("Inference request refused: %s", refusal.body["error"]["message"])
            await JSONResponse(refusal.body, refusal.status, proxied.returned)(scope, receive, send)
        except NoRoom:
            await JSONResponse(_NO_ROOM.body, 503, proxied.returned | RETRY_SOON)(scope, receive, send)

    async def _read_all(self, chunks: AsyncIterator[bytes], status: int, what: str) -> bytes:
        body = Body(self._max_body_bytes, NO_ROOM)
        try:
            async for chunk in chunks:
                await body.add(chunk)
        except TooLarge:
            raise self._too_large(status, what) from None
        return await body.whole()

    def _too_large(self, status: int, what: str) -> ProxyRefusal:
        message = f"The {what} is over {self._max_body_bytes} bytes. Raise WANAKU_INTERCEPT_MAX_BODY_BYTES."
        return ProxyRefusal(status, "body_too_large", message)

    def _check_route(self, path: str, route: str, headers: Headers) -> None:
        if not path.startswith("/") or ".." in route.split("/"):
            raise ProxyRefusal(400, "invalid_path", "The path must start with / and hold no `..`.")
        if any(self._via in value for value in headers.getlist("via")):
            raise ProxyRefusal(
                508, "loop", "The inference upstream is this proxy. Point it at the model server."
            )

    async def _unpacked(self, headers: Headers, body: bytes) -> bytes:
        named = ",".join(headers.getlist("content-encoding")).lower().replace(",", " ").split()
        if not (encodings := [each for each in named if each != "identity"]):
            return body
        if len(encodings) > MOST_LAYERS or not CODINGS.keys() >= set(encodings):
            cause = f"its Content-Encoding must name at most {MOST_LAYERS} of {', '.join(CODINGS)}"
            raise unreadable(cause, 415)
        unpacker = Unpacker(encodings)
        try:
            plain = await asyncio.to_thread(unpacker.feed, body, self._max_body_bytes)
        except codings.TooLarge:
            raise self._too_large(413, "unpacked request") from None
        except ValueError as error:
            raise unreadable(f"it {error}") from None
        if not unpacker.finished:
            raise unreadable("it is cut short")
        request_hold.get().add(len(plain), NO_ROOM)
        return plain

    async def _chat(self, body: bytes, route: str) -> dialects.Json | None:
        read = partial(chat_in, body, route, self._max_values)
        return read() if len(body) <= SMALL_BYTES else await self._long_steps.run(read)

    async def _begin(
        self, route: str, headers: Headers, request: dialects.Json, proxied: _ProxiedRequest
    ) -> None:
        """Find the request's conversation."""
        if (given := headers.get(CONVERSATION_HEADER)) and not CONVERSATION_ID.fullmatch(given):
            raise ProxyRefusal(400, "invalid_conversation_id", CONVERSATION_ID_RULE)
        if not self._capture_payloads:
            return
        arrival = arrival_of(route, headers, request)
        try:
            await self._history.begin(proxied.caller, arrival)
        except Unavailable as error:
            raise _unrecorded(error, "the request was not sent") from None
        proxied.returned[CONVERSATION_HEADER] = arrival.conversation
        proxied.arrival, proxied.options = arrival, options_of(request)

    async def _relay(self, scope: Scope, body: _Body, proxied: _ProxiedRequest, send: Send) -> None:
        import aiohttp

        is_read, has_answered = proxied.arrival is not None, False
        try:
            async with await self._send(scope, body, is_read) as response:
                proxied.status, has_answered = response.status, True
                headers = [
                    (name, value)
                    for name, value in response.raw_headers
                    if not _NOT_RETURNED.fullmatch(name.decode("latin-1").lower())
                    and not (is_read and name.lower() in _OF_PACKED_REPLY)
                ]
                proxied.reply, whole = (
                    dialects.Reply(response.headers.get("content-type", ""), proxied.options.get("n")),
                    None,
                )
                if proxied.arrival and not proxied.reply.streamed:
                    whole = await self._read_all(response.content.iter_any(), 502, "reply")
                    proxied.reply.take_whole(whole)
                    await self._record(proxied)
                    headers.append((b"content-length", b"%d" % len(whole)))
                headers += [(name.encode(), value.encode()) for name, value in proxied.returned.items()]
                await send({"type": "http.response.start", "status": response.status, "headers": headers})
                await (self._stream(response, proxied, send) if whole is None else _send_body(send, whole))
        except (aiohttp.ClientError, TimeoutError) as error:
            proxied.status = 504 if isinstance(error, TimeoutError) else 502
            fault, advice = "broke off its reply", "Try again, and see its log if that recurs."
            if not has_answered:
                fault = "gave no answer"
                advice = "Start it, or name another with --inference-upstream or WANAKU_INFERENCE_UPSTREAM."
            message = f"The model server at {self._backend} {fault} ({type(error).__name__}). {advice}"
            raise ProxyRefusal(proxied.status, "upstream_unavailable", message) from None

    async def _send(self, scope: Scope, body: _Body, is_read: bool) -> "aiohttp.ClientResponse":
        """A reply that `is_read` comes unpacked, and any other as the server sent it."""
        import aiohttp
        from yarl import URL

        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
                timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=SILENCE_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
                skip_auto_headers=("content-type", "user-agent", "accept", "accept-encoding"),
            )
        headers = [
            (name, value) for name, value in Headers(scope=scope).items() if not _NOT_SENT.fullmatch(name)
        ]
        query = scope["query_string"].decode("latin-1")
        if any(name == "x-proxycontextpath" for name, _ in headers):
            # Jupyter's proxy passes on the token that opens the whole notebook server.
            headers = [(name, value) for name, value in headers if not value.lower().startswith("token ")]
            query = "&".join(part for part in query.split("&") if not part.startswith("token="))
        if is_read:
            headers = [each for each in headers if each[0] != "accept-encoding"]
            headers.append(("accept-encoding", "identity"))
        headers.append(("via", self._via))
        path = scope["raw_path"].decode("latin-1")
        # Providers publish their address with the /v1 that their clients also send.
        base = self._backend.removesuffix("/v1") if path.startswith("/v1/") else self._backend
        url = URL(base + path + (query and f"?{query}"), encoded=True)
        return await self._session.request(
            scope["method"],
            url,
            data=body or None,
            headers=headers,
            proxy=self._http_proxy,
            allow_redirects=False,
            auto_decompress=is_read,
        )

    async def _stream(self, response: "aiohttp.ClientResponse", proxied: _ProxiedRequest, send: Send) -> None:
        """On any fault the response is left unfinished, which no client takes for a whole reply."""
        import aiohttp

        reply, held = proxied.reply, bytearray()
        hold = request_hold.get()
        request_bytes = hold.size
        try:
            async for chunk in response.content.iter_any():
                held += chunk
                if proxied.arrival:
                    reply.feed(chunk)
                    if (size := max(len(held) + reply.unread_bytes, reply.size)) > self._max_body_bytes:
                        raise self._too_large(502, "reply")
                    hold.resize(request_bytes + size, NO_ROOM if size > SMALL_BYTES else None)
                    if reply.finish_reason:
                        await self._record(proxied)
                    elif reply.has_whole_call:
                        continue
                await _send_body(send, bytes(held), more=True)
                held.clear()
            reply.feed(b"\n\n")
            await self._record(proxied)
            await _send_body(send, bytes(held))
        except (ProxyRefusal, NoRoom) as error:
            refusal = error if isinstance(error, ProxyRefusal) else _NO_ROOM
            log.warning("Inference reply cut short: %s", refusal.body["error"]["message"])
            frame = b"\n%b\n" if "ndjson" in response.content_type else b"\n\ndata: %b\n\n"
            await _send_body(send, frame % jsontext.encode(refusal.body), more=True)
        except (aiohttp.ClientError, TimeoutError) as error:
            log.warning("The model server broke off its reply (%s).", type(error).__name__)

    async def _record(self, proxied: _ProxiedRequest) -> None:
        """Once for a request, and to the end even if its client leaves meanwhile."""
        arrival, proxied.arrival = proxied.arrival, None
        if not arrival:
            return
        response = proxied.reply.body()
        interaction = Interaction(
            epoch_ms=int(proxied.started * 1000),
            path=proxied.path,
            completion_id=_text(dig(response, "id")),
            model=_text(dig(response, "model") or proxied.options.get("model")),
            request_body=proxied.options,
            response_body=response,
            status_code=proxied.status,
            duration_ms=round((time.time() - proxied.started) * 1000),
        )
        try:
            await asyncio.shield(self._history.record(proxied.caller, arrival, interaction))
        except Unavailable as error:
            raise _unrecorded(error, "the reply is withheld") from None


def _unrecorded(error: Unavailable, outcome: str) -> ProxyRefusal:
    log.warning("%s", error)
    return ProxyRefusal(
        503, "history_unavailable", f"The conversation could not be recorded, so {outcome}. Try again."
    )


async def _send_body(send: Send, body: bytes, *, more: bool = False) -> None:
    await send({"type": "http.response.body", "body": body, "more_body": more})


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) else None
