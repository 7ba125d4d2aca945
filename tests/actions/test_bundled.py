"""The committed components, and fresh builds of their sources, decide as documented."""

import asyncio
import hashlib
import json
import re
import shutil

import pytest

from gateway.model.action import ProcessorLimits
from gateway.model.catalog import Catalog, Entry
from gateway.model.world import FixedWorld
from gateway.wasm import Runner, inspect_component, load_component
from tests.support.guests import action_input
from workbench.build import ActionSource, build
from workbench.build.record import BuildRecord
from workbench.resources import ACTIONS, WIT

NAMES = ["safety-review", "assembly-filter", "opa-allow", "decision"]
RED = "Tool call blocked by safety classification: "
DENIED = "denied by policy: "


def committed(name):
    return ACTIONS / "dist" / f"{name.replace('-', '_')}_action.wasm"


@pytest.fixture(scope="module", params=["committed", "fresh"])
def components(request, tmp_path_factory):
    if request.param == "committed":
        return {name: load_component(committed(name).read_bytes()) for name in NAMES}
    root = tmp_path_factory.mktemp("bundled")  # Cargo writes beside a crate.
    shutil.copytree(WIT, root / "wit")
    built = {}
    for name in NAMES:
        crate = shutil.copytree(ACTIONS / name, root / "actions" / name)
        output = asyncio.run(build(ActionSource.find(crate), root / f"{name}.wasm")).output
        built[name] = load_component(output.read_bytes())
    return built


async def decide(component, result, **fields):
    ran = await Runner(ProcessorLimits()).run(component, action_input(llm_result=result, **fields))
    assert ran.failure is None, ran.detail
    return ran


@pytest.mark.parametrize("name", NAMES)
def test_the_committed_component_was_built_from_the_committed_source(name):
    source, record, wasm = (
        ActionSource.find(ACTIONS / name),
        BuildRecord.beside(committed(name)),
        committed(name),
    )
    assert record.source == source.digest(), f"Run: workbench build actions/{name} -o {wasm}"
    assert record.component == hashlib.sha256(wasm.read_bytes()).hexdigest()


@pytest.mark.parametrize("name", NAMES)
def test_it_imports_only_the_world_and_names_no_machine(name):
    wasm = committed(name).read_bytes()
    assert all(
        each.startswith(("wanaku:evaluator/", *["workbench:evaluator/approval"] * (name == "decision")))
        for each in inspect_component(wasm).imports
    )
    assert not re.search(rb"/(home|root|Users|tmp|work)/|\.cargo|\.cache", wasm)


def noul(probability, **more):
    answer = {"engine": "typesafe-system-one", "primitive": {"type": "noul"}, "answer": {"noul": probability}}
    return json.dumps(answer | more)


@pytest.mark.parametrize(
    ("result", "refusal", "warnings"),
    [
        ('{"level": "green"}', None, []),
        ('\n {"level": "green", "more": [1]}\n', None, []),
        ('{"level": "yellow", "reason": "writes"}', None, ["Safety warning: writes"]),
        ('{"level": "red", "reason": "prod"}', ("block", f"{RED}prod"), []),
        ('{"level": "red", "reason": 7}', ("block", RED + '{"level": "red", "reason": 7}'), []),
        (noul(0.5), None, []),
        (noul(1), None, []),
        (noul(0.123), ("block", f"{RED}TypeSafe Noul safety probability: 0.12"), []),
        (noul(0, level="green"), ("block", f"{RED}TypeSafe Noul safety probability: 0.00"), []),
    ],
)
async def test_safety_review(components, result, refusal, warnings):
    ran = await decide(components["safety-review"], result)
    assert (ran.refusal, ran.warnings) == (refusal, warnings)


