"""The `workbench:evaluator` package, in every language and in preview."""

import json

import pytest
from click.testing import CliRunner

import workbench as wb
from gateway.model.caller import Caller
from gateway.model.reasons import Failure, Reason
from gateway.model.request import Output
from gateway.model.world import EarlierCall
from gateway.wasm import inspect_component
from tests.support.authoring import TOURS, built, run, tour, write
from tests.support.guests import call, guest
from workbench.build import BuildError, host_api, preview_component
from workbench.cli import main

ROUTES = ["js", "python", "rust", "js preview", "js starlingmonkey preview", "python preview"]
FOLDER = TOURS / "extensions"
CALLS = [
    EarlierCall(1_900_000_000_000, "default", "tools/call", "read", {"path": "é", "n": [1]}),
    EarlierCall(0, "hr", "prompts/get", "brief", {}),
]


def result(text):
    return {"content": [{"type": "text", "text": f"é {text}"}], "structuredContent": {"k": text, "n": 10**25}}


def down():
    raise Failure(Reason.STATE_UNAVAILABLE, "It is down.")


def names(*interfaces):
    return {f"workbench:evaluator/{name}" for name in interfaces}


SECRET = {"llm_result": "sk-1", "output": Output("result", result("sk-1"))}
# The tool that picks the tour's branch, the rest of the input, and what the run must hold.
CASES = {
    "caller": ("caller", {"caller": Caller("Zoë", ("a", "b"))}, {"warnings": ["Zoë a b"]}),
    "anonymous": ("caller", {}, {"warnings": [""], "read_clock": False}),
    "time": ("now", {"time": 1_900_000_000_123}, {"warnings": ["1900000000124"], "read_clock": True}),
    "before 1970": ("now", {"time": -5}, {"warnings": ["-4"]}),
    "marks": ("marks", {"llm_result": "b", "marks": lambda: "ca"}, {"warnings": ["a b c"], "marks": ["b"]}),
    "calls": (
        "calls",
        {"earlier_calls": lambda: CALLS},
        {"warnings": ["1900000000001 default tools/call read path é n [1],1 hr prompts/get brief"]},
    ),
    "no calls": ("calls", {}, {"warnings": [""]}),
    "lost calls": ("calls", {"earlier_calls": down}, {"failure": Reason.STATE_UNAVAILABLE}),
    "ask": ("ask", {"llm_result": "Sure?", "marks": down, "earlier_calls": down}, {"question": "Sure?"}),
    "late ask": ("ask", SECRET, {"failure": Reason.PROCESSOR_EXECUTION_FAILED, "question": None}),
    "kind": ("kind", SECRET, {"warnings": ["result"]}),
    "no kind": ("kind", {}, {"warnings": ["-"]}),
    "text": ("text", SECRET, {"warnings": ["é sk-1\nk\nsk-1\nn"]}),
    "texts": ("texts", SECRET, {"rewritten": result("[key]")}),
    "clean texts": ("texts", SECRET | {"llm_result": "sk-2"}, {"rewritten": None}),
    "json": ("json", SECRET, {"rewritten": result("[key]")}),
}


@pytest.mark.parametrize("route", ROUTES)
async def test_every_route_decides_alike_and_calls_every_function(route):
    component, called = tour(route, FOLDER), set()
    for case, (tool, given, expected) in CASES.items():
        ran = await run(component, tool_name=tool, **given)
        expected = {"failure": None} | expected
        assert {name: getattr(ran, name) for name in expected} == expected, (case, ran.detail)
        called |= {each.function for each in ran.host_calls}
    assert component.extensions == names(*host_api.extensions())
    assert called - {"response.warn"} == {
        f"{each.interface}.{each.name.replace('_', '-')}"
        for each in host_api.functions("rust")
        if each.interface in host_api.extensions()
    }


