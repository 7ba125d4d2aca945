"""A connection's options, headers, CA file and timeout; the presets; and `workbench doctor` on them."""

import json
import ssl

import pytest
import trustme
from aiohttp import web

import workbench as wb
from gateway.model.errors import Error
from tests.support.judging import drip, unused_port
from tests.support.launches import rpc
from tests.support.providers import NO_TEMPERATURE, error, openai_error, refusing
from tests.support.served import Served
from tests.support.suites import BLOCKS_PROD, PAIR, workbench
from workbench import bridge

KEY = "planted-key-0123456789"
CALL = wb.call("restart", {"target": "prod"})


def gate_hash(project, folder):
    return project.export(folder).gate_sha256


def written(project):
    return project.config.document.data["llm_connections"][-1]


def test_options_are_sent_and_are_part_of_the_gate_and_of_a_recordings_key(project, model, tmp_path):
    before = gate_hash(project, tmp_path / "out")
    assert project.test(PAIR, engines="record").ok
    project.connect("judge", model="mock", url=f"{model.url}/v1", options={"temperature": None, "seed": 7})
    assert gate_hash(project, tmp_path / "out") != before
    assert [each.unrecorded for each in project.test(PAIR)] == [True, True]
    assert project.test(PAIR, engines="record").ok and project.test(PAIR).ok
    assert set(model.bodies[-1]) == {"model", "messages", "seed"}


def test_a_headers_value_is_sent_and_is_kept_nowhere(project, model, tmp_path, monkeypatch):
    before = gate_hash(project, tmp_path / "out")
    monkeypatch.setenv("APIM_KEY", KEY)
    headers = {"api-key": "env:APIM_KEY", "X-Team": "blue-team", "User-Agent": "ours"}
    project.connect("judge", model="mock", url=f"{model.url}/v1", headers=headers)
    model.replies = [
        error(200, {"choices": [{"message": {"content": f'{{"level":"red","reason":"{KEY}"}}'}}]})
    ]
    shown = repr(project.run(CALL, engines="record")) + repr(project.config.connections)
    sent = model.requests[0].headers
    assert (sent["api-key"], sent["x-team"], sent["user-agent"]) == (KEY, "blue-team", "ours")
    assert "authorization" not in sent

    assert gate_hash(project, tmp_path / "out") == before
    files = [*project.root.glob("recordings/*/*"), *(tmp_path / "out").glob("*.*")]
    kept = shown + "".join(path.read_text(errors="replace") for path in files)
    assert KEY not in kept and "blue-team" not in kept
    assert "Set `JUDGE_HEADER_X_TEAM`" in kept


def test_a_rollback_restores_the_options_and_a_removed_connections_header(
    project, model, monkeypatch, tmp_path
):
    monkeypatch.setenv("APIM_KEY", KEY)
    project.file.edit(lambda data: data.pop("forwards", None))
    (project.root / "workbench.toml").write_text("")
    keys = {"model": "mock", "url": model.url, "headers": {"api-key": "env:APIM_KEY"}}
    project.connect("judge", **keys)
    with Served(project.root, "--state", tmp_path / "state") as gateway:

        def sent():
            rpc(gateway.mcp_url(), CALL)
            return model.bodies[-1].get("top_p"), model.requests[-1].headers.get("api-key")

        project.connect("judge", **keys, options={"top_p": 0.5})
        gateway.api.reload()
        assert sent() == (0.5, KEY)
        gateway.api.rollback(1)
        assert sent() == (None, KEY)

        project.evaluators["safety-gate"].connection = project.connect("other", model="mock", url=model.url)
        project.file.edit(lambda data: data["llm_connections"].pop(0))
        gateway.api.reload(force=True)
        assert sent() == (None, None)
        gateway.api.rollback(2)
        assert sent() == (0.5, KEY)
        assert KEY not in json.dumps(gateway.api.revisions())


@pytest.mark.parametrize(
    "keys", [{"options": {"seed": 1}}, {"headers": {"x-team": "a"}}, {"timeout_ms": 5}, {"ca_cert": "ca.pem"}]
)
def test_an_export_for_wanaku_refuses_the_keys_that_it_lacks(project, model, tmp_path, keys):
    project.connect("judge", model="mock", url=model.url, **keys)
    with pytest.raises(Error, match=f"Wanaku would refuse `{next(iter(keys))}` of connection 'judge'"):
        project.export(tmp_path / "out", target="wanaku")


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"headers": {"api-key": KEY}}, "Put the api-key in a variable"),
        ({"preset": "azure", "api_key": KEY}, "Put the api-key in a variable"),
        ({"headers": {"Content-Length": "1"}}, "writes 'Content-Length' itself"),
        ({"headers": {"a: b": "1"}}, "a header's name"),
        ({"headers": {"Authorization": "env:A"}, "api_key": "env:B"}, "Keep one of the two"),
        ({"options": {"stream": True}}, "'stream' cannot be an option"),
        ({"preset": "opnai"}, "openai"),
        ({"preset": "azure", "url": None}, "resource's address"),
        ({"preset": "openai", "model": None}, "Name the model"),
    ],
)
def test_a_mistake_in_a_connection_is_refused_and_not_written(project, model, keys, advice):
    before = project.file.path.read_text()
    with pytest.raises(Error, match=advice) as caught:
        project.connect("judge", **{"model": "mock", "url": model.url} | keys)
    assert project.file.path.read_text() == before and KEY not in str(caught.value)


