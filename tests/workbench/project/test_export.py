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
    assert [exported.run(wb.call("read-logs", namespace=team)).message[-1] for team in "ab"] == ["a", "b"]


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


def test_a_key_that_is_written_out_stays_behind_and_the_gate_is_the_same(project):
    text = project.file.path.read_text().replace(
        "http://stand-in.invalid/v1", "https://judge.example/v1\n    api_key: hunter2"
    )
    project.file.path.write_text(text)
    export = project.export("out")
    assert not [file for file in export.files if b"hunter2" in (export.folder / file).read_bytes()]
    notes = (export.folder / "PORTABILITY.md").read_text()
    assert "Set `JUDGE_API_KEY`" in notes and export.gate_sha256 in notes
    for each, sha256 in ((project, export.tested_sha256), (wb.Project(export.folder), export.gate_sha256)):
        assert sha256 in each.test([wb.call("x")]).report("report.html").read_text()


def test_an_export_for_wanaku_refuses_an_action_that_it_cannot_load(project, tmp_path):
    (project.root / "ask.wasm").write_bytes(guest(call("approval.ask", "why")))
    project.evaluators["safety-gate"].action = "ask.wasm"
    with pytest.raises(wb.Error, match="lacks workbench:evaluator/approval"):
        project.export(tmp_path / "out", target="wanaku")
    assert not (tmp_path / "out").exists()
    project.export(tmp_path / "out")


def test_a_key_that_wanaku_lacks_is_refused_for_wanaku_alone(project):
    project.evaluators["safety-gate"].update(history="full", conversation="required")
    with pytest.raises(wb.Error, match=r"`history` of 'safety-gate', `conversation` of 'safety-gate'"):
        project.export("out", target="wanaku")
    assert wb.Project(project.export("out").folder).evaluators["safety-gate"].history == "full"
    (project.root / "workbench.toml").write_text('target = "wanaku"')
    assert "Wanaku would refuse `history`, `conversation`" in repr(project.check())
    project.evaluators["safety-gate"].engine = {"type": "passthrough"}
    assert project.evaluators["safety-gate"].history is None
