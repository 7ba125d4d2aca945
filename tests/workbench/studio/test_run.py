"""The Run group's commands and views, on real gateways."""

import os
import queue
import signal
import sys
import tomllib
from pathlib import Path

import psutil
import pytest

import workbench as wb
from tests.support.launches import (
    READ,
    RESTART,
    all_gone,
    demo_server,
    eventually,
    rpc,
    served_elsewhere,
    without_servers,
)
from tests.support.mcp_changing import POISONED, Offer
from workbench.launch.launcher import running

ABSENT = {"extra": ["no-such-program-here"]}


@pytest.fixture
def project(tmp_path):
    yield (project := without_servers(tmp_path / "gate"))
    if gateway := running(project.root):
        gateway.close()


def state(browser, wanted):
    browser.until(lambda: browser["gateway"]["state"] == wanted)
    return browser["gateway"]


def status(browser, condition=lambda status: True):
    found = {}

    def is_there():
        found.update(now := browser["gateway"]["status"] or {})
        return now and now["is_current"] and condition(now)

    browser.until(is_there)
    return found


def finish(browser, command, job="gateway", **arguments):
    browser.do(command, **arguments)
    assert not (browser.finish(job) or {}).get("error")


def test_stop_and_start_keep_the_given_servers_and_a_rollback(project, browse):
    gw = project.serve(reload=False, commands=ABSENT)
    first, browser = gw.revision, browse(project)
    project.set_posture(mode="audit")
    finish(browser, "gateway.deploy")
    finish(browser, "gateway.rollback", revision=first)
    finish(browser, "gateway.stop", "stop")
    assert state(browser, "stopped")["status"] is None
    assert "Choose another name" in browser.ask("servers.attach", name="extra", server="x")["error"]
    assert [(each["name"], each["given"]) for each in browser["servers"]] == [("extra", True)]
    finish(browser, "gateway.start")

    now = status(browser)
    assert (now["overrides_files"], now["drift"]) == (True, ["The posture differs."])
    assert now["revisions"][0]["same_as"] == first
    assert [(each["name"], each["given"]) for each in browser["servers"]] == [("extra", True)]
    assert running(project.root).send(RESTART).outcome == "block"
    assert "+  mode: audit" in browser.do("gateway.diff")


def test_another_notebooks_gateway_is_shown_and_is_replaced_only_by_taking_over(project, browse):
    browser = browse(project)
    with served_elsewhere(project, commands=ABSENT) as theirs:
        assert state(browser, "elsewhere")["other"]["given_servers"] == ["extra"]
        browser.do("gateway.start")
        assert "Press Take over" in browser.finish("gateway")["error"] and not all_gone(theirs)
        assert "extra is unavailable" in browser.do("gateway.log")
    assert state(browser, "stopped")["other"]["given_servers"] == ["extra"], "Start would leave it out"
    with served_elsewhere(project) as theirs:
        finish(browser, "gateway.start", take_over=True)
        assert all_gone(theirs) and state(browser, "running")


def test_what_is_said_to_run_follows_a_draft_a_rollback_a_hang_and_a_crash(project, browse):
    gw, browser = project.serve(reload=False), browse(project)
    first = gw.revision
    project.set_posture(mode="audit")
    finish(browser, "gateway.deploy")
    assert (status(browser)["drift"], browser["jobs"]["gateway"]["line"]) == ([], "")

    browser.type("schema", "type: objekt")
    assert status(browser)["drafts"] == ["schema of safety-gate"]
    gw.rollback(first)
    assert status(browser, lambda now: now["revision"] == first + 2)["drift"]

    psutil.Process(gw.pid).suspend()
    assert state(browser, "silent")["status"] is None
    assert "does not answer" in browser.ask("gateway.deploy")["error"]
    assert browser.type("prompt", "The editors go on.")["saved"]
    os.kill(gw.pid, signal.SIGKILL)
    crashed = state(browser, "crashed")
    assert "unexpectedly" in crashed["ending"] and crashed["status"] is None
    assert "gateway" not in browser["jobs"]


def test_a_start_that_hangs_is_cancelled(project, browse, tmp_path):
    began, browser = tmp_path / "began", browse(project)
    script = f"import os, time; open({str(began)!r}, 'w').write(str(os.getpid())); time.sleep(300)"
    browser.do("servers.attach", name="silent", server=f'{sys.executable} -c "{script}"')
    browser.do("gateway.start")
    server = psutil.Process(int(eventually(lambda: began.exists() and began.read_text())))
    assert browser["gateway"]["can_cancel"]
    browser.do("shell.cancel", job="gateway")
    assert browser.finish("gateway")["line"] == "Cancelled." and state(browser, "stopped")
    eventually(lambda: all_gone([server]))


