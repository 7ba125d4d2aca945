"""Rules on labels and names decide offline as they do on the gateway."""

import json

import pytest

import workbench as wb
from gateway.model.pins import Pins
from gateway.snapshot import Snapshot
from workbench.project.served import served_catalog

SERVERS = """
[servers.demo]
command = "{python}"
args = ["-m", "workbench.launch.demo"]

[servers.notes]
command = "{python}"
args = ["-c", "from tests.support.mcp_upstream import sdk_server; sdk_server('modern').run()"]
cwd = ROOT
labels = {risk = "high"}
"""
RISKY = {"id": "risky", "effect": "deny", "selectors": {"labels": {"risk": "high"}}}
INDEX = {
    "id": "index",
    "effect": "deny",
    "selectors": {"target_type": "resource", "target_name": {"matcher": "exact", "value": "index"}},
}
ECHO, STATUS = wb.call("echo", {"text": "hi"}), wb.call("get-status", {"service": "a"})
READS = [wb.call(f"notes://{path}", method="resources/read") for path in ("index", "note/a")]


@pytest.fixture
def bare(tmp_path):
    (tmp_path / "wanaku.yaml").write_text("governance: {default: {no_match: allow}}\n")
    return wb.Project(tmp_path)


def declare(project, **labels):
    forwards = [
        {"name": name, "address": "http://unused.invalid/mcp", "labels": each}
        for name, each in labels.items()
    ]
    project.file.edit(lambda data: data.update(forwards=forwards))


def test_a_saved_catalog_decides_as_the_gateway_does(bare, pytestconfig):
    (bare.root / "workbench.toml").write_text(SERVERS.replace("ROOT", json.dumps(str(pytestconfig.rootpath))))
    calls = [ECHO, STATUS, wb.call("no-such-tool"), *READS]
    with bare.serve() as gw:
        found = bare.discover()
        assert (found, found.resources) == (gw.tools(), gw.tools().resources)
        gw.api.enable_tool("die", enabled=False)
        bare.catalog = gw.tools()
        assert not bare.catalog.find_tool("die").enabled
        for rule, expected in (
            (RISKY, "denied pass pass denied denied"),
            (INDEX, "pass pass pass denied pass"),
        ):
            bare.rules = [rule]
            gw.deploy()
            assert [gw.send(call).outcome for call in calls] == expected.split()
            assert [bare.run(call).outcome for call in calls] == expected.split()


@pytest.mark.parametrize("listed", [[], [{"name": "echo"}], [{"name": "echo", "forwardId": "notes"}]])
@pytest.mark.parametrize("saved", [{}, {"risk": "high"}])
def test_the_labels_in_the_files_outrank_the_saved_ones(bare, listed, saved):
    bare.rules, bare.catalog = [RISKY], [tool | {"labels": saved} for tool in listed]
    for labels, outcome in (({"risk": "high"}, "denied"), ({}, "pass")):
        declare(bare, notes=labels)
        assert [bare.run(call).outcome for call in (ECHO, READS[0])] == [outcome] * 2


def test_saved_labels_hold_for_a_server_that_the_files_do_not_declare(bare):
    bare.rules = [RISKY]
    bare.catalog = [{"name": "echo", "labels": {"risk": "high"}, "forwardId": "added-later"}]
    declare(bare, notes={})
    assert bare.run(ECHO).outcome == "denied"


def test_what_the_files_do_not_settle_is_not_guessed(bare):
    declare(bare, ops={}, notes={"risk": "high"})
    bare.catalog = [{"name": "echo"}]
    assert bare.run(ECHO).outcome == "pass", "no rule tells the servers apart"
    for rule, call in ((RISKY, ECHO), (INDEX, READS[0])):
        bare.rules = [rule]
        results = bare.test([call])
        assert results[0].outcome == "undetermined" and "project.discover()" in results[0].why
        assert "project.discover()" in repr(bare.run(call))
    bare.rules, bare.catalog = [RISKY], [{"name": "echo", "labels": {"risk": "high"}}, {"name": "get-status"}]
    assert [bare.run(call).outcome for call in (ECHO, STATUS)] == ["denied", "pass"]


def test_a_deny_that_turns_on_an_unlisted_schema_is_not_guessed(bare):
    declare(bare, ops={})
    selectors = {"target_name": {"matcher": "exact", "value": "restart"}}
    tests = [
        {"pointer": "/arguments/target", "operator": "not_equals", "value": "dev"},
        {"pointer": "/arguments/force", "operator": "equals", "value": True},
    ]
    bare.rules = [
        {"id": f"no-{number}", "effect": "deny", "selectors": selectors, "predicates": [test]}
        for number, test in enumerate(tests)
    ]
    given = [{"target": "dev"}, {"force": True}, {}, {"target": "dev", "force": "true"}]
    calls = [*(wb.call("restart", arguments) for arguments in given), wb.call("other")]
    assert " ".join(bare.run(call).outcome for call in calls) == "pass denied undetermined undetermined pass"
    properties = {"target": {"type": "string"}, "force": {"type": "boolean"}}
    bare.catalog = [{"name": "restart", "inputSchema": {"type": "object", "properties": properties}}]
    assert " ".join(bare.run(call).outcome for call in calls) == "pass denied denied denied pass"


def test_each_edit_that_places_a_tool_shows_in_the_next_run(bare):
    bare.rules = [RISKY]
    bare.catalog = [{"name": "echo", "forwardId": "one"}]
    declare(bare, one={})
    assert bare.run(ECHO).outcome == "pass"
    declare(bare, one={"risk": "high"})
    assert bare.run(ECHO).outcome == "denied"
    declare(bare, one={})
    assert bare.run(ECHO).outcome == "pass"
    bare.catalog = [{"name": "echo", "forwardId": "elsewhere", "labels": {"risk": "high"}}]
    assert bare.run(ECHO).outcome == "denied"


def test_a_case_cannot_rely_on_a_switch_that_a_new_gateway_lacks(bare):
    bare.catalog = [{"name": "echo", "enabled": False}]
    assert bare.run(ECHO).outcome == "pass"


def test_a_namespace_that_starts_to_enforce_withholds_what_is_not_pinned(bare):
    def withheld(posture):
        governance = {"default": {"mode": "audit"}, "namespaces": {"default": posture}}
        bare.file.edit(lambda data: data.update(governance=governance))
        snapshot = Snapshot(bare.config.governance, None, (), pins=Pins({}))
        return [
            entry.key for entry in served_catalog(bare.root, bare.config, bare.settings, snapshot).withheld
        ]

    bare.catalog = [{"name": "echo"}]
    assert (withheld({}), withheld({"mode": "enforce"})) == ([], ["echo"])
