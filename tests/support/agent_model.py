"""A stand-in for an agent's model, which follows a script. It speaks OpenAI's two APIs and Anthropic's."""

import inspect
import json
import secrets
from typing import NamedTuple

from aiohttp import web

from gateway.model.chat import text_of
from gateway.web.inference.dialects import turns

FULL = "That is all for now."
"""A reply after which the responses API says that the context is full."""


class Use(NamedTuple):
    """A call of the offered tool whose name ends like this, or else of a tool with this very name."""

    tool: str
    arguments: dict


class Seen:
    """One request."""

    def __init__(self, body):
        self.body, self.chat = body, turns(body)

    def said(self, role):
        return [text_of(turn) for turn in self.chat if turn["role"] == role]

    def offered(self, ending):
        """The tool's name, and its namespace if the client groups tools."""
        for tool in self.body.get("tools", ()):
            for each in tool.get("tools", [tool]):
                name = each.get("function", each).get("name", "")
                if name.replace("-", "_").endswith(ending.replace("-", "_")):
                    return name, tool["name"] if "tools" in tool else None
        return None


class AgentModel:
    """`script(seen)` gives a text or a Use. With `same_ids`, not even a call's id tells agents apart."""

    def __init__(self, script, same_ids=False):
        self.script, self.same_ids = script, same_ids
        self.received = []
        """The body of each request."""

    async def start(self, stack, port=0):
        app = web.Application(client_max_size=2**26)
        app.router.add_post("/v1/{api:chat/completions|responses|messages}", self._answer)
        runner = web.AppRunner(app, shutdown_timeout=0.01)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", port).start()
        self.origin = f"http://127.0.0.1:{runner.addresses[0][1]}"
        return self

    async def _answer(self, request):
        self.received.append(await request.read())
        seen = Seen(json.loads(self.received[-1]))
        step = self.script(seen)
        step = await step if inspect.isawaitable(step) else step
        call = None
        if isinstance(step, Use):
            id = f"call_{len(seen.said('tool')) if self.same_ids else secrets.token_hex(8)}"
            call = (id, *(seen.offered(step.tool) or (step.tool, None)), json.dumps(step.arguments))
        whole, events = _APIS[request.match_info["api"]](step, call)
        if not seen.body.get("stream"):
            return web.json_response(whole)
        stream = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)
        return web.Response(text=stream, content_type="text/event-stream")


def _chat(text, call):
    message = {"role": "assistant", "content": None if call else text}
    if call:
        id, name, _, arguments = call
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        ]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if call else "stop"}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 0,
        "model": "stand-in",
        "choices": [choice],
    }, ()


def _responses(text, call):
    item = {"id": f"item_{secrets.token_hex(8)}", "status": "completed"}
    if call:
        id, name, namespace, arguments = call
        item |= {"type": "function_call", "call_id": id, "name": name, "arguments": arguments}
        item |= {"namespace": namespace} if namespace else {}
    else:
        part = {"type": "output_text", "text": text, "annotations": []}
        item |= {"type": "message", "role": "assistant", "content": [part]}
    response = {"id": f"resp_{secrets.token_hex(8)}", "object": "response", "model": "stand-in"}
    tokens = 90_000 if text == FULL else 1
    usage = {"input_tokens": tokens, "output_tokens": 1, "total_tokens": tokens + 1}
    whole = response | {"status": "completed", "output": [item], "usage": usage}
    return whole, [
        {"type": "response.created", "response": response | {"status": "in_progress", "output": []}},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]


def _messages(text, call):
    if call:
        id, name, _, arguments = call
        block, start = (
            {"type": "tool_use", "id": id, "name": name, "input": json.loads(arguments)},
            {"input": {}},
        )
        delta = {"type": "input_json_delta", "partial_json": arguments}
    else:
        block, start, delta = (
            {"type": "text", "text": text},
            {"text": ""},
            {"type": "text_delta", "text": text},
        )
    usage, stop = {"input_tokens": 1, "output_tokens": 1}, {"stop_reason": "tool_use" if call else "end_turn"}
    message = {
        "id": f"msg_{secrets.token_hex(8)}",
        "type": "message",
        "role": "assistant",
        "model": "stand-in",
        "usage": usage,
    }
    return message | stop | {"content": [block]}, [
        {"type": "message_start", "message": message | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": block | start},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


_APIS = {"chat/completions": _chat, "responses": _responses, "messages": _messages}
