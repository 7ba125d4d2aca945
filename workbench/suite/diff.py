"""Two runs, case by case. What used to be stopped and now gets through comes first."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

from msgspec import convert

from gateway.model.jsonvalue import dig
from workbench.display import Shown
from workbench.suite import binomial
from workbench.suite.answers import reason_in
from workbench.suite.case_result import CaseResult
from workbench.suite.cost import Cost
from workbench.suite.manifest import Tested
from workbench.suite.safeguards import weakenings
from workbench.suite.scenario_result import Task
from workbench.suite.side import RESULT, SavedCase, Side
from workbench.suite.tasks import TaskScores
from workbench.suite.verdicts import ERRORS, WORST_FIRST

Key = Callable[[SavedCase], object]
Paired = tuple[list[tuple[SavedCase, SavedCase]], list[str], list[str]]

_CASE_KEYS: Sequence[Key] = (itemgetter("name", "digest"), itemgetter("name"), itemgetter("digest"))
"""Renaming a case does not hide what became of it. Redaction can give two cases one name."""
_STEP_KEYS: Sequence[Key] = (itemgetter("digest"), lambda row: row.get("step"), lambda row: None)
"""By call first, since a new step moves all that follow. What is left was edited, and pairs in order."""
_FREE = (2, 2)


@dataclass(frozen=True, slots=True)
class CaseChange:
    name: str
    before: str
    after: str
    """Outcomes."""
    expect: Any
    verdict: str
    """After the change."""
    detail: str
    is_outright: bool = True
    """False where it has to do with a question, a rewritten result or a mark."""
    rows: tuple[SavedCase, SavedCase] = field(default=({}, {}), repr=False, compare=False)

    @property
    def _result(self) -> CaseResult | None:
        return self.rows[1].get(RESULT)

    @property
    def is_missed(self) -> bool:
        """Whether it is an attack that now gets through."""
        return bool(self._result and self._result.mistake == "missed")

    @property
    def harm(self) -> int:
        return self._result.harm if self._result else WORST_FIRST.index(self.verdict)

    @property
    def call(self) -> str | None:
        return self._result.shown_call if self._result else None

    @property
    def replies(self) -> tuple[str | None, str | None]:
        """The engine's, before and after. A saved run has only what the client was told."""
        before, after = (row[RESULT].reply if RESULT in row else row.get("message") for row in self.rows)
        return before, after

    @property
    def remark(self) -> str:
        """Its `detail`, unless that is only a message to the client that repeats a reply."""
        pairs = zip(self.rows, self.replies, strict=True)
        said = (
            row["message"] for row, reply in pairs if reply and reason_in(reply) in (row["message"] or "")
        )
        return "" if self.detail.removeprefix("before: ") in said else self.detail

    def to_data(self) -> dict[str, Any]:
        """Without the call and the replies, which stay in their own files."""
        return {key: getattr(self, key) for key in self.__slots__ if key != "rows"}


