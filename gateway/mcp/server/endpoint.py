"""The gateway as an MCP server: what it answers to each message, in each era."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from gateway.http_client.buffers import request_hold
from gateway.long_steps import VERY_LARGE_BYTES, LongSteps, large_messages
from gateway.mcp.client.upstreams import Upstreams
from gateway.mcp.forward import UpstreamError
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
    JsonObject,
    OwnError,
    RpcError,
    is_id,
    notification,
    refusal,
)
from gateway.mcp.server.backend import Backend
from gateway.mcp.server.inbound import check_era, check_shape, check_size, invalid, invalid_params, parse
from gateway.mcp.server.refusals import (
    as_result,
    asked_form,
    declared_form,
    is_for_the_model,
    without_refusal,
)
from gateway.mcp.server.relay import Relay
from gateway.mcp.server.response_stream import ResponseStream
from gateway.mcp.server.sessions import ClientRequest, Session, Sessions
from gateway.mcp.server.subscriptions import Subscriptions
from gateway.mcp.server.upstream_login import resource_metadata
from gateway.model import jsontext
from gateway.model.caller import Caller
from gateway.model.jsonvalue import members

Handler = Callable[[ClientRequest], Awaitable[JsonObject | bytes]]
"""Returns the result, which may be encoded already."""

_UNCACHED: JsonObject = {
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
    challenge: str | None = None


def failure(error: RpcError, id: object = None) -> Answer:
    return Answer(
        error.status,
        jsontext.encode({"jsonrpc": "2.0", "id": id if is_id(id) else None, "error": error.error}),
        challenge=error.challenge,
    )


def _encoded(id: object, result: JsonObject | bytes) -> bytes:
    if isinstance(result, bytes):
        return b'{"jsonrpc":"2.0","id":%b,"result":%b}' % (jsontext.encode(id), result)
    return jsontext.encode({"jsonrpc": "2.0", "id": id, "result": result})


class Endpoint:
    def __init__(self, backend: Backend, upstreams: Upstreams) -> None:
        self._backend = backend
        self._upstreams = upstreams
        self._long_steps = LongSteps()
        self._small_bytes = min(upstreams.limits.body_values, 100_000)
        self._relay = relay = Relay(backend, upstreams)
        self._sessions = Sessions(upstreams.limits, self._release)
        subscriptions = Subscriptions(relay, self._sessions, upstreams.limits.sessions)
        backend.watch(subscriptions.list_changed)
        upstreams.watch(subscriptions.list_changed)
        common: dict[str, Handler] = {
            **dict.fromkeys(LISTS, self._list),
            **dict.fromkeys(("resources/read", "prompts/get", "completion/complete"), relay.forward),
            "tools/call": self._call_tool,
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

    async def post(
        self, caller: Caller, namespace: str, headers: Headers, body: bytes, stream: ResponseStream
    ) -> Answer:
        message: JsonObject = {}
        modern = False
        try:
            message = parse(body) if len(body) <= self._small_bytes else await self._parse_large(body)
            check_shape(message)
            if "method" not in message or "id" not in message:
                self._accept(message, self._session(caller, namespace, headers))
                return Answer(202)
            modern = check_era(message, headers)
            opens = message["method"] == "initialize"
            session = None if modern or opens else self._session(caller, namespace, headers)
            if not (handler := (self._modern if modern else self._legacy).get(message["method"])):
                raise refusal(METHOD_NOT_FOUND, "method_not_found", "method not supported")
            request = ClientRequest(message, caller, namespace, headers, modern, session, stream)
            result = await self._run(handler, request)
        except RpcError as error:
            if modern:
                error.status = _MODERN_STATUS.get(error.error["code"], error.status)
            return failure(error, message.get("id"))
        if (size := request_hold.get().size) > VERY_LARGE_BYTES:
            # The encoder asks for half as much again as it needs.
            body = await large_messages.run(partial(_encoded, request.id, result), size * 3 // 2)
        else:
            body = _encoded(request.id, result)
        return Answer(200, body, request.session.id if opens and request.session else None)

    async def _parse_large(self, body: bytes) -> JsonObject:
        await self._long_steps.run(partial(check_size, body, self._upstreams.limits.body_values))
        return await self._long_steps.run(partial(parse, body), len(body))

    async def get(self, caller: Caller, namespace: str, headers: Headers, stream: ResponseStream) -> Answer:
        """A session's stream of messages that belong to no request. A new one replaces the last."""
        session = self._required_session(caller, namespace, headers)
        if not stream.can_stream:
            raise invalid("GET needs the header Accept: text/event-stream")
        if session.notification_stream:
            session.notification_stream.release()
        session.notification_stream = stream
        try:
            await stream.hold()
        finally:
            if session.notification_stream is stream:
                session.notification_stream = None
        return Answer(200)

    def delete(self, caller: Caller, namespace: str, headers: Headers) -> Answer:
        self._sessions.end(self._required_session(caller, namespace, headers))
        return Answer(200)

    async def metadata(self, namespace: str, path: str) -> Answer:
        upstreams = (each for each in list(self._upstreams) if each.forward.namespace == namespace)
        metadata = await resource_metadata(upstreams, path)
        return Answer(200, metadata) if metadata else Answer(404)

    async def _run(self, handler: Handler, request: ClientRequest) -> JsonObject | bytes:
        session = request.session
        if session:
            session.requests.append(request)
        else:  # With a session, a lost connection is not a cancellation.
            request.stream.on_disconnect = request.cancel
        try:
            return await handler(request)
        except asyncio.CancelledError:
            if request.cancelled and request.task and not request.task.uncancel():
                raise refusal(INTERNAL_ERROR, "cancelled", "the request was cancelled") from None
            raise
        finally:
            request.task = request.stream.on_disconnect = None
            if session:
                session.requests.remove(request)

    def _session(self, caller: Caller, namespace: str, headers: Headers) -> Session | None:
        id = headers.get("mcp-session-id")
        return None if id is None else self._sessions.find(id, caller.name, namespace)

    def _required_session(self, caller: Caller, namespace: str, headers: Headers) -> Session:
        if not (session := self._session(caller, namespace, headers)):
            raise refusal(
                METHOD_NOT_FOUND, "method_not_found", "without a session, only POST is served", status=405
            )
        return session

    def _accept(self, message: JsonObject, session: Session | None) -> None:
        """A notification or a response. Without a session it cannot be known whose request it is about."""
        if "method" not in message:
            if not (session and session.answer(message)):
                raise invalid("this gateway process is waiting for no response with that id")
        elif session and message["method"] == CANCELLED:
            session.cancel(members(message, "params").get("requestId"))
        elif session and message["method"] == _ROOTS_CHANGED:
            for upstream in self._upstreams:
                for own in upstream.sessions_of(session):
                    if "roots" in own.declared:
                        own.send_soon(notification(_ROOTS_CHANGED))

    def _release(self, session: Session) -> None:
        for upstream in self._upstreams:
            upstream.release(session)

    def _offer(self, request: ClientRequest) -> JsonObject:
        """Lists are the gateway's own. The rest is offered only if it can reach this client."""
        capabilities: JsonObject = {kind: {"listChanged": True} for kind in ("tools", "prompts", "resources")}
        instructions = []
        for forward in self._backend.forwards(request.namespace):
            with suppress(UpstreamError):
                upstream = self._upstreams.upstream(forward)
                offer = upstream.main.offer if upstream.main else {}
                offered = members(offer, "capabilities")
                if members(offered, "resources").get("subscribe"):
                    capabilities["resources"]["subscribe"] = True
                if "completions" in offered:
                    capabilities["completions"] = {}
                if "logging" in offered and upstream.carries_logs(request.session):
                    capabilities["logging"] = {}
                # Not the offer's: after a new handshake, that may say what no discovery has checked.
                if text := self._backend.discovered.instructions.get(forward.name):
                    instructions.append(text)
        return {"capabilities": capabilities} | (
            {"instructions": "\n\n".join(instructions)} if instructions else {}
        )

    async def _discover(self, request: ClientRequest) -> JsonObject:
        return {"supportedVersions": [MODERN]} | self._offer(request) | _UNCACHED

    async def _initialize(self, request: ClientRequest) -> JsonObject:
        version = request.params.get("protocolVersion")
        version = str(version) if version in LEGACY_VERSIONS else LATEST_LEGACY
        request.session = self._sessions.begin(
            request.caller.name, request.namespace, version, members(request.params, "capabilities")
        )
        return {"protocolVersion": version, "serverInfo": IDENTITY} | self._offer(request)

    async def _ping(self, request: ClientRequest) -> JsonObject:
        return {}

    async def _set_log_level(self, request: ClientRequest) -> JsonObject:
        if request.params.get("level") not in LOG_LEVELS:
            raise invalid_params(f'"level" must be one of {", ".join(LOG_LEVELS)}')
        await self._relay.judge(request, request.params)
        if request.session:
            request.session.log_level = request.params["level"]
        return {}

    async def _call_tool(self, request: ClientRequest) -> JsonObject:
        form = asked_form(request)
        try:
            return without_refusal(await self._relay.forward(request))
        except OwnError as error:
            form = form or declared_form(request, self._backend.settings)
            if form == "results" and is_for_the_model(error, request):
                return as_result(error, request)
            raise

    async def _list(self, request: ClientRequest) -> bytes:
        if request.params.get("cursor"):
            raise invalid_params("unknown cursor: the gateway gives each list whole")
        items = await self._relay.listing(request)
        name = LISTS[request.method][1].encode()
        return b'{"%b":%b%b}' % (name, items, _UNCACHED_MEMBERS if request.modern else b"")
