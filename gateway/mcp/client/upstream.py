"""One forward's sessions, and which of them serves which client.

The main session discovers, and serves every client that needs nothing more. A client with a session gets
an upstream session of its own wherever sharing one could mix up two clients' messages. No session serves
two identities, and the fixed credentials that clients replace with their own are one. Two callers share
only a server of the stateless era, which has no sessions to remember them by.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from gateway.config.settings import Limits
from gateway.http_client import HttpClient
from gateway.mcp.client.discovery import Lister
from gateway.mcp.client.http_answers import in_body, read_all
from gateway.mcp.client.http_transport import HttpTransport
from gateway.mcp.client.legacy import LegacySession
from gateway.mcp.client.modern import CallsOnlySession, ModernSession
from gateway.mcp.client.session import SessionOwner, UpstreamOptions, UpstreamSession, shared_result
from gateway.mcp.client.sse_transport import SseTransport
from gateway.mcp.client.stdio_transport import OnExit, StdioTransport
from gateway.mcp.client.transport import Transport
from gateway.mcp.forward import Discovery, Forward, NotAuthorized, Refused, Unreachable, UpstreamError
from gateway.mcp.headers import identity_in
from gateway.mcp.protocol import Headers, JsonObject
from gateway.mcp.sharing import to_give_up
from gateway.model import jsontext
from gateway.model.catalog import Kind
from gateway.network import proxy_for

PROBE_SECONDS = 5.0
"""Some older servers never answer a method that they do not know."""


class _Key(NamedTuple):
    caller: str
    owner: SessionOwner | None
    """None if the session is shared."""
    terms: bytes
    """The identity that it serves, and for a shared one the capabilities."""


class Upstream:
    def __init__(
        self,
        forward: Forward,
        client_headers: frozenset[str],
        limits: Limits,
        changed: Callable[[str], None],
        on_exit: OnExit | None,
    ) -> None:
        self.forward = forward
        self.client_headers = frozenset() if forward.command else client_headers
        """The names of those that are passed on."""
        self.main: UpstreamSession | None = None
        self.announced: set[Kind] = set()
        """The lists that the server has called changed since they were last discovered."""
        self._changed = changed
        self._on_exit = on_exit
        self._lister = Lister()
        self._limits = limits
        self._max_bytes = limits.response_bytes
        self._http_clients: list[HttpClient] = []
        self._discovery = self._options = self._options_for(forward)
        self._calls_only: ModernSession | None = None
        for_calls = forward.without(self.client_headers)
        self.sends_fixed_headers = (
            bool(for_calls.headers) or for_calls.without({"authorization"}) != for_calls
        )
        if for_calls != forward:
            self._options = self._options_for(for_calls)
            self._calls_only = CallsOnlySession(self._options)
        self._sessions: dict[_Key, LegacySession] = {}
        self._keys: dict[SessionOwner | None, set[_Key]] = {}
        self._has_sessions = True
        self._is_modern: bool | None = None
        self._uses_sse = False
        self._closed = False
        self._negotiation: asyncio.Task[UpstreamSession] | None = None
        self._closing: set[asyncio.Task[Any]] = set()

    async def discover(self) -> Discovery:
        self._has_sessions = True
        if session := self.main:
            try:
                if isinstance(session, ModernSession):
                    await session.probe()
                return await self._list(session)
            except Refused:  # A server of the other era may have taken its place.
                self._retire(session)
                self.main = None
        return await self._list(await self._main_session())

    async def _list(self, session: UpstreamSession) -> Discovery:
        if isinstance(session, ModernSession):
            await session.follow_lists()
        return await self._lister.list_everything(self.forward, session)

    def carries_logs(self, owner: SessionOwner | None) -> bool:
        """On stdio nothing ties a log message to a request, so only a process of one's own can send any."""
        if self._uses_sse:  # Likewise, but each client's session has a stream of its own.
            return owner is not None
        return not self._options.is_stdio or (
            owner is not None and bool(self.capabilities_to_declare(owner.capabilities))
        )

    async def session_for(
        self, owner: SessionOwner | None, capabilities: JsonObject, headers: Headers, caller: str
    ) -> UpstreamSession:
        main = self.main or await self._main_session()
        identity = identity_in(headers) if headers else headers
        if owner and self._has_sessions and self.carries_logs(owner):
            key = _Key(owner.caller, owner, jsontext.canonical(identity) if identity else b"")
            session = self._sessions.get(key) or self._add(
                key,
                LegacySession(
                    self._options,
                    self.capabilities_to_declare(capabilities),
                    owner.hearing(self.forward.name),
                    owner.version,
                ),
            )
            session.headers = headers
            try:
                await session.connect()
                return session
            except Refused:
                if not main.modern:
                    raise
                self._has_sessions = False
                self.release(owner)
        if main.modern and self._calls_only:
            self._calls_only.offer = main.offer
            return self._calls_only
        if main.modern:
            return main
        # A server may remember a session's roots or credentials, so those are never shared.
        declared = {name: value for name, value in capabilities.items() if name != "roots"}
        if self._options.is_stdio or self._uses_sse:
            declared = {}  # Nothing would tell which of the session's clients a question is for.
        if not (caller or declared or identity or self._calls_only):
            return main
        key = _Key(caller, None, jsontext.canonical([declared, identity]))
        session = self._sessions.get(key) or self._add(key, LegacySession(self._options, declared))
        session.headers = identity
        return session

    async def resource_metadata(self, path: str) -> bytes | None:
        """What its origin publishes at this path, if that is metadata about logging in."""
        async with asyncio.timeout(self._limits.connect_seconds):
            response = await self._http_clients[-1].send("GET", {"accept": "application/json"}, target=path)
            body = await read_all(response)
        return body if response.status == 200 and "resource" in in_body(body)[0] else None

    def sessions_of(self, owner: SessionOwner) -> list[LegacySession]:
        return [self._sessions[key] for key in self._keys.get(owner, ())]

    def release(self, owner: SessionOwner) -> None:
        for key in list(self._keys.get(owner, ())):
            self._drop(key)

    async def close(self) -> None:
        self._closed = True
        if self._negotiation:
            self._negotiation.cancel()
            await asyncio.wait([self._negotiation])
        for key in list(self._sessions):
            self._drop(key)
        for session in filter(None, (self.main, self._calls_only)):
            self._retire(session)
        await asyncio.gather(*self._closing)
        for client in self._http_clients:
            client.close()

    def capabilities_to_declare(self, capabilities: JsonObject) -> JsonObject:
        """A local server takes a client's roots in place of the folders that its command line allows."""
        if self._options.is_stdio and "roots" in capabilities:
            return {name: value for name, value in capabilities.items() if name != "roots"}
        return capabilities

    def _add(self, key: _Key, session: LegacySession) -> LegacySession:
        limit = self._limits.stdio_processes if self._options.is_stdio else self._limits.sessions
        # No client ends a shared session, or that of a token it has renewed, so they expire as others come.
        stale = time.monotonic() - self._limits.session_idle_seconds
        for other in list(self._keys.get(key.owner, ())):
            if (held := self._sessions[other]).last_used < stale and not held.busy:
                self._drop(other)
        if len(self._sessions) >= limit:
            keys = sorted(self._sessions, key=lambda other: self._sessions[other].last_used)
            if not (old := to_give_up(keys, key.caller, lambda other: not self._sessions[other].busy)):
                raise UpstreamError(f"all {limit} of its sessions are in use")
            self._drop(old)
        self._sessions[key] = session
        self._keys.setdefault(key.owner, set()).add(key)
        return session

    def _drop(self, key: _Key) -> None:
        self._retire(self._sessions.pop(key))
        self._keys[key.owner].remove(key)
        if not self._keys[key.owner]:
            del self._keys[key.owner]

    def _retire(self, session: UpstreamSession) -> None:
        task = asyncio.create_task(session.close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)

    def _list_changed(self, session: UpstreamSession, kind: Kind | None) -> None:
        if kind and session is self.main:
            self.announced.add(kind)
        if kind or session is self.main:
            self._changed(self.forward.name)

    def _options_for(self, forward: Forward) -> UpstreamOptions:
        limits, http = self._limits, None
        if not forward.command:
            url = forward.address
            http = HttpClient(
                url, forward.headers, limits.connect_seconds, self._max_bytes, proxy=proxy_for(url)
            )
            self._http_clients.append(http)
        return UpstreamOptions(partial(self._open_transport, http), http is None, limits, self._list_changed)

    async def _open_transport(self, http: HttpClient | None) -> Transport:
        if self._closed:
            raise UpstreamError("its connection was closed")
        if http:
            return SseTransport(http, self._max_bytes) if self._uses_sse else HttpTransport(http)
        return await StdioTransport.start(self.forward, self._limits, self._on_exit)

    def _lead_with(self, main: UpstreamSession) -> None:
        """The sessions of another era are ended, so that their subscriptions are made anew."""
        if self._is_modern not in (None, main.modern):
            for key in list(self._sessions):
                self._drop(key)
            if self._calls_only:
                self._retire(self._calls_only)
                self._calls_only = CallsOnlySession(self._options)
        self.main, self._is_modern = main, main.modern

    async def _main_session(self) -> UpstreamSession:
        if self._negotiation is None or self._negotiation.done():
            self._negotiation = asyncio.create_task(self._negotiate())
        return await shared_result(self._negotiation)

    async def _negotiate(self) -> UpstreamSession:
        """An HTTP server that refuses the transport which was declared is tried with the other."""
        declared = self._uses_sse = self.forward.transport == "sse" and not self.forward.command
        try:
            try:
                return await self._find_era()
            except Refused:
                if self.forward.command:
                    raise
                self._uses_sse = not declared
                with suppress(Refused):
                    return await self._find_era()
                raise
        except NotAuthorized as error:
            error.in_discovery = True
            raise

    async def _find_era(self) -> UpstreamSession:
        timeout = self._limits.connect_seconds
        transport = await self._discovery.open_transport()

        async def attempt(session: UpstreamSession, seconds: float) -> UpstreamSession:
            nonlocal transport
            if not transport.alive:  # Some servers exit on anything but `initialize`.
                await transport.close({})
                transport = await self._discovery.open_transport()
            try:
                await session.adopt(transport, seconds)
            except BaseException:
                await session.close()
                raise
            self._lead_with(session)
            return session

        try:
            if self._uses_sse:
                return await attempt(LegacySession(self._discovery), timeout)
            try:
                return await attempt(ModernSession(self._discovery), min(PROBE_SECONDS, timeout))
            except Unreachable:
                raise
            except UpstreamError:
                pass
            with suppress(Refused):
                return await attempt(LegacySession(self._discovery), timeout)
            with suppress(UpstreamError):  # A modern server that starts slowly has missed the probe.
                return await attempt(ModernSession(self._discovery), timeout)
            await transport.close({})  # A process may keep to the era of the first request that it saw.
            return await attempt(LegacySession(self._discovery), timeout)
        except BaseException:
            await transport.close({})
            raise