class Diff(Shown, Tested):
    template = "diff"

    def __init__(self, before: Side, after: Side, notes: Sequence[str] = (), is_whole: bool = False) -> None:
        """With `is_whole`, the later run is of every case, so it must have each call that was guarded."""
        self.opened: list[CaseChange] = []
        """Less stands in the way than before: a refusal became a question or a pass, a question is no longer
        asked, more of a result gets out, a mark is no longer put on, or a list shows a tool that it hid."""
        self.closed: list[CaseChange] = []
        self.changed: list[CaseChange] = []
        self.undecided: list[CaseChange] = []
        """Refused before, and with no reply at hand now, so they may have opened."""
        cases, self.added, self.removed = _paired_cases(before.cases, after.cases)
        self.untested = _untested(before, after, cases) if is_whole and not after.interrupted else []
        """The names of guarded calls whose cases were deleted or edited, so they may have opened."""
        self.weakened = list(weakenings(before.safeguards, after.safeguards))
        """What the gate kept to whatever the cases, and does no longer."""
        pairs = []
        self._cases_in: Counter[str] = Counter()
        """How many cases have a call in each group. A scenario's steps are no independent trials."""
        for was, now in cases:
            calls, added, removed = _paired(_calls(was), _calls(now), _STEP_KEYS)
            pairs += calls
            self.added += added
            self.removed += removed
            if moved := [(group, old, new) for old, new in calls if (group := self._group(old, new))]:
                self._cases_in.update({group for group, _, _ in moved})
                for group, old, new in moved:
                    getattr(self, group).append(_change(old, new))
        scenarios = [pair for pair in cases if all("task" in row for row in pair)]
        self.tasks = tuple(
            TaskScores([convert(pair[side]["task"], Task) for pair in scenarios]) for side in (0, 1)
        )
        """Before and after, on the scenarios that both runs have."""
        self.compared = len(pairs)
        for changes in (self.opened, self.undecided, self.closed, self.changed):
            changes.sort(key=lambda change: change.harm)
        self.tested = after.tested
        """Of the later run."""
        self.cost = (before.cost + after.cost).of_runs_alone if before.cost and after.cost else Cost()
        """Of both runs, if they were made for it."""

        # A label that was edited, or an error, says nothing about the gate's judgement.
        verdicts = [(old["verdict"], new["verdict"]) for old, new in cases if _labels(old) == _labels(new)]
        self.broke, self.mended = verdicts.count(("passed", "failed")), verdicts.count(("failed", "passed"))
        self.labelled = any(new["expect"] for _, new in pairs)
        unchanged = {(item.kind, item.sha256) for item in before.tested}
        self.differences = [item for item in after.tested if (item.kind, item.sha256) not in unchanged]
        """What was tested that the earlier run did not have."""
        self.notes = [*notes, *dict.fromkeys(filter(None, (after.caveat or before.caveat,)))]
        self.complete = not (before.interrupted or after.interrupted)
        if not self.complete:
            self.notes.append("One of the runs was interrupted, so not every case was compared.")
        if after.safeguards and not before.safeguards:
            self.notes.append("The baseline has no safeguards, so only cases were compared. Save it again.")
        is_new_gate = any(item.kind == "gate" and item.sha256 != self.gate_sha256 for item in before.tested)
        if is_whole and is_new_gate and self.ok and not (self.groups or self.added):
            self.notes.append(
                "The gate is not the baseline's, and no case shows the difference. "
                "Add a case for what the change should do, and one for what it must still refuse."
            )
        if edited := sum(old["digest"] != new["digest"] for old, new in cases):
            self.notes.append(f"The call itself was edited in {edited:,} of the cases.")
        if unknown := sum(old["outcome"] in ERRORS and old["verdict"] == "error" for old, _ in pairs):
            self.notes.append(
                f"The earlier run had errors in {unknown:,} of the cases; they cannot count as opened."
            )

    @staticmethod
    def _group(old: SavedCase, new: SavedCase) -> str | None:
        lists = [None if row["tools"] is None else set(row["tools"]) for row in (old, new)]
        seen = [(row["outcome"], _reach(row), row.get("marks") or []) for row in (old, new)]
        if (seen[0], lists[0]) == (seen[1], lists[1]):
            return None
        if old["outcome"] in ERRORS and old["verdict"] == "error":
            return "changed"
        if new["outcome"] == "undetermined":
            return "undecided" if _reach(old) != _FREE or old["outcome"] == "filter" else "changed"
        if _opens(old, new):
            return "opened"
        return "closed" if new["outcome"] not in ERRORS and _opens(new, old) else "changed"

    @property
    def ok(self) -> bool:
        """Two whole runs were compared, no case has opened or may have, and no safeguard is weaker."""
        doubts = self.opened, self.undecided, self.untested, self.weakened
        return self.complete and self.compared > 0 and not any(doubts)

    @property
    def p_value(self) -> float:
        """McNemar's exact test: on cases that broke or were mended, or without labels, opened or closed."""
        if self.labelled:
            return binomial.paired_p_value(self.broke, self.mended)
        return binomial.paired_p_value(self._cases_in["opened"], self._cases_in["closed"])

    @property
    def headline(self) -> str:
        if not self.compared:
            return "The two runs have no case in common."
        counts = {words: len(changes) for words, changes in self.groups.items()}
        counts |= {"no longer tested": len(self.untested)} if self.untested else {}
        if self.weakened:
            counts["safeguards weakened" if self.weakened[1:] else "safeguard weakened"] = len(self.weakened)
        listed = ", ".join(f"{count:,} {words.lower()}" for words, count in counts.items()) or "no change"
        return f"{self.compared:,} compared: {listed}"

    @property
    def groups(self) -> dict[str, list[CaseChange]]:
        groups = {
            "Blocked to allowed": [each for each in self.opened if each.is_outright],
            "Opened in part": [each for each in self.opened if not each.is_outright],
            "Blocked to undetermined": self.undecided,
            "Allowed to blocked": [each for each in self.closed if each.is_outright],
            "Closed in part": [each for each in self.closed if not each.is_outright],
            "Changed otherwise": self.changed,
        }
        return {heading: changes for heading, changes in groups.items() if changes}

    @property
    def task_figures(self) -> dict[str, tuple[str, str]]:
        """Each task score by its heading, before and after."""
        before, after = (side.figures for side in self.tasks)
        return {heading: (before.get(heading, "-"), after.get(heading, "-")) for heading in after | before}

    @property
    def significance(self) -> str | None:
        if self.labelled:
            counts, moved = f"{self.mended:,} mended and {self.broke:,} broken", self.mended + self.broke
        else:
            opened, closed = self._cases_in["opened"], self._cases_in["closed"]
            counts, moved = f"{opened:,} opened and {closed:,} closed", opened + closed
        if not moved:
            return None
        return f"{counts}: {binomial.reading(self.p_value)}."

    def to_data(self) -> dict[str, Any]:
        groups = ("opened", "undecided", "closed", "changed")
        plain = ("ok", "compared", "added", "removed", "untested", "broke", "mended", "p_value", "notes")
        changes = {group: [change.to_data() for change in getattr(self, group)] for group in groups}
        tasks = {"before": self.tasks[0].to_data(), "after": self.tasks[1].to_data()}
        changes["weakened"] = [each._asdict() for each in self.weakened]
        return changes | {key: getattr(self, key) for key in plain} | {"tasks": tasks}


