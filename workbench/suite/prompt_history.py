"""The versions of one evaluator's prompt, with their scores. Only scores on the same cases stand together."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice, product
from typing import NamedTuple

from gateway.model.errors import Error, UnknownName, suggest
from gateway.redaction import REDACTED, Redactor
from workbench.cases.case import Case
from workbench.display import Shown, counted, shorten
from workbench.display.diffs import prompt_diff
from workbench.project.files import ProjectFiles
from workbench.suite import binomial
from workbench.suite.manifest import fingerprint
from workbench.suite.prompt_chart import Chart, chart_of
from workbench.suite.prompt_store import Scoring, folder_of, keep_prompt, prompts_in, read_kept, text_hash

_MOST_GUESSES = 1000


@dataclass(frozen=True, slots=True, repr=False)
class Version:
    number: int
    """From 1, in the order in which they were first kept."""
    prompt: str
    """Without any secret that it held."""
    sha256: str
    created: datetime
    is_in_use: bool
    scorings: Sequence[Scoring]

    def __repr__(self) -> str:
        return f"Version({self.number}, scored {counted(len(self.scorings), 'time')})"


class Row(NamedTuple):
    version: Version
    scoring: Scoring


@dataclass(frozen=True)
class CaseSet:
    """The scores that can be compared: on the same cases and labels, with as many repeats."""

    id: str
    rows: Sequence[Row]
    """The latest of each version on each model."""
    is_present: bool
    """Whether these are the project's cases as they are now."""

    @property
    def title(self) -> str:
        scoring = self.rows[0].scoring
        named = next((row.scoring.cases_title for row in self.rows if row.scoring.cases_title), "")
        cases = counted(scoring.case_count, "case")
        title = f"{named}, {cases}" if named else f"another set of {cases}"
        title = f"the project's {cases}" if self.is_present else title
        return title + (f", {scoring.repeats:,} repeats" if scoring.repeats > 1 else "")

    @property
    def time(self) -> float:
        return max(row.scoring.time for row in self.rows)

    @property
    def headings(self) -> list[str]:
        found = dict.fromkeys(heading for row in self.rows for heading in row.scoring.counts)
        return [heading for heading in found if heading != "Caught"]

    @property
    def is_priced(self) -> bool:
        return any(row.scoring.cost is not None for row in self.rows)

    @property
    def notes(self) -> list[str]:
        scorings = [row.scoring for row in self.rows]
        notes = []
        for caveat in dict.fromkeys(filter(None, (each.caveat for each in scorings))):
            rows = [row for row in self.rows if row.scoring.caveat == caveat]
            which = ", ".join(f"{row.version.number} on {row.scoring.model}" for row in rows)
            notes.append(caveat if len(rows) == len(self.rows) else f"Version {shorten(which)}: {caveat}")
        models = {(each.connection, each.model) for each in scorings}
        if len({each.rest_sha256 for each in scorings}) > len(models):
            notes.append(
                "More than the prompt and the model differed between these runs, such as a rule, the schema "
                "or the action. To score the prompts alike, give them to `project.compare`."
            )
        return notes

    @property
    def chart(self) -> Chart | None:
        return chart_of([(row.version.number, row.version.is_in_use, row.scoring) for row in self.rows])


