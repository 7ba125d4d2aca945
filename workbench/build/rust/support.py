"""What every Rust action needs, made once and kept in the cache: bindings and the panic hook."""

import shutil
from pathlib import Path

from gateway.files import cache_dir
from workbench.build.compiler import WIT_FILE, recipe_of
from workbench.build.hashing import joint_hash
from workbench.build.rust.cargo import FOR_WASM, Cargo, error_text
from workbench.build.toolchains import ToolchainError
from workbench.build.toolchains.programs import WASM_TARGET

GUEST = Path(__file__).with_name("guest")
BINDGEN = Path(__file__).with_name("bindgen")


async def bindings(cargo: Cargo) -> str:
    """The `bindings` module for our world. Call with the target folder locked."""
    crate = cache_dir("rust") / f"bindgen-{recipe_of(BINDGEN.iterdir())[:16]}"
    done = crate / "bindings.done.rs"
    if not done.exists():
        cargo.progress("Installing wit-bindgen, once; compiling it takes about a minute")
        crate.mkdir(exist_ok=True)
        shutil.copyfile(BINDGEN / "manifest.toml", crate / "Cargo.toml")
        shutil.copyfile(BINDGEN / "build.rs", crate / "build.rs")
        shutil.copyfile(WIT_FILE, crate / WIT_FILE.name)
        (crate / "empty.rs").touch()
        finished = await cargo.run(crate, "build", *FOR_WASM)
        if not finished.ok:
            raise ToolchainError(f"cargo could not build wit-bindgen: {error_text(finished)}")
        (crate / "bindings.rs").replace(done)
    return done.read_text(encoding="utf-8")


async def panic_hook(cargo: Cargo, crate: Path) -> Path:
    """The hook as an object file, for the very compiler that builds `crate`. Call with the same lock."""
    source = GUEST / "panic_hook.rs"
    compiler = (await cargo.rustc(crate, "-vV")).stdout
    hook = cache_dir("rust") / f"panic-hook-{joint_hash(compiler, recipe_of([source]))[:16]}.o"
    if not hook.exists():
        partial = hook.with_suffix(".partial")
        flags = ("--edition=2021", "--crate-type=lib", "--emit=obj", "-O", "-Ccodegen-units=1")
        remap = f"--remap-path-prefix={GUEST}=workbench"
        finished = await cargo.rustc(crate, source, *flags, remap, "--target", WASM_TARGET, "-o", partial)
        if not finished.ok:
            raise ToolchainError(f"rustc cannot compile for {WASM_TARGET}: {error_text(finished)}")
        partial.replace(hook)
    return hook
