"""Regular expressions on RE2, whose time is linear in the text whatever the pattern."""

from collections.abc import Callable, Sequence
from typing import Any

from gateway.model.operators.base import NOT_TEXT, Operator

_READ_BY_YAML = {"\b": r"\b", "\u2029": r"\P"}
"""YAML's other escapes mean the same to RE2, or nothing."""


class Matches(Operator):
    def __init__(self, patterns: Sequence[str]) -> None:
        self._searches = [searcher(pattern) for pattern in patterns]

    def test(self, item: Any) -> bool | None:
        if not isinstance(item, str):
            return None
        try:
            text = item.encode()
        except UnicodeEncodeError:  # A server may drop a lone surrogate, and so join a word.
            return None
        return any(search(text) for search in self._searches)

    def why_unclear(self, item: Any) -> str:
        return "It has a lone surrogate, which a server may drop." if isinstance(item, str) else NOT_TEXT


def searcher(pattern: str) -> Callable[[bytes], object]:
    """Its result is true if the pattern is found in the UTF-8 text. Raises ValueError."""
    import re2

    for character, written in _READ_BY_YAML.items():
        if character in pattern:
            raise ValueError(
                f"{written} was read as a control character, as it is in double quotes. Put the pattern in "
                f"single quotes, or in Python in a raw string. "
                f"For that character, write \\x{{{ord(character):x}}}."
            )
    options = re2.Options()
    options.log_errors, options.never_capture = False, True
    try:
        return re2.compile(pattern.encode(), options).search
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise ValueError(
            f"not an RE2 pattern: {cause}. RE2 has no lookaround and no backreferences."
        ) from None
