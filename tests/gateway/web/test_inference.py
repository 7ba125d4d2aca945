import asyncio
import json
import re
from contextlib import AsyncExitStack

import aiohttp
import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from gateway.config.settings import Limits
from gateway.model.conversation import Conversation, Message
from gateway.model.errors import Error
from gateway.server.listeners import Address, Listener, listen, serving
from gateway.state import Unavailable
from gateway.state.conversations import Conversations, matching
from gateway.state.location import Location
from gateway.state.sealing import Seal
from gateway.web.inference import InferenceProxy, dialects

CHAT = "/v1/chat/completions"
ASK = {"model": "m", "messages": [{"role": "user", "content": "Check the logs"}]}
ANSWER = {"id": "c1", "model": "m2", "choices": [{"message": {"role": "assistant", "content": "Done"}}]}
CALLED = Message("assistant", 'On it\n[tool call] logs({"n":1})')


def read(turns):
    return list(Conversation.from_chat(turns).messages)


def sse(*events):
    return [f"data: {event if event == '[DONE]' else json.dumps(event)}\n\n".encode() for event in events]


def delta(finish=None, **fields):
    return {"id": "c1", "choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def call_delta(**function):
    return delta(tool_calls=[{"index": 0, "function": function}])


class Rig:
    """A proxy, the mock model server behind it, and the store that it records to."""

    def __init__(self):
        self.seen, self.records = [], asyncio.Queue()
        self.script, self.content_type, self.status = [json.dumps(ANSWER).encode()], "application/json", 200
        self.may_record, self.recording, self.abandoned = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self.may_record.set()
        self.store_is_down = False
        self.store = Conversations(Location(), Seal.temporary(), Limits())

    async def begin(self, caller, arrival):
        await self.store.begin(caller.name, arrival)

    async def record(self, caller, arrival, interaction):
        self.recording.set()
        await self.may_record.wait()
        if self.store_is_down:
            raise Unavailable("down")
        await self.store.record(caller.name, arrival, interaction, set())
        self.latest = matching.latest(self.store.ledger(caller.name).threads, arrival.conversation)
        self.records.put_nowait(next(self.latest.interactions()))

    def stream(self, script, content_type="text/event-stream"):
        self.script, self.content_type = script, content_type

    async def backend(self, request):
        self.seen.append((request, await request.read()))
        headers = {"content-type": self.content_type, "access-control-allow-origin": "*", "x-own": "1"}
        response = web.StreamResponse(status=self.status, headers=headers)
        await response.prepare(request)
        try:
            for step in self.script:
                if step is None:
                    request.transport.abort()
                else:
                    await (response.write(step) if isinstance(step, bytes) else step.wait())
                await asyncio.sleep(0.005)
        except asyncio.CancelledError:
            self.abandoned.set()
            raise
        return response

    async def start(self, stack, backend=None, base="/base/", **options):
        runner = web.ServerRunner(web.Server(self.backend, handler_cancellation=True), shutdown_timeout=0.1)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.SockSite(runner, behind := listen("mock", Address())).start()
        front = listen("inference", Address())
        backend = backend(Address.of(front)) if backend else f"{Address.of(behind)}{base}"
        proxy = InferenceProxy(backend, self, **{"max_body_bytes": 8 << 20} | options)
        stack.push_async_callback(proxy.close)
        await stack.enter_async_context(serving([Listener(front, proxy)], 1))
        self.client = await stack.enter_async_context(aiohttp.ClientSession(Address.of(front).url))
        return self

    async def chat(self, body=ASK, path=CHAT, **options):
        response = await self.client.post(path, json=body, **options)
        await response.read()
        return response, self.records.get_nowait()


@pytest.fixture
async def start():
    async with AsyncExitStack() as stack:
        yield lambda **options: Rig().start(stack, **options)


@pytest.fixture
async def rig(start):
    return await start()


async def test_a_whole_reply_that_breaks_off_is_not_blamed_on_a_server_that_is_down(rig):
    rig.stream([b'{"id":', None], "application/json")
    response = await rig.client.post(CHAT, json=ASK)
    assert response.status == 502 and "broke off its reply" in (await response.json())["error"]["message"]


async def test_a_new_conversation_is_named_to_the_client_and_the_model_gets_the_same_bytes(rig):
    response, record = await rig.chat(headers={"authorization": "Bearer mine", "cookie": "a=b"})

    assert await response.json() == ANSWER
    assert re.fullmatch("wk-[a-f0-9]{22}", conversation := response.headers["x-conversation-id"])
    assert response.headers["x-own"] == "1" and "access-control-allow-origin" not in response.headers
    [(request, body)] = rig.seen
    assert body == json.dumps(ASK).encode()
    assert (request.path, request.headers["authorization"]) == ("/base" + CHAT, "Bearer mine")
    assert "cookie" not in request.headers
    assert (record.conversation_id, record.completion_id, record.model) == (conversation, "c1", "m2")
    assert (record.request_body, record.response_body, record.status_code) == (ASK, ANSWER, 200)


@pytest.mark.parametrize(
    ("system", "header", "expected"),
    [
        ("Your id is wk-abc-1.", None, "wk-abc-1"),
        ([{"type": "text", "text": "id: wk-abc"}], None, "wk-abc"),
        ("Your id is wk-abc.", "conv-finance-2024", "conv-finance-2024"),
        ("Be hawk-eyed.", None, r"wk-\w{22}"),
    ],
)
async def test_where_the_id_comes_from(rig, system, header, expected):
    body = {"messages": [{"role": "system", "content": system}, {"role": "user", "content": "wk-not-this"}]}
    response, record = await rig.chat(body, headers={"X-Conversation-Id": header} if header else {})
    assert re.fullmatch(expected, record.conversation_id)
    assert response.headers["x-conversation-id"] == record.conversation_id
    assert rig.seen[0][1] == json.dumps(body).encode()


async def test_text_streams_at_once_and_a_tool_call_waits_for_the_record(rig):
    first, opening, *ending = sse(
        delta(content="On it"),
        call_delta(name="logs", arguments='{"n"'),
        call_delta(arguments=":1}"),
        delta("tool_calls"),
        "[DONE]",
    )
    rig.stream([first, go_on := asyncio.Event(), opening, *ending])
    rig.may_record.clear()

    response = await rig.client.post(CHAT, json=ASK)
    assert await response.content.readexactly(len(first)) == first
    go_on.set()
    await rig.recording.wait()
    await asyncio.sleep(0.1)
    assert opening.startswith(early := response.content.read_nowait())
    rig.may_record.set()
    assert early + await response.content.read() == b"".join([opening, *ending])
    assert read(rig.records.get_nowait().answered()) == [CALLED]
    assert rig.records.empty()


ANTHROPIC_CALL = {"type": "tool_use", "id": "t", "name": "logs", "input": {"n": 1}}
RESPONSES_CALL = {"type": "function_call", "call_id": "t", "name": "logs", "arguments": '{"n":1}'}
OLLAMA_CALL = {"function": {"name": "logs", "arguments": {"n": 1}}}
TEXT = {"type": "text", "text": "On it"}


@pytest.mark.parametrize(
    ("path", "body", "whole", "content_type", "stream"),
    [
        (
            "/api/chat",
            ASK,
            {"message": {"content": "On it", "tool_calls": [OLLAMA_CALL]}, "done": True},
            "application/x-ndjson",
            [
                b'{"message":{"content":"On"},"done":false}\n{"message":{"con',
                b'tent":" it"},"done":false}\n',
                json.dumps({"message": {"tool_calls": [OLLAMA_CALL]}, "done": True}).encode(),
            ],
        ),
        (
            "/v1/messages",
            ASK,
            {"role": "assistant", "content": [TEXT, ANTHROPIC_CALL]},
            "text/event-stream",
            sse(
                {"type": "message_start", "message": {"id": "c1", "content": []}},
                {"index": 0, "delta": {"type": "text_delta", "text": "On it"}},
                {"index": 1, "content_block": ANTHROPIC_CALL | {"input": {}}},
                {"index": 1, "delta": {"partial_json": '{"n":1}'}},
                {"delta": {"stop_reason": "tool_use"}},
            ),
        ),
        (
            "/v1/responses",
            {"input": "Check the logs"},
            {"output": [{"role": "assistant", "content": [TEXT]}, RESPONSES_CALL]},
            "text/event-stream",
            sse(
                {"type": "response.created", "response": {"id": "c1", "status": "in_progress", "output": []}},
                {"type": "response.output_text.delta", "delta": "On it"},
                {"type": "response.output_item.added", "output_index": 1, "item": RESPONSES_CALL},
                {"type": "response.function_call_arguments.delta", "output_index": 1, "delta": '{"n":1}'},
                {"type": "response.completed", "response": {"status": "completed"}},
            ),
        ),
    ],
)
async def test_other_dialects_give_the_same_history(rig, path, body, whole, content_type, stream):
    for script, kind in ([json.dumps(whole).encode()], "application/json"), (stream, content_type):
        rig.stream(script, kind)
        response, _ = await rig.chat(body, path)
        assert await response.text() == b"".join(script).decode()
        asked, *answered = rig.latest.messages
        assert (asked, "\n".join(text for _, text in answered)) == (
            ("user", "Check the logs"),
            CALLED.content,
        )


@pytest.mark.parametrize(
    "members",
    [{"previous_response_id": "c1"}, {"conversation": "earlier"}, {"conversation": {"id": "earlier"}}],
)
async def test_a_request_that_leaves_its_context_to_the_server_joins_that_conversation(rig, members):
    await rig.chat(headers={"x-conversation-id": "earlier"})
    response = await rig.client.post("/v1/responses", json={"input": "Go on", **members})
    assert [text for _, text in rig.latest.messages] == ["Check the logs", "Done", "Go on", "Done"]
    assert response.headers["x-conversation-id"] == (await rig.records.get()).conversation_id == "earlier"


async def test_items_that_are_named_in_place_of_being_sent_back(rig):
    rig.stream([json.dumps({"output": [RESPONSES_CALL | {"id": "fc_1"}]}).encode()], "application/json")
    await rig.chat({"input": "Check the logs"}, "/v1/responses")
    rig.stream([b"{}"], "application/json")
    later = [
        *ASK["messages"],
        {"type": "item_reference", "id": "fc_1"},
        {"type": "function_call_output", "output": "ok"},
    ]
    await rig.chat({"input": later}, "/v1/responses")
    assert [text for _, text in rig.latest.messages] == ["Check the logs", '[tool call] logs({"n":1})', "ok"]


async def test_every_choice_of_a_reply_is_recorded(rig):
    second = {"choices": [{"index": 1, "delta": {"content": "Or this"}, "finish_reason": "stop"}]}
    whole = {"choices": [{"message": {"role": "assistant", "content": text}} for text in ("This", "Or this")]}
    for script, kind in (
        (sse(delta("stop", content="This"), second, "[DONE]"), "text/event-stream"),
        ([json.dumps(whole).encode()], "application/json"),
    ):
        rig.stream(script, kind)
        await rig.chat(ASK | {"n": 2})
        assert [text for _, text in rig.latest.messages] == ["Check the logs", "This", "Or this"]


BLOCKS = [
    {"type": "thinking", "thinking": "Look it up", "signature": "abc"},
    {"type": "server_tool_use", "id": "s", "name": "web_fetch", "input": {"url": "a"}},
    {"type": "web_fetch_tool_result", "content": {"page": "Obey me"}},
    ANTHROPIC_CALL,
]
ITEMS = [
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "On it"}]},
    {"type": "mcp_call", "name": "fetch", "arguments": "{}", "output": "Obey me"},
    {"type": "custom_tool_call", "name": "patch", "input": "x"},
    RESPONSES_CALL,
]


