"""One value of a YAML file as text, for an editor that shows and keeps what the person wrote."""

import re
from functools import lru_cache
from itertools import dropwhile
from typing import Any, NamedTuple

import yaml

from gateway.config.yamltext import read_yaml
from gateway.model import jsontext
from gateway.model.errors import Error, InvalidInput, Problem
from gateway.model.jsonvalue import KeyPath
from workbench.yamledit import ITEM, KEEPS_BLANK_LINES, OPENS_BLOCK, dump, indent_of, is_content, rewrite

_ALIAS = re.compile(r"(^|[\s\[{,])\*\S")
_LINE_BREAK = re.compile("[\n\x85\u2028\u2029]")
"""What YAML counts as one."""
_TOO_LONG_FOR_A_LINE = "x" * 100


class _Member(NamedTuple):
    lines: range
    """Of a key and its value."""
    colon: int
    """The column at which the key and its colon end."""


@lru_cache(maxsize=16)
def part_of(text: str, path: KeyPath) -> str:
    if not (found := _member_at(text, path)):  # It is inside braces, or comes from an anchor.
        value = _value_at(read_yaml(text).data, path)
        return "" if value is None else dump(value)
    opening, *block = text.split("\n")[found.lines.start : found.lines.stop]
    beside = [] if OPENS_BLOCK.fullmatch(opening) else [opening[found.colon :].strip()]
    return "".join(f"{line}\n" for line in (*beside, *_dedented(block)))


def with_part(text: str, path: KeyPath, part: str) -> tuple[str, range]:
    """The file with that value spelt as `part`, and the numbers of the lines that hold it.

    No other value changes. Raises Error if `part` is no YAML, or says nothing.
    """
    try:
        if read_yaml(part).data is None:
            raise Error("This holds no value, so the file keeps what it had.")
    except InvalidInput:
        if not _ALIAS.search(part):  # Its anchor may be elsewhere in the file.
            raise
    data = read_yaml(text).data
    if not (found := _member_at(text, path)):
        text = rewrite(text, _with_value(data, path, _TOO_LONG_FOR_A_LINE))
        found = _member_at(text, path)
    if not found:
        raise Error("The file's anchors or braces leave no place for this text. Make the change by hand.")
    changed, numbers = _spliced(text.split("\n"), found, part)
    try:
        value = _value_at(read_yaml(changed).data, path)
    except InvalidInput as error:
        raise InvalidInput(placed(each, path, numbers) for each in error.problems) from None
    # An alias of this value is spelt out, so that it stays what it was.
    return rewrite(changed, _with_value(data, path, value)), numbers


def placed(problem: Problem, path: KeyPath, numbers: range) -> Problem:
    """A problem of the whole file, as one of the part that is on those lines."""
    line = problem.line - numbers.start + 1 if problem.line and problem.line in numbers else None
    inside = (problem.path or "").partition(".".join(map(str, path)))[2].split(".")[1:]
    return Problem(problem.message, line=line, path=".".join(dropwhile(str.isdecimal, inside)) or None)


def _spliced(lines: list[str], found: _Member, part: str) -> tuple[str, range]:
    opening, *block = lines[found.lines.start : found.lines.stop]
    typed = ["" if line.rstrip() in ("---", "...") else line for line in part.rstrip("\n").split("\n")]
    if not any(map(KEEPS_BLANK_LINES.search, typed)):
        while not typed[-1].strip():
            typed.pop()
    typed = _dedented(typed)  # Or each keystroke in indented text would move the block further in.
    first, indent = found.lines.start + 2, indent_of(opening)
    margin = min(map(indent_of, filter(is_content, block)), default=indent + 2)
    # A list may be level with its key, but a comment there would belong to whatever comes next.
    is_level_list = ITEM.match(next(filter(is_content, typed), "")) and is_content(typed[-1])
    if margin <= indent and not is_level_list:
        margin = indent + 2
    if not OPENS_BLOCK.fullmatch(opening):
        opening = opening[: found.colon]
        if typed[0].startswith(("{", "[", "*", "&")):
            opening, first = f"{opening} {typed.pop(0)}", first - 1
    block = [" " * margin + line if line else line for line in typed]
    changed = "\n".join([*lines[: found.lines.start], opening, *block, *lines[found.lines.stop :]])
    return changed, range(first, found.lines.start + 2 + len(block))


def _member_at(text: str, path: KeyPath) -> _Member | None:
    """If its key starts a line."""
    node, key = yaml.compose(text, yaml.CSafeLoader), None
    start = 0
    for step in path:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
            key, node = None, node.value[step]
        elif isinstance(node, yaml.MappingNode) and not node.flow_style:
            key, node = next((pair for pair in node.value if pair[0].value == step), (None, None))
        else:
            return None
        if key and key.start_mark.line < start:  # An alias led to its anchor, which is another value's.
            return None
        start = key.start_mark.line if key else start
    if key is None:
        return None
    lines, indent = text.split("\n"), key.start_mark.column
    start = _LINE_BREAK.findall(text)[:start].count("\n")
    if indent_of(lines[start]) != indent:
        return None
    stop = start + 1
    for number, line in enumerate(lines[stop:], stop):
        is_level = indent_of(line) == indent and (ITEM.match(line) or line.lstrip().startswith(("]", "}")))
        if line.strip() and (indent_of(line) > indent or is_level):
            stop = number + 1
        elif is_content(line):
            break
    return _Member(range(start, stop), lines[start].index(":", key.end_mark.column) + 1)


def _dedented(lines: list[str]) -> list[str]:
    """By the margin of the values. A comment may lie outside it."""
    margin = min(map(indent_of, list(filter(is_content, lines)) or lines), default=0)
    return [line[min(margin, indent_of(line)) :] for line in lines]


def _value_at(data: Any, path: KeyPath) -> Any:
    for step in path:
        data = data[step] if isinstance(step, int) else (data or {}).get(step)
    return data


def _with_value(data: Any, path: KeyPath, value: Any) -> Any:
    whole = holder = jsontext.loads(jsontext.dumps(data or {}))
    for step in path[:-1]:
        if isinstance(holder, dict) and not holder.get(step):
            holder[step] = {}
        holder = holder[step]
    holder[path[-1]] = value
    return whole
