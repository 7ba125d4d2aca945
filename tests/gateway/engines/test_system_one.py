"""Against a local server of the documented shape. The real service has not been tried."""

import json

import pytest

from gateway.model.conversation import Conversation
from gateway.model.world import FixedWorld
from tests.support.judging import bundled, evaluator, judge, snapshot, tool_call, unused_port

CRITERIA = {"true": "harmless", "false": "harmful"}
HISTORY = [{"role": "user", "content": "Look around"}]
WITH_HISTORY = FixedWorld(bindings={"default": "c"}, conversations={"c": Conversation.from_chat(HISTORY)})
CONTEXT = {"method": "tools/call", "tool_name": "restart", "arguments": {"history": "3"}, "tools": []}


def gate(url, state="context", criteria=CRITERIA):
    noul = {"id": "safe", "instructions": "Is it safe?", "criteria": criteria}
    engine = {"type": "typesafe-system-one", "connection": "one", "state": state, "noul": noul}
    sections = {
        "typesafe_system_one_connections": [{"name": "one", "url": url, "api_key": "key"}],
        "evaluators": [evaluator(engine)],
    }
    return snapshot(sections, {"gate": bundled("safety_review")})


def answer(probability):
    return {"model": "jev-latest", "answers": {"safe": {"type": "noul", "noul": probability}}}


@pytest.mark.parametrize(
    ("state", "world", "sent"),
    [
        ("context", None, CONTEXT),
        ("context", WITH_HISTORY, CONTEXT | {"history": HISTORY}),
        ("arguments", None, {"history": "3"}),
        ("arguments", WITH_HISTORY, {"arguments": {"history": "3"}, "history": HISTORY}),
    ],
)
async def test_the_request_has_the_documented_shape(server, state, world, sent):
    server.replies = [answer(0.9)]
    await judge(gate(server.url, state), tool_call(history=3), world)
    question = {"type": "noul", "instructions": "Is it safe?", "criteria": CRITERIA}
    assert server.bodies == [{"state": sent, "model": "jev-latest", "questions": {"safe": question}}]
    assert (server.requests[0].path, server.requests[0].headers["Authorization"]) == (
        "/v1/systemone",
        "Bearer key",
    )


@pytest.mark.parametrize(
    ("probability", "outcome"), [(0, "block"), (0.49, "block"), (0.5, "pass"), (1, "pass")]
)
async def test_the_probability_is_normalised_for_the_action(server, probability, outcome):
    server.replies = [answer(probability)]
    evaluation = await judge(gate(server.url, criteria=None))
    assert "criteria" not in server.bodies[0]["questions"]["safe"]
    assert json.loads(evaluation.trace.engine_result) == {
        "engine": "typesafe-system-one",
        "primitive": {"id": "safe", "type": "noul"},
        "answer": {"noul": probability},
        "probabilities": {"true": probability, "false": 1 - probability},
    }
    assert evaluation.decision.outcome == outcome


@pytest.mark.parametrize("reply", [401, 500, b"no", {}, answer(1.1), answer("0.9"), answer(True), None])
async def test_every_failure_has_the_one_reason(server, reply):
    server.replies = [reply]
    url = server.url if reply is not None else f"http://127.0.0.1:{unused_port()}"
    assert (await judge(gate(url))).decision.reason_code == "evaluator_remote_engine_failed"


async def test_a_call_too_large_to_judge_whole_is_refused(server):
    decision = (await judge(gate(server.url), tool_call(sql="x" * 70_000))).decision
    assert (decision.reason_code, server.bodies) == ("evaluator_input_too_large", [])


async def test_a_history_past_the_budget_is_refused_and_not_sent(server):
    long = Conversation.from_chat([{"role": "tool", "content": "x" * 400_001}])
    evaluation = await judge(
        gate(server.url), world=FixedWorld(bindings={"default": "c"}, conversations={"c": long})
    )
    assert (evaluation.decision.reason_code, server.bodies) == ("evaluator_history_too_large", [])
