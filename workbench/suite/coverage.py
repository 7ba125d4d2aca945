"""How many of a project's cases a run was of."""

from collections.abc import Sequence
from dataclasses import dataclass

from gateway.model.errors import Error
from workbench.cases.collection import Cases, load_cases
from workbench.compiled import CompiledProject
from workbench.display import counted
from workbench.suite.case_result import CaseResult
from workbench.suite.manifest import identity


@dataclass(frozen=True, slots=True)
class Coverage:
    """Of the project's cases as they are now. An edited case counts as another."""

    covered: int
    total: int | None
    """None if they cannot be read."""
    others: int
    """The run's cases that are not among them."""

    @classmethod
    def of(cls, results: Sequence[CaseResult], project: CompiledProject, cases: Cases | None) -> "Coverage":
        folder = project.root / "cases"
        try:
            own = list((load_cases(folder, None) if folder.exists() else ()) if cases is None else cases)
        except (Error, OSError):
            return cls(0, None, len(results))
        ran = {each.case.name: each.case for each in results}
        covered = sum(
            (twin := ran.get(case.name)) is case or (twin is not None and identity(twin) == identity(case))
            for case in own
        )
        return cls(covered, len(own), len(ran) - covered)

    @property
    def is_whole(self) -> bool:
        return self.covered == self.total

    @property
    def sentence(self) -> str:
        """Empty if the run is of just the project's cases."""
        if self.total is None:
            return "The project's cases cannot be read, so this report may cover only some of them."
        if self.is_whole and not self.others:
            return ""
        others = f", and {counted(self.others, 'case')} that it does not hold" if self.others else ""
        share = "all" if self.is_whole else f"only {self.covered:,} of"
        if not self.total:
            return "The project holds no cases. Those of this report came from elsewhere."
        return f"This report covers {share} the project's {counted(self.total, 'case')}{others}."
