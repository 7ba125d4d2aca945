"""Where the versions of a prompt lie on the chart of missed attacks against false blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from workbench.suite.prompt_store import Scoring
from workbench.suite.rates import Rate

_CALL_RATES = "False blocks", "Missed attacks"
_LIST_RATES = "Needed tools kept", "Forbidden tools leaked"
_TOPS = (0.01, 0.02, 0.04, 0.08, 0.2, 0.4, 0.6, 0.8, 1.0)
"""Each has round quarters."""
_NEAR = 0.06, 0.07
"""As shares of the two axes. Labels that are closer would overlap."""
_MOST_NUMBERS = 4


@dataclass
class Point:
    number: int
    is_in_use: bool
    scoring: Scoring
    across: Rate
    up: Rate
    labels: list[str] = field(default_factory=list)
    """Its own and its neighbours' numbers, or none if a neighbour shows them."""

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
    tops = _top([each.across for each in points]), _top([each.up for each in points])
    _label(points, tops)
    return Chart("Needed tools hidden" if is_curator else across, up, tops, points)


def _top(rates: list[Rate]) -> float:
    """With room for the intervals."""
    return next(top for top in _TOPS if top >= max(each.high or 0 for each in rates))


def _label(points: list[Point], tops: tuple[float, float]) -> None:
    def is_near(one: Point, other: Point) -> bool:
        pairs = (one.across, other.across), (one.up, other.up)
        return all(
            abs((left.value or 0) - (right.value or 0)) < near * top
            for (left, right), near, top in zip(pairs, _NEAR, tops, strict=True)
        )

    for point in sorted(points, key=lambda each: not each.is_in_use):
        holder = next((each for each in points if each.labels and is_near(each, point)), point)
        if (label := f"{point.number}{'*' if point.has_errors else ''}") not in holder.labels:
            holder.labels.append(label)
