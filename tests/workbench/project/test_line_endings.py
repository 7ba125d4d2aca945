"""An edit changes what it is asked to, and leaves a file's line endings and byte-order mark as they were."""

import re
from codecs import BOM_UTF8

import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from gateway.files import write_edited
from tests.support.studio import Browser

STYLES = {
    "CRLF": (b"", b"\r\n"),
    "CRLF and a mark": (BOM_UTF8, b"\r\n"),
    "LF and a mark": (BOM_UTF8, b"\n"),
    "LF": (b"", b"\n"),
    "CR": (b"", b"\r"),
}


def in_studio(panel, text):
    def edit(project):
        browser = Browser(project)
        try:
            assert browser.type(panel, text)["saved"]
        finally:
            browser.close()

    return edit


EDITS = {
    "posture": ("wanaku.yaml", lambda project: project.set_posture(mode="audit")),
    "connection": ("wanaku.yaml", lambda project: project.connect("b", model="m", url="http://localhost:1")),
    "prompt": ("wanaku.yaml", lambda project: setattr(project.evaluators["safety-gate"], "prompt", "A\nB")),
    "the Studio's prompt": ("wanaku.yaml", in_studio("prompt", "One.\nTwo.")),
    "the Studio's schema": ("wanaku.yaml", in_studio("schema", "# Any.\ntype: object\n")),
    "catalog": (
        "tools.json",
        lambda project: setattr(project, "catalog", [{"name": "t", "inputSchema": {}}]),
    ),
    "action": ("actions/mine/action.js", lambda project: project.actions.put("mine", js="// C\n// D\n")),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_keeps_them(tmp_path, name):
    (file, edit), results = EDITS[name], set()
    for style, (mark, ending) in STYLES.items():
        project = wb.Project.create(tmp_path / style)
        project.actions.put("mine", js="// A\n// B\n")
        path = project.root / file
        path.write_bytes(before := mark + path.read_bytes().replace(b"\n", ending))
        edit(project)
        after = path.read_bytes()
        assert after != before
        assert after.startswith(BOM_UTF8) == bool(mark)
        assert set(re.findall(rb"\r\n?|\n", after)) == {ending}
        results.add(after.removeprefix(mark).replace(ending, b"\n"))
    assert len(results) == 1


def test_each_line_of_a_mixed_file_keeps_its_own_ending(tmp_path):
    project = wb.Project.create(tmp_path)
    lines = project.file.path.read_bytes().splitlines()
    before = [line + (b"\n" if number % 3 else b"\r\n") for number, line in enumerate(lines)]
    project.file.path.write_bytes(b"".join(before))
    project.connect("b", model="m", url="http://localhost:1")
    project.set_posture("finance", mode="audit")
    after = iter(project.file.path.read_bytes().splitlines(keepends=True))
    assert all(line in after for line in before)


@given(st.text("ab\r\n", min_size=1), st.text("ab\n"))
def test_the_text_that_is_read_back_is_the_text_that_was_written(tmp_path_factory, old, new):
    path = tmp_path_factory.getbasetemp() / "edited"
    path.write_bytes(old.encode())
    write_edited(path, path.read_text())
    assert path.read_bytes() == old.encode()
    write_edited(path, new)
    assert path.read_text() == new
