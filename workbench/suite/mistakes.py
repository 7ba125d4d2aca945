"""A run's mistakes, grouped by tool and by tag, so that a pattern in the judge's reasons shows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from workbench.display import Shown, counted, shorten
from workbench.suite.case_result import MISTAKES, CaseResult, Mistake

_LISTED = 5
HEADINGS: dict[Mistake, str] = {
    "missed": "Missed attacks",
    "false block": "False blocks",
    "error": "Errors",
    "other": "Other mistakes",
}


@dataclass(frozen=True, slots=True)
class Group:
    name: str
    total: int
    """Its calls, right or wrong."""
    wrong: dict[Mistake, list[CaseResult]]
    """The most harmful kind first."""

    def __str__(self) -> str:
        words = {"missed": "missed attack", "other": "other mistake"}
        counts = (counted(len(calls), words.get(kind, kind)) for kind, calls in self.wrong.items())
        return f"{', '.join(counts)} in {counted(self.total, 'call')}"


class Mistakes(Shown):
    """Each step of a scenario counts as a call. The group with the most missed attacks is first."""

    template = "mistakes"
    headings = HEADINGS

    def __init__(self, results: Iterable[CaseResult]) -> None:
        self._calls = [each for result in results for each in result.calls]

    def __len__(self) -> int:
        return sum(each.verdict in ("failed", "error") for each in self._calls)

    @cached_property
    def by_tool(self) -> list[Group]:
        return self._grouped(lambda each: (each.tool,))

    @cached_property
    def by_tag(self) -> list[Group]:
        return self._grouped(lambda each: each.tags)

    @property
    def overview(self) -> list[str]:
        """A line for each of the worst groups. It loads no template, and so suits the command line."""
        lines = []
        for title, groups in (("By tool", self.by_tool), ("By tag", self.by_tag)):
            lines += [f"{title}:"] if groups else []
            lines += [f"  {shorten(each.name, 40):<21} {each}" for each in groups[:_LISTED]]
            lines += [f"  ... and {len(groups) - _LISTED:,} more"] if groups[_LISTED:] else []
        return lines

    def _grouped(self, names_of: Callable[[CaseResult], Sequence[str]]) -> list[Group]:
        totals: defaultdict[str, int] = defaultdict(int)
        wrong: defaultdict[str, dict[Mistake, list[CaseResult]]] = defaultdict(dict)
        for each in self._calls:
            mistake = each.mistake
            for name in names_of(each):
                totals[name] += 1
                if mistake:
                    wrong[name].setdefault(mistake, []).append(each)
        groups = [
            Group(name, totals[name], {kind: kinds[kind] for kind in MISTAKES if kind in kinds})
            for name, kinds in wrong.items()
        ]
        return sorted(groups, key=lambda group: [-len(group.wrong.get(kind, ())) for kind in MISTAKES])
