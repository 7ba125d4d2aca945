"""Rules given as data, and the manual's own."""

import re
from pathlib import Path

import yaml

from gateway.config import parse_policy
from gateway.config.policy import policy_problems
from gateway.model.catalog import Entry
from gateway.policy.rules import matching_rules
from tests.support.judging import tool_call


def manual_rules(folder="/srv/project"):
    """The fuller example of docs/rules.md."""
    page = (Path(__file__).parents[2] / "docs/rules.md").read_text()
    text = re.search(r"## A fuller example.*?```yaml\n(.*?)```", page, re.DOTALL)[1].replace(
        "/srv/project", str(folder)
    )
    return yaml.safe_load(text)["action_policy"]["rules"]


def policy_of(*rules):
    policy = parse_policy({"rules": [{"id": f"r{n}"} | rule for n, rule in enumerate(rules)]})
    assert list(policy_problems(policy)) == []
    return policy


def holds(effect, predicate, arguments, properties=None, words=None):
    policy = policy_of({"effect": effect, "selectors": {"tools": ["restart"]}, "predicates": [predicate]})
    tool = properties and Entry("tool", {"name": "restart", "inputSchema": {"properties": properties}})
    return bool(matching_rules(policy, tool_call(**arguments), tool, user_words=words))


def answer(operator, operand, value, **keys):
    """True, False, or None for a value that is unclear: it is denied, and is not allowed."""
    predicate = {"pointer": "/arguments/x", "operator": operator, **keys}
    predicate["values" if isinstance(operand, list) else "value"] = operand
    denied, allowed = (holds(effect, predicate, {"x": value}) for effect in ("deny", "allow"))
    assert denied or not allowed
    if operator.endswith(("matches", "inside", "domain")):
        negative = predicate | {"operator": f"not_{operator}"}
        assert holds("deny", negative, {"x": value}) is not allowed
        assert holds("allow", negative, {"x": value}) is not denied
    return denied if denied == allowed else None
