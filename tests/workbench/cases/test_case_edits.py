"""An edit changes the case that it names, all of it and nothing else, and reading follows it."""

import random

import pytest

import workbench as wb
from workbench.project.history import Conflict

REPEATED = {
    "a.csv": "tool,arguments.n,Owner\nt,1,ann\nt,2,bob\nt,1,cy\n",
    "a.jsonl": '{"tool": "t"}\n\n{"tool": "u"}\n{"tool":  "t"}\n',
    "a.json": '[{"tool": "t"}, {"tool": "u"}, {"tool": "t"}]',
    "a.yaml": "- tool: t  # ann\n- tool: u  # bob\n# again\n- tool: t  # cy\n",
}


@pytest.fixture
def cases(tmp_path):
    cases = wb.Project.create(tmp_path / "gate").cases
    for path in cases.folder.iterdir():
        path.unlink()
    return cases


def afresh(cases):
    return wb.load_cases(cases.folder)


@pytest.mark.parametrize("file", REPEATED)
def test_a_label_on_a_repeated_row_goes_on_each_repeat(cases, file):
    (path := cases.folder / file).write_text(REPEATED[file])
    repeated, other = cases
    cases.label(repeated.name, "block")
    assert [(each.name, each.expect) for each in afresh(cases)] == [
        (repeated.name, "block"),
        (other.name, None),
    ]
    assert (path.read_text().count("block"), "name" in path.read_text()) == (2, False)
    for word in ("ann", "bob", "cy", "# again", "\n\n"):
        assert (word in path.read_text()) == (word in REPEATED[file])
    cases.remove(repeated.name)
    assert afresh(cases).names == cases.names == [other.name]


def test_repeats_in_two_files_stay_one_case(cases):
    for file in ("a.jsonl", "a.yaml"):
        (cases.folder / file).write_text(REPEATED[file])
    cases.label(cases[0].name, "block")
    assert [each.expect for each in afresh(cases)] == ["block", None]


@pytest.mark.parametrize("keys", [{"name": "mine"}, {"arguments": {"n": 3}}])
def test_a_repeated_row_cannot_be_given_a_name_that_its_repeats_would_share(cases, keys):
    (path := cases.folder / "a.csv").write_text(REPEATED["a.csv"])
    with pytest.raises(wb.Error, match=r"a\.csv:2 and .*a\.csv:4"):
        cases.update(cases[0].name, **keys)
    assert path.read_text() == REPEATED["a.csv"]


def test_a_case_that_is_named_after_its_call_keeps_the_name_when_the_call_changes(cases):
    (cases.folder / "a.yaml").write_text("- tool: t\n")
    [name] = cases.names
    assert cases.update(name, tool="u").name == name


def test_a_new_label_drops_the_old_reason_and_the_same_label_keeps_it(cases):
    cases.add({"name": "a", "tool": "t", "expect": "denied", "reason_code": "static_deny"})
    assert cases.label("a", "Denied").reason_code == "static_deny"
    assert cases.label("a", "allow").reason_code is None
    cases.add({"name": "s", "steps": [{"tool": "t", "expect": "denied", "reason_code": "static_deny"}]})
    assert cases.label("s", "allow", step=1).steps[0].case.reason_code is None


def test_an_edit_of_a_case_that_has_changed_since_it_was_read_is_a_conflict(cases):
    (path := cases.folder / "a.yaml").write_text("- {name: a, tool: read}\n- {name: b, tool: read-all}\n")
    a, b = cases
    path.write_text(changed := "# Moved.\n- {name: a, tool: drop}\n- {name: b, tool: read-all}\n")
    for edit in (lambda: cases.label(a, "allow"), lambda: cases.update(a, note="x"), lambda: cases.remove(a)):
        with pytest.raises(Conflict, match="'a' has changed since"):
            edit()
    assert path.read_text() == changed
    assert cases.label(b, "allow").expect == "allow"


def test_a_value_that_was_read_by_name_is_not_written_back_over_another_kernels_edit(cases):
    cases.add({"name": "a", "tool": "t", "tags": ["first"]})
    tags = cases["a"].tags
    wb.Project(cases.folder.parent).cases.update("a", tags=[*tags, "theirs"])
    with pytest.raises(Conflict, match="the case 'a'"):
        cases.update("a", tags=[*tags, "mine"])
    assert cases.update("a", tags=[*cases["a"].tags, "mine"]).tags == ("first", "theirs", "mine")


def test_each_edit_is_one_step_that_can_be_undone(cases):
    project, path = wb.Project(cases.folder.parent), cases.folder / "a.yaml"
    path.write_text(REPEATED["a.yaml"])
    (cases.folder / "a.jsonl").write_text(REPEATED["a.jsonl"])
    states, [name, other] = [], cases.names
    for edit in (
        lambda: cases.label(name, "block"),
        lambda: cases.remove(other),
        lambda: cases.add({"tool": "new"}, file="b.csv"),
    ):
        states.append({each: each.read_bytes() for each in cases.folder.iterdir()})
        edit()
    labels = ["Add 1 case", f"Remove the case {other}", f"Label the case {name}"]
    for state, label in zip(reversed(states), labels, strict=True):
        assert project.undo().label == label
        assert {each: each.read_bytes() for each in cases.folder.iterdir()} == state
        assert list(cases) == list(afresh(cases))


