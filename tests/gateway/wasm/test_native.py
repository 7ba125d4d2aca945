import os
import subprocess
import sys

import pytest

from gateway.wasm import native
from tests.support.guests import call, guest

WASM = guest(call("response.pass"))
RUN = """
import asyncio, sys
from gateway.model.action import ProcessorLimits
from gateway.wasm import Runner, load_component
from tests.support.guests import action_input, call, guest
wasm = guest(call("response.warn", "ran"))
print(*asyncio.run(Runner(ProcessorLimits()).run(load_component(wasm), action_input())).warnings)
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path))
    return tmp_path / "native"


def test_code_is_compiled_once(cache):
    native.compiled(WASM)
    [file] = cache.glob("*.cwasm")
    first = file.stat().st_ino
    native.compiled(WASM)
    assert file.stat().st_ino == first


def test_a_damaged_entry_is_replaced(cache):
    native.compiled(WASM).close()
    [file] = cache.glob("*.cwasm")
    whole = file.read_bytes()
    file.unlink()
    file.write_bytes(whole[:500])
    assert native.compiled(WASM).get_export_index("evaluate")
    assert file.read_bytes() == whole


def test_a_cache_that_cannot_be_written_is_done_without(cache):
    cache.write_text("a file in the folder's place")
    assert native.compiled(WASM).get_export_index("evaluate")


def test_the_longest_unused_entry_is_dropped(cache, monkeypatch):
    native.compiled(WASM).close()
    [old] = cache.glob("*.cwasm")
    os.utime(old, (0, 0))
    monkeypatch.setattr(native, "MAX_CACHE_BYTES", old.stat().st_size * 1.5)
    native.compiled(guest(call("response.warn", "new")))
    [kept] = cache.glob("*.cwasm")
    assert kept != old


def test_processes_that_start_together_share_one_entry(cache, pytestconfig):
    command = [sys.executable, "-c", RUN]
    children = [
        subprocess.Popen(command, stdout=subprocess.PIPE, cwd=pytestconfig.rootpath) for _ in range(3)
    ]
    assert [child.communicate()[0].strip() for child in children] == [b"ran"] * 3
    assert len(list(cache.glob("*.cwasm"))) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_actions_run_where_address_space_is_limited(pytestconfig):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_AS, (16 << 30, 16 << 30))"
    output = subprocess.check_output([sys.executable, "-c", limit + RUN], cwd=pytestconfig.rootpath)
    assert output.strip() == b"ran"
