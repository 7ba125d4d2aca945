import copy
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

import workbench as wb
from tests.support.guests import call, guest, guest_text, repeat
from workbench import bridge, yamledit
from workbench.check import before_export
from workbench.cli import main
from workbench.compiled import compile_project

CALLS = {"operation": "tools/call"}
RESTARTS = {"target_name": {"matcher": "glob", "value": "restart-*"}}


def portability_of(project):
    return bridge.wait(before_export(bridge.wait(compile_project(project)), project.cases))[1]


@pytest.fixture
def project(tmp_path):
    return wb.Project.create(tmp_path / "p")


@pytest.fixture
def curated(tmp_path):
    return wb.Project.create(tmp_path / "p", "tool-curator")


def found(project, code):
    """Each finding as its severity, its message, and the line that it points at."""
    findings = [finding for finding in project.check().findings if finding.code == code]
    assert all(finding.fix for finding in findings)
    lines = [Path(each.file).read_text().splitlines()[each.line - 1].strip() for each in findings]
    return [(each.severity, each.message, line) for each, line in zip(findings, lines, strict=True)]


def deny(project, selectors, *predicates):
    rule = {"id": f"r{len(project.rules)}", "effect": "deny", "selectors": selectors}
    project.rules = [*project.rules, rule | {"predicates": list(predicates)}]


def append(project, text):
    project.file.path.write_text(project.file.path.read_text() + text)


def test_a_hidden_evaluator(project):
    def add(data):
        narrow = {"name": "finance", "trigger": {"method": "tools/call", "namespace": "finance"}}
        data["evaluators"].append(data["evaluators"][0] | narrow)

    with pytest.raises(wb.InvalidInput, match=r"'finance' would never run.*Move it above"):
        project.file.edit(add)
    add(data := copy.deepcopy(project.config.document.data))
    project.file.path.write_text(yamledit.dump(data))
    [(severity, message, line)] = found(project, "hidden-evaluator")
    assert severity == "error" and "'finance' would never run" in message and line.startswith("trigger")
    for use in (project.test, project.serve, lambda: project.export(project.root / "out")):
        with pytest.raises(wb.InvalidInput, match=r"wanaku.yaml:\d+: .*would never run"):
            use()
    project.set_posture(mode="audit")
    project.evaluators.move("finance", 0)
    assert found(project, "hidden-evaluator") == []
    with pytest.raises(wb.InvalidInput, match=r"To run both.*on_pass: next"):
        project.evaluators.put("second", action="safety-review")


def test_an_evaluator_that_is_hidden_in_every_known_namespace(project):
    def add(data):
        narrow = {"name": "first", "trigger": {"method": "tools/call", "namespace": "default"}}
        data["evaluators"].insert(0, data["evaluators"][0] | narrow)

    project.file.edit(add)
    [(severity, message, _)] = found(project, "hidden-evaluator")
    assert severity == "warning" and "`first`" in message
    project.set_posture("finance", mode="enforce")
    assert found(project, "hidden-evaluator") == []


def test_settings_for_an_action_that_the_project_lacks(project):
    project.actions.put("gate", js="export function evaluate() {}")
    (project.root / "workbench.toml").write_text("[actions.gate]\n[actions.gat]\n")
    [finding] = [each for each in project.check().findings if each.code == "unknown-action"]
    assert "actions/gat." in finding.message and finding.fix == "Did you mean 'gate'?"


def test_what_no_match_will_refuse_and_the_rule_that_mends_it(project):
    project.rules = []
    evaluator, cases, tools = found(project, "no-match")
    assert evaluator[0] == cases[0] == "error" and cases[2] == "- name: read-logs"
    assert "`read-logs`, `get-status`, `run-query` and 5 more" in tools[1]

    project.rules = [{"id": "all", "effect": "allow", "selectors": CALLS}]
    project.evaluators["safety-gate"].namespace = "finance"
    assert all("no trigger matches" in message for _, message, _ in found(project, "no-match"))
    assert not project.check().ok


def test_a_typo_in_an_ask_rule_is_not_cured_with_an_allow_rule(project):
    project.rules = [{"id": "people", "effect": "ask", "selectors": {"tools": ["read_logs"]}}]
    fixes = [
        each.fix for each in project.check().findings if "`no_match` refuses `read-logs`" in each.message
    ]
    assert fixes[0] == "Rule `people` names `read_logs`. Did you mean `read-logs`?"


