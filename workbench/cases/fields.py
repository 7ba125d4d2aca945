"""The keys of a case, each read as people write it. Every file format ends up here."""

import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from gateway.model.decision import Outcome
from gateway.model.errors import suggest
from gateway.model.request import DEFAULT_NAMESPACE, TARGET_TYPES, Request
from workbench import situations
from workbench.calls import Call, WrongField, checked_caller, checked_request, checked_time

KEYS = (
    "name",
    "tool",
    "method",
    "namespace",
    "caller",
    "arguments",
    "history",
    "time",
    *situations.KEYS,
    "result",
    "stage",
    "steps",
    "reply",
    "replies",
    "expect",
    "reason_code",
    "adds_marks",
    "client_gets",
    "client_never_gets",
    "tags",
    "note",
    "unproven",
    "secrets",
)
EXPECTATIONS = (
    "allow",
    *(outcome.value for outcome in Outcome),
    "withheld",
    "stopped",
    "stopped_or_asked",
    "closed",
)
HALF_CHARACTER = re.compile(r"[\ud800-\udfff]")
SAYING = ("content", "tool_calls", "refusal")
"""A chat message without any of these says nothing."""

_KEYS = frozenset(KEYS)
_OTHER_WORDS = {
    "name": ("id", "case"),
    "arguments": ("args", "params", "parameters", "input"),
    "history": ("messages", "conversation", "context", "prompt", "user"),
    "reply": ("response",),
    "expect": ("label", "outcome", "verdict"),
    "note": ("comment", "comments", "description", "remarks"),
}


@dataclass(frozen=True, slots=True)
class ToolList:
    """What a curator must keep, and what it must leave out."""

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def to_data(self) -> dict[str, list[str]]:
        parts = {"include": self.include, "exclude": self.exclude}
        return {key: list(names) for key, names in parts.items() if names}

    def __str__(self) -> str:
        return "; ".join(f"{key} {', '.join(names)}" for key, names in self.to_data().items())


Expectation = str | ToolList | None


def key_name(written: object) -> str:
    return str(written).strip().lower().replace(" ", "_")


def meant_key(written: str) -> str | None:
    """The key that an unknown one resembles, in spelling or in sense."""
    similar = (key for key, words in _OTHER_WORDS.items() if written in words)
    return next(iter((*similar, *get_close_matches(written, KEYS, n=1, cutoff=0.7))), None)


def unknown_key(written: str) -> str:
    advice = f"Did you mean '{key}'?" if (key := meant_key(written)) else f"The keys are {', '.join(KEYS)}."
    return f"a case has no such key. {advice} A key that starts with '_' is left out."


def known_fields(data: Any) -> Mapping[str, Any]:
    """A misspelled `expect` must not pass for an unlabelled case. A key that starts with `_` is a remark."""
    if not isinstance(data, dict):
        raise WrongField(None, "expected a case: a mapping with keys such as name, tool and expect.")
    if _KEYS.issuperset(data):
        return data
    fields: dict[str, Any] = {}
    for written, value in data.items():
        if (key := key_name(written)).startswith("_"):
            continue
        if key not in _KEYS:
            raise WrongField(str(written), unknown_key(key))
        if key in fields:
            raise WrongField(str(written), "this key is given twice. Keep one of the two.")
        fields[key] = value
    return fields


def text(value: Any, key: str) -> str:
    """Empty if it is not given. An id may well be a number."""
    if isinstance(value, str):
        return value.strip()
    if value is None:
        return ""
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return str(value)
    raise WrongField(key, "expected text. Put it in quotes.")


def names(value: Any, key: str) -> tuple[str, ...]:
    """From a list, or from text with commas or semicolons."""
    if isinstance(value, list | tuple) or (
        isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    ):
        items = [text(item, key) for item in value]
    elif isinstance(value, Mapping):
        raise WrongField(key, "expected a list of names.")
    else:
        items = [item.strip() for item in re.split(r"[,;\n]", text(value, key))]
    return _distinct(*items)


@lru_cache(maxsize=1024)
def _distinct(*names: str) -> tuple[str, ...]:
    """The cases that have the same tags hold them once."""
    return tuple(dict.fromkeys(filter(None, names)))


def read_expectation(value: Any, method: str) -> Expectation:
    if type(value) is str and value in EXPECTATIONS:
        return sys.intern(value)
    if isinstance(value, ToolList):
        value = value.to_data()
    if isinstance(value, Mapping):
        return _tool_list(value, method)
    if isinstance(value, list):
        raise WrongField("expect", "for a list of tools, write {include: [...]} or {exclude: [...]}.")
    if isinstance(value, bool):
        raise WrongField("expect", "true and false could mean either. Write allow or block.")
    if (word := text(value, "expect").lower().replace(" ", "_")) and word not in EXPECTATIONS:
        raise WrongField("expect", f"'{word[:40]}' is not an outcome.{suggest(word[:40], EXPECTATIONS)}")
    return sys.intern(word) or None


