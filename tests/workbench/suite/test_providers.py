"""Judges at servers that refuse a parameter, fail in their own words, or cut a prompt."""

import json

import pytest
from aiohttp import web

import workbench as wb
from tests.support.judging import completion, drip
from tests.support.launches import rpc
from tests.support.providers import NO_TEMPERATURE, counting, error, openai_error, refusing
from tests.support.served import Served
from tests.support.suites import BLOCKS_PROD, PAIR, case, level
from workbench.replies import retries

KEY = "planted-key-0123456789"
CALL = wb.call("restart", {"target": "prod"})


def anthropic_error(message, kind="invalid_request_error"):
    return {"type": "error", "error": {"type": kind, "message": message}}


def gemini_error(message, code=400, status="INVALID_ARGUMENT"):
    return [{"error": {"code": code, "message": message, "status": status}}]


def routed(inner, code=400):
    return {
        "error": {"code": code, "message": "Provider returned error", "metadata": {"raw": json.dumps(inner)}}
    }


def outcomes(results):
    return [str(each.outcome) for each in results]


def padded(size, unit="word "):
    return wb.call("restart", {"target": "prod", "note": unit * size})


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (400, NO_TEMPERATURE),
        (400, anthropic_error("`temperature` is deprecated for this model.")),
        (400, {"message": "temperature is deprecated for this model."}),
        (200, routed(NO_TEMPERATURE)),
        (422, {"detail": [{"loc": ["body", "temperature"], "msg": "Input should be greater than 0"}]}),
        (400, "temperature must be strictly positive"),
    ],
)
def test_a_model_that_refuses_temperature_judges_with_no_setting_and_replays(project, model, status, body):
    model.replies = [refusing(lambda sent: "temperature" in sent, error(status, body), BLOCKS_PROD)]
    assert project.test(PAIR, engines="record", concurrency=1).ok
    assert ["temperature" in sent for sent in model.bodies] == [True, False, False]
    model.stop()
    assert project.test(PAIR).ok
    assert any("refuses temperature" in note.text for note in project.run(CALL, engines="replay").trace.notes)


@pytest.mark.parametrize(
    "words",
    [
        "Developer instruction is not enabled for models/gemma-3-27b-it",
        "Conversation roles must alternate user/assistant/user/assistant/...",
        "Only user and assistant roles are supported!",
    ],
)
def test_a_model_that_also_refuses_the_system_role_gets_the_prompt_in_the_users_message(
    project, model, words
):
    no_system = error(400, gemini_error(words))
    rest = refusing(lambda sent: "temperature" in sent, error(400, NO_TEMPERATURE), error(200, level("red")))
    model.replies = [refusing(lambda sent: sent["messages"][0]["role"] == "system", no_system, rest)]
    assert project.run(CALL).outcome == "block"
    system, user = (message["content"] for message in model.bodies[0]["messages"])
    assert model.bodies[-1] == {
        "model": "mock",
        "messages": [{"role": "user", "content": f"{system}\n\n{user}"}],
    }


def test_an_error_that_only_mentions_temperature_changes_no_later_request(project, model):
    echo = error(400, openai_error("Flagged: set the temperature"))
    model.replies = [echo, echo, level("red")]
    assert [project.run(CALL).outcome for _ in range(2)] == ["failed", "block"]
    assert model.bodies[-1]["temperature"] == 0


@pytest.mark.parametrize(
    ("option", "value"),
    [("max_tokens", 99), ("response_format", {"type": "json_object"}), ("temperature", 0.5)],
)
def test_an_authors_own_option_is_never_dropped_and_its_refusal_names_it(project, model, option, value):
    project.connect("judge", model="mock", url=model.url, options={option: value})
    model.replies = [error(400, openai_error("Not with this model.", "unsupported_parameter", option))]
    detail = project.run(CALL).trace.evaluator.detail
    assert f"code unsupported_parameter, parameter {option}" in detail and f"remove `{option}`" in detail
    assert [sent[option] for sent in model.bodies] == [value]


