"""A conversation with an upstream in one era, which outlives any one session or process.

A link numbers requests and progress tokens itself, so the ids of two clients never meet.
"""

import asyncio
import itertools
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, TypeVar

from gateway.mcp.forward import Refused, SessionLost, UpstreamError, UpstreamTimeout
from gateway.mcp.limits import Limits
from gateway.mcp.protocol import (
    CANCELLED,
    LIST_CHANGES,
    META_SUBSCRIPTION,
    PROGRESS,
    Headers,
    Message,
    member,
    notification,
)
from gateway.mcp.transport import Receiver, Transport
from gateway.model.catalog import Kind

T = TypeVar("T")

RETRY_SECONDS = (0.1, 30.0)
"""The first and the longest pause before a broken stream of notifications is opened again."""

_ids = itertools.count(1)
"""One series for all: while the era is being found, two links take turns on one process."""


class Caller(Protocol):
    """The client on whose behalf a request is made."""

    def notify(self, message: Message) -> None: ...

    async def ask(self, method: str, params: Message) -> Message:
        """Put a server's question to the client. Returns its result, or raises RpcError."""


@dataclass(frozen=True, slots=True)
class Line:
    """What all the links to one forward have in common."""

    dial: Callable[[], Awaitable[Transport]]
    is_stdio: bool
    limits: Limits
    changed: Callable[["Link", Kind | None], None]
    """The server said that a list changed, or (None) may have changed any while it was away."""


class Call:
    """A request in flight. It times out when the server has been silent about it for too long."""

    def __init__(self, link: "Link", transport: Transport, caller: Caller | None, headers: Headers) -> None:
        self.link = link
        self.transport = transport
        self.caller = caller
        self.headers = headers
        self.heard = time.monotonic()
        self.open_questions = 0
        """While the server waits for the client, its silence does not count."""
        self.timed_out = False
        self.timer: asyncio.TimerHandle | None = None

    def receive(self, message: Message) -> None:
        self.link.route(self.transport, message, self)

    def wait_for(self, question: asyncio.Task[Any]) -> None:
        def answered(_: object) -> None:
            self.open_questions -= 1
            self.heard = time.monotonic()

        self.open_questions += 1
        question.add_done_callback(answered)

    def limit_silence(self, seconds: float, task: asyncio.Task[Any]) -> None:
        if self.open_questions:
            self.heard = time.monotonic()
        if (remaining := self.heard + seconds - time.monotonic()) > 0:
            self.timer = task.get_loop().call_later(remaining, self.limit_silence, seconds, task)
        else:
            self.timed_out = True
            task.cancel()


class Link(ABC):
    modern: ClassVar[bool]

    def __init__(self, line: Line) -> None:
        self.line = line
        self.offer: Message = {}
        """The server's answer to the handshake."""
        self.headers: Headers = {}
        """For what the link sends by itself."""
        self.last_used = time.monotonic()
        self._calls: dict[int, Call] = {}
        self._transport: Transport | None = None
        self._opening: asyncio.Task[Transport] | None = None
        self._tasks: set[asyncio.Task[Any]] = set()
        self._closed = False

    @property
    def busy(self) -> bool:
        return bool(self._calls) or (self._opening is not None and not self._opening.done())

    @property
    def capabilities(self) -> Message:
        return member(self.offer, "capabilities")

    @abstractmethod
    async def subscribe(self, uris: list[str], receiver: Receiver, headers: Headers) -> Callable[[], object]:
        """Send `receiver` the updates of these resources. Returns the function that ends that."""

    @abstractmethod
    async def _handshake(self, transport: Transport, seconds: float) -> None:
        """Sets `offer`. Raises Refused if the server is not of this era."""

    @abstractmethod
    def _dress(self, method: str, params: Message, headers: Headers) -> tuple[Message, Headers]:
        """The params and headers of a request as this era wants them."""

    @abstractmethod
    def _cancel(self, call: Call, id: int) -> None: ...

    @abstractmethod
    def _receive(self, transport: Transport, message: Message, call: Call | None) -> None: ...

    async def request(
        self, method: str, params: Message, caller: Caller | None, headers: Headers, seconds: float | None
    ) -> Message:
        """The server's response. A request is sent twice only if the first certainly did not run."""
        transport = self._transport
        if transport is None or not transport.alive:
            transport = await self.connect()
        try:
            return await self._exchange(transport, method, params, caller, headers, seconds)
        except SessionLost:
            return await self._exchange(await self.connect(), method, params, caller, headers, seconds)

    async def connect(self) -> Transport:
        if self._closed:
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
            self.line.changed(self, None)

    async def close(self) -> None:
        self._closed = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._transport:
            await self._transport.close(self.headers)

    def route(self, transport: Transport, message: Message, call: Call | None) -> None:
        """Find whom a server's message concerns. `call` is given if it came on that call's own stream."""
        method, params = message["method"], member(message, "params")
        if not isinstance(method, str):
            return
        if call is None:
            mark = params.get("progressToken") if method == PROGRESS else None
            mark = member(params, "_meta").get(META_SUBSCRIPTION, mark)
            call = self._calls.get(mark) if type(mark) is int else None
        if call:
            call.heard = time.monotonic()
        if method in LIST_CHANGES:
            self.line.changed(self, LIST_CHANGES[method])
        elif call or method != PROGRESS:
            self._receive(transport, message, call)

    async def _open(self) -> Transport:
        transport = await self.line.dial()
        try:
            await self.adopt(transport, self.line.limits.connect_seconds)
        except BaseException:
            await transport.close(self.headers)
            raise
        return transport

    async def _exchange(
        self,
        transport: Transport,
        method: str,
        params: Message,
        caller: Caller | None,
        headers: Headers,
        seconds: float | None,
    ) -> Message:
        id = next(_ids)
        params, headers = self._dress(method, params, headers)
        if "progressToken" in params.get("_meta", ()):
            params["_meta"]["progressToken"] = id
        call = self._calls[id] = Call(self, transport, caller, headers)
        self.last_used = call.heard
        task = asyncio.current_task()
        assert task
        if seconds:
            call.limit_silence(seconds, task)
        try:
            message = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
            return await transport.request(message, headers, call.receive)
        except asyncio.CancelledError:
            if method not in ("initialize", "server/discover"):
                self._cancel(call, id)
            if call.timed_out and not task.uncancel():
                raise UpstreamTimeout(f"it was silent for {seconds:g} seconds") from None
            raise
        finally:
            del self._calls[id]
            if call.timer:
                call.timer.cancel()

    def _send_cancellation(self, call: Call, id: int) -> None:
        self._spawn(self._send(call.transport, notification(CANCELLED, {"requestId": id}), call.headers))

    async def _send(self, transport: Transport, message: Message, headers: Headers) -> None:
        """For messages that nobody waits on, so a failure has no one to go to."""
        with suppress(UpstreamError, TimeoutError):
            async with asyncio.timeout(self.line.limits.connect_seconds):
                await transport.send(message, headers)

    async def _keep_open(self, stream: Callable[[], Awaitable[object]]) -> None:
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


def retrieve(task: asyncio.Task[Any]) -> object:
    """Every caller may have left, and asyncio would log the failure as overlooked."""
    return task.cancelled() or task.exception()


async def shared_result(task: asyncio.Task[T]) -> T:
    """Wait for a task that others wait for too, so that one caller's cancellation does not end it."""
    task.add_done_callback(retrieve)
    await asyncio.wait([task])
    if task.cancelled():
        raise UpstreamError("its connection was closed")
    return task.result()
