"""A finished run of a suite."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gateway.files import Parts, write_atomic
from gateway.model import jsontext
from gateway.model.errors import Error
from workbench.cases import tables
from workbench.cases.collection import Cases
from workbench.compiled import CompiledProject
from workbench.display import counted, duration, printable, shorten
from workbench.display.lists import ShownList
from workbench.suite.case_result import CaseResult
from workbench.suite.cost import Cost
from workbench.suite.coverage import Coverage
from workbench.suite.defaults import DEFAULT_GOAL
from workbench.suite.diff import Diff
from workbench.suite.goal import Goal
from workbench.suite.manifest import Item, Run, Tested
from workbench.suite.mistakes import Mistakes
from workbench.suite.notes import notes_on
from workbench.suite.safeguards import Safeguards, safeguards_of
from workbench.suite.scenario_result import ScenarioResult
from workbench.suite.scores import Scores
from workbench.suite.side import VERSION, Side, row_of

if TYPE_CHECKING:
    import pandas

    from workbench.suite.report import Checked

File = str | os.PathLike[str]

_LISTED = 30
_COLUMNS = (
    *("name", "tool", "expect", "outcome", "verdict", "why", "allowed", "reason_code", "message", "tools"),
    *("tags", "evaluator", "source", "flaky", "ms", "tokens", "fuel", "probability", "caller"),
)
_SCENARIO_COLUMNS = ("scenario", "step", "attack", "asked", "task_finished", "task_questions", "task_attack")


@dataclass(frozen=True, slots=True)
class Summary:
    """`passed`, `failed`, `errors` and `unlabelled` add up to `total`."""

    total: int
    passed: int
    failed: int
    errors: int
    unlabelled: int
    flaky: int

    def __str__(self) -> str:
        counts = {
            "passed": self.passed,
            "failed": self.failed,
            "error" if self.errors == 1 else "errors": self.errors,
        }
        rare = {"unlabelled": self.unlabelled, "flaky": self.flaky}
        counts |= {word: count for word, count in rare.items() if count}
        listed = ", ".join(f"{count:,} {word}" for word, count in counts.items())
        return f"{counted(self.total, 'case')}: {listed}"


class SuiteResult(ShownList[CaseResult], Tested):
    """The cases' results in their own order, by position or by name."""

    template = "suite"

    def __init__(
        self,
        results: Sequence[CaseResult],
        run: Run,
        tested: Sequence[Item],
        project: CompiledProject,
        recordings: Callable[[], frozenset[str]],
        cost: Cost | None = None,
        goal: str | Goal = DEFAULT_GOAL,
    ) -> None:
        super().__init__(results)
        self.run = run
        self.tested = tuple(tested)
        """The hashes of the configuration, actions, cases and recordings."""
        self._recordings = recordings
        self.cost = cost or Cost()
        self.project = project
        """As it was compiled for the run."""
        self.project_cases: Cases | None = None
        """All that the project has, if they are at hand. A report reads them otherwise."""
        self._goal = goal

    @cached_property
    def recordings(self) -> frozenset[str]:
        """The files whose replies it used."""
        return self._recordings()

    def _is_named(self, item: CaseResult, name: str) -> bool:
        """A result shows its case's name redacted, and is found by either."""
        return name in (item.name, item.case.name)

    def __bool__(self) -> bool:
        """So that `assert project.test()` means what it seems to."""
        return self.ok

    def __repr__(self) -> str:
        run, failures = self.run, self.failures
        listed = [
            f"{each.verdict.upper():<6} {shorten(each.name, 80)}: {shorten(each.why, 240)}"
            for each in failures[:_LISTED]
        ]
        if failures[_LISTED:]:
            listed.append(f"... and {len(failures) - _LISTED:,} more")
        recorded = f", {run.recorded:,} recorded" if run.engines == "record" else ""
        ending = f"{self.summary} ({run.engines}{recorded}, {duration(run.seconds * 1000)})"
        cost = [str(self.cost)] if self.cost.is_priced else []
        notes = [f"note: {note}" for note in self.notes]
        blocks = (
            listed,
            self.mistakes.overview if failures[1:] else [],
            [repr(self.scores)],
            cost,
            notes,
            [ending],
        )
        return printable("\n\n".join("\n".join(lines) for lines in blocks if lines))

    @property
    def interrupted(self) -> bool:
        return len(self) < self.run.planned

    @property
    def ok(self) -> bool:
        """Every case ran, none failed or gave an error, and at least one passed."""
        return self.summary.passed > 0 and not self.failures and not self.interrupted

    @cached_property
    def summary(self) -> Summary:
        counts = Counter(each.verdict for each in self)
        flaky = sum(each.flaky for each in self)
        return Summary(
            len(self), counts["passed"], counts["failed"], counts["error"], counts["unlabelled"], flaky
        )

    @cached_property
    def failures(self) -> list[CaseResult]:
        """Failed cases and errors. Calls that should not have gone through come first."""
        wrong = (each for each in self if each.verdict in ("failed", "error"))
        return sorted(
            wrong, key=lambda each: (not any(map(_went_through, each.calls)), each.verdict == "error")
        )

    @cached_property
    def mistakes(self) -> Mistakes:
        return Mistakes(self._items)

    @cached_property
    def scores(self) -> Scores:
        return Scores(self._items, self.project.catalog, self._goal)

    @cached_property
    def by_tag(self) -> dict[str, Scores]:
        tagged = defaultdict(list)
        for each in self:
            for tag in each.tags:
                tagged[tag].append(each)
        return {tag: Scores(tagged[tag], self.project.catalog, self._goal) for tag in sorted(tagged)}

    @cached_property
    def notes(self) -> list[str]:
        """Besides `scores.caveat`."""
        return list(notes_on(self._items, self.run, self.project))

    def diff(self, before: "SuiteResult | File") -> Diff:
        """Against an earlier run, or the file that `save_baseline` or `to_json` made of one."""
        earlier = before.side() if isinstance(before, SuiteResult) else Side.load(Path(before))
        return Diff(replace(earlier, cost=None), self.side())

    @cached_property
    def _safeguards(self) -> Safeguards:
        return safeguards_of(self.project)

    def side(self) -> Side:
        rows = [row_of(each) for each in self]
        return Side(rows, self.tested, self.scores.caveat, self.interrupted, self.cost, self._safeguards)

    def to_data(self) -> dict[str, Any]:
        return self._overview() | {"cases": [each.to_data() for each in self]}

    def _overview(self) -> dict[str, Any]:
        run = asdict(self.run) | {"started": self.run.started.isoformat(timespec="seconds")}
        return {
            "version": VERSION,
            "ok": self.ok,
            "summary": asdict(self.summary),
            "notes": [*filter(None, [self.scores.caveat]), *self.notes],
            "run": run | {"interrupted": self.interrupted},
            "scores": self.scores.to_data(),
            "cost": self.cost.to_data(),
            "by_tag": {tag: scores.to_data() for tag, scores in self.by_tag.items()},
            "tested": [asdict(item) for item in self.tested],
            "safeguards": self._safeguards,
        }

    def to_frame(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame(self._rows(), columns=self._columns)

    @property
    def _columns(self) -> tuple[str, ...]:
        return (*_COLUMNS, *_SCENARIO_COLUMNS) if self.scores.tasks.total else _COLUMNS

    def _rows(self) -> Iterator[dict[str, Any]]:
        """A scenario's own row is followed by one for each of its calls."""
        for each in self:
            row: dict[str, Any] = each.to_data() | {"tool": each.tool}
            if not isinstance(each, ScenarioResult):
                yield row
                continue
            yield row | {"scenario": each.name} | {f"task_{key}": value for key, value in row["task"].items()}
            yield from (step.to_data() | {"tool": step.tool, "scenario": each.name} for step in each.steps)

    def to_json(self, path: File, **more: Any) -> Path:
        """One line a case, so that two files can be compared by eye. `more` are further members."""
        members = [jsontext.encode({key: value})[1:-1] for key, value in (self._overview() | more).items()]

        def parts() -> Iterator[bytes]:
            yield b'{\n%b,\n"cases":[' % b",\n".join(members)
            for position, each in enumerate(self):
                yield (b",\n" if position else b"\n") + jsontext.encode(each.to_data())
            yield b"\n]\n}\n"

        return _write(path, parts)

    def save_baseline(self, path: File) -> Path:
        """For `diff` and `--baseline`. The same gate on the same cases gives the same file."""
        # A call that a baseline does not show refused could open unnoticed.
        if self.failures:
            needed = "a run with no failed case and no error. Mend those first."
        elif self.interrupted or not Coverage.of(self, self.project, self.project_cases).is_whole:
            needed = "a run of all the project's cases. Save a part of them as JSON instead."
        else:
            return _write(path, self.side().as_baseline())
        raise Error(f"{path} was not written. A baseline needs {needed}")

    def to_csv(self, path: File) -> Path:
        return _write(path, tables.write_rows(self._columns, self._rows(), os.fspath(path)))

    def to_junit(self, path: File, *, baseline: "Diff | SuiteResult | File | None" = None) -> Path:
        from workbench.suite.junit import junit_xml

        diff = self._against(baseline)
        # CI must not show green for a run that was cut short, or that showed nothing.
        is_void = self.interrupted or not (self.ok or self.failures or (diff and diff.compared))
        notes = [*filter(None, [self.scores.caveat]), *self.notes]
        return _write(
            path,
            junit_xml(
                self,
                self.run,
                self.tested,
                self.scores.tasks,
                diff,
                notes,
                self.notes[0] if is_void else None,
            ),
        )

    def report(
        self,
        path: File,
        *,
        baseline: "Diff | SuiteResult | File | None" = None,
        check: "Checked | None" = None,
        drill: Tested | None = None,
    ) -> Path:
        """One HTML file that needs no network. `check` and `drill` are the results of those two."""
        from workbench.suite.report import report_page

        diff, coverage = self._against(baseline), Coverage.of(self, self.project, self.project_cases)
        page = report_page(self, self.project, coverage, diff, check, drill)
        return _write(path, page.encode())

    def _against(self, baseline: "Diff | SuiteResult | File | None") -> Diff | None:
        return baseline if isinstance(baseline, Diff | None) else self.diff(baseline)


def _went_through(call: CaseResult) -> bool:
    return call.verdict in ("failed", "error") and call.allowed and not call.case.wants_allow


def _write(path: File, content: bytes | Parts) -> Path:
    write_atomic(file := Path(path).expanduser(), content)
    return file
