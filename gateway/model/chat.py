"""OpenAI chat messages: the one form in which a conversation is kept, whatever dialect it was spoken in.

The inference proxy and a case's `history` both come through here, so a judge sees them alike. No text is left
out. Only the bytes of images, audio and files are, since no judge is shown those.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from gateway.model import jsontext
from gateway.model.jsonvalue import as_text, dig, items, members

ChatMessage = dict[str, Any]

_CALL_TYPES = ("tool_use", "server_tool_use", "mcp_tool_use")
_OPAQUE_KEYS = ("signature", "encrypted_content", "encrypted_index", "file_data", "cache_control")


def read_turns(turns: Iterable[Any]) -> list[ChatMessage]:
    """From OpenAI's, Anthropic's or Ollama's turns. Reading the result again changes nothing."""
    chat = []
    for turn in turns:
        if (
            type(turn) is dict
            and len(turn) == 2
            and type(turn.get("content")) is type(turn.get("role")) is str
        ):
            chat.append(turn)  # Most are like this, and a client resends them all with each request.
        else:
            chat += map(_message, _split_by_role(turn))
    return chat


def text_of(message: ChatMessage) -> str:
    content = message.get("content")
    if len(message) == 2 and isinstance(content, str):
        return content
    parts = [part["text"] for part in content] if isinstance(content, list) else [content]
    return "\n".join(filter(None, (*parts, message.get("refusal"), calls_of(message))))


def calls_of(message: ChatMessage) -> str:
    functions = (call["function"] for call in message.get("tool_calls", ()))
    return "\n".join(f"[tool call] {function['name']}({function['arguments']})" for function in functions)


def tool_call(call_id: Any, name: Any, arguments: Any) -> dict[str, Any]:
    text = "" if arguments is None else as_text(arguments)
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}


def _split_by_role(turn: Any) -> list[Any]:
    """A user's turn may hold a tool's output or a file. A judge must not take those for the user's words."""

    def role_of(part: Any) -> Any:
        if str(dig(part, "type")).endswith("tool_result"):
            return "tool"
        is_attached = isinstance(part, dict) and "text" not in part and turn.get("role") == "user"
        return "attachment" if is_attached and part.get("type") not in _CALL_TYPES else turn.get("role")

    if not items(turn, "content") or "role" not in turn:
        return [turn]
    calls = {key: turn[key] for key in ("tool_calls", "function_call", "refusal") if key in turn}
    rest = {key: value for key, value in turn.items() if key not in calls}
    *earlier, last = (
        rest | {"role": role, "content": list(parts)} for role, parts in groupby(turn["content"], role_of)
    )
    return [*earlier, last | calls]


def _message(turn: Any) -> ChatMessage:
    match turn:
        case {"type": "function_call" | "custom_tool_call", "name": name}:
            arguments = turn.get("arguments", turn.get("input"))
            return {"role": "assistant", "tool_calls": [tool_call(turn.get("call_id"), name, arguments)]}
        case {"type": str(kind), "output": output} if kind.endswith("_output"):
            return {"role": "tool", "content": _content(output)}
        case {"type": "reasoning"}:
            return {"role": "assistant", "content": _content(items(turn, "summary") + items(turn, "content"))}
        case {"type": str()} if "role" not in turn:  # Such as a search that the provider ran.
            return {"role": "tool", "content": _content([turn])}
        case dict():
            message = {"role": str(turn.get("role") or "unknown"), "content": _content(turn.get("content"))}
        case _:
            return {"role": "user", "content": _content(turn)}
    message |= {
        key: turn[key] for key in ("name", "tool_call_id", "refusal") if isinstance(turn.get(key), str)
    }
    if calls := list(_calls(turn)):
        message["tool_calls"] = calls
    return message


def _content(content: Any) -> str | list[dict[str, str]] | None:
    if not isinstance(content, list):
        return None if content is None else as_text(content)
    return [{"type": "text", "text": text} for text in texts(content)]


def texts(parts: list[Any]) -> Iterator[str]:
    for part in parts:
        match part:
            case str(text) | {"text": str(text)} | {"thinking": str(text)} | {"refusal": str(text)}:
                yield text
            case {"type": "tool_result"}:
                content = part.get("content")
                yield from texts(content if isinstance(content, list) else [content])
            case _ if part is not None and dig(part, "type") not in _CALL_TYPES:
                yield jsontext.dumps(_without_bytes(part))


def _without_bytes(value: Any) -> Any:
    if isinstance(value, dict):
        is_encoded = (
            value.get("type") in ("base64", "image", "audio", "redacted_thinking") or "format" in value
        )
        dropped = (*_OPAQUE_KEYS, "data") if is_encoded else _OPAQUE_KEYS
        return {key: _without_bytes(item) for key, item in value.items() if key not in dropped}
    if isinstance(value, str) and value.startswith("data:") and (end := value.find(";base64,", 0, 200)) > 0:
        return value[:end]
    return [_without_bytes(item) for item in value] if isinstance(value, list) else value


def _calls(turn: dict[str, Any]) -> Iterator[dict[str, Any]]:
    older = [{"function": turn["function_call"]}] if members(turn, "function_call") else []
    for item in (*items(turn, "tool_calls"), *older, *items(turn, "content")):
        match item:
            case {"function": dict(function)} | {"custom": dict(function)}:
                arguments = function.get("arguments", function.get("input"))
                yield tool_call(item.get("id"), function.get("name"), arguments)
            case {"type": kind, "name": name} if kind in _CALL_TYPES:
                yield tool_call(item.get("id"), name, item.get("input") or {})
