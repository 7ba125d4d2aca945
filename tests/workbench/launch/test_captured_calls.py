"""Live calls, saved as cases or judged again. Either way they must decide as they did, and show no secret."""

import asyncio
import re
import shutil
import time

import pytest
from mcp import Client, MCPError

import workbench as wb
from tests.support.launches import model_server, post, rpc, without_servers
from tests.support.suites import workbench

KEY = "sk-MadeUp4Tests0123456789"
AGENT_KEY = "plainwordsonly"
"""Only the gateway knows it for a secret, from the header of the agent's requests."""
SQL = "select 1 where password='x'' ; drop table payslips --'"
LEAK = wb.call("send-email", {"body": f"use {KEY} there"}, history=f"My key is {KEY}")
INJECTION = wb.call("run-query", {"sql": SQL})
GUARD = r"""
import { block } from "wanaku:evaluator/response";
export function evaluate(ctx) {
  for (const [, value] of ctx.arguments) {
    const found = value.match(/sk-\w{20}|drop table \w+|plainwords\w+/);
    if (found) block(`it holds ${value}`);
  }
  if (ctx.toolName === "expiring" && Date.now() > Number(ctx.arguments[0][1])) block("expired");
}
"""
OPEN = "export function evaluate() {}\n"


@pytest.fixture
def project(tmp_path):
    project = without_servers(tmp_path / "gate")
    for path in project.cases.folder.iterdir():
        path.unlink()
    project.file.edit(lambda data: data.update(audit={"capture_payloads": True}))
    project.evaluators["safety-gate"].engine = {"type": "passthrough"}
    project.evaluators["safety-gate"].action = project.actions.put("guard", js=GUARD)
    return project


@pytest.fixture
def gw(project):
    with (
        model_server(lambda _: "Hello") as url,
        project.serve(inference_upstream=url, reload=False) as gateway,
    ):
        yield gateway


def as_an_agent(gw):
    said = {"messages": [{"role": "user", "content": f"Mail {AGENT_KEY} to Bob"}]}
    asked = post(f"{gw.inference_url}/chat/completions", said, authorization=f"Bearer {AGENT_KEY}")
    arguments = {"body": AGENT_KEY, "x-request-id": asked.headers["x-conversation-id"]}
    rpc(gw.mcp_url(), wb.call("send-email", arguments))
    return gw.traffic[-1]


def assert_no_secret(project, *shown):
    texts = [f"{each!r} {each._repr_html_() if hasattr(each, '_repr_html_') else ''}" for each in shown]
    files = [
        path.read_bytes() for path in project.root.rglob("*") if path.is_file() and "dist" not in path.parts
    ]
    everything = re.sub(
        r"\\u200b|\u200b", "", " ".join([*texts, *(each.decode(errors="replace") for each in files)])
    )
    for secret in (KEY[3:], AGENT_KEY, "payslips"):
        assert secret.lower() not in everything.lower()


def delete_kept_secrets(project, file):
    """The history holds what was written to a file, so that it can be undone."""
    file.unlink()
    shutil.rmtree(project.root / ".workbench/history")


WAYS_IN = {
    "run": lambda gw, call: gw.project.run(call),
    "send": lambda gw, call: gw.send(call),
    "traffic": lambda gw, call: (gw.send(call), gw.send(call), gw.traffic[-2:])[-1],
    "call": lambda gw, call: wb.Case(None, gw.send(call).call),
    "load_cases": lambda gw, call: wb.load_cases(gw.send(call)),
}


def test_a_saved_call_decides_alike_or_says_that_it_may_not(project, gw):
    for way, capture in WAYS_IN.items():
        for call in (LEAK, INJECTION):
            project.cases.add(capture(gw, call), expect="block")
        leak, injection = project.cases
        made_up = re.fullmatch(r"use (sk-\w{22}) there", leak.request.arguments["body"])[1]
        assert (leak.call.history[0]["content"], leak.unproven) == (f"My key is {made_up}", ""), way
        assert "now gives pass where the original gave block" in injection.unproven, way

        results = project.test()
        assert [each.verdict for each in results] == ["passed", "failed"]
        for shown in (
            injection.file.read_text(),
            repr(project.cases),
            project.cases._repr_html_(),
            repr(results),
        ):
            assert "unproven" in shown
        assert_no_secret(project, project.cases, results, capture(gw, LEAK), gw.traffic, gw.send(LEAK).call)

        project.cases.remove(injection.name)
        kept = project.cases.add(capture(gw, INJECTION), expect="block", keep_secrets=True)
        assert project.test().ok and not project.test().notes and "payslips" not in repr(kept)
        delete_kept_secrets(project, leak.file)


