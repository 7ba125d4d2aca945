import asyncio
import os
import subprocess
import sys

import pytest

from gateway.files import cache_dir
from workbench.build import toolchains
from workbench.build.toolchains import TOOLS, ToolchainError
from workbench.build.toolchains.installs import install_once


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """An empty cache, and a folder that is all of PATH."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "bin"


def pretend(folder, name, version):
    (folder / name).write_text(f"#!/bin/sh\necho {version}")
    (folder / name).chmod(0o755)
    return folder / name


def test_a_good_enough_program_on_path_is_used(bare):
    pretend(bare, "npm", "11.0.0")
    assert pretend(bare, "node", "v22.12.0") == toolchains.program("node")


@pytest.mark.parametrize(
    ("name", "version", "why"),
    [
        ("node", "v18.1.0", "is version 18.1.0"),
        ("node", "v24.0.0", "has no npm"),
        ("cargo", "1.95.0", "has no wasm32"),
    ],
)
def test_with_downloads_forbidden_the_message_says_what_to_do(bare, monkeypatch, name, version, why):
    pretend(bare, name, version)
    monkeypatch.setenv("WORKBENCH_NO_DOWNLOADS", "1")
    with pytest.raises(ToolchainError, match=f"WORKBENCH_NO_DOWNLOADS forbids .* on PATH; .*{why}"):
        toolchains.program(name)
    assert not any(cache_dir("toolchains").iterdir())


def test_a_missing_program_is_installed_once_with_its_size_and_progress(bare):
    steps = []
    opa = toolchains.program("opa", steps.append)
    assert subprocess.run([opa, "version"], capture_output=True).stdout.startswith(b"Version: 1.")
    assert any("MB to download" in step for step in steps) and any("Downloading" in step for step in steps)
    assert toolchains.program("opa", pytest.fail) == opa


def test_a_channel_that_fails_is_explained_and_leaves_nothing(bare, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CONDA_CHANNEL", bare.as_uri())
    with pytest.raises(ToolchainError, match="OPA could not be installed"):
        toolchains.program("opa")
    assert not TOOLS["opa"].home.exists()


async def test_an_install_is_whole_or_absent_and_happens_once(tmp_path):
    target, attempts = tmp_path / "tool", []

    async def fill(staging):
        attempts.append(staging)
        (staging / f"attempt-{len(attempts)}").touch()
        await asyncio.sleep(0.1)
        assert not target.exists()
        if len(attempts) == 1:
            raise OSError("disk full")

    (tmp_path / "tool.partial-killed").mkdir()
    installs = (install_once(target, fill, what="it", by_hand="", progress=lambda _: None) for _ in range(3))
    results = await asyncio.gather(*installs, return_exceptions=True)
    assert [str(result) for result in results] == ["disk full", "None", "None"]
    assert [file.name for file in target.iterdir()] == ["attempt-2"]
    assert not list(tmp_path.glob("*.partial-*"))


def test_rust_links_a_build_script_with_nothing_on_path(tmp_path):
    """Not even a C compiler. Only the cache is shared with other tests."""
    crate = tmp_path / "crate"
    (crate / "src").mkdir(parents=True)
    (crate / "Cargo.toml").write_text('[package]\nname = "a"\nedition = "2024"')
    (crate / "build.rs").write_text(f'fn main() {{ std::fs::write(r"{tmp_path}/ran", "").unwrap() }}')
    (crate / "src/lib.rs").write_text('compile_error!("reached");')
    env = os.environ | {"PATH": "", "HOME": str(tmp_path), "CARGO_HOME": str(tmp_path / "cargo")}
    command = [sys.executable, "-m", "workbench", "build", crate, "-o", tmp_path / "a.wasm"]
    finished = subprocess.run(command, env=env, capture_output=True, text=True)
    assert "src/lib.rs:1:1: reached" in finished.stderr
    assert finished.returncode == 2 and (tmp_path / "ran").exists()
