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
        'a;t;1;block;ann;"[""x""]"',
        "# later",
        "b;t;2;allow;bob",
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


@pytest.mark.parametrize("name", ["basics.ods", "basics.toml", "more.txt", "more", "more.jsonl.gz"])
def test_a_file_that_seems_to_hold_cases_is_never_skipped(project, name):
    project.cases.add(wb.call("t"), file="basics.yaml")
    (project.cases.folder / name).write_text("name\ttool\texpect\na\trestart\tblock\n")
    with pytest.raises(wb.Error, match=f"{name} is not a case file"):
        project.test()


def test_a_run_names_the_files_that_it_did_not_read(project):
    project.cases.add(wb.call("t"), file="basics.csv")
    for name in ("basics.ods", "basics.csv.bak", "notes.txt", "README.md", "Thumbs.db"):
        (project.cases.folder / name).write_text("Each tool needs a case.")
    assert project.test().notes[-1].endswith(": cases/basics.csv.bak, cases/basics.ods, cases/notes.txt.")


def test_links_are_followed_and_a_broken_one_is_reported(project, tmp_path):
    wb.load_cases({"name": "linked", "tool": "t"}).save(tmp_path / "shared/a.yaml")
    (project.cases.folder / "shared").symlink_to(tmp_path / "shared")
    (project.cases.folder / "loop").symlink_to(project.cases.folder)
    assert project.cases.names == ["linked"]
    (project.cases.folder / "gone.yaml").symlink_to(tmp_path / "gone.yaml")
    with pytest.raises(wb.Error, match="link to nothing"):
        project.test()


def test_a_new_tsv_has_tabs(project, tmp_path):
    added = project.cases.add(wb.call("t", {"a": 1, "b": 2}), name="x", file="new.tsv").file
    for path in (added, project.cases.save(tmp_path / "a.tsv"), project.test().to_csv(tmp_path / "b.TSV")):
        assert path.read_text(encoding="utf-8-sig").startswith("name\ttool\t")
