"""Setting a few values in another program's JSON or TOML file, and keeping all the rest."""

import re
import tomllib
from collections.abc import Callable, MutableMapping
from contextlib import suppress
from itertools import takewhile
from typing import Any

import simplejson
import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from gateway.files import in_style_of
from gateway.model import jsontext
from gateway.model.jsonvalue import dig

Values = dict[tuple[str, ...], Any]
"""By the path of keys. None removes a key."""
Merged = tuple[bytes, tuple[str, ...]]
"""The file, and the keys that had other values. A file that needs no change comes back as it is."""


def merged_json(before: bytes, values: Values) -> Merged:
    """Raises ValueError."""
    text = _text(before)
    try:
        document = jsontext.loads(text if text.strip() else "{}")
    except ValueError as error:
        raise ValueError(f"it has comments, or is not JSON ({error})") from None
    if not isinstance(document, dict):
        raise ValueError("it is not a JSON object")
    changed, replaces = _set(document, values)
    if not changed:
        return before, ()
    indent = found[1] if (found := re.search(r'^([ \t]+)"', text, re.MULTILINE)) else "  "
    return _like(before, simplejson.dumps(document, indent=indent, ensure_ascii=False) + "\n"), replaces


def merged_toml(before: bytes, values: Values) -> Merged:
    """Raises ValueError."""
    text = _text(before)
    try:
        wanted = tomllib.loads(text, parse_float=str)  # As text, since NaN equals nothing.
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"it is not TOML ({error})") from None
    new = {path: value for path, value in values.items() if dig(wanted, *path[:-1]) is None}
    changed, replaces = _set(wanted, values)
    if not changed:
        return before, ()
    # tomlkit misplaces a new table among dotted keys or scattered tables, and none can follow an inline one.
    for appended in (new, {}):
        with suppress(TOMLKitError, ValueError):
            after = _edited(text, {path: value for path, value in values.items() if path not in appended})
            if appended:
                after = f"{after.rstrip()}\n\n{_edited('', appended)}".lstrip("\n")
            if all(value is None for value in values.values()):
                after = _with_next_comments(text, after)
            # A table that only its members' headers named goes with the last of them.
            was_missed, _ = _set(found := tomllib.loads(after, parse_float=str), values)
            if found == wanted and not was_missed:
                return _like(before, after), replaces
    raise ValueError("its tables are laid out in a way that this cannot edit")


def _with_next_comments(before: str, after: str) -> str:
    """tomlkit removes with a table the comments below it, which are about what follows."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    start = _shared(old, new)
    end = _shared(old[start:][::-1], new[start:][::-1])
    removed = old[start : len(old) - end]
    below = "".join(reversed(list(takewhile(lambda line: line.strip()[:1] in ("", "#"), reversed(removed)))))
    new.insert(len(new) - end, below.lstrip("\r\n") if "#" in below else "")
    return "".join(new)


def _shared(ours: list[str], theirs: list[str]) -> int:
    """How many lines both begin with."""
    return sum(takewhile(bool, map(str.__eq__, ours, theirs)))


def _edited(text: str, values: Values) -> str:
    _set(document := tomlkit.parse(text), values, _fitting)
    return tomlkit.dumps(document)


def _fitting(table: object, value: Any) -> Any:
    if not (isinstance(value, dict) and (value or isinstance(table, InlineTable))):
        return value
    inline = tomlkit.inline_table()
    inline.update(value)
    return inline


def _set(
    document: MutableMapping[str, Any],
    values: Values,
    fitting: Callable[[object, Any], Any] = lambda table, value: value,
) -> tuple[bool, tuple[str, ...]]:
    """Whether anything changed, and the keys that had other values."""
    changed, replaces = False, []
    for path, value in values.items():
        table = document
        for depth, key in enumerate(path[:-1], 1):
            if key not in table:
                table[key] = fitting(table, {})
            if not isinstance(table := table[key], MutableMapping):
                raise ValueError(f"{'.'.join(path[:depth])} is not a mapping of keys to values")
        if (old := table.get(path[-1])) == value:
            continue
        changed = True
        if old is not None:
            replaces.append(".".join(path))
        if value is None:
            del table[path[-1]]
        else:
            table[path[-1]] = fitting(table, value)
    return changed, tuple(replaces)


def _text(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8") from None


def _like(before: bytes, text: str) -> bytes:
    return in_style_of(before, text).encode(errors="backslashreplace")  # A lone surrogate came as an escape.