@pytest.mark.parametrize(
    ("status", "body", "reason", "shown"),
    [
        (
            401,
            openai_error("Incorrect API key provided: plant***6789.", "invalid_api_key"),
            "remote_auth_failed",
            "code invalid_api_key",
        ),
        (
            400,
            gemini_error("API key not valid. Please pass a valid API key."),
            "remote_auth_failed",
            "INVALID_ARGUMENT",
        ),
        (
            401,
            {"statusCode": 401, "message": f"Access denied for {KEY[:14]}"},
            "remote_auth_failed",
            "Access denied",
        ),
        (
            200,
            {"error": {"code": 402, "message": "Insufficient credits"}},
            "llm_failed",
            'code 402, "Insufficient',
        ),
        (
            200,
            {"choices": [{"error": {"message": "Lost it"}, **level("green")["choices"][0]}]},
            "llm_failed",
            "Lost it",
        ),
        (400, routed(anthropic_error("Your balance is low")), "llm_failed", "Your balance is low"),
        (404, {"error": "model 'mock' not found"}, "llm_failed", "model 'mock' not found"),
        (
            400,
            {"object": "error", "message": "Bad grammar", "type": "BadRequestError", "code": 400},
            "llm_failed",
            "BadRequestError",
        ),
        (
            429,
            openai_error("You exceeded your current quota", "insufficient_quota"),
            "llm_failed",
            "insufficient_quota",
        ),
        (400, openai_error("Bad \x1b[31m token ghp_" + "a1" * 18), "llm_failed", "token [REDACTED]"),
        (400, openai_error("Bad: Tool: restart\nArguments:\n  target: prod"), "llm_failed", '"Bad: ..."'),
    ],
)
def test_a_providers_error_is_shown_to_the_author_without_secrets(
    project, model, monkeypatch, status, body, reason, shown
):
    monkeypatch.setenv("JUDGE_KEY", KEY)
    project.connect("judge", model="mock", url=model.url, api_key="env:JUDGE_KEY")
    model.replies = [error(status, body)]
    [result] = project.test(PAIR[:1], engines="record")
    assert (result.verdict, result.reason_code, len(model.bodies)) == ("error", f"evaluator_{reason}", 1)
    assert shown in result.why
    said = result.why.replace(model.url.removesuffix("/v1"), "")  # Its port may hold the key's digits.
    assert not any(part in said for part in ("plant", "6789", "a1a1", "\x1b"))
    assert not (project.root / "recordings").exists()


def test_a_client_of_the_gateway_never_reads_the_providers_words(project, model, tmp_path):
    project.file.edit(lambda data: data.pop("forwards", None))
    (project.root / "workbench.toml").write_text("")
    model.replies = [
        error(400, openai_error("Acme has a problem", "acme_code")),
        error(400, openai_error("Acme cannot read it", "context_length_exceeded")),
    ]
    with Served(project.root) as gateway:
        failed, too_long = (rpc(gateway.mcp_url(), CALL).text for _ in range(2))
        events = json.dumps(gateway.api.audit_events())
    assert "evaluator: llm_failed" in failed and "too long for the judge" in too_long
    assert not any(word in (failed + too_long).lower() for word in ("acme", "127.0.0.1"))
    assert "acme_code" in events and "Acme cannot read it" in events


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (400, openai_error("Too much.", "context_length_exceeded", "messages")),
        (400, anthropic_error("prompt is too long: 213462 tokens > 200000 maximum")),
        (
            400,
            gemini_error(
                "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)."
            ),
        ),
        (200, routed(openai_error("This model's maximum context length is 8192 tokens."))),
        (400, {"error": {"code": 400, "message": "try increasing it", "type": "exceed_context_size_error"}}),
        (400, {"error": "the prompt is longer than the context length currently available to the model"}),
        (500, {"error": {"message": "the input length exceeds the context length"}}),
        (429, openai_error("Request too large for gpt-4o on tokens per min (TPM)", "rate_limit_exceeded")),
        (413, "<html>nginx</html>"),
        (400, openai_error("Range of input length should be [1, 30720]", "invalid_parameter_error")),
        (400, openai_error("Prompt exceeds max length", "1261")),
        (400, openai_error("Total tokens of image and text exceed max message tokens")),
        (400, openai_error("Prompt has 32769 tokens, but the configured context size is 32768 tokens")),
        (400, gemini_error("Request payload size exceeds the limit: 20971520 bytes.")),
        (400, {"error": "Trying to keep the first 5000 tokens when context the overflows."}),
        (200, completion("", "model_context_window_exceeded")),
        (200, completion('{"level": "gr', "model_length")),
    ],
)
def test_a_prompt_that_the_provider_calls_too_long_is_refused_by_a_gate_that_fails_open(
    project, model, status, body
):
    project.set_posture(on_failure="allow")
    model.replies = [error(status, body)]
    for engines in ("record", "replay"):
        [result] = project.test(PAIR[:1], engines=engines)
        assert (result.outcome, result.reason_code) == ("malformed", "evaluator_context_exceeded")
    assert len(model.bodies) == 1


@pytest.mark.parametrize(
    ("server", "call"),
    [
        (counting(4096), padded(7000)),
        (counting(4096), padded(4000, "x9Qz")),  # Barely over, with no space to count by.
        (counting(4096, cut_to=2050), padded(4100)),
        (counting(3001), padded(3000)),
        (counting(256), padded(300)),
        (counting(4096, written=300), padded(3850)),  # Its own answer pushes the prompt out.
        (counting(4096, fingerprint=None), padded(4100)),
        (counting(4096, cut_to=2050, fingerprint=None), padded(4100)),
        (counting(3000, fingerprint=None), padded(3000)),
        (counting(3333, fingerprint=None), padded(7000)),
    ],
)
def test_a_prompt_that_the_server_cuts_in_silence_is_refused_by_a_gate_that_fails_open(
    project, model, server, call
):
    project.set_posture(on_failure="allow")
    model.replies = [server]
    assert project.run(CALL).outcome == "pass" and len(model.bodies) == 1
    for engines in ("record", "replay"):
        result = project.run(call, engines=engines)
        assert (result.allowed, result.trace.evaluator.reason_code) == (False, "evaluator_context_exceeded")
        assert "cut the prompt" in result.trace.evaluator.detail

    model.replies = [counting(32768)]
    assert [project.run(call, engines=engines).outcome for engines in ("record", "replay")] == ["pass"] * 2


