"""The gateway as an MCP server: what it answers to each message, in each era."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from gateway.mcp import inbound
from gateway.mcp.exchange import Exchange
from gateway.mcp.forward import UpstreamError
from gateway.mcp.gate import Gate
from gateway.mcp.outlet import Outlet
from gateway.mcp.protocol import (
    CANCELLED,
    IDENTITY,
    INTERNAL_ERROR,
    LATEST_LEGACY,
    LEGACY_VERSIONS,
    LISTS,
    LOG_LEVELS,
    META_SERVER,
    METHOD_NOT_FOUND,
    MISSING_CAPABILITY,
    MODERN,
    Headers,
    Message,
    RpcError,
    is_id,
    member,
    notification,
    refusal,
)
from gateway.mcp.relay import Relay
from gateway.mcp.sessions import Session, Sessions
from gateway.mcp.subscriptions import Subscriptions
from gateway.mcp.upstreams import Upstreams
from gateway.model import jsontext

Handler = Callable[[Exchange], Awaitable[Message | bytes]]
"""Returns the result, which may be encoded already."""

_UNCACHED: Message = {
    "resultType": "complete",
    "ttlMs": 0,
    "cacheScope": "private",
    "_meta": {META_SERVER: IDENTITY},
}
"""A rule or a curator can change what a client may see at any moment."""
_UNCACHED_MEMBERS = b"," + jsontext.encode(_UNCACHED)[1:-1]
_MODERN_STATUS = {METHOD_NOT_FOUND: 404, MISSING_CAPABILITY: 400}
_ROOTS_CHANGED = "notifications/roots/list_changed"


class Answer(NamedTuple):
    status: int
    body: bytes = b""
    session_id: str | None = None


def failure(error: RpcError, id: object = None) -> Answer:
    return Answer(
        error.status,
        jsontext.encode({"jsonrpc": "2.0", "id": id if is_id(id) else None, "error": error.error}),
    )


class Endpoint:
    def __init__(self, gate: Gate, upstreams: Upstreams, allowed_headers: list[str]) -> None:
        self._gate = gate
        self._upstreams = upstreams
        self._relay = relay = Relay(gate, upstreams, allowed_headers)
        self._sessions = Sessions(upstreams.limits, self._release)
        subscriptions = Subscriptions(relay, self._sessions, upstreams.limits.sessions)
        gate.watch(subscriptions.list_changed)
        upstreams.watch(subscriptions.list_changed)
        common: dict[str, Handler] = {
            **dict.fromkeys(LISTS, self._list),
            **dict.fromkeys(
                ("tools/call", "resources/read", "prompts/get", "completion/complete"), relay.forward
            ),
        }
        self._modern = common | {
            "server/discover": self._discover,
            "subscriptions/listen": subscriptions.listen,
        }
        self._legacy = common | {
            "initialize": self._initialize,
            "ping": self._ping,
            "logging/setLevel": self._set_log_level,
            "resources/subscribe": subscriptions.subscribe,
            "resources/unsubscribe": subscriptions.unsubscribe,
        }

    async def post(self, namespace: str, headers: Headers, body: bytes, outlet: Outlet) -> Answer:
        message: Message = {}
        modern = False
        try:
            message = inbound.parse(body)
            inbound.check_shape(message)
            if "method" not in message or "id" not in message:
                self._accept(message, self._session(namespace, headers))
                return Answer(202)
            modern = inbound.check_era(message, headers)
            opens = message["method"] == "initialize"
            session = None if modern or opens else self._session(namespace, headers)
            if not (handler := (self._modern if modern else self._legacy).get(message["method"])):
                raise refusal(METHOD_NOT_FOUND, "method_not_found", "method not supported")
            exchange = Exchange(message, namespace, headers, modern, session, outlet)
            result = await self._run(handler, exchange)
        except RpcError as error:
            if modern:
                error.status = _MODERN_STATUS.get(error.error["code"], error.status)
            return failure(error, message.get("id"))
        if isinstance(result, bytes):
            body = b'{"jsonrpc":"2.0","id":%b,"result":%b}' % (jsontext.encode(exchange.id), result)
        else:
            body = jsontext.encode({"jsonrpc": "2.0", "id": exchange.id, "result": result})
        return Answer(200, body, exchange.session.id if opens and exchange.session else None)

    async def get(self, namespace: str, headers: Headers, outlet: Outlet) -> Answer:
        """A session's stream of messages that belong to no request. A new one replaces the last."""
        session = self._required_session(namespace, headers)
        if not outlet.streams:
            raise inbound.invalid("GET needs the header Accept: text/event-stream")
        if session.standing:
            session.standing.release()
        session.standing = outlet
        try:
            await outlet.hold()
        finally:
            if session.standing is outlet:
                session.standing = None
        return Answer(200)

    def delete(self, namespace: str, headers: Headers) -> Answer:
        self._sessions.end(self._required_session(namespace, headers))
        return Answer(200)

    async def _run(self, handler: Handler, exchange: Exchange) -> Message | bytes:
        session = exchange.session
        if session:
            session.exchanges.append(exchange)
        else:  # With a session, a lost connection is not a cancellation.
            exchange.outlet.on_disconnect = exchange.cancel
        try:
            return await handler(exchange)
        except asyncio.CancelledError:
            if exchange.cancelled and exchange.task and not exchange.task.uncancel():
                raise refusal(INTERNAL_ERROR, "cancelled", "the request was cancelled") from None
            raise
        finally:
            exchange.task = exchange.outlet.on_disconnect = None
            if session:
                session.exchanges.remove(exchange)

    def _session(self, namespace: str, headers: Headers) -> Session | None:
        id = headers.get("mcp-session-id")
        return None if id is None else self._sessions.find(id, namespace)

    def _required_session(self, namespace: str, headers: Headers) -> Session:
        if not (session := self._session(namespace, headers)):
            raise refusal(
                METHOD_NOT_FOUND, "method_not_found", "without a session, only POST is served", status=405
            )
        return session

    def _accept(self, message: Message, session: Session | None) -> None:
        """A notification or a response. Without a session it cannot be known whose request it is about."""
        if "method" not in message:
            if not (session and session.answer(message)):
                raise inbound.invalid("this gateway process is waiting for no response with that id")
        elif session and message["method"] == CANCELLED:
            session.cancel(member(message, "params").get("requestId"))
        elif session and message["method"] == _ROOTS_CHANGED:
            for peer in self._upstreams:
                if (link := peer.own_link(session)) and "roots" in link.declared:
                    link.tell(notification(_ROOTS_CHANGED))

    def _release(self, session: Session) -> None:
        for peer in self._upstreams:
            peer.release(session)

    def _offer(self, exchange: Exchange) -> Message:
        """Lists are the gateway's own. The rest is offered only if it can reach this client."""
        capabilities: Message = {kind: {"listChanged": True} for kind in ("tools", "prompts", "resources")}
        instructions = []
        for forward in self._gate.forwards(exchange.namespace):
            with suppress(UpstreamError):
                peer = self._upstreams.peer(forward)
                offer = peer.main.offer if peer.main else {}
                offered = member(offer, "capabilities")
                if member(offered, "resources").get("subscribe"):
                    capabilities["resources"]["subscribe"] = True
                if "completions" in offered:
                    capabilities["completions"] = {}
                if "logging" in offered and peer.carries_logs(exchange.session):
                    capabilities["logging"] = {}
                if isinstance(text := offer.get("instructions"), str) and text:
                    instructions.append(text)
        return {"capabilities": capabilities} | (
            {"instructions": "\n\n".join(instructions)} if instructions else {}
        )

    async def _discover(self, exchange: Exchange) -> Message:
        return {"supportedVersions": [MODERN]} | self._offer(exchange) | _UNCACHED

    async def _initialize(self, exchange: Exchange) -> Message:
        version = exchange.params.get("protocolVersion")
        version = str(version) if version in LEGACY_VERSIONS else LATEST_LEGACY
        exchange.session = self._sessions.begin(
            exchange.namespace, version, member(exchange.params, "capabilities")
        )
        return {"protocolVersion": version, "serverInfo": IDENTITY} | self._offer(exchange)

    async def _ping(self, exchange: Exchange) -> Message:
        return {}

    async def _set_log_level(self, exchange: Exchange) -> Message:
        if exchange.params.get("level") not in LOG_LEVELS:
            raise inbound.invalid_params(f'"level" must be one of {", ".join(LOG_LEVELS)}')
        await self._relay.judge(exchange, exchange.params)
        if exchange.session:
            exchange.session.log_level = exchange.params["level"]
        return {}

    async def _list(self, exchange: Exchange) -> bytes:
        if exchange.params.get("cursor"):
            raise inbound.invalid_params("unknown cursor: the gateway gives each list whole")
        decision = await self._relay.judge(exchange, exchange.params)
        items = self._relay.directory.listing(
            exchange.method,
            exchange.namespace,
            modern=exchange.modern,
            covered=self._gate.covers(exchange.namespace),
            only=decision.tools,
        )
        name = LISTS[exchange.method][1].encode()
        return b'{"%b":%b%b}' % (name, items, _UNCACHED_MEMBERS if exchange.modern else b"")
