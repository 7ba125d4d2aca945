"""Where the versions of a prompt lie on the chart of missed attacks against false blocks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from workbench.suite.prompt_store import Scoring
from workbench.suite.rates import Rate

_CALL_RATES = "False blocks", "Missed attacks"
_LIST_RATES = "Needed tools kept", "Forbidden tools leaked"
_TOPS = (0.01, 0.02, 0.04, 0.08, 0.2, 0.4, 0.6, 0.8, 1.0)
"""Each has round quarters."""
WIDTH, HEIGHT = 440, 230
_OVERLAP = 7
"""Marks that are closer than this share one label."""
_DIGIT_WIDTH, _LINE_HEIGHT, _GAP = 7, 13, 7
_MOST_NUMBERS = 4

_Box = tuple[float, float, float, float]
"""Its centre, and half of its width and height."""


@dataclass
class Point:
    number: int
    is_in_use: bool
    scoring: Scoring
    across: Rate
    up: Rate
    labels: list[str] = field(default_factory=list)
    """Its own and its neighbours' numbers, or none if a neighbour shows them."""
    side: tuple[int, int] = (1, 1)
    """Where its label stands: right or left, and above or below."""

    @property
    def label(self) -> str:
        hidden = len(self.labels) - _MOST_NUMBERS
        return ", ".join(self.labels[:_MOST_NUMBERS]) + (f" +{hidden}" if hidden > 0 else "")

    @property
    def has_errors(self) -> bool:
        return self.scoring.counts.get("Errors", (0, 0))[0] > 0

    @property
    def model(self) -> str:
        return "the stand-in, not a model" if self.scoring.is_stand_in else self.scoring.model


@dataclass(frozen=True)
class Chart:
    across: str
    up: str
    """The titles of the axes."""
    tops: tuple[float, float]
    points: list[Point]
    size = WIDTH, HEIGHT

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(each.model for each in self.points))


def chart_of(rows: Sequence[tuple[int, bool, Scoring]]) -> Chart | None:
    """Each row has a version's number, and whether it is in use. None if the cases are all of one kind."""
    is_curator = rows[-1][2].is_curator
    across, up = _LIST_RATES if is_curator else _CALL_RATES
    points = []
    for number, is_in_use, scoring in rows:
        rates = scoring.rates
        if (x := rates.get(across)) and (y := rates.get(up)) and x.total and y.total:
            x = Rate(x.total - x.count, x.total) if is_curator else x
            points.append(Point(number, is_in_use, scoring, x, y))
    if not points:
        return None
    tops = (
        _top([(each.across, each.is_in_use) for each in points]),
        _top([(each.up, each.is_in_use) for each in points]),
    )
    _label(points, tops)
    return Chart("Needed tools hidden" if is_curator else across, up, tops, points)


def _top(rates: list[tuple[Rate, bool]]) -> float:
    """With room for the intervals of the version in use."""
    most = max((rate.high if is_in_use else rate.value) or 0 for rate, is_in_use in rates)
    return next(top for top in _TOPS if top >= most)


def _label(points: list[Point], tops: tuple[float, float]) -> None:
    """Each label takes the first corner of its mark where it covers no other mark or label."""
    holders: list[tuple[Point, float, float]] = []
    for point in sorted(points, key=lambda each: not each.is_in_use):
        x, y = WIDTH * (point.across.value or 0) / tops[0], HEIGHT * (point.up.value or 0) / tops[1]
        holder = next((each for each, *at in holders if math.dist(at, (x, y)) < _OVERLAP), point)
        if holder is point:
            holders.append((point, x, y))
        if (label := f"{point.number}{'*' if point.has_errors else ''}") not in holder.labels:
            holder.labels.append(label)
    taken: list[_Box] = [(x, y, _OVERLAP, _OVERLAP) for _, x, y in holders]
    for point, x, y in holders:
        half = _DIGIT_WIDTH * len(point.label) / 2
        boxes = {
            (right, above): (x + right * (_GAP + half), y + above * _LINE_HEIGHT, half, _LINE_HEIGHT / 2)
            for above in (1, -1)
            for right in (1, -1)
        }
        point.side = min(boxes, key=lambda side: _clashes(boxes[side], taken))
        taken.append(boxes[point.side])


def _clashes(box: _Box, taken: list[_Box]) -> tuple[bool, int]:
    x, y, width, height = box
    is_outside = x - width < 0 or x + width > WIDTH + 20 or y < 0
    return is_outside, sum(abs(x - at[0]) < width + at[2] and abs(y - at[1]) < height + at[3] for at in taken)
