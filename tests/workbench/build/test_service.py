"""Staleness, the cache, concurrency and cancellation."""

import asyncio
import json
import os
import secrets
import shutil
import sys

import psutil
import pytest

from gateway.files import prune_cache
from gateway.model.errors import InvalidInput
from gateway.wasm import load_component
from tests.support.authoring import run, write
from workbench.build import ActionSource, BuildError, build, is_current
from workbench.build.record import RECORD_SUFFIX


def blocking(reason):
    head = 'import { block } from "wanaku:evaluator/response";'
    return f'{head}\nexport const evaluate = () => block("{reason}");'


def novel():
    """A source that no earlier run has left in the cache."""
    return blocking(secrets.token_hex(8))


@pytest.fixture
async def done(tmp_path):
    """A built action in two files, the second outside its folder."""
    (tmp_path / "word.js").write_text('export const word = "one";')
    text = 'import { word } from "../word.js";\n' + blocking("").replace('""', "word")
    return await build(write(tmp_path / "gate", {"action.js": text}), tmp_path / "dist" / "gate.wasm")


async def test_an_unchanged_source_is_not_built_again(done, tmp_path):
    again = await build(done.source, done.output)
    assert (again.origin, again.sha256) == ("current", done.sha256)
    elsewhere = await build(done.source, tmp_path / "other.wasm")
    assert (elsewhere.origin, elsewhere.sha256) == ("cache", done.sha256)


async def test_a_clone_is_current_without_any_toolchain(done, tmp_path, tmp_path_factory, monkeypatch):
    clone = shutil.copytree(tmp_path, tmp_path_factory.mktemp("clone") / "here")
    for name, value in {
        "PATH": "",
        "WORKBENCH_CACHE": str(clone / "cache"),
        "WORKBENCH_NO_DOWNLOADS": "1",
    }.items():
        monkeypatch.setenv(name, value)
    assert (await build(ActionSource.find(clone / "gate"), clone / "dist/gate.wasm")).origin == "current"
    assert str(tmp_path) not in done.output.with_suffix(RECORD_SUFFIX).read_text()


@pytest.mark.parametrize(
    "file", ["gate/action.js", "gate/new.js", "word.js", "dist/gate.wasm", "dist/gate.build.json"]
)
async def test_any_change_makes_it_stale(done, tmp_path, file):
    assert is_current(done.source, done.output)
    with (tmp_path / file).open("a") as changed:
        changed.write("\n// More.")
    assert not is_current(done.source, done.output)


async def test_another_engine_or_other_tools_make_it_stale(done, monkeypatch):
    assert not is_current(ActionSource.find(done.source.path, "starlingmonkey"), done.output)
    monkeypatch.setattr("workbench.build.javascript.recipe", lambda: "newer")
    assert not is_current(done.source, done.output)


async def test_a_record_from_a_newer_version_is_refused(done):
    done.output.with_suffix(RECORD_SUFFIX).write_text(json.dumps({"version": 99}))
    with pytest.raises(InvalidInput, match=r"gate\.build\.json: a newer release wrote this \(version 99"):
        await build(done.source, done.output)


async def test_a_failed_build_keeps_the_last_good_component_but_not_as_current(done):
    good, text = done.output.read_bytes(), done.source.entry.read_text()
    done.source.entry.write_text("export function evaluate() {\n  let x = ;\n}")
    with pytest.raises(BuildError) as caught:
        await build(done.source, done.output)
    assert str(caught.value).endswith(
        "action.js:2:11: Unexpected token\n    2 |   let x = ;\n      |           ^"
    )
    assert done.output.read_bytes() == good and not is_current(done.source, done.output)
    done.source.entry.write_text(text)
    assert is_current(done.source, done.output)


async def test_an_output_that_is_not_a_wasm_file_is_never_overwritten(done):
    with pytest.raises(InvalidInput, match=r"ends in \.wasm"):
        await build(done.source, done.source.entry)


async def test_two_processes_and_two_tasks_compile_once(tmp_path):
    source, output = write(tmp_path / "gate", {"action.js": novel()}), tmp_path / "gate.wasm"

    async def in_a_process():
        command = [sys.executable, "-m", "workbench", "build", source.path, "-o", output]
        process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
        return (await process.communicate())[0].decode()

    said = await asyncio.gather(in_a_process(), in_a_process(), build(source, output), build(source, output))
    assert sorted("was built" in str(each) for each in said) == [False, False, False, True]
    assert all("gate.wasm" in str(each) for each in said) and is_current(source, output)


async def test_an_edit_during_the_build_is_not_missed(tmp_path):
    source = write(tmp_path / "gate", {"action.js": novel()})

    def edit(step):
        if "Loading" in step and "edited" not in source.entry.read_text():
            source.entry.write_text(blocking("edited"))

    result = await build(source, tmp_path / "gate.wasm", edit)
    assert (await run(load_component(result.output.read_bytes()))).refusal == ("block", "edited")


async def test_cancelling_ends_the_compiler_and_frees_the_lock(tmp_path):
    source, output = write(tmp_path / "gate", {"action.js": f"{novel()}\nfor (;;);"}), tmp_path / "gate.wasm"

    def compilers():
        children = psutil.Process().children()
        return [
            child for child in children if child.status() != "zombie" and "componentize" in child.cmdline()
        ]

    task = asyncio.create_task(build(ActionSource.find(source.path, "starlingmonkey"), output))
    async with asyncio.timeout(300):
        while not (running := compilers()) and not task.done():
            await asyncio.sleep(0.05)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not running[0].is_running() and not output.exists()
    source.entry.write_text(blocking("edited"))
    assert (await build(source, output)).output.exists()


@pytest.mark.parametrize(("engine", "tool"), [("quickjs", "QuickJS"), ("starlingmonkey", "jco")])
async def test_an_endless_loop_while_loading_is_stopped(tmp_path, monkeypatch, engine, tool):
    output = tmp_path / "gate.wasm"
    await build(write(tmp_path / "gate", {"action.js": novel()}), output)
    source = write(tmp_path / "gate", {"action.js": f"{novel()}\nfor (;;);"})
    monkeypatch.setattr("workbench.build.directory.TIMEOUT_SECONDS", 0.5)
    with pytest.raises(BuildError, match=f"{tool} was stopped .* endless loop outside evaluate"):
        await build(ActionSource.find(source.path, engine), output)


def test_the_cache_keeps_the_most_recently_used(tmp_path):
    for age in range(3):
        (tmp_path / f"{age}.wasm").write_bytes(bytes(10))
        (tmp_path / f"{age}.build.json").touch()
        os.utime(tmp_path / f"{age}.wasm", (1000 - age, 1000 - age))
    prune_cache(tmp_path, 25, ".wasm", RECORD_SUFFIX)
    assert {file.name[0] for file in tmp_path.iterdir()} == {"0", "1"}
