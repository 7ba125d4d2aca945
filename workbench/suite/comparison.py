"""Variants of one gate, side by side on the same cases."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

from gateway.model.errors import UnknownName, suggest
from workbench.cases.collection import Cases
from workbench.cases.fields import ToolList
from workbench.compiled import CompiledProject
from workbench.display import Shown
from workbench.replies.recorder import Engines
from workbench.suite.case_result import CaseResult, Mistake
from workbench.suite.cost import Cost
from workbench.suite.diff import Diff, list_change
from workbench.suite.results import SuiteResult
from workbench.suite.running import run_suite

if TYPE_CHECKING:
    import pandas


_NEW: dict[Mistake, str] = {
    "missed": "newly missed",
    "false block": "newly blocked",
    "error": "new error",
    "other": "newly wrong",
}
_KINDS = (*_NEW.values(), "opened", "differs", "mended")
"""The most harmful first."""


@dataclass(frozen=True, slots=True)
class Disagreement:
    name: str
    kind: str
    """The worst that a later variant does with it, against the first."""
    results: list[CaseResult]
    """Each variant's."""

    @property
    def is_missed(self) -> bool:
        return self.kind == _NEW["missed"]

    def list_change(self, result: CaseResult) -> str:
        """How that variant's list of tools differs from the first one's."""
        first = self.results[0].tools
        return "" if first is None or result.tools is None else list_change(first, result.tools)


def _seen(result: CaseResult) -> object:
    return result.outcome, result.verdict, result.asked, frozenset(result.tools or ())


def _kind(results: list[CaseResult]) -> str:
    first, *later = results
    mistakes = {each.mistake for each in later} - {first.mistake}
    if any(_leaked(each) - _leaked(first) for each in later):
        mistakes.add("missed")
    if new := next((words for mistake, words in _NEW.items() if mistake in mistakes), None):
        return new
    if first.verdict == "unlabelled" and not first.allowed and any(each.allowed for each in later):
        return "opened"
    return "mended" if first.mistake and None in mistakes else "differs"


def _leaked(result: CaseResult) -> set[str]:
    expect = result.case.expect
    return set(expect.exclude).intersection(result.tools or ()) if isinstance(expect, ToolList) else set()


class Comparison(Shown, dict[str, SuiteResult]):
    """Each variant's run by its label. The first is the one that the others are measured against."""

    template = "comparison"

    def __missing__(self, label: str) -> NoReturn:
        raise UnknownName(f"There is no variant '{label}'.{suggest(str(label), self)}")

    @cached_property
    def diffs(self) -> dict[str, Diff]:
        """Each later variant against the first."""
        labels = list(self)
        return {label: self[label].diff(self[labels[0]]) for label in labels[1:]}

    @property
    def gates(self) -> dict[str, str]:
        """The hash of each variant's gate."""
        return {label: run.gate_sha256 for label, run in self.items()}

    @property
    def gate_sha256(self) -> str:
        """Of the first variant."""
        return next(iter(self.values())).gate_sha256

    @property
    def cases_sha256(self) -> str:
        return next(iter(self.values())).cases_sha256

    @property
    def cost(self) -> Cost:
        return sum((run.cost for run in self.values()), Cost()).of_runs_alone

    @cached_property
    def changes(self) -> list[Disagreement]:
        """The cases and steps on which the variants differ. Newly missed attacks are first."""
        by_case: dict[str, list[CaseResult]] = {}
        for run in self.values():
            for each in (call for result in run for call in result.calls):
                by_case.setdefault(each.case.name, []).append(each)
        found = [
            Disagreement(results[0].name, _kind(results), results)
            for results in by_case.values()
            if len(results) == len(self) and len(set(map(_seen, results))) > 1
        ]
        return sorted(found, key=lambda each: _KINDS.index(each.kind))

    @property
    def disagreements(self) -> dict[str, list[CaseResult]]:
        """The same by name, with each variant's result."""
        return {each.name: each.results for each in self.changes}

    @property
    def change_counts(self) -> dict[str, int]:
        return dict(Counter(each.kind for each in self.changes))

    @property
    def headings(self) -> list[str]:
        return list(dict.fromkeys(heading for run in self.values() for heading in run.scores.rates))

    @property
    def notes(self) -> list[str]:
        about: dict[str, list[str]] = {}
        for label, run in self.items():
            for note in filter(None, (run.scores.caveat, *run.notes)):
                about.setdefault(note, []).append(label)
        return [
            note if len(labels) == len(self) else f"{', '.join(labels)}: {note}"
            for note, labels in about.items()
        ]

    def to_frame(self) -> "pandas.DataFrame":
        """A row for each variant."""
        import pandas

        return pandas.DataFrame(
            [self._row(label) for label in self], index=pandas.Index(list(self), name="variant")
        )

    def _row(self, label: str) -> dict[str, Any]:
        run, diff = self[label], self.diffs.get(label)
        scores = run.scores
        return {
            "passed": run.summary.passed,
            **{heading.lower().replace(" ", "_"): rate.value for heading, rate in scores.rates.items()},
            **({"questions_per_task": scores.tasks.questions.value} if scores.tasks.total else {}),
            "median_ms": scores.latency and scores.latency.median,
            "tokens": scores.tokens and scores.tokens.total,
            **({"cost_per_1000_calls": run.cost.per_1000_calls} if self.cost.is_priced else {}),
            "opened": diff and len(diff.opened),
            "p_value": diff and diff.p_value,
            "caveat": scores.caveat,
        }


async def run_comparison(
    variants: Mapping[str, CompiledProject], cases: Cases, engines: Engines, **options: Any
) -> Comparison:
    """One after another, so that variants which differ only in their action share recordings."""
    return Comparison(
        {label: await run_suite(project, cases, engines, **options) for label, project in variants.items()}
    )
