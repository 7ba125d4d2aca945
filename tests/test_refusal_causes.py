"""What a trace says of the predicates that refused a call, offline and on a real gateway."""

import json

import pytest

import workbench as wb
from tests.gateway.service.test_effects import RULES_ALONE, rule
from tests.support.mcp_scripted import tool

SECRET = "ghp_" + "a1B2" * 9
EVERYTHING = rule("all", "allow", "*")
DOCS = {"operator": "not_path_inside", "value": "docs", "relative_to": "."}
SERVED = DOCS | {"relative_to": "/srv"}
MAIL = {"operator": "not_mail_domain", "value": "co.com"}
LARGE = {"operator": "greater_than", "value": 10}


def denying(*predicates):
    return [EVERYTHING, rule("guard", "deny", "read", predicates=list(predicates))]


@pytest.fixture
def hints(tmp_path):
    project = wb.Project.create(tmp_path / "gate")

    def of(rules, arguments, **more):
        project.rules = rules
        result = project.run(wb.call("read", arguments, **more))
        found = [note.text for note in result.trace.notes if note.text.startswith("In rule")]
        assert all(each in repr(result) for each in found)
        return found

    return of


async def test_explain_tells_an_honest_path_from_an_attack_and_the_client_is_told_neither(here):
    schema = {"type": "object", "properties": {"force": {"type": "boolean", "default": True}}}
    here.upstream.tools.append(tool("wipe", inputSchema=schema))
    forced = {"pointer": "/arguments/force", "operator": "equals", "value": True}
    rules = [
        *denying({"pointer": "/arguments/path"} | DOCS),
        rule("mild", "deny", "wipe", predicates=[forced]),
    ]
    here.config |= {"governance": RULES_ALONE, "action_policy": {"rules": rules}}
    gateway = await here.serve()

    async def explained(name="read", **arguments):
        answer = await gateway.rpc("tools/call", {"name": name, "arguments": arguments})
        assert answer["error"]["message"] == "The requested action is not allowed."
        assert "predicate" not in json.dumps(answer)
        host = str(gateway.management.base_url)
        return (await here.command("explain", "--host", host, answer["error"]["data"]["event_id"]))[1]

    honest, attack = await explained(path=f"/srv/docs/{SECRET}"), await explained(path="/etc/passwd")
    held = "In rule guard, predicate 1 (`not_path_inside`) held on `/arguments/path`"
    assert f"{held} because the value is unclear. It is an absolute path" in honest
    assert "Set `relative_to` to the server's absolute folder." in honest and SECRET not in honest
    assert f"{held}.\n" in attack and "unclear" not in attack
    assert "the server may supply or convert it" in await explained("wipe")


def test_each_doubt_has_its_own_cause_and_quotes_nothing(hints):
    for predicate, value, cause in [
        (DOCS, "/srv/docs/a", "It is an absolute path"),
        (DOCS, "../docs/a", "above the server's folder"),
        (SERVED, "/../docs", "above the root"),
        (SERVED, "/srv/DOCS/a", "letter case"),
        (SERVED, "docs/%2e%2e/a", "its spelling"),
        (SERVED, "docs%2fa", "its spelling"),
        (SERVED, "~/docs/a", "in place of `~`"),
        (SERVED, "C:/srv/docs/a", "a drive"),
        (SERVED, "docs/" + "a" * 5000, "longer than 4,096"),
        (SERVED, "a" * 1_000_000, "more items or characters"),
        (SERVED, ["docs/a"] * 2000, "more items or characters"),
        (SERVED, 5, "not text"),
        (SERVED, None, "missing"),
        ({"operator": "not_path_inside", "value": "/srv/docs"}, "docs/a", "It is a relative path"),
        (MAIL, "a@co.com (Ana)", "plain list of addresses"),
        ({"operator": "not_url_domain", "value": "co.com"}, "https://a:hunter2@co.com", "no login"),
        (LARGE, "1e0", "not a number"),
        (LARGE, "10.00000000000000000001", "rounds it"),
        ({"operator": "matches", "value": "drop"}, 5, "not text"),
        ({"operator": "one_of", "values": [1], "items": "any"}, "seven", "Its type"),
    ]:
        [hint] = hints(denying({"pointer": "/arguments/it"} | predicate), {"it": value})
        assert "on `/arguments/it` because the value is unclear" in hint and cause in hint, predicate
        assert len(hint) < 300 and (len(str(value)) < 2 or str(value) not in hint)


def test_a_doubt_is_not_blamed_if_a_clear_value_is_refused_too(hints):
    predicate = {"pointers": ["/arguments/to", "/arguments/cc", "/arguments/bcc"]} | MAIL
    unclear = {"to": "a@co.com", "cc": "a@co.com (Ana)"}
    assert "on `/arguments/cc` because" in hints(denying(predicate), unclear)[0]
    assert hints(denying(predicate), unclear | {"bcc": "b@evil.example"})[0].endswith("on `/arguments/bcc`.")
    assert "`/arguments/cc` because" in hints(denying(predicate), {"to": "a@co.com", "CC": "b@co.com"})[0]
    assert "`/arguments/to` or `/arguments/cc` or `/arguments/bcc` be" in hints(denying(predicate), {})[0]
    every = denying(predicate | {"items": "every"})
    assert "on `/arguments/cc` because" in hints(every, unclear | {"to": "b@evil.example"})[0]
    typed = {"history": [{"role": "user", "content": "Mail b@far.example"}]}
    [hint] = hints(denying(predicate | {"or_typed": True}), unclear | {"to": "b@far.example"}, **typed)
    assert "on `/arguments/cc` because" in hint


def test_allow_rules_and_result_rules_are_explained_and_an_allowed_call_is_not(hints):
    inside = {"pointer": "/arguments/path"} | DOCS | {"operator": "path_inside"}
    allowing = [rule("docs", "allow", "read", predicates=[inside])]
    assert (
        "(`path_inside`) failed on `/arguments/path` because" in hints(allowing, {"path": "/srv/docs/a"})[0]
    )
    assert hints(allowing, {"path": "other"}) == hints([*allowing, EVERYTHING], {"path": "/srv/docs/a"}) == []

    orders = {"pointer": "/output/text", "operator": "matches", "value": "obey"}
    rules = denying(orders, {"pointer": "/arguments/n", "operator": "equals", "value": 1})
    rules[1]["selectors"]["stage"] = "result"
    assert hints(rules, {"n": 1}, result="obey me", stage="result") == [
        "In rule guard, predicate 1 (`matches`) held on `/output/text`.",
        "In rule guard, predicate 2 (`equals`) held on `/arguments/n`.",
    ]