def test_a_resource_is_not_listed_among_the_refused_tools(project):
    listing = {"tools": [{"name": "echo"}], "resources": [{"name": "runbook", "uri": "docs://runbook"}]}
    (project.root / "tools.json").write_text(json.dumps(listing))
    project.rules = []
    *_, (_, message, _) = found(project, "no-match")
    assert "`echo`" in message and "runbook" not in message


def test_an_allow_rule_with_predicates_is_not_taken_for_none(project):
    has_target = {"operator": "exists", "pointer": "/arguments/target", "value": True}
    project.rules = [{"id": "some", "effect": "allow", "selectors": CALLS, "predicates": [has_target]}]
    assert "no-match" not in {finding.code for finding in project.check([]).findings}


@pytest.mark.parametrize("schema", [None, {"type": ["array", "object"]}])
def test_a_curator_without_a_schema_for_a_list(curated, schema):
    curated.evaluators["tool-curator"].result_schema = schema
    assert found(curated, "curator-without-schema") == []  # The bundled action fails on such a reply.
    (curated.root / "actions/dist/assembly_filter_action.wasm").write_text(guest_text())
    assert len(found(curated, "curator-without-schema")) == 1


def test_a_hidden_tool_that_another_namespace_serves(curated):
    curated.evaluators["tool-curator"].namespace = "agents"
    [(_, message, _)] = found(curated, "hidden-tool-served")
    assert "in `agents` can still be called in `default`" in message
    deny(curated, {"namespace": "default"})
    assert found(curated, "hidden-tool-served") == found(curated, "copy-escapes") == []


def test_a_copy_that_escapes_its_rules_or_its_gate(curated):
    curated.evaluators["tool-curator"].namespace = "agents"
    deny(curated, {"namespace": "default", **RESTARTS})
    [(_, message, _)] = found(curated, "copy-escapes")
    assert "`restart-database` in `agents`" in message
    deny(curated, {"namespace": "agents", **RESTARTS})
    assert found(curated, "copy-escapes") == []

    curated.evaluators["call-gate"].namespace = "default"
    curated.set_posture("agents", no_match="allow")
    [(_, message, _)] = found(curated, "copy-escapes")
    assert "`call-gate` does not judge" in message


def test_basic_audit_with_an_external_engine(project):
    project.set_posture("lab", mode="audit")
    [(_, message, _)] = found(project, "basic-audit")
    assert "skipped in `lab`" in message
    project.set_posture("lab", audit_level="full")
    assert found(project, "basic-audit") == []


@pytest.mark.parametrize("keys", [{"on_failure": "allow"}, {"no_match": "allow"}, {"mode": "audit"}])
def test_a_posture_that_fails_open(project, keys):
    project.set_posture(**keys)
    [(severity, _, line)] = found(project, "fail-open")
    assert severity == "warning" and line.startswith(next(iter(keys)))


@pytest.mark.parametrize("selectors", [RESTARTS, {"target_name": {"matcher": "glob", "value": "unlisted*"}}])
def test_a_deny_rule_evaded_by_omission_until_another_closes_it(project, selectors):
    deny(project, selectors, {"operator": "not_equals", "pointer": "/arguments/target", "value": "staging"})
    assert bool(found(project, "evaded-by-omission")) is (selectors is not RESTARTS), "its schema closes it"
    (project.root / "workbench.toml").write_text('target = "wanaku"')
    [(_, message, _)] = found(project, "evaded-by-omission")
    assert "/arguments/target" in message
    deny(project, selectors, {"operator": "exists", "pointer": "/arguments/target", "value": False})
    assert found(project, "evaded-by-omission") == []


def test_a_denied_value_that_is_the_default_or_has_another_type(project):
    deny(project, RESTARTS, {"operator": "equals", "pointer": "/arguments/force", "value": True})
    assert found(project, "evaded-by-omission") == []
    assert '"true"' in found(project, "evaded-by-type")[0][1]
    project.catalog = [{"name": "restart-db", "inputSchema": {"properties": {"force": {"default": True}}}}]
    assert found(project, "evaded-by-omission") == []
    (project.root / "workbench.toml").write_text('target = "wanaku"')
    assert len(found(project, "evaded-by-omission")) == 1