class PromptHistory(Shown):
    """As it was when it was read. `history[3]` is the version of that number."""

    template = "prompt_history"

    def __init__(self, files: ProjectFiles, evaluator: str, cases: Iterable[Case]) -> None:
        self.evaluator, self._files, self._cases = evaluator, files, cases
        self._chosen: str | None = None
        self.problems: list[str] = []
        """Sentences on the files that could not be read."""
        prompt = prompts_in(files.config).get(evaluator)
        in_use = prompt and text_hash(prompt)
        self.versions = [
            Version(number, kept.text, kept.sha256, _date(kept.created), kept.sha256 == in_use, scorings)
            for number, (kept, scorings) in enumerate(read_kept(files.root, evaluator, self.problems), 1)
        ]

    @classmethod
    def of(cls, files: ProjectFiles, evaluator: str | None, cases: Iterable[Case]) -> "PromptHistory":
        """An evaluator that was renamed or deleted still has its history under the old name."""
        names = list(prompts_in(files.config))
        if evaluator is None and not names:
            raise Error("No evaluator of this project has a prompt, so there is no history.")
        if evaluator is None and names[1:]:
            raise Error(f"Say which evaluator's prompt: {', '.join(names)}.")
        evaluator = str(evaluator or names[0])
        if evaluator not in names and not folder_of(files.root, evaluator).exists():
            raise UnknownName(f"No evaluator named '{evaluator}' has a prompt.{suggest(evaluator, names)}")
        return cls(files, evaluator, cases)

    def __len__(self) -> int:
        return len(self.versions)

    def __iter__(self) -> Iterator[Version]:
        return iter(self.versions)

    def __getitem__(self, number: int) -> Version:
        if type(number) is int and 1 <= number <= len(self):
            return self.versions[number - 1]
        known = f"They go from 1 to {len(self)}." if self.versions else "None was scored yet."
        raise UnknownName(f"The prompt of '{self.evaluator}' has no version {number!r}. {known}")

    @cached_property
    def case_sets(self) -> list[CaseSet]:
        """The one that was scored last is first."""
        present = None
        if self.versions:
            try:
                present = fingerprint(self._cases)
            except Error:
                self.problems.append("The project's cases cannot be read, so no scores are shown as theirs.")
        found: dict[str, dict[object, Row]] = {}
        for version in self.versions:
            for each in version.scorings:
                rows = found.setdefault(text_hash(f"{each.cases_sha256} {each.repeats}")[:12], {})
                rows[version.number, each.connection, each.model] = Row(version, each)
        sets = [
            CaseSet(key, rows, rows[0].scoring.cases_sha256 == present)
            for key, rows in ((key, list(by_model.values())) for key, by_model in found.items())
        ]
        return sorted(sets, key=lambda each: -each.time)

    @property
    def charted(self) -> CaseSet | None:
        """The one that `on` chose, or else the latest that has something to compare."""
        order = sorted(self.case_sets, key=lambda each: (each.id != self._chosen, len(each.rows) < 2))
        return order[0] if order else None

    @property
    def notes(self) -> list[str]:
        if not self.versions:
            return [*self.problems, "No version was scored yet. Each whole run of the cases keeps one."]
        is_scored = any(each.is_in_use and each.scorings for each in self.versions)
        return [*self.problems, *([] if is_scored else ["The prompt in use has not been scored."])]

    def on(self, case_set: str) -> "PromptHistory":
        """The same, with the chart and `compare` on the set of cases that has that `id`."""
        if case_set not in (ids := [each.id for each in self.case_sets]):
            raise UnknownName(f"No set of cases has the id '{case_set}'.{suggest(str(case_set), ids)}")
        other = copy(self)
        other._chosen = case_set
        return other

    def compare(self, before: int, after: int) -> "VersionDiff":
        """Their prompts, and their scores where both have some on the same cases and model."""
        old, new = self[before], self[after]
        for case_set in sorted(
            self.case_sets, key=lambda each: (each.id != self._chosen, not each.is_present)
        ):
            olds, news = ([row for row in case_set.rows if row.version is each] for each in (old, new))
            pairs = [(was, now) for was, now in product(olds, news) if _model(was) == _model(now)]
            if pairs:
                pair = max(pairs, key=lambda rows: (not rows[1].scoring.is_stand_in, rows[1].scoring.time))
                return VersionDiff(old, new, CaseSet(case_set.id, pair, case_set.is_present))
        return VersionDiff(old, new, None)

    def restore(self, number: int) -> Version:
        """Makes it the evaluator's prompt. The one that it replaces is kept as a version, scored or not."""
        version, files = self[number], self._files
        view, redactor = files.evaluators[self.evaluator], Redactor.for_config(files.config)
        if not (present := view.prompt):
            raise Error(f"'{self.evaluator}' no longer asks a model, so nothing was changed.")
        if (prompt := _with_its_secrets(version, present, redactor)) is None:
            raise Error(
                f"Version {number} held a secret, which was not kept, so nothing was changed. "
                f"Take `history[{number}].prompt`, fill in each {REDACTED}, and assign it."
            )
        if prompt != present:
            keep_prompt(files.root, self.evaluator, present, redactor)
            with files.history.step(f"Restore version {number} of the prompt of {self.evaluator}"):
                view.prompt = prompt
        return PromptHistory(files, self.evaluator, self._cases)[number]


@dataclass(frozen=True, repr=False)
class VersionDiff(Shown):
    template = "version_diff"

    before: Version
    after: Version
    case_set: CaseSet | None
    """With a row for each. None if they were never scored on the same cases with the same model."""

    @property
    def lines(self) -> list[str]:
        """Of the prompts' unified diff."""
        return prompt_diff(self.before.prompt, self.after.prompt)

    def _newly_failed(self, first: int) -> list[str] | None:
        """In the other row. An error says nothing about a prompt's judgement."""
        if not self.case_set:
            return None
        was, now = (self.case_set.rows[position].scoring for position in (first, 1 - first))
        if was.failed is None or was.errors is None or now.failed is None:
            return None
        wrong = {*was.failed, *was.errors}
        return [name for name in now.failed if name not in wrong]

    @property
    def broke(self) -> list[str] | None:
        """The cases that passed and then failed. None if that is not known."""
        return self._newly_failed(0)

    @property
    def mended(self) -> list[str] | None:
        return self._newly_failed(1)

    @property
    def headline(self) -> str:
        if not self.case_set:
            return (
                "They were never scored on the same cases with the same model, so their scores cannot be "
                "compared. Give both prompts to `project.compare`."
            )
        if (broke := self.broke) is None or (mended := self.mended) is None:
            return "Too many cases failed for their names to be kept."
        if not (broke or mended):
            return "No case broke, and none was mended."
        counts = f"{len(mended):,} mended and {len(broke):,} broken"
        return f"{counts}: {binomial.reading(binomial.paired_p_value(len(broke), len(mended)))}."


def _model(row: Row) -> tuple[str, str]:
    return row.scoring.connection, row.scoring.model


def _date(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _with_its_secrets(version: Version, present: str, redactor: Redactor) -> str | None:
    """The exact text. A secret that was left out is often still in the present prompt."""
    if text_hash(version.prompt) == version.sha256:
        return version.prompt
    first, *others = version.prompt.split(REDACTED)
    secrets = dict.fromkeys([*(present[start:end] for start, end in redactor.spans(present)), REDACTED])
    for guess in islice(product(secrets, repeat=len(others)), _MOST_GUESSES):
        text = first + "".join(secret + part for secret, part in zip(guess, others, strict=True))
        if text_hash(text) == version.sha256:
            return text
    return None
