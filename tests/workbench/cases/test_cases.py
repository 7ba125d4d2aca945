import json

import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from tests.support.values import JSON, TEXT
from workbench.cases import ToolList
from workbench.project.catalog import read_catalog

CLEAN = 'name,tool,arguments,expect\na,restart,"{""id"": ""007"", ""n"": 2}",block\nb,read,,allow\n'
EXPECTED = [
    {"name": "a", "tool": "restart", "arguments": {"id": "007", "n": 2}, "expect": "block"},
    {"name": "b", "tool": "read", "expect": "allow"},
]


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return [case.to_data() for case in wb.load_cases(tmp_path / name)]

    return read


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean.csv", CLEAN),
        (
            "excel.CSV",
            "\ufeffGate cases, March;;;\r\n;;;\r\nName;Tool;Arguments;Expect;\r\n"
            'a;restart;"{""id"": ""007"", ""n"": 2}";Block;\r\n;;;\r\n\r\nb;read;;ALLOW ;\r\n',
        ),
        (
            "sep.csv",
            'sep=;\nname;tool;arguments;expect\na;restart;{"id": "007", "n": 2};block\nb;read;;allow',
        ),
        (
            "tabs.tsv",
            'expect\tname\ttool\targuments\nblock\ta\trestart\t{"id": "007", "n": 2}\nallow\tb\tread',
        ),
        (
            "flat.csv",
            "name, tool, arguments.id, arguments.n, expect, Owner\n"
            "a, restart, 007, 2, block, x\nb,read,,,allow",
        ),
        ("twice.csv", CLEAN.replace("\nb,", "\n# the rest\nname,tool,arguments,expect\nb,")),
        (
            "a.yaml",
            "- {name: a, tool: restart, arguments: {id: 007, n: 2}, expect: block}\n"
            "- name: b\n  Tool: read\n  expect: Allow\n",
        ),
        ("a.yml", f"version: 1\ncases: {json.dumps(EXPECTED)}"),
        ("a.json", "\ufeff" + json.dumps(EXPECTED, indent=2)),
        ("a.jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, EXPECTED))),
    ],
)
def test_files_as_people_save_them_give_the_same_cases(read, name, content):
    assert read(name, content) == EXPECTED


def test_yaml_words_times_and_dates_stay_text(read):
    [case] = read("a.yaml", "- {tool: t, arguments: {enum: [yes, no], at: 12:30, on: 2026-01-01}}")
    assert case["arguments"] == {"enum": ["yes", "no"], "at": "12:30", "on": "2026-01-01"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.csv",
            'name,tool,arguments,expect\nb,t,,\na,t,{"a": 1, "b": 2},block',
            r"a.csv:3: .*double quotes",
        ),
        ("a.csv", 'name,tool,arguments,expect\na,t,{"a": 1, "b": 2}', r"a.csv:2: .*double quotes"),
        ("a.csv", 'name,tool,arguments\na,t,"{""a"": 1}\nb,t,', r"a.csv:2: a quote is out of place"),
        ("a.csv", "name,tool,arguments\na,t,{'a': 1}", "straight double quotes"),
        ("a.csv", "name,tool,arguments,expected\na,t,,block", "Did you mean 'expect'"),
        ("a.csv", "name,tool,target,expect\na,t,prod,block", "arguments.target"),
        ("a.csv", "name;tool;arguments.n\na;t;1,250", "more than one way"),
        ("a.csv", "a,t,block", "no header"),
        ("a.csv", CLEAN.encode("utf-16"), "Save it as UTF-8"),
        ("a.jsonl", b'{"tool": "t"}\n{"tool": "\xe9"}', "a.jsonl:2: this is not UTF-8"),
        ("a.jsonl", '{"tool": "t"}\n{"tool": "t", "tool": "u"}', "a.jsonl:2: .*repeated"),
        ("a.json", '{"tool": "t"}\n{"tool": "u"}', "name it .jsonl"),
        ("a.yaml", "- tool: t\n  expect: block\n  expect: pass", "a.yaml:3:3: the key 'expect' is repeated"),
        ("a.yaml", "- tool: t\n- tool: u\n  expcet: block", "a.yaml:3: expcet: .*Did you mean 'expect'"),
        ("a.yaml", "- {tool: t, expect: blocked}", "Did you mean 'block'"),
        ("a.yaml", "- {tool: t, expect: true}", "Write allow or block"),
        ("a.yaml", "- {tool: t, expect: {include: [a]}}", "method: tools/list"),
        ("a.yaml", "- {method: tools/list, expect: {include: []}}", "any list would pass"),
        ("a.yaml", "- {tool: t, history: [{user: Hello}]}", "write message 1 like"),
        (
            "a.yaml",
            "- {name: x, tool: t}\n- {name: x, tool: u}",
            r"a.yaml:2: another case is named 'x', at .*a.yaml:1",
        ),
        ("a.yaml", "version: 2\ncases: []", "Upgrade"),
        ("a.xlsx", "", "damaged or has a password"),
        ("a.ods", "", "Save it as"),
    ],
)
def test_a_mistake_is_named_with_its_place(read, name, content, message):
    with pytest.raises(wb.Error, match=message):
        read(name, content)


