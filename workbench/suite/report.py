"""The HTML report, which must not pass off a part of the cases as all, or another gate's drill as its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from gateway.gate import Gate
from gateway.model import jsontext
from gateway.model.errors import Error
from workbench.cases.collection import Cases, load_cases
from workbench.compiled import CompiledProject
from workbench.display import counted, render
from workbench.suite.case_result import CaseResult
from workbench.suite.diff import Diff
from workbench.suite.manifest import Item, hash_in, identity, served_by

# Beyond these a page gets too heavy to open. The JSON and CSV have every case.
_LIMITS = {"most_failures": 300, "most_cases": 2000, "most_changes": 500}


class Checked(Protocol):
    @property
    def gate(self) -> Gate | None: ...


class Drilled(Protocol):
    @property
    def gate_sha256(self) -> str: ...
    @property
    def cases_sha256(self) -> str: ...


@dataclass(frozen=True, slots=True)
class Coverage:
    """Of the project's cases as they are when the report is written. An edited case counts as another."""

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


def report_page(
    results: Sequence[CaseResult],
    project: CompiledProject,
    tested: Sequence[Item],
    coverage: Coverage,
    diff: Diff | None,
    check: Checked | None,
    drill: Drilled | None,
) -> str:
    from importlib.metadata import version

    stale = {
        name: why
        for name, part in (("baseline", diff), ("drill", drill))
        if part is not None and (why := _why_stale(part, tested))
    }
    # A run may override a setting, its target, where a check reads the files.
    if check and (not check.gate or set(check.gate.changed_sections(project.gate)) - {"settings"}):
        stale["check"] = "It was made on other files than those that were tested."
    governance = project.snapshot.governance
    return render(
        "report.html",
        release=version("evaluator-workbench"),
        results=results,
        diff=diff,
        check=check,
        drill=drill,
        stale=stale,
        coverage=coverage,
        judges=list(_judges(project)),
        postures={"Default": governance.default.dump()}
        | {f"In {name}": governance.posture(name).dump() for name in governance.namespaces},
        **_LIMITS,
    )


def _why_stale(part: Drilled, tested: Sequence[Item]) -> str:
    if part.gate_sha256 != (gate := hash_in(tested, "gate")):
        return f"It was made on gate {part.gate_sha256[:12]}, and this report is of gate {gate[:12]}."
    if part.cases_sha256 != hash_in(tested, "cases"):
        return "It was made on other cases than those of this report."
    return ""


def _judges(project: CompiledProject) -> Iterator[dict[str, Any]]:
    for evaluator in project.snapshot.evaluators:
        definition, redactor = evaluator.definition, project.redactor
        keys = {key: value for key, value in definition.engine.dump().items() if value is not None}
        engine, prompt = keys.pop("type"), keys.pop("prompt", "")
        keys.pop("connection", None)
        yield {
            "name": evaluator.name,
            "engine": engine + served_by(evaluator, project),
            "prompt": redactor.text(prompt),
            "settings": redactor.text(jsontext.indented(keys)) if keys else "",
        }
