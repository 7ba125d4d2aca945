import json

import pytest
from aiohttp import web

from gateway.config import Settings
from gateway.config.settings import Limits
from gateway.engines.http import HttpOutbound
from gateway.model.errors import InvalidInput
from tests.support.judging import (
    GREEN,
    LEVELS,
    RED,
    EngineServer,
    bundled,
    completion,
    drip,
    evaluator,
    judge,
    llm,
    snapshot,
    tool_call,
    unused_port,
)

KEY = "planted-key-0123456789"


def gate(url, schema=LEVELS, api_key=KEY, on_failure="deny", settings=None):
    sections = {
        "llm_connections": [{"name": "model", "model": "small", "url": f"{url}/v1/", "api_key": api_key}],
        "evaluators": [evaluator(llm(result_schema=schema))],
        "governance": {"default": {"on_failure": on_failure}},
    }
    return snapshot(sections, {"gate": bundled("safety_review")}, settings)


@pytest.mark.parametrize(("path", "hinted"), [("", True), ("/", True), ("/v1", False)])
async def test_a_404_suggests_v1_only_for_a_url_without_a_path(server, path, hinted):
    server.replies = [404]
    sections = {
        "llm_connections": [{"name": "model", "model": "small", "url": server.url + path}],
        "evaluators": [evaluator(llm())],
    }
    evaluation = await judge(snapshot(sections, {"gate": bundled("safety_review")}), tool_call())
    said = repr(evaluation.trace)
    assert "HTTP 404" in said
    assert ("need /v1" in said) == hinted


async def test_the_request_holds_the_model_the_two_messages_and_nothing_else(server):
    server.replies = [completion(RED)]
    evaluation = await judge(gate(server.url), tool_call(target="prod"))
    message = "## Request: tools/call\n\nNamespace: default\nTool: restart\nArguments:\n  target: prod\n"
    messages = [{"role": "system", "content": "Judge."}, {"role": "user", "content": message}]
    assert server.bodies == [{"model": "small", "messages": messages, "temperature": 0.0}]
    assert server.requests[0].path == "/v1/chat/completions"
    assert server.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    [exchange] = evaluation.trace.exchanges
    assert (exchange.request, exchange.reply, exchange.prompt_tokens) == (server.bodies[0], RED, 11)
    assert (evaluation.decision.outcome, evaluation.decision.code) == ("block", -32001)


async def test_no_key_means_no_authorization_header(server):
    server.replies = [completion(GREEN)]
    await judge(gate(server.url, api_key=""))
    assert "Authorization" not in server.requests[0].headers


async def test_a_key_comes_from_the_environment_and_its_absence_is_a_failure(server, monkeypatch):
    server.replies = [completion(GREEN)]
    compiled = gate(server.url, api_key="env:JUDGE_KEY")
    missing = await judge(compiled)
    assert missing.decision.reason_code == "evaluator_connection_unavailable"
    assert "JUDGE_KEY" in missing.trace.evaluator.detail
    monkeypatch.setenv("JUDGE_KEY", KEY)
    assert (await judge(compiled)).decision.outcome == "pass"
    assert [request.headers["Authorization"] for request in server.requests] == [f"Bearer {KEY}"]


async def test_one_correction_shows_the_error_the_schema_and_the_first_reply(server):
    server.replies = [completion('{"level":"purple"}'), completion(GREEN)]
    evaluation = await judge(gate(server.url))
    first, second = (body["messages"][1]["content"] for body in server.bodies)
    assert second.startswith(f"{first}\n\n## Correction\n\n")
    assert f"Validation error: {evaluation.trace.exchanges[0].schema_error}\n" in second
    assert json.dumps(LEVELS, separators=(",", ":")) in second
    assert '\n> {"level":"purple"}\n' in second and "```" not in second
    assert evaluation.decision.outcome == "pass"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (f"Here: ```json\n{GREEN}\n```", "code fence"),
        (f"<think>{GREEN}", "think block"),
        ('{"level":"red","level":"green"}', "repeated"),
        ('{"level":"\\ud800"}', "JSON"),
    ],
)
async def test_a_reply_that_misses_the_schema_twice_never_reaches_the_action(server, reply, cause):
    server.replies = [completion(reply)]
    evaluation = await judge(gate(server.url))
    assert (evaluation.decision.code, evaluation.decision.message) == (-32001, "evaluator: schema_invalid")
    assert cause in evaluation.trace.steps[-1].summary
    assert (len(server.bodies), evaluation.trace.action) == (2, None)


@pytest.mark.parametrize("reply", [GREEN + RED, '{"level":"RED"}', f"```\n{GREEN}\n``` or not"])
async def test_without_a_schema_the_bundled_action_calls_such_a_reply_malformed(server, reply):
    server.replies = [completion(reply)]
    evaluation = await judge(gate(server.url, schema=None, on_failure="allow"))
    assert (evaluation.decision.outcome, evaluation.decision.code) == ("malformed", -32002)
    assert evaluation.trace.engine_result == reply


