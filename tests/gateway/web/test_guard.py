import httpx
import pytest

from gateway.network import is_loopback
from gateway.web.envelope import answer
from gateway.web.guard import Guard


async def status(headers, path="/", method="GET", own="127.0.0.1", **options):
    guard = Guard(answer("reached"), **options)

    async def app(scope, receive, send):
        await guard(scope | {"server": (own, 8080)}, receive, send)

    async with httpx.AsyncClient(
        transport=httpx.ASGITransport(app), base_url="http://localhost:8080"
    ) as http:
        response = await http.request(method, path, headers=headers)
    assert not [name for name in response.headers if name.startswith("access-control")]
    assert (response.json()["data"] == "reached") == (response.status_code == 200)
    return response.status_code


@pytest.mark.parametrize("host", ["localhost", "LocalHost:1", "127.0.0.1:8080", "127.8.9.1", "[::1]:8080"])
async def test_loopback_hosts_pass(host):
    assert await status({"host": host}) == 200


@pytest.mark.parametrize(
    "host",
    [
        "",
        "other.example",
        "localhost.other.example",
        "127.0.0.1.other.example:8080",
        "localhost:8080@other.example",
        "other.example/localhost",
        "0.0.0.0:8080",
        "192.0.2.1",
        "[::1",
    ],
)
async def test_a_foreign_host_is_refused_on_every_path(host):
    assert await status({"host": host}, "/health") == 403


async def test_the_listeners_own_address_and_its_given_names_pass():
    assert await status({"host": "192.0.2.1:8080"}, own="192.0.2.1") == 200
    assert await status({"host": "Hub.example"}, hosts=["hub.example:443"]) == 200
    assert await status({"origin": "https://hub.example"}, hosts=["hub.example"]) == 200


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        ("http://localhost:8080", 200),
        ("http://127.0.0.1:8080", 200),
        ("http://localhost:3000", 403),
        ("http://localhost", 403),
        ("http://other.example:8080", 403),
        ("http://localhost:8080.other.example", 403),
        ("file://localhost:8080", 403),
        ("null", 403),
        ("", 403),
    ],
)
@pytest.mark.parametrize("method", ["POST", "OPTIONS"])
async def test_only_the_listeners_own_origin_passes(method, origin, expected):
    assert await status({"origin": origin}, method=method) == expected


async def test_a_repeated_header_cannot_hide_a_foreign_value():
    assert await status([("host", "other.example"), ("host", "localhost")]) == 403
    assert await status([("origin", "http://other.example"), ("origin", "http://localhost:8080")]) == 403


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (b"Bearer right", 200),
        (b"bearer  right", 200),
        (b"Bearer righ", 401),
        (b"Basic right", 401),
        (b"\xff", 401),
    ],
)
async def test_the_token(given, expected):
    assert await status({"authorization": given}, token="right") == expected


async def test_only_the_health_routes_need_no_token():
    paths = ("/health", "/healthz", "/metrics", "/openapi.json", "/health/x")
    assert [await status({}, path, token="right") for path in paths] == [200, 200, 401, 401, 401]


def test_what_counts_as_loopback():
    hosts = ("localhost", "::1", "127.0.0.1", "0.0.0.0", "::", "", "hub.example")
    assert [host for host in hosts if is_loopback(host)] == ["localhost", "::1", "127.0.0.1"]