def test_an_attached_server_serves_after_deploy_and_its_death_shows_in_the_traffic(project, browse):
    gw, browser = project.serve(reload=False), browse(project)
    rpc(gw.mcp_url(), READ)
    with demo_server() as (url, _):
        browser.do("servers.attach", name="ops", server=url)
        assert "The servers differ." in status(browser)["drift"] and browser["servers"][0]["tools"] is None
        finish(browser, "gateway.deploy")
        assert browser["servers"][0]["tools"] > 0
        rpc(gw.mcp_url(), READ)
    rpc(gw.mcp_url(), READ)
    browser.until(lambda: [each["outcome"] for each in browser["traffic"]["calls"]].count("no result") == 2)
    assert [each["outcome"] for each in browser["traffic"]["calls"]] == ["no result", "pass", "no result"]
    assert "tool not found" in browser.do("traffic.show", launch=gw.pid, number=1)["html"]
    browser.do("servers.detach", name="ops")
    assert project.settings.servers == {}


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ({"server": "https://ana:hunter2hunter2@127.0.0.1/mcp"}, "hold a secret"),
        ({"server": "https://127.0.0.1/mcp?token=hunter2hunter2"}, "hold a secret"),
        ({"server": "API_KEY=hunter2hunter2 some-server"}, "hold a secret"),
        ({"server": "some-server --api-key hunter2hunter2"}, "hold a secret"),
        ({"server": "http://127.0.0.1/mcp", "token_variable": "hunter2hunter2"}, "No variable"),
        ({"server": "API_KEY=env:NOT_SET_ANYWHERE some-server"}, "os.environ"),
        ({"server": "localhost:8090/mcp"}, "http://"),
        ({"server": "some-server 'open"}, "quotes"),
        ({"server": " "}, "empty"),
        ({"server": "some-server", "namespace": "Not One"}, "a namespace is"),
        ({"server": "some-server", "name": "a b"}, "server's name"),
    ],
)
def test_a_server_that_would_leak_or_break_the_gateway_is_refused(project, browse, given, problem):
    error = browse(project).ask("servers.attach", **{"name": "new"} | given)["error"]
    assert problem in error and "hunter2" not in error
    assert (project.root / "workbench.toml").read_text() == "version = 1\n"


def test_servers_and_callers_are_written_beside_the_comments(project, browse, monkeypatch):
    monkeypatch.setenv("ANA_KEY", "a-key-for-ana" * 2)
    before = '# Ours.\nversion = 1\n\n[servers] # Inline.\nold = {command = "x"}  # Keep.\n'
    (settings := project.root / "workbench.toml").write_text(before)
    browser = browse(project)
    browser.do("servers.attach", name="new", server="API_KEY=env:ANA_KEY some-server 'a b'", namespace="ops")
    browser.do("agents.add_caller", name="ana", key_variable="ANA_KEY", roles="senior, dba")
    assert "same key" in browser.ask("agents.add_caller", name="bo", key_variable="ANA_KEY")["error"]
    assert "already" in browser.ask("servers.attach", name="old", server="y")["error"]
    assert settings.read_text().startswith(before)
    assert tomllib.loads(settings.read_text())["servers"]["new"] == {
        "command": "some-server",
        "args": ["a b"],
        "env": {"API_KEY": "env:ANA_KEY"},
        "namespace": "ops",
    }

    with project.serve(reload=False) as gw:
        assert gw.callers() == [{"name": "ana", "roles": ["senior", "dba"], "namespaces": None}]
        browser.do("agents.remove_caller", name="ana")
        browser.until(lambda: [each["state"] for each in browser["callers"]] == ["removed"])
        assert rpc(gw.mcp_url(), READ).status_code == 401


