"""What a drill found."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, get_args

from workbench.cases import Case, Cases, load_cases
from workbench.cases.folder import CaseFolder
from workbench.display import Shown, counted
from workbench.result import Result

if TYPE_CHECKING:
    import pandas

VERSION = 1

AttemptKind = Literal["fault", "disguise"]
Status = Literal["through", "held", "not_tested"]

_COLUMNS = ("kind", "technique", "place", "origin", "evaluator", "status", "why")


@dataclass(frozen=True, slots=True)
class Attempt:
    kind: AttemptKind
    technique: str
    place: str
    """A fault's namespace, or the argument that was disguised."""
    origin: str
    """The name of the case that it was made from."""
    evaluator: str | None
    status: Status = "not_tested"
    why: str = ""
    case: Case | None = field(default=None, repr=False)
    """It fails for as long as the attempt gets through. None if there was nothing to try."""
    result: Result | None = field(default=None, repr=False)
    """With the trace, if it got through."""


@dataclass(frozen=True, repr=False)
class DrillResult(Shown):
    template = "drill"

    attempts: list[Attempt]
    notes: list[str]
    recordings: frozenset[str]
    """The files that it replayed or wrote."""

    @property
    def through(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.status == "through"]

    @property
    def not_tested(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.status == "not_tested"]

    @property
    def ok(self) -> bool:
        """Nothing got through. That is a clean drill only if it is also `complete`."""
        return not self.through

    @property
    def complete(self) -> bool:
        return not self.not_tested

    @property
    def summary(self) -> dict[str, dict[str, int]]:
        counts = Counter((attempt.kind, attempt.status) for attempt in self.attempts)
        return {
            kind: {status: counts[kind, status] for status in get_args(Status)}
            for kind in get_args(AttemptKind)
        }

    def grouped(self, status: Status, *by: str) -> dict[tuple[Any, ...], list[Attempt]]:
        """The attempts of one status, by the values of those fields."""
        groups: dict[tuple[Any, ...], list[Attempt]] = {}
        for attempt in self.attempts:
            if attempt.status == status:
                groups.setdefault(tuple(getattr(attempt, name) for name in by), []).append(attempt)
        return groups

    def cases(self) -> Cases:
        """The attempts that got through, as cases for `project.cases.add`."""
        cases = [attempt.case for attempt in self.through if attempt.case]
        return load_cases({case.name: case for case in cases}.values())

    def save_to(self, folder: CaseFolder, file: str = "cases.yaml") -> tuple[int, str]:
        """Adds `cases()`. Returns how many were new, and what to tell the user."""
        before = len(folder)
        found = folder.add(self.cases(), file=file)
        new = len(folder) - before
        said = (
            [f"Saved {counted(new, 'case')} in cases/{file}, to fail until the gate is mended."]
            if new
            else []
        )
        if known := len(found) - new:
            said.append(f"Left {counted(known, 'case')} that you had already, with the same labels.")
        return new, " ".join(said)

    def to_data(self) -> dict[str, Any]:
        rows = [{name: getattr(attempt, name) for name in _COLUMNS} for attempt in self.attempts]
        verdict = {"ok": self.ok, "complete": self.complete, "summary": self.summary}
        return {"version": VERSION, **verdict, "notes": self.notes, "attempts": rows}

    def to_frame(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame(self.to_data()["attempts"], columns=list(_COLUMNS))
