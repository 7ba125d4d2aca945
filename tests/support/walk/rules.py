"""What must hold after every move of the walk."""

import html
import re
import shutil
from collections import Counter
from contextlib import suppress

import workbench as wb
from tests.support.walk.moves import BROKEN, PASSES
from workbench import bridge
from workbench.compiled import compile_project
from workbench.display import render
from workbench.launch.launcher import running
from workbench.studio.panels.trace import outcome
from workbench.suite import run_suite

_AUTHORED = ("wanaku.yaml", "workbench.toml", "tools.json", "cases/**/*", "actions/*/**/*", "policy/**/*")


def authored_files(root):
    paths = (path for pattern in _AUTHORED for path in root.glob(pattern))
    found = {path.relative_to(root).as_posix(): path.read_bytes() for path in paths if path.is_file()}
    return {name: content for name, content in found.items() if not name.startswith("actions/dist/")}


class Moment:
    def __init__(self, walk):
        project = walk.project
        self.files = authored_files(walk.root)
        self.steps = {step.number: step for step in project.history}
        self.things = None
        """Each thing that a person would name, by a path such as ("evaluator", name, "engine", "prompt")."""
        with suppress(wb.Error):
            self.things = dict(_things(project, self.files))


def _things(project, files):
    config = project.config
    yield ("order",), list(project.evaluators)
    for name, evaluator in project.evaluators.items():
        for key, value in evaluator.definition.dump().items():
            parts = value.items() if isinstance(value, dict) else [("", value)]
            yield from ((("evaluator", name, key, part), each) for part, each in parts)
        # What it runs, wherever that is kept: an edit to a shared action changes every evaluator that has it.
        folder = f"actions/{evaluator.action.name}/"
        yield ("source", name), {file: text for file, text in files.items() if file.startswith(folder)}
    yield from (((key,), value) for key, value in config.document.data.items() if key != "evaluators")
    yield from ((("comment", each), True) for each in re.findall(r"# .*", config.document.text))
    yield from ((("case", case.name), case.to_data()) for case in project.cases)
    yield from (
        (("file", *name.split("/")), text)
        for name, text in files.items()
        if not name.startswith(("wanaku", "cases"))
    )


def nothing_is_lost_beyond_undo(walk, before, after):
    was_typed_back = before.steps.keys() - after.steps.keys()  # A burst that ends where it began is no step.
    if after.files != before.files and not was_typed_back:
        _undo_brings_the_files_back(walk, before, after)
    kept = _all_kept_text(walk)
    lost = {key: mark for key, mark in walk.typed.items() if mark.encode() not in kept}
    assert not lost, f"Typed text is in no file, draft or step: {lost}"


def _undo_brings_the_files_back(walk, before, after):
    """It is tried on a copy, so that the walk goes on from where it was."""
    new = [step for number, step in after.steps.items() if number not in before.steps]
    turned = [
        step for step in after.steps.values() if step.undone != before.steps.get(step.number, step).undone
    ]
    burst = [] if new or turned else [step for step in list(after.steps.values())[:1] if step.typist]
    assert new or turned or burst, "The files changed, and the history has no step for it."
    for step in new:
        walk.before_steps[step.number] = {file: before.files.get(file) for file in step.files}

    shutil.rmtree(walk.scratch, ignore_errors=True)
    shutil.copytree(walk.root, walk.scratch, ignore=shutil.ignore_patterns("dist", "state", "tmp", "*.db*"))
    copy = wb.Project(walk.scratch)
    for step in (*new, *turned, *burst):
        (copy.redo if step.undone else copy.undo)(step.number)
    got = authored_files(walk.scratch)
    if turned:  # Somebody may have made a part of that step again by hand, and then it goes with the step.
        assert not _lines(before.files) - _lines(after.files) - _lines(got), "A turn cannot be taken back."
    else:
        wanted = before.files
        if burst:  # Its other files may have been edited since it began.
            began = walk.before_steps[burst[0].number]
            wanted = got | {
                name: began.get(name) for name in after.files if after.files[name] != wanted.get(name)
            }
        wrong = [name for name in wanted | got if wanted.get(name) != got.get(name)]
        assert not wrong, f"Undo does not bring back {wrong}."


