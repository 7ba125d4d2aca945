"""The MCP listener, at /{namespace}/mcp. Plain ASGI, because every tool call passes through here."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import chain
from urllib.parse import quote

from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from gateway.burst_limiter import BurstLimiter
from gateway.config import Settings
from gateway.http_client.buffers import NO_ROOM, SMALL_BYTES, NoRoom, request_hold
from gateway.mcp import Backend, Upstreams, sse
from gateway.mcp.protocol import (
    INTERNAL_ERROR,
    INVALID_REQUEST,
    METADATA_PATH,
    Headers,
    JsonObject,
    RpcError,
    refusal,
)
from gateway.mcp.server.endpoint import Answer, Endpoint, failure
from gateway.mcp.server.sessions import ClientRequest
from gateway.model import jsontext
from gateway.model.caller import ANONYMOUS, SCOPE_KEY
from gateway.model.request import DEFAULT_NAMESPACE
from gateway.web.bodies import RETRY_SOON, TooLarge, read_body
from gateway.web.headers import joined_headers

SWEEP_SECONDS = 0.04
"""Watching for a disconnect takes a task, so only a call that is open at two sweeps gets one."""
KEEP_ALIVE_SECONDS = 15.0
STILL_ADMITTED = "still_admitted"
"""In an ASGI scope, a function that says whether the request's credential would still be accepted."""

_JSON = (b"content-type", b"application/json")
_STREAM = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]