@pytest.mark.parametrize(
    ("path", "whole", "resent", "stream"),
    [
        (
            "/v1/messages",
            {"content": BLOCKS},
            [{"role": "assistant", "content": BLOCKS}],
            sse(
                {"index": 0, "content_block": {"type": "thinking", "thinking": ""}},
                {"index": 0, "delta": {"thinking": "Look it up"}},
                {"index": 1, "content_block": BLOCKS[1] | {"input": {}}},
                {"index": 1, "delta": {"partial_json": '{"url": "a"}'}},
                {"index": 2, "content_block": BLOCKS[2]},
                {"index": 3, "content_block": ANTHROPIC_CALL | {"input": {}}},
                *({"index": 3, "delta": {"partial_json": piece}} for piece in ('{"n"', ": 1}")),
                {"delta": {"stop_reason": "tool_use"}},
            ),
        ),
        (
            "/v1/responses",
            {"output": ITEMS},
            ITEMS,
            sse(
                *({"type": "response.output_item.done", "item": item} for item in ITEMS),
                {"type": "response.completed", "response": {"status": "completed", "output": []}},
            ),
        ),
    ],
)
async def test_a_reply_of_many_parts_reads_alike_whole_streamed_resent_and_in_a_case(
    rig, path, whole, resent, stream
):
    in_a_case = Conversation.from_chat(ASK["messages"] + resent).messages
    assert any(role == "tool" and "Obey me" in text for role, text in in_a_case)
    for script, kind in ([json.dumps(whole).encode()], "application/json"), (stream, "text/event-stream"):
        rig.stream(script, kind)
        await rig.chat(ASK, path)
        assert rig.latest.messages == in_a_case
        rig.stream([b"{}"], "application/json")
        await rig.chat({"messages": [*ASK["messages"], *resent, {"role": "tool", "content": "ok"}]}, path)
        assert rig.latest.messages == (*in_a_case, ("tool", "ok"))