@pytest.mark.parametrize("suffix", ["yaml", "json", "jsonl", "csv"])
def test_only_the_cases_around_a_change_are_read_again(cases, suffix):
    path = cases.add([{"name": f"c{n}", "tool": f"t{n}"} for n in range(40)], file=f"a.{suffix}")[0].file
    for change in (
        lambda: cases.update("c5", note="A table gains a column."),
        lambda: cases.label("c20", "block"),
        lambda: cases.remove("c10"),
        lambda: cases.add({"name": "new", "tool": "new"}, file=path.name),
        lambda: path.write_bytes(path.read_bytes().replace(b"t30", b"other")),
    ):
        before = list(cases)
        change()
        assert len(set(map(id, cases)) - set(map(id, before))) <= 4
        assert [(each, each.line) for each in cases] == [(each, each.line) for each in afresh(cases)]


def test_an_edit_of_an_anchored_value_leaves_the_cases_that_share_it(cases):
    text = (
        "- name: a\n  tool: t\n  arguments: &shared\n    n: 1\n- {name: b, tool: b}\n- {name: c, tool: c}\n"
    )
    (cases.folder / "a.yaml").write_text(text + "- {name: d, tool: d, arguments: *shared}\n")
    cases.update("a", arguments={"n": 2})
    assert [each.request.arguments for each in afresh(cases)] == [{"n": 2}, {}, {}, {"n": 1}]


PIECES = {
    "a.yaml": (
        ["", "# Top.\n", "_shared: &tags [x]\ncases:\n"],
        "- tool: t{}\n",
        [
            "  expect: block\n",
            "# c\n",
            "\n",
            "  note: |+\n    - x\n",
            '  note: "a\n',
            '- b"\n',
            "  tags: *tags\n",
            "  tags: &tags [y]\n",
            "  tags: &tags [z]\n",
            "_rest:\n",
            "---\n",
            "version: 1\n",
            "\r",
            "  - tool: in\n",
        ],
    ),
    "a.csv": (
        ["tool,expect,note\n", "\ufeffTitle\r\ntool,expect,note\r\n", "tool\n"],
        "t{}\n",
        ["u,block\n", "# c\n", "\n", 'v,,"a\n', 'b"\n', "tool,expect,note\n", "w,blok\n", "\r", "x\r\n", "y"],
    ),
    "b.csv": (
        ["tool\n", '\ufeffTitle;\r\n;\r\n"Tool";Owner;\r\n', "tool, Owner\n"],
        "t{}\n",
        ["# c\n", "\n", "tool\n", " Tool;;Owner\n", '"tool",Owner\n', "u;ann;;;\r\n", 'v, "a\nb"\n', " w\n"],
    ),
    "a.jsonl": (
        ["", "\ufeff\n"],
        '{{"tool": "t{}"}}\n',
        ["\n", "{\n", '{"tool": "u"}', "\r", '{"tool": "v"}\r\n'],
    ),
}


def outcome(read):
    try:
        return [(case.to_data(), case.line) for case in read()]
    except wb.Error as error:
        return str(error)


@pytest.mark.parametrize("file", PIECES)
def test_after_any_change_the_folder_holds_what_a_fresh_reading_does(cases, file):
    (openings, row, others), path, edits = PIECES[file], cases.folder / file, 0
    for seed in range(120):
        chance = random.Random(seed)
        pieces = [chance.choice(openings), *map(row.format, range(7))]
        for _ in range(6):
            path.with_name(".new").write_bytes(written := "".join(pieces).encode())
            path.with_name(".new").replace(path)
            read = outcome(lambda: cases)
            assert read == outcome(lambda: afresh(cases)), written
            if isinstance(read, list) and read and chance.random() < 0.3:
                edits += edit_one(cases, chance, [data for data, _ in read], path)
            at = chance.randint(0, len(pieces))
            pieces[at : at + chance.randint(0, 1)] = chance.choices(others, k=chance.randint(0, 2))
    assert edits > 30


def edit_one(cases, chance, expected, path):
    """Whether it was made. One that is refused must write nothing."""
    at, before = chance.randrange(len(expected)), path.read_bytes()
    try:
        if chance.random() < 0.5:
            expected[at] |= {"expect": "ask"}
            cases.label(expected[at]["name"], "ask")
        else:
            cases.remove(expected.pop(at)["name"])
    except wb.Error:
        assert path.read_bytes() == before
        return False
    assert [each.to_data() for each in afresh(cases)] == expected, before
    assert outcome(lambda: cases) == outcome(lambda: afresh(cases)), before
    return True
