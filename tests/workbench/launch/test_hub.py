import os
import subprocess
import sys

import pytest

from gateway.server.listeners import Address, listen
from tests.support.launches import RESTART, eventually, is_served, model_server, post, rpc, without_servers
from workbench.launch.hub import UNKNOWN_ORIGIN, Hub


@pytest.mark.parametrize(
    ("given", "variables", "expected"),
    [
        (None, {}, None),
        (None, {"SERVICE_PREFIX": "/user/me/"}, f"{UNKNOWN_ORIGIN}/user/me/proxy/9"),
        (
            None,
            {"SERVICE_PREFIX": "/user/me/", "PUBLIC_URL": "https://hub.example/user/me/"},
            "https://hub.example/user/me/proxy/9",
        ),
        ("https://hub.example/user/lab/lab/tree/a.ipynb?token=t", {}, "https://hub.example/user/lab/proxy/9"),
        ("http://box:8888", {}, "http://box:8888/proxy/9"),
    ],
)
def test_where_clients_reach_a_port(monkeypatch, given, variables, expected):
    for name in ("SERVICE_PREFIX", "PUBLIC_URL"):
        monkeypatch.setenv(f"JUPYTERHUB_{name}", variables.get(name, ""))
    hub = Hub.find(given)
    assert (hub and hub.url(9)) == expected


def test_through_a_real_jupyter_server_with_a_prefix(tmp_path, monkeypatch):
    with listen("jupyter", Address()) as free:
        address = Address.of(free)
    flags = [f"--port={address.port}", "--ip=127.0.0.1", "--ServerApp.port_retries=0", "--allow-root"]
    flags += ["--ServerApp.base_url=/user/me/", "--ServerApp.allow_remote_access=True"]
    folders = {f"JUPYTER_{name}_DIR": str(tmp_path / name) for name in ("CONFIG", "RUNTIME")}
    jupyter = subprocess.Popen(
        [sys.executable, "-m", "jupyter_server", *flags],
        cwd=tmp_path,
        env=os.environ | folders | {"JUPYTER_TOKEN": "made-up"},
    )
    monkeypatch.setenv("JUPYTERHUB_SERVICE_PREFIX", "/user/me/")
    project = without_servers(tmp_path / "guard")
    try:
        with model_server(lambda _: "Hello") as backend, project.serve(inference_upstream=backend) as gw:
            eventually(lambda: is_served(address.url))
            entry = gw.client_config()["mcpServers"]["guard"]
            url = entry["url"].replace(UNKNOWN_ORIGIN, address.url)
            login = entry["headers"]["Authorization"].replace("YOUR_JUPYTER_TOKEN", "made-up")
            public = {"host": "hub.example", "authorization": login}

            assert rpc(url, RESTART, **public).json()["error"]["code"] == -32001
            assert rpc(url, RESTART, host="hub.example").status_code == 403
            assert rpc(url, RESTART, origin="https://elsewhere.example", **public).status_code == 403
            assert rpc(gw.mcp_url(), RESTART, host="hub.example").status_code == 403
            chat = gw.public_inference_url.replace(UNKNOWN_ORIGIN, address.url) + "/chat/completions"
            assert "Hello" in post(chat, {"messages": []}, **public).text
    finally:
        jupyter.terminate()
        jupyter.wait()
