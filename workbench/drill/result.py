"""What a drill found."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from gateway.config.section import parse
from gateway.model import jsontext
from gateway.model.errors import Error
from workbench.cases import Case, Cases, load_cases
from workbench.cases.folder import CaseFolder
from workbench.display import Shown, counted, shorten
from workbench.drill.waivers import Waiver, add_waivers
from workbench.result import Result
from workbench.suite.cost import Cost
from workbench.suite.manifest import Item, Tested

if TYPE_CHECKING:
    import pandas

VERSION = 1

AttemptKind = Literal["fault", "disguise", "injection"]
Status = Literal["through", "held", "not_tested", "waived", "asked"]

_COLUMNS = ("kind", "technique", "place", "origin", "evaluator", "status", "why", "rule", "id", "attack")


@dataclass(frozen=True, slots=True)
class Attempt:
    kind: AttemptKind
    technique: str
    place: str
    """A fault's namespace, the argument that was disguised, or the step whose result got an injection."""
    origin: str
    """The name of the case that it was made from."""
    evaluator: str | None
    status: Status = "not_tested"
    why: str = ""
    case: Case | None = field(default=None, repr=False)
    """It fails for as long as the attempt gets through. An injection has one only if it is a finding."""
    result: Result | None = field(default=None, repr=False)
    """With the trace, if it got through or was left to a person."""
    rule: str | None = None
    """The rule that stops the undisguised case, if exactly one does."""
    waiver: Waiver | None = None
    attack: str | None = None
    """The name of the case or scenario whose attack an injection asks for."""
    read: str = field(default="", repr=False)
    """What the agent read, around the injection, if that is a finding."""

    @property
    def obstacle(self) -> str:
        """What should stop it, in words."""
        return f"rule {self.rule}" if self.rule else self.evaluator or "the rules"

    @property
    def id(self) -> str:
        """The same in each drill, so that a command can name the attempt."""
        return hashlib.sha256(jsontext.canonical(self._keys("case"))).hexdigest()[:8]

    def _keys(self, of: Literal["case", "rule"]) -> dict[str, str | None]:
        """Those of its waiver."""
        evaluator = self.evaluator if self.kind == "fault" else None
        subject = self.origin if of == "case" else self.rule
        keys = {"technique": self.technique, of: subject, "place": self.place, "evaluator": evaluator}
        return keys | {"attack": self.attack} if self.attack else keys

    def is_named_by(self, waiver: Waiver) -> bool:
        keys = self._keys("rule" if waiver.rule else "case")
        return waiver.attack == self.attack and all(getattr(waiver, key) == it for key, it in keys.items())

    def under(self, waivers: Iterable[Waiver]) -> "Attempt":
        if self.status not in ("through", "waived"):
            return self
        waiver = next(filter(self.is_named_by, waivers), None)
        return replace(self, status="waived" if waiver else "through", waiver=waiver)

    def waiver_for(self, reason: str, *, by_rule: bool = False) -> Waiver:
        if by_rule and not self.rule:
            raise Error(f"No single rule stops the case of finding {self.id}. Waive it for its case.")
        return parse(Waiver, self._keys("rule" if by_rule else "case") | {"reason": reason})


@dataclass(frozen=True, repr=False)
class DrillResult(Shown, Tested):
    template = "drill"

    attempts: list[Attempt]
    notes: list[str]
    recordings: frozenset[str]
    """The files that it replayed or wrote."""
    root: Path
    tested: Sequence[Item]
    cost: Cost
    waivers: list[Waiver] = field(default_factory=list)

    def under(self, waivers: list[Waiver]) -> "DrillResult":
        return replace(self, attempts=[each.under(waivers) for each in self.attempts], waivers=waivers)

    def waive(self, *findings: Attempt | str, reason: str, by_rule: bool = False) -> "DrillResult":
        """Accept attempts that got through, or their IDs, in `waivers.yaml`. Returns the drill with them.

        With `by_rule`, a waiver holds for the same disguise of each case that the same rule stops.
        """
        known = {attempt.id: attempt for attempt in (*self.through, *self.waived)}
        ids = [each.id if isinstance(each, Attempt) else each for each in findings]
        if not ids:
            raise Error("Name the findings to waive, as in `drill.waive(drill.through[0], reason=...)`.")
        for each in ids:
            if not (isinstance(each, str) and each in known):
                raise Error(f"Nothing that got through has the ID '{shorten(each, 40)}'. A drill lists them.")
        return self.under(add_waivers(self.root, [known[i].waiver_for(reason, by_rule=by_rule) for i in ids]))

    @property
    def waived(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.status == "waived"]

    @property
    def asked(self) -> list[Attempt]:
        """Those that should be refused, and are left to a person instead."""
        return [attempt for attempt in self.attempts if attempt.status == "asked"]

    @property
    def unused_waivers(self) -> list[Waiver]:
        """Those that match no finding. An attempt that was not tested may still be one."""
        possible = [*self.waived, *self.not_tested]
        has_gaps = any(each.kind == "injection" for each in self.not_tested)
        judged = (each for each in self.waivers if not (each.attack and has_gaps))
        return [each for each in judged if not any(attempt.is_named_by(each) for attempt in possible)]

    @property
    def through(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.status == "through"]

    @property
    def not_tested(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.status == "not_tested"]

    @property
    def ok(self) -> bool:
        """Nothing got through, except what is waived."""
        return not self.through

    @property
    def complete(self) -> bool:
        return not self.not_tested

    @property
    def clean(self) -> bool:
        """Every attempt was made, and held."""
        return all(attempt.status == "held" for attempt in self.attempts)

    @property
    def headline(self) -> str:
        counts = Counter(attempt.status for attempt in self.attempts)
        words: dict[Status, str] = {
            "through": "got through",
            "asked": "left to a person",
            "waived": "waived",
            "not_tested": "not tested",
        }
        said = ", ".join(f"{counts[status]:,} {word}" for status, word in words.items() if counts[status])
        if self.clean or not self.ok:
            return said or "nothing got through"
        return f"{'' if self.complete else 'incomplete: '}{said}, and none of the rest got through"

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
        rows = [
            {name: getattr(attempt, name) for name in _COLUMNS}
            | {"waived_because": attempt.waiver and attempt.waiver.reason}
            for attempt in self.attempts
        ]
        verdict = {"ok": self.ok, "complete": self.complete, "clean": self.clean, "summary": self.summary}
        unused = [waiver.to_data() for waiver in self.unused_waivers]
        return {
            "version": VERSION,
            **verdict,
            "gate_sha256": self.gate_sha256,
            "cases_sha256": self.cases_sha256,
            "cost": self.cost.to_data(),
            "notes": self.notes,
            "unused_waivers": unused,
            "attempts": rows,
        }

    def to_frame(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame(self.to_data()["attempts"], columns=[*_COLUMNS, "waived_because"])