def test_reading_stops_after_twenty_problems(read):
    with pytest.raises(wb.InvalidInput) as raised:
        read("a.jsonl", "{}\n" * 5000)
    assert len(raised.value.problems) == 21


def test_a_folder_is_read_without_checkpoints_and_locks(tmp_path):
    for name in ("sub/a.csv", ".ipynb_checkpoints/a-checkpoint.csv", "~$a.csv", "README.md", "sub/a.ods"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(CLEAN)
    assert wb.load_cases(tmp_path).names == ["a", "b"]


def test_a_dataframe_with_gaps_and_flattened_arguments():
    flat = pandas.json_normalize(EXPECTED)
    assert [case.to_data() for case in wb.load_cases(flat)] == EXPECTED
    assert type(wb.load_cases(flat)[0].request.arguments["n"]) is int
    assert list(wb.load_cases(wb.load_cases(EXPECTED).to_frame())) == list(wb.load_cases(EXPECTED))


@settings(max_examples=40)
@given(
    arguments=st.dictionaries(TEXT, JSON, max_size=3),
    replies=st.lists(JSON, max_size=2),
    name=st.sampled_from(["=SUM(A1)", "'=x", "-1", "007", "a,b", "#x", "é"]),
    said=TEXT,
)
def test_every_format_gives_back_what_was_saved(tmp_path_factory, arguments, replies, name, said):
    data = {"name": name, "tool": "t", "arguments": arguments, "replies": replies, "tags": ["a, b", "@c"]}
    cases = wb.load_cases([data | {"history": [{"role": "user", "content": said}]}])
    folder = tmp_path_factory.mktemp("saved")
    for suffix in ("yaml", "json", "jsonl", "csv", "tsv"):
        [back] = wb.load_cases(cases.save(folder / f"cases.{suffix}"))
        assert (back, back.digest) == (cases[0], cases[0].digest), suffix


@given(
    st.dictionaries(
        st.sampled_from(["name", "tool", "method", "arguments", "history", "replies", "expect", "tags"]), JSON
    )
)
def test_any_mapping_is_a_case_or_a_clear_error(data):
    try:
        case = wb.Case.from_data({"tool": "t"} | data)
    except wb.InvalidInput as error:
        assert error.problems[0].path in data
    else:
        assert wb.Case.from_data(case.to_data()) == case


def test_save_does_not_replace_other_cases(tmp_path):
    wb.load_cases(EXPECTED).save(tmp_path / "a.yaml")
    wb.load_cases(EXPECTED).save(tmp_path / "a.yaml")
    with pytest.raises(wb.Error, match="holds other cases"):
        wb.load_cases(EXPECTED[:1]).save(tmp_path / "a.yaml")


def test_drafts_fit_the_schemas_of_real_tools(shared):
    import jsonschema_rs

    catalog = read_catalog((shared / "data/catalog-github.json").read_text(), "tools.json")
    drafts = wb.Cases.draft(catalog)
    assert drafts.label_counts() == {"unlabelled": 117}
    schemas = {tool.name: tool.definition["inputSchema"] for tool in catalog}
    assert (
        sum(jsonschema_rs.is_valid(schemas[case.subject], case.request.arguments) for case in drafts) >= 112
    )


def test_lookups_and_displays():
    cases = wb.load_cases(
        [*EXPECTED, {"name": "<b>", "tool": "t", "arguments": {"token": "s3cr3t-value"}, "tags": "x; y"}]
    )
    assert cases.tagged("y").names == ["<b>"]
    assert cases.sample(2, seed=1).names == cases.sample(2, seed=1).names
    assert "s3cr3t" not in cases._repr_html_() + repr(cases)
    assert "&lt;b&gt;" in cases._repr_html_()
    with pytest.raises(KeyError, match="no case named 'c'"):
        cases["c"]
    assert wb.Case("c", wb.list_tools(), {"include": "a, b"}).expect == ToolList(("a", "b"))


def test_thirty_thousand_unnamed_cases_get_distinct_names():
    cases = wb.load_cases([{"tool": "read", "arguments": {"line": number}} for number in range(30_000)])
    assert len(set(cases.names)) == 30_000
