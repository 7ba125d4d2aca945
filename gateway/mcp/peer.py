"""One forward's links, and which of them serves which client.

The main link discovers, and serves every client that needs nothing more. A client with a session gets
an upstream session of its own wherever sharing one could mix up two clients' messages.
"""

import asyncio
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any

from gateway.http_client import HttpClient
from gateway.mcp import discovery
from gateway.mcp.forward import Discovery, Forward, Refused, Unreachable, UpstreamError
from gateway.mcp.http_transport import HttpTransport
from gateway.mcp.legacy_link import LegacyLink
from gateway.mcp.limits import Limits
from gateway.mcp.link import Line, Link, shared_result
from gateway.mcp.modern_link import ModernLink
from gateway.mcp.protocol import Headers, Message
from gateway.mcp.sessions import Session
from gateway.mcp.stdio_transport import StdioTransport
from gateway.mcp.transport import Transport
from gateway.model import jsontext
from gateway.model.catalog import Kind

PROBE_SECONDS = 5.0
"""Some older servers never answer a method that they do not know."""
_PER_REQUEST_HEADERS = ("baggage", "traceparent", "tracestate", "x-correlation-id", "x-request-id")


class Peer:
    def __init__(self, forward: Forward, limits: Limits, changed: Callable[[str], None]) -> None:
        self.forward = forward
        self.main: Link | None = None
        self.announced: set[Kind] = set()
        """The lists that the server has called changed since they were last discovered."""
        self._changed = changed
        self._limits = limits
        self._max_bytes = limits.response_bytes
        self._http = (
            None
            if forward.command
            else HttpClient(forward.address, forward.headers, limits.connect_seconds, self._max_bytes)
        )
        self._line = Line(self._dial, self._http is None, limits, self._list_changed)
        self._links: dict[Hashable, LegacyLink] = {}
        self._has_sessions = True
        self._closed = False
        self._finding: asyncio.Task[Link] | None = None
        self._closing: set[asyncio.Task[Any]] = set()

    async def discover(self) -> Discovery:
        self._has_sessions = True
        if link := self.main:
            try:
                if isinstance(link, ModernLink):
                    await link.probe()
                return await self._list(link)
            except Refused:  # A server of the other era may have taken its place.
                self._retire(link)
                self.main = None
        return await self._list(await self._find_main())

    async def _list(self, link: Link) -> Discovery:
        if isinstance(link, ModernLink):
            await link.follow_lists()
        return await discovery.discover(self.forward, link)

    def carries_logs(self, session: Session | None) -> bool:
        """On stdio nothing ties a log message to a request, so only a process of one's own can send any."""
        return not self._line.is_stdio or (
            session is not None and bool(self.declarable(session.capabilities))
        )

    async def link_for(self, session: Session | None, capabilities: Message, headers: Headers) -> Link:
        main = self.main or await self._find_main()
        if session and self._has_sessions and self.carries_logs(session):
            link = self._links.get(session) or self._add(
                session, LegacyLink(self._line, self.declarable(capabilities), session, session.version)
            )
            link.headers = headers
            try:
                await link.connect()
                return link
            except Refused:
                if not main.modern:
                    raise
                self._has_sessions = False
                self.release(session)
        if main.modern or self._line.is_stdio:
            return main
        # A server may remember a session's roots or credentials, so those are never shared.
        declared = {name: value for name, value in capabilities.items() if name != "roots"}
        identity = {name: value for name, value in headers.items() if name not in _PER_REQUEST_HEADERS}
        if not (declared or identity):
            return main
        key = jsontext.canonical([declared, identity])
        link = self._links.get(key) or self._add(key, LegacyLink(self._line, declared))
        link.headers = identity
        return link

    def own_link(self, session: Session) -> LegacyLink | None:
        return self._links.get(session)

    def release(self, key: Hashable) -> None:
        if link := self._links.pop(key, None):
            self._retire(link)

    async def close(self) -> None:
        self._closed = True
        if self._finding:
            self._finding.cancel()
            await asyncio.wait([self._finding])
        for key in list(self._links):
            self.release(key)
        if self.main:
            self._retire(self.main)
        await asyncio.gather(*self._closing)
        if self._http:
            self._http.close()

    def declarable(self, capabilities: Message) -> Message:
        """A local server takes a client's roots in place of the folders that its command line allows."""
        if self._line.is_stdio and "roots" in capabilities:
            return {name: value for name, value in capabilities.items() if name != "roots"}
        return capabilities

    def _add(self, key: Hashable, link: LegacyLink) -> LegacyLink:
        limit = self._limits.processes if self._line.is_stdio else self._limits.sessions
        if isinstance(key, bytes):  # No client ends a shared session, so they expire as new ones come.
            stale = time.monotonic() - self._limits.idle_seconds
            for other, held in list(self._links.items()):
                if isinstance(other, bytes) and held.last_used < stale and not held.busy:
                    self.release(other)
        if len(self._links) >= limit:
            idle = [other for other, held in self._links.items() if not held.busy]
            if not idle:
                raise UpstreamError(f"all {limit} of its sessions are in use")
            self.release(min(idle, key=lambda other: self._links[other].last_used))
        self._links[key] = link
        return link

    def _retire(self, link: Link) -> None:
        task = asyncio.create_task(link.close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)

    def _list_changed(self, link: Link, kind: Kind | None) -> None:
        if kind and link is self.main:
            self.announced.add(kind)
        if kind or link is self.main:
            self._changed(self.forward.name)

    async def _dial(self) -> Transport:
        if self._closed:
            raise UpstreamError("its connection was closed")
        if self._http:
            return HttpTransport(self._http, self._max_bytes)
        return await StdioTransport.start(self.forward, self._max_bytes)

    async def _find_main(self) -> Link:
        if self._finding is None or self._finding.done():
            self._finding = asyncio.create_task(self._negotiate())
        return await shared_result(self._finding)

    async def _negotiate(self) -> Link:
        patience = self._limits.connect_seconds
        transport = await self._dial()

        async def attempt(link: Link, seconds: float) -> Link:
            nonlocal transport
            if not transport.alive:  # Some servers exit on anything but `initialize`.
                await transport.close({})
                transport = await self._dial()
            try:
                await link.adopt(transport, seconds)
            except BaseException:
                await link.close()
                raise
            self.main = link
            return link

        try:
            try:
                return await attempt(ModernLink(self._line), min(PROBE_SECONDS, patience))
            except Unreachable:
                raise
            except UpstreamError:
                pass
            with suppress(Refused):
                return await attempt(LegacyLink(self._line), patience)
            with suppress(UpstreamError):  # A modern server that starts slowly has missed the probe.
                return await attempt(ModernLink(self._line), patience)
            await transport.close({})  # A process may keep to the era of the first request that it saw.
            return await attempt(LegacyLink(self._line), patience)
        except BaseException:
            await transport.close({})
            raise