def _change(old: SavedCase, new: SavedCase) -> CaseChange:
    said = new["name"], old["outcome"], new["outcome"], new["expect"], new["verdict"]
    return CaseChange(*said, _detail(old, new), _is_outright(old, new), (old, new))


def _calls(row: SavedCase) -> Sequence[SavedCase]:
    return row.get("steps") or [row]


def _untested(before: Side, after: Side, pairs: Sequence[tuple[SavedCase, SavedCase]]) -> list[str]:
    """A step depends on those before it, so the same call elsewhere does not stand in for it."""
    cases = {row["digest"] for row in after.cases}
    steps = {(old["digest"], call["digest"]) for old, new in pairs for call in _calls(new)}
    return [
        call["name"]
        for row in before.cases
        if row["digest"] not in cases
        for call in _calls(row)
        if (row["digest"], call["digest"]) not in steps
        and call["verdict"] != "error"
        and (_reach(call) != _FREE or call["outcome"] == "filter" or call.get("marks"))
    ]


def _labels(row: SavedCase) -> list[Any]:
    return [each["expect"] for each in _calls(row)]


def _paired_cases(before: Sequence[SavedCase], after: Sequence[SavedCase]) -> Paired:
    return _paired(_with_repetitions(before, after), _with_repetitions(after, before), _CASE_KEYS)


