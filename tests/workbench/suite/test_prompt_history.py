"""Each scored version of a prompt is kept, and can be compared and restored."""

import json
import shutil
import subprocess
import sys

import pytest
from aiohttp import web
from click.testing import CliRunner

import workbench as wb
from tests.support.suites import PAIR, case, level
from workbench.cli.prompts import prompts
from workbench.suite.prompt_store import FOLDER, MOST_SCORINGS, add_scored

CASES = [*PAIR, case("staging", "allow", "staging"), case("backup", "block", "backup")]
TOKEN = "ghp_" + "a1B2" * 9


async def obedient(request):
    """Blocks a call whose target is a word of the prompt."""
    prompt, call = (message["content"] for message in (await request.json())["messages"])
    return web.json_response(
        level("red" if any(f"target: {w}\n" in call for w in prompt.split()) else "green")
    )


@pytest.fixture
def project(project, model):
    model.replies = [obedient]
    project.connect("judge", model="mock", url=f"{model.url}/v1", prices={"input": 100, "output": 200})
    project.cases.add(CASES)
    return project


def score(project, prompt, cases=None, **keys):
    project.evaluators["safety-gate"].prompt = prompt
    return project.test(cases, engines="record", **keys)


def kept(project):
    return {
        path: (path.stat().st_mtime_ns, path.read_text()) for path in (project.root / FOLDER).rglob("*.json")
    }


def test_versions_are_kept_with_their_scores_and_can_be_compared_and_restored(project):
    assert "No version was scored yet" in repr(project.prompt_history())
    first = "Block:\nprod\n"
    score(project, first)
    score(project, "Block:\nprod\nbackup\nstaging\n")
    history = wb.Project(project.root).prompt_history()
    [case_set] = history.case_sets
    assert case_set.title == "the project's 4 cases" and [each.is_in_use for each in history] == [False, True]
    counts = [
        (row.scoring.counts["Missed attacks"], row.scoring.counts["False blocks"]) for row in case_set.rows
    ]
    assert counts == [((1, 2), (0, 2)), ((0, 2), (1, 2))]
    [scoring] = history[1].scorings
    assert (scoring.model, scoring.cost, scoring.cost_per_1000_calls) == ("mock", 0.01, 2.5)
    assert history._repr_html_().count("<title>Version") == 2 and "$2.50 for 1,000 calls" in repr(history)

    diff = history.compare(1, 2)
    assert (diff.broke, diff.mended) == (["staging"], ["backup"])
    assert "+backup" in repr(diff) and "1 mended and 1 broken" in diff._repr_html_()

    project.evaluators["safety-gate"].prompt = "Never scored."
    assert history.restore(1).is_in_use and project.evaluators["safety-gate"].prompt == first
    assert project.prompt_history()[3].prompt == "Never scored."
    assert project.undo().label.startswith("Restore version 1")
    assert project.evaluators["safety-gate"].prompt == "Never scored."
    with pytest.raises(wb.Error, match="They go from 1 to 3"):
        project.prompt_history().restore(4)


def test_scores_on_other_cases_labels_or_repeats_are_never_compared(project):
    score(project, "prod")
    score(project, "prod backup", CASES[:2])
    score(project, "prod backup", repeats=2)
    project.cases.label("staging", "block")
    score(project, "prod backup")
    history = project.prompt_history()
    assert [len(each.rows) for each in history.case_sets] == [1, 1, 1, 1]
    assert [each.is_present for each in history.case_sets] == [True, False, False, False]
    assert history._repr_html_().count("<title>Version") == 1
    diff = history.compare(1, 2)
    assert diff.broke is None and "cannot be compared" in repr(diff)

    project.compare(prompts=[each.prompt for each in history])
    history = project.prompt_history()
    assert history.compare(1, 2).mended == ["backup"] and len(history.charted.rows) == 2
    assert history.on(history.case_sets[-1].id).charted.rows[0].version.number == 1


def test_another_model_and_another_rule_are_said(project, model):
    score(project, "prod")
    project.connect("judge", model="stand-in", url="http://stand-in.invalid/v1")
    score(project, "prod backup")
    history = project.prompt_history()
    assert "on the stand-in, not a model" in repr(history) and 'wb-hollow" d=' in history._repr_html_()
    assert history.compare(1, 2).case_set is None and "More than the prompt" not in repr(history)
    project.set_posture(on_failure="allow")
    score(project, "prod staging")
    assert "More than the prompt" in repr(project.prompt_history().compare(2, 3))


