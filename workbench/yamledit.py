"""Change a YAML file's data and leave every other line exactly as it was.

A reviewer reads the diff. Round-trip libraries reindent the whole file, and they lose or misplace the
comment above an entry when its neighbour is replaced, moved or deleted.
"""

import re
import textwrap
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

import yaml

from gateway.config.yamltext import plain_value, read_yaml
from gateway.model import jsontext
from gateway.model.errors import Error, InvalidInput
from gateway.model.jsonvalue import KeyPath

_OPENS_BLOCK = re.compile(r"[^#]*:\s*(&\S+\s*)?(#.*)?")
_OPENS_FLOW = re.compile(r"[^:]*:\s*(\[\s*[^\]\s]|\{\s*[^}\s])")
_ITEM = re.compile(r" *-(\s|$)")


class _Entry(NamedTuple):
    above: list[str]
    """The comments and blank lines that introduce it, and that go where it goes."""
    lines: list[str]


def rewrite(text: str, data: dict[str, Any] | list[Any]) -> str:
    """The text, changed as little as possible so that it reads as `data`."""
    try:
        # Editing an anchored value changes its aliases too, and the next pass spells those out.
        for _ in range(3):
            if _same(old := read_yaml(text).data or type(data)(), data):
                return text
            lines = text.removesuffix("\n").split("\n") if text else []
            # The comment at the top is about the file, not about its first entry.
            top = next((number for number, line in enumerate(lines) if _is_content(line)), len(lines))
            text = "\n".join([*lines[:top], *_block(lines[top:], old, data)]) + "\n"
    except InvalidInput:
        pass
    raise Error("This change would break the file's YAML anchors, so nothing was written. Make it by hand.")


def dump(value: Any, *, flow: bool = False) -> str:
    style = {"default_flow_style": flow, "sort_keys": False, "allow_unicode": True, "width": 10**6}
    return str(yaml.dump(value, Dumper=_Dumper, **style)).removesuffix("...\n")  # type: ignore[call-overload]


@lru_cache(maxsize=8)
def commented_part(text: str, path: KeyPath) -> str | None:
    """The value at that path as the file spells it, if that is a block with comments."""
    lines = text.split("\n")
    if not (found := _member_at(text, path)) or not _OPENS_BLOCK.fullmatch(lines[found.start]):
        return None
    block = lines[found.start + 1 : found.stop]
    indent = min((_indent(line) for line in block if _is_content(line)), default=0)
    part = "".join(f"{line[min(indent, _indent(line)) :]}\n" for line in block)
    try:
        return part if has_comments(part) else None
    except InvalidInput:  # It uses an anchor from elsewhere in the file.
        return None


def with_part(text: str, path: KeyPath, part: str) -> str:
    """The file with that value spelt as `part`. Unchanged if it would then say anything else."""
    if not (found := _member_at(text, path)):
        return text
    lines = text.split("\n")
    opening, indent = [lines[found.start]], _indent(lines[found.start])
    if not _OPENS_BLOCK.fullmatch(opening[0]):
        opening = _commented(lines[found.start : found.stop], indent, [f"{path[-1]}:"])
    typed = (line for line in part.strip("\n").split("\n") if line != "---")
    block = [" " * (indent + 2) + line if line else line for line in typed]
    changed = "\n".join([*lines[: found.start], *opening, *block, *lines[found.stop :]])
    try:
        return changed if _same(read_yaml(changed).data, read_yaml(text).data) else text
    except InvalidInput:
        return text


def has_comments(text: str) -> bool:
    """Raises InvalidInput."""
    read_yaml(text)
    return bool(_comments(text))


