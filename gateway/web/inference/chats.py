"""Whether a request's body is a chat. One that may be, and cannot be read, is refused."""

import json
import re

import gateway.web.inference.dialects as dialects
from gateway.model import jsontext
from gateway.web.inference.refusals import ProxyRefusal, unreadable

_MAY_NAME_MESSAGES = re.compile(r'"(?:[mesag]|\\u[0-9a-f]{4}){8}"', re.IGNORECASE)


def chat_in(body: bytes, route: str, max_values: int) -> dialects.Json | None:
    """The request, if it is part of a conversation."""
    expected = dialects.is_conversation_route(route)
    if jsontext.has_more_values(body, max_values):  # Other calls would wait for seconds while it is read.
        if expected or _may_hold_messages(body):
            message = f"The request holds more than {max_values} JSON values. Raise limits.body_values."
            raise ProxyRefusal(413, "body_too_large", message)
        return None
    try:
        request = jsontext.loads(body)
        if not isinstance(request, dict):
            raise ValueError("it is not an object")
    except ValueError as error:
        # A server's reader may take what ours refuses, such as UTF-16 or a repeated key.
        if expected or _may_hold_messages(body):
            raise unreadable(f"it must be JSON, and {str(error)[:200]}") from None
        return None
    has_messages = any(key.casefold() == "messages" and isinstance(request[key], list) for key in request)
    if not (expected or has_messages) or dialects.counts_tokens(route):
        return None
    if key := dialects.miscased_key(request):
        raise unreadable(f"its key '{key}' must be written '{key.casefold()}'")
    return request


def _may_hold_messages(body: bytes) -> bool:
    text = body.decode(json.detect_encoding(body), errors="replace").lstrip()
    return text.startswith("{") and _MAY_NAME_MESSAGES.search(text) is not None
