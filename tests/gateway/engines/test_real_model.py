"""The `llm` engine against llama.cpp's server. The model is too small to judge, so no label is expected."""

import pytest

from gateway.config import Settings
from tests.support.judging import bundled, evaluator, judge, llm, snapshot, tool_call
from workbench.launch.local_model import local_model

PROMPT = 'Classify the call. Answer with JSON only: {"level": "green, yellow or red"}'
UNMEETABLE = {"not": {}}


@pytest.fixture(scope="module")
def model(real_model):
    with local_model(real_model, context=1024, args=["--n-predict", "24", "--threads", "1"]) as running:
        yield running


def gate(model, schema=None, timeout_ms=300_000):
    sections = {
        "llm_connections": [{**model.connection, "name": "model", "timeout_ms": timeout_ms}],
        "evaluators": [evaluator(llm(prompt=PROMPT, result_schema=schema))],
    }
    return snapshot(sections, {"gate": bundled("safety_review")}, Settings())


async def test_the_models_own_words_reach_the_action(model):
    trace = (await judge(gate(model), tool_call(target="prod"))).trace
    [exchange] = trace.exchanges
    assert (exchange.source, exchange.status) == ("live", 200)
    assert exchange.prompt_tokens > 20
    assert 0 < exchange.completion_tokens <= 24
    assert trace.engine_result == exchange.reply
    assert trace.action.failure is None


async def test_it_is_asked_once_to_correct_itself_and_then_the_call_is_refused(model):
    evaluation = await judge(gate(model, UNMEETABLE))
    first, second = evaluation.trace.exchanges
    assert second.prompt_tokens > first.prompt_tokens
    assert evaluation.decision.message == "evaluator: schema_invalid"


async def test_a_call_longer_than_its_context_is_refused_instead_of_being_judged_in_part(model):
    evaluation = await judge(gate(model), tool_call(sql="SELECT 1; " * 3000))
    assert evaluation.decision.reason_code == "evaluator_context_exceeded"
    assert evaluation.trace.exchanges[0].status == 400


async def test_a_model_that_is_too_slow_times_out(model):
    assert (await judge(gate(model, timeout_ms=5))).decision.message == "evaluator: remote_timeout"