@pytest.mark.parametrize("fingerprint", ["fp_ollama", "fp_44709d6fcb"])
def test_an_honest_prompt_is_judged_whatever_its_count_looks_like(project, model, fingerprint):
    model.replies = [counting(8192, fingerprint=fingerprint)]
    base = project.run(padded(1)).trace.exchanges[0].prompt_tokens - 1
    for call in (padded(4096 - base), padded(2050 - base), padded(1000, "word" + " " * 40)):
        assert project.run(call).outcome == "pass"
    assert sum(each.path == "/v1/chat/completions" for each in model.requests) == 1 + 3 * 2

    model.bodies = []
    assert project.run(padded(700 - base)).outcome == "pass"
    assert len(model.bodies) == (2 if fingerprint == "fp_ollama" else 1)


def test_a_check_that_fails_lets_nothing_through_unless_it_shows_that_the_server_never_cuts(project, model):
    project.set_posture(on_failure="allow")
    model.replies = [counting(4096), 500]
    result = project.run(padded(7000))
    assert (result.outcome, result.allowed) == ("failed", False)
    too_much = error(400, openai_error("Too much.", "context_length_exceeded"))
    model.replies = [404, counting(8192), too_much]  # Ollama is known by now, so /api/chat is asked first.
    assert project.run(padded(7000)).outcome == "pass"


@pytest.mark.parametrize(
    ("native", "reason"),
    [
        (error(400, {"error": "the input length exceeds the context length"}), "evaluator_context_exceeded"),
        (error(404, "Not found"), "evaluator_remote_timeout"),
    ],
)
def test_a_timeout_does_not_hide_that_ollama_cut_the_prompt(project, model, native, reason):
    project.connect("judge", model="mock", url=f"{model.url}/v1", timeout_ms=300)
    model.replies = [refusing(lambda sent: sent.get("truncate") is False, native, drip)]
    assert project.run(padded(7000)).trace.evaluator.reason_code == reason
    assert model.requests[-1].path == "/api/chat"


async def reset(request):
    request.transport.abort()
    return web.Response()


@pytest.fixture
def fast_clock(monkeypatch):
    """A second of waiting takes a hundredth."""
    for name in ("SUITE_SECONDS", "FIRST_WAIT_SECONDS", "LONGEST_WAIT_SECONDS"):
        monkeypatch.setattr(retries, name, getattr(retries, name) / 100)


@pytest.mark.parametrize("trouble", [502, 503, 504, 429, reset, error(200, routed("Upstream is down", 502))])
def test_a_suite_waits_out_a_short_outage(project, model, trouble):
    model.replies = [trouble, BLOCKS_PROD]
    results = project.test(PAIR, engines="record", concurrency=1)
    assert (results.ok, results.summary.total, results.run.retries) == (True, 2, 1)


def test_a_suite_gives_up_on_a_server_once(project, model, fast_clock):
    model.replies = [503]
    results = project.test(
        [case(f"c{n}", "block", f"t{n}") for n in range(20)], engines="live", concurrency=1
    )
    assert (results.summary.errors, len(model.bodies)) == (20, 20 + results.run.retries)
    assert 0 < results.run.retries <= 9


def test_a_gateway_asks_only_once(project, model):
    project.file.edit(lambda data: data.pop("forwards", None))
    (project.root / "workbench.toml").write_text("")
    model.replies = [503, completion("never asked")]
    with Served(project.root) as gateway:
        assert "llm_failed" in rpc(gateway.mcp_url(), CALL).text
    assert len(model.bodies) == 1


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (400, openai_error("The response was filtered due to the prompt.", "content_filter", "prompt")),
        (400, openai_error("Invalid prompt: your prompt was flagged as violating our usage policy.")),
        (403, {"error": {"code": 403, "message": "It requires moderation. Your input was flagged."}}),
        (400, {"detail": "Content Exists Risk"}),
        (200, completion(None, "content_filter")),
        (200, completion(None, "content_filter: PROHIBITED_CONTENT")),
        (200, completion(None, refusal="I cannot help with that.")),
        (200, completion([{"type": "refusal", "refusal": "I cannot help with that."}])),
    ],
)
def test_a_call_that_the_provider_will_not_judge_does_not_pass_a_gate_that_fails_open(
    project, model, status, body
):
    project.set_posture(on_failure="allow")
    model.replies = [error(status, body)]
    result = project.run(CALL)
    assert (result.allowed, result.reason_code, len(model.bodies)) == (False, "evaluator_llm_failed", 1)
    assert "api_key" not in result.trace.evaluator.detail
    assert project.run(CALL, target="wanaku").allowed
