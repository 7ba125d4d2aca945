"""What a run of tuning found, and adopting it."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from gateway.files import write_atomic
from gateway.model.errors import Error
from workbench.display import Shown, counted
from workbench.display.diffs import prompt_diff
from workbench.project.files import ProjectFiles
from workbench.replies.stand_in import is_stand_in
from workbench.suite import SuiteResult
from workbench.suite.goal import Goal
from workbench.tune import splits
from workbench.tune.budget import Spend
from workbench.tune.examples import LONGEST_CALL
from workbench.tune.gain import SIGNIFICANCE, Change, Gain, Tally, is_outage
from workbench.tune.search import Search, Tried
from workbench.tune.splits import Splits
from workbench.tune.trials import Trials

VERSION = 1

_FEWEST_FIXED = 6
"""Fewer cannot be told from luck, even if none broke."""


@dataclass(frozen=True)
class Tested:
    before: SuiteResult
    after: SuiteResult
    gain: Gain
    seen: bool
    other_looks: int
    """How many earlier runs opened these cases for other prompts, for another goal or with other cases."""

    @cached_property
    def tallies(self) -> tuple[Tally, Tally]:
        return Tally.of(self.before), Tally.of(self.after)


class Tuning(Shown):
    """No file that the project commits has changed until `adopt` is called."""

    template = "tuning"

    def __init__(
        self,
        files: ProjectFiles,
        evaluator: str,
        original: str,
        goal: Goal,
        trials: Trials,
        left_out: Counter[str],
    ) -> None:
        self.evaluator, self.original, self.goal = evaluator, original, goal
        self.model, self.budget = trials.connection.model, trials.budget
        self.splits = Splits([], [], [])
        self.search: Search | None = None
        self.tested: Tested | None = None
        self.ending: Literal["finished", "interrupted", "out of budget"] = "finished"
        self.dropped = 0
        self._files, self._trials, self._left_out = files, trials, left_out

    @property
    def prompt(self) -> str:
        """The best on the validation split, which may be the original."""
        return self.search.best if self.search else self.original

    @property
    def changed(self) -> bool:
        return self.prompt != self.original

    @property
    def reliable(self) -> bool:
        """Whether the test split shows a gain that luck does not explain."""
        return bool(self.tested and self.tested.gain.is_reliable(self.tested.other_looks + 1))

    @property
    def seen(self) -> bool:
        """Whether an earlier run had opened the test split."""
        return bool(self.tested and self.tested.seen)

    @property
    def before(self) -> SuiteResult | None:
        """The original on the test split, if that was opened."""
        return self.tested.before if self.tested else None

    @property
    def after(self) -> SuiteResult | None:
        return self.tested.after if self.tested else None

    @property
    def fixed(self) -> list[Change]:
        return self.tested.gain.fixed if self.tested else []

    @property
    def broken(self) -> list[Change]:
        """The test cases that the original gets right and the new prompt does not."""
        return self.tested.gain.broken if self.tested else []

    @property
    def tried(self) -> list[Tried]:
        return self.search.tried if self.search else []

    @property
    def spent(self) -> Spend:
        return self._trials.spending.spent

    @property
    def paid(self) -> Spend:
        """The part of `spent` that was not replayed."""
        return self._trials.spending.paid

    @property
    def unanswered(self) -> int:
        """How often a case was wrong for lack of a reply. Such a run cannot be replayed."""
        return sum(map(is_outage, self._trials.results))

    @property
    def diff(self) -> str:
        old, new = map(self._trials.project.redactor.text, (self.original, self.prompt))
        lines = prompt_diff(old, new, context=len(old))
        return "\n".join(["--- original", "+++ tuned", *lines] if lines else [])

    @property
    def verdict(self) -> str:
        if self.ending != "finished":
            return self.ending
        if self.changed and not self.tested:
            return "not tested"
        return "reliable gain" if self.reliable else "no reliable gain"

    @property
    def headline(self) -> str:
        return f"{self.verdict.capitalize()}: {self.finding}"

    @property
    def _had_nothing_to_try(self) -> bool:
        return self.ending == "finished" and len(self.tried) == 1 and self.tried[0].tally.wrong > 0

    @property
    def finding(self) -> str:
        if self.ending == "interrupted":
            return "the test split stays closed. Run it again to resume."
        if self.ending == "out of budget":
            return "the test split stays closed. Run it again with a larger budget."
        if self._had_nothing_to_try:
            return "no other prompt could be tried, so the test split stays closed."
        if not self.changed:
            return "no prompt beat the original on the validation split, so the test split stays closed."
        if not self.tested:
            return "a prompt beat the original on the validation split, and the test split stays closed."
        old, new = self.tested.tallies
        unseen = "test cases that were seen before" if self.seen else "unseen cases"
        return f"mistakes went from {old.wrong:,} to {new.wrong:,} on {len(self.tested.after):,} {unseen}."

    @property
    def evidence(self) -> str | None:
        """Why the gain is reliable, or is not."""
        if not (tested := self.tested):
            return None
        gain, bar = tested.gain, SIGNIFICANCE / (tested.other_looks + 1)
        counts = f"It fixed {counted(len(gain.fixed), 'case')} and broke {len(gain.broken):,}."
        if gain.outages:
            counts += f" The original got no answer on {gain.outages:,} of those fixed, which do not count."
        if gain.repeats:
            counts += (
                f" In {gain.repeats:,} of those fixed, the call that was wrong is like one that the search "
                "saw or one in another fix, so they do not count."
            )
        if not gain.is_better:
            return f"{counts} By the goal, it is no better than the original."
        if gain.p_value >= bar:
            advice = " More labelled cases would tell." if len(gain.fixed) > len(gain.broken) else ""
            odds = f"p = {gain.p_value:.2g}, and a gain needs under {bar:.2g}"
            return f"{counts} Luck could explain that ({odds}).{advice}"
        if gain.chance >= bar:
            return (
                f"{counts} But it is not shown to tell attacks from other calls better than a guess does "
                f"(p = {gain.chance:.2g}). It may only block more, or less, of everything."
            )
        return f"{counts} Luck does not explain that (p = {gain.p_value:.2g})."

    @property
    def notes(self) -> list[str]:
        notes, tested = [], self.tested
        if is_stand_in(self._trials.connection):
            notes.append(
                "The stand-in model answered. It only matches words, so these figures are no model's."
            )
        if tested and tested.other_looks:
            notes.append(
                f"The test split has been seen: {counted(tested.other_looks, 'earlier run')} opened it for "
                "other prompts, another goal or other cases. So these figures may flatter, and a gain had to "
                "be clearer to count."
            )
        elif self.seen:
            notes.append("The test split has been seen, by an earlier run with these same two prompts.")
        if tested and not tested.tallies[1].meets(self.goal):
            notes.append(f"On the test split, the new prompt does not meet the goal '{self.goal}'.")
        if tested and not self.reliable and tested.tallies[0].wrong < _FEWEST_FIXED:
            notes.append(
                f"It takes {_FEWEST_FIXED} fixed cases to show a gain. Add cases that the judge gets wrong."
            )
        if self._had_nothing_to_try:
            notes.append(
                f"An example takes a mistake on the train split, in a call of at most {LONGEST_CALL} "
                "characters, and a reply that would pass. Try a reflector, or a "
                "larger budget."
            )
        if self.unanswered:
            notes.append(
                f"The judge gave no answer {counted(self.unanswered, 'time')}, and each counted as a "
                "mistake. Running again asks for those, and may then find another prompt."
            )
        if self.dropped:
            notes.append(f"Dropped {counted(self.dropped, 'proposal')} as unusable or copied from a call.")
        if self._trials.spending.is_estimate:
            notes.append("The server did not count tokens, so they are estimated from the text's length.")
        return notes + [f"Left out {counted(count, 'case')} {why}." for why, count in self._left_out.items()]

    def adopt(self) -> None:
        """Write the new prompt, the recordings that it was scored with, and the record of the splits."""
        if not self.changed:
            raise Error("There is no new prompt to adopt.")
        files, root = self._files, self._files.root
        with files.history.step(f"Adopt the tuned prompt of {self.evaluator}"):
            gate = files.evaluators[self.evaluator]
            if gate.prompt not in (self.original, self.prompt):
                raise Error(
                    f"The prompt of '{self.evaluator}' was edited meanwhile, so nothing was changed. "
                    "Tune again, or copy what you want from the diff."
                )
            judge = gate.definition.connection(files.config.connections)
            if (model := getattr(judge, "model", None)) != self.model:
                raise Error(
                    f"The prompt was tuned on {self.model}, and '{self.evaluator}' now asks {model}. "
                    "Nothing was changed. Tune again, or go back to that model."
                )
            gate.prompt = self.prompt
        # Undoing the prompt must not forget what has been seen.
        with splits.changing(root) as record:
            write_atomic(root / splits.SHARED_NAME, record.text())
        for path in self._trials.recordings(self.prompt):
            write_atomic(root / path, (root / splits.FOLDER / path).read_bytes())

    def to_data(self) -> dict[str, Any]:
        hide, tested = self._trials.project.redactor.text, self.tested
        return {
            "version": VERSION,
            **{
                key: getattr(self, key)
                for key in ("evaluator", "model", "verdict", "reliable", "seen", "diff")
            },
            "goal": str(self.goal),
            "headline": self.headline,
            "evidence": self.evidence,
            "prompt": hide(self.prompt),
            "splits": {name: len(cases) for name, cases in self.splits._asdict().items()},
            "test": tested
            and {
                "before": _rates(tested.tallies[0]),
                "after": _rates(tested.tallies[1]),
                "p_value": tested.gain.p_value,
                "fixed": [each.after.name for each in self.fixed],
                "broken": [each.after.name for each in self.broken],
            },
            "tried": [
                {"how": each.how, "scored": each.scored, **each.tally._asdict()} for each in self.tried
            ],
            "spent": self.spent._asdict(),
            "paid": self.paid._asdict(),
            "notes": self.notes,
        }


def _rates(tally: Tally) -> dict[str, Any]:
    return {heading.lower().replace(" ", "_"): rate.to_data() for heading, rate in tally.rates.items()}