def _member_at(text: str, path: KeyPath) -> range | None:
    """The lines of a key and its value, if the key starts a line."""
    node, key = yaml.compose(text, yaml.CSafeLoader), None
    for step in path:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
            key, node = None, node.value[step]
        elif isinstance(node, yaml.MappingNode) and not node.flow_style:
            key, node = next((pair for pair in node.value if pair[0].value == step), (None, None))
        else:
            return None
    lines = text.split("\n")
    if key is None or _indent(lines[start := key.start_mark.line]) != (indent := key.start_mark.column):
        return None
    stop = start + 1
    for number, line in enumerate(lines[stop:], stop):
        if line.strip() and (_indent(line) > indent or (_indent(line) == indent and _ITEM.match(line))):
            stop = number + 1
        elif _is_content(line):
            break
    return range(start, stop)


def _block(lines: list[str], old: Any, new: Any) -> list[str]:
    """`lines` spell `old`, at any indentation."""
    if _same(old, new):
        return lines
    indent = next((_indent(line) for line in lines if _is_content(line)), 0)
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
            _items(entries, indent, old, new)
            if isinstance(old, list)
            else _members(entries, indent, old, new)
        )
        return body + tail
    return _replaced(lines, indent, new)


def _split(lines: list[str], indent: int, is_list: bool) -> tuple[list[_Entry], list[str]]:
    entries: list[_Entry] = []
    loose: list[str] = []
    for line in lines:
        if _is_content(line) and _indent(line) == indent and bool(_ITEM.match(line)) == is_list:
            if line.lstrip().startswith(("{", "[", "<<")):
                return [], lines
            entries.append(_Entry(loose, [line]))
            loose = []
        elif entries and (_is_content(line) or (line.strip() and _indent(line) > indent)):
            entries[-1].lines.extend([*loose, line])
            loose = []
        else:
            loose.append(line)
    return entries, loose


def _members(entries: list[_Entry], indent: int, old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    result = []
    for (key, value), (above, lines) in zip(old.items(), entries, strict=True):
        if key not in new:
            continue
        if _same(value, new[key]):
            result += above + lines
        elif value and new[key] and type(value) is type(new[key]) and _has_block(lines, value):
            result += [*above, lines[0], *_block(lines[1:], value, new[key])]
        elif _OPENS_FLOW.match(lines[0]) and len(line := _flow_member(key, new[key])) < 100:
            result += above + _commented(lines, indent, [line])
        else:
            result += above + _replaced(lines, indent, {key: new[key]})
    added = {key: value for key, value in new.items() if key not in old}
    return result + (_replaced([], indent, added) if added else [])


def _has_block(lines: list[str], value: Any) -> bool:
    return isinstance(value, dict | list) and _OPENS_BLOCK.fullmatch(lines[0]) is not None


def _flow_member(key: str, value: Any) -> str:
    return dump({key: value}, flow=True).strip()[1:-1]


def _items(entries: list[_Entry], indent: int, old: list[Any], new: list[Any]) -> list[str]:
    result = []
    for value, origin in zip(new, _origins(old, new), strict=True):
        if origin is None:
            result += _replaced([], indent, [value])
            continue
        above, lines = entries[origin]
        if not _same(old[origin], value):
            undashed = [lines[0].replace("-", " ", 1), *lines[1:]]
            lines = _block(undashed, old[origin], value)
            first = next(number for number, line in enumerate(lines) if _is_content(line))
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
    return _commented(lines, indent, dump(value).removesuffix("\n").split("\n"))


def _commented(old: list[str], indent: int, new: list[str]) -> list[str]:
    """`new`, indented, with the comments of the lines that it replaces."""
    comments = _comments("\n".join(old))
    beside = comments.pop(0, "") if old and _is_content(old[0]) else ""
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


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def _is_content(line: str) -> bool:
    return bool(line.strip()) and not line.lstrip().startswith("#") and line.rstrip() not in ("---", "...")


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = None if plain_value(text) is text else '"'
    if "\n" in text or not text.isprintable():
        # A block would take in, or lose, the blank lines around it.
        fits_block = text.replace("\n", "").isprintable() and text.removesuffix("\n") == text.strip()
        style = "|" if fits_block and text.strip() else '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(
    Decimal, lambda dumper, number: dumper.represent_scalar("tag:yaml.org,2002:float", str(number))
)
