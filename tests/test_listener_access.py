"""The management token, TLS, and what a listener needs before it leaves loopback."""

import asyncio
import os
import ssl

import httpx
import pytest
import trustme
from starlette.responses import Response

from tests.support.callers import ANA, CALLERS, status
from tests.support.mcp_gateway import listening, tool_call
from workbench.client import ApiError, Client

PORTS = ("--management", "0", "--mcp", "0", "--inference", "0")


@pytest.fixture
def home(tmp_path_factory, monkeypatch):
    """A user who has never started a gateway, and has set no token."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(folder))
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("WORKBENCH_TOKEN", "")
    return folder


async def forwards(url):
    with Client(str(url)) as client:
        return await asyncio.to_thread(lambda: client.forwards() and client.forwards())


async def test_the_token_is_made_at_first_start_and_our_clients_find_it(here, home):
    url = (await here.serve("--workers", "2")).management.base_url
    [file] = home.rglob("management.token")
    token = file.read_text().strip()
    assert file.stat().st_mode & 0o777 == 0o600 and str(file) in here.log()
    assert not any(token.encode() in each.read_bytes() for each in here.folder.rglob("*") if each.is_file())

    async with httpx.AsyncClient(base_url=url, trust_env=False) as http:
        refused = await http.put("/api/v1/evaluators", json={"evaluators": []})
        assert refused.status_code == 401 and "--no-token" in refused.text
        assert (await http.get("/metrics", headers={"authorization": f"Bearer {token}"})).is_success
    assert await forwards(url) and await forwards(f"http://localhost:{url.port}")
    assert (await here.command("forwards", "list", "--host", str(url.port)))[0] == 0
    assert (await here.command("forwards", "list", "--host", str(url.port), "--no-auth"))[0] == 2

    file.chmod(0o644)
    assert "Other users can open" in (await here.command("serve", *PORTS))[1]


async def test_another_server_gets_nothing_that_opens_the_gateway(here, home):
    gateway = await here.serve()
    challenge = (await gateway.send("GET", "/forwards")).headers["www-authenticate"]
    heard = []

    async def impostor(scope, receive, send):
        heard.extend(value.decode() for name, value in scope["headers"] if name == b"authorization")
        await Response(None, 401, {"www-authenticate": challenge})(scope, receive, send)

    async with listening(impostor) as url:
        with pytest.raises(ApiError):
            await forwards(url)
    [given] = heard
    assert next(home.rglob("management.token")).read_text().strip() not in given
    assert (await gateway.management.get("/metrics", headers={"authorization": given})).status_code == 401


async def test_no_token_opens_management_and_makes_no_file(here, home):
    gateway = await here.serve("--no-token")
    assert await gateway.get("/forwards") and not list(home.rglob("management.token"))


async def test_off_loopback_a_listener_needs_callers_and_stays_shut_without_them(here):
    for flag in ("--mcp", "--inference"):
        code, output = await here.command("serve", *PORTS, flag, "0.0.0.0:0")
        assert code == 2 and f"({flag})" in output and "--proxy-authenticates" in output

    async def on_every_address(*flags, **settings):
        gateway = await here.serve("--mcp", "0.0.0.0:0", "--state", "none", *flags, **settings)
        gateway.mcp.base_url = gateway.mcp.base_url.copy_with(host="127.0.0.1")
        return gateway

    assert await status(await on_every_address("--proxy-authenticates"), {}) == 200
    gateway = await on_every_address(**CALLERS)
    assert await status(gateway, ANA) == 200
    (here.folder / "workbench.toml").write_text("")
    await gateway.data("POST", "/management/reload")
    assert await status(gateway, {}) == await status(gateway, ANA) == 401


@pytest.mark.parametrize("workers", ["1", "2"])
async def test_tls_on_every_listener(here, monkeypatch, workers):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(trusted := here.folder / "ca.pem")
    issued = authority.issue_cert("localhost")
    issued.cert_chain_pems[0].write_to_path(here.folder / "cert.pem")
    issued.private_key_pem.write_to_path(here.folder / "key.pem")
    code, output = await here.command("serve", *PORTS, "--tls-cert", "cert.pem")
    assert code == 2 and "--tls-key" in output and "Traceback" not in output

    gateway = await here.serve(
        "--tls-cert", "cert.pem", "--tls-key", "key.pem", "--workers", workers, **CALLERS
    )
    with pytest.raises(httpx.TransportError):
        await gateway.mcp.get(f"http://127.0.0.1:{gateway.mcp.base_url.port}/mcp")
    management, mcp, inference = (
        f"https://localhost:{each.base_url.port}"
        for each in (gateway.management, gateway.mcp, gateway.inference)
    )
    async with httpx.AsyncClient(verify=ssl.create_default_context(cafile=trusted), trust_env=False) as http:
        assert "result" in (await http.post(f"{mcp}/mcp", json=tool_call("read"), headers=ANA)).json()
        assert (await http.get(f"{inference}/v1/models")).status_code == 401
    with pytest.raises(ApiError, match="CERTIFICATE"):
        await forwards(management)
    monkeypatch.setenv("SSL_CERT_FILE", os.fspath(trusted))
    assert await forwards(management)
