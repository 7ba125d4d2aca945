"""Clients that stall and servers that flood, against a real gateway. None may cost another its call."""

import asyncio
import json
import socket
from contextlib import suppress

import httpx
import pytest
import trustme
from aiohttp import web

from tests.support import flooding_server
from tests.support.deployments import covers
from tests.support.mcp_gateway import STREAMING, events, modern, rpc, tool_call
from tests.support.mcp_scripted import event, open_stream, result, tool
from tests.support.services import ScriptedModel, eventually

MB = 1_000_000
HASTY = {"transfer_timeout_ms": 500}
LARGE_SERVER = """
import json, sys
for message in map(json.loads, sys.stdin):
    size = message.get("params", {}).get("arguments", {}).get("size", 0)
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}},
        "tools/list": {"tools": [{"name": "piped"}]},
        "tools/call": {"content": [{"type": "text", "text": "x" * size}]},
    }.get(message["method"], {})
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "result": result, "id": message["id"]}), flush=True)
"""


async def sized(request, message):
    arguments = message["params"]["arguments"]
    value = {"content": [{"type": "text", "text": "x" * arguments.get("size", 0)}]}
    if not arguments.get("streamed"):
        return result(message, value)
    stream = await open_stream(request)
    await stream.write(event({"id": message["id"], "result": value}))
    return stream


def post(path, body, *headers, length=None):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    lines = [f"POST {path} HTTP/1.1", "host: localhost", f"content-length: {length or len(body)}", *headers]
    return "\r\n".join([*lines, "", ""]).encode() + body


class Client:
    """A bare socket, which takes in little unless it is read."""

    def __init__(self, here, listener):
        self.socket = here.stack.enter_context(socket.socket())
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16_384)
        self.socket.connect(("127.0.0.1", listener.base_url.port))
        self.socket.setblocking(False)

    async def send(self, data):
        await asyncio.get_running_loop().sock_sendall(self.socket, data)
        return self

    async def read(self, most=MB):
        async with asyncio.timeout(30):
            with suppress(ConnectionError):
                return await asyncio.get_running_loop().sock_recv(self.socket, most)
        return b""

    async def rest(self):
        received = bytearray()
        while chunk := await self.read():
            received += chunk
        return bytes(received)

    async def refusal(self):
        head, _, body = (await self.rest()).partition(b"\r\n\r\n")
        return int(head.split()[1]), json.loads(body)["error"]


def reason(answer):
    return answer.get("error", {}).get("data", {}).get("reason_code")


async def ask(gateway, name="read", **arguments):
    return await gateway.rpc("tools/call", {"name": name, "arguments": arguments})


def uploads(gateway):
    token = f"authorization: {gateway.management.headers['authorization']}"
    return [
        (gateway.mcp, "/mcp", ()),
        (gateway.inference, "/v1/chat/completions", ()),
        (gateway.management, "/api/v1/forwards", (token,)),
    ]


@covers("limits.transfer_timeout_ms")
async def test_a_client_that_stalls_or_drips_in_a_request_is_cut_off(here):
    gateway = await here.serve(limits=HASTY)

    async def drip(client):
        with suppress(ConnectionError):
            while True:
                await client.send(b"a")
                await asyncio.sleep(0.05)

    async def stall(listener, start, drips):
        client = await Client(here, listener).send(start)
        if drips:
            here.stack.callback(asyncio.create_task(drip(client)).cancel)
        status, error = await client.refusal()
        assert status == 408
        assert "transfer_timeout_ms" in (error if listener is gateway.management else error["message"])

    await asyncio.gather(
        *(
            stall(listener, start, drips)
            for listener, path, headers in uploads(gateway)
            for start in (b"POST / HTTP/1.1\r\nx-slow: ", post(path, b" " * 50_000, *headers, length=MB))
            for drips in (False, True)
        )
    )
    assert await Client(here, gateway.mcp).rest() == b""
    answered = await Client(here, gateway.mcp).send(post("/nowhere", b"", length=MB))
    assert await answered.read(12) == b"HTTP/1.1 404"
    here.stack.callback(asyncio.create_task(drip(answered)).cancel)
    assert b"HTTP/1.1 " not in await answered.rest()
    assert await gateway.call() == "ok"
    assert "Traceback" not in here.log()


