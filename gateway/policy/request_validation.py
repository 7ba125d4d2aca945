"""Requests that the judge and the upstream might read differently are refused before either sees them."""

import re
from types import NoneType

from gateway.model.request import TARGET_TYPES, Request
from gateway.model.uri import ambiguity

MAX_NAME_BYTES = 256
MAX_URI_BYTES = 8192
MAX_SUBSCRIBED_BYTES = 256 * 1024
"""Of all the URIs in one request."""

_JUDGED_KEYS = frozenset(("name", "uri", "arguments"))
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def unreadable(request: Request) -> str | None:
    """Why a governed request cannot be judged, or None."""
    if request.method not in TARGET_TYPES:
        return None
    key, limit = ("uri", MAX_URI_BYTES) if request.method == "resources/read" else ("name", MAX_NAME_BYTES)
    target = request.target
    if not target:
        return f"params.{key} is missing, empty or not a string"
    if _UNPRINTABLE.search(target):
        return f"params.{key} holds a control character"
    if len(target.encode()) > limit:
        return f"params.{key} is longer than {limit} bytes"
    if key == "uri" and (cause := ambiguity(target, limit)):
        return f"params.uri {cause}"
    if not isinstance(request.params.get("arguments"), (dict, NoneType)):
        return "params.arguments is not an object"
    for given in request.params.keys() - _JUDGED_KEYS:
        # Go's JSON decoder, for one, would take `Name` for `name`.
        if given.casefold() in _JUDGED_KEYS:
            return f"params.{given} could be taken for params.{given.casefold()}"
    return None


def any_unreadable(requests: list[Request]) -> str | None:
    if len(requests) > 1 and sum(len(each.target or "") for each in requests) > MAX_SUBSCRIBED_BYTES:
        return f"the URIs together are longer than {MAX_SUBSCRIBED_BYTES} bytes"
    return next(filter(None, map(unreadable, requests)), None)
