"""Judging a request, and passing on one that may proceed."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import lru_cache

from gateway.mcp.client.legacy import LegacySession
from gateway.mcp.client.session import Downstream
from gateway.mcp.client.upstream import Upstream
from gateway.mcp.client.upstreams import Upstreams
from gateway.mcp.forward import NotAuthorized, Unreachable, UpstreamError
from gateway.mcp.headers import NAMED_BY, check_mirrored, identity_in, mirrored
from gateway.mcp.protocol import (
    ANSWER_SECONDS,
    INTERNAL_ERROR,
    INVALID_PARAMS,
    META_CAPABILITIES,
    META_LOG_LEVEL,
    META_VERSION,
    MODERN,
    RESOURCE_UPDATED,
    Headers,
    JsonObject,
    RpcError,
    notification,
    refusal,
    result_of,
)
from gateway.mcp.protocol import MODERN_MALFORMED as MODERN_MALFORMED
from gateway.mcp.server.asking_user import InputRequired, Reply, is_answered, is_our_state, take_reply
from gateway.mcp.server.backend import Backend, Envelope, Judged
from gateway.mcp.server.directory import Directory, declares_conversation
from gateway.mcp.server.inbound import invalid, invalid_params
from gateway.mcp.server.outputs import Outputs, refusal_of
from gateway.mcp.server.questions import MAX_ROUNDS, ParkedCalls, next_round
from gateway.mcp.server.renewal import Held, keep_up
from gateway.mcp.server.sessions import ClientRequest
from gateway.mcp.server.unprompted import Unprompted
from gateway.mcp.server.upstream_login import refused_by
from gateway.model import jsontext
from gateway.model.catalog import Entry
from gateway.model.conversation import CONVERSATION_HEADER, CONVERSATION_ID, CONVERSATION_ID_RULE
from gateway.model.decision import Outcome
from gateway.model.jsonvalue import members
from gateway.model.reasons import MALFORMED
from gateway.model.request import CONVERSATION_ARGUMENT, TARGET_TYPES, Request

_KEPT_DIRECTORIES = 256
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
    def __init__(self, backend: Backend, upstreams: Upstreams) -> None:
        self._backend = backend
        self._upstreams = upstreams
        self._seconds = upstreams.limits.forward_timeout_ms / 1000
        self._parked = ParkedCalls(upstreams.limits.sessions)
        self._directory_of = lru_cache(_KEPT_DIRECTORIES)(Directory)
        self._discovered = backend.discovered

    @property
    def directory(self) -> Directory:
        """Without any client's copies."""
        if (catalog := self._backend.discovered) is not self._discovered:
            self._directory_of.cache_clear()
            self._discovered = catalog
        return self._directory_of(catalog)

    async def judge(self, request: ClientRequest, params: JsonObject, reply: Reply | None = None) -> Judged:
        """Returns only if the request may proceed. Raises InputRequired to ask a modern client's user."""
        judged = await self._decide(request, params)
        if judged.evaluation.decision.outcome is Outcome.ASK and await is_answered(request, judged, reply):
            judged = await self._decide(request, params)
        if not judged.evaluation.decision.proceeds:
            raise refusal_of(judged.evaluation, request.modern)
        return judged

    async def _decide(self, request: ClientRequest, params: JsonObject) -> Judged:
        envelope = _envelope(request, params)
        request.task = None
        judged = await self._backend.judge(
            Request(request.method, params, request.namespace, caller=request.caller), envelope
        )
        if request.cancelled:
            raise refusal(INTERNAL_ERROR, "cancelled", "the request was cancelled")
        request.task = asyncio.current_task()
        return judged

    async def listing(self, request: ClientRequest) -> bytes:
        """The JSON array that answers a list request."""
        judged = await self.judge(request, request.params)
        decision, directory = judged.evaluation.decision, self._directory_of(judged.catalog)
        return directory.listing(
            request.method, request.namespace, modern=request.modern, only=decision.tools
        )

    async def forward(self, request: ClientRequest) -> JsonObject:
        try:
            return await self._rounds(request)
        except InputRequired as asking:
            return asking.result
        finally:
            if request.outputs:
                request.outputs.drop_waiting()

    async def _rounds(self, request: ClientRequest) -> JsonObject:
        reply = take_reply(request) if request.method in TARGET_TYPES else None
        params = request.params
        _check_headers(request, self.directory)
        for _ in range(MAX_ROUNDS):
            judged = await self.judge(request, params, reply)
            request.outputs = _outputs(judged, request) if judged.judges_outputs else None
            directory = self._directory_of(judged.catalog)
            try:
                if (entry := _target(request, params, directory)).copied_from:
                    _check_headers(request, directory)
                try:
                    response = await self._send(request, params, entry, directory)
                except UpstreamError as error:
                    raise self._failure(error, request, entry, _ACTIVITIES[request.method]) from None
                result = await self._released(response, request, entry)
            except RpcError as error:
                judged.note_error(str(error.error.get("message")))
                raise
            await judged.note_links(entry.forward or "", result)
            if wants_input := result.get("resultType") == "input_required":
                await judged.expect_round(result.get("requestState"))
            if request.cancelled:  # While its result was being judged.
                raise refusal(INTERNAL_ERROR, "cancelled", "the request was cancelled")
            if request.modern or not wants_input:
                return _for_era(result, request)
            try:
                async with asyncio.timeout(ANSWER_SECONDS):
                    params = await next_round(request, result)
            except TimeoutError:
                raise refusal(
                    INTERNAL_ERROR, "client_timeout", "the server's question went unanswered"
                ) from None
        raise refusal(INTERNAL_ERROR, "too_many_rounds", f"the server asked for input {MAX_ROUNDS} times")

    async def _released(self, response: JsonObject, request: ClientRequest, entry: Entry) -> JsonObject:
        """The result as the client may have it. Raises the server's error, or the refusal of either."""
        outputs, state = request.outputs, members(response, "result").get("requestState")
        if is_our_state(state):  # The user's answer to the server would count as an approval.
            raise refusal(INTERNAL_ERROR, "invalid_response", "the server's requestState is a reserved one")
        unprompted = request.session and request.session.unprompted.get(entry.forward or "")
        if (
            unprompted and unprompted.outputs.is_busy
        ):  # On stdio, the call's own log messages are among these.
            await unprompted.outputs.catch_up()
        if not outputs:
            return _result(response, request)
        task, request.task = request.task, None
        try:
            try:
                result = _result(response, request)
            except RpcError as error:
                error.error = await outputs.release("error", error.error)
                raise
            return await outputs.release("result", result)
        except RpcError:
            self._parked.give_up(state)
            raise
        finally:
            request.task = task

    def _unprompted(self, request: ClientRequest, entry: Entry) -> Unprompted:
        session, forward = request.session, entry.forward or ""
        known = session.unprompted if session else {}
        if not (unprompted := known.get(forward)):
            unprompted = Unprompted(
                self._backend, request.namespace, forward, session.id if session else None
            )
            known[forward] = unprompted
        unprompted.caller = request.caller
        unprompted.conversation_id = request.headers.get(CONVERSATION_HEADER) or None
        return unprompted

    async def subscribe(
        self, request: ClientRequest, entries: dict[str, Entry], receiver: Callable[[JsonObject], None]
    ) -> Callable[[], object] | None:
        """For URIs that share a forward. None if it offers no subscriptions."""
        first = next(iter(entries.values()))
        unprompted = self._unprompted(request, first)

        def tell(message: JsonObject) -> None:
            # An update may name a resource below the one that was judged, and the rules may have changed.
            if self._backend.may_tell(
                request.caller, request.namespace, members(message, "params").get("uri")
            ):
                unprompted.notify(message, receiver)

        async def again() -> Held | None:
            found = self.directory.find("resource", request.namespace, next(iter(entries)))
            return await self._subscribe(request, found, list(entries), tell)

        def renewed() -> None:
            for uri in entries:  # Any of them may have changed in between.
                tell(notification(RESOURCE_UPDATED, {"uri": uri}))

        try:
            held = await self._subscribe(request, first, list(entries), tell)
        except RpcError as error:
            error.error = await unprompted.release("error", error.error)
            raise
        return keep_up(held, again, renewed) if held else None

    async def _subscribe(
        self, request: ClientRequest, entry: Entry, uris: list[str], receiver: Callable[[JsonObject], None]
    ) -> Held | None:
        try:
            upstream = self._upstream(entry)
            headers = _passed_on(request, upstream)
            self._unprompted(request, entry)
            session = await upstream.session_for(
                request.session, request.capabilities, headers, request.caller.name
            )
            await session.connect()
            if not members(session.capabilities, "resources").get("subscribe"):
                return None
            return Held(await session.subscribe(uris, receiver, headers), session.closed)
        except UpstreamError as error:
            raise self._failure(error, request, entry, "subscription") from None

    def _upstream(self, entry: Entry) -> Upstream:
        if not (forward := self._backend.forward(entry.forward or "")):
            raise _Unavailable(f"forward {entry.forward} is unavailable")
        return self._upstreams.upstream(forward)

    async def _send(
        self, request: ClientRequest, judged: JsonObject, entry: Entry, directory: Directory
    ) -> JsonObject:
        upstream, capabilities = self._upstream(entry), request.capabilities
        headers = _passed_on(request, upstream)
        if request.session:
            self._unprompted(request, entry)
        session = await upstream.session_for(request.session, capabilities, headers, request.caller.name)
        params = {key: judged[key] for key in _MEMBERS[request.method] if judged.get(key) is not None}
        params = entry.addressed(params)
        if CONVERSATION_ARGUMENT in params.get("arguments", ()) and not declares_conversation(
            entry.definition
        ):
            params["arguments"] = {k: v for k, v in params["arguments"].items() if k != CONVERSATION_ARGUMENT}
        if isinstance(session, LegacySession):
            return await self._send_legacy(request, session, params, headers)
        params["_meta"] = meta = {
            **request.meta,
            META_VERSION: MODERN,
            META_CAPABILITIES: upstream.capabilities_to_declare(capabilities),
        }
        if level := request.log_level:
            meta[META_LOG_LEVEL] = level
        if entry.kind == "tool" and (mirrors := directory.mirrors(entry.namespace, entry.name)):
            headers |= mirrored(mirrors, params.get("arguments", {}))
        return await session.request(request.method, params, request, headers, self._seconds)

    async def _send_legacy(
        self, request: ClientRequest, session: LegacySession, params: JsonObject, headers: Headers
    ) -> JsonObject:
        if "requestState" in params:
            return await self._parked.resume(request, identity_in(headers))
        params.pop("inputResponses", None)
        if request.meta:
            params["_meta"] = request.meta
        if request.session and request.session.log_level:
            await session.set_log_level(request.session.log_level)

        def call(downstream: Downstream) -> Awaitable[JsonObject]:
            return session.request(request.method, params, downstream, headers, self._seconds)

        if request.modern and session.declared and request.method in NAMED_BY:
            return await self._parked.start(request, identity_in(headers), call)
        return await call(request)

    def _failure(self, error: UpstreamError, request: ClientRequest, entry: Entry, activity: str) -> RpcError:
        if isinstance(error, Unreachable) and entry.forward:
            self._backend.report_unreachable(entry.forward)
        message = f"forwarded {activity} failed: {error}"
        if isinstance(error, NotAuthorized) and (forward := self._backend.forward(entry.forward or "")):
            return refused_by(self._upstreams.upstream(forward), error, request, message)
        return refusal(INTERNAL_ERROR, error.reason_code, message)


