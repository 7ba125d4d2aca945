"""Proxies. The rest of the client is tested through the engines and the upstreams."""

import asyncio
import ssl

import pytest
import trustme

from gateway.http_client import HttpClient
from gateway.model.errors import Unreachable

ANSWER = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok"
LOGIN = b"proxy-authorization: Basic bWU6cHc="


async def through_proxy(url, *, tunnel_status=200, certified="model.invalid"):
    """The proxy also plays the server behind it. Returns the answer's body and the heads that were sent."""
    authority, heads = trustme.CA(), []
    served, trust = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), ssl.create_default_context()
    authority.issue_cert(certified).configure_cert(served)
    authority.configure_trust(trust)

    async def serve(reader, writer):
        try:
            heads.append(await reader.readuntil(b"\r\n\r\n"))
            if heads[0].startswith(b"CONNECT"):
                writer.write(b"HTTP/1.1 %d Whatever\r\n\r\n" % tunnel_status)
                await writer.start_tls(served)
                heads.append(await reader.readuntil(b"\r\n\r\n"))
            writer.write(ANSWER)
        except (OSError, EOFError):
            pass
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1") as proxy:
        address = f"me:pw@127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        client = HttpClient(url, {"authorization": "Bearer key"}, 30, 1000, trust=trust, proxy=address)
        try:
            return await (await client.send("POST", {})).read(), heads
        finally:
            client.close()


async def test_plain_http_asks_the_proxy_for_the_whole_url():
    body, [head] = await through_proxy("http://model.invalid:81/v1")
    assert (body, head.split(b"\r\n")[0]) == (b"ok", b"POST http://model.invalid:81/v1 HTTP/1.1")
    assert LOGIN in head


async def test_https_is_tunnelled_so_that_neither_side_sees_the_others_credential():
    body, [connect, request] = await through_proxy("https://model.invalid/v1")
    assert (body, connect.split()[1], request.split()[1]) == (b"ok", b"model.invalid:443", b"/v1")
    assert (LOGIN in connect, b"Bearer" in connect) == (True, False)
    assert (LOGIN in request, b"Bearer" in request) == (False, True)


@pytest.mark.parametrize("fault", [{"tunnel_status": 407}, {"certified": "other.invalid"}])
async def test_a_refused_tunnel_or_a_wrong_certificate_is_unreachable(fault):
    with pytest.raises(Unreachable):
        await through_proxy("https://model.invalid/v1", **fault)