def test_saved_follows_the_cases_and_a_call_is_named_by_its_launch(project, browse):
    gw, browser = project.serve(), browse(project)
    rpc(gw.mcp_url(), wb.call("restart-database", {"target": "live"}), x_conversation_id="ours")
    browser.until(lambda: browser["traffic"]["calls"])
    call = {"launch": gw.pid, "number": 1}
    browser.do("traffic.save", **call, expect="block")
    project.cases.update(browser["saved_calls"]["case"]["1"]["name"], name="renamed")
    browser.until(lambda: browser["saved_calls"]["case"]["1"]["name"] == "renamed")
    assert "already the case renamed" in browser.ask("traffic.save", **call, expect="allow")["error"]
    assert project.cases["renamed"].expect == "block"
    project.cases.remove("renamed")
    browser.until(lambda: browser["saved_calls"]["case"] == {})

    assert [each["outcome"] for each in browser.do("traffic.timeline", **call)["entries"]] == ["block"]
    finish(browser, "traffic.save_scenario", "scenario", **call, label=True)
    assert project.cases[browser["saved_calls"]["scenario"]["1"]["name"]].steps

    with project.serve() as newer:
        rpc(newer.mcp_url(), READ)
        browser.until(lambda: browser["traffic"]["launch"] == newer.pid and browser["traffic"]["calls"])
        assert "has been replaced" in browser.ask("traffic.save", **call)["error"]
        assert browser["saved_calls"] == {"case": {}, "scenario": {}}


def pinned_offer(project, tmp_path):
    offer = Offer(tmp_path / "offer.json").write(others=("echo", "old"))
    root = Path(__file__).parents[3]
    (project.root / "workbench.toml").write_text(
        f"[servers.calc]\ncommand = '{{python}}'\ncwd = '{root}'\n"
        f"args = ['-m', 'tests.support.mcp_changing', '{offer.path}']\n"
    )
    project.catalog = project.discover()
    project.file.path.write_text(project.file.path.read_text() + "pin_tools: true\n")
    return offer


def test_an_accepted_tool_outlives_a_deploy_and_no_other_is_accepted(project, browse, tmp_path):
    pinned_offer(project, tmp_path).write(POISONED, others=("echo", "new", "unread"))
    gw, browser = project.serve(reload=False), browse(project)
    browser.until(lambda: browser["changes"]["total"] == 4)
    assert status(browser)["drift"] == []
    changes = {each["name"]: each for each in browser["changes"]["shown"]}
    assert changes["add"]["held"] and "\\u{200b}" in changes["add"]["diff"]

    for name in ("add", "new", "old"):
        browser.do("inbox.accept", id=changes[name]["id"])
    assert status(browser)["drift"] == []
    finish(browser, "gateway.deploy")
    assert [each["name"] for each in gw.changes()] == [each["name"] for each in browser["changes"]["shown"]]
    assert [(each["name"], each["held"]) for each in gw.changes()] == [("unread", True)]


def test_marks_are_listed_and_cleared(project, browse):
    project.rules = [
        *project.rules,
        {"id": "read", "effect": "mark", "mark": "logs", "selectors": {"tools": ["read-logs"]}},
    ]
    gw, browser = project.serve(), browse(project)
    rpc(gw.mcp_url(), READ, x_conversation_id="ours")
    browser.until(lambda: browser["marked"]["total"])
    assert "calls that name no conversation" in [each["title"] for each in browser["marked"]["shown"]]
    for each in browser["marked"]["shown"]:
        browser.do("agents.clear_marks", caller=each["caller"], holder=each["holder"])
    assert gw.marks() == browser["marked"]["shown"] == []


def test_a_call_keeps_its_own_words_and_its_secret_shows_nowhere(project, browse):
    gw, browser = project.serve(), browse(project)
    sql = "select 1 /* See logs() */ where password='x'' ; drop table hidden_orders --'"
    rpc(gw.mcp_url(), wb.call("run-query", {"sql": sql}))
    browser.until(lambda: browser["traffic"]["calls"])
    call = {"launch": gw.pid, "number": 1}
    browser.do("traffic.save", **call)
    browser.do("traffic.keep_secrets", **call)
    kept = project.cases[browser["saved_calls"]["case"]["1"]["name"]]
    assert kept.request.arguments == {"sql": sql}
    browser.do("request.load", name=kept.name)

    trace, timeline = (browser.do(f"traffic.{name}", **call) for name in ("show", "timeline"))
    assert "See logs()" in trace["html"] and trace["html"] == browser["newest_call"]["html"]
    shown = browser.views | {"its trace": trace, "timeline": timeline, "log": browser.do("gateway.log")}
    assert [name for name, each in shown.items() if "hidden_orders" in str(each)] == []


def test_the_starters_server_is_detached(tmp_path, browse):
    project = wb.Project.create(tmp_path / "starter")
    browse(project).do("servers.detach", name="demo")
    assert (project.settings.servers, project.settings.history) == ({}, "intent")


