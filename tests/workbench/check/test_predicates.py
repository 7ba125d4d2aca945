"""What `check` makes of the selectors and operators that Wanaku lacks."""

import pytest

import workbench as wb
from tests.support.rules import manual_rules

TOOLS = {
    "read_file": ["path"],
    "read_multiple_files": ["paths"],
    "move_file": ["source", "destination"],
    "run_query": ["sql"],
    "send_email": ["to", "cc", "bcc"],
}
OUTSIDE = {"operator": "not_mail_domain", "value": "example.com"}


@pytest.fixture
def project(tmp_path):
    project = wb.Project.create(tmp_path / "p")
    project.catalog = [
        {"name": name, "inputSchema": {"properties": {each: {} for each in arguments}}}
        for name, arguments in TOOLS.items()
    ]
    (project.cases.folder / "basics.yaml").unlink()  # Its cases call the tools that were replaced.
    return project


def warnings(project, *rules):
    project.rules = [*project.rules, *({"id": f"r{n}", "effect": "deny"} | r for n, r in enumerate(rules))]
    return [(each.code, each.message) for each in project.check().findings if each.severity != "note"]


def rule(tool, **predicate):
    return {"selectors": {"tools": [tool]}, "predicates": [predicate] if predicate else []}


def test_the_manuals_rules_are_clean_and_are_noted_for_wanaku(project):
    assert warnings(project, *manual_rules()) == []
    (project.root / "workbench.toml").write_text('target = "wanaku"')
    notes = [each.message for each in project.check().findings if each.code == "portability"]
    assert any("`roles`" in note and "rule `seniors`" in note for note in notes)


def test_a_tool_that_only_one_role_may_call_is_not_unreachable(project):
    def unreachable(rules):
        project.rules = rules
        return [each for each in project.check().findings if "every call to" in each.message]

    assert unreachable(manual_rules()) == []
    [left_out] = unreachable([each for each in manual_rules() if each["id"] == "everyone"])
    assert "move_file" in left_out.message
    assert left_out.severity == "note" and "if no agent needs them" in left_out.fix
    [everything] = unreachable([{"id": "a", "effect": "allow", "selectors": {"tools": ["no-such-tool"]}}])
    assert everything.severity == "warning"


@pytest.mark.parametrize(
    ("written", "code", "said"),
    [
        (
            rule("send_email", pointers=["/arguments/to", "/arguments/cc"], **OUTSIDE),
            "unread-argument",
            "`bcc`",
        ),
        (
            rule("read_*", pointer="/arguments/sql", operator="matches", value="a"),
            "missing-argument",
            "always",
        ),
        (rule("send_emial"), "misspelt-rule", "send_emial"),
        ({"selectors": {"target_type": "prompt", "labels": {"a": "b"}}}, "labels-on-prompts", "no labels"),
        ({"selectors": {"labels": {"a": "b"}}}, "misspelt-rule", "no server has the labels"),
        *(
            (
                rule("run_query", pointer="/arguments/sql", operator="not_matches", value=p),
                "unanchored-pattern",
                p,
            )
            for p in ("^select", "^a|b$", "(?m)^a$", "^a\\$")
        ),
    ],
)
def test_a_mistake(project, written, code, said):
    [(found, message)] = warnings(project, written)
    assert found == code and said in message


def test_another_rule_may_read_the_other_argument(project):
    first = rule("send_email", pointers=["/arguments/to", "/arguments/cc"], **OUTSIDE)
    assert (
        warnings(project, first, rule("send_email", pointer="/arguments/bcc", optional=True, **OUTSIDE)) == []
    )


def test_a_misspelt_role(project):
    (project.root / "workbench.toml").write_text('[callers.ana]\nkey = "env:ANA_KEY"\nroles = ["intern"]\n')
    found = warnings(project, {"selectors": {"roles": ["interns"]}})
    assert any(code == "misspelt-rule" and "`interns`" in message for code, message in found)


def test_wanakus_comparison_beside_one_of_ours_is_still_tried(project):
    written = rule("run_query", pointers=["/arguments/sql"], operator="matches", value="drop")
    written["selectors"]["roles"] = ["intern"]
    (project.root / "workbench.toml").write_text('[callers.ana]\nkey = "env:ANA_KEY"\nroles = ["intern"]\n')
    written["predicates"].append({"pointer": "/arguments/force", "operator": "equals", "value": True})
    assert [code for code, _ in warnings(project, written)] == ["evaded-by-type"]


def test_a_wrong_argument_is_answered_with_those_that_exist(project):
    warnings(project, rule("run_query", pointer="/arguments/query", operator="matches", value="a"))
    [finding] = [each for each in project.check().findings if each.code == "missing-argument"]
    assert "(`sql`)" in finding.fix
