"""An upstream of the 2026-07-28 era. Requests are stateless, so all clients share one session."""

import asyncio
from collections.abc import Callable

from gateway.mcp.client.session import PendingRequest, UpstreamOptions, UpstreamSession
from gateway.mcp.client.transport import Receiver, Transport
from gateway.mcp.forward import Refused, UpstreamError
from gateway.mcp.headers import routing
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
    JsonObject,
)
from gateway.model.jsonvalue import members

_DEFAULT_META: JsonObject = {META_VERSION: MODERN, META_CAPABILITIES: {}, META_CLIENT: IDENTITY}


class _Listener:
    """Receives the messages of a `subscriptions/listen` request."""

    def __init__(self, acknowledged: Callable[[], object], receiver: Receiver | None = None) -> None:
        self._acknowledged = acknowledged
        self._receiver = receiver

    def notify(self, message: JsonObject) -> None:
        if message["method"] == ACKNOWLEDGED:
            self._acknowledged()
        elif message["method"] == RESOURCE_UPDATED and self._receiver:
            self._receiver(message)

    async def ask(self, method: str, params: JsonObject) -> JsonObject:
        raise AssertionError("a modern session relays no questions")


class ModernSession(UpstreamSession):
    modern = True

    def __init__(self, options: UpstreamOptions) -> None:
        super().__init__(options)
        self._list_stream: asyncio.Task[None] | None = None

    async def subscribe(self, uris: list[str], receiver: Receiver, headers: Headers) -> Callable[[], object]:
        accepted = asyncio.Event()
        stream = self._listen({"resourceSubscriptions": uris}, _Listener(accepted.set, receiver), headers)
        if not await self._wait_until_accepted(stream, accepted):
            stream.cancel()
            raise UpstreamError("it did not accept the subscription")
        return stream.cancel

    async def follow_lists(self) -> None:
        """Subscribe to changes of the lists, if the server announces them."""
        kinds = ("tools", "prompts", "resources")
        wanted = {
            f"{kind}ListChanged": True
            for kind in kinds
            if members(self.capabilities, kind).get("listChanged")
        }
        if not wanted or (self._list_stream and not self._list_stream.done()):
            return
        accepted = asyncio.Event()

        def acknowledged() -> None:
            if accepted.is_set():
                self.options.changed(self, None)
            accepted.set()

        self._list_stream = self._listen(wanted, _Listener(acknowledged), self.headers)
        await self._wait_until_accepted(self._list_stream, accepted, seconds=1)

    def _listen(self, wanted: JsonObject, listener: _Listener, headers: Headers) -> asyncio.Task[None]:
        async def stream() -> None:
            response = await self.request(
                "subscriptions/listen", {"notifications": wanted}, listener, headers, None
            )
            if members(response, "error").get("code") == METHOD_NOT_FOUND:
                raise Refused("it serves no subscriptions")

        return self._spawn(self._keep_reopening(stream))

    async def _wait_until_accepted(
        self, stream: asyncio.Task[None], accepted: asyncio.Event, seconds: float = 0
    ) -> bool:
        waiting = asyncio.create_task(accepted.wait())
        try:
            seconds = seconds or self.options.limits.connect_seconds
            await asyncio.wait([stream, waiting], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            stream.cancel()
            raise
        finally:
            waiting.cancel()
        return accepted.is_set()

    async def probe(self) -> None:
        """Ask again what it offers: without a session, nothing else shows that it was replaced."""
        await self._handshake(await self.connect(), self.options.limits.connect_seconds)

    async def _handshake(self, transport: Transport, seconds: float) -> None:
        response = await self._round_trip(transport, "server/discover", {}, None, self.headers, seconds)
        offer = members(response, "result")
        if not (isinstance(versions := offer.get("supportedVersions"), list) and MODERN in versions):
            raise Refused(f"it does not serve MCP {MODERN}")
        self.offer = offer

    def _for_era(self, method: str, params: JsonObject, headers: Headers) -> tuple[JsonObject, Headers]:
        params = params | {"_meta": _DEFAULT_META | params.get("_meta", {})}
        return params, {**headers, "mcp-protocol-version": MODERN, **routing(method, params)}

    def _receive(self, transport: Transport, message: JsonObject, pending: PendingRequest | None) -> None:
        if pending and pending.downstream and "id" not in message:
            pending.downstream.notify(message)


class CallsOnlySession(ModernSession):
    """For calls that must not carry discovery's credentials. Without those, it cannot ask for the offer."""

    async def _handshake(self, transport: Transport, seconds: float) -> None:
        pass