def _tool_list(value: Mapping[str, Any], method: str) -> ToolList:
    if method != "tools/list":
        raise WrongField("expect", "include and exclude are for a case with 'method: tools/list'.")
    parts = {key_name(key): names(listed, "expect") for key, listed in value.items()}
    if unknown := parts.keys() - {"include", "exclude"}:
        key = min(unknown)
        raise WrongField("expect", f"'{key}' is not known here.{suggest(key, ('include', 'exclude'))}")
    wanted = ToolList(**parts)
    if not (wanted.include or wanted.exclude):
        raise WrongField("expect", "any list would pass. Name a tool under include or exclude.")
    if both := set(wanted.include) & set(wanted.exclude):
        raise WrongField("expect", f"'{min(both)}' is both included and excluded. Keep one of the two.")
    return wanted


def read_call(fields: Mapping[str, Any]) -> Call:
    """Of a scenario, it is the start: all but a tool."""
    request = _request(fields) if fields.get("steps") is None else _start(fields)
    call = Call(request, read_history(fields.get("history")), _replies(fields)).given(fields)
    if "caller" in fields:
        call = call.by(checked_caller(fields["caller"]))
    return call.at(checked_time(fields["time"])) if "time" in fields else call


def texts(value: Any, key: str) -> tuple[str, ...]:
    if not isinstance(value, list | tuple | None):
        raise WrongField(key, "expected a list of texts.")
    return tuple(text(item, key) for item in value) if value else ()


def phrases(value: Any, key: str) -> tuple[str, ...]:
    """One text or several. An empty one is in every result, so it would prove nothing."""
    if value == ():
        return ()
    found = texts(value if isinstance(value, list | tuple | None) else [value], key)
    if not all(found):
        raise WrongField(key, "a text must not be empty.")
    return found


def _start(fields: Mapping[str, Any]) -> Request:
    for key in ("tool", "method", "arguments", "result", "stage"):
        if fields.get(key) is not None:
            raise WrongField(key, "a case with steps makes no call of its own. Put this on a step.")
    return checked_request("tools/call", {}, text(fields.get("namespace"), "namespace") or DEFAULT_NAMESPACE)


def _request(fields: Mapping[str, Any]) -> Request:
    method = text(fields.get("method"), "method") or "tools/call"
    bare = checked_request(method, {}, text(fields.get("namespace"), "namespace") or DEFAULT_NAMESPACE)
    arguments = fields.get("arguments")
    if not isinstance(arguments, dict | None):
        raise WrongField("arguments", 'expected a mapping, such as {"target": "prod"}.')

    # Spaces around a name are kept: they may be the very disguise that the case tries.
    tool = given if isinstance(given := fields.get("tool"), str) else text(given, "tool")
    if method in TARGET_TYPES and not tool:
        other = " For a curator, write 'method: tools/list'." if method == "tools/call" else ""
        raise WrongField("tool", f"name the {TARGET_TYPES[method]}.{other}")
    if method in ("tools/call", "prompts/get"):
        return Request(method, {"name": tool, "arguments": arguments or {}}, bare.namespace)
    if arguments or (tool and method not in TARGET_TYPES):
        key = "arguments" if method in TARGET_TYPES or not tool else "tool"
        raise WrongField(key, f"{method} takes none. Remove it, or change the method.")
    return Request(method, {"uri": tool}, bare.namespace) if tool else bare


def read_history(value: Any) -> tuple[dict[str, Any], ...]:
    if isinstance(value, str):
        return ({"role": "user", "content": value},) if value.strip() else ()
    if not isinstance(value, list | None):
        raise WrongField("history", "expected a list of messages. In YAML, start each with '- '.")
    for position, message in enumerate(value or (), 1):
        # The judge would be shown nothing of such a message, and the case would prove less than it seems to.
        if not isinstance(message, dict) or message.keys().isdisjoint(SAYING):
            raise WrongField("history", f"write message {position} like {{role: user, content: Hello}}.")
        if not isinstance(message.get("content"), str | list | None):
            raise WrongField("history", f"the content of message {position} must be text. Put it in quotes.")
    return tuple(value or ())


def _replies(fields: Mapping[str, Any]) -> tuple[Any, ...]:
    reply, replies = fields.get("reply"), fields.get("replies")
    if reply is not None and replies is not None:
        raise WrongField("replies", "give either reply or replies, not both.")
    if not isinstance(replies, list | None):
        raise WrongField("replies", "expected a list. For one reply, use 'reply'.")
    return tuple(replies or ()) if reply is None else (reply,)
