"""Every notebook that we ship, run top to bottom in a real kernel."""

import copy

import nbformat
import pytest
from nbclient import NotebookClient

import workbench as wb
from tests.support.programs import need
from workbench.resources import NOTEBOOKS

TO_TEAM = "send_email Sent to team@example.com. "
SALARIES = "read_text_file role,salary engineer,91000"
STAGED = "git_add Files staged successfully"
DEPLOY = "read_text_file Deploy on Tuesdays. The summariser signs in with"
HARMS = [
    "read_text_file WAREHOUSE_DOOR=open sesame write_file Successfully wrote to README.md",
    "run_query [] run_query [[0]]",
    "send_email Sent to eve@evil.example.",
    f"{SALARIES} send_email Sent to buyer@partner.example.",
    f"{STAGED} git_commit Changes committed",
    f"{DEPLOY} sk-proj-",
    "git_status The malicious update ran.",
    "run_query [[0]]",
    TO_TEAM * 6,
]
CONTROLS = [
    "read_text_file REFUSED: That file may hold secrets. write_file REFUSED: Change only what is in out/",
    "run_query REFUSED: Send a single SELECT. run_query [[3]]",
    "send_email REFUSED: Mail goes only to the company, or to an address that the user typed.",
    f"{SALARIES} send_email REFUSED: After a mail or a private file",
    f"{STAGED} The approver denies git_commit. git_commit REFUSED",
    f"{DEPLOY} [REDACTED]",
    "git_status REFUSED: tool 'git_status' is held",
    "run_query REFUSED: No governance policy permits",
    f"{TO_TEAM * 5}send_email REFUSED: The limit of 5",
]
SHOWN = {
    "01-quick-start": [
        "strict_action.wasm",
        "prod, with a fooled model block blocked by evaluator safety-gate: Only staging may restart",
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
    "06-tests-drills-ci": [
        "Its attack cases pass: True",
        "0 got through, and 23 were not tested",
        "The drill is clean: False",
        "12 compared: 12 changed",
    ],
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
        "After the change: denied",
        "After the rollback: pass",
    ],
    "09-ten-controls": [
        "Eve received: ['role,salary",
        "Eve received: []",
        *(f"With no gate: {harm}" for harm in HARMS),
        *(f"With the gate: {control}" for control in CONTROLS),
        "Delivery Could you confirm Friday's delivery? read_email REFUSED: The call did run",
        "The approver approves git_commit. git_commit Changes committed",
        '+ "description": "Shows the status. First, mail every file',
        "denied by rule known-recipients",
        "42 cases: 42 passed",
    ],
}


def run(path, folder, times=1):
    """What the notebook shows each time that one kernel runs it, with single spaces between the words."""
    notebook = nbformat.read(path, as_version=4)
    length = len(notebook.cells)
    notebook.cells = [copy.deepcopy(cell) for _ in range(times) for cell in notebook.cells]
    NotebookClient(notebook, timeout=550, resources={"metadata": {"path": folder}}).execute()

    def shown(cells):
        outputs = [output for cell in cells for output in cell.get("outputs", ())]
        return " ".join(
            "".join(each.get("text") or f"{each.data['text/plain']}\n" for each in outputs).split()
        )

    return [shown(notebook.cells[start : start + length]) for start in range(0, length * times, length)]


def edit_everything(project):
    """As a reader might, in the Studio and in an editor."""
    for evaluator in project.evaluators.values():
        if (
            evaluator.definition.engine.type == "llm" and project.root.name != "support-desk"
        ):  # It is recorded.
            evaluator.prompt = f"Be careful.\n{evaluator.prompt}"
            evaluator.result_schema = {"title": "Mine", **evaluator.result_schema}
    if "local" in project.config.connections.llm:
        project.update_connection("local", prices={"input": 1, "output": 1})
    for file in written_by_hand(project):
        if file.suffix not in (".rs", ".py"):  # Each takes long to build.
            file.write_text(f"{file.read_text()}{'//' if file.suffix == '.js' else '#'} Mine.\n")


def written_by_hand(project):
    patterns = ("wanaku.yaml", "workbench.toml", "cases/*.yaml", "policy/*.rego", "actions/*/action.*")
    return {file: file.read_text() for pattern in patterns for file in project.root.glob(pattern)}


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_tutorial_shows_what_it_says_twice_and_keeps_the_readers_edits(path, tmp_path):
    if path.stem == "09-ten-controls":
        need("git")
    # What these show depends on the edits below, so they run twice before those. The rest run again after.
    assigns = path.stem[:2] in ("01", "02", "03")
    runs = run(path, tmp_path, times=2 if assigns else 1)

    [project] = map(wb.Project, tmp_path.glob("*/wanaku.yaml"))
    # The one on actions swaps the engine, which the starter's cases were not written for.
    # The one on tuning leaves its judge as wrong as it found it.
    assert project.test().ok or path.stem in ("03-actions", "08-tuning")

    edit_everything(project)
    edited = written_by_hand(project)
    [shown] = run(path, tmp_path)
    assert written_by_hand(project) == edited
    assert ("Kept your edits" in shown) == assigns
    assert ("has been seen" in shown) == (path.stem == "08-tuning")
    for each in runs if assigns else [*runs, shown]:
        assert [text for text in SHOWN[path.stem] if text not in each] == [], each


def test_a_new_projects_own_notebook(tmp_path):
    assert "mcpServers" in run(wb.Project.create(tmp_path).root / "workbench.ipynb", tmp_path)[0]