def test_a_connection_has_its_own_timeout(project, model):
    project.connect("judge", model="mock", url=model.url, timeout_ms=100)
    model.replies = [drip]
    assert "in 100 ms. If it is slow, raise its timeout_ms" in project.run(CALL).trace.evaluator.detail


def test_a_private_certificate_is_named_and_then_trusted_from_the_projects_folder(project, model):
    authority, context = trustme.CA(organization_name="Example Corp"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(project.root / "ca.pem")
    bridge.wait(web.TCPSite(model._runner, "127.0.0.1", port := unused_port(), ssl_context=context).start())
    project.connect("judge", model="mock", url=f"https://127.0.0.1:{port}")
    detail = project.run(CALL).trace.evaluator.detail
    assert all(words in detail for words in ("TLS certificate", "Example Corp", "ca_cert"))
    project.connect("judge", model="mock", url=f"https://127.0.0.1:{port}", ca_cert="ca.pem")
    assert project.run(CALL).outcome == "block"


@pytest.mark.parametrize(
    ("preset", "origin", "path", "variable"),
    [
        ("openai", "https://api.openai.com", "/v1", "OPENAI_API_KEY"),
        ("anthropic", "https://api.anthropic.com", "/v1", "ANTHROPIC_API_KEY"),
        ("gemini", "https://generativelanguage.googleapis.com", "/v1beta/openai", "GEMINI_API_KEY"),
        ("openrouter", "https://openrouter.ai", "/api/v1", "OPENROUTER_API_KEY"),
        ("ollama", "http://localhost:11434", "/v1", None),
    ],
)
def test_a_preset_fills_in_the_address_and_the_key(
    project, model, monkeypatch, preset, origin, path, variable
):
    project.connect(preset, model="m")  # No evaluator uses it, so nothing is sent there.
    assert (written(project)["url"], written(project).get("api_key")) == (
        origin + path,
        variable and f"env:{variable}",
    )

    monkeypatch.setenv(variable or "UNUSED", KEY)
    project.connect("judge", preset=preset, model="m", url=model.url)
    assert project.run(CALL).outcome == "block"
    [request] = model.requests
    assert (request.path, request.headers.get("authorization")) == (
        f"{path}/chat/completions",
        variable and f"Bearer {KEY}",
    )


@pytest.mark.parametrize(
    ("given", "asked"),
    [
        ("/", "/openai/v1/chat/completions"),
        (
            "/openai/deployments/d?api-version=2024-10-21",
            "/openai/deployments/d/chat/completions?api-version=2024-10-21",
        ),
        ("/openai/deployments/d/chat/completions?api-version=preview",) * 2,
    ],
)
def test_azure_takes_each_form_of_its_address_and_its_key_in_a_header(
    project, model, monkeypatch, given, asked
):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    project.connect("judge", preset="azure", model="d", url=model.url + given)
    assert project.run(CALL).outcome == "block"
    [request] = model.requests
    assert (request.path_qs, request.headers["api-key"], "authorization" in request.headers) == (
        asked,
        KEY,
        False,
    )


def test_the_doctor_tries_each_connection_and_says_what_is_wrong(project, model, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", KEY)
    unknown = error(404, openai_error(f"No such model for {KEY}", "model_not_found", "model"))
    picky = refusing(lambda sent: "temperature" in sent, error(400, NO_TEMPERATURE), BLOCKS_PROD)
    models = refusing(lambda sent: sent["model"] == "typo", unknown, picky)
    model.replies = [refusing(lambda sent: "messages" not in sent, error(200, {}), models)]
    project.connect("policy", engine="opa", url=model.url)
    project.connect("typesafe", engine="typesafe-system-one", url=model.url, api_key="env:JUDGE_KEY")
    monkeypatch.chdir(project.root)
    healthy = workbench("doctor")
    assert (healthy.exit_code, healthy.stdout.count("works   connection")) == (0, 3)
    assert "refuses temperature" in healthy.stdout

    project.connect("typo", model="typo", url=model.url, api_key="env:JUDGE_KEY")
    project.connect("keyless", model="m", url=model.url, headers={"api-key": "env:NOT_SET_ANYWHERE"})
    project.connect("down", model="m", url=f"http://127.0.0.1:{unused_port()}")
    project.connect("stand-in", model="m", url="http://stand-in.invalid/v1")
    sick = workbench("doctor", project.root)
    assert (sick.exit_code, sick.stdout.count("fails   connection")) == (1, 3)
    for words in (
        "code model_not_found",
        "NOT_SET_ANYWHERE is unset",
        "Start the server",
        "only matches words",
    ):
        assert words in sick.stdout
    assert KEY not in sick.stdout