async def test_headers_trailers_and_pipelined_requests_are_bounded(here):
    here.upstream.handlers["tools/call"] = lambda *_: asyncio.Event().wait()
    gateway = await here.serve()
    chunked = b"POST /mcp HTTP/1.1\r\nhost: localhost\r\ntransfer-encoding: chunked\r\n\r\n1\r\n{\r\n0\r\n"
    for start in (b"POST /mcp HTTP/1.1\r\n", chunked):
        client = await Client(here, gateway.mcp).send(start + b"x-long: ")
        with pytest.raises(ConnectionError):
            await client.send(b"a" * 50 * MB)
    assert here.log().count("the headers are larger than") == 2
    assert await (await Client(here, gateway.mcp).send(post("/mcp", tool_call("read")) * 200)).rest() == b""


@pytest.mark.parametrize("header", ["accept: application/json", "connection: close"])
async def test_a_client_that_does_not_read_is_cut_off_and_its_room_is_free_again(here, header):
    here.upstream.handlers["tools/call"] = sized
    gateway = await here.serve(limits=HASTY | {"buffer_bytes": 20 * MB})
    client = await Client(here, gateway.mcp).send(post("/mcp", tool_call("read", {"size": 12 * MB}), header))
    await eventually(lambda: "stopped reading" in here.log())
    assert len(await client.rest()) < 12 * MB
    assert "result" in await ask(gateway, size=12 * MB, streamed="close" in header)
    assert "Traceback" not in here.log()


async def test_a_slow_link_and_a_quiet_stream_are_left_alone(here):
    async def answer(request, message):
        if message["params"]["arguments"].get("waits"):
            await done.wait()
        return await sized(request, message)

    async def slow_upload():
        client, request = Client(here, gateway.mcp), post("/mcp", tool_call("read", {"text": "x" * 40_000}))
        for start in range(0, len(request), 1000):
            await client.send(request[start : start + 1000])
            await asyncio.sleep(0.06)
        assert (await client.read()).startswith(b"HTTP/1.1 200")

    async def slow_download():
        request = post("/mcp", tool_call("read", {"size": 12 * MB}), "connection: close")
        client, received = await Client(here, gateway.mcp).send(request), b""
        for _ in range(40):  # Far less than the system's buffer, which the gateway filled at once.
            received += await client.read(8000)
            await asyncio.sleep(0.06)
        assert len(received + await client.rest()) > 12 * MB

    done = asyncio.Event()
    here.upstream.handlers["tools/call"] = answer
    gateway = await here.serve(limits={"transfer_timeout_ms": 1000})
    session = (await gateway.mcp.post("/mcp", json=rpc("initialize"))).headers["mcp-session-id"]
    async with gateway.mcp.stream("GET", "/mcp", headers=STREAMING | {"mcp-session-id": session}) as quiet:
        waiting = asyncio.create_task(ask(gateway, waits=True))
        await asyncio.gather(slow_upload(), slow_download())
        done.set()
        assert "result" in await waiting
        here.upstream.tools.append(tool("new"))
        await gateway.data("POST", "/forwards/ops/refreshes")
        assert (await anext(events(quiet)))["method"] == "notifications/tools/list_changed"


@covers("limits.buffer_bytes")
async def test_past_the_budget_large_messages_are_refused_and_small_calls_go_on(here):
    async def chat(request):
        size = (await request.json()).get("size", 0)
        return web.json_response({"choices": [{"message": {"role": "assistant", "content": "x" * size}}]})

    async def talk(**more):
        body = {"messages": [{"role": "user", "content": "hello"}], **more}
        return await gateway.inference.post("/v1/chat/completions", json=body)

    app = web.Application(client_max_size=10 * MB)
    app.router.add_post("/v1/chat/completions", chat)
    await (runner := web.AppRunner(app, shutdown_timeout=0.01)).setup()
    here.stack.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    here.upstream.handlers["tools/call"] = sized
    here.upstream.tools.append(tool("wordy", description="x" * 300_000))
    gateway = await here.serve(
        *("--inference-upstream", f"127.0.0.1:{runner.addresses[0][1]}"),
        limits={"buffer_bytes": MB},
        servers={"local": {"command": "{python}", "args": ["-c", LARGE_SERVER]}},
    )
    unread = await Client(here, gateway.mcp).send(post("/mcp", tool_call("read", {"size": 12 * MB})))
    assert await unread.read(12) == b"HTTP/1.1 200"  # Alone, it fits.

    calls = len(here.upstream.bodies("tools/call"))
    refused = await gateway.mcp.post("/mcp", json=tool_call("read", {"text": "x" * MB}))
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "5")
    assert reason(refused.json()) == "buffers_full"
    assert "did not run" in refused.json()["error"]["message"]
    assert len(here.upstream.bodies("tools/call")) == calls
    for answer in (
        await ask(gateway, size=MB),
        await ask(gateway, size=MB, streamed=True),
        await ask(gateway, "piped", size=MB),
    ):
        assert (answer["id"], reason(answer)) == (1, "buffers_full")
        assert "has run" in answer["error"]["message"]
    assert reason(await gateway.rpc("tools/list")) == "buffers_full"
    for response in (await talk(padding="x" * MB), await talk(size=MB)):
        assert (response.status_code, response.json()["error"]["code"]) == (503, "buffers_full")
    for request in (("POST", "/forwards", {"name": "x" * 500_000}), ("GET", "/tools")):
        status, error = await gateway.refusal(*request)
        assert (status, "buffer_bytes" in error) == (503, True)

    assert "result" in await ask(gateway, text="x" * 100_000, size=100_000)
    assert "result" in await ask(gateway, "piped", size=100_000)
    assert (await talk(padding="x" * 100_000, size=100_000)).status_code == 200
    assert await gateway.get("/forwards")

    unread.socket.close()

    async def is_all_free():
        return "result" in await ask(gateway, size=2 * MB)  # Larger than the budget, so it must be alone.

    await eventually(is_all_free)
    assert "Traceback" not in here.log()


