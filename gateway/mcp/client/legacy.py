"""A session with an upstream of the handshake era.

It is either one client's own, or shared. What a server says on a shared session reaches a client only
if it is tied to that client's request or subscription; a question that is tied to nobody is refused.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from gateway.mcp.client.session import Downstream, PendingRequest, UpstreamOptions, UpstreamSession
from gateway.mcp.client.transport import Receiver, Transport
from gateway.mcp.forward import Refused, UpstreamError
from gateway.mcp.protocol import (
    ANSWER_SECONDS,
    CANCELLED,
    IDENTITY,
    INTERNAL_ERROR,
    LATEST_LEGACY,
    LEGACY_VERSIONS,
    META_CAPABILITIES,
    META_CLIENT,
    META_LOG_LEVEL,
    META_VERSION,
    METHOD_NOT_FOUND,
    QUESTIONS,
    RESOURCE_UPDATED,
    Headers,
    JsonObject,
    RpcError,
    is_id,
    notification,
    result_of,
    without_meta,
)
from gateway.model.jsonvalue import members

MAX_OPEN_QUESTIONS = 1000
_MODERN_ONLY = (META_VERSION, META_CAPABILITIES, META_CLIENT, META_LOG_LEVEL)
_STREAM_WAIT_SECONDS = 0.25
"""Some servers hold back a stream's headers until its first event."""


