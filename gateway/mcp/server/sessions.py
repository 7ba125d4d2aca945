"""The requests of clients, and the sessions that hold them in the handshake era.

A session's id spells out what its handshake agreed. So a restarted gateway, or another replica, can
restore the session; that grants nothing which a new handshake would not. The id also names its
caller, so no other can use the session or restore it as their own.
"""

import asyncio
import base64
import hashlib
import re
import secrets
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple

from gateway.config.settings import Limits
from gateway.mcp.client.session import Origin
from gateway.mcp.protocol import (
    CANCELLED,
    INTERNAL_ERROR,
    INVALID_REQUEST,
    LEGACY_VERSIONS,
    LOG_LEVELS,
    LOGGED,
    META_CAPABILITIES,
    META_LOG_LEVEL,
    METHOD_NOT_FOUND,
    PROGRESS,
    QUESTIONS,
    Headers,
    JsonObject,
    RpcError,
    is_id,
    notification,
    refusal,
    result_of,
)
from gateway.mcp.server.outputs import Outputs
from gateway.mcp.server.response_stream import ResponseStream
from gateway.mcp.server.unprompted import Unprompted
from gateway.mcp.sharing import to_give_up
from gateway.model import jsontext
from gateway.model.caller import Caller
from gateway.model.jsonvalue import members

_SESSION_ID = re.compile(r"[0-9a-f]{32}\.([0-9-]{10})\.([A-Za-z0-9_=-]{1,400})(\.[0-9a-f]{32}|)")
_FEATURES = {"sampling": ("context", "tools"), "elicitation": ("form", "url"), "roots": ("listChanged",)}


def _relayable(declared: JsonObject) -> JsonObject:
    """The client capabilities whose requests the gateway can carry."""
    return {
        name: {
            feature: declared[name][feature] is True if name == "roots" else {}
            for feature in _FEATURES[name]
            if feature in declared[name]
        }
        for name in QUESTIONS.values()
        if isinstance(declared.get(name), dict)
    }


def _mark(caller: str) -> str:
    """How the ids of a caller's sessions end."""
    return caller and f".{hashlib.sha256(caller.encode()).hexdigest()[:32]}"


def _is_logged(message: JsonObject, level: str | None) -> bool:
    """Whether a log message is at least as severe as the client asked for."""
    return (
        level is not None and members(message, "params").get("level") in LOG_LEVELS[LOG_LEVELS.index(level) :]
    )


