import pytest

from gateway.files import cache_dir
from gateway.wasm import load_component
from tests.support.authoring import built, run, write
from workbench.build import ActionSource, BuildError, build, is_current
from workbench.build.compiler import WIT_FILE

# The layout of a crate made for cargo-component.
MANIFEST = """
    [package]
    name = "guard"
    version = "0.1.0"
    edition = "2024"

    [lib]
    crate-type = ["cdylib"]

    [dependencies]
    wit-bindgen-rt = { version = "0.41", features = ["bitflags"] }
    rules = { path = "../rules" }

    [package.metadata.component]
    package = "example:guard"

    [package.metadata.component.target]
    path = "../wit/evaluator.wit"
    world = "evaluator-action"

    [profile.release]
    lto = true
"""
LIBRARY = """
    #[allow(warnings)]
    mod bindings;
    struct Guard;
    impl bindings::Guest for Guard {
        fn evaluate(ctx: bindings::EvaluationContext) {
            bindings::wanaku::evaluator::response::block(REASON)
        }
    }
    bindings::export!(Guard with_types_in bindings);
"""


def crate(root, word):
    rules = (
        f'pub fn reason(text: &str) -> &str {{\n    assert!(text.is_empty(), "not empty");\n    "{word}"\n}}'
    )
    files = {
        "Cargo.toml": MANIFEST,
        "src/lib.rs": LIBRARY.replace("REASON", "rules::reason(&ctx.llm_result)"),
        "../rules/Cargo.toml": '[package]\nname = "rules"\nedition = "2024"',
        "../rules/src/lib.rs": rules,
        "../wit/evaluator.wit": WIT_FILE.read_text(),
    }
    return write(root / "guard", files)


async def test_crates_laid_out_for_cargo_component_build_unchanged(tmp_path):
    # Both exist before either is built, so names and file times cannot tell them apart.
    sources = {word: crate(tmp_path / f"{word} place", word) for word in ("first", "second")}
    for word, source in sources.items():
        output = (await build(source, tmp_path / f"{word}.wasm")).output
        component = load_component(output.read_bytes())
        assert (await run(component)).refusal == ("block", word)
        assert (await run(component, "x")).detail == "Panic: not empty at rules/src/lib.rs:2"
        assert str(tmp_path).encode() not in component.wasm
        assert is_current(source, output) and not (source.path / "target").exists()
    assert (cache_dir("rust") / "target").is_dir()

    (source.path / "../rules/src/lib.rs").write_text("")
    assert not is_current(source, output)


async def test_a_single_file_may_have_the_crates_shape_and_declare_dependencies(tmp_path):
    code = LIBRARY.replace("REASON", "itoa::Buffer::new().format(7)")
    (tmp_path / "gate.rs").write_text(f'\ufeff---\n[dependencies]\nitoa = "1"\n---\n{code}', newline="\r\n")
    result = await build(ActionSource.find(tmp_path / "gate.rs"), tmp_path / "gate.wasm")
    assert (await run(load_component(result.output.read_bytes()))).refusal == ("block", "7")
    assert [(each.file, each.line) for each in result.warnings] == [("gate.rs", 10)]  # `ctx` is unused.


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ('fn evaluate(_: wanaku::EvaluationContext) {\n wanaku::response::blok("no")\n}', 2, "`block`"),
        ("fn evaluate(_: wanaku::EvaluationContext) {\n let x = ;\n}", 2, "expected expression"),
        ("// One.\nfn evaluate(_: wanaku::EvaluationContext) {", 2, "unclosed delimiter"),
        ("fn evaluat() {}", None, "Define `fn evaluate("),
        ("---\n[dependencies\n---\n", None, "not TOML"),
    ],
)
async def test_a_mistake_is_placed_and_explained(tmp_path, text, line, message):
    with pytest.raises(BuildError) as caught:
        await built(write(tmp_path, {"action.rs": text}))
    problem = caught.value.problems[0]
    assert message in problem.message
    assert (problem.file, problem.line) == ("action.rs", line)


async def test_a_broken_manifest_is_placed(tmp_path):
    with pytest.raises(BuildError) as caught:
        await built(write(tmp_path, {"Cargo.toml": '[package]\nname = "a\n', "src/lib.rs": ""}))
    assert [(each.file, each.line) for each in caught.value.problems] == [("Cargo.toml", 2)]


async def test_a_crate_that_is_no_action_does_not_build(tmp_path):
    with pytest.raises(BuildError, match="compiles, but is no action"):
        await built(
            write(tmp_path, {"Cargo.toml": '[package]\nname = "a"\nedition = "2024"', "src/lib.rs": ""})
        )


async def test_a_crates_dependency_reads_the_time_of_the_request(tmp_path):
    source = crate(tmp_path, "")
    (tmp_path / "rules/src/lib.rs").write_text(
        "pub fn reason(_: &str) -> &str {\n"
        "    std::time::UNIX_EPOCH.elapsed().unwrap().as_millis().to_string().leak()\n}"
    )
    assert (await run(await built(source), time=86_400_123)).refusal == ("block", "86400123")
