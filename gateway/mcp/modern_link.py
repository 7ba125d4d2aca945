"""An upstream of the 2026-07-28 era. Requests are stateless, so all clients share one link."""

import asyncio
from collections.abc import Callable

from gateway.mcp.forward import Refused, UpstreamError
from gateway.mcp.headers import routing
from gateway.mcp.link import Call, Line, Link
from gateway.mcp.protocol import (
    ACKNOWLEDGED,
    IDENTITY,
    META_CAPABILITIES,
    META_CLIENT,
    META_VERSION,
    METHOD_NOT_FOUND,
    MODERN,
    RESOURCE_UPDATED,
    Headers,
    Message,
    member,
)
from gateway.mcp.transport import Receiver, Transport

_ENVELOPE: Message = {META_VERSION: MODERN, META_CAPABILITIES: {}, META_CLIENT: IDENTITY}


class _Listener:
    """The caller of a `subscriptions/listen` request."""

    def __init__(self, acknowledged: Callable[[], object], receiver: Receiver | None = None) -> None:
        self._acknowledged = acknowledged
        self._receiver = receiver

    def notify(self, message: Message) -> None:
        if message["method"] == ACKNOWLEDGED:
            self._acknowledged()
        elif message["method"] == RESOURCE_UPDATED and self._receiver:
            self._receiver(message)

    async def ask(self, method: str, params: Message) -> Message:
        raise AssertionError("a modern link relays no questions")


class ModernLink(Link):
    modern = True

    def __init__(self, line: Line) -> None:
        super().__init__(line)
        self._following: asyncio.Task[None] | None = None

    async def subscribe(self, uris: list[str], receiver: Receiver, headers: Headers) -> Callable[[], object]:
        accepted = asyncio.Event()
        stream = self._listen({"resourceSubscriptions": uris}, _Listener(accepted.set, receiver), headers)
        if not await self._accepted(stream, accepted):
            stream.cancel()
            raise UpstreamError("it did not accept the subscription")
        return stream.cancel

    async def follow_lists(self) -> None:
        """Hear of every list change from now on, if the server announces them."""
        kinds = ("tools", "prompts", "resources")
        wanted = {
            f"{kind}ListChanged": True for kind in kinds if member(self.capabilities, kind).get("listChanged")
        }
        if not wanted or (self._following and not self._following.done()):
            return
        accepted = asyncio.Event()

        def acknowledged() -> None:
            if accepted.is_set():
                self.line.changed(self, None)
            accepted.set()

        self._following = self._listen(wanted, _Listener(acknowledged), self.headers)
        await self._accepted(self._following, accepted, seconds=1)

    def _listen(self, wanted: Message, listener: _Listener, headers: Headers) -> asyncio.Task[None]:
        async def stream() -> None:
            response = await self.request(
                "subscriptions/listen", {"notifications": wanted}, listener, headers, None
            )
            if member(response, "error").get("code") == METHOD_NOT_FOUND:
                raise Refused("it serves no subscriptions")

        return self._spawn(self._keep_open(stream))

    async def _accepted(
        self, stream: asyncio.Task[None], accepted: asyncio.Event, seconds: float = 0
    ) -> bool:
        waiting = asyncio.create_task(accepted.wait())
        try:
            seconds = seconds or self.line.limits.connect_seconds
            await asyncio.wait([stream, waiting], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            stream.cancel()
            raise
        finally:
            waiting.cancel()
        return accepted.is_set()

    async def probe(self) -> None:
        """Ask again what it offers: without a session, nothing else shows that it was replaced."""
        await self._handshake(await self.connect(), self.line.limits.connect_seconds)

    async def _handshake(self, transport: Transport, seconds: float) -> None:
        response = await self._exchange(transport, "server/discover", {}, None, self.headers, seconds)
        offer = member(response, "result")
        if not (isinstance(versions := offer.get("supportedVersions"), list) and MODERN in versions):
            raise Refused(f"it does not serve MCP {MODERN}")
        self.offer = offer

    def _dress(self, method: str, params: Message, headers: Headers) -> tuple[Message, Headers]:
        params = params | {"_meta": _ENVELOPE | params.get("_meta", {})}
        return params, {**headers, "mcp-protocol-version": MODERN, **routing(method, params)}

    def _cancel(self, call: Call, id: int) -> None:
        if self.line.is_stdio:  # Over HTTP, closing the response is the cancellation.
            self._send_cancellation(call, id)

    def _receive(self, transport: Transport, message: Message, call: Call | None) -> None:
        if call and call.caller and "id" not in message:
            call.caller.notify(message)
