"""What every benchmark shares: interleaved repeats, medians with their spread, and one table format.

A benchmark is a module in this folder with a `main()`; run it as `python -m benchmarks.NAME`.
"""

import os
import platform
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from time import perf_counter


@dataclass(frozen=True)
class Samples:
    values: tuple[float, ...]

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    def percentile(self, percent: float) -> float:
        ordered = sorted(self.values)
        return ordered[min(len(ordered) - 1, int(len(ordered) * percent / 100))]

    def show(self, unit: str, scale: float = 1) -> str:
        """The median, then the least and the greatest: `152 µs (149-171)`."""
        median, low, high = (
            figure(value * scale) for value in (self.median, min(self.values), max(self.values))
        )
        return f"{median} {unit} ({low}-{high})"


def interleave(
    contenders: Mapping[str, Callable[[], float]], *, repeats: int = 7, warmups: int = 1
) -> dict[str, Samples]:
    """Each contender takes one measurement when called. They take turns, so that noise falls on all alike."""
    rounds = [{name: measure() for name, measure in contenders.items()} for _ in range(warmups + repeats)]
    return {name: Samples(tuple(round_[name] for round_ in rounds[warmups:])) for name in contenders}


def timed(work: Callable[[], object], calls: int = 1) -> Callable[[], float]:
    """A contender that measures seconds per call, where `work` makes `calls` calls."""

    def measure() -> float:
        start = perf_counter()
        work()
        return (perf_counter() - start) / calls

    return measure


def figure(value: float) -> str:
    """Three significant digits, or a whole number from 100 up."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print Markdown that also reads well in a terminal."""
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    lines = (" | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) for row in cells)
    print(f"\n### {title}\n", *(f"| {line} |" for line in lines), sep="\n", flush=True)


def machine() -> str:
    system = f"{platform.system()} {platform.machine()}"
    return f"{os.cpu_count()} cores, {system}, Python {platform.python_version()}"
