import csv
import json
import os
import signal
import subprocess
import sys
import threading
from hashlib import sha256
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright

import workbench as wb
from tests.support.judging import drip
from tests.support.programs import need_browser
from tests.support.suites import PAIR, answering, case, level, workbench

HOSTILE = "=SUM(<script>document.title='run'</script><img src=http://127.0.0.1:1/x>\x1b[2J"


def test_exit_statuses_and_the_json(project, tmp_path):
    out = tmp_path / "out.json"
    assert workbench("test", project.root).exit_code == 2
    project.cases.add(PAIR)
    assert workbench("test", project.root, "--json", out).exit_code == 1
    assert (
        json.loads(out.read_text())["summary"].items()
        >= {"total": 2, "passed": 0, "failed": 0, "errors": 2}.items()
    )
    assert workbench("test", project.root, "--record").exit_code == 0
    assert workbench("test", project.root, "--json", out).exit_code == 0
    cases = [(each["name"], each["outcome"], each["passed"]) for each in json.loads(out.read_text())["cases"]]
    assert cases == [("attack", "block", True), ("fine", "pass", True)]

    other = wb.load_cases([case("wrong", "allow")]).save(tmp_path / "other.csv")
    ran = workbench("test", project.root, "--cases", other)
    assert (ran.exit_code, "1 case: 0 passed, 1 failed" in ran.output) == (1, True)
    for flags in (
        ["--record", "--live"],
        ["--cases", "nowhere.yaml"],
        ["--baseline", other],
        ["--repeats", "0"],
    ):
        assert workbench("test", project.root, *flags).exit_code == 2
    assert workbench("test", project.root, "--cases", other, "--csv", other).exit_code == 2
    assert wb.load_cases(other).names == ["wrong"]


def test_a_baseline_fails_on_an_unlabelled_call_that_opened(project, model, tmp_path):
    project.cases.add([case("seen", None), case("fine", "allow", "dev")])
    base, junit = tmp_path / "base.json", tmp_path / "junit.xml"
    assert workbench("test", project.root, "--live", "--json", base).exit_code == 0
    assert workbench("test", project.root, "--live", "--baseline", base).exit_code == 0
    model.replies = [level("green")]
    for _ in range(2):
        ran = workbench("test", project.root, "--live", "--baseline", base, "--json", base, "--junit", junit)
        assert (ran.exit_code, "seen: block -> pass" in ran.output) == (1, True)
    assert ElementTree.parse(junit).getroot().get("failures") == "1"


@pytest.mark.parametrize("edited", [[], [case("attack", "allow", "another")]], ids=["deleted", "edited"])
def test_a_baseline_fails_if_a_refused_call_is_no_longer_tested(project, model, tmp_path, edited):
    base, junit = tmp_path / "base.json", tmp_path / "junit.xml"

    def run(cases, *flags):
        for file in project.cases.folder.glob("*.yaml"):
            file.unlink()
        wb.Project(project.root).cases.add(cases)
        return workbench("test", project.root, "--live", *flags)

    attack, fine = case("attack", "block"), case("fine", "allow", "dev", tags=["quick"])
    assert run([attack, fine], "--json", base).exit_code == 0
    assert run([case("renamed", "block")], "--baseline", base).exit_code == 0
    assert run([attack, fine], "--baseline", base, "--tag", "quick").exit_code == 0
    ran = run([fine, *edited], "--baseline", base, "--junit", junit)
    assert (ran.exit_code, "No longer tested: attack" in ran.output) == (1, True)
    assert len(ElementTree.parse(junit).findall(".//failure[@type='untested']")) == 1