class _Unavailable(UpstreamError):
    """Known to be down already, so it was not contacted."""

    reason_code = Unreachable.reason_code


def _outputs(judged: Judged, request: ClientRequest) -> Outputs:
    return Outputs(judged.judge_output, lambda: judged.evaluation.trace.mode == "enforce", request.modern)


def _envelope(request: ClientRequest, params: JsonObject) -> Envelope:
    headers = request.headers
    parent = request.meta.get("traceparent") or headers.get("traceparent")
    if (conversation := headers.get(CONVERSATION_HEADER)) and not CONVERSATION_ID.fullmatch(conversation):
        raise invalid(CONVERSATION_ID_RULE)
    return Envelope(
        request.message if params is request.params else request.message | {"params": params},
        headers.get("x-request-id"),
        parent if isinstance(parent, str) else None,
        conversation or None,
        request.session.id if request.session else None,
    )


def _check_headers(request: ClientRequest, directory: Directory) -> None:
    params = request.params
    if request.modern and request.method == "tools/call" and isinstance(name := params.get("name"), str):
        check_mirrored(
            request.headers, directory.mirrors(request.namespace, name), members(params, "arguments")
        )


def _target(request: ClientRequest, params: JsonObject, directory: Directory) -> Entry:
    if request.method in NAMED_BY:
        kind, holder, key = TARGET_TYPES[request.method], params, NAMED_BY[request.method]
    else:
        holder = members(params, "ref")
        kind, key = ("prompt", "name") if holder.get("type") == "ref/prompt" else ("resource", "uri")
    if not isinstance(holder.get(key), str):
        raise invalid_params(f'"{key}" must be a string')
    if not isinstance(params.get("arguments"), dict | None):
        raise invalid_params('"arguments" must be an object')
    return directory.find(kind, request.namespace, holder[key])


def _passed_on(request: ClientRequest, upstream: Upstream) -> Headers:
    names = upstream.client_headers
    return {name: request.headers[name] for name in names if name in request.headers} if names else {}


def _result(response: JsonObject, request: ClientRequest) -> JsonObject:
    try:
        return result_of(response)
    except RpcError as error:
        if request.modern and error.error["code"] == MALFORMED:
            error.error["code"] = INVALID_PARAMS if request.method == "resources/read" else MODERN_MALFORMED
        raise


def _for_era(result: JsonObject, request: ClientRequest) -> JsonObject:
    """Add or remove only what the client's era demands."""
    if request.modern:
        if result.setdefault("resultType", "complete") == "complete" and request.method == "resources/read":
            return {"ttlMs": 0, "cacheScope": "private"} | result
    elif result.pop("resultType", None):
        result.pop("ttlMs", None)
        result.pop("cacheScope", None)
        if not isinstance(result.get("structuredContent", {}), dict):
            text = jsontext.dumps(result.pop("structuredContent"))
            result["content"] = result.get("content") or [{"type": "text", "text": text}]
    return result
