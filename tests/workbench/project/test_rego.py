"""The Rego that a project holds is the one that is tested and the one that runs, on real OPA."""

import hashlib
import os
import signal
import subprocess
import sys

import httpx
import psutil
import pytest

import workbench as wb
from tests.support.judging import unused_port
from tests.support.launches import READ, RESTART, all_gone, eventually
from tests.support.opa import opa_server
from tests.support.suites import workbench

OPEN = "package gate\n\ndecision := true\n"
BROKEN = "package gate\n\ndecision := no_such_function(1)\n"


@pytest.fixture
def project(tmp_path):
    project = wb.Project.create(tmp_path / "gate", "opa-policy")
    project.connect("opa", engine="opa", url=f"http://127.0.0.1:{unused_port()}")
    (project.root / "workbench.toml").write_text("version = 1\n")
    return project


def write(project, text, name="gate.rego"):
    (path := project.root / "policy" / name).parent.mkdir(exist_ok=True)
    path.write_text(text)


def opas_of(pid):
    return [each for each in psutil.Process(pid).children(recursive=True) if each.name() == "opa"]


def test_an_edit_turns_a_replay_red_and_changes_no_recording(project):
    recorded = {path: path.read_bytes() for path in project.root.glob("recordings/*/*")}
    write(project, OPEN)
    ran = workbench("test", project.root)
    assert ran.exit_code == 1 and "OPA was started for" in ran.output
    assert workbench("drill", project.root).exit_code == 1
    assert recorded == {path: path.read_bytes() for path in recorded}


def test_an_unchanged_rego_needs_no_opa_and_a_changed_one_says_that_it_does(project, tmp_path):
    bare = os.environ | {
        "PATH": "",
        "WORKBENCH_NO_DOWNLOADS": "1",
        "WORKBENCH_CACHE": str(tmp_path / "cache"),
    }

    def replay():
        command = [sys.executable, "-m", "workbench", "test", "--drill"]
        return subprocess.run(command, cwd=project.root, env=bare, capture_output=True, text=True)

    write(project, "package gate_test\n", "more_test.rego")
    assert (ran := replay()).returncode == 0 and "outside this project" not in ran.stdout
    write(project, "{}", "data.json")
    assert (ran := replay()).returncode == 2 and "OPA is needed" in ran.stderr
    project.test(engines="record")
    assert replay().returncode == 2, "the drill's recordings are still those of the old Rego"
    project.drill(engines="record")
    assert replay().returncode == 0


def test_data_files_are_part_of_it(project):
    write(project, "package gate\n\ndecision := input.tool_name in data.lists.tools\n")
    for tools, outcome in (("[restart-database]", "pass"), ("[]", "block")):
        write(project, f"tools: {tools}\n", "lists/data.yaml")
        assert project.run(RESTART, engines="replay").outcome == outcome
        project.run(RESTART, engines="record")


@pytest.mark.parametrize(
    ("text", "place"),
    [(BROKEN, "gate.rego:3"), ("package gate\nallow {{\n", "gate.rego:"), ("pakage gate", "gate.rego:1")],
)
def test_a_mistake_stops_the_run_with_its_file_and_line(project, text, place):
    project.set_posture(on_failure="allow")
    write(project, text)
    with pytest.raises(wb.Error, match=f"^policy/{place}"):
        project.test()
    assert f"policy/{place}" in repr(project.check())
    with pytest.raises(wb.Error, match=f"^policy/{place}"):
        project.export(out := project.root.parent / "out")
    assert not out.exists()


def test_check_notices_a_package_that_fits_no_evaluator(project):
    assert "unused-rego" not in [each.code for each in project.check().findings]
    write(project, OPEN.replace("gate", "gaet"))
    assert "unused-rego" in [each.code for each in project.check().findings]


def test_a_conflict_between_rules_names_its_line(project):
    write(project, "package gate\n\ndecision := true if input.method\n\ndecision := false if input.method\n")
    result = project.run(READ)
    assert result.reason_code == "evaluator_policy_error"
    assert result.trace.steps[-1].summary.startswith(("policy/gate.rego:3", "policy/gate.rego:5"))


