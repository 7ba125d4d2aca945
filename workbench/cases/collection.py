"""A set of cases, and the ways to come by one."""

import os
import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from gateway.files import shown_path, write_atomic
from gateway.model.catalog import Catalog
from gateway.model.errors import Error, InvalidInput, Problem, suggest
from gateway.redaction import Redactor
from workbench.calls import Call, WrongField
from workbench.captured import is_of_a_call
from workbench.cases import files, tables
from workbench.cases.case import Case
from workbench.cases.chat_logs import Importing, is_log
from workbench.cases.drafts import draft_cases
from workbench.cases.fields import KEYS
from workbench.cases.finding import case_files
from workbench.cases.warnings import warnings_of
from workbench.display.lists import ShownList
from workbench.result import Result

if TYPE_CHECKING:
    import pandas

MOST_PROBLEMS = 20

_WITHOUT_A_PROJECT = Importing()

OneCase: TypeAlias = Case | Call | Result | Mapping[str, Any]
Source: TypeAlias = "str | os.PathLike[str] | pandas.DataFrame | OneCase | Iterable[Any]"


class Cases(ShownList[Case]):
    template = "cases"

    def __init__(self, items: Iterable[Case] = (), redactor: Callable[[], Redactor] = Redactor) -> None:
        super().__init__(items)
        self.redactor = redactor
        """Gives the rules that displays follow."""

    def _part(self, items: Iterable[Case]) -> "Cases":
        return Cases(items, self.redactor)

    def __contains__(self, item: object) -> bool:
        return item in (self.names if isinstance(item, str) else self._all())

    @property
    def names(self) -> list[str]:
        return [case.name for case in self]

    @property
    def warnings(self) -> list[str]:
        """What was left out when they were read."""
        return warnings_of(self)

    def tagged(self, *tags: str) -> "Cases":
        """Those with any of the tags."""
        known = {tag for case in self for tag in case.tags}
        for tag in tags:
            if tag not in known:
                raise Error(f"No case is tagged '{tag}'.{suggest(tag, known)}")
        return self._part(case for case in self if not set(tags).isdisjoint(case.tags))

    def sample(self, count: int, seed: int = 0) -> "Cases":
        """The same ones each time, in their own order."""
        cases = self._all()
        chosen = random.Random(seed).sample(range(len(cases)), min(count, len(cases)))
        return self._part(cases[position] for position in sorted(chosen))

    def label_counts(self) -> dict[str, int]:
        return dict(Counter(map(_label, self)).most_common())

    def to_frame(self) -> "pandas.DataFrame":
        """`load_cases` takes it back."""
        import pandas

        rows = [tables.with_unmistakable_result(case.to_data()) for case in self]
        used = {"name", "tool", "expect"}.union(*rows)
        columns = [key for key in KEYS if key in used]
        return pandas.DataFrame([[row.get(key) for key in columns] for row in rows], None, columns, object)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a new file, in the format that its name says."""
        file = Path(path).expanduser()
        content = files.written([case.to_data() for case in self], file)
        if file.exists() and file.read_bytes() != content:
            raise Error(f"{file} holds other cases. Choose another name, or use project.cases.add(...).")
        write_atomic(file, content)
        return file

    @staticmethod
    def draft(catalog: Catalog) -> "Cases":
        """One unlabelled case for each tool, with placeholders for the arguments that it requires."""
        return load_cases(draft_cases(catalog))

    @staticmethod
    def from_events(events: Iterable[Mapping[str, Any]] | Mapping[str, Any]) -> "Cases":
        """The distinct calls in audit events, or in a page of them."""
        listed = events["events"] if isinstance(events, Mapping) else events
        return load_cases(event for event in listed if event.get("category") == "decision")


def _label(case: Case) -> str:
    if not case.is_labelled:
        return "unlabelled"
    return "by step" if case.steps else case.expect if isinstance(case.expect, str) else "tool list"


def load_cases(source: Source, importing: Importing | None = _WITHOUT_A_PROJECT) -> Cases:
    """From a file, a folder, a chat log, a dataframe, or cases, dicts, calls, results and audit events.

    Raises InvalidInput with the problems found, each with its place.
    """
    if isinstance(source, Cases):
        return Cases(source, source.redactor)
    return Cases(by_name(_read(source, importing)).values())


def by_name(read: Iterable[Case | Problem]) -> dict[str, Case]:
    """With each case's repeats merged into it. Raises InvalidInput."""
    cases: dict[str, Case] = {}
    problems: list[Problem] = []
    for item in read:
        if isinstance(item, Problem):
            problems.append(item)
        elif (namesake := cases.setdefault(item.name, item)) is not item:
            if _is_repeat(item, namesake):
                cases[item.name] = _merged(namesake, item)
            else:
                problems.append(_name_taken(item, namesake))
        if len(problems) == MOST_PROBLEMS:
            raise InvalidInput([*problems, Problem("Reading stopped here; there may be more.")])
    if problems:
        raise InvalidInput(problems)
    return cases


