import json
import signal
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from workbench.project.history import Conflict, change, store

SOURCE = "export function evaluate() {}\n"


def rule(name):
    return {"id": name, "effect": "deny", "selectors": {"target_name": {"matcher": "exact", "value": name}}}


def files(project):
    paths = (path for path in project.root.rglob("*") if ".workbench" not in path.parts)
    return {path: path.is_dir() or path.read_bytes() for path in paths}


def edit_outside(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def start(program, *arguments):
    opening = "import sys, workbench as wb\nproject = wb.Project('guard')\n"
    return subprocess.Popen(
        [sys.executable, "-c", opening + program, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )


def test_every_kind_of_write_is_undone_and_redone_by_another_object(project):
    gate = project.evaluators["safety-gate"]
    writes = [
        lambda: gate.update(prompt="New\n"),
        lambda: setattr(project, "rules", []),
        lambda: setattr(project, "catalog", [{"name": "only", "inputSchema": {"type": "object"}}]),
        lambda: project.actions.put("mine", js=SOURCE),
        lambda: project.history.write("actions/mine/lib/more.js", "// More.\n"),
        lambda: project.actions.put("mine", python="def evaluate(ctx): ...\n"),
        lambda: project.history.write("policy/gate.rego", "package gate\n"),
        lambda: project.history.delete("tools.json"),
        lambda: project.connect("local", model="m", url="http://localhost:1/v1"),
        lambda: project.evaluators.__delitem__("safety-gate"),
    ]
    states = [files(project)]
    for write in writes:
        write()
        states.append(files(project))
    later = wb.Project("guard")
    assert len(later.history) == len(writes)
    for state in reversed(states[:-1]):
        later.undo()
        assert files(project) == state
    with pytest.raises(wb.Error, match="nothing to undo"):
        later.undo()
    for state in states[1:]:
        later.redo()
        assert files(project) == state


def test_a_write_after_an_undo_ends_redo_and_loses_no_step(project):
    project.rules += [rule("a")]
    undone = project.undo()
    project.set_posture(mode="audit")
    assert project.history.to_redo is None
    project.redo(undone)
    assert (project.rules[-1]["id"], project.config.governance.default.mode) == ("a", "audit")


def test_undo_keeps_an_outside_edit_to_other_lines(project):
    before = project.file.path.read_text()
    project.evaluators["safety-gate"].prompt = "New\n"
    edit_outside(project.file.path, "# Refuse what", "# Mine. Refuse what")
    project.undo()
    assert project.file.path.read_text() == before.replace("# Refuse what", "# Mine. Refuse what")


def test_undo_refuses_to_lose_an_outside_edit_and_restore_keeps_it(project):
    gate, first = project.evaluators["safety-gate"], files(project)
    with project.history.step("Both") as step:
        project.actions.put("mine", js=SOURCE)
        gate.prompt = "New\n"
    edit_outside(project.file.path, "New", "Typed elsewhere")
    edited = files(project)
    with pytest.raises(Conflict, match=r"a later edit to wanaku\.yaml"):
        project.undo()
    assert files(project) == edited
    project.restore(step.number)
    assert files(project) == first
    project.undo()
    assert files(project) == edited


def test_undo_does_not_take_away_what_a_later_edit_uses(project):
    project.connect("local", model="m", url="http://localhost:1/v1")
    edit_outside(project.file.path, "connection: judge", "connection: local")
    with pytest.raises(Conflict):
        project.undo()


def test_overwritten_text_of_an_outside_editor_can_be_had_back(project):
    project.actions.put("mine", js=SOURCE)
    (entry := project.actions["mine"].source.entry).write_bytes(b"// Mine.\r\n")
    project.actions.put("mine", js=SOURCE)
    assert project.history.before(project.history[0]) == "// Mine.\n"
    project.undo()
    assert entry.read_bytes() == b"// Mine.\r\n"


def test_a_step_that_fails_leaves_nothing(project):
    before = files(project)

    def both():
        with project.history.step("Both"):
            project.actions.put("mine", js=SOURCE)
            project.evaluators["safety-gate"].connection = "none"

    with pytest.raises(wb.InvalidInput):
        both()
    assert (files(project), list(project.history)) == (before, [])


def test_a_burst_of_typing_is_one_step_until_somebody_else_writes(project):
    def type_(text):
        with project.history.step("Edit the notes", typing=True):
            project.history.write("notes.txt", text)

    (notes := project.root / "notes.txt").write_text("a")
    for text in ("ab", "a"):
        type_(text)
    assert not project.history
    for text in ("ab", "abc"):
        type_(text)
    notes.write_text("outside")
    type_("typed")
    assert [project.history.before(step) for step in project.history] == ["outside", "a"]


def test_of_a_large_file_only_the_changed_part_is_kept(project):
    lines = [b'{"name": "case-%d", "expect": "pass"}\n' % number for number in range(20_000)]
    (path := project.root / "big.jsonl").write_bytes(whole := b"".join(lines))
    project.history.write(path, whole.replace(lines[9000], b'{"name": "case-9000", "expect": "block"}\n'))
    assert sum(each.stat().st_size for each in project.history.path.parent.iterdir()) < 2000
    path.write_bytes(lines[5] + path.read_bytes())
    project.undo()
    assert path.read_bytes() == lines[5] + whole


@settings(max_examples=100)
@given(*[st.text("ab\n", max_size=6).map(str.encode)] * 4, st.booleans())
def test_any_change_to_a_large_file_can_be_made_and_reversed(head, old, new, tail, is_at_start):
    filler = b"x\n" * (change.MOST_WHOLE_BYTES // 2 + 1)
    before, after = (
        head + each + tail + filler if is_at_start else filler + head + each + tail for each in (old, new)
    )
    made = change.Change.between("file", before, after)
    assert (made.applied(before), made.reversed().applied(after)) == (after, before)


def test_the_history_is_bounded(project, monkeypatch):
    monkeypatch.setattr(store, "MOST_STEPS", 4)
    monkeypatch.setattr(store, "MOST_BYTES", 1000)
    for number in range(6):
        project.history.write("notes.txt", str(number))
    assert [step.number for step in project.history] == [6, 5, 4, 3]
    project.history.write("notes.txt", "x" * 2000)
    assert [path.name for path in project.history.path.parent.glob("*.step")] == ["7.step"]


def test_a_newer_or_damaged_history_stops_a_write_and_says_why(project):
    project.rules = []
    project.history.path.write_text(json.dumps({"version": 2, "steps": {}}))
    with pytest.raises(wb.Error, match="newer release"):
        project.rules = [rule("a")]
    project.history.path.write_text("{")
    with pytest.raises(wb.Error, match="Move its folder away"):
        project.rules = [rule("a")]
    assert project.rules == []


def test_no_listing_shows_a_secret(project):
    edit_outside(project.file.path, "model: stand-in", "model: stand-in\n    api_key: plainwordsecret")
    project.connect("judge", model="stand-in", url="http://stand-in.invalid/v1")
    token = "ghp_" + "a1B2" * 9
    with project.history.step(f"Label the case {token}"):
        project.history.write("notes.txt", f"Use {token}\n")
    own = {"tool": "t", "arguments": {"n": "open-sesame-42"}, "secrets": ["open-sesame-42"]}
    project.cases.add(own, keep_secrets=True)
    history = project.history
    shown = repr(history) + history._repr_html_() + repr(list(history)) + "".join(map(history.diff, history))
    assert "-    api_key:" in shown
    assert "plainwordsecret" not in shown
    assert token not in shown
    assert "open-sesame" not in shown
    assert history.path.parent.stat().st_mode & 0o077 == 0


def test_nothing_outside_the_project_is_written(project):
    with pytest.raises(wb.Error, match="outside the project"):
        project.history.write("../other.txt", "text")


APPENDING = """
print(flush=True)
sys.stdin.read()
for number in range(10):
    while True:
        name = f"{sys.argv[1]}{number}"
        try:
            project.rules += [{"id": name, "effect": "deny", "selectors": {"operation": "tools/call"}}]
            break
        except wb.Error as error:
            assert "after you read it" in str(error), error
"""


def test_two_processes_that_add_rules_lose_none(project):
    children = [start(APPENDING, name) for name in "ab"]
    for child in children:
        child.stdout.readline()
    for child in children:
        child.stdin.close()
    assert [child.wait() for child in children] == [0, 0]
    for child in children:
        child.stdout.close()
    assert len(project.rules) == 21
    assert len(project.history) == 20


def gate(project):
    return project.evaluators["safety-gate"]


@pytest.mark.parametrize(
    ("read", "write"),
    [
        (lambda p: p.rules, lambda p, old, new: setattr(p, "rules", [*old, rule(new)])),
        (lambda p: gate(p).prompt, lambda p, old, new: gate(p).update(prompt=f"{old}{new}\n")),
        (lambda p: gate(p).tools, lambda p, old, new: gate(p).update(tools=[*(old or ()), new])),
        (lambda p: gate(p).result_schema, lambda p, old, new: gate(p).update(result_schema=old | {new: 1})),
        (lambda p: gate(p).engine, lambda p, old, new: gate(p).update(engine=old | {"prompt": new})),
        (lambda p: gate(p).engine, lambda p, old, new: gate(p).update(prompt=old["prompt"] + new)),
        (lambda p: p.actions["mine"].text, lambda p, old, new: p.actions.put("mine", js=f"{old}// {new}")),
        (
            lambda p: [tool.definition for tool in p.catalog],
            lambda p, old, new: setattr(p, "catalog", [*old, {"name": new, "inputSchema": {}}]),
        ),
    ],
)
def test_a_write_from_a_stale_read_is_refused(project, read, write):
    other = wb.Project("guard")
    other.actions.put("mine", js=SOURCE)
    stale = read(project)
    write(other, read(other), "theirs")
    theirs = files(project)
    with pytest.raises(wb.Error, match="after you read it"):
        write(project, stale, "ours")
    assert files(project) == theirs
    write(project, read(project), "ours")


def test_an_assignment_that_builds_on_nothing_stale_is_no_conflict(project):
    other = wb.Project("guard")
    shown = repr(project) + project._repr_html_()
    assert "safety-gate" in shown
    saved = gate(project).result_schema
    other.rules, gate(other).prompt = [], "Theirs"
    project.rules, gate(project).prompt = [rule("a")], "Ours"
    gate(project).result_schema = None
    gate(project).result_schema = saved
    rules = project.rules
    project.file.edit(lambda data: data.pop("action_policy"))
    project.rules = rules
    assert (other.rules, gate(other).result_schema) == ([rule("a")], saved)


KILLED = """
import os, signal
def kill(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith("wanaku.yaml"):
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(kill)
project.rules = []
"""


def test_a_killed_write_leaves_nothing_in_a_committed_folder(project):
    before = files(project)
    with start(KILLED) as child:
        assert child.wait() == -signal.SIGKILL
    assert files(project) == before
    project.set_posture(mode="audit")
    project.undo()
    project.undo()
    assert files(project) == before


def notebook(prompt="From the cell\n"):
    project = wb.Project.create("guard", exist_ok=True, keep_edits=True)
    gate(project).prompt = prompt
    gate(project).prompt += "And more\n"
    gate(project).action = project.actions.put("mine", js=SOURCE)
    project.rules = [rule("a")]
    return project


def test_with_keep_edits_only_a_changed_cell_replaces_an_edit(project, capsys):
    notebook()
    assert (gate(notebook()).prompt, capsys.readouterr().out) == ("From the cell\nAnd more\n", "")
    gate(project).prompt = "Mine\n"
    project.actions.put("mine", python="def evaluate(ctx): ...\n")
    for _ in range(2):
        notebook()
        assert gate(project).prompt.startswith("Mine\n")
        assert project.actions["mine"].source.language == "python"
    assert "Kept your edits to the prompt of safety-gate" in capsys.readouterr().out
    assert gate(notebook("Another cell\n")).prompt == "Another cell\nAnd more\n"