async def test_a_chat_of_too_many_values_is_refused_and_other_bodies_pass(here):
    await (model := ScriptedModel()).start(here.stack)
    gateway = await here.serve("--inference-upstream", model.origin, limits={"body_values": 100})
    turn = {"role": "user", "content": "hello"}
    for path, body, status in [
        ("/v1/chat/completions", {"messages": [turn] * 30}, 200),
        ("/v1/chat/completions", {"messages": [turn] * 40}, 413),
        ("/invocations", {"Messages": [turn] * 40}, 413),
        ("/invocations", {"input": [1] * 200}, 404),  # The model server's own answer.
    ]:
        assert (await gateway.inference.post(path, json=body)).status_code == status
    assert len(model.prompts) == 1


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_lone_call_is_not_refused_for_its_own_request(here, streamed):
    here.upstream.handlers["tools/call"] = sized
    gateway = await here.serve(limits={"buffer_bytes": MB})
    assert "result" in await ask(gateway, text="x" * MB, size=MB, streamed=streamed)


async def test_a_result_counts_once_though_its_server_leaves_the_stream_open(here):
    async def never_ending(request, message):
        stream = await sized(request, message)
        await asyncio.Event().wait()
        return stream

    here.upstream.handlers["tools/call"] = never_ending
    gateway = await here.serve(limits={"buffer_bytes": MB})
    for _ in range(3):
        assert "result" in await ask(gateway, size=2 * MB, streamed=True)


async def test_a_result_counts_while_its_event_is_still_arriving(here):
    async def endless(request, message):
        stream = await open_stream(request)
        await stream.write(b"data: ")
        for _ in range(40):
            await stream.write(b"x" * 50_000)
            await asyncio.sleep(0.002)
        await asyncio.Event().wait()

    here.upstream.handlers["tools/call"] = endless
    gateway = await here.serve(limits={"buffer_bytes": MB})
    calls = [asyncio.create_task(ask(gateway)) for _ in range(2)]
    [refused], [waiting] = await asyncio.wait(calls, return_when=asyncio.FIRST_COMPLETED)
    waiting.cancel()
    assert reason(refused.result()) == "buffers_full"


async def test_with_tls_a_reader_that_stalls_is_cut_off_and_another_is_served(here, tmp_path):
    here.upstream.handlers["tools/call"] = sized
    trustme.CA().issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(
        pem := tmp_path / "a.pem"
    )
    gateway = await here.serve("--tls-cert", str(pem), limits={"transfer_timeout_ms": 1000})
    async with gateway.mcp.stream("POST", "/mcp", json=tool_call("read", {"size": 16 * MB})) as unread:
        await eventually(lambda: "stopped reading" in here.log())
        with pytest.raises(httpx.TransportError):
            await unread.aread()
    assert "result" in await ask(gateway, size=3 * MB)
    assert "Traceback" not in here.log()


@pytest.mark.parametrize(
    ("stream", "line"),
    [("stderr", "again\n"), ("stderr", "no end of line"), ("stdout", '{"method":"notifications/message"}\n')],
)
async def test_a_flooding_server_is_made_to_wait(here, stream, line):
    """The gateway's CPU time is compared with the time that passed, which a busy machine only lengthens."""
    gateway = await here.serve(servers={"noisy": {"command": "{python}", "args": [flooding_server.__file__]}})
    assert await gateway.call("flood", {"stream": stream, "line": line}) == "ok"
    loop, process = asyncio.get_running_loop(), here.process()
    began, used = loop.time(), sum(process.cpu_times()[:2])
    await asyncio.sleep(1)
    assert sum(process.cpu_times()[:2]) - used < 0.4 * (loop.time() - began)
    assert await gateway.call() == "ok"


