"""From 3.14, Python stops deep C calls only on a thread's own stack. Host functions run on the guest's."""

import subprocess
import sys
from pathlib import Path

DEEP_REPLY = """
import asyncio
from gateway.engines.schema import json_error
from gateway.wasm import load_component
from tests.support.authoring import run
from tests.support.guests import LLM_RESULT, VERIFIED, call, guest
wasm = guest(call("validation.verify-llm-result", LLM_RESULT), call("response.warn", VERIFIED))
print(asyncio.run(run(load_component(wasm), "[" * 500_000, verify=json_error)).warnings)
"""


def test_a_deeply_nested_reply_is_refused_and_the_process_lives():
    root = Path(__file__).parents[1]
    ran = subprocess.run([sys.executable, "-c", DEEP_REPLY], cwd=root, capture_output=True, text=True)
    assert ran.returncode == 0 and "nested deeper" in ran.stdout, (ran.returncode, ran.stderr)
