"""Callers by key, on a real process."""

import asyncio
import json

import pytest
import tomlkit

from tests.support.callers import ANA, BO, CALLERS, DECLARED, KEYS, VARIABLES, bearer, sdk_client, status
from tests.support.deployments import covers
from tests.support.mcp_gateway import STREAMING, events, modern, rpc, tool_call
from tests.support.mcp_scripted import event, open_stream
from tests.support.services import eventually
from tests.test_settings import STDIO_SERVER

CHAT = {"messages": [{"role": "user", "content": "Hello"}]}


async def new_session(gateway, caller):
    response = await gateway.mcp.post("/mcp", json=rpc("initialize"), headers=caller)
    return {"mcp-session-id": response.headers["mcp-session-id"]}


async def declare(here, gateway, callers):
    (here.folder / "workbench.toml").write_text(tomlkit.dumps({"callers": callers}))
    return await gateway.data("POST", "/management/reload")


@covers("callers")
async def test_only_a_callers_key_opens_the_listeners_and_it_goes_no_further(here):
    model = await here.model()
    gateway = await here.serve(
        **CALLERS | {"callers": DECLARED | {"bo": DECLARED["bo"] | {"namespaces": ["other"]}}},
        forward_headers=["authorization", "x-workbench-key"],
        WANAKU_INFERENCE_UPSTREAM=model.origin,
    )
    own = {"x-workbench-key": KEYS["ana"]}
    refused = await gateway.mcp.post("/mcp", json=tool_call("read"))
    assert (refused.status_code, refused.headers["www-authenticate"]) == (401, 'Bearer realm="workbench"')
    for wrong in (
        bearer(KEYS["ana"][:-1]),
        bearer("x"),
        [*ANA.items(), *BO.items()],
        {"x-workbench-key": ""},
    ):
        assert await status(gateway, wrong) == 401
    assert [await status(gateway, BO, path) for path in ("/mcp", "/default/mcp/", "/other/mcp")] == [
        403,
        403,
        200,
    ]
    assert not here.upstream.bodies("tools/call")

    for mode in ("legacy", "auto"):
        async with sdk_client(gateway.mcp.base_url.join("/mcp"), headers=ANA, mode=mode) as client:
            assert (await client.call_tool("read", {"a": 1})).structured_content == {"a": 1}
    assert await status(gateway, own | ANA) == await status(gateway, own | bearer("the-upstreams")) == 200
    assert here.upstream.headers("tools/call")[-1]["authorization"] == "Bearer the-upstreams"
    assert KEYS["ana"] not in str([dict(headers) for _, headers, _ in here.upstream.received])

    async def chat(headers):
        return await gateway.inference.post("/v1/chat/completions", json=CHAT, headers=headers)

    model.credentials.clear()
    assert "X-Workbench-Key" in (await chat(ANA)).json()["error"]["message"]
    assert (await chat(own | ANA)).status_code == (await chat(own | bearer("the-models"))).status_code == 200
    assert model.credentials == {None, "Bearer the-models"}

    await gateway.mcp.post("/mcp", json=tool_call(f"named {KEYS['bo']}"), headers=ANA)
    events = str(await gateway.get("/audit/events"))
    assert "named [REDACTED]" in events and KEYS["bo"] not in events + here.log()


@pytest.mark.parametrize(
    ("callers", "variables", "message"),
    [
        (DECLARED, {"ANA_KEY": KEYS["ana"]}, "callers.bo: BO_KEY is not set"),
        (DECLARED, VARIABLES | {"BO_KEY": "hunter2"}, "at least 16"),
        (DECLARED, VARIABLES | {"BO_KEY": KEYS["ana"]}, "same key as 'ana'"),
        ({"ana": {"key": KEYS["ana"]}}, {}, "write env:VARIABLE"),
        ({"oidc:1": DECLARED["ana"], "": DECLARED["bo"]}, VARIABLES, "a caller's name is"),
    ],
)
async def test_a_gateway_does_not_start_with_a_bad_caller(here, callers, variables, message):
    (here.folder / "workbench.toml").write_text(tomlkit.dumps({"callers": callers}))
    ports = ("--management", "0", "--mcp", "0", "--inference", "0")
    code, output = await here.command("serve", *ports, **variables)
    assert code and message in output and "workbench.toml" in output
    assert KEYS["ana"] not in output and "hunter2" not in output


async def test_a_reload_shuts_out_a_removed_caller_and_ends_its_stream(here):
    gateway = await here.serve(**CALLERS)
    session = await new_session(gateway, BO)
    async with gateway.mcp.stream("GET", "/mcp", headers=BO | session | STREAMING) as stream:
        broken = await declare(here, gateway, {"cy": {"key": "env:CY_KEY"}})
        assert "CY_KEY is not set" in broken["problems"][0]
        assert await status(gateway, BO) == 200
        await declare(here, gateway, {"ana": DECLARED["ana"]})
        assert [await status(gateway, each) for each in (ANA, BO)] == [200, 401]
        await gateway.data("PUT", "/tools/read/disable")
        assert b"list_changed" not in await stream.aread()


