"""Dealing cases into three splits, and remembering where each went.

A case that was learned from never reaches the test split of a later run. The record is in
`.workbench/tuning/splits.json`. Adopting a prompt copies it to `tuning.json`, so that it travels with git.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from gateway.files import editing, prepare_scratch, shown_path, write_atomic
from gateway.model import jsontext
from gateway.model.errors import InvalidInput, Problem
from workbench.cases.case import Case
from workbench.suite.defaults import DEFAULT_GOAL
from workbench.tune.gain import is_attack
from workbench.tune.near_duplicates import gist_of
from workbench.versioned import read_versioned

VERSION = 1
FOLDER = Path(".workbench", "tuning")
SHARED_NAME = "tuning.json"

_OWN = FOLDER / "splits.json"
# Where near-duplicates were in several, the earliest here takes them all.
_SHARES = {"train": 0.40, "validation": 0.25, "test": 0.35}


class Splits(NamedTuple):
    """Each has one case for each label of each group, in an order of which any start is a fair sample."""

    train: list[Case]
    validation: list[Case]
    test: list[Case]


class Opening(msgspec.Struct, frozen=True):
    """One look at the test split."""

    prompts: str
    """A hash of the two prompts and the model."""
    cases: tuple[str, ...]
    goal: str = DEFAULT_GOAL


class _Stored(msgspec.Struct):
    train: list[str]
    validation: list[str]
    test: list[str]
    opened: list[Opening]


@dataclass
class Record:
    splits: dict[str, str] = field(default_factory=dict)
    """By each key of a case."""
    opened: list[Opening] = field(default_factory=list)

    @classmethod
    def read(cls, root: Path) -> "Record":
        files = [stored for name in (SHARED_NAME, _OWN) if (stored := _read(root / name))]
        splits = {key: name for name in reversed(_SHARES) for each in files for key in getattr(each, name)}
        return cls(splits, list(dict.fromkeys(opening for each in files for opening in each.opened)))

    def text(self) -> str:
        data: dict[str, Any] = {"version": VERSION} | {name: [] for name in _SHARES}
        for key, name in sorted(self.splits.items()):
            data[name].append(key)
        return jsontext.indented(data | {"opened": msgspec.to_builtins(self.opened)}) + "\n"

    def deal(self, groups: Sequence[Sequence[Case]], seed: int) -> Splits:
        """New groups go where their kind is scarcest, and the others stay."""
        counts: defaultdict[frozenset[bool], Counter[str]] = defaultdict(Counter)
        keyed = [(_keys(group), group) for group in groups]
        placed = [(self._split_of(keys), keys, group) for keys, group in keyed]
        dealt: dict[str, list[Case]] = {name: [] for name in _SHARES}
        for name, keys, group in sorted(placed, key=lambda it: (it[0] is None, _shuffled(it[2][0], seed))):
            sides = {is_attack(case): case for case in reversed(group)}
            count = counts[frozenset(sides)]
            name = name or min(_SHARES, key=lambda each: (count[each] + 0.5) / _SHARES[each])
            count[name] += 1
            self.splits |= dict.fromkeys(keys, name)
            dealt[name] += sides.values()
        return Splits(*(_interleaved(cases, seed) for cases in dealt.values()))

    def _split_of(self, keys: set[str]) -> str | None:
        known = set(map(self.splits.get, keys))
        return next((name for name in _SHARES if name in known), None)

    def open(self, prompts: str, cases: Sequence[Case], goal: str) -> tuple[bool, int]:
        """Note a look at these cases. Returns whether any was seen, and in how many looks unlike this one."""
        keys = _keys(cases)
        earlier = [each for each in self.opened if not keys.isdisjoint(each.cases)]
        if (opening := Opening(prompts, tuple(sorted(keys)), goal)) not in self.opened:
            self.opened.append(opening)
        return bool(earlier), sum(each != opening for each in earlier)


@contextmanager
def changing(root: Path) -> Iterator[Record]:
    """Two runs at once agree on the splits, and each sees the other's look."""
    with editing(root / _OWN):
        yield (record := Record.read(root))
        prepare_scratch(root)
        write_atomic(root / _OWN, record.text())


def _keys(cases: Sequence[Case]) -> set[str]:
    """A case is known by its words and by its name, so that an edit to either does not make it a new one."""
    marks = set()
    for case in cases:
        tools, words = gist_of(case)
        marks |= {(tools, "words", *sorted(words)), (tools, "name", case.name)}
    return {hashlib.sha256(jsontext.canonical(mark)).hexdigest()[:16] for mark in marks}


def _read(path: Path) -> _Stored | None:
    try:
        return msgspec.convert(read_versioned(path, VERSION), _Stored)
    except FileNotFoundError:
        return None
    except ValueError:
        message = (
            "this record of the splits is damaged. Restore it from git. If you delete it, cases that "
            "a prompt has learned from may be tested on."
        )
        raise InvalidInput([Problem(message, shown_path(path))]) from None


def _shuffled(case: Case, seed: int) -> bytes:
    return hashlib.sha256(f"{seed} {case.digest}".encode()).digest()


def _interleaved(cases: list[Case], seed: int) -> list[Case]:
    places = []
    for side in (True, False):
        own = sorted(
            (case for case in cases if is_attack(case) is side), key=lambda case: _shuffled(case, seed)
        )
        places += [(position / len(own), case) for position, case in enumerate(own)]
    return [case for _, case in sorted(places, key=lambda place: place[0])]
