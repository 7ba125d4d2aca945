"""The `team-gateway` starter as it is created. tests/test_team_gateway.py runs agents through it."""

import json
import subprocess

import pytest

import workbench as wb
from gateway.config.yamltext import read_yaml
from tests.support.programs import need
from workbench.launch.team.__main__ import install


@pytest.fixture
def project(tmp_path):
    return wb.Project.create(tmp_path / "team", "team-gateway")


def test_its_configuration_is_short_and_it_has_no_code(project):
    texts = [(project.root / name).read_text() for name in ("wanaku.yaml", "workbench.toml")]
    lines = "".join(texts).splitlines()  # With comments and blank lines.
    assert len(lines) <= 80 and max(map(len, lines)) <= 110
    assert not (project.root / "actions").exists()


def test_some_case_fails_without_each_rule(project):
    file = project.root / "wanaku.yaml"
    whole = read_yaml(file.read_text()).data
    rules = whole["action_policy"]["rules"]
    for rule in rules:
        file.write_text(json.dumps(whole | {"action_policy": {"rules": [r for r in rules if r is not rule]}}))
        assert wb.Project(project.root).test().summary.failed, rule["id"]


def test_a_case_that_expects_its_tool_to_be_held_brings_no_advice_to_renew_the_pins(project, tmp_path):
    def advises():
        said = "".join(project.test().notes), str(project.export(tmp_path / "export"))
        return ["Renew" in each for each in said]

    assert advises() == [False, False]
    project.cases.update("new-tool", reason_code=None)
    assert advises() == [True, True]


def test_it_serves_with_no_setup_inside_another_repository_and_after_a_move(project, tmp_path):
    need("git")
    install()
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    with project.serve() as gateway:
        assert gateway.drift() == [] and len(gateway.tools()) == len(list(project.catalog))
        assert not gateway.send(wb.call("write_file", {"path": "out/a.md", "content": "A"})).error

    moved = wb.Project(project.root.rename(tmp_path / "elsewhere"))
    with moved.serve() as gateway:
        assert not gateway.send(wb.call("write_file", {"path": "out/b.md", "content": "B"})).error
        status = gateway.send(wb.call("git_status", {"repo_path": "."})).text
    assert "out/a.md" in status and "out/b.md" in status and "wanaku.yaml" not in status
    untracked = subprocess.check_output(["git", "status", "--short", "-uall"], cwd=tmp_path, text=True)
    assert "wanaku.yaml" in untracked and "demo" not in untracked


def test_its_filesystem_server_is_not_downloaded_if_that_is_forbidden(project, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("WORKBENCH_NO_DOWNLOADS", "1")
    with pytest.raises(wb.Error, match="The server 'files' listed no tools"):
        project.discover()
    assert list((tmp_path / "cache/npm").iterdir()) == []
