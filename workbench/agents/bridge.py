"""Passing a client's messages on to a gateway over HTTP, and the gateway's back. It judges nothing."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from gateway.http_client import HttpClient, Response
from gateway.mcp.client.http_transport import HttpTransport
from gateway.mcp.forward import SessionLost, Unreachable, UpstreamError
from gateway.mcp.headers import NAMED_BY, Mirrors, encode_value, mirrored, mirrors_of, routing
from gateway.mcp.protocol import (
    CANCELLED,
    HEADER_MISMATCH,
    INTERNAL_ERROR,
    LIST_CHANGES,
    META_CAPABILITIES,
    META_VERSION,
    Headers,
    JsonObject,
    RpcError,
    is_id,
    notification,
    refusal,
    result_of,
)
from gateway.mcp.server.inbound import check_shape, invalid, parse
from gateway.model import jsontext
from gateway.model.errors import BadCertificate
from gateway.model.jsonvalue import dig, items, members

log = logging.getLogger(__name__)

MOST_BYTES = 256 * 1024 * 1024
"""Of one message. The gateway's own limits are lower, unless they have been raised."""
RETRY_SECONDS = 0.25
LAST_CALLS_SECONDS = 5
"""How long calls under way may take once the client has closed its end."""

_LISTEN = "subscriptions/listen"


class GatewayClient(HttpClient):
    async def send(self, *request: Any, **options: Any) -> Response:
        """Raises what the gateway says before it has read a request's id, such as that the key is wrong."""
        response = await super().send(*request, **options)
        if response.status not in (401, 403, 413, 503):
            return response
        try:
            with suppress(ValueError):
                if members(answer := jsontext.loads(await response.read()), "error"):
                    result_of(answer)
                if isinstance(text := dig(answer, "error"), str):
                    raise refusal(INTERNAL_ERROR, "gateway_refused", text)
        finally:
            response.close()
        raise UpstreamError(f"it answered HTTP {response.status}")


def _advice(error: UpstreamError) -> str:
    if isinstance(error, BadCertificate):
        return "Name its authority with --ca-file." if error.needs_ca_file else "Mend its certificate."
    return "Check that it runs there." if isinstance(error, Unreachable) else "The request may have run."


