"""Lists, several pointers, missing values and the tool's schema."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.policy.items import MOST_ITEMS
from gateway.policy.rules import matching_rules
from tests.support.judging import tool_call
from tests.support.rules import answer, holds, manual_rules, policy_of

OUTSIDE = {
    "pointers": ["/arguments/to", "/arguments/cc", "/arguments/bcc"],
    "operator": "not_mail_domain",
    "value": "co.com",
}
TEXT, TEXTS = {"type": "string"}, {"type": "array", "items": {"type": "string"}}
LARGE = {"pointer": "/arguments/n", "operator": "greater_than", "value": 10}


@pytest.mark.parametrize(
    ("arguments", "denied"),
    [
        ({"to": "a@co.com"}, False),
        ({"to": ["a@co.com"], "cc": [], "bcc": None}, False),
        ({"to": "a@co.com", "cc": ""}, False),
        ({"to": "a@co.com", "bcc": ["b@co.com", "c@evil.com"]}, True),
        ({"to": "a@co.com", "BCC": "c@evil.com"}, True),
        ({"to": "a@co.com", "cc": 5}, True),
        ({"to": "a@co.com", "cc": " " * 65_536}, True),
        ({"to": "a" + "\u0301" * 256 + " <a@co.com>"}, True),
        ({"to": [], "cc": ""}, True),
        ({"recipient": "c@evil.com"}, True),
        ({"to": ["a@co.com"] * MOST_ITEMS}, False),
        ({"to": ["a@co.com"] * MOST_ITEMS, "cc": "a@co.com"}, True),
        ({"to": "a@co.com", "cc": [""] * (MOST_ITEMS + 1) + ["c@evil.com"]}, True),
    ],
)
def test_several_pointers(arguments, denied):
    assert holds("deny", OUTSIDE, arguments) is denied
    assert holds("allow", OUTSIDE | {"operator": "mail_domain"}, arguments) is not denied


@pytest.mark.parametrize(
    ("properties", "arguments", "denied"),
    [
        ({"to": TEXT}, {"to": "a@co.com"}, False),
        ({"to": TEXT}, {"cc": "a@co.com"}, True),
        ({"to": TEXT}, {"to": ["a@co.com"]}, True),
        ({"to": TEXT}, {"to": "a@co.com", "cc": "c@evil.com"}, True),
        ({"to": TEXTS}, {"to": '["a@co.com"]'}, False),
        ({"to": TEXTS}, {"to": '["a@co.com", "c@evil.com"]'}, True),
        ({"to": TEXT, "bcc": {"default": "c@evil.com"}}, {"to": "a@co.com"}, True),
        ({"to": TEXT, "bcc": {"default": "c@co.com"}}, {"to": "a@co.com"}, False),
        ({"to": {"default": "c@co.com"}}, {}, True),
    ],
)
def test_the_schema_says_what_the_server_reads(properties, arguments, denied):
    assert holds("deny", OUTSIDE, arguments, properties) is denied


def test_a_number_is_held_to_its_schema():
    integer = {"n": {"type": "integer"}}
    assert [holds("deny", LARGE, {"n": n}, integer) for n in (5, "5", 5.5, "11")] == [
        False,
        False,
        True,
        True,
    ]


def test_an_optional_value_may_be_missing_unless_its_default_is_denied():
    optional = LARGE | {"optional": True}
    assert holds("deny", LARGE, {}) and not holds("allow", LARGE, {})
    assert not holds("deny", optional, {}) and holds("allow", optional, {})
    assert holds("deny", optional, {}, {"n": {"default": 11}})
    assert holds("deny", optional, {"n": "many"}) and holds("deny", optional, {"N": 11})


def test_a_list_sent_as_text_is_read_without_a_schema():
    assert answer("path_matches", "**/.env", '["a", "\\u002eenv"]') is None


@pytest.mark.parametrize(
    ("lines", "denied"),
    [
        ([{"n": 1}, {"n": 2}], False),
        ('[{"n": 1}]', False),
        ({"first": {"n": 1}}, False),
        ([{"n": 1}, {"n": 11}], True),
        ([{"n": 1}, '{"n": 11}'], True),
        ([{"n": 1}, {}], True),
        ([{"n": 1}, 5], True),
    ],
)
def test_a_star_stands_for_each_element(lines, denied):
    assert holds("deny", LARGE | {"pointer": "/arguments/lines/*/n"}, {"lines": lines}) is denied


def test_a_star_is_only_a_key_to_wanakus_comparisons():
    predicate = {"pointer": "/arguments/*", "operator": "equals", "value": 1}
    assert holds("deny", predicate, {"*": 1}) and not holds("deny", predicate, {"a": 1})


@given(
    st.lists(st.sampled_from([1, 1.0, 2, "1", True, None]), min_size=1, max_size=4),
    st.sampled_from(["allow", "deny"]),
    st.sampled_from([any, all]),
    st.sampled_from(["one_of", "not_one_of"]),
)
def test_any_or_every_item(values, effect, combine, operator):
    predicate = {"pointer": "/arguments/n", "operator": operator, "values": [1]}
    predicate["items"] = "any" if combine is any else "every"
    expected = combine(
        (value == 1) == (operator == "one_of") if type(value) in (int, float) else effect == "deny"
        for value in values
    )
    assert holds(effect, predicate, {"n": values}) is expected


def test_an_item_that_the_server_may_not_read_excuses_nothing():
    some = OUTSIDE | {"operator": "mail_domain", "items": "any"}
    assert holds("allow", some, {"to": "c@evil.com", "cc": "a@co.com"}, {"to": TEXT, "cc": TEXT})
    assert not holds("allow", some, {"to": "c@evil.com", "cc": "a@co.com"}, {"to": TEXT})
    assert not holds("allow", LARGE | {"items": "any"}, {"n": "[11]"})


def test_the_users_words_are_read_only_when_they_decide():
    policy, asked = policy_of(*manual_rules()), []

    def denied(**arguments):
        def words():
            asked.append(arguments)
            return "Send it to bob@x.org and al@x.org."

        matched = matching_rules(policy, tool_call("send_email", **arguments), None, user_words=words)
        return any(rule.effect == "deny" for rule in matched)

    assert not denied(to="ana@example.com") and asked == []
    assert not denied(to="bob@x.org, al@x.org", cc="ana@example.com") and len(asked) == 1
    assert denied(to="bob@x.org", bcc="eve@x.org")
    assert len(matching_rules(policy, tool_call("send_email", to="bob@x.org"), None)) == 2


@pytest.mark.parametrize(
    ("rows", "denied"),
    [
        ([{"a": "y"}, {"a": "x"}], True),
        ([{"a": "y"}], False),
        ([], False),
        ({"*": {"a": "x"}}, True),
        (None, False),
    ],
)
def test_a_star_in_an_exact_deny_reaches_each_element_of_a_list(rows, denied):
    predicate = {"pointer": "/arguments/rows/*/a", "operator": "equals", "value": "x"}
    assert holds("deny", predicate, {"rows": rows}) is denied
