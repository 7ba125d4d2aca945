"""An action reads the time of the request, and draws the same numbers, whether previewed or built."""

import tarfile
import time

import pytest
from msgspec import structs

import workbench as wb
from gateway.model.world import FixedWorld
from gateway.pipeline import Ports, evaluate
from gateway.wasm import Runner, inspect_component
from tests.support.authoring import LIMITS, built, run, tour, write
from tests.support.guests import action_input
from tests.support.public_runner import PublicRunner
from tests.support.released import RELEASE
from workbench import bridge
from workbench.build import ActionSource, BuildError, entry_name, preview_component
from workbench.build.javascript.bundler import bundle_action
from workbench.compiled import compile_project
from workbench.replies.scripted import ScriptedOutbound

TIME = 1_900_000_000_123
JAVASCRIPT = ["js", "js preview", "js starlingmonkey", "js starlingmonkey preview"]
PYTHON = ["python", "python preview"]
BLOCK = 'import { block } from "wanaku:evaluator/response";'

EXPIRY = {
    "js": BLOCK
    + """
export function evaluate(ctx) {
  if (ctx.toolName === "use" && Date.now() > Number(ctx.arguments[0][1])) block("expired");
}""",
    "ts": BLOCK
    + """
export function evaluate(ctx: any): void {
  if (ctx.toolName === "use" && new Date() > new Date(Number(ctx.arguments[0][1]))) block("expired");
}""",
    "python": """
from datetime import UTC, datetime, timedelta
from wanaku import response

def evaluate(ctx):
    expiry = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=int(ctx.arguments[0][1]))
    if ctx.tool_name == "use" and datetime.now(UTC) > expiry:
        response.block("expired")
""",
    "rust": """
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

fn evaluate(ctx: wanaku::EvaluationContext) {
    let earlier = Instant::now() - Duration::from_secs(5);
    assert_eq!(earlier.elapsed().as_secs(), 5);
    let expiry = UNIX_EPOCH + Duration::from_millis(ctx.arguments[0].1.parse().unwrap());
    if ctx.tool_name.as_deref() == Some("use") && SystemTime::now() > expiry {
        assert!(expiry.elapsed().is_ok());
        wanaku::response::block("expired")
    }
}
""",
}


def gated(folder):
    project = wb.Project.create(folder, "argument-guard")
    [gate] = project.evaluators.values()
    return project, gate


@pytest.mark.parametrize("language", EXPIRY)
def test_a_ticket_expires_after_the_build(tmp_path, language):
    project, gate = gated(tmp_path)
    gate.action = project.actions.put("expiry", **{language: EXPIRY[language]})
    project.build()

    def decided(tool, at):
        request = structs.replace(wb.call(tool, {"expires": TIME}).request, time=at)
        ports = Ports(ScriptedOutbound(()), Runner(LIMITS))
        evaluation = bridge.wait(evaluate(request, snapshot, FixedWorld(), ports))
        return evaluation.decision.outcome, evaluation.trace.action.read_clock

    snapshot = bridge.wait(compile_project(project)).snapshot
    assert [decided("use", TIME), decided("use", TIME + 1)] == [("pass", True), ("block", True)]
    assert decided("look", TIME + 1) == ("pass", False)

    now = time.time_ns() // 1_000_000
    for road in (project.run, project.preview):
        assert road(wb.call("use", {"expires": now - 1})).outcome == "block"
        assert road(wb.call("use", {"expires": now + 3_600_000})).outcome == "pass"


@pytest.mark.parametrize("route", ["js", "js starlingmonkey", "rust"])
async def test_wasmtimes_own_wasi_serves_the_clock_as_it_does_in_wanaku(tmp_path, route):
    language, _, engine = route.partition(" ")
    write(tmp_path, {entry_name(language): EXPIRY[language]})
    runner = PublicRunner((await built(ActionSource.find(tmp_path, engine or None))).wasm, wasi=True)
    now = time.time_ns() // 1_000_000
    for expires, calls in ((now - 1, [("response.block", ("expired",))]), (now + 3_600_000, [])):
        assert runner.run(action_input(tool_name="use", arguments={"expires": str(expires)}))[0] == calls


async def value(route, expression, at=TIME):
    code = f"block(String({expression}))"
    if route in PYTHON:
        code = f"import random; block(str({expression}))"
    ran = await run(tour(route), code, tool_name="eval", time=at)
    assert ran.failure is None, ran.detail
    return ran.refusal[1]


@pytest.mark.parametrize("route", JAVASCRIPT)
async def test_each_way_to_the_time_in_javascript(route):
    ways = ["Date.now()", "+new Date()", "performance.timeOrigin + performance.now()"]
    ways += ["+new (class extends Date {})()", "Date.parse(Date()) + 123", "new Date(0).constructor.now()"]
    ways += ["new File([], 'a').lastModified"] if "starlingmonkey" in route else []
    assert {await value(route, way) for way in ways} == {str(TIME)}


@pytest.mark.parametrize("route", PYTHON)
async def test_each_way_to_the_time_in_python(route):
    for way, expected in {
        "time.time(), time.time_ns()": (TIME / 1000, TIME * 10**6),
        "time.clock_gettime(time.CLOCK_REALTIME), time.monotonic()": (TIME / 1000, 0.0),
        "datetime.datetime.now().isoformat()": "2030-03-17T17:46:40.123000",
        "datetime.datetime.today().astimezone().isoformat()": "2030-03-17T17:46:40.123000+00:00",
        "datetime.date.today().isoformat()": "2030-03-17",
        "time.strftime('%Y'), time.localtime().tm_hour": ("2030", 17),
        "time.asctime()": "Sun Mar 17 17:46:40 2030",
    }.items():
        assert await value(route, f"({way})") == str(expected)


