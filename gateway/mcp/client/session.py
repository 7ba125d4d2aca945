"""A session with an upstream in one era. It reconnects, so it outlives any one transport or process.

A session numbers requests and progress tokens itself, so the ids of two clients never meet.
"""

import asyncio
import itertools
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, TypeVar

from gateway.config.settings import Limits
from gateway.mcp.client.transport import Receiver, Transport
from gateway.mcp.forward import Refused, SessionLost, UpstreamError, UpstreamTimeout
from gateway.mcp.protocol import (
    CANCELLED,
    LIST_CHANGES,
    META_SUBSCRIPTION,
    PROGRESS,
    Headers,
    JsonObject,
    notification,
)
from gateway.model.catalog import Kind
from gateway.model.jsonvalue import members

T = TypeVar("T")

RETRY_SECONDS = (0.1, 30.0)
"""The first and the longest pause before a broken stream of notifications is opened again."""

_ids = itertools.count(1)
"""One series for all: while the era is being found, two sessions take turns on one process."""


class Downstream(Protocol):
    """The client on whose behalf a request is made."""

    def notify(self, message: JsonObject) -> None: ...

    async def ask(self, method: str, params: JsonObject) -> JsonObject:
        """Put a server's question to the client. Returns its result, or raises RpcError."""


class Origin:
    """A `Downstream` that wants to know whether anything has gone to the server on its behalf."""

    was_sent = False


class SessionOwner(Hashable, Protocol):
    """A client's session with the gateway, which may get an upstream session of its own."""

    caller: str
    version: str
    capabilities: JsonObject

    def hearing(self, forward: str) -> Downstream:
        """Where that server's messages go if they belong to no request."""


@dataclass(frozen=True, slots=True)
class UpstreamOptions:
    """What all the sessions with one forward have in common."""

    open_transport: Callable[[], Awaitable[Transport]]
    is_stdio: bool
    limits: Limits
    changed: Callable[["UpstreamSession", Kind | None], None]
    """The server said that a list changed, or (None) may have changed any while it was away."""


class PendingRequest:
    """A request in flight. It times out when the server has been silent about it for too long."""

    def __init__(
        self,
        session: "UpstreamSession",
        transport: Transport,
        downstream: Downstream | None,
        headers: Headers,
    ) -> None:
        self.session = session
        self.transport = transport
        self.downstream = downstream
        self.headers = headers
        self.last_heard = time.monotonic()
        self.open_questions = 0
        """While the server waits for the client, its silence does not count."""
        self.timed_out = False
        self.seconds = math.inf
        self.task: asyncio.Task[Any] | None = None

    def receive(self, message: JsonObject) -> None:
        self.session.route(self.transport, message, self)

    def wait_for(self, question: asyncio.Task[Any]) -> None:
        def answered(_: object) -> None:
            self.open_questions -= 1
            self.last_heard = time.monotonic()

        self.open_questions += 1
        question.add_done_callback(answered)

    def limit_silence(self, now: float) -> float:
        """Ends it if it is overdue, and returns when it next could be."""
        if self.open_questions:
            self.last_heard = now
        if (due := self.last_heard + self.seconds) > now:
            return due
        if self.task and not self.timed_out:
            self.timed_out = True
            self.task.cancel()
        return math.inf


