"""The context that macOS gets, on the gateway's event loop. On Linux, truststore asks OpenSSL."""

import asyncio
import ssl
from datetime import UTC, datetime, timedelta

import pytest
import trustme
import uvloop

from gateway.http_client import HttpClient
from gateway.http_client.tls import keychain_context
from gateway.model.errors import BadCertificate

AUTHORITY = trustme.CA()


async def ask(issuer, name):
    async def serve(reader, writer):
        await reader.read(4096)
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok")
        writer.close()

    now, served, trust = datetime.now(UTC), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), keychain_context()
    days = {"not_before": now - timedelta(1), "not_after": now + timedelta(1)}  # macOS refuses too many.
    issuer.issue_cert(name, **days).configure_cert(served)
    AUTHORITY.configure_trust(trust)
    async with await asyncio.start_server(serve, "127.0.0.1", ssl=served) as server:
        client = HttpClient(
            f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}", {}, 30, 1000, trust=trust
        )
        try:
            return await (await client.send("GET", {})).read()
        finally:
            client.close()


def test_a_trusted_certificate_is_accepted():
    assert uvloop.run(ask(AUTHORITY, "127.0.0.1")) == b"ok"


@pytest.mark.parametrize(
    ("issuer", "name", "cause"),
    [(trustme.CA(), "127.0.0.1", "unknown authority"), (AUTHORITY, "wiki.test", "another host")],
)
def test_any_other_is_refused_with_its_cause(issuer, name, cause):
    with pytest.raises(BadCertificate, match=cause):
        uvloop.run(ask(issuer, name))
