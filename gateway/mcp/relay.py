"""Judging a request, and passing on one that may proceed."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import lru_cache

from gateway.mcp import questions
from gateway.mcp.directory import Directory, declares_conversation
from gateway.mcp.exchange import Exchange
from gateway.mcp.forward import Unreachable, UpstreamError
from gateway.mcp.gate import Envelope, Gate
from gateway.mcp.headers import NAMED_BY, check_mirrored, forwardable, mirrored
from gateway.mcp.inbound import invalid_params
from gateway.mcp.legacy_link import LegacyLink
from gateway.mcp.link import Caller
from gateway.mcp.peer import Peer
from gateway.mcp.protocol import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    META_CAPABILITIES,
    META_LOG_LEVEL,
    META_VERSION,
    MODERN,
    Headers,
    Message,
    RpcError,
    member,
    refusal,
    result_of,
)
from gateway.mcp.upstreams import Upstreams
from gateway.model.catalog import Entry
from gateway.model.decision import Decision
from gateway.model.reasons import MALFORMED
from gateway.model.request import CONVERSATION_ARGUMENT, TARGET_TYPES, Request

MODERN_MALFORMED = -31002
"""MCP 2026-07-28 retires -32002, which earlier versions used for a missing resource."""
HEADERS_LABEL = "wanaku.forward_headers"

_ACTIVITIES = {
    "tools/call": "tool call",
    "resources/read": "resource read",
    "prompts/get": "prompt get",
    "completion/complete": "completion",
}
_ROUND = ("inputResponses", "requestState")
_MEMBERS = {
    "tools/call": ("name", "arguments", *_ROUND),
    "prompts/get": ("name", "arguments", *_ROUND),
    "resources/read": ("uri", *_ROUND),
    "completion/complete": ("ref", "argument", "context"),
}
"""Nothing else goes on, as no judge has looked at it."""


class Relay:
    def __init__(self, gate: Gate, upstreams: Upstreams, allowed_headers: list[str]) -> None:
        self._gate = gate
        self._upstreams = upstreams
        self._allowed_headers = ",".join(allowed_headers)
        self._seconds = upstreams.limits.silence_seconds
        self._parked = questions.ParkedCalls(upstreams.limits)
        self._directory = Directory(gate.catalog)

    @property
    def directory(self) -> Directory:
        if (catalog := self._gate.catalog) is not self._directory.catalog:
            self._directory = Directory(catalog)
        return self._directory

    async def judge(self, exchange: Exchange, params: Message) -> Decision:
        """Returns only if the request may proceed."""
        message = exchange.message if params is exchange.params else exchange.message | {"params": params}
        envelope = Envelope(exchange.id, message, exchange.headers.get("x-request-id"))
        exchange.task = None
        decision = (
            await self._gate.judge(Request(exchange.method, params, exchange.namespace), envelope)
        ).decision
        if (code := decision.code) is not None:
            code = MODERN_MALFORMED if code == MALFORMED and exchange.modern else code
            raise refusal(code, str(decision.reason_code), decision.message or "")
        if exchange.cancelled:
            raise refusal(INTERNAL_ERROR, "cancelled", "the request was cancelled")
        exchange.task = asyncio.current_task()
        return decision

    async def forward(self, exchange: Exchange) -> Message:
        params = exchange.params
        if (
            exchange.modern
            and exchange.method == "tools/call"
            and isinstance(name := params.get("name"), str)
        ):
            check_mirrored(
                exchange.headers,
                self.directory.mirrors(exchange.namespace, name),
                member(params, "arguments"),
            )
        for _ in range(questions.MAX_ROUNDS):
            await self.judge(exchange, params)
            entry = self._target(exchange, params)
            try:
                response = await self._send(exchange, params, entry)
            except UpstreamError as error:
                raise self._failure(error, entry, _ACTIVITIES[exchange.method]) from None
            result = _result(response, exchange)
            if exchange.modern or result.get("resultType") != "input_required":
                return _for_era(result, exchange)
            try:
                async with asyncio.timeout(self._upstreams.limits.answer_seconds):
                    params = await questions.next_round(exchange, result)
            except TimeoutError:
                raise refusal(
                    INTERNAL_ERROR, "client_timeout", "the server's question went unanswered"
                ) from None
        raise refusal(
            INTERNAL_ERROR, "too_many_rounds", f"the server asked for input {questions.MAX_ROUNDS} times"
        )

    async def subscribe(
        self, exchange: Exchange, entries: dict[str, Entry], receiver: Callable[[Message], None]
    ) -> Callable[[], object] | None:
        """For URIs that share a forward. None if it offers no subscriptions."""
        entry = next(iter(entries.values()))
        try:
            peer, headers = self._peer(entry), self._headers(exchange, entry)
            link = await peer.link_for(exchange.session, exchange.capabilities, headers)
            await link.connect()
            if not member(link.capabilities, "resources").get("subscribe"):
                return None
            return await link.subscribe(list(entries), receiver, headers)
        except UpstreamError as error:
            raise self._failure(error, entry, "subscription") from None

    def _target(self, exchange: Exchange, params: Message) -> Entry:
        if exchange.method in NAMED_BY:
            kind, holder, key = TARGET_TYPES[exchange.method], params, NAMED_BY[exchange.method]
        else:
            holder = member(params, "ref")
            kind, key = ("prompt", "name") if holder.get("type") == "ref/prompt" else ("resource", "uri")
        if not isinstance(holder.get(key), str):
            raise invalid_params(f'"{key}" must be a string')
        if not isinstance(params.get("arguments"), dict | None):
            raise invalid_params('"arguments" must be an object')
        return self.directory.find(kind, exchange.namespace, holder[key])

    def _peer(self, entry: Entry) -> Peer:
        if not (forward := self._gate.forward(entry.forward or "")):
            raise _Unavailable(f"forward {entry.forward} is unavailable")
        return self._upstreams.peer(forward)

    def _headers(self, exchange: Exchange, entry: Entry) -> Headers:
        names = _allow_list(self._allowed_headers, entry.labels.get(HEADERS_LABEL, ""))
        return {name: exchange.headers[name] for name in names if name in exchange.headers} if names else {}

    async def _send(self, exchange: Exchange, judged: Message, entry: Entry) -> Message:
        peer, headers, capabilities = self._peer(entry), self._headers(exchange, entry), exchange.capabilities
        link = await peer.link_for(exchange.session, capabilities, headers)
        params = {key: judged[key] for key in _MEMBERS[exchange.method] if judged.get(key) is not None}
        if CONVERSATION_ARGUMENT in params.get("arguments", ()) and not declares_conversation(
            entry.definition
        ):
            params["arguments"] = {k: v for k, v in params["arguments"].items() if k != CONVERSATION_ARGUMENT}
        if isinstance(link, LegacyLink):
            return await self._send_legacy(exchange, link, params, headers)
        params["_meta"] = meta = {
            **exchange.meta,
            META_VERSION: MODERN,
            META_CAPABILITIES: peer.declarable(capabilities),
        }
        if level := exchange.log_level:
            meta[META_LOG_LEVEL] = level
        if entry.kind == "tool" and (mirrors := self.directory.mirrors(entry.namespace, entry.name)):
            headers |= mirrored(mirrors, params.get("arguments", {}))
        return await link.request(exchange.method, params, exchange, headers, self._seconds)

    async def _send_legacy(
        self, exchange: Exchange, link: LegacyLink, params: Message, headers: Headers
    ) -> Message:
        if "requestState" in params:
            return await self._parked.resume(exchange)
        params.pop("inputResponses", None)
        if exchange.meta:
            params["_meta"] = exchange.meta
        if exchange.session and exchange.session.log_level:
            await link.set_log_level(exchange.session.log_level)

        def call(caller: Caller) -> Awaitable[Message]:
            return link.request(exchange.method, params, caller, headers, self._seconds)

        if exchange.modern and link.declared and exchange.method in NAMED_BY:
            return await self._parked.start(exchange, call)
        return await call(exchange)

    def _failure(self, error: UpstreamError, entry: Entry, activity: str) -> RpcError:
        if isinstance(error, Unreachable) and entry.forward:
            self._gate.report_unreachable(entry.forward)
        return refusal(INTERNAL_ERROR, error.reason_code, f"forwarded {activity} failed: {error}")


class _Unavailable(UpstreamError):
    """Known to be down already, so it was not contacted."""

    reason_code = Unreachable.reason_code


@lru_cache(maxsize=256)
def _allow_list(*lists: str) -> tuple[str, ...]:
    return forwardable(",".join(lists).split(","))


def _result(response: Message, exchange: Exchange) -> Message:
    try:
        return result_of(response)
    except RpcError as error:
        if exchange.modern and error.error["code"] == MALFORMED:
            error.error["code"] = INVALID_PARAMS if exchange.method == "resources/read" else MODERN_MALFORMED
        raise


def _for_era(result: Message, exchange: Exchange) -> Message:
    """Add or remove only what the client's era demands."""
    if exchange.modern:
        if result.setdefault("resultType", "complete") == "complete" and exchange.method == "resources/read":
            return {"ttlMs": 0, "cacheScope": "private"} | result
    elif result.pop("resultType", None):
        result.pop("ttlMs", None)
        result.pop("cacheScope", None)
        if not isinstance(result.get("structuredContent", {}), dict):
            del result["structuredContent"]
    return result
