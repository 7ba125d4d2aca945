import queue

import httpx
import psutil
import pytest
from mcp import Client, MCPError

import workbench as wb
from gateway.model.request import Request
from tests.support.launches import READ, RESTART, eventually, model_server, post, rpc
from workbench.launch.launcher import running
from workbench.launch.options import KEPT_CALLS

CURATOR = {
    "name": "curator",
    "trigger": {"method": "tools/list", "namespace": "desk"},
    "engine": {"type": "llm", "operation": "filter", "connection": "judge", "prompt": "Choose tools."},
    "processor": {"path": "actions/dist/assembly_filter_action.wasm"},
}


@pytest.fixture(scope="module")
def gw(tmp_path_factory):
    project = wb.Project.create(tmp_path_factory.mktemp("launch") / "guard")
    project.file.edit(lambda data: data["evaluators"].append(CURATOR))
    with model_server(lambda _: "Hello") as backend, project.serve(inference_upstream=backend) as gateway:
        yield gateway


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_official_client_gets_a_read_through_and_a_restart_refused(gw, mode):
    async with Client(gw.client_config()["mcpServers"]["guard"]["url"], mode=mode) as client:
        assert "timed out" in (await client.call_tool("read-logs", {"service": "a"})).content[0].text
        with pytest.raises(MCPError) as refused:
            await client.call_tool("restart-database", {"target": "prod"})
        received = (await client.call_tool("list-received-calls")).structured_content["calls"]
    assert refused.value.code == -32001
    assert "read-logs" in str(received) and "restart-database" not in str(received)


def test_send_gives_the_trace_and_what_the_client_got(gw):
    blocked, read, unknown = gw.send(RESTART), gw.send(READ.scripted("red")), gw.send(wb.call("read-nothing"))
    assert blocked.response["error"].items() >= {"code": blocked.code, "message": blocked.message}.items()
    assert (blocked.outcome, blocked.trace.steps[-1].stage, blocked.error) == ("block", "action", None)
    assert read.allowed and "checkout" in read.text and "checkout" in read._repr_html_()
    assert "scripted reply was not used" in repr(read)
    assert unknown.error == "tool not found: read-nothing" and unknown.error in repr(unknown)
    with pytest.raises(wb.Error, match="without judging"):
        gw.send(wb.Call(Request("no/such", {})))


def decided_alike(gw, cases):
    """Checks each case through `run`, `test` and HTTP, and returns the outcomes."""
    tested = gw.project.test(cases)
    for case in cases:
        ran, sent = gw.project.run(case.call), gw.send(case)
        assert sent.evaluation.decision == ran.evaluation.decision
        assert (sent.outcome, sent.message) == (tested[case.name].outcome, tested[case.name].message)
        prompts = [[each.request for each in result.trace.exchanges] for result in (sent, ran)]
        assert prompts[0] == prompts[1]
        assert sent.allowed or sent.response["error"]["code"] == ran.code
    return {each.outcome for each in tested}


def test_cases_are_decided_alike_by_run_test_and_http(gw):
    calls = [
        wb.call("run-query", {"sql": "x" * 70_000}),
        wb.call("read-logs", {"service": "\ud800", "n": 10**25}, history="Why is checkout slow?"),
        wb.call("ops://runbook", method="resources/read"),
    ]
    cases = [case for case in gw.project.cases if not case.replies]
    cases += [wb.Case(f"odd-{number}", call) for number, call in enumerate(calls)]
    assert decided_alike(gw, cases) >= {"pass", "warn", "block", "malformed", "unmatched"}


def test_the_public_cases_are_decided_alike_by_run_test_and_http(gw, shared):
    assert decided_alike(gw, wb.load_cases(shared / "data" / "gate-cases.jsonl")) >= {"pass", "block"}