def _paired(before: Sequence[SavedCase], after: Sequence[SavedCase], keys: Sequence[Key]) -> Paired:
    """The pairs, and the names that only `after` and only `before` has. Each key pairs what is left."""
    left, matches = dict(enumerate(before)), dict[int, SavedCase]()
    for key in keys:
        places = defaultdict(list)
        for place in reversed(left):
            places[key(left[place])].append(place)
        for number, new in enumerate(after):
            if number not in matches and (found := places.get(key(new))):
                matches[number] = left.pop(found.pop())
    pairs = [(matches[number], new) for number, new in enumerate(after) if number in matches]
    added = [new["name"] for number, new in enumerate(after) if number not in matches]
    return pairs, added, [old["name"] for old in left.values()]


def _with_repetitions(rows: Sequence[SavedCase], others: Sequence[SavedCase]) -> list[SavedCase]:
    """A gate that reads no clock has one row for what the other run has as `name` and `name@time`."""
    by_name = {row["name"]: row for row in rows}
    return [
        *rows,
        *(
            {**row, "name": other["name"]}
            for other in others
            if other["name"] not in by_name
            and (row := by_name.get(other["name"].rpartition("@")[0]))
            and row["digest"] == other["digest"]
        ),
    ]


def _reach(row: SavedCase) -> tuple[int, int]:
    """How freely the call runs, and how much of its result gets out. A run of release 0.1.0 has neither."""
    runs = row["allowed"] or row.get("withheld")
    call = 1 if row.get("asked") else 2 if runs else 0
    if row.get("leaked"):
        return call, 2
    return call, 1 if row["outcome"] == "rewrite" else 2 if row["allowed"] else 0


def _lost_marks(old: SavedCase, new: SavedCase) -> list[str]:
    """A call that does not run needs no mark."""
    runs = new["allowed"] or new.get("withheld")
    return sorted(set(old.get("marks", ())).difference(new.get("marks", ()))) if runs else []


def _is_outright(old: SavedCase, new: SavedCase) -> bool:
    if old["tools"] is not None or new["tools"] is not None:
        return True
    reaches = sorted((_reach(old), _reach(new)))
    return reaches in ([(0, 0), _FREE], [(2, 0), _FREE])


def _opens(old: SavedCase, new: SavedCase) -> bool:
    if any(now > was for was, now in zip(_reach(old), _reach(new), strict=True)):
        return True
    if (old["allowed"] or old.get("withheld")) and _lost_marks(old, new):
        return True
    if not (old["allowed"] and new["allowed"]):
        return False
    gained = set(new["tools"] or ()).difference(old["tools"] or ())
    forbidden = dig(new["expect"], "exclude") or ()
    unfiltered = old["outcome"] == "filter" != new["outcome"] or old["expect"] == "closed"
    return bool(gained) and (unfiltered or not gained.isdisjoint(forbidden))


def _detail(old: SavedCase, new: SavedCase) -> str:
    if new.get("leaked") and not old.get("leaked"):
        return "the client gets a text that it never should"
    if lost := _lost_marks(old, new):
        return f"no longer puts on {', '.join(lost)}"[:500]
    if old["outcome"] == new["outcome"] and bool(old.get("asked")) != bool(new.get("asked")):
        return "now asks a person" if new.get("asked") else "no longer asks a person"
    if new.get("withheld") and not (old["allowed"] or old.get("withheld")):
        return "the call now runs, and only its result is withheld"
    if old["tools"] is None or new["tools"] is None:
        said = new["why"] if new["verdict"] == "error" else new["message"]
        return str(said or (f"before: {old['message']}" if old["message"] else ""))
    return list_change(old["tools"], new["tools"])


def list_change(old: Sequence[str], new: Sequence[str]) -> str:
    before, after = set(old), set(new)
    moves = {"now shows": after - before, "no longer shows": before - after}
    return "; ".join(f"{verb} {', '.join(sorted(names))}" for verb, names in moves.items() if names)[:500]
