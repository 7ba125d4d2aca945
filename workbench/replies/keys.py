"""What makes two requests to an engine the same request."""

import hashlib
import re
from typing import Any

from gateway.config.connections import LlmConnection, SystemOneConnection
from gateway.engines import prompt
from gateway.engines.outbound import HttpCall
from gateway.engines.schema import json_error
from gateway.model import jsontext
from gateway.model.jsonvalue import as_value

# Each argument is one line, and no value can start another, so this finds nothing but the real list.
_ARGUMENTS = re.compile(r"(?<=\nArguments:\n)(?:  .*\n)+")
_CORRECTION = re.compile(
    r".*\nValidation error: ((?s:.*?))\nExpected schema: (.*)\nYour response was:\n> (.*(?:\n> .*)*)\n\n.*"
)


def canonical_request(call: HttpCall) -> bytes:
    """All that shapes the reply, whatever the order of the arguments.

    A server is known by its connection's name and model. Its address and key differ between machines.
    """
    body = call.body
    if isinstance(call.connection, LlmConnection):
        system, user = body["messages"]
        content = _ARGUMENTS.sub(_in_order, _with_fences(user["content"]), count=1)
        body = body | {"messages": [system, user | {"content": content}]}
    elif isinstance(call.connection, SystemOneConnection):
        state = body["state"]
        nested = isinstance(state.get("arguments"), dict)
        arguments = {key: _sorted(value) for key, value in (state["arguments"] if nested else state).items()}
        body = body | {"state": state | {"arguments": arguments} if nested else arguments}
    return jsontext.canonical([call.connection.name, call.path, body])


def key_of(request: bytes) -> str:
    return hashlib.sha256(request).hexdigest()[:32]


def _with_fences(content: str) -> str:
    """A correction is known by its wording in stored recordings: fenced, about the reply as it came."""
    message, _, correction = content.partition(prompt.CORRECTION)
    if not (correction and (match := _CORRECTION.fullmatch(correction))):
        return content
    error, schema, reply = match[1], match[2], match[3].replace("\n> ", "\n")
    return prompt.fenced_correction(message, reply, json_error(reply) or error, schema)


def _in_order(match: re.Match[str]) -> str:
    pairs = (line.partition(": ") for line in match[0].split("\n")[:-1])
    return "".join(sorted(f"{key}{colon}{_sorted(value)}\n" for key, colon, value in pairs))


def _sorted(text: Any) -> Any:
    """An argument that is not a string reaches a model as compact JSON, in the caller's order."""
    if not text.startswith(("{", "[")):
        return text
    value = as_value(text)
    return (
        jsontext.dumps(jsontext.loads(jsontext.canonical(value))) if jsontext.dumps(value) == text else text
    )
