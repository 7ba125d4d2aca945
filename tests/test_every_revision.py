"""One revision is the whole gate: a seeded walk of edits, deploys, rollbacks, restarts and kills.

The test keeps its own account of what each revision holds, and writes that out as a project to run offline.
"""

import json
import random
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest

import workbench as wb
from tests.support.guests import call, guest
from tests.support.launches import model_server, rpc
from tests.support.mcp_scripted import ScriptedUpstream, tool
from tests.support.served import Served
from tests.support.services import SAFETY, state_url, valkey  # noqa: F401 - fixtures
from workbench import bridge
from workbench.client import ApiError

CHOICES = {
    "prompt": ["alpha", "beta"],
    "model": ["gamma", "delta"],
    "action": ["review", "blocker"],
    "mode": ["enforce", "audit"],
    "no_match": ["allow", "deny"],
    "denied": ["epsilon", "zeta", None],
    "argument_bytes": [100, 1000],
}
TOOLS = ["alpha", "beta", "gamma", "delta", "epsilon", "zeta"]
PROBES = [*map(wb.call, TOOLS), wb.call("zeta", {"text": "x" * 500})]


def judge(body):
    """Red for the tool that the prompt or the model's name spells, so that each shows in a decision."""
    prompt, message = (each["content"] for each in body["messages"])
    is_red = any(f"Tool: {word}\n" in message for word in (prompt, body["model"]))
    return json.dumps({"level": "red" if is_red else "green", "reason": "r"})


def policy(gate):
    deny = {
        "id": "no",
        "effect": "deny",
        "selectors": {"target_name": {"matcher": "exact", "value": gate["denied"]}},
    }
    return {"rules": [{"id": "all", "effect": "allow", "selectors": {"operation": "tools/call"}}, deny]}


def write(folder, gate, model_url, upstream):
    folder.mkdir(exist_ok=True)
    wasm = (
        Path(SAFETY).read_bytes() if gate["action"] == "review" else guest(call("response.block", "always"))
    )
    (folder / "action.wasm").write_bytes(wasm)
    engine = {"type": "llm", "operation": "classify", "connection": "judge", "prompt": gate["prompt"]}
    config = {
        "llm_connections": [{"name": "judge", "model": gate["model"], "url": f"{model_url}/v1"}],
        "forwards": [{"name": "ops", "address": upstream.url}],
        "evaluators": [
            {
                "name": "gate",
                "trigger": {"method": "tools/call"},
                "engine": engine,
                "processor": {"path": "action.wasm"},
            }
        ],
        "governance": {"default": {"mode": gate["mode"], "no_match": gate["no_match"]}},
        **({"action_policy": policy(gate)} if gate["denied"] else {}),
    }
    (folder / "wanaku.yaml").write_text(json.dumps(config))
    (folder / "workbench.toml").write_text(f"[limits]\nargument_bytes = {gate['argument_bytes']}\n")
    return wb.Project(folder)


class Walk:
    def __init__(self, chance, folder, state, model_url, upstream):
        self.chance, self.folder, self.state, self.servers = chance, folder, state, (model_url, upstream)
        self.files = {key: choices[0] for key, choices in CHOICES.items()}
        self.loaded = self.running = self.files
        self.has_hot_rules = False
        self.revisions = {}
        self.project = write(folder / "project", self.files, *self.servers)
        self.gateway = Served(self.project.root, "--state", state)

    def edit(self):
        key = self.chance.choice(list(CHOICES))
        self.files = self.files | {
            key: self.chance.choice([each for each in CHOICES[key] if each != self.files[key]])
        }
        write(self.project.root, self.files, *self.servers)

    def deploy(self):
        assert self.gateway.api.reload(force=True)["problems"] == []
        self._deployed()

    def _deployed(self):
        self.loaded = self.running = self.files
        self.has_hot_rules = False

    def _files_were_read(self):
        if self.files != self.loaded:
            self.has_hot_rules &= self.files["denied"] == self.loaded["denied"]
            self.running = self.files | ({"denied": self.running["denied"]} if self.has_hot_rules else {})
            self.loaded = self.files

    def reload(self):
        assert self.gateway.api.reload()["problems"] == []
        self._files_were_read()

    def update_rules(self):
        self.running = self.running | {"denied": self.chance.choice(["alpha", "beta"])}
        self.gateway.api.update_policy(policy(self.running))
        self.has_hot_rules = True

    def roll_back(self):
        revision = self.chance.choice(list(self.revisions))
        self.gateway.api.rollback(revision)
        self.running, self.has_hot_rules = self.revisions[revision]

    def restart(self, kill=False):
        self.gateway.stop(kill=kill)
        self.gateway = Served(self.project.root, "--state", self.state)
        self._files_were_read()

    def kill(self):
        self.restart(kill=True)

    def kill_during_a_deploy(self):
        """The deploy then holds whole or not at all."""

        def deploy(api):
            with suppress(ApiError, RuntimeError):
                api.reload(force=True)

        (deploying := threading.Thread(target=deploy, args=(self.gateway.api,))).start()
        time.sleep(self.chance.random() * 0.02)
        self.kill()
        deploying.join()
        if not self.gateway.api.request("GET", "management/drift"):
            self._deployed()

    def check(self):
        api = self.gateway.api
        active = api.revision()["revision"]
        assert self.revisions.get(active["id"], [self.running])[0] == self.running
        self.revisions[active["id"]] = self.running, self.has_hot_rules
        offline = write(self.folder / "offline", self.running, *self.servers).test(PROBES, engines="live")
        live = [rpc(self.gateway.mcp_url(), probe).json().get("error", {}).get("message") for probe in PROBES]
        assert live == [each.result.message for each in offline]
        assert active["checksum"] == next(item.sha256 for item in offline.tested if item.kind == "gate")
        assert (api.request("GET", "management/drift") == []) == (self.running == self.files)


@pytest.mark.parametrize("seed", range(2))
def test_the_gateway_decides_as_its_revision_does_offline(seed, tmp_path, state_url):  # noqa: F811
    chance = random.Random(f"{seed} {'://' in state_url}")
    upstream = bridge.wait(ScriptedUpstream(*map(tool, TOOLS)).start())
    weights = {
        "edit": 8,
        "deploy": 2,
        "reload": 2,
        "roll_back": 4,
        "update_rules": 2,
        "restart": 1,
        "kill": 1,
    }
    steps = [
        step for step, weight in (weights | {"kill_during_a_deploy": 1}).items() for _ in range(weight * 3)
    ]
    with model_server(judge) as url:
        walk = Walk(chance, tmp_path, state_url, url, upstream)
        try:
            walk.check()
            for step in chance.sample(steps, len(steps)):
                print(step, walk.files, walk.running)
                getattr(walk, step)()
                walk.check()
        finally:
            walk.gateway.stop()
            bridge.wait(upstream.stop())