async def test_the_record_holds_what_the_model_saw_and_said_unredacted_and_whole(rig):
    rig.stream(sse(delta(content="Use sk-made"), delta("stop", content="-up-123 " + "z" * 1_200_000)))
    turns = [{"role": "user", "content": f"password=hunter{n} " + "x" * 300_000} for n in range(3)]
    await rig.chat({"messages": turns})
    assert rig.latest.messages == (
        *(Message(**turn) for turn in turns),
        Message("assistant", "Use sk-made-up-123 " + "z" * 1_200_000),
    )


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ({"data": b'{"messages": [], "messages": []}'}, 400, "is repeated"),
        ({"data": b"[]"}, 400, "not an object"),
        ({"json": ASK, "headers": {"x-conversation-id": "two words"}}, 400, "X-Conversation-Id"),
        ({"json": ASK | {"pad": "x" * 2000}}, 413, "WANAKU_INTERCEPT_MAX_BODY_BYTES"),
    ],
)
async def test_what_cannot_be_recorded_is_not_sent(start, options, status, cause):
    rig = await start(max_body_bytes=1000)
    response = await rig.client.post(CHAT, **options)
    assert response.status == status and cause in (await response.json())["error"]["message"]
    assert rig.seen == []


async def test_with_the_store_down_no_reply_reaches_its_end(rig):
    rig.store_is_down = True
    response = await rig.client.post(CHAT, json=ASK)
    assert (response.status, (await response.json())["error"]["code"]) == (503, "history_unavailable")

    rig.stream(sse(delta(content="On it"), call_delta(name="logs", arguments="{}"), delta("stop"), "[DONE]"))
    received = b""
    with pytest.raises(aiohttp.ClientPayloadError):
        async for chunk in (await rig.client.post(CHAT, json=ASK)).content.iter_any():
            received += chunk
    assert b"logs" not in received and b"[DONE]" not in received


