"""The project's `cases/` folder: read anew when it changes, and edited in place."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, overload

from gateway.model.catalog import Catalog
from gateway.model.decision import Decision
from gateway.model.errors import Error
from gateway.model.jsonvalue import same
from gateway.redaction import Redactor
from workbench.calls import Call
from workbench.cases import capturing, files
from workbench.cases.case import Case, Tags
from workbench.cases.case_file import CaseFile, EditAt, cases_of
from workbench.cases.chat_logs import Importing
from workbench.cases.collection import Cases, OneCase, Source, load_cases
from workbench.cases.fields import Expectation, ToolList, key_name
from workbench.cases.finding import case_files
from workbench.cases.steps import Step
from workbench.display import counted
from workbench.project.configfile import update
from workbench.project.files import ProjectFiles
from workbench.project.history import Conflict
from workbench.result import Result

log = logging.getLogger(__name__)

_MOST_NOTED = 32
"""Each write looks again at every case that is noted as read."""

Judge = Callable[[Sequence[Call]], Sequence[Decision]]
"""Decides with the project as it is, and asks no engine that costs anything."""


class CaseFolder(Cases):
    def __init__(self, project: ProjectFiles, judge: Judge) -> None:
        super().__init__(redactor=self._project_redactor)
        self.folder = project.root / "cases"
        self._project, self._judge = project, judge
        self._reading = threading.RLock()
        self._files: dict[Path, CaseFile] = {}
        self._stamps: dict[Path, object] = {}
        self._named: dict[str, Case] = {}
        self._noted: deque[tuple[Path, str]] = deque()

    def _project_redactor(self) -> Redactor:
        try:
            return Redactor.for_config(self._project.config)
        except Error:  # Cases can be read while wanaku.yaml is broken.
            return Redactor()

    def importing(self, keep_secrets: bool) -> Importing:
        return Importing(lambda: self._project.catalog, self._project_redactor, keep_secrets)

    @property
    def named(self) -> Mapping[str, Case]:
        """The cases by name, as one object until a file changes. An edit replaces only the cases near it."""
        with self._reading:
            stamps: dict[Path, object] = {path: _stamp(path) for path in case_files(self.folder)}
            if stamps != self._stamps:
                self._files = {path: self._read(path, stamp) for path, stamp in stamps.items()}
                self._stamps = {self.folder: None}  # If they do not load, the next reading says so again.
                self._named = cases_of(self._files.values())
                self._items, self._stamps = tuple(self._named.values()), stamps
            return self._named

    def _read(self, path: Path, stamp: object) -> CaseFile:
        if (known := self._files.get(path)) and stamp == self._stamps.get(path):
            return known
        files.format_of(path)  # What is no case file may be anything, such as a pipe.
        return known.following(path.read_bytes()) if known else CaseFile.read(path, path.read_bytes())

    def _all(self) -> tuple[Case, ...]:
        _ = self.named
        return self._items

    def _by_name(self, name: str) -> Case:
        """It is noted as read: an edit by this name is a conflict once somebody else has changed it."""
        case, reads = self.named.get(name) or super()._by_name(name), self._project.history.reads
        if (key := _as_read(case)) not in self._noted:
            self._noted.append(key)
        if len(self._noted) > _MOST_NOTED:
            with suppress(Conflict):
                reads.check(*self._noted.popleft())  # That forgets it.
        return reads.note(*key, lambda: self.named.get(name)) or case

    def __contains__(self, item: object) -> bool:
        return item in self.named if isinstance(item, str) else super().__contains__(item)

    @overload
    def add(  # type: ignore[overload-overlap]
        self,
        source: OneCase,
        *,
        name: str | None = ...,
        expect: Any = ...,
        tags: Tags = ...,
        file: str = ...,
        keep_secrets: bool = ...,
    ) -> Case: ...
    @overload
    def add(
        self,
        source: Source,
        *,
        expect: Any = ...,
        tags: Tags = ...,
        file: str = ...,
        keep_secrets: bool = ...,
    ) -> Cases: ...
    def add(
        self,
        source: Source,
        *,
        name: str | None = None,
        expect: Any = None,
        tags: Tags = (),
        file: str = "cases.yaml",
        keep_secrets: bool = False,
    ) -> Case | Cases:
        """Save one case or many. A case that is there already is returned as it is, and never changed.

        A name that another call has gets a number. A call that was judged is saved with substitutes for
        its secrets, unless `keep_secrets`; see the case's `unproven`.
        """
        is_one = isinstance(source, Case | Call | Result | Mapping)
        if name and not is_one:
            raise Error("name= goes with one case.")
        path = (self.folder / file).resolve()
        if not path.is_relative_to(self.folder.resolve()):
            raise Error(f"file= names a file inside {self.folder}.")
        given = {key: value for key, value in (("name", name), ("expect", expect), ("tags", tags)) if value}
        loaded = load_cases(source, self.importing(keep_secrets))
        for warning in loaded.warnings:  # The saved copy has no trace of what was left out.
            log.warning("%s", warning)
        # A drill's label is only its guess, and yields to a person's.
        guessed = {case.digest for case in loaded if "drill" in case.tags and not expect}
        cases = [case.replace(**given) if given else case for case in loaded]
        # Judging may build an action, which must not hold up another kernel's edits.
        forms = [case.with_its_secrets() for case in cases] if keep_secrets else self._proven(cases)
        with self._project.history.step(f"Add {counted(len(cases), 'case')}"):
            calls, names = {case.digest: case for case in self}, set(self.named)
            saved, new = [], []
            for case, form in zip(cases, forms, strict=True):
                if not (known := _holding(calls, case, keep_secrets) or calls.get(form.digest)):
                    numbered = (f"{case.name}-{number}" if number > 1 else case.name for number in count(1))
                    known = calls[form.digest] = form.replace(
                        name=next(n for n in numbered if n not in names)
                    )
                    names.add(known.name)
                    new.append(known)
                elif case.expect not in (None, known.expect) and case.digest not in guessed:
                    raise _labelled_otherwise(known, case.expect)
                elif (
                    any(case.step_labels)
                    and case.step_labels != known.step_labels
                    and case.digest not in guessed
                ):
                    raise Error(
                        f"Nothing was added: these steps are already the scenario '{known.redacted().name}', "
                        "with other labels. To change one, use project.cases.label(name, expect, step=N)."
                    )
                saved.append(known.name)
            if new:
                held = next((each for each in self._files.values() if each.path.resolve() == path), None)
                held = held or CaseFile(self.folder / file, path.read_bytes() if path.exists() else b"")
                self._write({held: held.extended([case.to_data() for case in new])})
        named = self.named
        return named[saved[0]] if is_one else self._part(named[name] for name in dict.fromkeys(saved))

    def holding(self, case: Case) -> Case | None:
        """The saved case that `add` would take for this one."""
        return _holding({each.digest: each for each in self}, case, keep_secrets=False)

    def _proven(self, cases: list[Case]) -> list[Case]:
        """Each as it is saved. One with substitutes is judged, and says so if it may decide otherwise."""
        doubted = {
            position: case.original.decision
            for position, case in enumerate(cases)
            if case.original and capturing.SUBSTITUTED in case.unproven
        }
        forms = [case.replace(call=case.stored_call) if case.original else case for case in cases]
        decisions: Sequence[Decision | None] = [None] * len(doubted)
        if doubted:
            with suppress(Error):  # The call may be the only evidence of what went wrong, so it is saved.
                decisions = self._judge([forms[position].call for position in doubted])
        for (position, was), now in zip(doubted.items(), decisions, strict=True):
            others = forms[position].unproven.partition(capturing.SUBSTITUTED)[0]
            forms[position] = forms[position].replace(unproven=others + capturing.doubt(was, now))
        return forms

    def label(
        self, case: str | Case, expect: Expectation | Mapping[str, Any], *, step: int | None = None
    ) -> Case:
        """None takes the label off. `step` is the number of a scenario's step, from 1.

        A `reason_code` belongs to the label that it was written for, so another label drops it.
        """
        with self._editing("Label", case) as case:
            keys: dict[str, Any] = {"expect": expect.to_data() if isinstance(expect, ToolList) else expect}
            if old := case if step is None else _step(case, step).case:
                if not expect:
                    keys |= dict.fromkeys(old.details)
                if not (isinstance(expect, str) and key_name(expect) == old.expect):
                    keys["reason_code"] = None
            return self._change(case, keys, step)

    def update(self, case: str | Case, /, *, step: int | None = None, **keys: Any) -> Case:
        """Set keys of the case, or of one of its steps. None removes one."""
        with self._editing("Edit", case) as case:
            return self._change(case, keys, step)

    def remove(self, case: str | Case) -> None:
        with self._editing("Remove", case) as case:
            self._edit(self._places(case), lambda items, at: items.pop(at))

    def draft(self, catalog: Catalog | None = None) -> Cases:  # type: ignore[override]
        """An unlabelled case for each tool that has none yet. `add` saves them."""
        covered = {(case.request.namespace, case.subject) for each in self for case in each.calls}
        drafts = Cases.draft(catalog or self._project.catalog)
        return Cases(case for case in drafts if (case.request.namespace, case.subject) not in covered)

    @contextmanager
    def _editing(self, verb: str, given: str | Case) -> Iterator[Case]:
        """One step of the history. Whoever gives a case, and not a name, means it as they read it."""
        name, history = given if isinstance(given, str) else given.name, self._project.history
        with history.step(f"{verb} the case {name}"):
            now = self.named.get(name)
            if isinstance(given, str):
                now = now or super()._by_name(name)
                history.reads.check(*_as_read(now))
            elif not (now and now == given):
                raise Conflict(
                    f"Nothing was written: the case '{given.redacted().name}' has changed since it was read. "
                    "Read it again, and repeat your change."
                )
            yield now

    def _change(self, case: Case, keys: dict[str, Any], step: int | None) -> Case:
        places = self._places(case)
        index = None if step is None else _step(case, step).number - 1

        def part(data: dict[str, Any]) -> Any:
            return (
                data if index is None else next(data[key] for key in data if key_name(key) == "steps")[index]
            )

        data = case.to_data()
        update(part(data), keys)
        changed = Case.from_data(data)
        if changed.name != case.name and changed.name in self:
            raise Error(f"Another case is named '{changed.name}'.")
        old, new = part(case.to_data()), part(changed.to_data())
        touched = {key: new.get(key) for key in old | new if not same(old.get(key), new.get(key))}
        needs_name = (changed.name, changed.digest) != (case.name, case.digest)
        if needs_name and len(repeats := [file.place(at) for file in places for at in places[file]]) > 1:
            raise Error(
                f"Nothing was written: this case is repeated, at {' and '.join(repeats[:2])}, "
                "and only one case can have a name. Delete its repeats first."
            )

        def apply(items: list[Any], at: int) -> None:
            item = part(items[at])
            spelled = {key_name(key): key for key in item}
            update(item, {spelled.get(key, key): value for key, value in touched.items()})
            # A case that was named after its call keeps that name when the call changes.
            if needs_name and "name" not in map(key_name, items[at]):
                items[at]["name"] = changed.name

        if touched:
            self._edit(places, apply)
        return self.named[changed.name]

    def _places(self, case: Case) -> dict[CaseFile, list[int]]:
        """Its position in each file, and those of its repeats. An edit of one alone would part them."""
        places = {file: found for file in self._files.values() if (found := file.positions_of(case.name))}
        for file in places:
            files.writable_format(file.path)
        return places

    def _edit(self, places: dict[CaseFile, list[int]], edit: EditAt) -> None:
        self._write({file: file.edited_at(positions, edit) for file, positions in places.items()})

    def _write(self, edited: dict[CaseFile, CaseFile]) -> None:
        for old, new in edited.items():
            self._project.history.write(new.path, new.content, base=old.content)
            with self._reading:  # The next reading compares the file with this, and has nothing to parse.
                self._files = self._files | {new.path: new}
                self._stamps = self._stamps | {new.path: None}


def _as_read(case: Case) -> tuple[Path, str]:
    assert case.file
    return case.file, f"the case '{case.redacted().name}'"


def _stamp(path: Path) -> tuple[int, int, int]:
    files.check_exists(path)
    stat = path.stat()
    return stat.st_ino, stat.st_mtime_ns, stat.st_size


def _step(case: Case, number: int) -> Step[Case]:
    if not (isinstance(number, int) and 1 <= number <= len(case.steps)):
        has = f"steps 1 to {len(case.steps):,}" if case.steps else "no steps"
        raise Error(f"There is no step {number!r}: '{case.redacted().name}' has {has}.")
    return case.steps[number - 1]


def _holding(calls: Mapping[str, Case], case: Case, keep_secrets: bool) -> Case | None:
    return calls.get(case.with_its_secrets().digest) or (None if keep_secrets else calls.get(case.digest))


def _labelled_otherwise(known: Case, wanted: Expectation) -> Error:
    name, label = known.redacted().name, wanted.to_data() if isinstance(wanted, ToolList) else wanted
    has = f"expects {known.expect}" if known.expect else "has no label"
    return Error(
        f"Nothing was added: this call is already the case '{name}', which {has}. "
        f"To change that, use project.cases.label({name!r}, {label!r})."
    )