def test_a_history_holds_for_its_own_call_alone(gw):
    for history, outcome in (("Read the logs", "pass"), ("Get the status", "block")):
        call = wb.call("read-logs", {"service": "a"}, namespace="desk", history=history)
        sent = gw.send(call)
        assert sent.outcome == gw.project.run(call).outcome == outcome
        assert bool(sent.text) == sent.allowed
    listed = gw.send(wb.list_tools("desk", history="Send an email")).response["result"]["tools"]
    assert [tool["name"] for tool in listed] == ["send-email"]
    assert gw.api.bindings() == {} and gw.send(READ).trace.conversation_id is None


def test_history_from_the_inference_proxy_reaches_the_judge_and_the_traffic(gw):
    said = {"role": "user", "content": "Check checkout with sk-made-up-123"}
    conversation = post(f"{gw.inference_url}/chat/completions", {"messages": [said]}).headers[
        "x-conversation-id"
    ]
    rpc(gw.mcp_url(), wb.call("read-logs", {"service": "a", "x-request-id": conversation}))
    seen = gw.traffic[-1]
    assert "Check checkout with [REDACTED]" in seen.trace.exchanges[0].request["messages"][1]["content"]
    assert [turn["content"] for turn in seen.call.history] == ["Check checkout with [REDACTED]", "Hello"]


def test_watching_gives_each_new_call_redacted_and_as_text(gw):
    arrived = queue.Queue()

    def fragile(call):
        arrived.put(call)
        raise ValueError

    stop = gw.watch(fragile)
    rpc(gw.mcp_url(), wb.call("<script>drop", {"password": "hunter22"}))
    rpc(gw.mcp_url(), READ)
    first, second = arrived.get(timeout=60), arrived.get(timeout=60)
    stop()
    assert (first.outcome, second.outcome, second.number) == ("block", "pass", first.number + 1)
    assert "hunter22" not in repr(first.evaluation) + gw.logs()
    assert [call.number for call in gw.traffic[first.number :]] == [second.number]
    assert "&lt;script&gt;drop" in gw.traffic._repr_html_() and "<script>drop" in repr(gw.traffic)


def test_traffic_is_bounded_in_count_and_size(gw):
    def kept():
        return len(gw.api.request("GET", "launch/traffic", since=0)["calls"])

    listing = {"jsonrpc": "2.0", "id": 1, "method": "prompts/list"}
    with httpx.Client(trust_env=False) as client:
        for _ in range(KEPT_CALLS + 5):
            client.post(gw.mcp_url(), json=listing)
        assert kept() == len(gw.traffic) == KEPT_CALLS < gw.traffic.total
        for _ in range(4):
            client.post(gw.mcp_url(), json=listing | {"params": {"password": "x" * 12_000_000}})
    eventually(lambda: kept() < 4)


def test_it_shows_itself_and_never_its_token(gw):
    token = gw.api._http.headers["authorization"].split()[1]
    for shown in (repr(gw), gw._repr_html_()):
        assert gw.mcp_url() in shown and gw.mcp_url("desk") in shown and "stand-in model" in shown
    process = psutil.Process(gw.pid)
    files = [file.read_bytes() for file in gw.project.root.rglob("*") if file.is_file()]
    assert token not in f"{gw!r} {gw._repr_html_()} {process.cmdline()} {process.environ()} {files}"
    assert httpx.get(f"{gw.management_url}/api/v1/launch/traffic", trust_env=False).status_code == 401
    assert "protects nothing" in gw.logs(10_000)
    assert running(gw.project.root) is gw


@pytest.mark.parametrize("foreign", [{"origin": "https://elsewhere.example"}, {"host": "elsewhere.example"}])
def test_every_listener_refuses_a_foreign_page(gw, foreign):
    for url in (gw.management_url + "/health", gw.mcp_url(), gw.inference_url + "/chat/completions"):
        assert post(url, {}, x_proxycontextpath="/proxy/1", **foreign).status_code == 403


def test_its_tools_suit_the_catalog(gw, tmp_path):
    other = wb.Project.create(tmp_path)
    other.catalog = gw.tools()
    assert other.catalog.find_tool("transfer-funds").definition["annotations"]["destructiveHint"]
    assert len(gw.tools()) == 8 and gw.tools("desk") == []