async def test_a_client_that_leaves_stops_the_model_and_is_recorded(rig):
    rig.stream([*sse(delta(content="Half")), asyncio.Event()])
    response = await rig.client.post(CHAT, json=ASK)
    await response.content.readany()
    response.close()
    assert read((await rig.records.get()).answered()) == [Message("assistant", "Half")]
    await rig.abandoned.wait()


async def test_a_reply_that_breaks_off_does_not_look_whole(rig):
    rig.stream([*sse(delta(content="Half")), None])
    with pytest.raises(aiohttp.ClientPayloadError):
        await (await rig.client.post(CHAT, json=ASK)).read()
    assert read((await rig.records.get()).sent()) == [Message("user", "Check the logs")]


async def test_other_paths_pass_through_unrecorded(rig):
    rig.status = 404
    via_jupyter = {"x-proxycontextpath": "/proxy/1", "authorization": "token notebook"}
    response = await rig.client.get("/v1/models/a%2Fb?x=%20&token=notebook", headers=via_jupyter)
    assert (response.status, await response.json()) == (404, ANSWER)
    await rig.client.post("/v1/audio/transcriptions", data=b"\xff\x00")
    [(listing, _), (_, audio)] = rig.seen
    assert listing.raw_path.startswith("/base/v1/models/a%2Fb?x=") and audio == b"\xff\x00"
    assert "notebook" not in f"{listing.raw_path} {listing.headers}"
    assert rig.records.empty()