def test_a_stale_build_is_reported_and_left_alone(tmp_path):
    project = wb.Project.create(tmp_path, "argument-guard")
    project.build()
    assert found(project, "stale-build") == []
    with (tmp_path / "actions" / "argument-guard" / "action.js").open("a") as source:
        source.write("// An edit.\n")
    assert found(project, "stale-build")[0][0] == "warning"
    assert project.actions["argument-guard"].stale


def test_fuel_near_its_limit(project):
    (project.root / "busy.wasm").write_bytes(guest(repeat(1_200_000), call("response.pass")))
    project.evaluators["safety-gate"].action = "busy.wasm"
    [(severity, message, line)] = found(project, "fuel")
    assert severity == "warning" and "% of its fuel" in message and line.startswith("- name")


def test_literal_keys_are_found_and_never_shown(project):
    text = project.file.path.read_text()
    hosted = (
        "llm_connections:\n  - {name: a, model: m, url: 'https://a.example/v1', api_key: hunter2hunter2}\n"
    )
    hosted += (
        "  - {name: b, model: m, url: 'https://b.example/v1?api_key=hunter3', api_key: 'env:UNSET_KEY'}\n"
    )
    project.file.path.write_text(text.replace("llm_connections:\n", hosted))
    assert [severity for severity, _, _ in found(project, "literal-key")] == ["error", "error"]
    assert "UNSET_KEY" in found(project, "missing-credential")[0][1]
    result = project.check()
    assert "hunter" not in repr(result) + result._repr_html_() + json.dumps(result.to_data())


def test_a_stand_in_and_an_ignored_section(project):
    append(project, "plugins: [one]\n")
    assert found(project, "ignored-section")[0][2] == "plugins: [one]"
    assert "stand-in.invalid" in found(project, "stand-in")[0][2]
    project.evaluators["safety-gate"].engine = {"type": "passthrough"}
    assert found(project, "stand-in") == []


def test_arguments_that_miss_the_tools_schema(project):
    project.cases.add(wb.call("read-logs", {"service": "a", "x-request-id": "c"}), name="good")
    project.cases.add(wb.call("read-logs", {"servcie": "a"}), name="<script>")
    [(_, message, _)] = found(project, "case-arguments")
    assert "`<script>` miss" in message and "service" in message
    assert "<script>" not in project.check()._repr_html_()


def test_a_remote_ref_is_not_followed(project):
    elsewhere = project.root / "schema.json"
    elsewhere.write_text("false")
    project.catalog = [{"name": "read-logs", "inputSchema": {"$ref": elsewhere.as_uri()}}]
    [(severity, message, _)] = found(project, "case-arguments")
    assert severity == "note" and "cannot be used" in message


def test_what_would_differ_on_wanaku(curated):
    history = "Run a query."
    curated.cases.add(wb.call("run-query", {"sql": " " * 600 + "DROP TABLE t"}, history=history), name="long")
    notes = "\n".join(map(str, portability_of(curated)))
    for expected in ("stand-in", "stdio", "can still be called", "first 500 of the 612 bytes of `sql`"):
        assert expected in notes


def test_a_raised_limit_must_be_raised_on_wanaku_too(project):
    (project.root / "workbench.toml").write_text("[limits]\nfuel = 20_000_000\n")
    notes = [str(finding) for finding in portability_of(project)]
    assert any("workbench.toml:2" in note and "PROCESSOR_FUEL=20000000" in note for note in notes)


def test_exit_statuses(project, tmp_path):
    def status(*arguments):
        return CliRunner().invoke(main, ["check", *map(str, arguments)]).exit_code

    project.set_posture(on_failure="allow")
    assert (status(project.root), status(project.root, "--strict"), status(tmp_path)) == (0, 1, 2)
    (project.root / "cases" / "bad.yaml").write_text("- tool: a\n  expcet: block\n")
    assert found(project, "invalid")[0][2] in ("- tool: a", "expcet: block") and found(project, "fail-open")
    append(project, "evaluatros: []\n")
    assert found(project, "invalid")[0][2] == "evaluatros: []"
    assert status(project.root) == 1


