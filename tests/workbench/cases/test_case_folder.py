import pytest

import workbench as wb

YAML = """\
# Reviewed in March.
- name: a  # the first
  tool: read
  expect: allow

# About b.
- name: b
  tool: restart
  arguments: {target: prod}
"""


def test_yaml_edits_keep_comments_and_other_lines(project):
    (path := project.cases.folder / "mine.yaml").write_text(YAML)
    project.cases.label("b", "block")
    assert path.read_text() == YAML + "  expect: block\n"
    project.cases.update("b", name="c", expect=None)
    assert path.read_text() == YAML.replace("name: b", "name: c")
    project.cases.update("a", tags=["x"])
    assert "# the first" in path.read_text()
    assert project.cases["a"].tags == ("x",)
    project.cases.remove("a")
    assert project.cases.names == ["c"]
    assert "# About b." in path.read_text()
    project.cases.remove("c")
    project.cases.add(wb.call("t"), name="d", file="mine.yaml")
    assert project.cases.names == ["d"]


def test_csv_edits_keep_titles_delimiter_and_foreign_columns(project):
    path = project.cases.folder / "sheet.csv"
    path.write_text(
        "My cases\nName;Tool;arguments.n;Expect;Owner\na;t;1;;ann\n# later\nb;t;2;allow;bob\nc;t;3;;\n"
    )
    project.cases.update("a", expect="block", tags=["x"])
    project.cases.remove("c")
    project.cases.add(wb.call("u", {"k": 1}), name="=d", file="sheet.csv")
    assert path.read_text(encoding="utf-8-sig").splitlines() == [
        "My cases",
        "Name;Tool;arguments.n;Expect;Owner;tags;arguments",
        'a;t;1;block;ann;"[""x""]";',
        "# later;;;;;;",
        "b;t;2;allow;bob;;",
        '\'=d;u;;;;;"{""k"":1}"',
    ]
    assert project.cases.names == ["a", "b", "=d"]


@pytest.mark.parametrize("file", ["a.yaml", "a.json", "a.jsonl", "a.csv"])
def test_adding_twice_adds_once_and_a_taken_name_gets_a_number(project, file):
    for expect in ("block", "block", None):
        saved = project.cases.add(wb.call("t", {"n": 1}), name="x", expect=expect, file=file)
    assert (saved.name, saved.expect, saved.file.name) == ("x", "block", file)
    assert project.cases.add(wb.call("t", {"n": True}), name="x", file=file).name == "x-2"
    assert wb.Project(project.root).cases.names == ["x", "x-2"]


@pytest.mark.parametrize("label", [None, "allow"])
def test_adding_never_relabels_and_never_drops_a_label_in_silence(project, label):
    call = wb.call("t", {"n": 1})
    path = project.cases.add(call, name="x", expect=label).file
    before = path.read_text()
    with pytest.raises(wb.Error, match=r"already the case 'x'.*label\('x', 'block'\)"):
        project.cases.add(call, expect="block")
    with pytest.raises(wb.Error, match="Nothing was added"):
        project.cases.add([{"tool": "new"}, {"tool": "t", "arguments": {"n": 1}, "expect": "block"}])
    assert path.read_text() == before


def test_a_refused_edit_writes_nothing(project):
    (path := project.cases.folder / "mine.yaml").write_text(YAML)
    for edit in ({"expect": "blok"}, {"name": "b"}, {"colour": "red"}):
        with pytest.raises(wb.Error):
            project.cases.update("a", **edit)
    with pytest.raises(wb.Error, match="inside"):
        project.cases.add(wb.call("t"), file="../wanaku.yaml")
    assert path.read_text() == YAML


def test_drafts_cover_only_tools_without_a_case(project):
    project.cases.add(wb.call("read-logs"))
    drafts = project.cases.draft()
    assert set(drafts.names) == {tool.name for tool in project.catalog} - {"read-logs"}
    project.cases.add(drafts, file="drafts.yaml")
    assert not project.cases.draft()


def test_a_case_file_that_notepad_named_txt_is_not_skipped(tmp_path):
    project = wb.Project.create(tmp_path / "guard")
    (project.cases.folder / "more.yaml.txt").write_text("- {tool: restart-database, expect: block}")
    with pytest.raises(wb.Error, match=r"more\.yaml\.txt is not a case file"):
        project.test()