class Bridge:
    def __init__(
        self, client: GatewayClient, url: str, write: Callable[[JsonObject], None], wait_seconds: float
    ) -> None:
        """A request waits `wait_seconds` for a gateway that is down."""
        self._client, self._url, self._write, self._wait_seconds = client, url, write, wait_seconds
        self._transport = self._new_transport()
        self._tasks: set[asyncio.Task[None]] = set()
        self._calls: dict[str | int, tuple[str, asyncio.Task[None]]] = {}
        self._mirrors: dict[str, Mirrors] = {}
        self._handshake = asyncio.Lock()
        self._hello: JsonObject | None = None
        """The client's `initialize`, once it has succeeded. Until then there is no session."""
        self._agreed: Headers = {}
        self._standing: dict[str, JsonObject] = {}
        """The requests whose effect a restarted gateway has forgotten: subscriptions and the log level."""
        self._listener: asyncio.Task[None] | None = None

    def take(self, line: bytes) -> None:
        """Never waits."""
        message: JsonObject = {}
        try:
            if len(line) > MOST_BYTES:
                raise invalid(f"the message is larger than {MOST_BYTES} bytes")
            check_shape(message := parse(line))
        except RpcError as error:
            self._fail(message.get("id"), error)
            return
        if "method" in message and "id" in message:
            self._calls[message["id"]] = message["method"], self._start(self._call(message))
            return
        id = dig(message, "params", "requestId")
        if message.get("method") == CANCELLED and is_id(id) and id in self._calls:
            self._calls.pop(id)[1].cancel()  # Without a session, the closed connection tells the gateway.
        if self._hello:
            self._start(self._tell(message))

    async def finish(self) -> None:
        self._wait_seconds = 0
        if under_way := [task for method, task in self._calls.values() if method != _LISTEN]:
            await asyncio.wait(under_way, timeout=LAST_CALLS_SECONDS)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        with suppress(RpcError):
            await self._transport.close(self._agreed)
        self._client.close()

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def _new_transport(self) -> HttpTransport:
        transport = HttpTransport(self._client)
        transport.receiver = self._write
        return transport

    def _fail(self, id: object, error: RpcError) -> None:
        log.warning("%s", error)
        self._write({"jsonrpc": "2.0", "id": id if is_id(id) else None, "error": error.error})

    async def _tell(self, message: JsonObject) -> None:
        try:
            await self._transport.send(message, self._agreed)
        except (UpstreamError, RpcError) as error:
            log.warning("The gateway did not take a notification or an answer: %s.", error)

    async def _call(self, message: JsonObject) -> None:
        id, started = message["id"], time.monotonic()
        try:
            while True:
                try:
                    return self._write(await self._answer(message))
                except Unreachable as error:  # It was never sent, so it cannot run twice.
                    if isinstance(error, BadCertificate) or time.monotonic() - started >= self._wait_seconds:
                        raise
                await asyncio.sleep(RETRY_SECONDS)
        except UpstreamError as error:
            text = f"No answer from the gateway at {self._url}: {error}. {_advice(error)}"
            self._fail(id, refusal(INTERNAL_ERROR, "gateway_unavailable", text))
        except RpcError as error:
            self._fail(id, error)
        finally:
            if id in self._calls and self._calls[id][1] is asyncio.current_task():
                del self._calls[id]

    async def _answer(self, message: JsonObject) -> JsonObject:
        async with self._handshake:  # A client need not wait for the answer to its `initialize`.
            if message["method"] == "initialize":
                return await self._initialize(message)
        if not self._hello and META_VERSION in members(message, "params", "_meta"):
            return await self._modern(message)
        transport = self._transport
        try:
            answer = await transport.request(message, self._agreed, self._write)
        except SessionLost:
            await self._renew(transport)
            answer = await self._transport.request(message, self._agreed, self._write)
        if "result" in answer:
            self._remember(message)
        return answer

    # The legacy era

    async def _initialize(self, hello: JsonObject) -> JsonObject:
        transport = self._new_transport()
        answer = await transport.request(hello, {}, self._write)
        if isinstance(version := dig(answer, "result", "protocolVersion"), str):
            self._transport, self._hello = transport, hello
            self._agreed = {"mcp-protocol-version": encode_value(version)}
            self._listener = self._listener or self._start(self._listen())
        return answer

    async def _renew(self, lost: HttpTransport) -> None:
        async with self._handshake:
            if self._hello and self._transport is lost:
                result_of(await self._initialize(self._hello))
                await self._tell(notification("notifications/initialized"))

    def _remember(self, message: JsonObject) -> None:
        method, uri = message["method"], str(dig(message, "params", "uri"))
        if method == "logging/setLevel":
            self._standing[method] = message
        elif method == "resources/subscribe":
            self._standing[uri] = message
        elif method == "resources/unsubscribe":
            self._standing.pop(uri, None)

    async def _listen(self) -> None:
        """Holds the stream of messages that belong to no request."""
        breaks = pause = 0

        def opened() -> None:
            nonlocal pause
            pause = 0
            if breaks:
                self._start(self._catch_up())

        while True:
            transport = self._transport
            with suppress(UpstreamError, RpcError):
                try:
                    await transport.listen(self._agreed, opened)
                except SessionLost:
                    await self._renew(transport)
            breaks, pause = breaks + 1, min(pause + 1, 20)
            await asyncio.sleep(RETRY_SECONDS * pause)

    async def _catch_up(self) -> None:
        for number, message in enumerate(list(self._standing.values())):
            with suppress(UpstreamError, RpcError):
                await self._transport.request(message | {"id": f"bridge-{number}"}, self._agreed, self._write)
        for method in LIST_CHANGES:
            self._write(notification(method))

    # The modern era

    async def _modern(self, message: JsonObject) -> JsonObject:
        answer = await self._post(message)
        if message["method"] == "tools/call" and dig(answer, "error", "code") == HEADER_MISMATCH:
            # It did not run. The tool wants arguments repeated in headers, and only its schema says which.
            meta = {key: message["params"]["_meta"].get(key) for key in (META_VERSION, META_CAPABILITIES)}
            await self._post(message | {"method": "tools/list", "params": {"_meta": meta}})
            answer = await self._post(message)
        return answer

    async def _post(self, message: JsonObject) -> JsonObject:
        method, params = message["method"], message["params"]
        headers = {"mcp-protocol-version": encode_value(str(params["_meta"][META_VERSION]))}
        if isinstance(target := params.get(NAMED_BY.get(method)), str):
            headers |= routing(method, params)
            if method == "tools/call":
                headers |= mirrored(self._mirrors.get(target, ()), members(params, "arguments"))
        headers["mcp-method"] = encode_value(method)
        answer = await self._transport.request(message, headers, self._write)
        if method == "tools/list":
            self._mirrors |= {tool["name"]: mirrors_of(tool) for tool in items(answer, "result", "tools")}
        return answer
