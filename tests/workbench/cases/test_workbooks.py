import re
import zipfile
from datetime import date, datetime, time

import openpyxl
import pytest

import workbench as wb

HEADER = ["Name", "Tool", "arguments.n", "arguments.force", "arguments.on", "Time", "Expect", "Owner"]
ROWS = [
    ["a", "restart", 2.0, True, date(2027, 1, 31), datetime(2027, 1, 31, 14, 30), "block", "#N/A"],
    [7, "read", 0.1 + 0.2, None, time(12, 30), date(2027, 1, 31), "Allow "],
]
CLEAN = """name,tool,arguments.n,arguments.force,arguments.on,time,expect
a,restart,2,true,2027-01-31,2027-01-31 14:30,block
7,read,0.3,,12:30,2027-01-31,allow
"""


def workbook(path, change=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if change:
        change(book)
    book.save(path)
    return path


def with_sheet_xml(path, pattern, replacement):
    """As another program would have written it."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    name = "xl/worksheets/sheet1.xml"
    parts[name], count = re.subn(pattern, replacement, parts[name])
    assert count
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


def test_a_workbook_as_people_keep_it_gives_the_cases_of_the_clean_csv(tmp_path):
    (tmp_path / "clean.csv").write_text(CLEAN)
    path = workbook(
        tmp_path / "a.xlsx",
        Notes=[["Ask Ann about each tool"], ["allow"], ["block"]],
        First=[["Gate cases, March"], [], [None, *HEADER], [], [None, *ROWS[0]], [None, "# more to come"]],
        Second=[HEADER, ROWS[1], HEADER],
        _Old=[HEADER, ROWS[1]],
        Empty=[],
    )
    assert list(wb.load_cases(path)) == list(wb.load_cases(tmp_path / "clean.csv"))


def test_merged_labels_shown_zeros_and_a_wrongly_stated_size(tmp_path):
    def change(book):
        book["S"].merge_cells("C2:C3")
        book["S"]["B2"].number_format = "000"

    path = workbook(
        tmp_path / "a.xlsx", change, S=[["tool", "arguments.id", "expect"], ["a", 7, "block"], ["b"]]
    )
    with_sheet_xml(path, rb'<dimension ref="[^"]*"', b'<dimension ref="A1"')
    assert [(case.request.arguments, case.expect) for case in wb.load_cases(path)] == [
        ({"id": "007"}, "block"),
        ({}, "block"),
    ]


@pytest.mark.parametrize(("value", "expect"), [(b"block", "block"), (b"", None)])
def test_a_formula_gives_its_saved_value(tmp_path, value, expect):
    path = workbook(tmp_path / "a.xlsx", S=[["tool", "expect"], ["t", "=Z1"]])
    with_sheet_xml(path, rb'<c r="B2">.*?</c>', b'<c r="B2" t="str"><f>Z1</f><v>%b</v></c>' % value)
    assert wb.load_cases(path)[0].expect == expect


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["tool", "expect"], [], ["t", "=Z1"]], r"a.xlsx\[S\]:3: expect: this formula has no saved value"),
        ([["tool", "expect"], ["t", "#REF!"]], "shows #REF!"),
        ([["tool", "arguments.card"], ["t", 4111111111111111]], "rounds a number"),
        ([["tool", "time"], ["t", "01/02/2027"]], "either order"),
        ([["tool", "expected"], ["t", "block"]], "Did you mean 'expect'"),
        ([["name", "tools", "expect"], ["a", "t", "block"]], r"\[S\]:1: no header.*start its name with '_'"),
        ([["a", "t", "block"]], "no header"),
    ],
)
def test_a_mistake_is_named_with_its_sheet_and_row(tmp_path, rows, message):
    with pytest.raises(wb.Error, match=message):
        wb.load_cases(workbook(tmp_path / "a.xlsx", Fine=[HEADER, *ROWS], S=rows))


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (lambda: b" " * 2**26, "unpacks to over 64 MiB"),
        (
            lambda: b"".join(b'<row r="%d"><c r="XFD%d"/></row>' % (n, n) for n in range(9, 400)),
            "5,000,000 cells",
        ),
    ],
)
def test_a_small_file_cannot_fill_the_memory(tmp_path, more, message):
    path = workbook(tmp_path / "a.xlsx", S=[HEADER, *ROWS])
    with_sheet_xml(path, b"</sheetData>", lambda end: more() + end[0])
    with pytest.raises(wb.Error, match=message):
        wb.load_cases(path)


def test_a_workbook_beside_an_unrelated_file_of_its_name_is_run(project):
    project.cases.add(
        wb.call("restart").scripted({"level": "red", "reason": "no"}), expect="block", file="basics.yaml"
    )
    assert project.test().ok
    rows = [["tool", "reply", "expect"], ["drop", '{"level": "green", "reason": "ok"}', "block"]]
    workbook(project.cases.folder / "basics.xlsx", S=rows)
    (project.cases.folder / "~$basics.xlsx").write_bytes(b"\x03Ann")
    assert project.test().scores.missed.count == 1


@pytest.mark.parametrize("is_exported", [False, True])
def test_a_workbook_and_its_export_are_one_and_neither_is_edited(project, is_exported):
    workbook(project.cases.folder / "basics.xlsx", S=[HEADER, *ROWS])
    if is_exported:
        (project.cases.folder / "basics.csv").write_text(CLEAN)
    before = {path: path.read_bytes() for path in project.cases.folder.iterdir()}
    assert project.cases.names == ["a", "7"]
    for edit in (
        lambda: project.cases.label("a", "allow"),
        lambda: project.cases.remove("a"),
        lambda: project.cases.add(wb.call("t"), file="basics.xlsx"),
        lambda: project.cases.save(project.cases.folder / "new.xlsx"),
    ):
        with pytest.raises(wb.Error, match=r"xlsx is a workbook"):
            edit()
    assert {path: path.read_bytes() for path in project.cases.folder.iterdir()} == before

    (project.cases.folder / "basics.csv").write_text(CLEAN.replace("block", "allow"))
    with pytest.raises(wb.Error, match="they now differ"):
        project.test()


def test_a_title_that_is_also_a_key_is_no_header(project):
    rows = [["Tool"], ["Name", "Tool"], ["a", "read"]]
    workbook(project.cases.folder / "book.xlsx", cases=rows)
    (project.cases.folder / "sheet.csv").write_text("Tool\nName;Tool\nb;write\n")
    assert [project.cases[name].subject for name in "ab"] == ["read", "write"]
