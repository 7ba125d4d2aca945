"""The outbound seam on the real network."""

import asyncio
from urllib.parse import urlsplit, urlunsplit

from gateway.config.connections import Connection, LlmConnection
from gateway.engines.model_servers import ModelServers
from gateway.engines.outbound import HttpCall, HttpReply, Interrupted
from gateway.http_client import HttpClient, Response, trusting
from gateway.model import jsontext
from gateway.model.errors import BadCertificate, ConnectionLost, Error, UpstreamError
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
        self._clients: dict[tuple[object, ...], tuple[HttpClient, list[bytes]]] = {}
        self._models = ModelServers(self._send)

    async def post(self, call: HttpCall) -> HttpReply:
        if call.rego:
            raise Failure(Reason.CONNECTION_UNAVAILABLE, "nothing here starts OPA for the gate's Rego.")
        if isinstance(call.connection, LlmConnection):
            return await self._models.post(call, call.connection)
        return await self._send(call)

    async def _send(self, call: HttpCall) -> HttpReply:
        connection = call.connection
        try:
            client, secrets = self._client(call)
        except Error as error:
            raise Failure(Reason.CONNECTION_UNAVAILABLE, f"connection '{connection.name}': {error}") from None
        try:
            async with asyncio.timeout(call.timeout_ms / 1000):
                return await _exchange(client, call, secrets)
        except TimeoutError:
            setting = "its timeout_ms" if connection.timeout_ms else "limits.model_timeout_ms"
            detail = f"did not finish answering in {call.timeout_ms} ms. If it is slow, raise {setting}."
            raise Failure(Reason.REMOTE_TIMEOUT, f"{connection.label} {detail}") from None
        except UpstreamError as error:
            kind = Interrupted if isinstance(error, ConnectionLost) else Failure
            detail = f"cannot reach {connection.label}: {error.detail}. {_advice(error, connection)}"
            raise kind(Reason.REMOTE_UNAVAILABLE, detail) from None

    def _client(self, call: HttpCall) -> tuple[HttpClient, list[bytes]]:
        """With the secrets that it sends."""
        connection, headers = call.connection, call.connection.request_headers()
        if (key := (connection.url, call.path, connection.ca_file, *headers.items())) not in self._clients:
            parts = urlsplit(connection.url)
            # Azure's portal gives the whole address, where others give its start.
            path = parts.path.rstrip("/").removesuffix(call.path) + call.path
            url = urlunsplit(parts._replace(path=path))
            trust = trusting(connection.ca_file) if connection.ca_file else None
            client = HttpClient(
                url, _HEADERS | headers, _CONNECT_SECONDS, _BUFFER_BYTES, trust=trust, proxy=proxy_for(url)
            )
            secrets = [each.encode() for each in connection.secrets() if len(each) >= _SHORTEST_SECRET]
            self._clients[key] = client, secrets
        return self._clients[key]

    async def close(self) -> None:
        while self._clients:
            self._clients.popitem()[1][0].close()


async def _exchange(client: HttpClient, call: HttpCall, secrets: list[bytes]) -> HttpReply:
    response = await client.send("POST", {}, jsontext.encode(call.body))
    body = bytearray().join(response.chunks) if response.complete else await _read(response, call.max_bytes)
    for secret in secrets if len(body) <= call.max_bytes else ():
        body = body.replace(secret, b"[REDACTED]")
    retry_after = response.headers.get(b"retry-after", b"").decode("latin-1")
    return HttpReply(response.status, bytes(body), retry_after=retry_after or None)


async def _read(response: Response, max_bytes: int) -> bytearray:
    body = bytearray()
    try:
        while len(body) <= max_bytes and (chunk := await response.read_some()):
            body += chunk
    finally:
        response.close()
    return body


def _advice(error: UpstreamError, connection: Connection) -> str:
    where = f"under {connection.section} in wanaku.yaml"
    if not isinstance(error, BadCertificate):
        return f"Start the server, or correct its url {where}."
    if error.needs_ca_file:
        return f"If you trust its issuer, name the issuer's PEM file as the connection's ca_cert {where}."
    return f"Renew the certificate, or correct the url {where}."