@pytest.mark.parametrize(
    ("routes", "draw"),
    [
        (JAVASCRIPT, "Math.random()"),
        (JAVASCRIPT[2:], "crypto.randomUUID() + crypto.getRandomValues(new Uint32Array(2))"),
        (PYTHON, "(random.random(), random.choice(range(999)), random.Random().random())"),
    ],
)
async def test_random_numbers_follow_the_time_and_not_the_build(routes, draw):
    assert len({await value(route, draw) for route in routes}) == 1
    assert len({await value(routes[0], draw, TIME + later) for later in range(20)}) == 20


@pytest.mark.parametrize(("route", "draw"), [("js", "Math.random()"), ("python", "random.random()")])
async def test_a_spot_check_takes_its_share_of_equal_requests(route, draw):
    draws = [float(await value(route, draw, TIME + later)) for later in range(400)]
    assert 20 <= sum(each < 0.1 for each in draws) <= 60


@pytest.mark.parametrize("route", PYTHON)
async def test_a_chosen_seed_is_kept(route):
    draws = "(random.seed(5) or random.random(), random.Random(5).random())"
    assert await value(route, draws) == "(0.6229016948897019, 0.6229016948897019)"


async def test_a_python_set_has_one_order():
    assert len({await value(route, "list(set('abcdefghijklmnop'))") for route in PYTHON}) == 1


async def test_a_preview_runs_on_the_engine_of_the_build():
    assert await value("js starlingmonkey preview", "Date()") == await value("js starlingmonkey", "Date()")
    assert await value("js starlingmonkey preview", "Date()") != await value("js", "Date()")


EARLY_JS = (
    "let now = 0;\ntry {\n  now = Date.now();\n} catch {}\nexport const evaluate = () => console.log(now);"
)
EARLY_PYTHON = "import time\ntry:\n    now = time.time()\nexcept Exception:\n    pass\ndef evaluate(ctx): ..."


@pytest.mark.parametrize(
    ("name", "text", "engine"),
    [
        ("action.js", EARLY_JS, "quickjs"),
        ("action.js", EARLY_JS, "starlingmonkey"),
        ("action.py", EARLY_PYTHON, None),
    ],
    ids=["quickjs", "starlingmonkey", "python"],
)
async def test_the_top_level_cannot_read_the_clock_even_if_it_catches_the_error(tmp_path, name, text, engine):
    source = ActionSource.find(write(tmp_path, {name: text}).path, engine)
    with pytest.raises(BuildError) as caught:
        await built(source)
    [problem] = caught.value.problems
    assert (problem.file, problem.line) == (name, 3)
    assert "Read the clock inside evaluate()" in problem.message
    assert (await run(await preview_component(source))).detail == f"{problem.message} at {name}:3"


async def test_a_package_that_reads_the_clock_as_it_loads_can_be_loaded_in_the_run(tmp_path):
    files = {
        "node_modules/stamp/index.js": "exports.at = Date.now();",
        "action.js": BLOCK + "export function evaluate() { block(String(require('stamp').at)); }",
    }
    assert (await run(await built(write(tmp_path, files)), time=TIME)).refusal == ("block", str(TIME))


async def test_python_may_log_and_draw_at_its_top_level(tmp_path):
    text = "import logging, random\nlogging.warning('up')\nrandom.random()\ndef evaluate(ctx): ..."
    ran = await run(await preview_component(write(tmp_path, {"action.py": text})))
    assert (ran.detail, ran.logs, ran.read_clock) == ("", [("warn", "WARNING:root:up")], False)


@pytest.mark.parametrize(
    ("code", "needs_clock"),
    [
        ("new Date(ctx.llmResult) < Date.parse('2020') + Date.UTC(1)", False),
        ("ctx instanceof Date, Math.max(1, ctx.llmResult), 'Date.now()'", False),
        ("new (class { constructor() { this.a = ctx; } })()", False),
        ("new Date(...ctx.arguments)", True),
        ("Date(ctx)", True),
        ("[Date].map((each) => each.now())", True),
        ("Math[ctx.llmResult]()", True),
        ("globalThis[ctx.llmResult]", True),
        ("new Date(0).constructor.now()", True),
    ],
)
async def test_the_build_sees_whether_javascript_needs_the_clock(tmp_path, code, needs_clock):
    source = write(tmp_path, {"action.js": f"export function evaluate(ctx) {{ console.log({code}); }}"})
    assert (await bundle_action(source, print)).may_read_clock == needs_clock


async def test_a_way_to_the_clock_that_the_build_cannot_see_fails_in_preview_too(tmp_path):
    text = "export function evaluate(ctx) { console.log(new Date(0)[ctx.llmResult].now()); }"
    source = write(tmp_path, {"action.js": text})
    component = await built(source)
    assert all(name.startswith("wanaku:") for name in inspect_component(component.wasm).imports)
    for each in (component, await preview_component(source)):
        assert "Write Date.now()" in (await run(each, "constructor")).detail


def test_of_the_releases_components_only_those_that_read_the_clock_are_built_again(tmp_path):
    project, gate = gated(tmp_path)
    with tarfile.open(RELEASE / "built-actions.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    stale = {name: project.actions[name].stale for name in ("fixed", "expiry", "panics")}
    assert stale == {"fixed": False, "expiry": True, "panics": True}

    gate.action = "panics"
    assert abs(int(project.run(wb.call("use")).message.split()[-1]) - time.time()) < 600
    gate.action = "expiry"
    expires = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 1))
    assert project.run(wb.call("use", {"expires": expires})).outcome == "block"
