"""A session with an upstream of the handshake era.

It is either one client's own, or shared. What a server says on a shared session reaches a client only
if it is tied to that client's request or subscription; a question that is tied to nobody is refused.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from gateway.mcp.forward import Refused, UpstreamError
from gateway.mcp.link import Call, Caller, Line, Link
from gateway.mcp.protocol import (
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
    Message,
    RpcError,
    is_id,
    member,
    notification,
    result_of,
)
from gateway.mcp.transport import Receiver, Transport

MAX_OPEN_QUESTIONS = 1000
_MODERN_ONLY = (META_VERSION, META_CAPABILITIES, META_CLIENT, META_LOG_LEVEL)
_STREAM_WAIT_SECONDS = 0.25
"""Some servers hold back a stream's headers until its first event."""


class LegacyLink(Link):
    modern = False

    def __init__(
        self,
        line: Line,
        declared: Message | None = None,
        owner: Caller | None = None,
        version: str = LATEST_LEGACY,
    ) -> None:
        super().__init__(line)
        self.version = version
        self.declared = declared or {}
        """The client capabilities that the server is told of."""
        self._owner = owner
        self._log_level: str | None = None
        self._subscribers: dict[str, list[Receiver]] = {}
        self._questions: dict[tuple[Transport, str | int], asyncio.Task[Any]] = {}
        self._standing: asyncio.Task[None] | None = None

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

        seconds = self.line.limits.connect_seconds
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
            await self._tell_log_level(await self.connect(), level)

    def tell(self, message: Message) -> None:
        if self._transport:
            self._spawn(self._send(self._transport, message, self._versioned(self.headers)))

    async def close(self) -> None:
        self.headers = self._versioned(self.headers)
        await super().close()

    async def _unsubscribe(self, uri: str) -> None:
        if uri not in self._subscribers and self._transport:
            await self._set_up(self._transport, "resources/unsubscribe", {"uri": uri})

    async def _tell_log_level(self, transport: Transport, level: str) -> None:
        self._log_level = level
        if "logging" in self.capabilities:
            await self._set_up(transport, "logging/setLevel", {"level": level})

    async def _set_up(self, transport: Transport, method: str, params: Message) -> None:
        with suppress(UpstreamError):
            await self._exchange(
                transport, method, params, None, self.headers, self.line.limits.connect_seconds
            )

    async def _handshake(self, transport: Transport, seconds: float) -> None:
        hello = {"protocolVersion": self.version, "capabilities": self.declared, "clientInfo": IDENTITY}
        response = await self._exchange(transport, "initialize", hello, None, self.headers, seconds)
        offer = member(response, "result")
        if offer.get("protocolVersion") not in LEGACY_VERSIONS:
            raise Refused("it accepts no version of MCP that the gateway speaks")
        self.offer, self.version = offer, offer["protocolVersion"]
        await self._send(transport, notification("notifications/initialized"), self._versioned(self.headers))
        await self._stand_by(transport)
        # A server that restarted has forgotten these.
        if self._log_level:
            await self._tell_log_level(transport, self._log_level)
        for uri in list(self._subscribers):
            await self._set_up(transport, "resources/subscribe", {"uri": uri})

    async def _stand_by(self, transport: Transport) -> None:
        opened = asyncio.Event()

        async def stream() -> None:
            try:
                if transport.alive:
                    await transport.listen(self._versioned(self.headers), opened.set)
            finally:
                opened.set()
            if not transport.alive:
                await asyncio.sleep(
                    1
                )  # A server that dies as it starts must not be restarted in a tight loop.
                await self.connect()  # On success, its handshake replaces this task.

        if self._standing:
            self._standing.cancel()
        self._standing = self._spawn(self._keep_open(stream))
        with suppress(TimeoutError):
            async with asyncio.timeout(_STREAM_WAIT_SECONDS):
                await opened.wait()

    def _versioned(self, headers: Headers) -> Headers:
        return headers | {"mcp-protocol-version": self.version}

    def _dress(self, method: str, params: Message, headers: Headers) -> tuple[Message, Headers]:
        if method == "initialize":
            return params, headers
        if "_meta" in params:
            meta = {key: value for key, value in params["_meta"].items() if key not in _MODERN_ONLY}
            params = params | {"_meta": meta}
            if not meta:
                del params["_meta"]
        return params, self._versioned(headers)

    def _cancel(self, call: Call, id: int) -> None:
        self._send_cancellation(call, id)

    def _receive(self, transport: Transport, message: Message, call: Call | None) -> None:
        caller = (call.caller if call else None) or self._owner
        method, params = message["method"], member(message, "params")
        if is_id(message.get("id")):
            key = (transport, message["id"])
            if key not in self._questions and len(self._questions) < MAX_OPEN_QUESTIONS:
                headers = call.headers if call else self._versioned(self.headers)
                task = self._questions[key] = self._spawn(self._answer(transport, message, caller, headers))
                task.add_done_callback(lambda _: self._questions.pop(key))
                for waiting in [call] if call else self._calls.values() if self._owner else []:
                    waiting.wait_for(task)
        elif method == CANCELLED:
            if is_id(id := params.get("requestId")) and (question := self._questions.get((transport, id))):
                question.cancel()
        elif method == RESOURCE_UPDATED:
            for receiver in self._subscribers_of(str(params.get("uri"))):
                receiver(message)
        elif caller:
            caller.notify(message)

    def _subscribers_of(self, uri: str) -> set[Receiver]:
        """An update may name a resource below the one that was subscribed to."""
        return {
            receiver
            for subscribed, receivers in self._subscribers.items()
            if uri == subscribed or uri.startswith(subscribed.rstrip("/") + "/")
            for receiver in receivers
        }

    async def _answer(
        self, transport: Transport, question: Message, caller: Caller | None, headers: Headers
    ) -> None:
        method = question["method"]
        response: Message = {"jsonrpc": "2.0", "id": question["id"]}
        try:
            if method == "ping":
                response["result"] = {}
            elif caller and QUESTIONS.get(method) in self.declared:
                async with asyncio.timeout(self.line.limits.answer_seconds):
                    response["result"] = await caller.ask(method, member(question, "params"))
            else:
                raise RpcError(METHOD_NOT_FOUND, "no client can be asked this through the gateway")
        except RpcError as error:
            response["error"] = error.error
        except TimeoutError:
            response["error"] = {"code": INTERNAL_ERROR, "message": "the client did not answer in time"}
        await self._send(transport, response, headers)