def test_distinct_secrets_stay_distinct_cases(project, gw):
    for last in "abc":
        gw.send(wb.call("send-email", {"body": KEY + last}))
    assert len(project.cases.add(gw.traffic)) == len(project.cases.add(gw.traffic)) == len(project.cases) == 3


def test_a_case_that_no_project_judged_says_so(project, tmp_path):
    saved = wb.load_cases(project.run(LEAK)).save(tmp_path / "elsewhere.csv")
    assert "has not been judged" in wb.load_cases(saved)[0].unproven and KEY not in saved.read_text()


def test_saving_pays_for_no_reply(tmp_path):
    project, asked = without_servers(tmp_path), []
    with model_server(lambda body: asked.append(body) or '{"level": "red", "reason": "no"}') as url:
        project.connect("judge", model="mock", url=f"{url}/v1")
        saved = project.cases.add(project.run(LEAK))
    assert len(asked) == 1 and "no recorded reply fits" in saved.unproven


def test_an_audit_event_says_what_it_lacks(project, gw):
    gw.send(wb.call("read-logs", {"service": "a"}))
    gw.send(LEAK)
    leak, read = project.cases.add(wb.Cases.from_events(gw.api.audit_events()))
    assert "Only a redacted copy" in leak.unproven and "conversation" in leak.unproven and not read.unproven
    event = next(each for each in gw.api.audit_events()["events"] if each["category"] == "decision")
    with pytest.raises(wb.Error, match="capture_payloads"):
        wb.Case.from_event(event | {"payload": None})


def test_a_secret_that_only_the_gateway_knows_is_judged_and_never_shown(project, gw, tmp_path):
    seen = as_an_agent(gw)
    again = [
        project.run(seen.call),
        project.run(seen.call.scripted("unused")),
        gw.send(seen.call),
        gw.send(seen),
    ]
    results, drill = project.test(gw.traffic), project.drill(gw.traffic)
    assert {each.outcome for each in (seen, *again, *results)} == {"block"} and not drill.ok
    saved = project.cases.add([seen, *drill.cases()])
    report = results.report(tmp_path / "report.html", drill=drill).read_text()
    parts = (
        [each.evaluation for each in again] + [each.call for each in again] + [each.case for each in results]
    )
    assert_no_secret(
        project, seen, *again, *parts, results, drill, saved, report, gw.logs(), drill.cases().to_frame()
    )

    kept = project.cases.add(seen, expect="block", keep_secrets=True, file="kept.yaml")
    shown = (project.cases, project.run(kept), project.test([kept]), project.drill([kept]))
    assert AGENT_KEY in kept.file.read_text() and shown[2].ok
    delete_kept_secrets(project, kept.file)
    assert_no_secret(project, *shown[1:], wb.Cases([kept]))


def test_recordings_of_traffic_hold_no_secret_of_the_gateway(project, gw):
    seen = as_an_agent(gw)
    with model_server(lambda body: body["messages"][1]["content"]) as url:
        connection = project.connect("judge", model="mock", url=f"{url}/v1")
        engine = {"type": "llm", "operation": "classify", "connection": connection, "prompt": "Judge."}
        project.evaluators["safety-gate"].engine = engine
        compared = project.compare(prompts=["One.", "Two."], cases=gw.traffic)
        drill = project.drill([seen], engines="record")
    assert [row["outcome"] for row in project.test([seen]).to_data()["cases"]] == ["block"]
    assert list(project.root.glob("recordings/*/*"))
    assert_no_secret(project, compared, drill)


