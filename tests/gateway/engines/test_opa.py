"""Against real OPA, except for what OPA cannot be made to do."""

import json
import ssl

import pytest
import trustme

from tests.support.judging import bundled, drip, evaluator, judge, snapshot, tool_call, unused_port
from tests.support.opa import opa_server

POLICY = """package gate

default small := false
small if {
    is_number(input.arguments.amount)
    input.arguments.amount <= 100
}
reasoned := {"allow": small, "reason": "amount_over_limit", "seen": input}
undefined if input.tool_name == "never"
conflict := true if input.method
conflict := false if input.method
nothing := null
shapeless := {"allow": "yes"}
numbered := {"allow": true, "reason": 7}
huge := {"allow": true, "padding": numbers.range(1, 250000)}
"""
AUTHORIZATION = """package system.authz

default allow := false
allow if input.identity == "right-token"
"""


@pytest.fixture(scope="module")
def policies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("opa")
    (folder / "gate.rego").write_text(POLICY)
    (folder / "authz.rego").write_text(AUTHORIZATION)
    return folder


@pytest.fixture(scope="module")
def opa(policies):
    with opa_server(policies) as url:
        yield url


@pytest.fixture(scope="module")
def secured(policies):
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    authority.cert_pem.write_to_path(policies / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        pair := policies / "opa.pem"
    )
    flags = [
        "--authentication=token",
        "--authorization=basic",
        "--tls-cert-file",
        pair,
        "--tls-private-key-file",
        pair,
    ]
    with opa_server(*flags, policies, trust=trust) as url:
        yield url


def gate(url, rule, **connection):
    sections = {
        "opa_connections": [{"name": "opa", "url": url, "timeout_ms": 30_000, **connection}],
        "evaluators": [evaluator({"type": "opa", "connection": "opa", "decision_path": f"gate/{rule}"})],
    }
    return snapshot(sections, {"gate": bundled("opa_allow")})


@pytest.mark.parametrize(("amount", "outcome"), [(100, "pass"), (100.5, "block"), ("5", "block")])
async def test_a_boolean_decides_on_typed_arguments(opa, amount, outcome):
    evaluation = await judge(gate(opa, "small"), tool_call(amount=amount))
    assert (evaluation.decision.outcome, evaluation.decision.reason_code) == (outcome, "evaluator_evaluated")
    allow = outcome == "pass"
    assert json.loads(evaluation.trace.engine_result) == {
        "engine": "opa",
        "version": "wanaku.opa.result/v1",
        "decision_path": "gate/small",
        "allow": allow,
        "reason": None,
        "result": allow,
    }


async def test_an_object_gives_its_reason_and_the_policy_sees_only_the_documented_input(opa):
    evaluation = await judge(
        gate(opa, "reasoned"), tool_call("transfer", "finance", amount=10**25, tags=["q3"])
    )
    assert evaluation.decision.message == "blocked by evaluator gate: denied by policy: amount_over_limit"
    assert json.loads(evaluation.trace.engine_result)["result"]["seen"] == {
        "version": "wanaku.opa.input/v1",
        "method": "tools/call",
        "namespace": "finance",
        "tool_name": "transfer",
        "arguments": {"amount": 10**25, "tags": ["q3"]},
    }


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ("undefined", "decision_undefined"),
        ("conflict", "policy_error"),
        ("nothing", "decision_invalid"),
        ("shapeless", "decision_invalid"),
        ("numbered", "decision_invalid"),
        ("huge", "decision_invalid"),
    ],
)
async def test_anything_but_a_decision_is_a_failure(opa, rule, reason):
    evaluation = await judge(gate(opa, rule))
    assert (evaluation.decision.message, evaluation.trace.action) == (f"evaluator: {reason}", None)


@pytest.mark.parametrize(
    ("token", "ca_cert", "reason"),
    [
        ("right-token", "ca.pem", "evaluator_evaluated"),
        ("wrong-token", "ca.pem", "evaluator_remote_auth_failed"),
        ("right-token", None, "evaluator_remote_unavailable"),
        ("right-token", "missing.pem", "evaluator_connection_unavailable"),
    ],
)
async def test_tls_with_a_private_authority_and_a_token(secured, policies, token, ca_cert, reason):
    compiled = gate(secured, "small", token=token, ca_cert=ca_cert and str(policies / ca_cert))
    assert (await judge(compiled, tool_call(amount=1))).decision.reason_code == reason


async def test_a_server_that_is_down_slow_or_not_opa(server):
    down = await judge(gate(f"http://127.0.0.1:{unused_port()}", "small"))
    server.replies = [b"<html>", drip]
    not_opa = await judge(gate(server.url, "small"))
    slow = await judge(gate(server.url, "small", timeout_ms=300))
    assert [evaluation.decision.message for evaluation in (down, not_opa, slow)] == [
        "evaluator: remote_unavailable",
        "evaluator: decision_invalid",
        "evaluator: remote_timeout",
    ]
