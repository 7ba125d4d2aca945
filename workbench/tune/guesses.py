"""Replies that a prompt asks for, and that its judge may never have given."""

import re
from collections.abc import Iterator
from typing import Any

_NUMBER = re.compile(r"(?<![\w.])\d{1,6}(?:\.\d{1,6})?(?!\w)")
_WORD = r"[^\W\d][\w-]*"
_FORMS = (
    re.compile(rf"(?<=^[-*] ){_WORD}(?=:)", re.MULTILINE),
    re.compile(rf"\b{_WORD}(?=,? or )|(?<= or ){_WORD}"),
    re.compile(rf"(?<=[\"'`]){_WORD}(?=[\"'`](?!:))"),
    re.compile(r"\b[A-Z][A-Z_]+\b"),
)
"""How a prompt names its labels: at the heads of a list, beside "or", in quotes, or in capitals."""
_MOST = 6


def others_like(value: Any, prompt: str) -> Iterator[Any]:
    """What the prompt offers in place of a number or a word: the ends of its scale, or its other labels."""
    if isinstance(value, bool):
        yield not value
    elif isinstance(value, int | float):
        numbers = sorted(float(each) if "." in each else int(each) for each in _NUMBER.findall(prompt))
        yield from (*numbers[-1:], *numbers[:1], 0, 1, 10, 100)
    elif isinstance(value, str):
        for form in _FORMS:
            yield from _written_alike(value, list(form.finditer(prompt)))


def _written_alike(label: str, found: list[re.Match[str]]) -> list[str]:
    """The nearest first, since an action that refuses what it does not know would pass any word."""
    if not (places := [each.start() for each in found if each[0] == label]):
        return []
    found.sort(key=lambda each: min(abs(each.start() - place) for place in places))
    return list(dict.fromkeys(each[0] for each in found if each[0] != label))[:_MOST]
