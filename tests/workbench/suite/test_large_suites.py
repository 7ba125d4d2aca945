"""The second process of a large replay, and the quick ways in which recordings are kept."""

import hashlib
import json

import psutil
import pytest

import workbench as wb
from gateway.model import jsontext
from tests.support.suites import PAIR, answering, case, level
from workbench import bridge
from workbench.compiled import compile_project
from workbench.suite.case_runner import CaseRunner
from workbench.suite.judging import KEPT_TRACES, SuiteJudge
from workbench.suite.pool import run_each
from workbench.suite.second_process import FEWEST_CASES, SecondProcess

RED = {"level": "red", "reason": "no"}


def untimed(results):
    return [each.to_data() | {"ms": 0, "steps": None, "reply": each.reply} for each in results]


def second_processes():
    return [each for each in psutil.Process().children() if "second_process" in " ".join(each.cmdline())]


class Counting(SecondProcess):
    done = 0

    async def run(self, cases):
        results = await super().run(cases)
        self.done += len(results or ())
        return results


async def shared(project, cases, before=lambda: None):
    """The second process is ready before the first case, so that it surely gets its share."""
    runner = CaseRunner(await compile_project(project))
    judge = SuiteJudge(runner, 1)
    second = Counting(judge, 4)
    try:
        assert await second.ready()
        before()
        return await run_each(list(cases), judge.result_of, 1, assistant=second), runner, second.done
    finally:
        second.close()


@pytest.mark.parametrize(
    "starter",
    ["safety-gate", "argument-guard", "tool-curator", "provenance-gate", "support-desk", "team-gateway"],
)
def test_a_second_process_judges_as_the_first_does(tmp_path, starter):
    project = wb.Project.create(tmp_path / "p", starter)
    cases = [call for each in project.cases for call in dict.fromkeys([each, *each.calls])] * 10
    results, _, done = bridge.wait(shared(project, cases))
    alone = project.test(wb.Cases(cases))
    assert done and untimed(results) == untimed(alone)
    assert [each.result.outcome for each in results if not each.case.steps] == [
        each.result.outcome for each in alone if not each.case.steps
    ]
    assert second_processes() == []


@pytest.fixture
def recorded(project):
    cases = wb.load_cases([case(f"c{n}", "block", f"prod-{n}") for n in range(400)])
    assert project.test(cases, engines="record").ok
    return cases


def test_its_replies_count_in_the_cost_the_manifest_and_pruning(project, recorded):
    results, runner, done = bridge.wait(shared(project, recorded))
    alone = project.test(recorded)
    assert done and untimed(results) == untimed(alone)
    assert runner.meter.cost == alone.cost
    assert (
        runner.recorder.files_used == alone.recordings == set(map(str, project.root.glob("recordings/*/*")))
    )
    stored = sorted((path.name, 1, json.loads(path.read_text())["replies"]["1"]) for path in files(project))
    expected = hashlib.sha256(jsontext.canonical(stored)).hexdigest()
    assert runner.recorder.used.count_and_hash() == (400, expected) == (400, alone.hash_of("recordings"))


def test_no_case_is_lost_if_it_is_killed(project, recorded):
    results, runner, done = bridge.wait(shared(project, recorded, lambda: second_processes()[0].kill()))
    assert (done, runner.meter.cost.replays) == (0, 400)
    assert [(each.name, each.verdict) for each in results] == [(name, "passed") for name in recorded.names]


def test_a_damaged_recording_in_its_share_is_named(project, recorded):
    [path] = (path for path in files(project) if "prod-200" in path.read_text())
    path.write_text("<<<<<<< HEAD")
    with pytest.raises(wb.Error, match=f"{path.name}: .*damaged"):
        bridge.wait(shared(project, recorded))


def test_a_large_suite_keeps_its_order_and_its_first_traces(project):
    count = FEWEST_CASES + 1
    results = project.test([case(f"c{n}", "block" if n % 4 else "allow", reply=RED) for n in range(count)])
    assert [(each.name, each.verdict) for each in results] == [
        (f"c{n}", "passed" if n % 4 else "failed") for n in range(count)
    ]
    for verdict in ("passed", "failed"):
        kept = [each.result is not None for each in results if each.verdict == verdict]
        assert sum(kept) == KEPT_TRACES and all(kept[: KEPT_TRACES - 50])
    assert second_processes() == []


def files(project):
    return sorted(project.root.glob("recordings/*/*"))


@pytest.mark.parametrize("left", [b"", bytes(900)])
def test_a_file_that_a_loss_of_power_emptied_is_recorded_again(project, left):
    project.test(PAIR[:1], engines="record")
    files(project)[0].write_bytes(left)
    assert project.test(PAIR[:1])[0].unrecorded
    assert project.test(PAIR[:1], engines="record").run.recorded == 1
    assert project.test(PAIR[:1]).ok


@pytest.mark.parametrize("key", ['"replies": {', '"1": {'])
def test_a_merge_that_repeats_a_key_is_damage(project, key):
    project.test(PAIR[:1], engines="record")
    [path] = files(project)
    path.write_text(path.read_text().replace(key, f"{key}}}, {key}"))
    with pytest.raises(wb.Error, match="damaged"):
        project.test(PAIR[:1])


@pytest.mark.parametrize(
    "reason", ["x" * 70_000, "half \ud800", 'the "replies"'], ids=["long", "half", "key"]
)
def test_an_unusual_reply_is_replayed(project, model, reason):
    model.replies = [answering(lambda message: level("red", reason))]
    recorded = project.test(PAIR, engines="record")
    assert recorded.run.recorded == 2
    assert [each.reply for each in project.test(PAIR)] == [each.reply for each in recorded]
    assert list(project.root.glob(".workbench/unfinished/*")) == []
