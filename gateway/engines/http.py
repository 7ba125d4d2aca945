"""The outbound seam on the real network."""

import asyncio
import ssl
from urllib.parse import urlsplit, urlunsplit

from gateway.config.connections import OpaConnection, SystemOneConnection
from gateway.engines.outbound import HttpCall, HttpReply
from gateway.http_client import HttpClient
from gateway.model import jsontext
from gateway.model.errors import Error, UpstreamError
from gateway.model.reasons import Failure, Reason
from gateway.network import proxy_for

_HEADERS = {"content-type": "application/json", "accept": "application/json", "accept-encoding": "identity"}
# Behind a call's own timeout and size limit, which are what stop it.
_CONNECT_SECONDS = 60
_BUFFER_BYTES = 64 * 1024 * 1024
_SHORTEST_SECRET = 8


class HttpOutbound:
    """Pools its connections. Use it on one event loop."""

    def __init__(self) -> None:
        self._clients: dict[tuple[str, str, str | None], HttpClient] = {}

    async def post(self, call: HttpCall) -> HttpReply:
        connection = call.connection
        if call.rego:
            raise Failure(Reason.CONNECTION_UNAVAILABLE, "nothing here starts OPA for the gate's Rego.")
        try:
            token, client = connection.credential(), self._client(call)
        except Error as error:
            raise Failure(Reason.CONNECTION_UNAVAILABLE, f"connection '{connection.name}': {error}") from None
        try:
            async with asyncio.timeout(call.timeout_ms / 1000):
                return await _exchange(client, call, token)
        except TimeoutError:
            setting = "its timeout_ms" if isinstance(connection, OpaConnection) else "limits.model_timeout_ms"
            detail = f"did not finish answering in {call.timeout_ms} ms. If it is slow, raise {setting}."
            raise Failure(Reason.REMOTE_TIMEOUT, f"{connection.label} {detail}") from None
        except UpstreamError as error:
            advice = f"Start the server, or correct its url under {connection.section} in wanaku.yaml."
            raise Failure(
                Reason.REMOTE_UNAVAILABLE, f"cannot reach {connection.label}: {error}. {advice}"
            ) from None

    def _client(self, call: HttpCall) -> HttpClient:
        connection = call.connection
        ca_cert = connection.ca_cert if isinstance(connection, OpaConnection) else None
        if (key := (connection.url, call.path, ca_cert)) not in self._clients:
            parts = urlsplit(connection.url)
            url = urlunsplit(parts._replace(path=parts.path.rstrip("/") + call.path))
            trust = _public_roots_and(ca_cert) if ca_cert else None
            self._clients[key] = HttpClient(
                url, _HEADERS, _CONNECT_SECONDS, _BUFFER_BYTES, trust=trust, proxy=proxy_for(url)
            )
        return self._clients[key]

    async def close(self) -> None:
        while self._clients:
            self._clients.popitem()[1].close()


async def _exchange(client: HttpClient, call: HttpCall, token: str) -> HttpReply:
    sends_token = token or isinstance(call.connection, SystemOneConnection)
    headers = {"authorization": f"Bearer {token}"} if sends_token else {}
    response = await client.send("POST", headers, jsontext.encode(call.body))
    body = bytearray()
    try:
        while len(body) <= call.max_bytes and (chunk := await response.read_some()):
            body += chunk
    finally:
        response.close()
    if len(token) >= _SHORTEST_SECRET and len(body) <= call.max_bytes:
        body = body.replace(token.encode(), b"[REDACTED]")
    retry_after = response.headers.get(b"retry-after", b"").decode("latin-1")
    return HttpReply(response.status, bytes(body), retry_after=retry_after or None)


def _public_roots_and(ca_cert: str) -> ssl.SSLContext:
    context = ssl.create_default_context()
    try:
        context.load_verify_locations(ca_cert)
    except OSError as error:
        raise Error(f"cannot read the certificate {ca_cert}: {error.strerror}") from None
    return context
