"""What the handle says became of live calls, one by one and as a conversation."""

from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import workbench as wb
from tests.support.launches import (
    READ,
    RESTART,
    demo_server,
    eventually,
    model_server,
    post,
    rpc,
    without_servers,
)

SECRET = "plainwords4only"


def test_a_call_that_was_let_through_and_got_no_result_says_so(tmp_path):
    project = without_servers(tmp_path)
    with demo_server() as (url, server), project.serve(forwards=[url]) as gw, ThreadPoolExecutor() as pool:
        watched = []
        gw.watch(watched.append)
        rpc(gw.mcp_url(), READ)
        rpc(gw.mcp_url(), wb.call(f"read-{SECRET}", {"service": "checkout", "password": SECRET}))
        rpc(gw.mcp_url(), RESTART)
        psutil.Process(server.pid).suspend()
        waiting = pool.submit(rpc, gw.mcp_url(), READ)
        eventually(lambda: len(watched) == 4)
        assert gw.traffic[-1].error is None and gw.traffic is gw.traffic
        server.kill()
        waiting.result()

        fine, unknown, blocked, dead = gw.traffic
        assert (fine.error, blocked.error) == (None, None)
        assert "read-[REDACTED]" in unknown.error and "forwarded tool call failed" in dead.error
        for shown in (repr(gw.traffic), gw.traffic._repr_html_()):
            assert shown.count("no result") == 2 and SECRET not in shown
        assert "no result" in repr(dead) and "no result" in unknown._repr_html_()
        rpc(gw.mcp_url(), RESTART)
        eventually(lambda: watched[-1].number == 5)
        assert [call.number for call in watched] == [1, 2, 3, 4, 5]


def test_a_timeline_has_one_conversations_words_and_calls_and_no_secret(tmp_path):
    project = wb.Project.create(tmp_path)
    with model_server(lambda _: "On it.") as url, project.serve(inference_upstream=url) as gw:
        with pytest.raises(wb.Error, match="no such call"):
            gw.timeline()
        said = {"messages": [{"role": "user", "content": f"Look at <b>{SECRET}</b>"}]}
        post(f"{gw.inference_url}/chat/completions", said, x_conversation_id="ours")
        for call, conversation in (
            (wb.call("read-logs", {"service": SECRET}), "ours"),
            (READ, "theirs"),
            (wb.call("restart-database", {"target": "prod", "password": SECRET}), "ours"),
        ):
            rpc(gw.mcp_url(), call, x_conversation_id=conversation)
        assert [call.conversation for call in gw.traffic] == ["ours", "theirs", "ours"]

        timeline = gw.timeline(gw.traffic[0])
        told = [each.get("text") or (each["number"], each["outcome"]) for each in timeline.entries]
        assert told == ["Look at <b>[REDACTED]</b>", "On it.", (1, "pass"), (3, "block")]
        assert gw.timeline("ours").entries == timeline.entries
        html = timeline._repr_html_()
        assert SECRET not in html + repr(timeline) + str(timeline.entries) and "&lt;b&gt;" in html
