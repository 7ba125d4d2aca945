"""The manual's examples run, also as they were released. One that cannot run here gets the nearest check."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import workbench as wb
from gateway.config import load_settings, read_config
from gateway.config.file import WanakuFile
from gateway.config.yamltext import read_yaml
from gateway.model import jsontext
from tests.support.isolation import only_loopback
from tests.support.manual.names import unknown_in_checkout, unknown_in_python, unknown_in_shell
from tests.support.manual.pages import PAGES, PYTHON, ROOT, SHELL, examples, name_of
from tests.support.manual.shown import Shown
from tests.support.programs import need
from tests.support.released import RELEASE
from workbench.build import toolchains
from workbench.launch.team.__main__ import install as install_filesystem_server

EXAMPLES = [example for page in PAGES for example in examples(page)]


def each_example(wanted):
    chosen = [example for example in EXAMPLES if wanted(example)]
    return pytest.mark.parametrize("example", chosen, ids=lambda example: example.place)


def provide(examples):
    """Installs what they need while there is a network, and gives the variables with which they find it."""
    folders, variables = [Path(sys.executable).parent, os.environ["PATH"]], {"PYTHONPATH": str(ROOT)}
    for needed in {name for example in examples for name in example.notes.get("needs", "").split()}:
        if needed == "server-filesystem":
            node, script = map(Path, install_filesystem_server())
            folders.insert(1, node.parent)
            variables["NPM_PACKAGES"] = str(script.parents[3])
        elif needed in toolchains.TOOLS:
            folders.append(toolchains.program(needed).parent)
        else:
            subprocess.run([sys.executable, "-m", "workbench", "doctor", "--install", needed], check=True)
    if any(example.notes.get("installs") == "this repository" for example in examples):
        toolchains.npm_packages(ROOT / "workbench/studio/frontend")
    return variables | {"PATH": os.pathsep.join(map(str, folders))}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(e.is_run for e in examples(page))], ids=name_of
)
def test_a_reader_can_follow_the_page(page, tmp_path):
    followed = [example for example in examples(page) if example.is_run]
    command = [sys.executable, "-m", "tests.support.manual.reader", str(page)]
    variables = os.environ | provide(followed)
    if any(example.language in SHELL for example in followed):
        # Commands use the default ports and the home folder, and must not find the developer's own there.
        need("bash", "curl", "git", "openssl", "sqlite3")
        command = only_loopback(command)
        (tmp_path / "home").mkdir()
        own = ("WORKBENCH_TOKEN", "WORKBENCH_STATE_KEY", "XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME")
        variables = {name: value for name, value in variables.items() if name not in own}
        variables["HOME"] = str(tmp_path / "home")
    ran = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


def python_script(page):
    return "\n".join(example.text for example in examples(page) if example.language == "python")


def released_pages():
    """Those whose Python no page has today."""
    today = {"", *map(python_script, PAGES)}
    return [page for page in sorted((RELEASE / "manual").iterdir()) if python_script(page) not in today]


@pytest.mark.parametrize("page", released_pages(), ids=lambda page: page.name)
def test_released_python_examples_still_run(page, tmp_path):
    command = [sys.executable, "-c", python_script(page)]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


@each_example(lambda example: example.language == "yaml" and not example.is_addition)
def test_yaml_examples_load(example, tmp_path):
    data = read_yaml(example.text, example.place).data
    if isinstance(data, dict) and data.keys() & WanakuFile.model_fields.keys():
        assert read_config(example.text, example.place).problems == []
    elif isinstance(data, list):
        (tmp_path / "cases.yaml").write_text(example.text, "utf-8")
        assert len(wb.load_cases(tmp_path / "cases.yaml")) == len(data)
    else:
        assert example.file or example.notes.get("not run"), "Name its file, and have a later example use it."


@each_example(lambda example: example.language == "toml" and "Cargo" not in (example.file or ""))
def test_toml_examples_load(example, tmp_path):
    (tmp_path / "workbench.toml").write_text(example.text, "utf-8")
    assert load_settings(tmp_path).model_fields_set


@each_example(lambda example: example.language == "json")
def test_json_examples_load(example):
    assert jsontext.loads(example.text)


@each_example(lambda example: example.is_action)
def test_actions_compile_and_run(example, tmp_path):
    project = wb.Project.create(tmp_path / "project")
    language = "python" if example.language == "py" else example.language
    gate = project.evaluators["safety-gate"]
    gate.action = project.actions.put("example", **{language: example.text})
    call = {}
    if "getText" in example.text or "get_text" in example.text:
        gate.stage, call = "result", {"result": "Up.", "stage": "result"}
    judge = project.run if language == "rust" else project.preview
    result = judge(
        wb.call("get-status", {"service": "api"}, **call), reply={"level": "green", "reason": "ok"}
    )
    assert result.trace.action and result.outcome != "failed", result


@each_example(lambda example: "not run" in example.notes)
def test_what_is_not_run_gives_a_reason_and_names_only_what_exists(example):
    assert example.notes["not run"].endswith(".")
    if example.language in SHELL:
        assert [name for command, _ in example.commands() for name in unknown_in_shell(command)] == []
        assert unknown_in_checkout(example.text) == []
    elif example.language in PYTHON:
        assert unknown_in_python(example.text) == []


def test_the_example_of_a_local_model_runs_with_a_small_one(real_model, tmp_path):
    [example] = examples(ROOT / "docs/local-models.md")
    assert "wb.local_model()" in example.text
    script = example.text.replace("wb.local_model()", f"wb.local_model({str(real_model)!r}, max_tokens=2)")
    script += "model.close()\nprint({case.outcome for case in project.test()})"
    ran = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert list(tmp_path.glob("db-guard/recordings/local/*.json")) and "undetermined" not in ran.stdout


def test_no_example_escapes_these_tests():
    checked = ("yaml", "toml", "json", "text")
    assert [
        example.place
        for example in EXAMPLES
        if not (
            example.is_run or example.is_action or example.language in checked or "not run" in example.notes
        )
    ] == []


def test_the_nearest_checks_find_what_does_not_exist():
    assert unknown_in_shell("workbench approvals list --status all --nope") == ["--nope of list"]
    assert unknown_in_shell("workbench tools nope; python -m benchmarks.nope") == [
        "benchmarks.nope",
        "workbench tools nope",
    ]
    checkout = "./run nope tests/nope\npython -m benchmarks.agentdojo_tasks --gate none --nope"
    assert unknown_in_checkout(checkout) == ["./run nope", "--nope", "tests/nope"]
    assert len(unknown_in_python("project.nope()\nproject.test(nope=1)\nproject.test(engines='live')")) == 2


@pytest.mark.parametrize(
    "printed",
    [
        "id wk-99aabbcc, 3 ms\nend",
        "id wk-99aabbcc, 3 ms\n1 failed\nend\nmore",
        "id wk-9, 3 ms\n0 failed\nend",
    ],
)
def test_output_that_differs_from_the_page_is_noticed(printed):
    page, shown = "id  wk-1f0c5e7a, 1.5 ms\n...\n0 failed\nend", Shown()
    with pytest.raises(AssertionError, match="The page shows"):
        shown.compare(page, printed)
    shown.compare(page, "id wk-99aabbcc, 3 ms\nanything\n\n0 failed\nend\n")
    assert shown.real("explain wk-1f0c5e7a") == "explain wk-99aabbcc"
