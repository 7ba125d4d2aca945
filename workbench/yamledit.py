"""Change a YAML file's data and leave every other line exactly as it was.

A reviewer reads the diff. Round-trip libraries reindent the whole file, and they lose or misplace the
comment above an entry when its neighbour is replaced, moved or deleted.
"""

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import cache
from itertools import dropwhile, islice
from typing import Any, NamedTuple

import yaml

from gateway.config.yamltext import plain_value, read_yaml
from gateway.model import jsontext
from gateway.model.errors import Error, InvalidInput

OPENS_BLOCK = re.compile(r"[^#]*:\s*(&\S+\s*)?(#.*)?")
_OPENS_FLOW = re.compile(r"[^:]*:\s*(\[\s*[^\]\s]|\{\s*[^}\s])")
_OPENS_TEXT = re.compile(r"\s[|>][-+\d]*\s*(#.*)?$")
KEEPS_BLANK_LINES = re.compile(r"\s[|>]\d?\+\d?\s*(#.*)?$")
_FINE_IN_BLOCK = dict.fromkeys(map(ord, "\n\t\N{NO-BREAK SPACE}\N{ZERO WIDTH JOINER}"))
_MOST_EARLIER = 20
_END_OF_TEXT = "# The text above ends in a blank line."
"""Without a comment between them, such a text would take in the blank lines that follow it."""
ITEM = re.compile(r" *-(\s|$)")


class _Entry(NamedTuple):
    above: list[str]
    """The comments and blank lines that introduce it, and that go where it goes."""
    lines: list[str]


class _Item(NamedTuple):
    name: bytes | None
    position: int
    others: list[Any]
    """The items of its list."""


class _Place(NamedTuple):
    """Where a block is, for finding it in earlier texts of the file."""

    earlier: Callable[[], Iterable[str]]
    steps: tuple[Any, ...] = ()
    """The key of each mapping on the way there, and an `_Item` for each list."""

    def inside(self, step: Any) -> "_Place":
        return _Place(self.earlier, (*self.steps, step))


def rewrite(text: str, data: dict[str, Any] | list[Any], earlier: Callable[[], Iterable[str]] = tuple) -> str:
    """The text, changed as little as possible so that it reads as `data`.

    An entry that comes back as one of the `earlier` texts had it gets its comments back too.
    """
    place = _Place(cache(lambda: list(islice(earlier(), _MOST_EARLIER))))
    try:
        # Editing an anchored value changes its aliases too, and the next pass spells those out.
        for _ in range(4):
            if _same(old := read_yaml(text).data or type(data)(), data):
                return text
            lines = text.removesuffix("\n").split("\n") if text else []
            # The comment at the top is about the file, not about its first entry.
            top = next((number for number, line in enumerate(lines) if is_content(line)), len(lines))
            lines = [*lines[:top], *_block(lines[top:], old, data, place)]
            text = "\n".join(_without_idle_ends(lines)) + "\n"
            place = _Place(tuple)
    except InvalidInput:
        pass
    raise Error("This change would break the file's YAML anchors, so nothing was written. Make it by hand.")


def _without_idle_ends(lines: list[str]) -> Iterator[str]:
    """`_END_OF_TEXT` is needed only between blank lines, and only once."""
    above = "#"
    for line, below in zip(lines, [*lines[1:], "#"], strict=True):
        if line.strip() != _END_OF_TEXT or not (above + below).strip():
            yield (above := line)


def dump(value: Any, *, flow: bool = False) -> str:
    style = {"default_flow_style": flow, "sort_keys": False, "allow_unicode": True, "width": 10**6}
    text = str(yaml.dump(value, Dumper=_Dumper, **style))  # type: ignore[call-overload]
    return text.removesuffix("...\n") if text.endswith("\n...\n") else text


def _block(lines: list[str], old: Any, new: Any, place: _Place) -> list[str]:
    """`lines` spell `old`, at any indentation."""
    if _same(old, new):
        return lines
    indent = next((indent_of(line) for line in lines if is_content(line)), 0)
    is_list = isinstance(old, list)
    entries, tail = _split(lines, indent, is_list)
    if (
        new
        and entries
        and type(old) is type(new)
        and isinstance(old, dict | list)
        and len(entries) == len(old)
    ):
        body = (
            _items(entries, indent, old, new, place)
            if isinstance(old, list)
            else _members(entries, indent, old, new, place)
        )
        return body + tail
    return _replaced(lines, indent, new)


def _split(lines: list[str], indent: int, is_list: bool) -> tuple[list[_Entry], list[str]]:
    entries: list[_Entry] = []
    loose: list[str] = []
    for line in lines:
        if is_content(line) and indent_of(line) == indent and bool(ITEM.match(line)) == is_list:
            if line.lstrip().startswith(("{", "[", "<<")):
                return [], lines
            entries.append(_Entry(loose, [line]))
            loose = []
        elif entries and (is_content(line) or _goes_on(entries[-1], loose, line, indent)):
            entries[-1].lines.extend([*loose, line])
            loose = []
        else:
            loose.append(line)
    return entries, loose


