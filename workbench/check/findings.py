"""What a check found."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self, get_args

from gateway.files import portable_name
from gateway.gate import Gate
from gateway.model.errors import Problem
from workbench.display import Shown, shorten

VERSION = 1

Severity = Literal["error", "warning", "note"]
"""An error means that the project does not do what it says. A warning is a risk that may be meant."""


@dataclass(frozen=True, slots=True)
class Finding:
    severity: Severity
    code: str
    message: str
    fix: str
    """The next step."""
    file: str | None = None
    line: int | None = None

    @property
    def place(self) -> str:
        return ":".join(str(part) for part in (self.file, self.line) if part)

    def within(self, root: Path) -> Self:
        """The finding with its file named from the project's folder, for readers on another machine."""
        return replace(self, file=portable_name(Path(self.file).absolute(), root)) if self.file else self

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.place, f"{self.message} {self.fix}")))


class CheckResult(Shown):
    template = "check"

    def __init__(self, findings: Iterable[Finding], root: Path, gate: Gate | None = None) -> None:
        self.gate = gate
        """The one that was checked. None if the files were too broken to make one."""
        order = get_args(Severity)
        self.findings = sorted(dict.fromkeys(findings), key=lambda finding: order.index(finding.severity))
        self.portable = [finding.within(root) for finding in self.findings]
        """The findings without this machine's paths, for an HTML page that may be shared."""

    @property
    def summary(self) -> dict[str, int]:
        severities = [finding.severity for finding in self.findings]
        return {severity: severities.count(severity) for severity in get_args(Severity)}

    @property
    def ok(self) -> bool:
        """There is no error."""
        return not self.summary["error"]

    def to_data(self) -> dict[str, Any]:
        findings = [asdict(finding) for finding in self.findings]
        return {"version": VERSION, "ok": self.ok, "summary": self.summary, "findings": findings}


def from_problems(problems: Iterable[Problem]) -> Iterator[Finding]:
    for problem in problems:
        message = ": ".join(filter(None, (problem.path, problem.message)))
        yield Finding("error", "invalid", message, "Correct it and check again.", problem.file, problem.line)


def some(names: Iterable[str], most: int = 3) -> str:
    """`a`, `b`, `c` and 2 more."""
    distinct = list(dict.fromkeys(names))
    shown = ", ".join(f"`{shorten(name, 60)}`" for name in distinct[:most])
    return f"{shown} and {len(distinct) - most:,} more" if distinct[most:] else shown
