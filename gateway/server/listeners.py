"""Addresses, the sockets bound to them, and an HTTP server on each."""

import asyncio
import errno
import os
import re
import socket
import ssl
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import uvicorn
from starlette.types import ASGIApp

from gateway.model.errors import Error
from gateway.server.connections import CHECKS, Connection, Wording
from gateway.server.requests import Bounded
from gateway.server.sharing_connections import Share, keep_accepting
from gateway.web.mcp import refusal_body

LOOPBACK = "127.0.0.1"
_BACKLOG = 2048
# Longer than the minute after which load balancers drop an idle connection, so that they close first.
_KEEP_ALIVE_SECONDS = 75
_FINAL_ANSWER_SECONDS = 2
"""For the requests that a stop cuts short to say so."""


class Address(NamedTuple):
    host: str = LOOPBACK
    port: int = 0

    @classmethod
    def parse(cls, text: str) -> "Address":
        """`host:port` or `[ipv6]:port`. A port alone is on loopback."""
        match = re.fullmatch(r"(?:(?:\[([^\]]+)\]|([\w.-]*)):)?([0-9]{1,5})", text.strip())
        if not match or int(match[3]) > 65535:
            raise Error(f"'{text}' is not an address. Write host:port, such as 127.0.0.1:8081 or [::1]:0.")
        return cls(match[1] or match[2] or LOOPBACK, int(match[3]))

    @classmethod
    def of(cls, bound: socket.socket) -> "Address":
        return cls(*bound.getsockname()[:2])

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_named(self) -> bool:
        """Whether the host is a name of this machine other than `localhost`, and not an IP address."""
        return self.host != "localhost" and not re.fullmatch(r"[0-9.]+|.*:.*", self.host)

    @property
    def url(self) -> str:
        return f"http://{self}"


class Tls(NamedTuple):
    """The paths of PEM files."""

    certificate: str
    key: str | None
    """None if the certificate's file holds it."""

    def check(self) -> None:
        try:
            # With a password, or OpenSSL would wait for one at the terminal.
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(*self, password="")
        except OSError as error:
            raise Error(
                f"Cannot serve TLS with {self.certificate}: {self._cause(error)}. --tls-cert takes a PEM "
                "certificate chain, and --tls-key its private key, with no passphrase."
            ) from None

    def _cause(self, error: OSError) -> str:
        """OpenSSL says only "PEM lib" for most of these."""
        key_file = self.key or self.certificate
        try:
            certificate, key = Path(self.certificate).read_bytes(), Path(key_file).read_bytes()
        except OSError as unreadable:
            return f"cannot read {unreadable.filename}: {unreadable.strerror}"
        if b"CERTIFICATE-----" not in certificate:
            return "it holds no PEM certificate"
        if b"PRIVATE KEY-----" not in key:
            return (
                f"{self.key} holds no PEM private key"
                if self.key
                else "it holds no private key, so give --tls-key"
            )
        if re.search(rb"BEGIN ENCRYPTED|Proc-Type: 4,ENCRYPTED", key):
            return f"the key has a passphrase. Take it off with `openssl pkey -in {key_file} -out plain.key`"
        if "KEY_VALUES_MISMATCH" in str(error):
            return f"the key in {key_file} is that of another certificate"
        return str(error.strerror)


def listen(name: str, address: Address) -> socket.socket:
    """Bound before anything slow is started, so that a port in use is reported at once."""
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        bound = socket.create_server(address, family=family, backlog=_BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            cause = (
                f"Port {address.port} is in use. Stop what uses it, or choose another (0 takes a free one)."
            )
        else:
            cause = (
                f"{os.strerror(error.errno) if error.errno and error.errno > 0 else 'The host is unknown'}."
            )
        raise Error(f"Cannot listen on {address} (--{name}). {cause}") from None
    # Connections inherit this. asyncio sets it only on sockets that it made itself.
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return bound


class Listener(NamedTuple):
    socket: socket.socket
    app: ASGIApp
    tls: Tls | None = None
    transfer_seconds: float = 30
    wording: Wording = refusal_body
    share: Share | None = None
    """This worker's, if others accept on the socket too."""


class _Server(uvicorn.Server):
    def __init__(self, listener: Listener, grace_seconds: int) -> None:
        _, app, tls, self._transfer_seconds, wording, self._share = listener
        super().__init__(
            uvicorn.Config(
                Bounded(app, wording),
                http=cast(Any, partial(Connection, seconds=self._transfer_seconds, wording=wording)),
                ws="none",
                lifespan="off",
                interface="asgi3",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                date_header=False,
                backlog=_BACKLOG,
                timeout_keep_alive=_KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=grace_seconds,
                ssl_certfile=tls.certificate if tls else None,
                ssl_keyfile=tls.key if tls else None,
            )
        )
        self.accepting = asyncio.Event()
        self.stop = asyncio.Event()
        self._acceptor: asyncio.Task[None] | None = None

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The process has several servers, and stops them together.

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([] if self._share else sockets)
        if self._share and sockets:
            config, state = self.config, self.server_state
            new = partial(
                cast(Any, config.http_protocol_class), config=config, server_state=state, app_state={}
            )
            connect = partial(asyncio.get_running_loop().connect_accepted_socket, new, ssl=config.ssl)
            self._acceptor = asyncio.create_task(
                keep_accepting(sockets[0], self._share, state.connections, connect)
            )

    async def main_loop(self) -> None:
        self.accepting.set()
        while not self.stop.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(self._transfer_seconds / CHECKS):
                    await self.stop.wait()
            for connection in self._connections():
                connection.check()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn cancels the requests that outlast the grace, and would leave before they have answered."""
        try:
            if self._acceptor:
                self._acceptor.cancel()
                await asyncio.wait([self._acceptor])
            await super().shutdown(sockets)
        finally:
            if tasks := self.server_state.tasks:
                for task in tasks:
                    if not task.cancelling():  # A second signal has ended the grace.
                        task.cancel()
                await asyncio.wait(tasks, timeout=_FINAL_ANSWER_SECONDS)

    def _connections(self) -> list[Connection]:
        return [each for each in self.server_state.connections if isinstance(each, Connection)]


@asynccontextmanager
async def serving(listeners: Iterable[Listener], grace_seconds: int) -> AsyncIterator[None]:
    """On leaving, new connections are refused and requests under way get `grace_seconds` to finish."""
    servers = {listener.socket: _Server(listener, grace_seconds) for listener in listeners}
    tasks = [asyncio.create_task(server.serve([bound])) for bound, server in servers.items()]
    try:
        accepting = asyncio.gather(*(server.accepting.wait() for server in servers.values()))
        started: list[asyncio.Future[Any]] = [accepting, *tasks]
        await asyncio.wait(started, return_when=asyncio.FIRST_COMPLETED)
        if accepting.done():
            yield
    finally:
        for server in servers.values():
            server.stop.set()
        # Unless it returns exceptions, a cancelled `gather` leaves when the first of them has ended.
        for outcome in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