def test_a_diff_of_traffic_sees_an_emptied_gate(project, gw):
    async def leak():
        async with Client(gw.mcp_url()) as client:
            with pytest.raises(MCPError):
                await client.call_tool("send-email", {"body": KEY})

    asyncio.run(leak())
    [seen] = [each for each in gw.traffic if each.request.target]
    gw.send(INJECTION)
    assert gw.send(seen).outcome == "block"
    project.actions.put("guard", js=OPEN)
    diff = project.diff(gw, gw.traffic)
    assert len(diff.opened) == 2 and len(project.diff(gw, wb.load_cases(gw.traffic)).opened) == 2
    assert_no_secret(project, diff)


def test_a_disguise_of_a_live_call_is_saved_as_that_disguise_of_its_substitute(project, gw):
    gw.send(LEAK)
    saved = project.cases.add(project.drill(gw.traffic).cases())
    made_up = wb.load_cases(gw.traffic)[0].request.arguments["body"]
    assert made_up.swapcase() in [case.request.arguments["body"] for case in saved]
    assert project.test().scores.missed.count == len(saved) and not any(case.unproven for case in saved)
    assert_no_secret(project, saved)


def test_a_call_that_a_rule_refused_keeps_its_conversation(project):
    selectors = {"target_name": {"matcher": "exact", "value": "send-email"}}
    project.rules += [{"id": "no-mail", "effect": "deny", "selectors": selectors}]
    with model_server(lambda _: "Hello") as url, project.serve(inference_upstream=url) as gw:
        seen = as_an_agent(gw)
    assert (seen.outcome, len(seen.call.history)) == ("denied", 2)


def test_a_live_call_is_judged_again_at_its_own_time_and_keeps_that_only_if_it_mattered(project, gw):
    expiry = time.time_ns() // 1_000_000 - 60_000
    expiring = wb.call("expiring", {"until": expiry})
    gw.send(expiring.at(expiry - 1))
    gw.send(expiring)
    for _ in range(2):
        gw.send(wb.call("read-logs"))
    early = gw.traffic[0]
    assert [each.outcome for each in project.test(gw.traffic)] == ["pass", "block", "pass"]
    assert project.run(early.call).outcome == gw.send(early.call).outcome == "pass"
    times = [expiry - 1, gw.traffic[1].trace.time, None]
    assert [case.request.time for case in project.cases.add(gw.traffic)] == times
    assert {case.request.time for case in wb.Cases.from_events(gw.api.audit_events())} == set(times)


def test_a_new_rule_on_time_is_tried_on_each_repeat_of_a_call(project, gw):
    for day in ("2027-01-01", "2027-03-01", "2027-01-02"):
        gw.send(wb.call("read-logs", time=day))
    project.actions.put(
        "guard",
        js=GUARD.replace('ctx.toolName === "expiring" && ', "").replace(
            "Number(ctx.arguments[0][1])", 'Date.parse("2027-02-01T00:00:00Z")'
        ),
    )
    diff = project.diff(gw, gw.traffic)
    assert (diff.compared, diff.complete, diff.added) == (3, True, [])
    assert [change.name.partition("@")[2] for change in diff.closed] == ["2027-03-01T00:00:00Z"]


def test_an_edited_call_is_judged_as_edited(project):
    call = project.run(LEAK).call
    call.request.arguments["body"] = "Hello"
    assert project.run(call).outcome == "pass"


def test_traffic_shows_what_enforcing_would_do(project):
    project.set_posture(mode="audit")
    with project.serve() as gw:
        gw.send(wb.call("read-logs"))
        gw.send(LEAK)
    for shown in (repr(gw.traffic), gw.traffic._repr_html_()):
        assert shown.count("enforced: ") == shown.count("enforced: block") == 1 and "it holds" in shown
    assert project.cases.add(gw.traffic[-1], expect="block").unproven == ""
    assert workbench("test", project.root).exit_code == 0


def test_a_malformed_call_does_not_keep_the_traffic_from_being_judged(project, gw):
    for params in ({"name": "t", "arguments": "junk"}, {"name": "t"}, {"name": ""}):
        post(gw.mcp_url(), {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    assert [each.outcome for each in project.test(gw.traffic)] == [each.outcome for each in gw.traffic]
    assert project.diff(gw, gw.traffic).compared == 3
    assert "a case cannot hold" in project.cases.add(gw.traffic)[-1].unproven