def as_case(item: OneCase) -> Case:
    if isinstance(item, Case):
        return item
    if isinstance(item, Call):
        return Case(None, item)
    if isinstance(item, Result):
        return Case.from_result(item)
    return Case.from_event(item) if "event_id" in item else Case.from_data(dict(item))


def _read(source: Any, importing: Importing | None) -> files.Read:
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser().absolute()
        if not (path.exists() or path.is_symlink()):
            raise Error(f"There is no file or folder at {source}.")
        for file in case_files(path) if path.is_dir() else [path]:
            yield from files.read_file(file, importing)
    elif is_log(source):
        yield from files.imported([(None, files.as_json(source))], "chat", importing)
    elif isinstance(source, Case | Call | Result | Mapping):
        yield as_case(source)
    elif hasattr(source, "itertuples"):
        yield from _frame(source)
    elif isinstance(source, Iterable) and not isinstance(source, bytes):
        for position, item in enumerate(source, 1):
            if isinstance(item, Result) and not is_of_a_call(item.request):
                continue  # Any server can send one, and the rest of the traffic must still be judged.
            try:
                yield from _read(item, importing)
            except InvalidInput as error:
                yield from (replace(each, file=each.file or f"case {position}") for each in error.problems)
    else:
        raise Error(f"Cases come from a path, a dataframe or a list, not from a {type(source).__name__}.")


def _frame(frame: "pandas.DataFrame") -> files.Read:
    warnings = tables.frame_warnings(frame)
    for position, row in enumerate(tables.frame_rows(frame), 1):
        place = f"dataframe row {position}"
        try:
            case = Case.from_data(tables.row_data(row, typed=True))
            case.warnings = warnings
            yield case
        except WrongField as error:
            yield Problem(error.message, place, path=error.key)
        except InvalidInput as error:
            yield from (replace(problem, file=place) for problem in error.problems)


def _is_repeat(case: Case, namesake: Case) -> bool:
    """Traffic repeats itself, and so does a workbook's export."""
    may_repeat = case.name.endswith(case.name_suffix) or _may_be_an_export(case, namesake)
    return may_repeat and case.says_the_same_as(namesake)


def _may_be_an_export(case: Case, namesake: Case) -> bool:
    return files.is_workbook(case.file) != files.is_workbook(namesake.file)


def _merged(earlier: Case, later: Case) -> Case:
    """The later of two captured calls says what the gate does now."""
    if not (earlier.original and later.original):
        if later.warnings != earlier.warnings:
            earlier.warnings = tuple(warnings_of((earlier, later)))
        return earlier
    return later.also_at([*earlier.other_times, earlier.original.call.request.time or 0])


def _name_taken(case: Case, namesake: Case) -> Problem:
    where = ""
    if namesake.file:
        where = f", at {shown_path(namesake.file)}" + (f":{namesake.line}" if namesake.line else "")
    message = f"another case is named '{case.name}'{where}. Rename one: runs are compared by name."
    if _may_be_an_export(case, namesake):
        message += " If one file is an export of the other, they now differ: keep only one among the cases."
    return Problem(message, shown_path(case.file) if case.file else None, case.line)