class UpstreamSession(ABC):
    modern: ClassVar[bool]

    def __init__(self, options: UpstreamOptions) -> None:
        self.options = options
        self.offer: JsonObject = {}
        """The server's answer to the handshake."""
        self.headers: Headers = {}
        """For what the session sends by itself."""
        self.last_used = time.monotonic()
        self._pending: dict[int, PendingRequest] = {}
        self._transport: Transport | None = None
        self._opening: asyncio.Task[Transport] | None = None
        self._tasks: set[asyncio.Task[Any]] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._check_at = math.inf
        self.closed = asyncio.Event()

    @property
    def busy(self) -> bool:
        return bool(self._pending) or (self._opening is not None and not self._opening.done())

    @property
    def capabilities(self) -> JsonObject:
        return members(self.offer, "capabilities")

    @abstractmethod
    async def subscribe(self, uris: list[str], receiver: Receiver, headers: Headers) -> Callable[[], object]:
        """Send `receiver` the updates of these resources. Returns the function that ends that."""

    @abstractmethod
    async def _handshake(self, transport: Transport, seconds: float) -> None:
        """Sets `offer`. Raises Refused if the server is not of this era."""

    @abstractmethod
    def _for_era(self, method: str, params: JsonObject, headers: Headers) -> tuple[JsonObject, Headers]:
        """The params and headers of a request as this era wants them."""

    @abstractmethod
    def _receive(self, transport: Transport, message: JsonObject, pending: PendingRequest | None) -> None: ...

    async def request(
        self,
        method: str,
        params: JsonObject,
        downstream: Downstream | None,
        headers: Headers,
        seconds: float | None,
    ) -> JsonObject:
        """The server's response. A request is sent twice only if the first certainly did not run."""
        transport = self._transport
        if transport is None or not transport.alive:
            transport = await self.connect()
        try:
            return await self._round_trip(transport, method, params, downstream, headers, seconds)
        except SessionLost:
            return await self._round_trip(await self.connect(), method, params, downstream, headers, seconds)

    async def connect(self) -> Transport:
        if self.closed.is_set():
            raise UpstreamError("its connection was closed")
        if self._opening is None or self._opening.done():
            if self._transport and self._transport.alive:
                return self._transport
            self._opening = self._spawn(self._open())
        return await shared_result(self._opening)

    async def adopt(self, transport: Transport, seconds: float) -> None:
        transport.receiver = lambda message: self.route(transport, message, None)
        await self._handshake(transport, seconds)
        previous, self._transport = self._transport, transport
        if previous:
            self._spawn(previous.close(self.headers))
            self.options.changed(self, None)

    async def close(self) -> None:
        self.closed.set()
        if self._timer and not self._pending:
            self._timer.cancel()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._transport:
            await self._transport.close(self.headers)

    def route(self, transport: Transport, message: JsonObject, pending: PendingRequest | None) -> None:
        """Find whom a server's message concerns. `pending` is the request on whose stream it came."""
        method, params = message["method"], members(message, "params")
        if not isinstance(method, str):
            return
        if pending is None:
            request_id = params.get("progressToken") if method == PROGRESS else None
            request_id = members(params, "_meta").get(META_SUBSCRIPTION, request_id)
            pending = self._pending.get(request_id) if type(request_id) is int else None
        if pending:
            pending.last_heard = time.monotonic()
        if method in LIST_CHANGES:
            self.options.changed(self, LIST_CHANGES[method])
        elif pending or method != PROGRESS:
            self._receive(transport, message, pending)

    async def _open(self) -> Transport:
        transport = await self.options.open_transport()
        try:
            await self.adopt(transport, self.options.limits.connect_seconds)
        except BaseException:
            await transport.close(self.headers)
            raise
        return transport

    async def _round_trip(
        self,
        transport: Transport,
        method: str,
        params: JsonObject,
        downstream: Downstream | None,
        headers: Headers,
        seconds: float | None,
    ) -> JsonObject:
        id = next(_ids)
        params, headers = self._for_era(method, params, headers)
        if "progressToken" in params.get("_meta", ()):
            params["_meta"]["progressToken"] = id
        pending = self._pending[id] = PendingRequest(self, transport, downstream, headers)
        self.last_used = pending.last_heard
        task = asyncio.current_task()
        assert task
        if seconds:
            pending.seconds, pending.task = seconds, task
            if pending.last_heard + seconds < self._check_at:
                self._check_silence()
        if isinstance(downstream, Origin):
            downstream.was_sent = True
        try:
            message = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
            return await transport.request(message, headers, pending.receive)
        except asyncio.CancelledError:
            # In the modern era, closing an HTTP response is the cancellation.
            if method not in ("initialize", "server/discover") and (self.options.is_stdio or not self.modern):
                self._spawn(self._send(transport, notification(CANCELLED, {"requestId": id}), headers))
            if pending.timed_out and not task.uncancel():
                raise UpstreamTimeout(f"it was silent for {seconds:g} seconds") from None
            raise
        finally:
            del self._pending[id]

    def _check_silence(self) -> None:
        """One timer serves all the session's requests, and it is set for the first that could time out."""
        if self._timer:
            self._timer.cancel()
        now = time.monotonic()
        self._check_at = min((each.limit_silence(now) for each in self._pending.values()), default=math.inf)
        if self._check_at < math.inf:
            self._timer = asyncio.get_running_loop().call_later(self._check_at - now, self._check_silence)

    async def _send(self, transport: Transport, message: JsonObject, headers: Headers) -> None:
        """For messages that nobody waits on, so a failure has no one to go to."""
        with suppress(UpstreamError, TimeoutError):
            async with asyncio.timeout(self.options.limits.connect_seconds):
                await transport.send(message, headers)

    async def _keep_reopening(self, stream: Callable[[], Awaitable[object]]) -> None:
        """Run `stream` again whenever it ends, until the server refuses it."""
        shortest, longest = RETRY_SECONDS
        pause = shortest
        while True:
            started = time.monotonic()
            try:
                await stream()
            except UpstreamError as error:
                if isinstance(error, Refused):
                    return
            pause = shortest if time.monotonic() - started > longest else min(2 * pause, longest)
            await asyncio.sleep(pause)

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


def mark_retrieved(task: asyncio.Task[Any]) -> object:
    """Nobody may be waiting any more, and asyncio would log the failure as overlooked."""
    return task.cancelled() or task.exception()


async def shared_result(task: asyncio.Task[T]) -> T:
    """Wait for a task that others wait for too, so that cancelling one of them does not end it."""
    task.add_done_callback(mark_retrieved)
    await asyncio.wait([task])
    if task.cancelled():
        raise UpstreamError("its connection was closed")
    return task.result()
