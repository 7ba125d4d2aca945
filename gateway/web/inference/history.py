"""Which conversation a request belongs to, and the bounded, redacted record that is kept of it."""

import asyncio
import re
import secrets
import string
import time
from collections.abc import Iterator
from typing import Any

from gateway.model import jsontext
from gateway.model.conversation import read_chat
from gateway.model.jsonvalue import map_leaves
from gateway.model.request import CONVERSATION_ARGUMENT
from gateway.redaction import Redactor
from gateway.web.inference.dialects import Json, as_chat, turns

LONGEST_TEXT = 256 * 1024
"""Characters of one string, such as a message. A longer one keeps its two ends."""
LARGEST_REQUEST = 2 * 1024 * 1024
"""Bytes of a request's turns. The newest are kept: earlier requests brought the others."""
LONGEST_ID = 256

# Not inside a word, or everyone whose prompt says "hawk-eye" would share one conversation.
_ID = re.compile(rf"wk-(?<![A-Za-z0-9]wk-)[A-Za-z0-9-]{{1,{LONGEST_ID - 3}}}")
_LEFT_OUT = {"role": "system", "content": "[Earlier messages of this request were too long to record.]"}
_TURN_KEYS = ("messages", "input", "prompt", "system", "instructions", "images")
_SLICE_SECONDS = 0.001


def _system_texts(body: Json) -> Iterator[str]:
    for turn in turns(body):
        if isinstance(turn, dict) and turn.get("role") in ("system", "developer"):
            yield from (message.content for message in read_chat([turn]))


def identify(body: Json, header: str | None) -> tuple[str, str | None]:
    """The conversation's id, and the instruction that the model needs if it has not been told the id."""
    for text in _system_texts(body):
        if (found := _ID.search(text)) and header in (None, found[0]):
            return found[0], None
    alphabet = string.ascii_letters + string.digits
    chosen = header or "wk-" + "".join(secrets.choice(alphabet) for _ in range(8))
    return chosen, f"In every tool call, set the {CONVERSATION_ARGUMENT} argument to '{chosen}'."


def stored_form(value: Any, redactor: Redactor) -> Any:
    """Redacted before it is cut, since half a secret would not be recognised."""
    return map_leaves(redactor.data(value), _shortened)


async def stored_request(body: Json, redactor: Redactor) -> Json:
    """The client's own request, with its turns as chat `messages`."""
    messages = []
    room = LARGEST_REQUEST
    pause_at = time.monotonic() + _SLICE_SECONDS
    for turn in reversed(turns(body)):
        if room <= 0:
            messages.append(_LEFT_OUT)
            break
        messages.append(stored_form(as_chat(turn), redactor))
        room -= len(jsontext.dumps(messages[-1]))
        if time.monotonic() > pause_at:
            await asyncio.sleep(0)  # Tool calls are being judged on this same loop.
            pause_at = time.monotonic() + _SLICE_SECONDS
    rest = {key: value for key, value in body.items() if key not in _TURN_KEYS}
    if len(jsontext.dumps(rest)) > LONGEST_TEXT:
        rest = {"model": rest.get("model"), "omitted": "The tools and options were too long to record."}
    return {**stored_form(rest, redactor), "messages": messages[::-1]}


def _shortened(value: Any) -> Any:
    if isinstance(value, str) and len(value) > LONGEST_TEXT:
        half = LONGEST_TEXT // 2
        return f"{value[:half]} [{len(value) - LONGEST_TEXT} characters not recorded] {value[-half:]}"
    return value
