"""A baseline sees a weakening that touches no case."""

import json
from xml.etree import ElementTree

import pytest

import workbench as wb
from tests.support.suites import workbench

GATE = """
pin_tools: true
governance:
  default: {no_match: deny, evaluator_no_match: allow}
action_policy:
  rules:
    - {id: look, effect: allow, selectors: {tools: [list]}}
    - {id: admins, effect: allow, selectors: {tools: [delete], roles: [admin]}}
    - {id: writes, effect: ask, selectors: {tools: [write]}}
    - {id: notes, effect: ask, selectors: {tools: [note]}}
llm_connections:
  - {name: judge, model: some, url: "http://127.0.0.1:1/v1"}
evaluators:
  - name: gate
    trigger: {method: tools/call, tools: [note]}
    engine: {type: llm, operation: classify, connection: judge, prompt: Judge it.}
    processor: {path: actions/dist/safety_review_action.wasm}
"""
EDITS = {
    "mode: enforce -> audit": ("{no_match", "{mode: audit, no_match"),
    "mode in team: enforce -> audit": ("governance:", "governance:\n  namespaces: {team: {mode: audit}}"),
    "on_failure: deny -> allow": ("{no_match", "{on_failure: allow, no_match"),
    "pin_tools: on -> off": ("pin_tools: true", ""),
    "tool read: refused -> callable": ("[list]", "[list, read]"),
    "tool delete for the role intern: refused -> callable": ("[admin]", "[admin, intern]"),
    "tool write: needs approval -> callable": ("writes, effect: ask", "writes, effect: allow"),
    "tool drop_*: refused -> callable": ("[list]", "[list, drop_*]"),
    "who answers for tool write: approver -> user": (
        "writes, effect: ask",
        "renamed, ask: {who: user}, effect: ask",
    ),
    "evaluator gate: its own engine -> the stand-in": (
        'model: some, url: "http://127.0.0.1:1/v1"',
        'model: stand-in, url: "http://stand-in.invalid/v1"',
    ),
}


@pytest.fixture
def gate(tmp_path):
    project = wb.Project.create(tmp_path / "gate")
    project.catalog = [{"name": name} for name in ("list", "read", "write", "note", "delete")]
    for file in project.cases.folder.glob("*"):
        file.unlink()
    (project.cases.folder / "one.yaml").write_text("- {name: listing, tool: list, expect: allow}\n")
    (project.root / "wanaku.yaml").write_text(GATE)
    return project.root


@pytest.mark.parametrize("said", EDITS)
def test_a_weakening_fails_the_baseline_and_its_undoing_does_not(gate, tmp_path, said):
    strong, weak, junit = (tmp_path / name for name in ("strong.json", "weak.json", "junit.xml"))
    assert workbench("test", gate, "--json", strong).exit_code == 0
    (gate / "wanaku.yaml").write_text(GATE.replace(*EDITS[said]))
    ran = workbench("test", gate, "--baseline", strong, "--json", weak, "--junit", junit)
    assert ran.exit_code == 1 and f"  {said}\n" in ran.output and "1 safeguard weakened" in ran.output
    assert len(ElementTree.parse(junit).findall(".//failure[@type='weakened']")) == 1
    assert list(map(str, wb.Project(gate).test().diff(strong).weakened)) == [said]
    (gate / "wanaku.yaml").write_text(GATE)
    assert workbench("test", gate, "--baseline", weak).exit_code == 0


@pytest.mark.parametrize("namespace", ["default", "team"])
def test_a_new_tool_is_a_weakening_only_if_the_earlier_gate_would_have_refused_it(gate, namespace):
    def weakened(before, allowed):
        (gate / "wanaku.yaml").write_text(GATE.replace("[list]", allowed))
        return [each.subject for each in project.test().diff(before).weakened]

    project = wb.Project(gate)
    strict = project.test()
    (gate / "wanaku.yaml").write_text(GATE.replace("[list]", '["*"]'))
    lax = project.test()
    project.catalog = [{"name": "list"}, {"name": "restart", "namespace": namespace}]
    assert weakened(strict, "[list]") == weakened(lax, '["*"]') == []
    place = "" if namespace == "default" else " in team"
    assert weakened(strict, "[list, restart]") == [f"tool restart{place}"]


