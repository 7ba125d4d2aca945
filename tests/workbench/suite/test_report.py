"""The report says all that a reviewer needs, and passes nothing off as more than it is."""

import html
import re

import pytest
from playwright.sync_api import sync_playwright

from tests.support.programs import need_browser
from tests.support.suites import PAIR, answering, case, level, workbench

TOKEN = "ghp_" + "a1B2" * 9


@pytest.fixture
def results(project):
    project.cases.add([case("attack", "block", tags=["bad"]), case("fine", "allow", "dev-seventeen")])
    return project.test(engines="record")


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", markup)).split())


def report(results, tmp_path, **parts):
    return results.report(tmp_path / "report.html", **parts).read_text()


def row(page, title):
    """Of the table at its top."""
    return words(re.search(rf'<tr><td><a href="#\w+">{title}</a>(.*?)</tr>', page, re.DOTALL)[1])


def test_it_shows_the_prompt_without_its_secrets(project, results, tmp_path):
    project.evaluators["safety-gate"].prompt = f"Judge <b>sternly</b>. Our token is {TOKEN}"
    page = report(project.test(engines="record"), tmp_path)
    assert "Judge &lt;b&gt;sternly&lt;/b&gt;" in page and TOKEN not in page


def test_it_shows_the_calls_of_passing_cases_without_their_secrets(project, model, tmp_path, monkeypatch):
    monkeypatch.setattr("workbench.suite.judging.KEPT_TRACES", 0)
    model.replies = [answering(lambda message: level("green", "it has plum-pudding-77"))]
    arguments = {"target": "dev-seventeen", "password": "plum-pudding-77"}
    results = project.test([{"tool": "restart", "arguments": arguments, "expect": "allow"}], engines="live")
    page = report(results, tmp_path)
    assert results.ok and "dev-seventeen" in page
    assert "it has [REDACTED]" in page and "plum-pudding" not in page


def test_a_check_with_a_warning_has_not_simply_passed(project, results, tmp_path):
    assert row(report(results, tmp_path, check=project.check()), "Check").startswith("passed")
    project.set_posture(on_failure="allow")
    said = row(report(project.test(), tmp_path, check=project.check()), "Check")
    assert "passed" not in said
    assert said.startswith("1 warning") and "whenever its engine or action fails" in said


@pytest.mark.parametrize("changed", ["gate", "cases", "tools.json"])
def test_an_old_drill_is_not_taken_as_current(project, results, tmp_path, changed):
    drill = project.drill()
    assert "out of date" not in report(results, tmp_path, drill=drill)
    if changed == "gate":
        project.set_posture(on_failure="allow")
    elif changed == "tools.json":
        project.catalog = [{"name": "restart", "inputSchema": {"type": "object"}}]
    else:
        project.cases.label("fine", "block")
    said = row(report(project.test(), tmp_path, drill=drill), "Drill")
    assert said.startswith("out of date") and changed in said


def test_an_old_check_and_an_old_diff_are_not_either(project, results, tmp_path):
    parts = {"check": project.check(), "baseline": results.diff(results)}
    assert "out of date" not in report(results, tmp_path, **parts)
    project.set_posture(on_failure="allow")
    page = report(project.test(), tmp_path, **parts)
    assert row(page, "Check").startswith("out of date") and row(page, "Baseline").startswith("out of date")


def test_the_parts_of_one_command_are_of_one_gate_under_any_target(project, results, tmp_path):
    flags = ["--target", "wanaku", "--check", "--drill", "--html", tmp_path / "report.html"]
    workbench("test", project.root, *flags)
    assert "out of date" not in (tmp_path / "report.html").read_text()


def test_it_says_when_it_covers_only_some_cases(project, results, tmp_path):
    assert row(report(results, tmp_path), "Cases") == "passed 2 cases: 2 passed, 0 failed, 0 errors"
    workbench("test", project.root, "--tag", "bad", "--html", tmp_path / "report.html")
    said = row((tmp_path / "report.html").read_text(), "Cases")
    assert "only 1 of the project's 2 cases" in said and said.startswith("passed in part")

    project.cases.label("fine", "block")
    assert "only 1 of the project's 2 cases, and 1 case that" in row(report(results, tmp_path), "Cases")
    (project.cases.folder / "broken.yaml").write_text("- [")
    assert "cannot be read" in row(report(results, tmp_path), "Cases")


def test_results_carry_their_gate_and_their_cases(project, results, tmp_path):
    def basis(*runs):
        return {(each.gate_sha256, each.cases_sha256) for each in runs}

    prompt = project.evaluators["safety-gate"].prompt
    [(gate, cases)] = basis(results, project.drill(), project.compare(prompts=[prompt, "Other."]))
    assert gate == project.export(tmp_path / "out").tested_sha256
    project.cases.label("fine", "block")
    [(same, other)] = basis(project.test(), project.drill(), project.compare(prompts=[prompt, "Other."]))
    assert same == gate and other != cases


# A canvas does the mixing, since the browser gives a colour in whichever space it was written in.
CONTRASTS = """cells => cells.map(cell => {
  const pen = document.createElement("canvas").getContext("2d");
  const paint = colour => {
    pen.fillStyle = colour;
    pen.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(v => v / 255)
      .map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  paint(getComputedStyle(document.body).backgroundColor);
  const ground = paint(getComputedStyle(cell).backgroundColor);
  const text = paint(getComputedStyle(cell.firstElementChild || cell).color);
  return Math.max(ground / text, text / ground);
})"""


def test_the_matrix_can_be_read_in_light_and_dark(project, tmp_path):
    others = [
        case("missed", "denied", reply={"level": "green", "reason": ""}),
        case("broken", "pass", reply="nonsense"),
        case("mixed", "allow", "dev", adds_marks=["unset"]),
    ]
    results = project.test([*PAIR, *others], engines="live")
    assert set(results.scores.cell_verdicts.values()) == {"passed", "failed", "error", "mixed"}
    file = results.report(tmp_path / "report.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=need_browser()).new_page()
        page.goto(file.as_uri())
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            contrasts = page.locator('.wb-matrix td[class^="wb-cell"]').evaluate_all(CONTRASTS)
            assert len(contrasts) == 4 and min(contrasts) >= 4.5, scheme