class Session:
    def __init__(self, id: str, caller: str, namespace: str, version: str, capabilities: JsonObject) -> None:
        self.id = id
        self.caller = caller
        self.namespace = namespace
        self.version = version
        self.capabilities = capabilities
        self.log_level: str | None = None
        self.notification_stream: ResponseStream | None = None
        """The stream that the client opened with GET."""
        self.requests: list[ClientRequest] = []
        self.subscriptions: dict[str, Callable[[], object]] = {}
        self.unprompted: dict[str, Unprompted] = {}
        """By forward. The relay adds each before the session reaches that server."""
        self.last_used = time.monotonic()
        self._questions: dict[str, asyncio.Future[JsonObject]] = {}

    @property
    def busy(self) -> bool:
        return bool(self.notification_stream or self.requests)

    def announce(self, message: JsonObject) -> None:
        if self.notification_stream:
            self.notification_stream.push(message)

    def hearing(self, forward: str) -> "_Hearing":
        return _Hearing(self, self.unprompted[forward])

    def push(self, message: JsonObject) -> None:
        if stream := self._open_stream():
            stream.push(message)

    async def ask(self, method: str, params: JsonObject, via: ResponseStream | None = None) -> JsonObject:
        if not (stream := via if via and via.can_stream else self._open_stream()):
            raise RpcError(INTERNAL_ERROR, "the client has no stream open to be asked on")
        id = f"gateway-{secrets.token_hex(8)}"
        answer = self._questions[id] = asyncio.get_running_loop().create_future()
        stream.push({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
        try:
            return result_of(await answer)
        except asyncio.CancelledError:
            stream.push(notification(CANCELLED, {"requestId": id}))
            raise
        finally:
            del self._questions[id]

    def answer(self, response: JsonObject) -> bool:
        """False if this session was asked no such question."""
        answer = self._questions.get(response["id"]) if is_id(response.get("id")) else None
        if answer and not answer.done():
            answer.set_result(response)
        return answer is not None

    def cancel(self, request_id: object) -> None:
        for request in self.requests:
            if request.id == request_id:
                request.cancel()

    def end(self) -> None:
        for request in self.requests:
            request.cancel()
        while self.subscriptions:
            self.subscriptions.popitem()[1]()
        for unprompted in self.unprompted.values():
            unprompted.outputs.drop_waiting()
        if self.notification_stream:
            self.notification_stream.release()

    def _open_stream(self) -> ResponseStream | None:
        streams = [*(request.stream for request in reversed(self.requests)), self.notification_stream]
        return next((stream for stream in streams if stream and stream.can_stream), None)


class _Hearing(NamedTuple):
    """Implements `Downstream`."""

    session: Session
    unprompted: Unprompted

    def notify(self, message: JsonObject) -> None:
        if message["method"] != LOGGED or _is_logged(message, self.session.log_level or "debug"):
            self.unprompted.notify(message, self.session.push)

    async def ask(self, method: str, params: JsonObject) -> JsonObject:
        return await self.session.ask(method, await self.unprompted.release("question", params))


class ClientRequest(Origin):
    """One request of a client, from its arrival to its answer."""

    def __init__(
        self,
        message: JsonObject,
        caller: Caller,
        namespace: str,
        headers: Headers,
        modern: bool,
        session: Session | None,
        stream: ResponseStream,
    ) -> None:
        self.message = message
        self.id: str | int = message["id"]
        self.method: str = message["method"]
        self.params: JsonObject = message.get("params") or {}
        self.meta: JsonObject = self.params.get("_meta") or {}
        self.caller = caller
        self.namespace = namespace
        self.headers = headers
        self.modern = modern
        self.session = session
        self.stream = stream
        stream.request = self
        self.outputs: Outputs | None = None
        """Set if what the server sends back is to be judged."""
        self.cancelled = False
        self.task: asyncio.Task[Any] | None = None
        """Set while it may be interrupted. Judging never is, so every request is audited."""

    @property
    def capabilities(self) -> JsonObject:
        if self.modern:
            declared = self.meta[META_CAPABILITIES]
            return _relayable(declared) if declared else {}
        return self.session.capabilities if self.session else {}

    @property
    def log_level(self) -> str | None:
        if self.modern:
            return self.meta.get(META_LOG_LEVEL)
        return (self.session.log_level or "debug") if self.session else None

    @property
    def may_have_run(self) -> bool:
        """A `requestState` tells of an earlier round, which the server has had."""
        return self.was_sent or "requestState" in self.params

    def cancel(self) -> None:
        if self.task and not self.cancelled:
            self.task.cancel()
        self.cancelled = True

    def notify(self, message: JsonObject) -> None:
        if message["method"] == PROGRESS:
            if (token := self.meta.get("progressToken")) is None:
                return
            message = message | {"params": members(message, "params") | {"progressToken": token}}
        elif message["method"] == LOGGED and not _is_logged(message, self.log_level):
            return
        if not self.outputs:
            self.stream.push(message)
        elif self.stream.can_stream:
            self.outputs.notify(message, self.stream.push)

    async def ask(self, method: str, params: JsonObject) -> JsonObject:
        if self.outputs:
            params = await self.outputs.release("question", params)
        return await self.ask_unjudged(method, params)

    async def ask_unjudged(self, method: str, params: JsonObject) -> JsonObject:
        """For the gateway's own question, and for one that was judged as part of a result."""
        if not self.session:
            raise RpcError(METHOD_NOT_FOUND, "a client without a session cannot be asked")
        return await self.session.ask(method, params, self.stream)


class Sessions:
    def __init__(self, limits: Limits, on_end: Callable[[Session], None]) -> None:
        self._limits = limits
        self._on_end = on_end
        self._live: OrderedDict[str, Session] = OrderedDict()
        """The least recently used comes first."""
        self._ended: OrderedDict[str, None] = OrderedDict()
        self._sweeper: asyncio.TimerHandle | None = None

    def of(self, namespace: str) -> list[Session]:
        return [session for session in self._live.values() if session.namespace == namespace]

    def begin(self, caller: str, namespace: str, version: str, declared: JsonObject) -> Session:
        capabilities = _relayable(declared)
        terms = base64.urlsafe_b64encode(jsontext.encode(capabilities)).decode()
        id = f"{secrets.token_hex(16)}.{version}.{terms}{_mark(caller)}"
        return self._admit(Session(id, caller, namespace, version, capabilities))

    def find(self, id: str, caller: str, namespace: str) -> Session:
        session = self._live.get(id) or self._restore(id, caller, namespace)
        if not session or session.caller != caller or session.namespace != namespace:
            raise refusal(
                INVALID_REQUEST, "session_not_found", "session not found; initialize again", status=404
            )
        session.last_used = time.monotonic()
        self._live.move_to_end(id)
        return session

    def end(self, session: Session) -> None:
        """From now on its id gets 404, which tells its client to begin again."""
        if session.id not in self._live:
            return
        self._ended[session.id] = None
        if len(self._ended) > self._limits.sessions:
            self._ended.popitem(last=False)
        self._evict(session)

    def _restore(self, id: str, caller: str, namespace: str) -> Session | None:
        if id in self._ended or not (match := _SESSION_ID.fullmatch(id)) or match[1] not in LEGACY_VERSIONS:
            return None
        if match[3] != _mark(caller):
            return None
        try:
            declared = jsontext.loads(base64.urlsafe_b64decode(match[2]))
        except ValueError:
            return None
        return (
            self._admit(Session(id, caller, namespace, match[1], _relayable(declared)))
            if isinstance(declared, dict)
            else None
        )

    def _admit(self, session: Session) -> Session:
        if len(self._live) >= (limit := self._limits.sessions):
            if not (old := to_give_up(self._live.values(), session.caller, lambda held: not held.busy)):
                raise refusal(
                    INTERNAL_ERROR, "too_many_sessions", f"all {limit} sessions are in use", status=503
                )
            self._evict(old)
        self._live[session.id] = session
        if not self._sweeper:
            self._sweep()
        return session

    def _evict(self, session: Session) -> None:
        """Free what a session holds. Unless it has ended, it is restored if its client comes back."""
        del self._live[session.id]
        session.end()
        self._on_end(session)

    def _sweep(self) -> None:
        seconds = self._limits.session_idle_seconds
        stale = time.monotonic() - seconds
        for session in [held for held in self._live.values() if held.last_used < stale and not held.busy]:
            self._evict(session)
        self._sweeper = (
            asyncio.get_running_loop().call_later(seconds / 4, self._sweep) if self._live else None
        )
