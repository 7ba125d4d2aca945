"""An edit of a JSON file or a table leaves the rest as it was written, and reading follows any change."""

import json
import random

import pytest

from gateway.model.jsonvalue import same
from tests.workbench.cases.test_case_edits import afresh, cases, edit_one, outcome  # noqa: F401
from workbench.cases import json_edits

LAYOUTS = [
    {},
    {"separators": (",", ":")},
    {"indent": 4},
    {"indent": "\t", "ensure_ascii": False},
]


@pytest.mark.parametrize("count", [2, 5])
@pytest.mark.parametrize("frame", [list, lambda rows: {"version": 1, "cases": rows, "_by": ["Zoë"]}])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_json_file_stays_as_its_own_program_writes_it(cases, layout, frame, count):  # noqa: F811
    rows = [{"name": f"c{n}", "tool": f"t{n}", "arguments": {"to": ["Zoë", n]}} for n in range(count)]

    def written():
        return ("\ufeff" + json.dumps(frame(rows), **layout).replace("\n", "\r\n")).encode()

    (path := cases.folder / "a.json").write_bytes(written())
    cases.label("c1", "block")
    cases.update("c0", tags=["a", "b"])
    rows[1]["expect"], rows[0]["tags"] = "block", ["a", "b"]
    assert path.read_bytes() == written()
    rows.append({"name": "new", "tool": "u", "arguments": {"n": 1}})
    cases.add(rows[-1], file="a.json")
    assert path.read_bytes() == written()
    for at in (0, -1):
        cases.remove(rows.pop(at)["name"])
        assert path.read_bytes() == written()


def test_a_json_file_that_was_laid_out_by_hand_changes_in_one_word(cases):  # noqa: F811
    text = (
        '[ {"name":  "a", "tool": "t", "arguments": {"n": 1.50, "e": 1e3, "s": "\\u00e9\\/"},\n'
        '   "expect" : "allow"},\n\n  {"name": "b", "tool": "u"} , {"name": "c", "tool": "v"}]'
    )
    (path := cases.folder / "a.json").write_text(text)
    cases.label("a", "block")
    assert path.read_text() == text.replace("allow", "block")


def test_a_lone_case_keeps_its_text_when_another_joins_it(cases):  # noqa: F811
    (path := cases.folder / "a.json").write_text(lone := '{ "name":"a",   "tool":"t" }')
    cases.add({"name": "b", "tool": "u"}, file="a.json")
    assert (lone in path.read_text(), afresh(cases).names) == (True, ["a", "b"])


def test_a_tables_first_label_changes_its_header_and_one_row(cases):  # noqa: F811
    text = '\ufeffMine;\r\n;\r\nName;Tool\r\na;t\r\n;\r\nb;"u"\r\nc;v\r\nd;w'
    (path := cases.folder / "a.csv").write_bytes(text.encode())
    cases.label("b", "block")
    assert path.read_bytes().decode() == text.replace("Tool", "Tool;expect").replace('"u"', '"u";block')


def any_value(chance, depth=0):
    kind = chance.randrange(3 if depth < 3 else 1)
    if kind == 0:
        return chance.choice([1, 1.0, True, None, "", 'a"]},: \n', "é"])
    values = [any_value(chance, depth + 1) for _ in range(chance.randrange(4))]
    return values if kind == 1 else dict(zip(chance.sample(["a", "b", '"', "c:"], 3), values, strict=False))


def test_a_rewritten_text_has_the_new_value():
    for chance in map(random.Random, range(2000)):
        old, new = any_value(chance), any_value(chance)
        text = json.dumps(old, **chance.choice([*LAYOUTS, {"indent": 1, "separators": (" , ", " : ")}]))
        assert same(json.loads(json_edits.rewrite(text, new)), new), (text, new)
        assert json_edits.rewrite(text, old) == text


FRAMES = [("[", "]"), ("\ufeff [\r\n", "\r\n]\r\n"), ('{"_a": ["é"], "cases": [\n', '], "_z": [{}]}')]
PIECES = [
    "\n",
    "\r",
    ",",
    '{"tool": "é"},',
    '{"tool": "u", "note": "],["} ,',
    "[",
    '"',
    '{"tool": "v"}], "_b": [',
]


def test_after_any_change_of_a_json_file_the_folder_holds_what_a_fresh_reading_does(cases):  # noqa: F811
    path, edits = cases.folder / "a.json", 0
    for chance in map(random.Random, range(150)):
        opening, closing = chance.choice(FRAMES)
        pieces = [opening, *(f'{{"tool": "t{n}"}},' for n in range(6)), '{"tool": "z"}', closing]
        for _ in range(6):
            path.with_name(".new").write_bytes(written := "".join(pieces).encode())
            path.with_name(".new").replace(path)
            read = outcome(lambda: cases)
            assert read == outcome(lambda: afresh(cases)), written
            if isinstance(read, list) and read and chance.random() < 0.4:
                edits += edit_one(cases, chance, [data for data, _ in read], path)
            at = chance.randint(0, len(pieces))
            pieces[at : at + chance.randint(0, 1)] = chance.choices(PIECES, k=chance.randint(0, 1))
    assert edits > 100
