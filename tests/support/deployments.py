"""`workbench serve` as a real process, in a folder of its own."""

import asyncio
import json
import os
import re
import sys
from contextlib import AsyncExitStack
from subprocess import PIPE, STDOUT

import httpx
import psutil
import pytest
import tomlkit

from tests.support.guests import guest
from tests.support.mcp_scripted import ScriptedUpstream, tool
from tests.support.services import OPEN, Caller, ScriptedModel, evaluator, llm

COVERED = set()


def covers(*names):
    """Names the settings and variables that a test tries. tests/test_settings.py reads these marks."""
    COVERED.update(names)
    return lambda test: test


class Deployment:
    """A folder with its two files, and the `workbench` command run there."""

    def __init__(self, folder, stack, upstream):
        self.folder, self.stack, self.upstream = folder, stack, upstream
        self.config = {"governance": OPEN, "forwards": [{"name": "ops", "address": upstream.url}]}
        self.settings = {}

    def judge_with(self, *steps, engine=None):
        (self.folder / "gate.wasm").write_bytes(guest(*steps))
        self.config["evaluators"] = [evaluator("gate.wasm", engine=engine)]

    async def model(self):
        """A model server that judges each call."""
        model = ScriptedModel()
        await model.start(self.stack)
        self.config["llm_connections"] = [model.connection]
        self.judge_with(engine=llm())
        return model

    def log(self):
        return (self.folder / "log.txt").read_text()

    def process(self):
        [process] = [each for each in psutil.Process().children() if each.cwd() == str(self.folder)]
        return process

    async def command(self, *arguments, **variables):
        """The exit status and the output."""
        process = await self._start(arguments, variables, STDOUT)
        output, _ = await process.communicate()
        return process.returncode, output.decode()

    async def serve(self, *flags, **change):
        """Names in capitals are variables, and the others are keys of workbench.toml.

        The management client has the tests' own token, whichever the gateway is given.
        """
        variables = {name: change.pop(name) for name in list(change) if name.isupper()}
        limits = self.settings.get("limits", {}) | change.get("limits", {})
        (self.folder / "workbench.toml").write_text(
            tomlkit.dumps(self.settings | change | {"limits": limits})
        )
        (self.folder / "wanaku.yaml").write_text(json.dumps(self.config))
        arguments = ("serve", "--mcp", "0", "--inference", "0", "--grace-seconds", "0", *flags)
        with (self.folder / "log.txt").open("w") as log:
            process = await self._start(arguments, {"WANAKU_MGMT_LISTEN": "0"} | variables, log)
        banner = b"".join([await process.stdout.readline() for _ in range(4)]).decode()
        assert "Ready" in banner, self.log()
        management, mcp, inference = [
            await self.stack.enter_async_context(
                httpx.AsyncClient(base_url=url, timeout=20, trust_env=False, verify=False)
            )
            for url in re.findall(r"https?://[\d.:]+", banner)
        ]
        management.headers["authorization"] = f"Bearer {os.environ['WORKBENCH_TOKEN']}".strip()
        gateway = Caller(management, mcp)
        gateway.inference = inference
        return gateway

    async def _start(self, arguments, variables, stderr):
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "workbench", *arguments),
            cwd=self.folder,
            env=os.environ | variables,
            stdout=PIPE,
            stderr=stderr,
        )

        async def stop():
            if process.returncode is None:
                process.terminate()
            await process.communicate()

        self.stack.push_async_callback(stop)
        return process


@pytest.fixture
async def here(tmp_path):
    async with AsyncExitStack() as stack:
        upstream = await ScriptedUpstream(tool("read")).start()
        stack.push_async_callback(upstream.stop)
        yield Deployment(tmp_path, stack, upstream)