def _lines(files):
    return Counter((name, line) for name, content in files.items() for line in content.splitlines())


def forget_what_was_overwritten(walk):
    """By another program, which is not the Studio's doing."""
    kept = _all_kept_text(walk)
    walk.typed = {key: mark for key, mark in walk.typed.items() if mark.encode() in kept}


def _all_kept_text(walk):
    places = (
        path for name in ("drafts", "replaced", "history") for path in walk.root.glob(f".workbench/{name}/*")
    )
    return b"".join([*authored_files(walk.root).values(), *(path.read_bytes() for path in places)])


def only_what_was_shown_has_changed(before, after, may_change):
    if before.things is None:
        return
    assert after.things is not None, "The Studio broke a file."
    changed = [key for key in before.things | after.things if before.things.get(key) != after.things.get(key)]
    unexpected = [key for key in changed if not any(key[: len(each)] == each for each in may_change)]
    assert not unexpected, f"These changed, and were not shown: {unexpected}"


def what_shows_as_current_is_true(walk):
    project, browser = walk.project, walk.browser
    assert not any("Unexpected" in each for each in walk["problems"]), walk["problems"]
    try:
        _ = project.config, list(project.cases)
    except wb.Error:
        assert walk["problems"], "A broken file goes unmentioned."
        return
    assert walk["problems"] == []
    assert browser.outdated_views() == []
    _editors_are_true(walk, project)
    _decisions_are_true(walk, project)
    if (drill := walk["drill"]["drill"]) and not drill["stale"]:
        assert walk["drill"]["through"] == len(project.drill().through), "The drill is out of date."
    if (check := walk["drill"]["check"]) and not check["stale"]:
        assert check["html"].count("<tr") == render("check.html", it=project.check()).count("<tr")
    if (scores := walk["cases"]["scores"]) and not scores["stale"] and walk["cases"]["covers"] is None:
        assert str(project.test().summary) in html.unescape(scores["html"]), "The scores are out of date."
    if (status := walk["gateway"]["status"]) and status["is_current"] and not status["drift"]:
        live = [(each["name"], each["engine"].get("prompt")) for each in running(walk.root).api.evaluators()]
        assert live == [(name, each.prompt) for name, each in project.evaluators.items()]


def _editors_are_true(walk, project):
    assert walk["editing"]["names"] == list(project.evaluators)
    assert [row[0] for row in walk["rows"]] == project.cases.names
    if not (name := walk["editing"]["chosen"]):
        return
    evaluator, prompt, action = project.evaluators[name], walk["prompt"]["document"], walk["action"]
    if prompt and prompt["saved"] and evaluator.prompt:
        assert prompt["text"].rstrip() == evaluator.prompt.rstrip(), "The prompt is not the file's."
    if not action["used"] and action["document"]["saved"]:
        assert action["document"]["text"] == (evaluator.action.folder / action["file"]).read_text()
        assert action["built"] is not evaluator.action.stale


def _decisions_are_true(walk, project):
    marks = walk["marks"]
    shown = {row[0]: marks["kinds"][kind] for row, kind in zip(walk["rows"], marks["rows"], strict=True)}
    current = {name: tuple(kind[1:3]) for name, kind in shown.items() if kind[3]}
    for row in walk["trace"]["cases"]:
        if row["name"] and row["current"]:
            assert (row["outcome"], row["verdict"]) == current[row["name"]]
    if current:
        fresh = bridge.wait(_judged(project, current))
        assert current == {each.case.name: (outcome(each), each.verdict) for each in fresh}, "Old decisions."


async def _judged(project, names):
    """From source. An action that does not compile is replaced by one that passes, and no case may notice."""
    broken = {name: PASSES for name, action in project.actions.items() if BROKEN in (action.text or "")}
    compiled = await compile_project(project, previews=broken)
    return await run_suite(compiled, [project.cases[name] for name in names])