async def test_the_last_output_after_a_flood_is_logged_without_secrets(here):
    server = {"command": "{python}", "args": [flooding_server.__file__], "env": {"KEY": "hunter2-hunter2"}}
    gateway = await here.serve(servers={"noisy": server})
    words = {"stream": "stderr", "line": "again\n", "times": 200_000, "last_words": "bad key hunter2-hunter2"}
    await gateway.call("flood", words)
    await eventually(lambda: "ended with status 3" in here.log())
    assert "bad key [REDACTED]" in here.log()
    assert here.log().count("again\n") == 19


@pytest.mark.parametrize("workers", ["1", "2"])
async def test_a_stop_refuses_new_connections_while_it_waits_for_a_call(here, workers):
    may_end = asyncio.Event()

    async def slow(request, message):
        await may_end.wait()
        return result(message, {"content": []})

    def is_refused():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", gateway.mcp.base_url.port)) != 0

    here.upstream.handlers["tools/call"] = slow
    gateway = await here.serve("--workers", workers, "--grace-seconds", "20")
    calling = asyncio.create_task(gateway.call("read"))
    await eventually(lambda: here.upstream.bodies("tools/call"))
    (process := here.process()).terminate()
    await eventually(is_refused)
    may_end.set()
    assert await calling == "ok"
    await eventually(lambda: not process.is_running())
    assert "ERROR" not in here.log()


@pytest.mark.parametrize("flags", [(), ("--workers", "2"), ("--grace-seconds", "600")], ids=str)
async def test_a_stop_tells_each_client_whether_its_call_may_have_run(here, flags):
    async def slow(request, message):
        stream = await open_stream(request)
        if token := message["params"].get("_meta", {}).get("progressToken"):
            progress = {"progressToken": token, "progress": 1}
            await stream.write(event({"method": "notifications/progress", "params": progress}))
        await asyncio.Event().wait()

    async def call(message, headers):
        response = await gateway.mcp.post("/mcp", json=message, headers=headers)
        assert response.status_code == 200
        is_streamed = "event-stream" in response.headers["content-type"]
        assert is_streamed == ("progressToken" in message["params"].get("_meta", {}))
        return [each async for each in events(response)][-1] if is_streamed else response.json()

    model = await here.model()
    model.reply = lambda prompt: asyncio.Event().wait() if "ponder" in prompt else "{}"
    here.upstream.handlers["tools/call"] = slow
    gateway = await here.serve(
        *flags, "--inference-upstream", model.origin, limits={"model_timeout_ms": 10**6}
    )
    opened = await gateway.mcp.post("/mcp", json=rpc("initialize"))
    session = STREAMING | {"mcp-session-id": opened.headers["mcp-session-id"]}
    streamed = {"name": "read", "_meta": {"progressToken": 1}}
    requests = [
        (tool_call("read", id="a"), session),
        (rpc("tools/call", streamed, "b"), session),
        modern(tool_call("read", id="c")),
        modern(rpc("tools/call", streamed, "d")),
        modern(tool_call("read", {"text": "ponder"}, "e")),
    ]
    calls = asyncio.gather(*(call(*each) for each in requests))
    chat = {"messages": [{"role": "user", "content": "ponder"}]}
    chatting = asyncio.create_task(gateway.inference.post("/v1/chat/completions", json=chat))
    await eventually(lambda: len(here.upstream.bodies("tools/call")) == 4 and len(model.prompts) == 6)

    (process := here.process()).terminate()
    if "600" in flags:
        await eventually(lambda: "Stopping" in here.log())
        process.terminate()
    expected = {"a": True, "b": True, "c": True, "d": True, "e": False}
    assert {each["id"]: each["error"]["data"] for each in await calls} == {
        id: {"reason_code": "gateway_stopped", "may_have_run": ran} for id, ran in expected.items()
    }
    assert ((await chatting).status_code, reason((await chatting).json())) == (503, "gateway_stopped")
    await eventually(lambda: not process.is_running())
    assert "Traceback" not in here.log()

    audited = (await (await here.serve()).get("/audit/events", reason_code="gateway_stopped"))["events"]
    assert {each["request_id"]: each["attributes"]["may_have_run"] for each in audited} == expected
    assert {(each["target"], each["namespace"]) for each in audited} == {("read", "default")}