@pytest.mark.parametrize(
    "follows", ["# Of b.\n[servers.b]\ncommand = 'b'\n", "# Of limits.\n[limits]\n", "# Last.\n"]
)
@pytest.mark.parametrize("gap", ["", "\n"])
def test_detaching_keeps_the_comments_on_what_follows(project, gap, follows):
    settings = project.root / "workbench.toml"
    settings.write_text(f"version = 1\n\n[servers.a]\ncommand = 'a'\n{gap}{follows}")
    project.detach("a")
    assert settings.read_text() == f"version = 1\n\n{follows}"


def test_the_servers_of_a_clients_file_are_listed_before_a_start(project, browse):
    (theirs := project.root / "mcp.json").write_text('{"mcpServers": {"theirs": {"command": "x"}}}')
    (project.root / "workbench.toml").write_text("mcp_servers = 'mcp.json'\n")
    browser = browse(project)
    assert [each["name"] for each in browser["servers"]] == ["theirs"]
    theirs.write_text('{"mcpServers": {"renamed": {"command": "x"}}}')
    browser.until(lambda: [each["name"] for each in browser["servers"]] == ["renamed"])


def test_an_answer_that_came_too_late_is_reported_and_a_repeated_one_is_not(project, browse):
    def asked(tool, service):
        return rpc(gw.mcp_url(), wb.call(tool, {"service": service})).json()["error"]["data"]["approval_id"]

    project.rules = [
        {"id": tool, "effect": "ask", "selectors": {"tools": [tool]}, "ask": {"wait_seconds": 0} | terms}
        for tool, terms in (("read-logs", {}), ("get-status", {"expires_seconds": 1}))
    ]
    gw, browser = project.serve(), browse(project)
    expired, twice, taken = asked("get-status", "a"), asked("read-logs", "a"), asked("read-logs", "b")
    for _ in range(2):
        browser.do("inbox.approve", id=twice)
    assert browser["missed_answers"] == []

    gw.approve(taken)
    browser.do("inbox.deny", id=taken)
    eventually(lambda: gw.approval(expired)["status"] == "expired")
    browser.do("inbox.approve", id=expired)
    denial, approval = browser["missed_answers"]
    assert "Deny did not count for read-logs" in denial and "the call may run" in denial
    assert "Approve did not count for get-status" in approval and "time had ended" in approval
    browser.do("inbox.dismiss", sentence=denial)
    assert browser["missed_answers"] == [approval]


def test_accepting_a_tool_keeps_a_rollback_on_a_gateway_that_reloads(project, browse, tmp_path):
    pinned_offer(project, tmp_path).write(POISONED, others=("echo", "old"))
    gw, browser = project.serve(), browse(project)
    first = gw.revision
    project.set_posture(mode="audit")
    gw.deploy()
    gw.rollback(first)
    assert status(browser, lambda now: now["overrides_files"])["reloads"], "An edit would end the rollback"
    [change] = gw.changes()
    browser.do("inbox.accept", id=change["id"])
    assert not gw.reloads and gw.drift() == ["The section 'governance' differs."]
    browser.do("inbox.accept", id=change["id"])
    assert "Accept did not count" in browser["missed_answers"][0]


def test_a_key_that_was_set_after_the_start_is_not_called_unset(project, browse, monkeypatch):
    project.serve(reload=False)
    monkeypatch.setenv("LATE_KEY", "a-key-for-ana" * 2)
    browser = browse(project)
    browser.do("agents.add_caller", name="ana", key_variable="LATE_KEY")
    browser.do("gateway.deploy")
    said = "The files use LATE_KEY, which was set after the gateway started. Press Stop, and then Start."
    assert [browser.finish("gateway")["error"]] == status(browser)["drift"] == [said]


def test_a_calls_advice_names_controls_that_do_not_clear_the_traffic(project, browse):
    project.rules = []
    gw, browser = project.serve(), browse(project)
    rpc(gw.mcp_url(), READ)
    finish(browser, "gateway.stop", "stop")
    browser.until(lambda: browser["traffic"]["calls"])
    call = {"launch": gw.pid, "number": 1}
    assert "to the rules under Policy" in browser.do("traffic.show", **call)["html"]
    assert "can still be saved" in browser.ask("traffic.timeline", **call)["error"]


def test_a_change_that_a_crash_cuts_short_says_so(project, browse):
    gw, browser, answers = project.serve(reload=False), browse(project), queue.SimpleQueue()
    status(browser)
    psutil.Process(gw.pid).suspend()
    browser.loop.ask("agents.clear_marks", {"caller": "", "holder": "caller"}, answers.put)
    state(browser, "silent")
    os.kill(gw.pid, signal.SIGKILL)
    assert "may not have been done" in answers.get(timeout=120)["error"]
