"""Stopping, resuming and cancelling a launch, and what its handle says afterwards."""

import os
import signal
import sys

import psutil
import pytest

import workbench as wb
from tests.support.launches import RESTART, all_gone, eventually, family, served_elsewhere, without_servers
from workbench import bridge
from workbench.launch.launcher import elsewhere, launch, running
from workbench.launch.process import last_recorded

ABSENT = {"extra": ["no-such-program-here", "--token=plainwordsonly"]}


@pytest.fixture
def project(tmp_path):
    return without_servers(tmp_path / "gate")


def test_resuming_keeps_the_given_servers_and_a_rollback_even_after_an_edit(project):
    with project.serve(reload=False, commands=ABSENT) as gw:
        first, tested = gw.revision, gw.gate_sha256
        project.set_posture(mode="audit")
        gw.deploy()
        rolled_back = gw.rollback(first)
    assert gw.ending == "It was stopped."
    project.evaluators["safety-gate"].prompt = "Written while it was down."
    good = project.file.path.read_text()
    project.file.path.write_text("evaluators: [")
    with pytest.raises(wb.Error):
        project.serve(resume=True)
    project.file.path.write_text(good)

    with project.serve(resume=True) as gw:
        now = gw.overview()
        assert (now.revision, now.gate_sha256, now.overrides_files) == (rolled_back, tested, True)
        assert [(each["name"], each["given"]) for each in now.servers] == [("extra", True)]
        assert gw.send(RESTART).outcome == "block" and len(now.drift) == 2 and not gw.reloads
        gw.deploy()
        assert (gw.drift(), gw.overview().overrides_files) == ([], False)
    assert last_recorded(project.root).given_servers == ["extra"]
    assert "plainwordsonly" not in (project.root / ".workbench" / "launch.json").read_text()

    project.set_posture(mode="enforce")
    with project.serve(resume=True) as gw:
        assert gw.drift() == [], "with no rollback in force, the files run"


def test_a_launch_of_another_process_is_found_and_is_replaced_only_on_request(project):
    with served_elsewhere(project, commands=ABSENT) as theirs:
        assert elsewhere(project.root).given_servers == ["extra"] and running(project.root) is None
        with pytest.raises(wb.Error, match="Another notebook"):
            project.serve(take_over=False)
        assert not all_gone(theirs)
        gw = project.serve()
        assert all_gone(theirs) and elsewhere(project.root) is None
    with served_elsewhere(project):
        assert gw.ending == "Another launch or program stopped it." and gw.ending in repr(gw)
    gw.close()


def test_a_crash_is_told_from_a_stop(project):
    with project.serve() as gw:
        assert gw.ending is None
        os.kill(gw.pid, signal.SIGKILL)
        eventually(lambda: not gw.alive)
    assert "ended unexpectedly (Killed" in gw.ending
    with pytest.raises(wb.Error, match="unexpectedly"):
        gw.drift()


def test_a_start_that_waits_for_a_server_is_cancelled_and_leaves_nothing(project, tmp_path):
    began = tmp_path / "began"
    silent = [sys.executable, "-c", f"import time; open({str(began)!r}, 'w'); time.sleep(300)"]
    before = set(psutil.Process().children())
    start = bridge.submit(launch(project, commands={"silent": silent}))
    eventually(began.exists)
    [child] = [each for each in set(psutil.Process().children()) - before if "launch" in str(each.cmdline())]
    processes = family(child.pid)
    assert start.cancel() and len(processes) > 1
    eventually(lambda: all_gone(processes))
    assert running(project.root) is None
    with project.serve(resume=True) as gw:
        assert gw.api.forwards() == []