class _AsgiResponseStream:
    """A `ResponseStream` on an ASGI connection."""

    on_disconnect: Callable[[], object] | None = None
    request: ClientRequest | None = None
    was_swept = False
    _timer: asyncio.TimerHandle | None = None
    _watcher: asyncio.Task[None] | None = None
    _writer: asyncio.Task[None] | None = None
    _released: asyncio.Event | None = None
    _backlog_bytes = 0
    _disconnected = False

    def __init__(self, app: "McpApp", scope: Scope, receive: Receive, send: Send, can_stream: bool) -> None:
        self._scope = scope
        self.can_stream = can_stream
        self._app = app
        self._receive = receive
        self._send = send
        self._hold = request_hold.get()

    def push(self, message: JsonObject) -> None:
        if self.can_stream:
            self._write(sse.event(jsontext.encode(message)))

    async def hold(self) -> None:
        if self._disconnected or self._app.stopping:
            return
        self._released = asyncio.Event()
        self._write(sse.KEEP_ALIVE)
        self._app.held.add(self)
        try:
            await self._released.wait()
        finally:
            self._app.held.discard(self)

    def release(self) -> None:
        if self._released:
            self._released.set()

    async def finish(self, answer: Answer) -> None:
        self.can_stream = False
        if self._hold.size > SMALL_BYTES or len(answer.body) > SMALL_BYTES:
            answer = self._within_budget(answer)
        self.request = None
        if not self._writer:
            await _respond(self._send, answer)
            self._watcher = None  # ASGI now tells it of a disconnect, which is cheaper than cancelling it.
        elif not self._disconnected:
            if answer.body:
                self._queue.put_nowait(sse.event(answer.body))
            self._queue.put_nowait(None)
            await asyncio.wait([self._writer])

    def close(self) -> None:
        self.request = None
        if self._timer or self._writer:  # The watcher starts with the timer.
            for pending in (self._timer, self._watcher, self._writer):
                if pending:
                    pending.cancel()

    def _within_budget(self, answer: Answer) -> Answer:
        """From here on, the request holds only what its client has yet to read."""
        size = len(answer.body)
        try:
            # A server's result is counted already, and may come out a little longer than it came in.
            is_counted = size <= self._hold.size + SMALL_BYTES
            self._hold.resize(self._backlog_bytes + size, None if is_counted else NO_ROOM)
        except NoRoom as error:
            has_run = self.request and self.request.may_have_run
            advice = "The request itself has run" if has_run else "Try again shortly"
            message = f"the answer was dropped, because {error}. {advice}"
            return failure(
                refusal(INTERNAL_ERROR, error.reason_code, message), self.request and self.request.id
            )
        return answer

    def _write(self, chunk: bytes) -> None:
        # A held stream would otherwise outlast its caller's key or token.
        if self._released and (admitted := self._scope.get(STILL_ADMITTED)) and not admitted():
            self.release()
            return
        if not self._writer:
            self._queue: asyncio.Queue[bytes | None] = asyncio.Queue()
            self._writer = asyncio.create_task(self._stream())
        if self._backlog_bytes <= self._app.max_body_bytes:
            with suppress(NoRoom):
                self._hold.add(len(chunk), NO_ROOM if self._backlog_bytes > SMALL_BYTES else None)
                self._backlog_bytes += len(chunk)
                self._queue.put_nowait(chunk)
                return
        self._disconnect()  # The client has stopped reading.

    async def _stream(self) -> None:
        with suppress(OSError):
            await self._send({"type": "http.response.start", "status": 200, "headers": _STREAM})
            while (chunk := await self._queue.get()) is not None:
                await self._send({"type": "http.response.body", "body": chunk, "more_body": True})
                self._backlog_bytes -= len(chunk)
                self._hold.add(-len(chunk))
            await self._send({"type": "http.response.body"})

    def start_watching(self) -> None:
        self._watcher = asyncio.create_task(self._watch())
        self._timer = asyncio.get_running_loop().call_later(KEEP_ALIVE_SECONDS, self._keep_alive)

    def _keep_alive(self) -> None:
        """A proxy would cut off a silent response, and that would cancel the call."""
        if self.can_stream:
            self._write(sse.KEEP_ALIVE)
            self._timer = asyncio.get_running_loop().call_later(KEEP_ALIVE_SECONDS, self._keep_alive)

    async def _watch(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self._disconnect()

    def _disconnect(self) -> None:
        self._disconnected, self.can_stream = True, False
        self.release()
        if self._writer:
            self._writer.cancel()
        if self.on_disconnect:
            self.on_disconnect()


class McpApp:
    def __init__(self, backend: Backend, upstreams: Upstreams, settings: Settings) -> None:
        self.max_body_bytes = settings.limits.body_bytes
        self.held: set[_AsgiResponseStream] = set()
        self.stopping = False
        self.on_stopped: Callable[[ClientRequest, str], Awaitable[None]] | None = None
        """It is given each request that a stop cuts short, and what its client is told."""
        self._unwatched: set[_AsgiResponseStream] = set()
        self._sweeper: asyncio.TimerHandle | None = None
        self._burst_limiter = BurstLimiter()
        self._endpoint = Endpoint(backend, upstreams)

    def end_streams(self) -> None:
        """Call as a graceful stop begins: these streams never end by themselves. Calls in flight go on."""
        self.stopping = True
        for stream in self.held:
            stream.release()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        await self._burst_limiter.enter()
        headers = _headers(scope)
        try:
            if not (namespace := namespace_in(scope["path"])):
                if scope["method"] == "GET" and (
                    about := namespace_in(scope["path"].removeprefix(METADATA_PATH))
                ):
                    await _respond(
                        send, await self._endpoint.metadata(about, quote(scope["path"].rstrip("/")))
                    )
                    return
                message = "invalid MCP endpoint path: use /{namespace}/mcp"
                raise refusal(INVALID_REQUEST, "invalid_path", message, status=404)
            body = await read_body(receive, self.max_body_bytes)
        except (RpcError, TooLarge, NoRoom) as error:
            await _respond(send, failure(_unread(error)))
            return
        except ClientDisconnect:
            return
        caller = scope.get(SCOPE_KEY, ANONYMOUS)
        stream = _AsgiResponseStream(
            self, scope, receive, send, "text/event-stream" in headers.get("accept", "")
        )
        self._unwatched.add(stream)
        if not self._sweeper:
            self._sweeper = asyncio.get_running_loop().call_later(SWEEP_SECONDS, self._sweep)
        try:
            try:
                if scope["method"] == "POST":
                    answer = await self._endpoint.post(caller, namespace, headers, body, stream)
                elif scope["method"] == "GET":
                    answer = await self._endpoint.get(caller, namespace, headers, stream)
                elif scope["method"] == "DELETE":
                    answer = self._endpoint.delete(caller, namespace, headers)
                else:
                    raise refusal(INVALID_REQUEST, "invalid_request", "MCP requests are posted", status=405)
            except RpcError as error:
                answer = failure(error)
            except asyncio.CancelledError:
                if not (self.stopping and stream.request):
                    raise
                answer = await self._stopped(stream.request)
            del body
            await stream.finish(answer)
        finally:
            self._unwatched.discard(stream)
            stream.close()

    def _sweep(self) -> None:
        for stream in list(self._unwatched):
            if stream.was_swept:
                self._unwatched.remove(stream)
                stream.start_watching()
            stream.was_swept = True
        loop = asyncio.get_running_loop()
        self._sweeper = loop.call_later(SWEEP_SECONDS, self._sweep) if self._unwatched else None

    async def _stopped(self, request: ClientRequest) -> Answer:
        """With the status 200, so that nothing between here and the client repeats the call by itself."""
        if may_have_run := request.may_have_run:
            message = "the gateway stopped while the request was with its server, so it may have run"
        else:
            message = "the gateway stopped before it had sent the request on, so it did not run"
        if self.on_stopped:
            await self.on_stopped(request, message)
        return failure(
            refusal(INTERNAL_ERROR, "gateway_stopped", message, may_have_run=may_have_run), request.id
        )


def refusal_body(reason: str, message: str) -> bytes:
    """For a request that was not read. Clients of model servers look for `error.message` too."""
    return failure(refusal(INTERNAL_ERROR, reason, message)).body


def _unread(error: RpcError | TooLarge | NoRoom) -> RpcError:
    if isinstance(error, TooLarge):
        return refusal(INVALID_REQUEST, "body_too_large", f"{error} (the limit body_bytes)", status=413)
    if isinstance(error, NoRoom):
        return refusal(INTERNAL_ERROR, error.reason_code, str(error), status=503)
    return error


def mcp_app(backend: Backend, upstreams: Upstreams, settings: Settings) -> McpApp:
    return McpApp(backend, upstreams, settings)


def _headers(scope: Scope) -> Headers:
    """Decoded in one go. No header can hold a line's end."""
    fields = map(bytes.strip, chain.from_iterable(joined_headers(scope).items()))
    texts = iter(b"\n".join(fields).decode("latin-1").split("\n"))
    return dict(zip(texts, texts, strict=False))


def namespace_in(path: str) -> str | None:
    match path.rstrip("/").split("/"):
        case ["", "mcp"]:
            return DEFAULT_NAMESPACE
        case ["", namespace, "mcp"] if 0 < len(namespace) <= 256 and namespace.isprintable():
            return str(namespace)
    return None


async def _respond(send: Send, answer: Answer) -> None:
    headers = [(b"content-length", b"%d" % len(answer.body))]
    if answer.body:
        headers.append(_JSON)
    if answer.session_id:
        headers.append((b"mcp-session-id", answer.session_id.encode()))
    if answer.challenge:
        headers.append((b"www-authenticate", answer.challenge.encode()))
    if answer.status == 503:
        headers += [(name.encode(), value.encode()) for name, value in RETRY_SOON.items()]
    if answer.status == 405:
        headers.append((b"allow", b"POST"))
    await send({"type": "http.response.start", "status": answer.status, "headers": headers})
    await send({"type": "http.response.body", "body": answer.body})