@pytest.mark.parametrize("route", ["js", "python", "rust"])
async def test_a_large_result_and_long_earlier_calls_fit_the_default_fuel(route):
    text = "Lorem ipsum dolor sit amet. " * 18_000
    output = Output("result", {"content": [{"type": "text", "text": f"{text}sk-1"}]})
    ran = await run(tour(route, FOLDER), "sk-1", tool_name="texts", output=output)
    assert ran.rewritten == {"content": [{"type": "text", "text": f"{text}[key]"}]}, ran.detail
    calls = [EarlierCall(0, "default", "tools/call", "write", {"text": text})] * 3
    ran = await run(tour(route, FOLDER), tool_name="calls", earlier_calls=lambda: calls)
    assert (ran.failure, ran.detail) == (None, "")


@pytest.mark.parametrize("route", ["ts", "ts preview"])
async def test_typescript_imports_only_what_it_uses(route):
    component = tour(route, FOLDER)
    assert component.extensions == names("approval", "caller")
    assert (await run(component, caller=Caller("ana", ("a",)))).warnings == ["ana a"]
    assert (await run(component, "Sure?", tool_name="ask")).question == "Sure?"
    assert component.source or not any("clock" in name for name in inspect_component(component.wasm).imports)


@pytest.mark.parametrize(
    ("file", "code"),
    [
        ("action.py", "import wanaku.approval\ndef evaluate(ctx):\n    return wanaku.approval.ask('why')"),
        ("action.rs", 'use wanaku::*;\nfn evaluate(_: EvaluationContext) { approval::ask("why") }'),
    ],
)
async def test_python_and_rust_import_only_what_they_use(tmp_path, file, code):
    component = await (built if file == "action.rs" else preview_component)(write(tmp_path, {file: code}))
    assert (component.extensions, (await run(component)).question) == (names("approval"), "why")


async def test_a_python_preview_has_only_the_extensions_of_its_build(tmp_path):
    code = "import wanaku\ndef evaluate(ctx):\n    getattr(wanaku, 'marks').add_mark('a')"
    component = await preview_component(write(tmp_path, {"action.py": code}))
    assert component.extensions == set()
    assert "Write `from wanaku import marks` at action.py:3" in (await run(component)).detail


@pytest.mark.parametrize(
    ("first", "body", "advice"),
    [
        (
            'import { ask } from "wanaku:evaluator/approval";',
            "ask('')",
            "mean 'workbench:evaluator/approval'",
        ),
        (
            'import { ask } from "wanaku:evaluator/response";',
            "ask('')",
            "from 'workbench:evaluator/approval'",
        ),
        ('import { addMarks } from "workbench:evaluator/marks";', "addMarks('a')", "Did you mean 'addMark'"),
        ("", "console.log(ctx.output)", "Use the module 'workbench:evaluator/output'"),
        (
            'import { now } from "workbench:evaluator/clock"; const at = now();',
            "console.log(at)",
            "only while",
        ),
        ('import { setTexts } from "workbench:evaluator/output";', "setTexts('a')", "takes an array"),
        (
            'import { setJson } from "workbench:evaluator/output";',
            "setJson({})",
            "takes a string, not object",
        ),
    ],
)
async def test_a_javascript_mistake_is_explained(tmp_path, first, body, advice):
    source = write(tmp_path, {"action.js": f"{first}\nexport function evaluate(ctx) {{ {body}; }}"})
    try:
        said = (await run(await preview_component(source), **SECRET)).detail
    except BuildError as error:
        said = str(error)
    assert advice in said


def test_inspect_and_check_say_that_wanaku_cannot_load_it(tmp_path):
    project = wb.Project.create(tmp_path)
    assert (tmp_path / "wit/extensions/extensions.wit").is_file()
    (file := tmp_path / "ask.wasm").write_bytes(guest(call("approval.ask", "why")))
    project.evaluators["safety-gate"].action = file.name

    def workbench(*arguments):
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False).stdout

    assert "does not load in Wanaku, which lacks workbench:evaluator/approval." in workbench("inspect", file)
    assert json.loads(workbench("inspect", file, "--json"))["extensions"] == ["workbench:evaluator/approval"]
    (tmp_path / "workbench.toml").write_text('target = "wanaku"')
    assert any(
        "which lacks `workbench:evaluator/approval`" in each.message for each in project.check().findings
    )
