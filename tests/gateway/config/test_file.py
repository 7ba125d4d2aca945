import json

import pytest

from gateway.config import parse_evaluators, parse_policy, read_config
from gateway.model.errors import InvalidInput
from tests.support.judging import PASSTHROUGH, evaluator, llm

MODEL = {"name": "model", "model": "m", "url": "http://127.0.0.1:1"}
OPA = {"name": "opa", "url": "http://127.0.0.1:1"}
NOUL = {"id": "a", "instructions": "?", "criteria": {"true": "yes"}}


def problems(text):
    try:
        return [str(problem) for problem in read_config(text).problems]
    except InvalidInput as error:
        return [str(problem) for problem in error.problems]


def gate(engine=PASSTHROUGH, **changes):
    return {"llm_connections": [MODEL], "opa_connections": [OPA], "evaluators": [evaluator(engine) | changes]}


def rule(**changes):
    return {
        "action_policy": {"rules": [{"id": "r", "effect": "deny", "selectors": {"namespace": "a"}} | changes]}
    }


def test_every_problem_is_reported_at_once_with_its_line_path_and_nearest_key():
    text = """\
llm_connections:
  - {name: a, model: m, url: localhost}
evaluators:
  - name: gate
    trigger:
      method: tools/call
      namepsace: prod
    engine: {type: llm, operation: classify, promt: Judge, connection: a}
    processor: {path: a.wasm}
governance:
  default: {no_match: permit}
evaluator: []
"""
    assert problems(text) == [
        "wanaku.yaml:2: llm_connections.0.url: expected a URL that starts with http:// or https://.",
        "wanaku.yaml:7: evaluators.0.trigger.namepsace: unknown key. Did you mean 'namespace'?",
        "wanaku.yaml:8: evaluators.0.engine.prompt: this key is required.",
        "wanaku.yaml:8: evaluators.0.engine.promt: unknown key. Did you mean 'prompt'?",
        "wanaku.yaml:11: governance.default.no_match: expected 'allow' or 'deny'.",
        "wanaku.yaml:12: evaluator: unknown key. Did you mean 'evaluators'?",
    ]


def test_a_misshapen_entry_does_not_hide_what_is_wrong_with_the_others():
    evaluators = [evaluator(PASSTHROUGH) | {"on_error": "allow"}, evaluator(llm(), "second")]
    found = problems(
        json.dumps(
            {"evaluators": evaluators, "forwardz": [], "governance": {"default": {"mode": "disabled"}}}
        )
    )
    assert sorted(problem.split(": ")[1] for problem in found) == [
        "evaluators.0.on_error",
        "evaluators.1.engine.connection",
        "forwardz",
        "governance.default.mode",
    ]