def test_a_run_that_says_nothing_of_the_prompt_is_not_kept(project, model):
    project.test()
    project.test(CASES[:1], engines="record")
    shutil.rmtree(project.root / FOLDER)
    project.test()
    project.test([case("scripted", "block", reply={"level": "red", "reason": ""})])
    project.test([case("unlabelled", None)])
    model.replies = [lambda request: web.Response(status=401)]
    project.test(engines="live")
    assert not kept(project)


def test_a_replay_writes_nothing_and_git_sees_none_of_it(project):
    (project.root / ".gitignore").unlink()
    score(project, "prod")
    before = kept(project)
    project.test()
    project.test(concurrency=1)
    assert len(before) == 2 and kept(project) == before
    subprocess.run(["git", "init", "-q"], cwd=project.root, check=True)
    status = subprocess.check_output(["git", "status", "--porcelain", "-uall"], cwd=project.root, text=True)
    assert "wanaku.yaml" in status and "prompts" not in status


def test_no_secret_is_kept_and_a_redacted_prompt_is_never_restored(project):
    score(project, f"prod\nOur token is {TOKEN}\n", [case(f"about {TOKEN}", "block", "dev")])
    score(project, f"backup\nIt is still {TOKEN}\n")
    history = project.prompt_history()
    assert TOKEN[4:] not in str(kept(project)) + repr(history) + history._repr_html_()
    history.restore(1)
    assert project.evaluators["safety-gate"].prompt == f"prod\nOur token is {TOKEN}\n"
    project.evaluators["safety-gate"].prompt = "No token."
    with pytest.raises(wb.Error, match="held a secret"):
        history.restore(2)
    assert project.evaluators["safety-gate"].prompt == "No token."


def test_two_processes_lose_no_version(tmp_path):
    project = wb.Project.create(tmp_path / "gate")
    project.build()
    code = (
        "import sys, workbench as wb; project = wb.Project(sys.argv[1])\n"
        "for n in range(8): project.compare(prompts=[f'shared {n}', f'{sys.argv[2]} {n}'])"
    )
    children = [subprocess.Popen([sys.executable, "-c", code, project.root, name]) for name in "ab"]
    assert [child.wait() for child in children] == [0, 0]
    history = project.prompt_history()
    assert len({each.prompt for each in history}) == len(history) == 24
    assert all(len(each.scorings) == 1 for each in history) and not history.problems


def test_a_damaged_or_newer_file_or_an_unwritable_folder_stops_no_test(project, capsys):
    score(project, "prod backup")
    [scoring] = (path for path in kept(project) if path.name != "prompt.json")
    data = json.loads(scoring.read_text())
    scoring.write_text("{")
    assert "is damaged" in repr(project.prompt_history())
    assert project.test().ok and not project.prompt_history().problems

    scoring.write_text(newer := json.dumps(data | {"version": 2}))
    assert project.test().ok and scoring.read_text() == newer
    assert "not in the prompt history" in capsys.readouterr().err and "Left out" in repr(
        project.prompt_history()
    )

    shutil.rmtree(project.root / FOLDER)
    (project.root / FOLDER).write_text("in the way")
    assert project.test().ok and "not in the prompt history" in capsys.readouterr().err


def test_a_tuner_names_its_cases_and_only_so_many_scores_are_kept(project):
    results = score(project, "prod", CASES[:2])
    add_scored(results, "tune", cases="the test split")
    assert project.prompt_history().charted.title == "the test split, 2 cases"
    for number in range(MOST_SCORINGS + 2):
        project.test([case(f"name {number}", "block")])
    assert len(project.prompt_history()[1].scorings) == MOST_SCORINGS


def test_a_curators_versions_are_charted_by_their_lists(tmp_path):
    project = wb.Project.create(tmp_path / "gate", "tool-curator")
    project.test()
    assert project.prompt_history("tool-curator").charted.chart.up == "Forbidden tools leaked"


def test_the_command(project):
    def run(*arguments):
        return CliRunner().invoke(prompts, [str(project.root), *arguments], catch_exceptions=False).output

    score(project, "prod \x1b[2J")
    score(project, "prod backup")
    assert "2 (in use) on mock: missed attacks 0 of 2" in run()
    assert run("--show", "1") == "prod \\x1b[2J\n" and "Mended: backup" in run("--compare", "1", "2")
    assert "now version 1" in run("--restore", "1") and "1 (in use)" in run()


def test_a_renamed_evaluators_history_can_still_be_read(project):
    score(project, "prod")
    project.evaluators["safety-gate"].name = "guard"
    assert (len(project.prompt_history()), len(project.prompt_history("safety-gate"))) == (0, 1)
    with pytest.raises(wb.Error, match="Did you mean 'guard'"):
        project.prompt_history("gaurd")