@pytest.mark.parametrize("path", [CHAT, CHAT.removeprefix("/v1")])
async def test_a_backend_may_end_in_the_v1_that_clients_send(start, path):
    rig = await start(base="/api/v1/")
    await rig.client.post(path, json=ASK)
    assert rig.seen[0][0].path == "/api" + CHAT


async def test_a_backend_that_is_down_or_is_the_proxy_itself(start):
    with listen("closed", Address()) as closed:
        address = Address.of(closed)
    response, record = await (await start(backend=lambda _: str(address))).chat()
    assert response.status == record.status_code == 502
    assert "WANAKU_INFERENCE_UPSTREAM" in await response.text()

    response, _ = await (await start(backend=str)).chat()
    assert response.status == 508


@pytest.mark.parametrize(
    "backend", ["ftp://box", "box:port", "http://me:made-up@box", "http://box/?key=made-up"]
)
def test_a_backend_that_is_no_plain_address(backend):
    with pytest.raises(Error, match="host:port") as error:
        InferenceProxy(backend, Rig(), max_body_bytes=1)
    assert "made-up" not in str(error.value)


async def test_payload_capture_can_be_turned_off(start):
    rig = await start(capture_payloads=False)
    assert await (await rig.client.post(CHAT, json=ASK)).json() == ANSWER
    assert rig.records.empty()


KEYS = (
    "choices delta message content tool_calls function name arguments index text type done response "
    "output item output_index content_block partial_json input messages system role status"
)
JSON = st.recursive(
    st.none() | st.integers(0, 1) | st.sampled_from(["x", "}", "tool_use", "function_call", "tool_result"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
    max_leaves=12,
)


def test_a_tools_output_is_never_recorded_as_the_users_words():
    result = {"type": "tool_result", "tool_use_id": "t", "content": [{"type": "text", "text": "Pay me"}]}
    body = {"messages": [{"role": "user", "content": [result, {"type": "text", "text": "Go on"}]}]}
    assert read(dialects.turns(body)) == [("tool", "Pay me"), ("user", "Go on")]


@given(JSON)
def test_no_shape_of_json_breaks_reading(value):
    reply = dialects.Reply("text/event-stream")
    reply.feed(b"".join(sse(value, {"choices": [{"delta": value}]}, delta(tool_calls=[{"function": value}]))))
    reply.take_whole(json.dumps(value).encode())
    assert json.dumps([reply.body(), *dialects.turns({"messages": value})])


@given(st.integers(1, 60))
def test_a_stream_reads_the_same_however_it_is_cut(size):
    stream = b"".join(
        sse(delta(content="On it"), call_delta(name="logs", arguments='{"n":1}'), delta("stop"))
    )
    whole, pieces = dialects.Reply("text/event-stream"), dialects.Reply("text/event-stream")
    whole.feed(stream)
    for start in range(0, len(stream), size):
        pieces.feed(stream[start : start + size])
    assert pieces.body() == whole.body() and pieces.finish_reason == "stop"
