import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.config import parse_policy
from gateway.config.policy import policy_problems
from gateway.config.posture import Posture
from gateway.model.catalog import Entry
from gateway.model.request import Request
from gateway.policy.rules import matching_rules
from gateway.policy.ruling import rule_on
from tests.support.judging import tool_call

READ = Request("resources/read", {"uri": "file:///etc/passwd"})
PROMPT = Request("prompts/get", {"name": "restart"})
TOOL = Entry("tool", {"name": "restart"}, labels={"risk": "high", "team": "ops"})
FILE = Entry("resource", {"name": "accounts", "uri": "file:///etc/passwd"})


def matches(request, selectors=None, predicates=(), entry=None):
    selectors = selectors or {"namespace": "default"}
    policy = parse_policy(
        {"rules": [{"id": "r", "effect": "deny", "selectors": selectors, "predicates": list(predicates)}]}
    )
    assert list(policy_problems(policy)) == []
    return bool(matching_rules(policy, request, entry))


def named(value, matcher="glob"):
    return {"target_name": {"matcher": matcher, "value": value}}


@pytest.mark.parametrize(
    ("selectors", "request_", "entry", "expected"),
    [
        ({"namespace": "other"}, tool_call(), None, False),
        ({"operation": "tools/call", "target_type": "tool"}, tool_call(), None, True),
        ({"operation": "tools/call"}, PROMPT, None, False),
        ({"target_type": "prompt"}, tool_call(), None, False),
        (named("restart", "exact"), PROMPT, None, True),
        (named("re*", "exact"), tool_call(), None, False),
        (named("start"), tool_call(), None, False),
        (named("RE*"), tool_call(), None, False),
        (named("*"), READ, None, False),
        (named("acc*"), READ, FILE, True),
        ({"uri": {"matcher": "prefix", "value": "file:///etc"}}, READ, None, True),
        ({"uri": {"matcher": "exact", "value": "file:///etc"}}, READ, None, False),
        ({"uri": {"matcher": "exact", "value": "restart"}}, tool_call(), None, False),
        ({"labels": {"risk": "high"}}, tool_call(), TOOL, True),
        ({"labels": {"risk": "high", "team": "web"}}, tool_call(), TOOL, False),
        ({"labels": {"risk": "high"}}, tool_call(), None, False),
        ({"labels": {"risk": "high"}}, PROMPT, TOOL, False),
    ],
)
def test_selectors(selectors, request_, entry, expected):
    assert matches(request_, selectors, entry=entry) is expected


GLOB_PARTS = {"*": ".*", "?": ".", "\\*": "\\*", "\\?": "\\?", "\\\\": "\\\\", "\\a": "a"} | {
    c: re.escape(c) for c in "a[]!-"
}


@given(
    st.lists(st.sampled_from(list(GLOB_PARTS)), min_size=1, max_size=5),
    st.text("a[]!-*?\\", min_size=1, max_size=5),
)
def test_a_glob_means_what_its_parts_mean(parts, name):
    expected = re.fullmatch("".join(GLOB_PARTS[part] for part in parts), name)
    assert matches(tool_call(name), named("".join(parts))) is bool(expected)


def test_a_glob_with_many_stars_ends():
    assert not matches(tool_call("a" * 250), named("*a" * 40 + "*b"))


@pytest.mark.parametrize(
    ("operator", "pointer", "operand", "expected"),
    [
        ("exists", "/arguments/nothing", True, True),
        ("exists", "/arguments/absent", False, True),
        ("exists", "/arguments/list/01", True, False),
        ("exists", "", True, True),
        ("equals", "/arguments/one", 1, True),
        ("equals", "/arguments/one", True, False),
        ("equals", "/arguments/one", "1", False),
        ("equals", "/arguments/one", 1.0, False),
        ("equals", "/arguments/nothing", None, True),
        ("equals", "/arguments/list", [0, {"a/~b": 1}], False),
        ("equals", "/arguments/list/1/a~1~0b", True, True),
        ("not_equals", "/arguments/one", 2, True),
        ("not_equals", "/arguments/absent", 2, False),
        ("one_of", "/name", ["stop", "restart"], True),
        ("not_one_of", "/name", ["stop", "restart"], False),
        ("not_one_of", "/arguments/absent", ["x"], False),
    ],
)
def test_predicates(operator, pointer, operand, expected):
    predicate = {
        "operator": operator,
        "pointer": pointer,
        "values" if "one_of" in operator else "value": operand,
    }
    request = tool_call(one=1, nothing=None, list=[0, {"a/~b": True}])
    assert matches(request, predicates=[predicate]) is expected


@given(st.permutations([("a-allow", "allow"), ("b-deny", "deny"), ("c-deny", "deny")]))
def test_the_deny_with_the_smallest_id_speaks_whatever_the_order(order):
    rules = [
        {
            "id": name,
            "effect": effect,
            "selectors": {"target_type": "tool"},
            "reason_code": name,
            "message": name,
        }
        for name, effect in order
    ]
    policy = parse_policy({"rules": rules})
    ruling = rule_on(policy, matching_rules(policy, tool_call(), None), Posture())
    assert (ruling.refusal.reason_code, ruling.refusal.message) == ("b-deny", "b-deny")
    assert ruling.record.deny_rules == ("b-deny", "c-deny")
