"""The text of an output: every string in it that can reach a model.

The walk names what it leaves out, so a member that MCP adds later counts as text. It leaves out MCP's own
keys and fixed words, the handles that a client only sends back, and bytes that are not text.
"""

import base64
import codecs
from collections.abc import Callable
from typing import Any

from gateway.model.jsonvalue import items, members
from gateway.model.request import Output

Change = Callable[[str], str]

_KEYS = frozenset(
    """
    _meta annotations audience blob cacheScope code content contents costPriority data default description
    elicitationId enum error format hints icons includeContext input inputRequests inputSchema
    intelligencePriority isError items lastModified level logger maxTokens message messages metadata method
    mimeType mode modelPreferences name params priority progress progressToken properties requestState
    requestedSchema required resource resultType role size sizes speedPriority src stopSequences
    structuredContent systemPrompt temperature text theme title toolChoice toolUseId tools total ttlMs type
    uri url
    """.split()  # noqa: SIM905
)
_ROLES = "user assistant"
_WORDS = {
    key: frozenset(words.split())
    for key, words in {
        "type": "text image audio resource resource_link tool_use tool_result "
        "object array string number integer boolean",
        "role": _ROLES,
        "audience": _ROLES,
        "level": "debug info notice warning error critical alert emergency",
        "resultType": "complete input_required",
        "cacheScope": "public private",
        "method": "elicitation/create sampling/createMessage roots/list",
        "mode": "form url auto required none",
        "includeContext": "none thisServer allServers",
    }.items()
}
_FREE_FORM = frozenset({"structuredContent", "data", "_meta", "input", "metadata"})
"""Below these the server chooses every key and word."""
_MARKED_ENCODINGS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def texts(output: Output) -> list[str]:
    """Each different string once, in order. Keys that the server chose count, and base64 is decoded."""
    found: dict[str, str] = {}
    rewrite(output, lambda text: found.setdefault(text, text))
    return list(found)


def parts(output: Output) -> list[str]:
    """The text of each content item, in order. A client may show them to its model as one."""
    found = []
    for key in ("content", "contents", "messages"):
        for item in items(output.value, key):
            holder = members(item, "content") or members(item, "resource") or members(item)
            if isinstance(text := holder.get("text"), str) and text:
                found.append(text)
    return found


def rewrite(output: Output, change: Change) -> dict[str, Any]:
    """The value with `change` applied wherever one of its `texts` stands; the same object if none changes."""
    return _object(output.value, change, False, handles(output))


def handles(output: Output) -> tuple[str, ...]:
    """The members that tie the output to its request. No model sees them, and a change breaks the call."""
    if output.kind == "progress":
        return ("progressToken",)
    is_pending = output.kind == "result" and output.value.get("resultType") == "input_required"
    return ("requestState",) if is_pending else ()


def _value(value: Any, key: str, change: Change, is_free: bool) -> Any:
    if isinstance(value, str):
        is_fixed = not is_free and value in _WORDS.get(key, ())
        return value if not value or is_fixed or (new := change(value)) == value else new
    if isinstance(value, dict):
        return _object(value, change, is_free)
    if isinstance(value, list):
        changed = [_value(item, key, change, is_free) for item in value]
        return value if all(new is old for new, old in zip(changed, value, strict=True)) else changed
    return value


def _object(
    holder: dict[str, Any], change: Change, is_free: bool, kept: tuple[str, ...] = ()
) -> dict[str, Any]:
    rewritten: dict[str, Any] = {}
    is_changed = False
    for key, old in holder.items():
        name = key if not is_free and key in _KEYS else _value(key, "", change, True)
        if key in kept:
            new = old
        elif isinstance(old, str) and _holds_base64(holder, key):
            new = _base64(old, str(holder.get("mimeType")), change)
        else:
            new = _value(old, key, change, is_free or key in _FREE_FORM)
        if name is not key:
            name = _unused(name, holder, rewritten)
        is_changed = is_changed or new is not old or name is not key
        rewritten[name] = new
    return rewritten if is_changed else holder


def _unused(name: str, holder: dict[str, Any], rewritten: dict[str, Any]) -> str:
    """Two keys may be changed to one, and neither member may be lost."""
    while name in holder or name in rewritten:
        name = f"{name} ({len(rewritten) + 1})"
    return name


def _holds_base64(holder: dict[str, Any], key: str) -> bool:
    """Asked of free-form objects too, since servers repeat their content blocks in `structuredContent`."""
    return (key == "blob" and "uri" in holder) or (key == "data" and "mimeType" in holder)


def _base64(encoded: str, media_type: str, change: Change) -> str:
    bare = encoded.replace("\n", "").replace("\r", "").rstrip("=")
    try:
        standard = bare.replace("-", "+").replace("_", "/")
        data = base64.b64decode(standard + "=" * (-len(bare) % 4), validate=True)
    except ValueError:
        return encoded if (new := change(encoded)) == encoded else new
    for encoding in (_MARKED_ENCODINGS.get(data[:2], "utf-8"), "latin-1"):
        if encoding == "latin-1" and b"\0" in data and not media_type.startswith("text/"):
            break
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if text and (new := change(text)) != text:
            return base64.b64encode(new.encode(encoding, "replace")).decode()
        break
    return encoded