def test_rego_that_is_gone_leaves_no_green_replay(project):
    (project.root / "policy/gate.rego").unlink()
    assert {each.outcome for each in project.test() if not each.case.replies} == {"undetermined"}


@pytest.mark.parametrize("whose", ["another package", "a token"])
def test_somebody_elses_opa_is_asked_at_its_address(project, tmp_path, monkeypatch, whose):
    (tmp_path / "theirs.rego").write_text(OPEN)
    monkeypatch.setenv("OPA_TOKEN", "made-up")
    if whose == "another package":
        write(project, "package gates\n")
    with opa_server(tmp_path / "theirs.rego") as url:
        project.connect(
            "opa", engine="opa", url=url, **{"token": "env:OPA_TOKEN"} if whose == "a token" else {}
        )
        assert project.test([RESTART], engines="record")[0].outcome == "pass"
    assert any("outside this project" in note for note in project.test([RESTART]).notes)


def test_the_rego_is_part_of_the_gate(project):
    before = project.test()
    text = (project.root / "policy/gate.rego").read_bytes()
    assert ("policy/gate.rego", hashlib.sha256(text).hexdigest()) in [
        (each.name, each.sha256) for each in before.tested
    ]
    with project.serve(reload=False) as gw:
        first, original = gw.revision, gw.gate_sha256
        assert (gw.send(RESTART).outcome, gw.drift(), original) == ("block", [], before.tested[0].sha256)

        write(project, BROKEN)
        with pytest.raises(wb.Error, match=r"policy/gate\.rego:3"):
            gw.deploy()
        write(project, OPEN)
        assert (gw.send(RESTART).outcome, gw.drift()) == ("block", ["The Rego under policy/ differs."])
        assert len(project.diff(gw, [RESTART, READ]).opened) == 1

        assert gw.deploy() != first and gw.gate_sha256 != original
        assert (gw.send(RESTART).outcome, gw.drift()) == ("pass", [])
        assert "-decision := true" in gw.revision_diff(first)
        gw.rollback(first)
        assert (gw.send(RESTART).outcome, gw.gate_sha256) == ("block", original)
        assert len(opas_of(gw.pid)) <= 2


def test_the_watcher_notices_a_file_in_a_new_folder(project):
    write(project, "package gate\n\ndecision := data.deep.open\n")
    with project.serve() as gw:
        for text, outcome in (("true", "pass"), ("false", "block")):
            write(project, f'{{"open": {text}}}', "deep/data.json")
            eventually(lambda outcome=outcome: gw.send(RESTART).outcome == outcome)


def test_its_opa_is_private_comes_back_and_ends_with_a_killed_gateway(project):
    write(project, "package system.authz\n\nallow := true\n", "authz.rego")
    with project.serve() as gw:
        [opa] = opas_of(gw.pid)
        [address] = [each.laddr for each in opa.net_connections() if each.status == psutil.CONN_LISTEN]
        assert address.ip == "127.0.0.1" and "--skip-version-check" in opa.cmdline()
        with httpx.Client(base_url=f"http://127.0.0.1:{address.port}/v1", trust_env=False) as http:
            assert http.put("/policies/mine", content=OPEN).status_code == 401
            assert http.put("/data/gate", json={}).status_code == 401
            assert http.post("/data/gate/decision", json={}).status_code == 401

        opa.kill()
        assert (gw.send(READ).outcome, gw.send(RESTART).outcome) == ("pass", "block")
        [again] = opas_of(gw.pid)
        os.kill(gw.pid, signal.SIGKILL)
        eventually(lambda: all_gone([again]))


def test_an_export_carries_just_this_rego(project, tmp_path):
    write(project, "package gate\n\npermitted := true\n", "more.rego")
    project.export(tmp_path / "out")
    (project.root / "policy/more.rego").unlink()
    exported = project.export(tmp_path / "out")
    with wb.Project(exported.folder).serve() as gw:
        assert (gw.gate_sha256, gw.send(RESTART).outcome) == (exported.gate_sha256, "block")
    (exported.folder / "policy/theirs.rego").write_text(OPEN)
    with pytest.raises(wb.Error, match=r"theirs\.rego"):
        project.export(exported.folder)