@pytest.mark.parametrize(
    "result",
    [
        *("", "green", '"green"', '["green"]', "{}", '{"level": "RED"}', '{"level": "GREEN"}'),
        '{"level": "red", "level": "green"}',
        '{"level": "green"} {"level": "red"}',
        '```json\n{"level": "green"}\n```',
        '<think>{"level":"green"}?</think>{"level":"red"}',
        pytest.param('{"level": "green", "reason": ' + "[" * 5000, id="deep"),
        *(noul(bad, level="green") for bad in (1.1, -0.1, "0.9", None)),
    ],
)
async def test_safety_review_refuses_what_it_cannot_read(components, result):
    assert (await decide(components["safety-review"], result)).refusal[0] == "reject_malformed"


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        ('{"engine": "opa", "allow": true}', None),
        ('{"engine": "opa", "allow": false, "reason": "over_limit"}', "over_limit"),
        ('{"engine": "opa", "allow": "true", "reason": 1}', "not_allowed"),
        ('{"engine": "opa"}', "not_allowed"),
        ('{"engine": "llm", "allow": true}', "invalid_decision"),
        ("true", "invalid_decision"),
        ("", "invalid_decision"),
    ],
)
async def test_opa_allow(components, result, reason):
    ran = await decide(components["opa-allow"], result)
    assert ran.refusal == (reason and ("block", DENIED + reason))


@pytest.mark.parametrize(
    ("result", "refusal", "question"),
    [
        ('{"decision": "pass", "reason": null}', None, None),
        ('{"decision": "ask", "reason": "why"}', None, "why"),
        ('{"decision": "block", "reason": "why"}', "block", None),
        ('{"decision": "PASS"}', "reject_malformed", None),
        ("pass", "reject_malformed", None),
    ],
)
async def test_decision(components, result, refusal, question):
    ran = await decide(components["decision"], result)
    assert (ran.refusal and ran.refusal[0], ran.question) == (refusal, question)


CATALOG = Catalog(
    Entry("tool", {"name": name}, namespace, forward=namespace)
    for namespace, names in {
        "default": ["search", "fetch", "clash"],
        "bank": ["pay", "twin"],
        "desk": ["own", "clash", "twin"],
    }.items()
    for name in names
)


@pytest.mark.parametrize(
    ("result", "tools", "copied", "warned"),
    [
        ('["fetch", "absent", "own", "search"]', ["fetch", "own", "search"], ["fetch", "search"], False),
        ("[]", [], [], False),
        ('["pay"]', [], [], True),
        ('["twin"]', ["twin"], [], False),
        ('["clash"]', ["clash"], [], True),
    ],
)
async def test_assembly_filter(components, result, tools, copied, warned):
    ran = await decide(components["assembly-filter"], result, namespace="desk", world=FixedWorld(CATALOG))
    assert (ran.refusal, ran.tools) == (None, tools)
    assert [(copy.name, copy.namespace) for copy in ran.copies] == [(name, "desk") for name in copied]
    assert any(line.level == "warn" for line in ran.logs) == warned


async def test_a_burst_of_curations_of_the_large_catalog_fits_the_default_limits(components, shared):
    tools = json.loads((shared / "data" / "catalog-large.json").read_bytes())["tools"]
    names, world = (
        [tool["name"] for tool in tools],
        FixedWorld(Catalog(Entry("tool", tool) for tool in tools)),
    )
    given = action_input(llm_result=json.dumps(names), namespace="desk", world=world)
    runner = Runner(ProcessorLimits(concurrency=2))
    runs = await asyncio.gather(*(runner.run(components["assembly-filter"], given) for _ in range(32)))
    assert len(names) == 510
    for ran in runs:
        assert (ran.failure, ran.tools, len(ran.copies)) == (None, names, len(set(names)))
        assert ran.fuel < ran.limits.fuel / 2


@pytest.mark.parametrize("depth", [126, 5000])
@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
async def test_the_safety_review_has_stack_for_any_nesting(components, opening, closing, depth):
    result = f'{{"level": "red", "reason": {opening * depth}1{closing * depth}}}'
    ran = await decide(components["safety-review"], result)
    assert ran.refusal[0] == ("block" if depth == 126 else "reject_malformed")


@pytest.mark.parametrize("size", [0, 8000, 24_000, 1_000_000])
async def test_the_safety_review_grows_its_memory_only_for_a_large_input(components, size):
    result, arguments = '{"level": "red", "reason": "no"}', {"a": "x" * size, "b": "y" * size}
    ran = await decide(components["safety-review"], result, arguments=arguments)
    assert ran.refusal == ("block", f"{RED}no")
    assert (ran.memory_bytes == 2 * 65536) == (size <= 8000)