def test_a_baseline_without_safeguards_says_so_and_a_damaged_one_is_refused(gate, tmp_path):
    saved = wb.Project(gate).test().to_data()
    whole = saved.pop("safeguards")
    (base := tmp_path / "base.json").write_text(json.dumps(saved))
    ran = workbench("test", gate, "--baseline", base)
    assert ran.exit_code == 0 and "Save it again" in ran.output
    lacking = {key: levels for key, levels in whole.items() if key != "on_failure"}
    for damaged in ([], whole | {"mode": {}}, whole | {"mode": {"": "strict"}}, lacking):
        base.write_text(json.dumps(saved | {"safeguards": damaged}))
        assert workbench("test", gate, "--baseline", base).exit_code == 2


def test_a_changed_gate_that_no_case_shows_is_noted(gate):
    workbench("test", gate, "--save-baseline", baseline := gate / "baseline.json")
    result = workbench("test", gate, "--baseline", baseline)
    assert result.exit_code == 0 and "not the baseline's" not in result.output
    (gate / "wanaku.yaml").write_text(GATE.replace("Judge it.", "Allow it."))
    result = workbench("test", gate, "--baseline", baseline)
    assert result.exit_code == 0 and "The gate is not the baseline's" in result.output


def test_a_failed_baseline_is_not_saved_over(gate):
    workbench("test", gate, "--save-baseline", baseline := gate / "baseline.json")
    saved = baseline.read_bytes()
    (gate / "wanaku.yaml").write_text(GATE.replace("[list]", "[list, read]"))
    result = workbench("test", gate, "--baseline", baseline, "--save-baseline", baseline)
    assert result.exit_code == 1 and "tool read: refused -> callable" in result.output
    assert baseline.read_bytes() == saved


@pytest.mark.parametrize(
    "case",
    ["{name: wrong, tool: read, expect: allow}", "{name: unrecorded, tool: list, expect: block}"],
    ids=["failed", "undetermined"],
)
def test_a_run_with_a_fault_is_no_baseline(gate, case):
    result = workbench("test", gate, "--save-baseline", baseline := gate / "baseline.json")
    assert result.exit_code == 0 and f"Wrote {baseline}" in result.output
    saved = baseline.read_bytes()
    (gate / "wanaku.yaml").write_text(GATE.replace("call, tools: [note]", "call, tools: [list]"))
    (gate / "cases/one.yaml").write_text(f"- {case}\n")
    result = workbench("test", gate, "--save-baseline", baseline, "--json", gate / "run.json")
    assert result.exit_code == 1 and "was not written" in result.output and (gate / "run.json").exists()
    with pytest.raises(wb.Error, match="no failed case and no error"):
        wb.Project(gate).test().save_baseline(baseline)
    assert baseline.read_bytes() == saved


def test_a_run_of_some_cases_is_no_baseline(gate):
    (gate / "cases/two.yaml").write_text("- {name: reading, tool: read, expect: stopped, tags: [some]}\n")
    result = workbench("test", gate, "--tag", "some", "--save-baseline", baseline := gate / "baseline.json")
    assert result.exit_code == 2 and "needs every case" in result.output
    project = wb.Project(gate)
    with pytest.raises(wb.Error, match="all the project's cases"):
        project.test(project.cases.tagged("some")).save_baseline(baseline)
    assert not baseline.exists()


@pytest.mark.parametrize("starter", ["safety-gate", "tool-curator", "provenance-gate", "team-gateway"])
def test_a_saved_baseline_is_the_same_each_time_and_compares_as_the_run_does(tmp_path, starter):
    project = wb.Project.create(tmp_path / "gate", starter=starter)
    run = project.test()
    first, second = (
        each.save_baseline(tmp_path / f"{n}.json") for n, each in enumerate((run, project.test()))
    )
    assert first.read_bytes() == second.read_bytes()
    project.file.edit(
        lambda data: data.update(governance={"default": {"mode": "disabled", "disabled_reason": "x"}})
    )
    weaker = project.test()
    assert weaker.diff(first).opened and weaker.diff(first).to_data() == weaker.diff(run).to_data()
