"""A QuickJS build, which saves memory into a base, held against jco, V8 and plain wasmtime."""

import asyncio
import hashlib
import random
import secrets
import subprocess

import pytest

from gateway.files import cache_dir
from gateway.model.conversation import Conversation
from gateway.model.world import FixedWorld
from gateway.wasm import inspect_component, invocation, load_component
from gateway.wasm.memory_module import split
from tests.support.authoring import TOURS, built, only_valid, run, tour, write
from tests.support.guests import action_input
from tests.support.public_runner import PublicRunner
from workbench.build import ActionSource, BuildError, build, javascript, toolchains
from workbench.build.javascript.bundler import bundle_action
from workbench.build.javascript.snapshot import with_memory

PAGE = 1 << 16
# Prints the hash of the memory that each module starts with.
HASH_MEMORIES = """
const { readFileSync } = require("node:fs"), { createHash } = require("node:crypto");
for (const file of process.argv.slice(1)) {
  const imports = { wasi_snapshot_preview1: { reset_adapter_state() {} } };
  const { memory } = new WebAssembly.Instance(new WebAssembly.Module(readFileSync(file)), imports).exports;
  console.log(createHash("sha256").update(new Uint8Array(memory.buffer)).digest("hex"));
}"""


def action(folder, top="", body="block(word)", name="action.js"):
    """A source that no earlier run has left in the cache. Its line 2 is `top`."""
    head = 'import { block } from "wanaku:evaluator/response";'
    text = (
        f'{head}\n{top}\nconst word = "{secrets.token_hex(8)}";\nexport function evaluate(ctx) {{ {body}; }}'
    )
    return write(folder, {name: text})


@pytest.fixture
async def first(tmp_path):
    """Leaves the base of a plain action in the cache."""
    return await built(action(tmp_path / "first"))


@pytest.mark.parametrize("name", ["action.js", "action.ts"])
async def test_an_edit_needs_neither_jco_nor_new_code_for_the_engine(first, tmp_path, name):
    steps, source = (
        [],
        action(tmp_path / "gate", "const all = Array(50_000).fill(7);", "block(word + all[49_999])", name),
    )
    edited = (await build(source, tmp_path / "gate.wasm", steps.append)).output.read_bytes()
    assert steps == ["Bundling", "Loading the module into QuickJS"]
    assert split(edited)[0] == split(first.wasm)[0] and split(edited)[1] != split(first.wasm)[1]
    word = (await run(load_component(edited))).refusal[1]
    assert word.endswith("7") and word[:-1] in source.entry.read_text()


async def test_the_same_source_gives_the_same_bytes_in_any_folder(tmp_path):
    source = action(tmp_path / "one", "const drawn = Math.random();", "block(word + drawn)")
    copy = write(tmp_path / "another", {"action.js": source.entry.read_text()})
    one, another = [await javascript.compile_action(each, print) for each in (source, copy)]
    assert one.wasm == another.wasm


async def test_plain_wasmtime_runs_the_whole_file_to_the_same_unit_of_fuel(tmp_path):
    component = await built(action(tmp_path, body="block(JSON.parse(ctx.llmResult).reason + word)"))
    reply = '{"reason": "süß"}'
    ours = await run(component, reply)
    calls, fuel = PublicRunner(component.wasm).run(action_input(llm_result=reply, verify=only_valid))
    assert (calls, fuel) == ([("response.block", (ours.refusal[1],))], ours.fuel)


async def test_it_decides_as_the_snapshot_that_jco_takes_does(tmp_path):
    source = ActionSource.find(TOURS / "js")
    jcos = load_component(await javascript._make_with_jco(source, await bundle_action(source, print), print))
    ours = tour("js")
    assert inspect_component(ours.wasm).imports == inspect_component(jcos.wasm).imports
    assert ours.core_instances == jcos.core_instances
    world = FixedWorld(conversations={"c": Conversation.from_chat([{"role": "user", "content": "😀"}])})
    text = "block(new URL('../b', 'https://bücher.example/a/').href + Math.random() + Date.now())"
    for tool in ("context", "history", "verify", "log", "crash", "catch", "eval"):
        given = {"tool_name": tool, "world": world, "conversation_id": "c", "time": 10**12}
        mine, theirs = await run(ours, text, **given), await run(jcos, text, **given)
        assert (mine.host_calls, mine.detail) == (theirs.host_calls, theirs.detail) and mine.host_calls
        assert mine.fuel < theirs.fuel * 1.1