async def test_a_session_is_its_callers_alone_also_on_a_gateway_that_never_saw_it(here):
    first = await here.serve(**CALLERS, WORKBENCH_STATE="none")
    session = await new_session(first, ANA)
    for gateway in (first, await here.serve(**CALLERS, WORKBENCH_STATE="none")):
        cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
        for body in (tool_call("read"), cancel, {"jsonrpc": "2.0", "id": 1, "result": {}}):
            assert (await gateway.mcp.post("/mcp", json=body, headers=BO | session)).status_code == 404
        for method in ("GET", "DELETE"):
            assert (
                await gateway.mcp.request(method, "/mcp", headers=BO | session | STREAMING)
            ).status_code == 404
        assert await status(gateway, ANA | session) == 200


async def test_one_caller_cannot_take_every_session(here):
    gateway = await here.serve(**CALLERS, limits={"sessions": 4})

    async def hold(caller):
        headers = caller | await new_session(gateway, caller) | STREAMING
        await here.stack.enter_async_context(gateway.mcp.stream("GET", "/mcp", headers=headers))

    for caller in (ANA, ANA, ANA, ANA, BO, BO):
        await hold(caller)
    for caller in (ANA, BO):
        assert (await gateway.mcp.post("/mcp", json=rpc("initialize"), headers=caller)).status_code == 503


async def test_one_caller_cannot_take_every_stream_or_waiting_call_nor_answer_anothers(here):
    async def ask(request, message):
        stream = await open_stream(request)
        await stream.write(
            event({"id": message["id"], "method": "elicitation/create", "params": {"message": "Sure?"}})
        )
        await asyncio.Event().wait()

    here.upstream.handlers["tools/call"] = ask
    gateway = await here.serve(**CALLERS, limits={"sessions": 2})

    async def answer(caller, message, capabilities=None):
        body, headers = modern(message, capabilities)
        stream = gateway.mcp.stream("POST", "/mcp", json=body, headers=headers | caller)
        response = await here.stack.enter_async_context(stream)
        if response.headers["content-type"] == "application/json":
            return json.loads(await response.aread())
        here.stack.push_async_callback((messages := events(response)).aclose)
        return await anext(messages)

    listen = rpc("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
    for message in (listen, tool_call("read")):
        answers = [await answer(each, message, {"elicitation": {}}) for each in (ANA, ANA, ANA, BO, ANA, BO)]
        assert ["error" in each for each in answers] == [False, False, True, False, True, True]

    again = rpc(
        "tools/call", {"name": "read", "arguments": {}, "requestState": answers[3]["result"]["requestState"]}
    )
    assert "another request" in (await answer(ANA, again, {"elicitation": {}}))["error"]["message"]
    assert "result" in await answer(BO, again, {"elicitation": {}})


async def test_a_worker_passes_on_a_sessions_request_with_its_credential(here):
    gateway = await here.serve("--workers", "2", **CALLERS, forward_headers=["authorization"])
    _, _, id = (await new_session(gateway, ANA))["mcp-session-id"].partition(".")
    for worker in (0, 1):  # One of the two is not the worker that has this connection.
        session = {"mcp-session-id": f"{worker}.{id}"}
        assert [await status(gateway, caller | session) for caller in (ANA, BO, {})] == [200, 404, 401]
    assert ["authorization" in each for each in here.upstream.headers("tools/call")] == [False, False]


async def test_a_worker_that_is_replaced_in_the_middle_of_a_save_lets_no_stranger_in(here):
    gateway = await here.serve("--workers", "2", **CALLERS)
    (here.folder / "workbench.toml").write_text("")
    for worker in here.process().children():
        if "--multiprocessing-fork" in worker.cmdline():
            worker.kill()
    await eventually(lambda: "ended with status" in here.log())
    answer = await gateway.mcp.post("/mcp", json=tool_call("read"))
    assert answer.status_code == 401 and "last caller was removed" in answer.text


async def test_callers_share_neither_an_upstream_session_nor_a_process(here):
    (here.folder / "server.py").write_text(STDIO_SERVER)
    gateway = await here.serve("--stdio", "local={python} server.py", **CALLERS)
    processes = []
    for caller in (ANA, BO, ANA):
        assert await status(gateway, caller) == 200
        about = await gateway.mcp.post("/mcp", json=tool_call("about"), headers=caller)
        processes.append(about.json()["result"]["structuredContent"]["pid"])
    for first, second, third in (
        processes,
        [each["mcp-session-id"] for each in here.upstream.headers("tools/call")],
    ):
        assert first == third != second
