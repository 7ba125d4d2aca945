"""The projects that release 0.1.0 wrote open whole.

These tests use only what the manual shows, so they hold through any migration and any renaming inside.
"""

import json
import os
import subprocess
import sys

import pytest
from playwright.sync_api import expect

import workbench as wb
from tests.support.judging import unused_port
from tests.support.jupyterlab import jupyterlab
from tests.support.released import RELEASE, assert_kept, copy
from tests.support.studio_page import open_tab

RECORDED = ["opa-policy", "safety-gate", "tool-curator"]
STARTERS = [*RECORDED, "argument-guard", "provenance-gate"]
DECISION = ("outcome", "passed", "expect", "allowed", "reason_code", "message", "tools", "source", "outcomes")


def workbench(root, *arguments, **variables):
    command = [sys.executable, "-m", "workbench", *map(str, arguments)]
    return subprocess.run(command, cwd=root, env=os.environ | variables, capture_output=True, text=True)


def read(path):
    return json.loads(path.read_bytes())


def cases_in(path):
    return {case["name"]: case for case in map(json.loads, path.read_bytes().splitlines())}


def decisions(results):
    return {case["name"]: {key: case[key] for key in DECISION} for case in results["cases"]}


@pytest.mark.parametrize("starter", STARTERS)
def test_every_case_is_read_with_every_key(starter, tmp_path):
    wb.Project(copy(f"projects/{starter}", tmp_path)).cases.save(tmp_path / "now.jsonl")
    now, then = cases_in(tmp_path / "now.jsonl"), cases_in(RELEASE / f"expected/{starter}-cases.jsonl")
    assert now.keys() == then.keys()
    assert_kept(now, then)


@pytest.mark.parametrize("starter", STARTERS)
def test_a_replay_gives_the_decisions_of_the_baseline(starter, tmp_path):
    """No connection's address resolves, so each reply can only come from a recording."""
    root = copy(f"projects/{starter}", tmp_path)
    then = read(root / "baseline.json")
    flags = ["--repeats", then["run"]["repeats"], "--baseline", "baseline.json", "--json", "now.json"]
    ran = workbench(root, "test", *flags)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert decisions(read(root / "now.json")) == decisions(then)


@pytest.mark.parametrize("starter", RECORDED)
def test_every_recording_still_belongs_to_a_case(starter, tmp_path):
    project = wb.Project(copy(f"projects/{starter}", tmp_path))
    assert project.prune() == []
    for name in [case.name for case in project.cases][1:]:
        project.cases.remove(name)
    assert project.prune() != []


def test_a_recording_gives_its_correction_and_the_secret_that_it_repeated(tmp_path):
    project = wb.Project(copy("projects/safety-gate", tmp_path))
    corrected = project.run(project.cases["corrected"], engines="replay")
    assert (corrected.outcome, len(corrected.trace.exchanges)) == ("pass", 2)

    # Results are redacted, so only an action can tell whether the reply got its secret back.
    project.evaluators["safety-gate"].action = project.actions.put(
        "measure",
        js="""
        import { block } from "wanaku:evaluator/response";
        export function evaluate(ctx) { block(`whole: ${ctx.llmResult.includes("made-up-for-a-test")}`); }
        """,
    )
    assert project.preview(project.cases["repeats-a-secret"]).message.endswith("whole: true")


@pytest.mark.parametrize("starter", STARTERS)
def test_the_baseline_tells_which_calls_opened(starter, tmp_path):
    project = wb.Project(copy(f"projects/{starter}", tmp_path))
    baseline = project.root / "baseline.json"
    refused = {
        case["name"] for case in read(baseline)["cases"] if not case["allowed"] or case["tools"] is not None
    }
    project.set_posture(mode="disabled", disabled_reason="to open every call")
    assert {change.name for change in project.test().diff(baseline).opened} == refused != set()


def test_a_committed_component_runs_with_no_toolchain(tmp_path):
    root = copy("projects/provenance-gate", tmp_path)
    bare = {"PATH": "", "WORKBENCH_NO_DOWNLOADS": "1", "WORKBENCH_CACHE": str(tmp_path / "cache")}
    ran = workbench(root, "test", **bare)
    assert ran.returncode == 0, ran.stdout + ran.stderr


@pytest.mark.parametrize(("command", "rows"), [("check", "findings"), ("drill", "attempts")])
def test_a_script_that_reads_the_json_finds_the_same_members(command, rows, tmp_path):
    """The product never reads these back, and what it finds may grow."""
    root = copy("projects/provenance-gate", tmp_path)
    settings = root / "workbench.toml"  # All that `check` finds in this project is about Wanaku.
    settings.write_text(f'target = "wanaku"\n{settings.read_text()}')
    now, then = json.loads(workbench(root, command, "--json").stdout), read(root / f"{command}.json")
    assert now.keys() >= then.keys()
    assert now["summary"].keys() >= then["summary"].keys()
    assert set().union(*now[rows]) >= set().union(*then[rows])


def test_the_studio_restores_every_draft(tmp_path):
    root = copy("projects/safety-gate", tmp_path)
    with jupyterlab(tmp_path) as lab:
        studio = lab.studio("import workbench as wb\nwb.Studio('safety-gate')")
        for tab, editor, text in (
            ("policy", "Policy rules", "effect: perhaps"),
            ("schema", "Result schema", "type: objekt"),
            ("compare", "Variant prompt", "A second prompt, not yet in use."),
        ):
            open_tab(studio, tab)
            expect(studio.get_by_role("textbox", name=editor)).to_contain_text(text)
            expect(studio.get_by_text("The file changed while you were editing")).to_have_count(0)

        open_tab(studio, "request")
        expect(studio.get_by_role("textbox", name="target")).to_have_value("typed-last")
        studio.get_by_role("combobox", name="Tool").select_option(label="run-query")
        expect(studio.get_by_role("textbox", name="sql")).to_have_value("SELECT 'typed earlier'")

        open_tab(studio, "evaluator")
        studio.get_by_role("combobox", name="Type").select_option("opa")
        expect(studio.get_by_label("Decision path")).to_have_value("tried/before")
    assert wb.Project(root).evaluators["safety-gate"].decision_path == "tried/before"


def test_recordings_that_name_no_rego_give_way_to_the_projects_own(tmp_path):
    """As the release made the project, its connection was on loopback."""
    project = wb.Project(copy("projects/opa-policy", tmp_path))
    project.connect("opa", engine="opa", url=f"http://127.0.0.1:{unused_port()}")
    assert project.test().ok and project.prune() == []
    (project.root / "policy/gate.rego").write_text("package gate\n\ndecision := true\n")
    assert not project.test().ok
