"""Every notebook that we ship, run top to bottom in a real kernel."""

import nbformat
import pytest
from nbclient import NotebookClient

import workbench as wb
from tests.support.studio import Browser
from workbench.resources import NOTEBOOKS

SHOWN = {
    "01-quick-start": [
        "strict_action.wasm",
        "prod, with a fooled model  block  blocked by evaluator safety-gate: Only staging may restart",
        "checkout: served 1,284 requests",
        "Refused: -32001 blocked by evaluator safety-gate",
        "Reached the server: ['read-logs']",
    ],
    "02-prompts-and-schemas": ["sql: GRANT SELECT", "paranoid", "code fence", "evaluator: schema_invalid"],
    "03-actions": [
        *(f"{language}: pass block block" for language in ("JavaScript", "Rust", "Python")),
        "action.js:2",
    ],
    "04-opa-policy": [
        "denied by policy: no rule permits this call",
        "evaluator: remote_unavailable",
        "OPA was started for",
    ],
    "05-tool-curator": [
        "tools: read-logs, get-status",
        "not in the curated list",
        "Without a schema: failed",
        "With one: filter",
    ],
    "06-tests-drills-ci": ["Its attack cases pass: True", "The drill is clean: True"],
    "08-tuning": [
        "68 cases: 38 passed, 30 failed",
        "by hand: 68 cases: 55 passed, 13 failed",
        "block when risk is at or above 3",
        "Description: Discard an unsent reply.",
        "Outcome: block",
        "No reliable gain",
        "13 of 13, 100%",
        "For 1,000 calls",
    ],
    "07-gateway": [
        "Sent 'Report' to ops@example.com",
        "Refused: -32001",
        "After the deploy: block",
        "After the rollback: pass",
    ],
}


def run(path, folder):
    """What the notebook shows, as text."""
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=550, resources={"metadata": {"path": folder}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    return "".join(output.get("text") or f"{output.data['text/plain']}\n" for output in outputs)


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_tutorial_shows_what_it_says(path, tmp_path):
    shown = run(path, tmp_path)
    assert [text for text in SHOWN[path.stem] if text not in shown] == [], shown
    for project in map(wb.Project, tmp_path.glob("*/wanaku.yaml")):
        # The one on actions swaps the engine, which the starter's cases were not written for.
        # The one on tuning leaves its judge as wrong as it found it.
        assert project.test().ok or path.stem in ("03-actions", "08-tuning")


def test_the_quick_start_can_be_run_again_and_keeps_the_readers_edits(tmp_path):
    run(NOTEBOOKS / "01-quick-start.ipynb", tmp_path)
    browser = Browser(wb.Project(tmp_path / "db-guard"))
    notes = {"prompt": "Be careful.\n", "schema": "title: Mine\n", "action": "// Mine.\n"}
    edited = {panel: note + browser[panel]["document"]["text"] for panel, note in notes.items()}
    for panel, text in edited.items():
        assert browser.type(panel, text)["saved"]
    browser.close()
    shown = run(NOTEBOOKS / "01-quick-start.ipynb", tmp_path)
    browser = Browser(wb.Project(tmp_path / "db-guard"))
    browser.close()
    assert {panel: browser[panel]["document"]["text"] for panel in notes} == edited
    assert "Kept your edits to the prompt of safety-gate" in shown
    assert "Reached the server: ['read-logs']" in shown


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_tutorial_opens_its_project_so_that_edits_are_kept(path):
    code = "\n".join(cell.source for cell in nbformat.read(path, as_version=4).cells)
    assert code.count("Project.create(") == code.count("exist_ok=True, keep_edits=True") > 0


def test_the_tutorial_on_tuning_can_be_run_again(tmp_path):
    for _ in range(2):
        shown = run(NOTEBOOKS / "08-tuning.ipynb", tmp_path)
    assert [text for text in (*SHOWN["08-tuning"], "has been seen") if text not in shown] == [], shown


def test_a_new_projects_own_notebook(tmp_path):
    assert "mcpServers" in run(wb.Project.create(tmp_path).root / "workbench.ipynb", tmp_path)
