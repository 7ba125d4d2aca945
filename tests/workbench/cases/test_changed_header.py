"""A table whose last column comes or goes is read as a fresh reading would, without reading every row."""

import random
from pathlib import Path

import pytest

import workbench as wb
from workbench.cases.case_file import CaseFile

HEADERS = ["name,tool", "name,tool,expect", "name,tool,expect,note", "name,tool,note", "name, tool, expect"]
HEADERS += ["tool,name,expect", "name,tool,", "name,tool,owner", "name;tool", '"name,tool', "# A title"]
ENDINGS = ["", "", "", "", "", "", ",", ", ", ",block", ",,Seen", ',"allow"']


def summary(file):
    return [case.to_data() for case in file.cases], list(file.lines), list(file.problems), file.content


@pytest.mark.parametrize("seed", range(10))
def test_any_change_of_header_and_rows_gives_what_a_fresh_reading_does(seed):
    chance, path = random.Random(seed), Path("cases.csv")
    for _ in range(150):
        rows, end = [f"case-{number},read" for number in range(6)], chance.choice(["\n", "\r\n"])
        between = chance.choice([[], [], ["# Reviewed"], [""]])
        contents = []
        for _ in range(2):
            for position in chance.sample(range(6), chance.randint(0, 2)):
                rows[position] = f"case-{position},read{chance.choice(ENDINGS)}"
            header = chance.choice(HEADERS[: chance.choice([3, None])])
            above = between if chance.random() < 0.9 else ["other,read"]
            contents.append(end.join([header, *above, *rows, ""]).encode())
        old, new = contents
        assert summary(CaseFile.read(path, old).following(new)) == summary(CaseFile.read(path, new)), contents


def test_undoing_and_redoing_a_first_label_reads_no_other_case_again(tmp_path):
    project = wb.Project.create(tmp_path / "gate")
    rows = "".join(f"row-{number},read-logs\n" for number in range(20))
    (project.cases.folder / "rows.csv").write_text("name,tool\n" + rows)
    far_away = project.cases["row-19"]

    project.cases.label("row-5", "block")
    project.undo()
    assert project.cases["row-5"].expect is None
    project.redo()
    assert project.cases["row-5"].expect == "block"
    assert project.cases["row-19"] is far_away