def _goes_on(entry: _Entry, loose: list[str], line: str, indent: int) -> bool:
    """Whether a comment or a blank line is part of the entry above it, as it may be of a block of text."""
    if line.strip():
        return indent_of(line) > indent
    if any(map(str.strip, loose)):
        return False
    opening = KEEPS_BLANK_LINES if len(line) <= indent else _OPENS_TEXT
    return any(map(opening.search, entry.lines))


def _members(
    entries: list[_Entry], indent: int, old: dict[str, Any], new: dict[str, Any], place: _Place
) -> list[str]:
    spelt: dict[str, list[str]] = {}
    for (key, value), (above, lines) in zip(old.items(), entries, strict=True):
        if key not in new:
            continue
        if _same(value, new[key]):
            spelt[key] = above + lines
        elif value and new[key] and type(value) is type(new[key]) and _has_block(lines, value):
            spelt[key] = [*above, lines[0], *_block(lines[1:], value, new[key], place.inside(key))]
        elif _OPENS_FLOW.match(lines[0]) and len(line := _flow_member(key, new[key])) < 100:
            spelt[key] = above + _commented(lines, indent, [line])
        else:
            spelt[key] = above + _respelt(lines, indent, key, value, new[key], place)
    order = list(spelt)
    for key in (key for key in new if key not in old):
        entry, later = _as_it_was(place, indent, key, new[key]) or (
            _Entry([], _replaced([], indent, {key: new[key]})),
            [],
        )
        spelt[key] = entry.above + entry.lines
        order.insert(next((at for at, other in enumerate(order) if other in later), len(order)), key)
    return [line for key in order for line in spelt[key]]


def _respelt(lines: list[str], indent: int, key: str, old: Any, value: Any, place: _Place) -> list[str]:
    """A member whose value is replaced whole, as when a list is emptied or is filled again."""
    emptied = dump({key: []}).strip()
    if old == [] and isinstance(value, list) and "\n" not in emptied and not any(map(is_content, lines[1:])):
        opening = _commented(lines[:1], indent, [emptied.removesuffix(" []")])
        return [*opening, *_items([], indent + 2, [], value, place.inside(key)), *lines[1:]]
    if not (value == [] and isinstance(old, list) and _has_block(lines, old)):
        return _replaced(lines, indent, {key: value})
    # Each item takes its comments with it.
    _, tail = _split(lines[1:], next(indent_of(line) for line in lines[1:] if is_content(line)), True)
    return _commented(lines[:1], indent, [emptied]) + [line for line in tail if not is_content(line)]


def _as_it_was(place: _Place, indent: int, key: str | None, value: Any) -> tuple[_Entry, list[Any]] | None:
    """That member, or with no key that item, as the newest earlier text had it, and the keys after it."""
    for text in place.earlier():
        try:
            lines, data = text.removesuffix("\n").split("\n"), read_yaml(text).data
        except InvalidInput:
            continue
        lines = list(dropwhile(lambda line: not is_content(line), lines))
        for step in place.steps:
            inner = _entry_at(_spelt_entries(lines, data), step)
            lines = (
                []
                if not inner
                else _undashed(inner[2].lines)
                if isinstance(data, list)
                else inner[2].lines[1:]
            )
            data = inner and inner[1]
        found = _spelt_entries(lines, data) if isinstance(data, list) == (key is None) else []
        for position, (name, had, entry) in enumerate(found):
            if key in (None, name) and _same(had, value) and _stands_alone(entry, key, value):
                by = indent - indent_of(entry.lines[0])
                moved = _Entry(*([_shifted(line, by) for line in lines] for lines in entry))
                return moved, [each[0] for each in found[position + 1 :]]
    return None


def _entry_at(entries: list[tuple[Any, Any, _Entry]], step: Any) -> tuple[Any, Any, _Entry] | None:
    """An item with no namesake was renamed, if the one that stood in its place is gone."""
    name = step.name if isinstance(step, _Item) else step
    found = next((each for each in entries if each[0] == name), None)
    if found or not isinstance(step, _Item) or step.position >= len(entries):
        return found
    return None if entries[step.position][0] in map(_name, step.others) else entries[step.position]


def _spelt_entries(lines: list[str], data: Any) -> list[tuple[Any, Any, _Entry]]:
    """Each with its key or name, and its value."""
    if not isinstance(data, dict | list):
        return []
    indent = next((indent_of(line) for line in lines if is_content(line)), 0)
    entries, _ = _split(lines, indent, isinstance(data, list))
    named = [(_name(each), each) for each in data] if isinstance(data, list) else list(data.items())
    return (
        [(*pair, entry) for pair, entry in zip(named, entries, strict=True)]
        if len(entries) == len(named)
        else []
    )


