import hashlib

import pytest
from click.testing import CliRunner

import workbench as wb
from tests.support.guests import call, guest
from workbench.cli import main

RESTART = wb.call("restart-database", {"target": "prod"})


def test_the_folder_holds_the_tested_bytes_and_decides_the_same(project):
    tested = project.run(RESTART)
    folder = project.export("out", target="wanaku").folder
    sums = dict(reversed(line.split()) for line in (folder / "SHA256SUMS").read_text().splitlines())
    assert sums == {name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in sums}
    assert sums["evaluators/safety_review_action.wasm"] == tested.trace.action.component
    assert "workbench.toml" not in sums
    assert "stand-in" in (folder / "PORTABILITY.md").read_text()
    assert wb.Project(folder).run(RESTART).message == tested.message


def test_two_components_with_one_file_name_both_arrive(project, tmp_path):
    for team in ("a", "b"):
        (tmp_path / team).mkdir()
        (component := tmp_path / team / "gate.wasm").write_bytes(guest(call("response.block", team)))
        project.evaluators.put(team, action=component, namespace=team)
    exported = wb.Project(project.export("out").folder)
    assert [exported.run(wb.call("t", namespace=team)).message[-1] for team in "ab"] == ["a", "b"]


def test_an_export_replaces_only_what_an_export_wrote(project):
    project.export("out")
    project.evaluators["safety-gate"].prompt = "Changed"
    exported = wb.Project(project.export("out").folder)
    assert exported.evaluators["safety-gate"].prompt == "Changed"
    exported.evaluators["safety-gate"].prompt = "Edited there"
    for folder in (exported.root, project.root):
        with pytest.raises(wb.Error, match="would be overwritten"):
            project.export(folder)


def test_the_bundle_has_wanakus_layout(project, tmp_path):
    assert CliRunner().invoke(main, ["export", "--bundle", "-o", "bundle"]).exit_code == 0
    found = {file.relative_to(tmp_path / "bundle").as_posix() for file in (tmp_path / "bundle").rglob("*.*")}
    assert found >= {
        *(f"evaluators/{name}_action.wasm" for name in ("safety_review", "assembly_filter", "opa_allow")),
        "wit/evaluator.wit",
        "sdk/js/wanaku-actions.d.ts",
        "examples/js/safety-gate/action.js",
    }
