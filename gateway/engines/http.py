"""The outbound seam on the real network."""

import asyncio
import ssl
from functools import cache
from urllib.parse import urlsplit, urlunsplit

import aiohttp

from gateway.config.connections import Connection, OpaConnection, SystemOneConnection
from gateway.engines.outbound import HttpCall, HttpReply
from gateway.model import jsontext
from gateway.model.errors import Error
from gateway.model.reasons import Failure, Reason
from gateway.network import proxy_for

# Under the five seconds after which many servers close an idle connection, so we never send on a dying one.
_KEEPALIVE_SECONDS = 4
_SHORTEST_SECRET = 8


class HttpOutbound:
    """Pools its connections. Use it on one event loop."""

    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None

    async def post(self, call: HttpCall) -> HttpReply:
        connection = call.connection
        try:
            token, trust = connection.credential(), _trust(connection)
        except Error as error:
            raise Failure(Reason.CONNECTION_UNAVAILABLE, f"connection '{connection.name}': {error}") from None
        server = f"'{connection.name}' at {connection.origin}"
        try:
            async with asyncio.timeout(call.timeout_ms / 1000):
                return await self._send(call, token, trust)
        except TimeoutError:
            setting = "its timeout_ms" if isinstance(connection, OpaConnection) else "limits.model_timeout_ms"
            detail = (
                f"{server} did not finish answering in {call.timeout_ms} ms. If it is slow, raise {setting}."
            )
            raise Failure(Reason.REMOTE_TIMEOUT, detail) from None
        except aiohttp.ClientConnectorCertificateError:
            raise Failure(
                Reason.REMOTE_UNAVAILABLE, f"{server} has a certificate that is not trusted."
            ) from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            # Only the error's type: its text may quote the URL, with a credential in it.
            detail = (
                f"cannot reach {server} ({type(error).__name__}). "
                f"Start the server, or correct its url under {connection.section} in wanaku.yaml."
            )
            raise Failure(Reason.REMOTE_UNAVAILABLE, detail) from None

    async def _send(self, call: HttpCall, token: str, trust: ssl.SSLContext | bool) -> HttpReply:
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEPALIVE_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(),
            )
        headers = {"Content-Type": "application/json"}
        if token or isinstance(call.connection, SystemOneConnection):
            headers["Authorization"] = f"Bearer {token}"
        url, proxy = _route(call.connection.url, call.path)
        async with self._session.post(
            url,
            data=jsontext.encode(call.body),
            headers=headers,
            ssl=trust,
            proxy=proxy,
            allow_redirects=False,
        ) as response:
            body = bytearray()
            while len(body) <= call.max_bytes and (chunk := await response.content.readany()):
                body += chunk
        if len(token) >= _SHORTEST_SECRET and len(body) <= call.max_bytes:
            body = body.replace(token.encode(), b"[REDACTED]")
        return HttpReply(response.status, bytes(body), retry_after=response.headers.get("Retry-After"))

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()


@cache
def _route(base: str, path: str) -> tuple[str, str | None]:
    """The URL, and the proxy that the environment names for it."""
    parts = urlsplit(base)
    return urlunsplit(parts._replace(path=parts.path.rstrip("/") + path)), proxy_for(base)


def _trust(connection: Connection) -> ssl.SSLContext | bool:
    if not (isinstance(connection, OpaConnection) and connection.ca_cert):
        return True
    try:
        return _public_roots_and(connection.ca_cert)
    except OSError as error:
        raise Error(f"cannot read the certificate {connection.ca_cert}: {error.strerror}") from None


@cache
def _public_roots_and(ca_cert: str) -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.load_verify_locations(ca_cert)
    return context