def _stands_alone(entry: _Entry, key: str | None, value: Any) -> bool:
    """Whether it means the same without the anchors of the text that it was in."""
    try:
        return _same(read_yaml("\n".join(entry.lines) + "\n").data, [value] if key is None else {key: value})
    except InvalidInput:
        return False


def _shifted(line: str, by: int) -> str:
    return line and " " * max(indent_of(line) + by, 0) + line.lstrip(" ")


def _undashed(lines: list[str]) -> list[str]:
    return [lines[0].replace("-", " ", 1), *lines[1:]]


def _has_block(lines: list[str], value: Any) -> bool:
    return isinstance(value, dict | list) and OPENS_BLOCK.fullmatch(lines[0]) is not None


def _flow_member(key: str, value: Any) -> str:
    return dump({key: value}, flow=True).strip()[1:-1]


def _items(entries: list[_Entry], indent: int, old: list[Any], new: list[Any], place: _Place) -> list[str]:
    result = []
    for value, origin in zip(new, _origins(old, new), strict=True):
        if origin is None:
            found = _as_it_was(place, indent, None, value)
            result += found[0].above + found[0].lines if found else _replaced([], indent, [value])
            continue
        above, lines = entries[origin]
        if not _same(old[origin], value):
            inside = place.inside(_Item(_name(old[origin]), origin, old))
            lines = _block(_undashed(lines), old[origin], value, inside)
            first = next(number for number, line in enumerate(lines) if is_content(line))
            lines[first] = f"{lines[first][:indent]}-{lines[first][indent + 1 :]}"
        result += above + lines
    return result


def _origins(old: list[Any], new: list[Any]) -> list[int | None]:
    """For each new item, the old one that it is: an equal one, a namesake, or else the one in its place."""
    origins: list[int | None] = [None] * len(new)
    free = dict(enumerate(old))
    for identity in (jsontext.canonical, _name):
        known = {identity(value): position for position, value in reversed(free.items())}
        known.pop(None, None)
        for position, value in enumerate(new):
            if origins[position] is None and (origin := known.pop(identity(value), None)) is not None:
                origins[position] = origin
                del free[origin]
    return [
        position if origin is None and position in free else origin for position, origin in enumerate(origins)
    ]


def _name(value: Any) -> bytes | None:
    name = value.get("name", value.get("id")) if isinstance(value, dict) else None
    return None if name is None else jsontext.canonical(name)


def _replaced(lines: list[str], indent: int, value: Any) -> list[str]:
    new = dump(value).removesuffix("\n").split("\n")
    return _commented(lines, indent, new if new[-1].strip() else [*new, _END_OF_TEXT])


def _commented(old: list[str], indent: int, new: list[str]) -> list[str]:
    """`new`, indented, with the comments of the lines that it replaces."""
    comments = _comments("\n".join(old))
    beside = comments.pop(0, "") if old and is_content(old[0]) else ""
    lines = [*(comment.lstrip() for comment in comments.values()), new[0] + beside, *new[1:]]
    return [" " * indent + line if line else line for line in lines]


def _comments(text: str) -> dict[int, str]:
    """By line. Only a scanner can tell a comment from a `#` inside a string."""
    text = textwrap.dedent(text)
    masked = list(text)
    for token in yaml.scan(text, yaml.SafeLoader):
        if isinstance(token, yaml.ScalarToken) and token.start_mark and token.end_mark:
            start, end = token.start_mark.index, token.end_mark.index
            if token.style in ("|", ">"):
                start += len(text[start:].partition("\n")[0])
            masked[start:end] = re.sub(r"[^\n]", "x", text[start:end])
    found = (re.search(r"\s*#.*", line) for line in "".join(masked).split("\n"))
    return {number: match[0] for number, match in enumerate(found) if match}


def _same(left: Any, right: Any) -> bool:
    return jsontext.canonical(left) == jsontext.canonical(right)


def indent_of(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def is_content(line: str) -> bool:
    return bool(line.strip()) and not line.lstrip().startswith("#") and line.rstrip() not in ("---", "...")


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def choose_scalar_style(self) -> str:
        """PyYAML would quote a block that has a tab, or a space at the end of a line."""
        style: str = super().choose_scalar_style()
        asked = getattr(self.event, "style", None)
        return "|" if asked == "|" and not (self.flow_level or self.simple_key_context) else style

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = None if plain_value(text) is text else '"'
    if "\n" in text or not text.isprintable():
        # A tab at the start of a block would be read as indentation.
        fits_block = text.translate(_FINE_IN_BLOCK).isprintable() and not text.startswith("\t")
        style = "|" if fits_block and "\n" in text and text.strip() else '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(
    Decimal, lambda dumper, number: dumper.represent_scalar("tag:yaml.org,2002:float", str(number))
)