@pytest.mark.parametrize(
    ("sections", "expected"),
    [
        (gate(llm={}), "evaluators.0.llm: this key is not accepted. Write 'engine:'"),
        (gate(on_error="allow"), "governance.default.on_failure"),
        (gate(llm(api_key="hunter2")), "Move it to an entry of llm_connections"),
        (gate({"type": "rego"}), "evaluators.0.engine.type: unknown type."),
        (gate({}), "the key 'type' is required"),
        (gate(llm(connection="modle")), "unknown llm connection 'modle'. Did you mean 'model'?"),
        (gate({"type": "opa", "connection": "opa", "decision_path": "/a/b"}), "invalid decision path"),
        (
            gate({"type": "typesafe-system-one", "connection": "x", "noul": NOUL}),
            "noul.criteria.false: this key",
        ),
        (gate(name=" "), "evaluator name must not be empty"),
        (gate(trigger={"method": ""}), "trigger method must not be empty"),
        (gate(trigger={"method": "tool/call"}), "would never fire. Did you mean 'tools/call'?"),
        (gate(trigger={"method": "ping"}), "would never fire"),
        (gate(trigger={"method": "tools/call", "namespace": "*"}), "would never fire"),
        ({"evaluators": [evaluator(PASSTHROUGH)] * 2}, "duplicate evaluator name: 'gate'"),
        ({"evaluators": {"name": "gate"}}, "evaluators: expected a list"),
        ({"llm_connections": [MODEL, MODEL]}, "llm_connections.1.name: 'model' is used twice"),
        ({"llm_connections": [MODEL | {"api_key": ["hunter2"]}]}, "api_key: expected text"),
        (
            {"opa_connections": [OPA | {"timeout_ms": 30001}]},
            "timeout_ms: expected less than or equal to 30000",
        ),
        ({"typesafe_system_one_connections": [{"name": "one"}]}, "api_key: this key is required"),
        ({"evaluator_startup_failure": "allow"}, "expected 'abort' or 'deny'"),
        (
            {"governance": {"namespaces": {"lab": {"mode": "disabled"}}}},
            "governance.namespaces.lab.mode: say why",
        ),
        ({"governance": {"namespaces": {" ": {}}}}, "a namespace is 1 to 63"),
        (
            {"governance": {"namespaces": {"lab": {"mdoe": "audit"}}}},
            "lab.mdoe: unknown key. Did you mean 'mode'?",
        ),
        ({"bindings": [{"name": "b"}]}, "bindings: Credential brokerage is a Wanaku feature"),
        ({"namespaces": [{"name": "a", "auth_required": True}]}, "would drop a protection"),
        (
            {"forwards": [{"name": "f", "address": MODEL["url"], "credentialBindings": {"a": "b"}}]},
            "drop a protection",
        ),
        (rule(id="-r"), "rules.0.id: use ASCII"),
        (rule(selectors={}), "set at least one selector"),
        (rule(selectors={"operation": "tools/list"}), "would do nothing"),
        (rule(selectors={"target_name": {"matcher": "glob", "value": "a\\"}}), "escapes nothing"),
        (rule(selectors={"uri": {"matcher": "prefix", "value": ""}}), "must not be empty"),
        (
            rule(predicates=[{"operator": "equals", "pointer": "force", "value": 1}]),
            "expected a JSON pointer",
        ),
        (rule(predicates=[{"operator": "equals", "pointer": "/a"}]), "takes its operand in 'value'"),
        (rule(predicates=[{"operator": "one_of", "pointer": "/a", "values": []}]), "must not be empty"),
        (
            rule(predicates=[{"operator": "exists", "pointer": "/a", "value": "yes"}]),
            "expected true or false",
        ),
        ({"action_policy": {"rules": rule()["action_policy"]["rules"] * 2}}, "duplicate rule id: 'r'"),
        ([1], "expected sections"),
    ],
)
def test_each_rule(sections, expected):
    [problem] = problems(json.dumps(sections))
    assert expected in problem
    assert "hunter2" not in problem


def test_an_empty_file_and_empty_sections_are_the_defaults():
    for text in ("", "# nothing\n", "evaluators:\nforwards:\ngovernance:\n  default:\n"):
        config = read_config(text)
        assert (config.evaluators, config.governance.posture("any").no_match) == (None, "deny")


def test_evaluators_may_be_wrapped_and_harmless_wanaku_sections_are_named():
    config = read_config(
        json.dumps({"evaluators": {"evaluators": [evaluator(PASSTHROUGH)]}, "simulation": {"a": 1}})
    )
    assert ([definition.name for definition in config.evaluators], config.ignored_sections) == (
        ["gate"],
        ["simulation"],
    )


@pytest.mark.parametrize(
    ("reference", "value"),
    [("env:", "x"), ("env:UNSET_KEY", "x"), ("env:KEY", ""), ("env:KEY", "hunter2\nb")],
)
def test_a_bad_reference_is_a_problem_for_a_gateway_even_if_unused_but_not_for_the_file(
    reference, value, monkeypatch
):
    monkeypatch.setenv("KEY", value)
    config = read_config(json.dumps({"llm_connections": [MODEL | {"api_key": reference}]}))
    [problem] = config.connection_problems
    assert (problem.path, config.problems) == ("llm_connections.0.api_key", [])
    assert "hunter2" not in str(problem)


def test_a_config_does_not_print_its_credentials():
    connection = MODEL | {"api_key": "hunter2", "url": "http://me:hunter3@127.0.0.1"}
    config = read_config(json.dumps({"llm_connections": [connection]}))
    assert sorted(config.connections.secrets()) == ["hunter2", "hunter3"]
    assert "hunter" not in repr(config)


def test_what_is_dumped_reads_back_the_same():
    definitions = parse_evaluators([evaluator(llm())])
    assert definitions[0].dump()["engine"]["result_schema"] is None
    assert parse_evaluators([definition.dump() for definition in definitions]) == definitions
    policy = parse_policy(
        rule(predicates=[{"operator": "equals", "pointer": "/a", "value": None}])["action_policy"]
    )
    assert parse_policy(policy.dump()).dump() == policy.dump()
    assert policy.dump()["rules"][0]["predicates"] == [{"operator": "equals", "pointer": "/a", "value": None}]
