"""The JavaScript in Wanaku's documentation, exactly as written there."""

import json
import re
import subprocess

import pytest

from gateway.model.catalog import Catalog, Entry
from gateway.model.world import FixedWorld
from gateway.wasm import load_component
from tests.support.authoring import LIMITS, built, run, write
from workbench.build import BuildError, javascript, preview_component
from workbench.build.compiler import WIT_FILE
from workbench.resources import ACTIONS


def sample(shared, page, start):
    """From the import line that starts so, to the end of the function after it."""
    text = (shared / "spec" / page).read_text(encoding="utf-8")
    return re.search(rf"^import {{ {start} }}.*?^}}$", text, re.DOTALL | re.MULTILINE)[0]


@pytest.fixture
def gate(shared):
    return sample(shared, "javascript-actions.txt", "block, rejectMalformed, pass")


@pytest.fixture(params=[built, preview_component])
def make(request, tmp_path):
    return lambda text: request.param(write(tmp_path, {"action.js": text}))


def accept(_):
    return None


async def test_the_safety_gate(gate, make):
    component = await make(gate)
    assert (await run(component, '{"level": "green"}', verify=accept)).last_response == "pass"
    for text in ('{"level": "red"}', "prose"):
        kind, reason = (await run(component, text, verify=accept)).refusal
        assert kind == "block" and reason.endswith(text)
    invalid = await run(component, '{"level": "green"}', verify=lambda _: "no reason")
    assert invalid.refusal[0] == "reject_malformed" and invalid.refusal[1].endswith(": no reason")
    assert [level for level, _ in invalid.logs] == ["warn"]


async def test_the_curator(shared, make):
    component = await make(sample(shared, "javascript-actions.txt", "copyToolToNamespace, getTool"))
    tools = json.loads((shared / "data/catalog-large.json").read_bytes())["tools"]
    catalog = Catalog([*(Entry("tool", tool) for tool in tools), Entry("tool", {"name": "theirs"}, "other")])
    names = [entry.name for entry in catalog.listed("tool", "default")][:100]
    listing = {
        "method": "tools/list",
        "tool_name": None,
        "namespace": "curated",
        "world": FixedWorld(catalog),
    }

    ran = await run(component, json.dumps([*names, "theirs", "invented"]), **listing)
    assert ran.tools == names == [copy.name for copy in ran.copies]
    assert ran.fuel < LIMITS.fuel
    for text in ("prose", "[]"):
        ran = await run(component, text, **listing)
        assert (ran.failure, ran.tools, ran.refusal, len(ran.logs)) == (None, None, None, 1)


async def test_the_bundled_curator_takes_the_whole_large_catalog(shared):
    tools = json.loads((shared / "data/catalog-large.json").read_bytes())["tools"]
    names, world = (
        [tool["name"] for tool in tools],
        FixedWorld(Catalog(Entry("tool", tool) for tool in tools)),
    )
    component = load_component((ACTIONS / "dist/assembly_filter_action.wasm").read_bytes())
    ran = await run(component, json.dumps(names), method="tools/list", namespace="curated", world=world)
    assert (ran.failure, ran.tools, len(names)) == (None, names, 510)


async def test_the_metadata_action(shared, make):
    component = await make(sample(shared, "evaluators.txt", "setMetadata"))
    ran = await run(component, '{"risk_level": "high"}')
    assert ran.metadata == {"wanaku.risk_level": "high", "wanaku.evaluator": "safety-gate"}
    assert re.fullmatch(r"Uncaught SyntaxError: .* at action\.js:4", (await run(component, "prose")).detail)


async def test_the_import_list_of_step_one_gets_its_clash_explained(shared, make):
    text = (shared / "spec/javascript-actions.txt").read_text(encoding="utf-8")
    imports = re.search(r"(^import .*\n){5}", text, re.MULTILINE)[0]
    with pytest.raises(BuildError, match=r"'warn' is imported twice: response\.warn .* log\.warn"):
        await make(f"{imports}export function evaluate() {{}}")


async def test_a_component_made_by_wanakus_own_command_runs(gate, tmp_path):
    (tmp_path / "gate.js").write_text(gate)
    flags = ["--wit", WIT_FILE, "--world-name", "evaluator-action", "--disable", "all", "-o", "gate.wasm"]
    subprocess.run(
        [*await javascript.jco(print), "componentize", "gate.js", *flags], cwd=tmp_path, check=True
    )
    component = load_component((tmp_path / "gate.wasm").read_bytes())
    assert (await run(component, '{"level": "red"}', verify=accept)).refusal[0] == "block"
    assert (await run(component, '{"level": "green"}', verify=accept)).refusal is None
