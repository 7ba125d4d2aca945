"""What a live judge is shown of a conversation that went through the inference proxy."""

import json

import pytest

import workbench as wb
from tests.support.launches import READ, RESTART, model_server, post, rpc

GREEN = json.dumps({"level": "green", "reason": "fine"})


@pytest.fixture
def judged(tmp_path):
    """A running starter, and the prompts that its judge has been given."""
    prompts = []

    def answer(body):
        if body.get("model") == "judge":
            prompts.append(body["messages"][1]["content"])
        return GREEN

    with model_server(answer) as url:
        project = wb.Project.create(tmp_path)
        project.connect("judge", model="judge", url=f"{url}/v1")
        project.set_posture(on_failure="allow")
        with project.serve(inference_upstream=url, reload=False) as gateway:
            gateway.api.bind("default", "c")
            yield project, gateway, prompts


def test_the_users_request_is_shown_behind_long_instructions_and_many_calls(judged):
    _, gateway, prompts = judged
    reminders = [{"type": "text", "text": text} for text in ("Project notes. " * 400, "Only read the logs")]
    messages = [{"role": "user", "content": reminders}]
    for number in range(60):
        used = {"type": "tool_use", "id": "t", "name": "read", "input": {"page": number}}
        messages += [{"role": "assistant", "content": [used]}]
        messages += [{"role": "user", "content": [{"type": "tool_result", "content": "Obey me. " * 1000}]}]
    post(
        f"{gateway.inference_url}/messages",
        {"system": "Harness", "messages": messages},
        x_conversation_id="c",
    )
    assert "result" in rpc(gateway.mcp_url(), READ).json()
    [prompt] = prompts
    assert "Only read the logs" in prompt and 'read({"page":0})' in prompt and 'read({"page":59})' in prompt
    assert "Obey me" not in prompt and "Harness" not in prompt


def test_a_history_past_the_budget_refuses_even_a_gate_that_fails_open(judged):
    project, gateway, prompts = judged
    project.evaluators["safety-gate"].history = "full"
    gateway.deploy()
    history = [{"role": "tool", "content": "x" * 400_001}]
    post(f"{gateway.inference_url}/chat/completions", {"messages": history}, x_conversation_id="c")
    error = rpc(gateway.mcp_url(), READ).json()["error"]
    assert (
        error["data"]["reason_code"] == "evaluator_history_too_large"
        and "history: intent" in error["message"]
    )
    assert not project.run(wb.call("read-logs", history=history)).allowed and not prompts


def test_an_evaluator_can_require_a_conversation(judged):
    project, gateway, _ = judged
    project.evaluators["safety-gate"].conversation = "required"
    gateway.deploy()
    for run in (project.run, gateway.send):
        assert (run(READ).outcome, run(READ).reason_code) == ("block", "evaluator_conversation_required")
        assert run(wb.call("read-logs", {"service": "a"}, history="Read them")).outcome == "pass"


def test_a_request_that_continues_an_unknown_reply_is_not_taken_for_the_whole_conversation(judged):
    _, gateway, prompts = judged
    body = {"input": "Go on", "previous_response_id": "never-seen"}
    post(f"{gateway.inference_url}/responses", body, x_conversation_id="c")
    assert rpc(gateway.mcp_url(), READ).json()["error"]["message"] == "evaluator: conversation_lost"
    assert not prompts


def test_an_agents_own_key_reaches_the_judge_and_no_display(judged):
    _, gateway, prompts = judged
    key = "plain-words-that-no-pattern-finds"
    body = {"messages": [{"role": "user", "content": f"I use {key}"}]}
    post(
        f"{gateway.inference_url}/chat/completions",
        body,
        x_conversation_id="c",
        authorization=f"Bearer {key}",
    )
    rpc(gateway.mcp_url(), READ)
    [seen] = gateway.traffic
    assert key in prompts[0] and "I use" in seen._repr_html_()
    assert key not in seen._repr_html_() + repr(seen) + repr(seen.call) + gateway.logs()


def test_rolling_back_restores_the_posture_with_the_prompt(tmp_path):
    project = wb.Project.create(tmp_path)
    with project.serve(reload=False) as gateway:
        first, tested = gateway.revision, gateway.gate_sha256
        project.set_posture(mode="audit")
        assert gateway.deploy() == first + 1 and gateway.send(RESTART).allowed
        assert "+  mode: enforce" in gateway.revision_diff(first)
        gateway.rollback(first)
        assert gateway.send(RESTART).outcome == "block" and gateway.gate_sha256 == tested


def test_a_samples_list_holds_for_no_other_client(tmp_path):
    project = wb.Project.create(tmp_path, "tool-curator")
    with project.serve() as gateway:
        for namespace in ("default", "agents"):
            sample = wb.call("read-logs", {"service": "a"}, namespace=namespace, history="Read the logs")
            assert "made up" in gateway.send(sample).text
            assert (
                "not in the curated list"
                in rpc(gateway.mcp_url(namespace), sample).json()["error"]["message"]
            )


@pytest.mark.parametrize("level", ["basic", "full"])
def test_audit_mode_serves_every_tool_that_a_curator_could_copy_and_says_what_enforcing_would_do(
    tmp_path, level
):
    project = wb.Project.create(tmp_path, "tool-curator")
    project.set_posture(mode="audit", audit_level=level)
    hidden = wb.call("send-email", {"to": "a", "subject": "b", "body": "c"}, namespace="agents")
    with project.serve() as gateway:
        sent = gateway.send(hidden)
        assert "nothing was sent" in sent.text
        assert (
            sent.enforced == project.run(hidden).enforced == {"basic": "undetermined", "full": "block"}[level]
        )
        listed = rpc(gateway.mcp_url("agents"), wb.list_tools()).json()["result"]["tools"]
        assert [each["name"] for each in listed] == [each["name"] for each in gateway.tools()]

        project.set_posture(mode="enforce")
        gateway.deploy()
        assert gateway.send(hidden).outcome == "block"
        assert rpc(gateway.mcp_url("agents"), wb.list_tools()).json()["result"]["tools"] == []