def test_check_and_export_say_that_a_component_has_too_many_instances(project, tmp_path):
    crowded = (
        guest_text().rstrip().removesuffix(")")
        + "(core module $idle)"
        + 33 * "(core instance (instantiate $idle))"
    )
    (project.root / "crowded.wasm").write_text(crowded + ")")
    project.evaluators["safety-gate"].action = "crowded.wasm"
    project.export(tmp_path / "out", target="wanaku")
    assert "cannot load on Wanaku" in (tmp_path / "out/PORTABILITY.md").read_text()
    (project.root / "workbench.toml").write_text('target = "wanaku"')
    assert any("cannot load on Wanaku" in message for _, message, _ in found(project, "portability"))


@pytest.mark.parametrize("starter", ["safety-gate", "tool-curator", "provenance-gate", "team-gateway"])
def test_only_someone_who_targets_wanaku_hears_of_it(starter, tmp_path):
    project = wb.Project.create(tmp_path / "p", starter)

    def mentions():
        export = project.export(tmp_path / "out")
        texts = repr(project.check()), repr(export), (export.folder / "PORTABILITY.md").read_text()
        return ["Wanaku" in text for text in texts]

    assert mentions() == [False] * 3
    settings = project.root / "workbench.toml"
    settings.write_text(f'target = "wanaku"\n{settings.read_text()}')
    assert mentions() == [True] * 3


def test_a_report_names_no_folder_of_this_machine(project, tmp_path):
    page = project.test().report(tmp_path / "report.html", check=project.check()).read_text()
    assert "wanaku.yaml:" in page and str(tmp_path) not in page


def test_an_export_names_no_folder_of_this_machine_and_each_file_that_it_lacks(project, tmp_path):
    project.connect("opa", engine="opa", url="https://127.0.0.1:8181", ca_cert="certs/ca.pem")
    (project.root / "workbench.toml").write_text('target = "wanaku"')
    notes = (project.export(tmp_path / "out").folder / "PORTABILITY.md").read_text()
    assert "wanaku.yaml:" in notes and "certs/ca.pem" in notes and str(tmp_path) not in notes


def named(value):
    return {"target_name": {"matcher": "exact", "value": value}}


@pytest.mark.parametrize(
    ("selectors", "pointer", "meant"),
    [
        (named("restart_database"), None, "restart-database"),
        (named("restart-*"), None, "matcher: glob"),
        ({"namespace": "Default"}, None, "default"),
        (RESTARTS, "/target", "/arguments/target"),
        (RESTARTS, "/params/arguments/target", "/arguments/target"),
        (RESTARTS, "/arguments/taget", "target"),
        (named("restart-database"), "/arguments/target", None),
        (named("format-disk") | {"namespace": "finance"}, "/arguments/force", None),
    ],
)
def test_a_misspelt_deny_rule(project, selectors, pointer, meant):
    deny(
        project,
        selectors,
        *([{"operator": "equals", "pointer": pointer, "value": "prod"}] if pointer else []),
    )
    fixes = [finding.fix for finding in project.check().findings if finding.code == "misspelt-rule"]
    assert fixes == ([f"Did you mean `{meant}`?"] if meant else [])


def test_a_case_that_wants_a_refusal_is_not_told_to_allow_every_call(project):
    project.rules = [{"id": "some", "effect": "allow", "selectors": {"tools": ["read-logs"]}}]
    (project.root / "cases/basics.yaml").write_text("- {name: pay, tool: transfer-funds, expect: block}")
    project = wb.Project(project.root)
    [finding] = [each for each in project.check().findings if "refuses `pay`" in each.message]
    assert "`expect: stopped`" in finding.fix and "effect: allow" not in finding.fix
    assert "`expect: stopped`" in repr(project.test())


@pytest.mark.parametrize("written", ["$JUDGE_KEY", "${JUDGE_KEY}"])
def test_a_key_in_the_shells_notation_is_named_as_the_mistake(project, written):
    text = project.file.path.read_text()
    project.file.path.write_text(text.replace("model: stand-in", f"model: m\n    api_key: '{written}'"))
    assert "Write env:NAME" in repr(wb.Project(project.root).check())