class LegacySession(UpstreamSession):
    modern = False

    def __init__(
        self,
        options: UpstreamOptions,
        declared: JsonObject | None = None,
        owner: Downstream | None = None,
        version: str = LATEST_LEGACY,
    ) -> None:
        super().__init__(options)
        self.version = version
        self.declared = declared or {}
        """The client capabilities that the server is told of."""
        self._owner = owner
        self._log_level: str | None = None
        self._subscribers: dict[str, list[Receiver]] = {}
        self._questions: dict[tuple[Transport, str | int], asyncio.Task[Any]] = {}
        self._notification_stream: asyncio.Task[None] | None = None

    @property
    def busy(self) -> bool:
        return super().busy or bool(self._subscribers)

    async def subscribe(self, uris: list[str], receiver: Receiver, headers: Headers) -> Callable[[], object]:
        held: list[str] = []

        def release() -> None:
            while held:
                uri = held.pop()
                self._subscribers[uri].remove(receiver)
                if not self._subscribers[uri]:
                    del self._subscribers[uri]
                    self._spawn(self._unsubscribe(uri))

        seconds = self.options.limits.connect_seconds
        await self.connect()
        try:
            for uri in uris:
                self._subscribers.setdefault(uri, []).append(receiver)
                held.append(uri)
                result_of(await self.request("resources/subscribe", {"uri": uri}, None, headers, seconds))
        except BaseException:
            release()
            raise
        return release

    async def set_log_level(self, level: str) -> None:
        """Only on a client's own session. A shared one keeps the server's level, and each client filters."""
        if self._owner and level != self._log_level:
            await self._send_log_level(await self.connect(), level)

    def send_soon(self, message: JsonObject) -> None:
        if self._transport:
            self._spawn(self._send(self._transport, message, self._with_version(self.headers)))

    async def close(self) -> None:
        self.headers = self._with_version(self.headers)
        await super().close()

    async def _unsubscribe(self, uri: str) -> None:
        if uri not in self._subscribers and self._transport:
            await self._request_quietly(self._transport, "resources/unsubscribe", {"uri": uri})

    async def _send_log_level(self, transport: Transport, level: str) -> None:
        self._log_level = level
        if "logging" in self.capabilities:
            await self._request_quietly(transport, "logging/setLevel", {"level": level})

    async def _request_quietly(self, transport: Transport, method: str, params: JsonObject) -> None:
        with suppress(UpstreamError):
            await self._round_trip(
                transport, method, params, None, self.headers, self.options.limits.connect_seconds
            )

    async def _handshake(self, transport: Transport, seconds: float) -> None:
        params = {"protocolVersion": self.version, "capabilities": self.declared, "clientInfo": IDENTITY}
        response = await self._round_trip(transport, "initialize", params, None, self.headers, seconds)
        offer = members(response, "result")
        if offer.get("protocolVersion") not in LEGACY_VERSIONS:
            raise Refused("it accepts no version of MCP that the gateway speaks")
        self.offer, self.version = offer, offer["protocolVersion"]
        await self._send(
            transport, notification("notifications/initialized"), self._with_version(self.headers)
        )
        await self._open_notification_stream(transport)
        # A server that restarted has forgotten these.
        if self._log_level:
            await self._send_log_level(transport, self._log_level)
        for uri in list(self._subscribers):
            await self._request_quietly(transport, "resources/subscribe", {"uri": uri})

    async def _open_notification_stream(self, transport: Transport) -> None:
        opened = asyncio.Event()

        async def stream() -> None:
            try:
                if transport.alive:
                    await transport.listen(self._with_version(self.headers), opened.set)
            finally:
                opened.set()
            if not transport.alive:
                # A server that dies as it starts must not be restarted in a tight loop.
                await asyncio.sleep(1)
                await self.connect()  # On success, its handshake replaces this task.

        if self._notification_stream:
            self._notification_stream.cancel()
        self._notification_stream = self._spawn(self._keep_reopening(stream))
        with suppress(TimeoutError):
            async with asyncio.timeout(_STREAM_WAIT_SECONDS):
                await opened.wait()

    def _with_version(self, headers: Headers) -> Headers:
        return headers | {"mcp-protocol-version": self.version}

    def _for_era(self, method: str, params: JsonObject, headers: Headers) -> tuple[JsonObject, Headers]:
        if method == "initialize":
            return params, headers
        return without_meta(params, _MODERN_ONLY), self._with_version(headers)

    def _receive(self, transport: Transport, message: JsonObject, pending: PendingRequest | None) -> None:
        downstream = (pending.downstream if pending else None) or self._owner
        method, params = message["method"], members(message, "params")
        if is_id(message.get("id")):
            key = (transport, message["id"])
            if key not in self._questions and len(self._questions) < MAX_OPEN_QUESTIONS:
                headers = pending.headers if pending else self._with_version(self.headers)
                task = self._questions[key] = self._spawn(
                    self._answer(transport, message, downstream, headers)
                )
                task.add_done_callback(lambda _: self._questions.pop(key))
                for waiting in [pending] if pending else self._pending.values() if self._owner else []:
                    waiting.wait_for(task)
        elif method == CANCELLED:
            if is_id(id := params.get("requestId")) and (question := self._questions.get((transport, id))):
                question.cancel()
        elif method == RESOURCE_UPDATED:
            for receiver in self._subscribers_of(str(params.get("uri"))):
                receiver(message)
        elif downstream:
            downstream.notify(message)

    def _subscribers_of(self, uri: str) -> set[Receiver]:
        """An update may name a resource below the one that was subscribed to."""
        return {
            receiver
            for subscribed, receivers in self._subscribers.items()
            if uri == subscribed or uri.startswith(subscribed.rstrip("/") + "/")
            for receiver in receivers
        }

    async def _answer(
        self, transport: Transport, question: JsonObject, downstream: Downstream | None, headers: Headers
    ) -> None:
        method = question["method"]
        response: JsonObject = {"jsonrpc": "2.0", "id": question["id"]}
        try:
            if method == "ping":
                response["result"] = {}
            elif downstream and QUESTIONS.get(method) in self.declared:
                async with asyncio.timeout(ANSWER_SECONDS):
                    response["result"] = await downstream.ask(method, members(question, "params"))
            else:
                raise RpcError(METHOD_NOT_FOUND, "no client can be asked this through the gateway")
        except RpcError as error:
            response["error"] = error.error
        except TimeoutError:
            response["error"] = {"code": INTERNAL_ERROR, "message": "the client did not answer in time"}
        await self._send(transport, response, headers)
