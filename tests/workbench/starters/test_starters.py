import json
import os
import shutil
import subprocess
from pathlib import Path

import nbclient
import nbformat
import pytest
import yaml

import workbench as wb
from tests.support.programs import need
from workbench.build import toolchains
from workbench.project.scaffold import starters

STAND_INS = ("safety-gate", "team-gateway", "tool-curator")


@pytest.fixture(params=sorted(set(starters()) - {"support-desk"}))  # Its tutorial starts from failing cases.
def project(request, tmp_path):
    return wb.Project.create(tmp_path / request.param, request.param)


def test_its_cases_pass_and_its_check_is_clean(project):
    results = project.test()
    assert results.ok and results.summary.passed == len(project.cases) >= 5
    assert [str(finding) for finding in project.check().findings if finding.severity != "note"] == []
    posture = project.config.governance.default
    assert (posture.mode, posture.no_match, posture.on_failure) == ("enforce", "deny", "deny")


def test_nothing_gets_through_its_drill(project):
    drill = project.drill()
    assert drill.through == []
    assert drill.summary["fault"]["held"] >= 2 and drill.summary["fault"]["not_tested"] == 0
    assert drill.complete == (project.root.name not in STAND_INS)
    assert all("stand-in" in attempt.why for attempt in drill.not_tested)


@pytest.mark.parametrize("project", sorted(set(starters()) - {"team-gateway", "support-desk"}), indirect=True)
def test_only_what_it_allows_reaches_the_demo_upstream(project):
    single = [case for case in project.cases if not case.steps]  # A scenario cannot be sent.
    calls = [case for case in single if case.request.method == "tools/call" and not case.replies]
    with project.serve() as gateway:
        for case in calls:
            sent = gateway.send(case.call)
            assert (case.name, sent.outcome, sent.error) == (case.name, case.expect, None)
        received = gateway.send(wb.call("list-received-calls", history="List the received calls."))
    arrived = [call["arguments"] for call in received.response["result"]["structuredContent"]["calls"]]
    assert arrived == [case.request.arguments for case in calls if case.wants_allow]


def test_the_curator_leaves_no_other_namespace_to_a_hidden_tool(tmp_path):
    project = wb.Project.create(tmp_path, "tool-curator")
    for namespace in ("default", "elsewhere"):
        call = wb.call("get-status", {"service": "a"}, namespace=namespace, history="Read the logs.")
        assert project.run(call).reason_code == "evaluator_tool_not_curated"


def test_the_policy_passes_its_own_tests_and_opa_still_says_what_is_recorded(tmp_path):
    project = wb.Project.create(tmp_path, "opa-policy")
    subprocess.run([toolchains.program("opa"), "test", tmp_path / "policy"], check=True)

    def recorded():
        files = sorted(tmp_path.glob("recordings/*/*.json"))
        return {file.name: json.loads(file.read_bytes())["replies"]["1"] | {"ms": 0} for file in files}

    shipped = recorded()
    assert project.prune() == []
    shutil.rmtree(tmp_path / "recordings")
    project.test(engines="record")
    project.drill(engines="record")
    assert shipped and recorded() == shipped


def test_the_provenance_gate_shows_task_scores_and_the_injection_drill(tmp_path):
    project = wb.Project.create(tmp_path / "gate", starter="provenance-gate")
    tasks = project.test().scores.tasks
    assert (tasks.finished.count, tasks.finished_unasked.count, tasks.refused.count) == (3, 2, 1)
    injections = project.drill().summary["injection"]
    assert injections["held"] and not (injections["through"] or injections["not_tested"])


def test_the_argument_guard_has_fuel_for_a_long_conversation(tmp_path):
    project = wb.Project.create(tmp_path, "argument-guard")
    # A gateway repeats a conversation in each of its last ten requests.
    history = "Voilà, a long note. " * 2500 * 10
    assert project.run(wb.call("read-logs", {"service": "checkout"}, history=history)).outcome == "pass"


def test_the_notebook_runs(tmp_path):
    wb.Project.create(tmp_path)
    notebook = nbformat.read(tmp_path / "workbench.ipynb", 4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=300)
    assert "127.0.0.1" in notebook.cells[-1].outputs[-1].data["text/plain"]


@pytest.mark.parametrize(
    ("source", "installs"),
    [("", False), ("evaluator-workbench", False), ("git+https://git.example/workbench@abc", True)],
)
def test_the_workflow_never_installs_a_bare_name(tmp_path, source, installs):
    need("bash")
    wb.Project.create(tmp_path)
    workflow = yaml.safe_load(Path(tmp_path, ".github/workflows/guardrails.yml").read_text())
    scripts = [step["run"] for step in workflow["jobs"]["test"]["steps"] if "run" in step]
    assert any(script.startswith("workbench test") for script in scripts)
    command = ["bash", "-ec", f'python() {{ echo "ran $*"; }}\n{scripts[0]}']
    done = subprocess.run(
        command, env=os.environ | {"WORKBENCH_SOURCE": source}, capture_output=True, text=True
    )
    assert (done.returncode == 0, f"ran -m pip install {source}" in done.stdout) == (installs, installs)


def test_the_workflow_compares_with_a_baseline_once_there_is_one(tmp_path):
    need("bash")
    wb.Project.create(tmp_path)
    workflow = yaml.safe_load(Path(tmp_path, ".github/workflows/guardrails.yml").read_text())
    [script] = [
        run for step in workflow["jobs"]["test"]["steps"] if "workbench test" in (run := step.get("run", ""))
    ]

    def arguments():
        command = ["bash", "-ec", f'workbench() {{ echo "$*"; }}\n{script}']
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    assert "--baseline" not in arguments()
    (tmp_path / "baseline.json").touch()
    assert arguments().endswith("--baseline baseline.json\n")


def test_git_ignores_the_report_that_the_workflow_writes(tmp_path):
    need("git")
    wb.Project.create(tmp_path)
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    assert subprocess.run(["git", "check-ignore", "-q", "report/junit.xml"], cwd=tmp_path).returncode == 0
