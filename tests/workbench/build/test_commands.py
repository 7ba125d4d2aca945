"""`workbench build`, `inspect` and `doctor`."""

import json

import pytest
from click.testing import CliRunner

import workbench as wb
from workbench.build import template
from workbench.cli import main


def workbench(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_a_projects_stale_actions_are_built_and_can_be_inspected(tmp_path):
    action = wb.Project.create(tmp_path).actions.put("mine", js=template("js"))
    assert "mine_action.wasm" in workbench("build", tmp_path).stdout and not action.stale
    assert "mine_action.wasm is current" in workbench("build", tmp_path).stdout

    shown = workbench("inspect", action.component)
    assert shown.exit_code == 0
    assert "wanaku:evaluator/response: pass, block" in shown.stdout and "It fits" in shown.stdout
    described = json.loads(workbench("inspect", action.component, "--json").stdout)
    assert described["size"] == action.component.stat().st_size


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("build gate.js -o gate.wasm", 2, "error: gate.js:1:9: Unexpected token"),
        ("build gate.js", 2, "workbench build gate.js -o gate.wasm"),
        ("build", 2, "There is no wanaku.yaml"),
        ("inspect gate.js", 1, "not WebAssembly"),
    ],
)
def test_mistakes_get_a_short_message(tmp_path, monkeypatch, arguments, status, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gate.js").write_text("let x = ;")
    result = workbench(*arguments.split())
    assert result.exit_code == status and message in result.output


def test_the_doctor_says_what_is_found_and_what_to_do(tmp_path, monkeypatch):
    assert "found   jco" in workbench("doctor", "--install", "js").stdout
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path))
    assert "workbench doctor --install cargo" in workbench("doctor").stdout
    monkeypatch.setenv("WORKBENCH_NO_DOWNLOADS", "1")
    assert "Put Node.js 20.19 or later on PATH" in workbench("doctor").stdout
