import json
import shutil

import pytest

import workbench as wb
from tests.support.launches import blocking, without_servers

KEY = "sk-proj-Zx81mQp0LrT5vBn7KdJ3wYhC"


def changed(diff):
    """The changed lines, by title."""
    parts = {}
    for line in diff.splitlines():
        if line.startswith("--- "):
            lines = parts[line[4:].removesuffix(" (running)")] = []
        elif line[0] in "+-" and not line.startswith("+++ "):
            lines.append(line)
    return parts


@pytest.fixture
def project(tmp_path):
    return without_servers(tmp_path / "gate")


def test_a_diff_shows_the_prompt_schema_rules_and_action_as_they_were_written(project):
    gate = project.evaluators["safety-gate"]
    gate.prompt, gate.result_schema = "One.\nTwo.", {"type": "object", "maxProperties": 2}
    gate.action = project.actions.put("own", js=blocking("first"))
    with project.serve(reload=False) as gw:
        first = gw.revision
        assert gw.revision_diff() == gw.revision_diff(first) == ""
        gate.prompt, gate.result_schema = f"One.\nTwo.\u200b Use {KEY}", {"type": "object"}
        project.rules = [*project.rules, {"id": "never", "effect": "deny", "selectors": {"tools": ["drop"]}}]
        project.actions.put("own", js=blocking("second"))
        forward = changed(gw.revision_diff())
        gw.deploy()
        back = changed(gw.revision_diff(first))

        assert forward["safety-gate: prompt"] == ["-Two.", "+Two.\\u{200b} Use [REDACTED]"]
        assert back["safety-gate: schema"] == ["+maxProperties: 2"] and "-- id: never" in back["rules"]
        assert back["safety-gate: action, action.js"] == [
            "-export function evaluate() { block('second'); }",
            "+export function evaluate() { block('first'); }",
        ]
        assert forward.keys() == back.keys() and len(back) == 4

        project.file.path.write_text("evaluators: [")
        shutil.rmtree(project.root / ".workbench" / "sources")
        lines = changed(gw.revision_diff(first))["safety-gate: action"]
        assert len(lines) == 2 and all("its source is not kept" in line for line in lines)


def test_a_diff_shows_a_bundled_actions_source_and_the_pins(project):
    (project.root / "tools.json").write_text(json.dumps({"tools": [{"name": "add", "inputSchema": {}}]}))
    with project.serve(reload=False) as gw:
        project.evaluators["safety-gate"].action = "decision"
        project.file.path.write_text(project.file.path.read_text() + "pin_tools: true\n")
        first = gw.revision
        gw.deploy()
        parts = changed(gw.revision_diff(first))
        assert parts["safety-gate: action, src/lib.rs"] and parts["pin_tools"] == ["-true"]
        assert '-  "name": "add"' in parts["pinned tool default/add"]
        with pytest.raises(wb.Error, match="99 not found"):
            gw.revision_diff(99)
