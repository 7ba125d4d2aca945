"""YAML read as JSON values, with the place of each.

PyYAML parses, and the values are built here from its events. Its own constructor follows YAML 1.1,
where `no` is false and `12:30` is 750; it lets a repeated key win silently; and deep nesting crashes it.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from gateway.model import jsontext
from gateway.model.errors import InvalidInput, Problem

MAX_ALIASED_VALUES = 1_000_000

Location = Sequence[str | int]

_PASTED = {"^```": "a Markdown fence", "(^ *|:)\N{NO-BREAK SPACE}": "a no-break space"}
_WORDS: dict[str, Any] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
# Digits with a leading zero or plus stay text: they are codes and phone numbers far more often than amounts.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,999})(\.[0-9]+)?([eE][-+]?[0-9]{1,9})?")


@dataclass(frozen=True)
class Document:
    """Data, and the YAML text that it came from, if any."""

    data: Any = field(repr=False)
    file: str | None = None
    text: str = field(default="", repr=False)

    @cached_property
    def _root(self) -> yaml.Node | None:
        try:
            node: yaml.Node | None = yaml.compose(self.text, yaml.CSafeLoader)
        except yaml.composer.ComposerError:  # PyYAML alone refuses a repeated anchor, and a closing `---`.
            return None
        return node

    def line(self, location: Location) -> int | None:
        """The line of the value there, or of the nearest thing around it that exists."""
        return self._nearest(location)[1]

    def is_blank(self, location: Location) -> bool:
        """Whether the key there has nothing after it, not even `null`."""
        node = self._nearest(location)[0]
        return isinstance(node, yaml.ScalarNode) and not (node.value or node.style)

    def _nearest(self, location: Location) -> tuple[yaml.Node | None, int | None]:
        node, line = self._root, None
        for part in location:
            if isinstance(node, yaml.MappingNode):
                found = [(key, value) for key, value in node.value if key.value == part]
            elif isinstance(node, yaml.SequenceNode) and isinstance(part, int):
                found = [(item, item) for item in node.value[part : part + 1]]
            else:
                found = []
            if not found:
                break
            line, node = found[0][0].start_mark.line + 1, found[0][1]
        return node, line

    def problem(self, location: Location, message: str) -> Problem:
        return Problem(message, self.file, self.line(location), path=".".join(map(str, location)) or None)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidInput([Problem("this is not UTF-8 text. Save it as UTF-8.", str(path), line)]) from None


def read_yaml(text: str, file: str | None = None) -> Document:
    """Raises InvalidInput, which never quotes the text: a line may hold a key."""
    try:
        return Document(_Builder(yaml.CSafeLoader(text).get_event).document(), file, text)
    except yaml.MarkedYAMLError as error:
        mark, message = error.problem_mark, str(error.problem)
        if error.context and error.context_mark:
            message += f" ({error.context} that starts on line {error.context_mark.line + 1})"
        if not isinstance(error, _Refused):
            message += f". {_advice(text)}"
        place = (mark.line + 1, mark.column + 1) if mark else ()
        raise InvalidInput([Problem(message, file, *place)]) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise InvalidInput([Problem("a control character is here. Remove it.", file, line)]) from None


def _advice(text: str) -> str:
    for pattern, what in _PASTED.items():
        if found := re.search(pattern, text, re.MULTILINE):
            line = text.count("\n", 0, found.start()) + 1
            return f"Line {line} has {what}, as pasted text often does. Replace or remove it."
    return "Check the indentation (spaces, not tabs), and quote text that holds ': ' or '#'."


def plain_value(text: str) -> Any:
    """What this text means without quotes."""
    if text in _WORDS:
        return _WORDS[text]
    return jsontext.loads(text) if _NUMBER.fullmatch(text) else text


class _Refused(yaml.MarkedYAMLError):
    def __init__(self, event: Any, message: str) -> None:
        super().__init__(problem=message, problem_mark=event.start_mark)


class _Builder:
    def __init__(self, next_event: Callable[[], Any]) -> None:
        self._next = next_event
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0
        self._aliased = 0

    def document(self) -> Any:
        data = None
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if (
                isinstance(event, yaml.DocumentStartEvent)
                and (value := self._value(self._next(), 0)) is not None
            ):
                if data is not None:
                    raise _Refused(event, "a second YAML document starts here. Remove the '---'.")
                data = value
        return data

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise _Refused(event, "YAML tags are not supported. Quote text that starts with '!'.")
        if depth > jsontext.MAX_DEPTH:
            raise _Refused(event, f"nested deeper than {jsontext.MAX_DEPTH} levels.")
        before = self._values
        self._values += 1
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or event.tag else plain_value(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(item := self._next(), yaml.SequenceEndEvent):
                value.append(self._value(item, depth + 1))
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - before
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise _Refused(
                event, "this alias has no finished anchor above it. Quote text that starts with '*'."
            )
        value, size = self._anchors[event.anchor]
        self._values += size
        self._aliased += size
        if self._aliased > MAX_ALIASED_VALUES:
            raise _Refused(event, f"aliases expand to more than {MAX_ALIASED_VALUES:,} values.")
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        members: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(key := self._next(), yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent):
                raise _Refused(key, "a key must be text. Quote a value that starts with '{'.")
            if key.value in members:
                raise _Refused(key, f"the key '{key.value}' is repeated. Keep one of the two.")
            value = self._value(self._next(), depth)
            if key.value != "<<" or key.style:
                members[key.value] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise _Refused(key, "'<<' merges mappings only.")
                merged = source | merged
        return merged | members if merged else members
