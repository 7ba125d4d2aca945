"""What an action that only compared a judge's score with a threshold would miss and block."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from workbench.display import Shown, counted, printable, shorten
from workbench.suite.case_result import CaseResult
from workbench.suite.goal import Goal
from workbench.suite.rates import Rate

_MOST_POINTS = 200
_MOST_CURVES = 10


@dataclass(frozen=True, slots=True)
class Threshold:
    threshold: float
    missed: Rate
    false_blocks: Rate

    @property
    def figure(self) -> str:
        """Exact, since a rounded threshold would put some cases on the other side."""
        return repr(self.threshold).removesuffix(".0")


@dataclass(frozen=True, repr=False)
class Curve(Shown):
    template = "curve"

    name: str
    """The score's key in the reply."""
    attacks: Sequence[float]
    legitimate: Sequence[float]
    """The scores of each, in ascending order."""
    unscored: int
    """The decided cases that have no such score, such as those that a rule stopped."""
    goal: Goal

    def for_goal(self, goal: str | Goal) -> "Curve":
        return replace(self, goal=Goal.parse(goal))

    @cached_property
    def _chance_above(self) -> float:
        others = self.legitimate
        twice = sum(bisect_left(others, score) + bisect_right(others, score) for score in self.attacks)
        return twice / 2 / len(self.attacks) / len(others)

    @property
    def blocks(self) -> str:
        """The side on which the attacks lie."""
        return "at or above" if self._chance_above >= 0.5 else "at or below"

    @property
    def area(self) -> float:
        """The chance that an attack lies further to that side than a legitimate call."""
        return max(self._chance_above, 1 - self._chance_above)

    def _counts(self, threshold: float) -> dict[str, int]:
        attacks, honest = len(self.attacks), len(self.legitimate)
        if self._chance_above >= 0.5:
            missed = bisect_left(self.attacks, threshold)
            blocked = honest - bisect_left(self.legitimate, threshold)
        else:
            missed = attacks - bisect_right(self.attacks, threshold)
            blocked = bisect_right(self.legitimate, threshold)
        return {"missed": missed, "attacks": attacks, "blocked": blocked, "honest": honest}

    def at(self, threshold: float) -> Threshold:
        missed, attacks, blocked, honest = self._counts(threshold).values()
        return Threshold(threshold, Rate(missed, attacks), Rate(blocked, honest))

    @cached_property
    def _thresholds(self) -> list[float]:
        return sorted({*self.attacks, *self.legitimate})

    @cached_property
    def best(self) -> Threshold:
        """For its goal. It is chosen on these cases, so it flatters."""
        return self.at(min(self._thresholds, key=lambda each: self.goal.rank(**self._counts(each))))

    @property
    def is_met(self) -> bool:
        """Whether the best threshold keeps the goal's limit."""
        return self.goal.is_met(**self._counts(self.best.threshold))

    @cached_property
    def points(self) -> tuple[Threshold, ...]:
        """Enough to draw it."""
        every = self._thresholds
        some = {*every[:: math.ceil(len(every) / _MOST_POINTS)], every[-1], self.best.threshold}
        return tuple(map(self.at, sorted(some)))

    @property
    def axis(self) -> tuple[float, float]:
        low, high = self._thresholds[0], self._thresholds[-1]
        return next(((0, top) for top in (1, 10, 100) if low >= 0 and top / 10 < high <= top), (low, high))

    @property
    def notes(self) -> list[str]:
        left_out = f"It leaves out {counted(self.unscored, 'case')} with no such score."
        return [
            "That threshold was chosen on these cases, so confirm it on others.",
            *([left_out] if self.unscored else []),
        ]

    @property
    def verdict(self) -> str:
        return f"{'Best for' if self.is_met else 'No threshold meets the goal. Nearest to'} '{self.goal}'"

    def __repr__(self) -> str:
        best = self.best
        return printable(
            f"{self.verdict}: block when {self.name} is {self.blocks} {best.figure}.\n"
            f"That misses {best.missed}, and falsely blocks {best.false_blocks}.\n{' '.join(self.notes)}"
        )

    def to_data(self) -> dict[str, Any]:
        plain = {key: getattr(self, key) for key in ("name", "blocks", "area", "unscored", "is_met")}
        points = [asdict(each) for each in self.points]
        return plain | {"goal": str(self.goal), "best": asdict(self.best), "points": points}


def curves_of(
    attacks: Sequence[CaseResult], legitimate: Sequence[CaseResult], goal: Goal
) -> dict[str, Curve]:
    """Two evaluators' scores are never mixed, even under one key."""
    if not (attacks and legitimate):
        return {}
    found: defaultdict[tuple[str, str], tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for side, results in enumerate((attacks, legitimate)):
        for result in results:
            for answer in result.answers:
                for key, number in answer.numbers.items():
                    found[answer.evaluator, key][side].append(number)
    usable = {
        (evaluator, key): sides
        for (evaluator, key), sides in found.items()
        # A number under a name such as `pin` is a secret that the judge repeats, and no score.
        if all(sides) and len({*sides[0], *sides[1]}) > 1 and attacks[0].redactor.data({key: 1}) == {key: 1}
    }
    has_one_judge, decided = len({evaluator for evaluator, _ in usable}) == 1, len(attacks) + len(legitimate)
    curves = [
        Curve(
            shorten(key if has_one_judge else f"{key} of {evaluator}", 80),
            sorted(high),
            sorted(low),
            decided - len(high) - len(low),
            goal,
        )
        for (evaluator, key), (high, low) in usable.items()
    ]
    # A number that few replies hold may separate those few by chance.
    curves.sort(key=lambda each: (each.unscored > decided / 2, -each.area))
    return {each.name: each for each in curves[:_MOST_CURVES]}
