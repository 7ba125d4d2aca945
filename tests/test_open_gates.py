"""What `workbench serve` says of a gate that lets through more than it seems to."""

# ruff: noqa: F811
import json

from tests.support.deployments import here  # noqa: F401
from tests.support.services import OPEN, eventually


def rule(id, effect="deny", **selectors):
    return {"id": id, "effect": effect, "selectors": selectors}


def warnings(here):
    return [line.partition("WARNING ")[2] for line in here.log().splitlines() if "WARNING" in line]


async def reload(here, gateway):
    (here.folder / "wanaku.yaml").write_text(json.dumps(here.config))
    assert not (await gateway.data("POST", "/management/reload"))["problems"]


async def test_each_namespace_that_does_not_enforce_is_named_at_start_and_when_it_changes(here):
    off = {"mode": "disabled", "disabled_reason": "A trial."}
    here.config["governance"] = OPEN | {"namespaces": {"lab": off, "live": {"mode": "enforce"}}}
    here.config["forwards"][0]["namespace"] = "ops"
    gateway = await here.serve()
    [said] = warnings(here)
    assert "`lab` is disabled" in said

    here.config["governance"]["default"] = OPEN["default"] | {"mode": "audit"}
    for _ in range(2):
        await reload(here, gateway)
    assert [each.partition(":")[0] for each in warnings(here)[1:]] == [
        "The namespace `default` is in audit mode",
        "The namespace `ops` is in audit mode",
    ]


async def test_a_name_that_is_nearly_a_served_tools_is_a_warning(here):
    here.judge_with()
    here.config["evaluators"][0]["trigger"]["tools"] = ["reead"]
    rules = [
        rule("sound", tools=["read", "rea*", "yet-to-come"]),
        rule("only-refuses-more", "allow", tools=["reads"]),
        rule("of-prompts", operation="prompts/get", target_name={"matcher": "exact", "value": "reads"}),
        rule("slip", tools=["red"]),
        rule("by-name", target_name={"matcher": "exact", "value": "readd"}),
    ]
    here.config["action_policy"] = {"rules": rules}
    gateway = await here.serve()
    await eventually(lambda: "reead" in here.log())
    assert [each.split("`")[1] for each in warnings(here)] == ["slip", "by-name", "gate"]
    assert all("Did you mean `read`?" in each for each in warnings(here))

    rules.append(rule("later", "ask", tools=["reaad"]))
    await reload(here, gateway)
    await eventually(lambda: "reaad" in here.log())
    assert len(warnings(here)) == 4