async def test_jco_reads_the_same_world_from_it(first, tmp_path):
    (tmp_path / "gate.wasm").write_bytes(first.wasm)
    world = subprocess.check_output([*await javascript.jco(print), "wit", tmp_path / "gate.wasm"], text=True)
    imported = {
        line.split()[1].rstrip(";") for line in world.splitlines() if line.lstrip().startswith("import")
    }
    assert imported == {"wanaku:evaluator/types", *inspect_component(first.wasm).imports}
    assert "export evaluate: func(ctx: evaluation-context)" in world


async def test_v8_finds_exactly_the_memory_that_was_saved(first, tmp_path):
    draw = random.Random(1)

    def patchy(pages):
        pieces = (
            draw.randbytes(draw.randrange(200)) + bytes(draw.randrange(40)) for _ in range(1000 * pages)
        )
        return b"".join(pieces)[: pages * PAGE].ljust(pages * PAGE, b"\0")

    too_many_runs = (b"\1" + bytes(31)) * (64 * PAGE // 32)
    memories = [bytes(PAGE), b"\xff" * PAGE, bytes(PAGE - 1) + b"\1", too_many_runs, *map(patchy, (1, 3, 40))]
    files = [tmp_path / f"{number}.wasm" for number in range(len(memories))]
    for file, memory in zip(files, memories, strict=True):
        file.write_bytes(split(with_memory(first.wasm, memory))[1])
    found = subprocess.check_output([toolchains.program("node"), "-e", HASH_MEMORIES, *files], text=True)
    assert found.split() == [hashlib.sha256(memory).hexdigest() for memory in memories]


async def test_the_top_level_runs_once_and_a_reply_is_never_taken_for_a_script(tmp_path):
    component = await built(action(tmp_path, "let runs = 0;", "block(word && ++runs + ctx.llmResult)"))
    for _ in range(2):
        assert (await run(component, "({ run() {} })")).refusal == ("block", "1({ run() {} })")


async def test_a_memory_that_does_not_fit_its_type_never_runs(first):
    ran = await run(load_component(with_memory(first.wasm, bytes(PAGE))))
    assert ran.failure and not ran.host_calls


@pytest.mark.parametrize(
    ("top", "message", "line"),
    [
        ("const deep = () => deep() + 1; globalThis.depth = deep();", "call stack exhausted", None),
        ("globalThis.huge = new ArrayBuffer(2 ** 30);", "out of memory", 2),
    ],
)
async def test_a_module_that_cannot_load_is_explained(tmp_path, top, message, line):
    with pytest.raises(BuildError) as caught:
        await built(action(tmp_path, top))
    [problem] = caught.value.problems
    assert message in problem.message and problem.line == line


async def test_cancelling_frees_the_instance_in_which_the_module_loads(first, tmp_path):
    before = set(invocation._running)
    task = asyncio.create_task(built(action(tmp_path / "gate", "for (;;);")))
    async with asyncio.timeout(300):
        while not (
            loading := {key for key, each in list(invocation._running.items()) if each.instantiated} - before
        ):
            await asyncio.sleep(0.01)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not loading & set(invocation._running)


@pytest.mark.parametrize(
    "damage",
    [lambda wasm: wasm[:1000], lambda wasm: wasm.replace(b"structuredClone", b"structuredCl\0\0\0")],
    ids=["cut short", "still valid"],
)
async def test_a_damaged_base_is_made_again(tmp_path, damage):
    source = action(tmp_path / "gate", body="block(word + typeof structuredClone)")
    base = await javascript._base(source, await bundle_action(source, print), print)
    [file] = [each for each in cache_dir("bases").glob("*.wasm") if each.read_bytes() == base.wasm]
    file.write_bytes(damaged := damage(base.wasm))
    assert (await run(await built(source))).refusal[1].endswith("function")
    assert file.read_bytes() != damaged