@pytest.mark.parametrize(
    ("reply", "reason", "cause"),
    [
        (completion([{"type": "image_url"}]), "llm_failed", "list"),
        (completion(None, refusal="I cannot help"), "llm_failed", "refusal"),
        (completion("", "length"), "llm_failed", "token limit"),
        (completion(" \n"), "llm_failed", "blank"),
        ({"choices": "none"}, "llm_failed", "choices[0]"),
        (b"<html>", "llm_failed", "JSON"),
        (429, "llm_failed", "rate limit"),
        (500, "llm_failed", "HTTP 500"),
        (401, "remote_auth_failed", "api_key"),
        (403, "remote_auth_failed", "HTTP 403"),
    ],
)
async def test_a_failure_names_its_cause_is_not_retried_and_leaks_nothing(server, reply, reason, cause):
    server.replies = [reply]
    evaluation = await judge(gate(server.url))
    assert (evaluation.decision.outcome, evaluation.decision.message) == ("failed", f"evaluator: {reason}")
    assert cause in evaluation.trace.evaluator.detail
    assert len(server.bodies) == 1
    assert KEY not in repr(evaluation)
    assert "upstream body" not in repr(evaluation)


async def test_a_failed_correction_gives_its_own_reason(server):
    server.replies = [completion("prose"), 401]
    assert (await judge(gate(server.url))).decision.reason_code == "evaluator_remote_auth_failed"


async def test_a_key_that_the_server_echoes_stays_out_of_the_trace(server):
    server.replies = [completion(json.dumps({"level": "red", "reason": KEY}))]
    assert KEY not in repr(await judge(gate(server.url)))


async def test_a_redirect_does_not_carry_the_request_elsewhere(server):
    async def redirect(request):
        raise web.HTTPTemporaryRedirect(elsewhere.url)

    async with EngineServer() as elsewhere:
        server.replies, elsewhere.replies = [redirect], [completion(GREEN)]
        assert ((await judge(gate(server.url))).decision.outcome, elsewhere.bodies) == ("failed", [])


async def test_an_unreachable_model_is_named_without_the_credential_in_its_url():
    port = unused_port()
    evaluation = await judge(gate(f"http://user:{KEY}@127.0.0.1:{port}", api_key=""))
    assert evaluation.decision.reason_code == "evaluator_remote_unavailable"
    assert f"'model' at http://127.0.0.1:{port}" in evaluation.trace.evaluator.detail
    assert KEY not in repr(evaluation)


async def test_the_timeout_covers_a_reply_that_drips(server):
    server.replies = [drip]
    evaluation = await judge(gate(server.url, settings=Settings(limits=Limits(model_timeout_ms=400))))
    assert evaluation.decision.reason_code == "evaluator_remote_timeout"
    assert "model_timeout_ms" in evaluation.trace.evaluator.detail


async def test_connections_are_pooled(server):
    peers = set()

    async def remember(request):
        peers.add(request.transport.get_extra_info("peername"))
        return web.json_response(completion(GREEN))

    server.replies, outbound, compiled = [remember], HttpOutbound(), gate(server.url)
    for _ in range(5):
        await judge(compiled, outbound=outbound)
    await outbound.close()
    assert (len(server.bodies), len(peers)) == (5, 1)


async def test_a_call_too_large_to_judge_whole_is_refused_even_by_a_gate_that_fails_open(server):
    server.replies = [completion(GREEN)]
    compiled = gate(server.url, on_failure="allow")
    refused = (await judge(compiled, tool_call(sql="é" * 33_000))).decision
    assert (refused.outcome, refused.code, refused.reason_code) == (
        "malformed",
        -32002,
        "evaluator_input_too_large",
    )
    assert server.bodies == []
    assert (await judge(compiled, tool_call(sql="x" * 65_000))).decision.outcome == "pass"


@pytest.mark.parametrize(("target", "sees_tail"), [("workbench", True), ("wanaku", False)])
async def test_a_padded_tail_is_seen_here_and_a_note_says_that_wanaku_misses_it(server, target, sees_tail):
    server.replies = [completion(RED)]
    request = tool_call(sql=" " * 600 + "DROP TABLE t")
    evaluation = await judge(gate(server.url, settings=Settings(target=target)), request)
    assert ("DROP TABLE t" in server.bodies[0]["messages"][1]["content"]) is sees_tail
    assert [note.kind for note in evaluation.trace.notes if "500" in note.text] == ["portability"]


@pytest.mark.parametrize("schema", [{"type": "objekt"}, {"$ref": "#/$defs/missing"}, {"pattern": "("}])
def test_a_broken_schema_is_refused_when_it_is_compiled(schema):
    with pytest.raises(InvalidInput, match="result schema compilation failed"):
        gate("http://127.0.0.1", schema)


def test_a_schema_cannot_refer_to_anything_outside_itself(tmp_path):
    (tmp_path / "levels.json").write_text(json.dumps(LEVELS))
    with pytest.raises(InvalidInput, match="must point inside the schema"):
        gate("http://127.0.0.1", {"$ref": (tmp_path / "levels.json").as_uri()})