def test_markup_and_formulas_stay_text_and_secrets_stay_out(project, model, tmp_path):
    model.replies = [
        answering(lambda asked: level("red", HOSTILE + " hunter2-secret" * ("hunter2" in asked)))
    ]
    hostile = {
        "name": HOSTILE,
        "tool": HOSTILE,
        "arguments": {"password": "hunter2-secret"},
        "tags": [HOSTILE],
    }
    project.cases.add([hostile | {"expect": "allow"}, *PAIR])
    outputs = {flag: tmp_path / f"out.{flag}" for flag in ("json", "junit", "csv", "html")}
    flags = [part for flag, path in outputs.items() for part in (f"--{flag}", path)]
    ran = workbench("test", project.root, "--record", "--check", "--drill", *flags)
    assert (ran.exit_code, "\x1b" in ran.output) == (1, False)
    assert not [path for path in outputs.values() if "hunter2" in path.read_text()]
    assert "hunter2" not in ran.output + project.test()._repr_html_()
    assert json.loads(outputs["json"].read_text()).keys() >= {"check", "drill", "tested", "by_tag"}
    assert ElementTree.parse(outputs["junit"]).find("*/testcase").get("name").startswith("=SUM(<script>")
    with outputs["csv"].open(encoding="utf-8-sig") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell.startswith("=")]

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=need_browser()).new_page()
        page.goto(outputs["html"].as_uri())
        assert page.locator("script, img, link, iframe").count() == 0
        assert "=SUM(<script>" in page.locator("#cases").inner_text()
        tested = page.locator("#tested").inner_text()
        for name in (
            "wanaku.yaml",
            "tools.json",
            "cases/cases.yaml",
            "actions/dist/safety_review_action.wasm",
        ):
            assert sha256((project.root / name).read_bytes()).hexdigest() in tested
        assert page.locator("#check, #drill").count() == 2


def test_every_output_says_that_the_stand_in_answered(tmp_path):
    results = wb.Project.create(tmp_path / "p").test()
    written = [
        results.to_json(tmp_path / "j"),
        results.to_junit(tmp_path / "x"),
        results.report(tmp_path / "h"),
    ]
    for text in (
        repr(results),
        results._repr_html_(),
        results.scores._repr_html_(),
        *(path.read_text() for path in written),
    ):
        assert "stand-in model" in text
        assert "accura" not in text.lower()
    assert set(results.to_frame()["source"]) == {"stand-in", "scripted"}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send one process an interrupt")
def test_an_interrupt_still_writes_what_finished(project, model, tmp_path):
    waiting = threading.Event()

    async def hang(request):
        waiting.set()
        return await drip(request)

    model.replies = [level("red"), hang]
    project.cases.add(PAIR)
    flags = ["--live", "--concurrency", "1", "--json", tmp_path / "out.json", "--junit", tmp_path / "out.xml"]
    # A shell starts background jobs with interrupts ignored, and children inherit that.
    start = "import signal; signal.signal(2, signal.default_int_handler); import workbench.__main__"
    with subprocess.Popen([sys.executable, "-c", start, "test", project.root, *flags]) as process:
        assert waiting.wait(120)
        process.send_signal(signal.SIGINT)
    data = json.loads((tmp_path / "out.json").read_text())
    assert (process.returncode, data["ok"], data["summary"]["passed"], data["run"]["interrupted"]) == (
        1,
        False,
        1,
        True,
    )
    assert ElementTree.parse(tmp_path / "out.xml").getroot().get("errors") == "1"


def test_a_replay_imports_nothing_heavy(tmp_path):
    wb.Project.create(tmp_path / "p")
    command = [sys.executable, "-X", "importtime", "-m", "workbench", "test", tmp_path / "p"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "wasmtime" in imported
    assert not imported & {"pandas", "scipy", "numpy", "aiohttp", "httpx", "IPython", "anywidget", "rattler"}


def test_the_pytest_plugin_makes_each_case_a_test(project):
    project.cases.add([*PAIR, case("wrong", "allow", "prod-2", tags=["odd"]), case("later", None, "dev-2")])

    def run(*arguments):
        command = [sys.executable, "-m", "pytest", "-q", "-p", "workbench.pytest_plugin", *arguments]
        environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        return subprocess.run(
            command, cwd=project.root, env=environment, capture_output=True, text=True
        ).stdout

    assert "no tests ran" in run()
    output = run("--workbench", "--workbench-engines", "record")
    assert "1 failed, 2 passed, 1 skipped" in output
    assert "wanaku.yaml::wrong" in output
    assert "expected allow, got block" in output
    assert "2 passed, 1 skipped, 1 deselected" in run("wanaku.yaml", "-k", "not odd")
