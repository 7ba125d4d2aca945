"""Finding a model's answer inside what models put around one: a think block, and then a code fence.

A caller can make a model repeat any text, so nothing is ever picked from among several candidates.
"""

import json
import re
from itertools import islice
from typing import NamedTuple

from gateway.engines.schema import json_error

_NAMES = r"(?:\w+:)?(?:think|thinking|thought|reasoning)"
_OPENING = re.compile(rf"\s*(?:<{_NAMES}>|\[THINK\])", re.IGNORECASE)
_CLOSING = re.compile(rf"</{_NAMES}>|\[/THINK\]", re.IGNORECASE)
_FENCE = re.compile(r"(`{3,}+|~{3,}+)[ \t]*+(?:json[c5]?|[a-z]++(?=[ \t]*+[\r\n]))?", re.IGNORECASE)
_MAY_BE_WRAPPED = re.compile(r"[<\[`~]")
_JSON_START = re.compile(r'[{\[]\s*+"')
_MOST_CANDIDATES = 20


class Reading(NamedTuple):
    """The four texts make up the reply."""

    thought: str
    before: str
    answer: str
    after: str
    doubt: str | None = None
    """Why nobody can tell where the thought ends. The answer is then the whole reply."""


def read(reply: str, asked: str = "", *, is_cut_short: bool = False) -> Reading:
    """`asked` is the message that the model answers."""
    if not _MAY_BE_WRAPPED.search(reply):
        return Reading("", "", reply, "")
    opening, closings = _OPENING.match(reply), list(islice(_CLOSING.finditer(reply), 2))
    if not (opening or closings or "```" in reply or "~~~" in reply) or not json_error(reply):
        return Reading("", "", reply, "")
    if fenced := _fenced(reply):
        return Reading("", *fenced)
    if not (opening or closings):
        return Reading("", "", reply, "")

    doubt = None
    if not closings:
        doubt = "a think block that is never closed"
    elif len(closings) > 1 or _OPENING.match(reply, closings[0].end()):
        doubt = "more than one think block"
    elif is_cut_short:
        doubt = "a think block, and stops at the token limit"
    elif not opening and (_CLOSING.search(asked) or reply.lstrip().startswith(("{", "[", "```", "~~~"))):
        # Some chat templates write the opening tag themselves. But this may be an answer quoting the call.
        doubt = "the end of a think block, after what may be an answer"
    if doubt:
        return Reading("", "", reply, "", doubt)
    closing = closings[0]
    rest = reply[closing.end() :]
    before, answer, after = _fenced(rest) or _trimmed(rest)
    return Reading(reply[: closing.start()], closing[0] + before, answer, after)


def has_two_answers(text: str) -> bool:
    decoder, end, found = json.JSONDecoder(), 0, 0
    for start in islice(_JSON_START.finditer(text), _MOST_CANDIDATES):
        if start.start() >= end:
            try:
                end = decoder.raw_decode(text, start.start())[1]
            except (ValueError, RecursionError):
                continue
            found += 1
    return found > 1


def wrapping(reply: str) -> str | None:
    """What a model has put around its answer, if it is one of the usual things."""
    if not _MAY_BE_WRAPPED.search(reply):
        return None
    if _OPENING.match(reply) or _CLOSING.search(reply):
        return "a think block"
    return "a code fence" if "```" in reply or "~~~" in reply else None


def _fenced(text: str) -> tuple[str, str, str] | None:
    """The text in three, if it is JSON in one fence and nothing else."""
    lead, block, tail = _trimmed(text)
    if not (fence := _FENCE.match(block)) or not block.endswith(fence[1], fence.end()):
        return None
    before, answer, after = _trimmed(block[fence.end() : -len(fence[1])])
    return (lead + fence[0] + before, answer, after + fence[1] + tail) if not json_error(answer) else None


def _trimmed(text: str) -> tuple[str, str, str]:
    start = len(text) - len(text.lstrip())
    end = start + len(text.strip())
    return text[:start], text[start:end], text[end:]
