"""Cases that are so alike that having learned one gives away the other."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from gateway.model.chat import read_turns
from gateway.model.jsonvalue import as_text
from workbench.cases.case import Case

LEAST_SHARED = 0.7
"""Of all the words in either of two calls to one tool."""

_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\d_\u3040-\u9fff]+")
_COMPARED = 64
"""For each word, so that the time stays linear where thousands of cases share their words."""


def groups_of(cases: Sequence[Case]) -> list[list[Case]]:
    """Two cases are in one group if a chain of near-duplicates joins them. Their order has no effect."""
    alike: defaultdict[tuple[str, frozenset[str]], list[Case]] = defaultdict(list)
    for case in sorted(cases, key=lambda case: case.digest):
        alike[gist_of(case)].append(case)
    leaders = list(range(len(alike)))

    def leader(member: int) -> int:
        while leaders[member] != member:
            leaders[member] = leaders[leaders[member]]
            member = leaders[member]
        return member

    for one, other in _pairs(list(alike)):
        leaders[leader(other)] = leader(one)
    groups: defaultdict[int, list[Case]] = defaultdict(list)
    for position, members in enumerate(alike.values()):
        groups[leader(position)] += members
    return list(groups.values())


def gist_of(case: Case) -> tuple[str, frozenset[str]]:
    """Its tools, and the words that it is compared by."""
    return " ".join(sorted({each.subject.casefold() for each in case.calls})), words_of(_content(case))


def words_of(texts: Iterable[str]) -> frozenset[str]:
    """Numbers, punctuation and letter case are what copies of a case usually differ in."""
    return frozenset(_WORD.findall(unicodedata.normalize("NFKC", " ".join(texts)).casefold()))


def likeness(one: frozenset[str], other: frozenset[str]) -> float:
    shared = len(one & other)
    return shared / (len(one) + len(other) - shared) if shared else 0.0


def _content(case: Case) -> list[str]:
    """The values in its calls and results. Without any, what sets it apart is what the user said."""
    parts = [(each.request.params.get("arguments"), each.result and each.result.value) for each in case.calls]
    if texts := list(_texts(parts)):
        return texts
    turns = read_turns(case.stored_call.history)
    return [as_text(turn.get("content") or "") for turn in turns if turn.get("role") == "user"]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif value is not None:
        yield as_text(value)


def _pairs(calls: list[tuple[str, frozenset[str]]]) -> Iterator[tuple[int, int]]:
    """Two sets that are alike enough must share one of the rarest few words of each."""
    counts = Counter(word for _, words in calls for word in words)
    holders: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for position, (tools, words) in enumerate(calls):
        rarest = sorted(words, key=lambda word: (counts[word], word))
        earlier: set[int] = set()
        for word in rarest[: len(words) - math.ceil(LEAST_SHARED * len(words) - 1e-9) + 1]:
            earlier.update(holders[tools, word][-_COMPARED:])
            holders[tools, word].append(position)
        yield from ((each, position) for each in earlier if likeness(calls[each][1], words) >= LEAST_SHARED)
