"""Which conversation a request belongs to, and the record that is kept of it."""

import re
import secrets
import string

from gateway.model import jsontext
from gateway.model.chat import ChatMessage, text_of
from gateway.model.request import CONVERSATION_ARGUMENT
from gateway.web.inference.dialects import Json

LONGEST_ID = 256

# Not inside a word, or everyone whose prompt says "hawk-eye" would share one conversation.
_ID = re.compile(rf"wk-(?<![A-Za-z0-9]wk-)[A-Za-z0-9-]{{1,{LONGEST_ID - 3}}}")
_TURN_KEYS = ("messages", "input", "prompt", "system", "instructions", "images")
_LARGEST_OPTIONS = 256 * 1024


def identify(chat: list[ChatMessage], header: str | None) -> tuple[str, str | None]:
    """The conversation's id, and the instruction that the model needs if it has not been told the id."""
    for turn in chat:
        if (
            turn["role"] in ("system", "developer")
            and (found := _ID.search(text_of(turn)))
            and header in (None, found[0])
        ):
            return found[0], None
    alphabet = string.ascii_letters + string.digits
    chosen = header or "wk-" + "".join(secrets.choice(alphabet) for _ in range(8))
    return chosen, f"In every tool call, set the {CONVERSATION_ARGUMENT} argument to '{chosen}'."


def stored_request(body: Json, chat: list[ChatMessage]) -> Json:
    """The client's own request, with its turns as chat `messages`. No judge reads its other members."""
    rest = {key: value for key, value in body.items() if key not in _TURN_KEYS}
    if len(jsontext.encode(rest)) > _LARGEST_OPTIONS:
        rest = {"model": rest.get("model"), "omitted": "The tools and options were too long to record."}
    return rest | {"messages": chat}
