"""Changing the value of a JSON text, while all that stays the same stays as it was written."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import simplejson

from gateway.model import jsontext
from gateway.model.jsonvalue import same

_SPACE = re.compile(r"[ \t\r\n]*")
_BETWEEN = re.compile(r"[ \t\r\n,:]*")
_NEXT_LINE = re.compile(r"\n([ \t]*)[^\s]")
_scan = json.JSONDecoder().raw_decode


class Member(NamedTuple):
    key: str | None
    """None in a list."""
    start: int
    value_start: int
    end: int


def members(text: str, opening: int) -> Iterator[Member]:
    """Of the object or the list that opens there. The text must be valid."""
    at = _past(_SPACE, text, opening + 1)
    while text[at] not in "]}":
        key, value_start = None, at
        if text[opening] == "{":
            key, end = _scan(text, at)
            value_start = _past(_BETWEEN, text, end)
        _, end = _scan(text, value_start)
        yield Member(key, at, value_start, end)
        at = _past(_BETWEEN, text, end)


def rewrite(text: str, new: Any) -> str:
    if not (written := text.strip()):
        return f"{jsontext.indented(new)}\n"
    before, _, after = text.partition(written)
    old = jsontext.loads(written)
    if isinstance(old, dict) and isinstance(new, list):  # It becomes the list's first item.
        old, written = [old], f"[\n{written}\n]"
    return before + _rewritten(written, old, new, _Style("  ", "", True).of(written, "")) + after


class _Style(NamedTuple):
    indent: str | None
    """None for one line."""
    margin: str
    is_spaced: bool

    def of(self, written: str, margin: str) -> "_Style":
        """That of a value whose first line has this margin. One with no members shows none."""
        if written[0] not in "[{" or not written[1:-1].strip():
            return self._replace(margin=margin)
        line, colon = _NEXT_LINE.search(written), re.search(r'"\s*:(\s?)', written)
        indent = line[1].removeprefix(margin) if line else None
        return _Style(indent, margin, bool(colon[1]) if colon else self.is_spaced)

    def write(self, value: Any) -> str:
        space = " " * self.is_spaced
        separators = ("," + space * (self.indent is None), f":{space}")
        text = simplejson.dumps(value, indent=self.indent, separators=separators, ensure_ascii=False)
        return text.replace("\n", f"\n{self.margin}")


def _rewritten(text: str, old: Any, new: Any, style: _Style) -> str:
    if same(old, new):
        return text
    if not (type(old) is type(new) and isinstance(old, dict | list) and old and new):
        return style.write(new)
    found = list(members(text, 0))
    opening, closing = text[: found[0].start], text[found[-1].end :]
    gaps = [text[left.end : right.start] for left, right in pairwise(found)]
    gaps.append(gaps[-1] if gaps else "," + (opening[1:] or " " * style.is_spaced))
    margin = gaps[-1].rpartition("\n")[2].strip(",") if "\n" in gaps[-1] else style.margin
    inner = style._replace(margin=margin)
    pairs, added = _paired(old, new)
    pieces = []
    for at, was, now in pairs:
        member = found[at]
        value = text[member.value_start : member.end]
        value = _rewritten(value, was, now, inner.of(value, margin))
        pieces += [text[member.start : member.value_start] + value, gaps[at]]
    if isinstance(new, dict):
        added = [f"{inner.write(key)}:{' ' * inner.is_spaced}{inner.write(new[key])}" for key in added]
    else:
        added = list(map(inner.of(text[found[-1].start : found[-1].end], margin).write, added))
    for each in added:
        pieces += [each, gaps[-1]]
    return opening + "".join(pieces[:-1]) + closing


def _paired(old: Any, new: Any) -> tuple[list[tuple[int, Any, Any]], list[Any]]:
    """The position, old value and new value of each member that stays, and the keys or items to add."""
    if isinstance(old, dict):
        kept = [(at, value, new[key]) for at, (key, value) in enumerate(old.items()) if key in new]
        return kept, [key for key in new if key not in old]
    kept, surplus = [], len(old) - len(new)
    for at, item in enumerate(old):
        if surplus > 0 and not (len(kept) < len(new) and same(item, new[len(kept)])):
            surplus -= 1
        else:
            kept.append((at, item, new[len(kept)]))
    return kept, new[len(kept) :]


def _past(pattern: re.Pattern[str], text: str, at: int) -> int:
    return match.end() if (match := pattern.match(text, at)) else at
