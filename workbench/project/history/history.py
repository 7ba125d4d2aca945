"""Writing a project's files in steps, and taking steps back."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, overload

from msgspec import structs

from gateway.config import read_config
from gateway.config.file import CONFIG_NAME
from gateway.files import file_lock, in_style_of, write_atomic
from gateway.model.errors import Error, InvalidInput, UnknownName
from workbench.display import Shown
from workbench.project.history import showing
from workbench.project.history.change import Change, Conflict, joined
from workbench.project.history.reads import Reads
from workbench.project.history.replays import Replays
from workbench.project.history.store import Index, Step, Store

TYPING_PAUSE_S = 5
MOST_WAIT_S = 30


@dataclass
class OpenStep:
    label: str
    typing: bool
    number: int | None = None
    """None while it has changed nothing."""
    index: Index | None = None
    """As it was before the first write."""
    earlier: list[Change] = field(default_factory=list)
    """Of the burst of typing that it goes on with."""
    changes: list[Change] = field(default_factory=list)
    replays: Replays | None = None
    kept: bool = False
    """Whether `keep_edits` held an assignment back."""


class _OpenSteps(threading.local):
    def __init__(self) -> None:
        self.by_root: dict[Path, OpenStep] = {}


_open = _OpenSteps()


class History(Shown, Sequence[Step]):
    """The steps, newest first."""

    template = "history"

    def __init__(self, root: Path, config: str = CONFIG_NAME) -> None:
        self.root, self._config = root, config
        self._store = Store(root)
        self.path = self._store.index
        """The file that changes with every step."""
        self.reads = Reads()
        self.keep_edits = False
        """Whether an assignment that was made before leaves alone what a person has edited since."""
        self._replays = Replays(self._store.folder / "assigned.json")
        self._labels: dict[str, str] = {}
        self._shown: tuple[Index | None, list[Step]] = (None, [])

    # Writing

    @contextmanager
    def step(self, label: str, *, typing: bool = False) -> Iterator[OpenStep]:
        """Make this thread's writes one step, while no other writer can come between. An error undoes them.

        With `typing`, it joins the newest step if that is this process's typing under the same label.
        """
        if outer := _open.by_root.get(self.root):
            yield outer
            return
        with self._locked():
            step = _open.by_root[self.root] = OpenStep(label, typing)
            is_written = False
            try:
                yield step
                is_written = True
            finally:
                del _open.by_root[self.root]
                if not is_written:
                    self._take_back(step)
                if step.replays:
                    step.replays.end_step(is_written=is_written)
            if step.index and not step.earlier:
                self._store.sweep()

    def write(
        self, path: str | os.PathLike[str], content: str | bytes, *, base: str | bytes | None = None
    ) -> None:
        """A text keeps the file's byte-order mark and line endings. `base` is what the file must hold now."""
        file = self._name(path)
        with self.step(f"{'Edit' if (self.root / file).exists() else 'Create'} {file}") as step:
            present = self._read(file)
            held = showing.as_text(present or b"") if isinstance(base, str) else present or b""
            if base is not None and base != held:
                raise Conflict(f"{file} has changed since it was read, so nothing was written. Start again.")
            self._change(step, file, present, _encoded(content, present))

    def delete(self, path: str | os.PathLike[str]) -> None:
        file = self._name(path)
        with self.step(f"Delete {file}") as step:
            self._change(step, file, self._read(file), None)

    def accepts(self, path: Path, what: str, read: Callable[[], Any], value: Any) -> bool:
        """Ask inside a step, before assigning `value` to what `read` reads. Raises Conflict."""
        if self.keep_edits:
            step = _open.by_root[self.root]
            step.replays = self._replays
            if self._replays.would_overwrite(what, read, value):
                print(f"Kept your edits to {what}. To replace them, leave out keep_edits=True.")
                step.kept = True
                return False
        self.reads.check(path, what)
        return True

    def _change(self, step: OpenStep, file: str, present: bytes | None, new: bytes | None) -> None:
        if present == new:
            return
        if step.index is None:
            step.index = self._store.read(afresh=True)
            step.earlier = self._burst(step, step.index, file, present)
        # The history goes first, so that a writer that is killed has replaced nothing that it lacks.
        changes = joined(step.changes, Change.between(file, present, new))
        try:
            self._record(step, changes)
            self._put(file, new)
        except OSError:
            with suppress(OSError):
                self._record(step, step.changes)
            raise
        step.changes = changes

    def _burst(self, step: OpenStep, index: Index, file: str, present: bytes | None) -> list[Change]:
        """The changes of the newest step, if this one goes on with it."""
        if not (step.typing and index.steps) or (last := index.steps[-1]).undone or index.redo:
            return []
        if (last.label, last.typist) != (step.label, os.getpid()) or time.time() - last.time > TYPING_PAUSE_S:
            return []
        changes = self._store.changes(last)
        is_overtaken = any(
            each.file == file and each.start is None and each.after != present for each in changes
        )
        return [] if is_overtaken else changes

    def _record(self, step: OpenStep, made: list[Change]) -> None:
        index, changes = step.index, step.earlier
        assert index
        for change in made:
            changes = joined(changes, change)
        steps, number = index.steps, index.last_number + 1
        if step.earlier:
            steps, number = steps[:-1], steps[-1].number
        if changes:
            self._store.keep(number, changes)
            files, size = (
                tuple(dict.fromkeys(each.file for each in changes)),
                sum(each.size for each in changes),
            )
            typist = os.getpid() if step.typing else None
            steps += (Step(number, step.label, time.time(), files, size, typist=typist),)
        step.number = number if changes else None
        # Waiting for the disk is most of a keystroke's time, and the index need not follow each one.
        if (
            step.earlier
            and changes
            and not step.changes
            and made
            and _is_much_the_same(index.steps[-1], steps[-1])
        ):
            return
        self._store.write(
            Index(last_number=max(number, index.last_number), steps=steps, redo=() if made else index.redo)
        )

    def _take_back(self, step: OpenStep) -> None:
        if step.changes:
            with suppress(Error, OSError):  # Then the step stays listed, and can be undone later.
                self._apply(_reversed(step.changes))
                self._record(step, [])

    # Undoing

    @property
    def to_undo(self) -> Step | None:
        return next((step for step in self._listed() if not step.undone), None)

    @property
    def to_redo(self) -> Step | None:
        undone = {step.number: step for step in self._listed() if step.undone}
        return next((undone[each] for each in reversed(self._store.read().redo) if each in undone), None)

    def undo(self, step: Step | int | None = None) -> Step:
        return self._turn(step, undone=True)

    def redo(self, step: Step | int | None = None) -> Step:
        return self._turn(step, undone=False)

    def _turn(self, chosen: Step | int | None, *, undone: bool) -> Step:
        verb = "undo" if undone else "redo"
        if self.root in _open.by_root:
            raise Error(f"There is no {verb} inside a step. End the `with` block first.")
        with self._locked():
            index = self._store.read(afresh=True)
            if chosen is None and not (chosen := self.to_undo if undone else self.to_redo):
                raise Error(f"There is nothing to {verb}.")
            if (step := self._find(chosen)).undone == undone:
                raise Error(f"Step {step.number} is {'undone already' if undone else 'not undone'}.")
            changes = self._store.changes(step)
            try:
                self._apply(_reversed(changes) if undone else changes)
            except Conflict as conflict:
                raise Conflict(
                    f"Cannot {verb} step {step.number}, '{step.label}': a later edit to {conflict} would be "
                    "lost, so nothing was changed. Restore the step to put back what it replaced. "
                    "That can be undone."
                ) from None
            steps = (
                structs.replace(each, undone=undone, typist=None) if each.number == step.number else each
                for each in index.steps
            )
            redo = [each for each in index.redo if each != step.number] + ([step.number] if undone else [])
            self._store.write(structs.replace(index, steps=tuple(steps), redo=tuple(redo)))
            return structs.replace(step, undone=undone)

    def restore(self, step: Step | int) -> Step:
        """Put the step's files back as they were before it, as a new step."""
        old = self._find(step)
        with self.step(f"Restore what was before step {old.number}") as new:
            for change in _reversed(self._store.changes(old)):
                present = self._read(change.file)
                try:
                    wanted = change.after if change.start is None else change.applied(present)
                except Conflict:
                    raise Conflict(
                        f"The history has only the changed part of {change.file}, which is large, and "
                        f"that part is no longer there. Copy what you need from step {old.number}'s diff."
                    ) from None
                self._change(new, change.file, present, wanted)
        if new.number is None:
            raise Error(f"The files are as they were before step {old.number} already.")
        return self._find(new.number)

    def _apply(self, changes: list[Change]) -> None:
        """All of them, or none. Raises Conflict, which holds the name of the file."""
        present = {change.file: self._read(change.file) for change in changes}
        wanted = dict(present)
        for change in changes:
            now = wanted[change.file]
            new = wanted[change.file] = change.applied(now)
            # Edits to different lines may still not go together, as when one uses what the other removes.
            if (
                change.file == self._config
                and new != change.after
                and _is_config(now)
                and not _is_config(new)
            ):
                raise Conflict(change.file)
        for file, content in wanted.items():
            if content != present[file]:
                self._put(file, content)

    # Reading

    @overload
    def __getitem__(self, position: int) -> Step: ...
    @overload
    def __getitem__(self, position: slice) -> list[Step]: ...
    def __getitem__(self, position: Any) -> Any:
        return self._listed()[position]

    def __iter__(self) -> Iterator[Step]:
        return iter(self._listed())

    def __len__(self) -> int:
        return len(self._store.read().steps)

    def diff(self, step: Step | int) -> str:
        """What it changed, without secrets."""
        return showing.diff(self._store.changes(self._find(step)), self._config, self._read)

    def before(self, step: Step | int, file: str | None = None) -> str | None:
        """The text that it replaced, unredacted, or None if it made the file. Of a large file, a part."""
        found = self._find(step)
        name = self._name(file) if file else found.files[0]
        for change in self._store.changes(found):
            if change.file == name:
                return None if change.before is None else showing.as_text(change.before)
        raise UnknownName(f"Step {found.number} changed {', '.join(found.files)}, and not {name}.")

    def changes_to(self, path: Path) -> Iterator[tuple[str, str]]:
        """The file's whole text before and after each step, newest first."""
        file = self._name(path)
        with suppress(Error):  # The next write says what is wrong with the history.
            for step in reversed(self._store.read().steps):
                for each in reversed(self._store.changes(step) if file in step.files else ()):
                    if each.file == file and each.start is None:
                        yield showing.as_text(each.before or b""), showing.as_text(each.after or b"")

    def _listed(self) -> list[Step]:
        known, steps = self._shown
        if (index := self._store.read()) is not known:
            if new := {step.label for step in index.steps} - self._labels.keys():
                self._labels |= showing.redacted(new, self._read(self._config))
            steps = [structs.replace(step, label=self._labels[step.label]) for step in reversed(index.steps)]
            self._shown = index, steps
        return steps

    def _find(self, step: Step | int) -> Step:
        number = step.number if isinstance(step, Step) else step
        if found := next((each for each in self._listed() if each.number == number), None):
            return found
        raise UnknownName(f"The history has no step {number!r}. It keeps only the newest ones.")

    # The files

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self._store.prepare()
        lock = file_lock(self._store.folder / "lock")
        try:
            lock.acquire(MOST_WAIT_S, poll_interval=0.005)
        except TimeoutError:
            raise Error(
                f"Another program has been editing this project for {MOST_WAIT_S} s, so nothing was written. "
                "Try again when it has finished."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def _name(self, path: str | os.PathLike[str]) -> str:
        place = Path(os.path.normpath(self.root / path))
        for spelling in (place, place.parent.resolve() / place.name):
            if spelling.is_relative_to(self.root):
                return spelling.relative_to(self.root).as_posix()
        raise Error(f"{path} is outside the project, so it cannot be written through its history.")

    def _read(self, file: str) -> bytes | None:
        try:
            return (self.root / self._name(file)).read_bytes()
        except FileNotFoundError:
            return None

    def _put(self, file: str, content: bytes | None) -> None:
        with self.reads.writing(path := self.root / file):
            if content is not None:
                write_atomic(path, content)
                return
            path.unlink()
            with suppress(OSError):  # An empty folder under `actions/` would still be listed as an action.
                for folder in Path(file).parents[:-1]:
                    (self.root / folder).rmdir()


def _is_much_the_same(old: Step, new: Step) -> bool:
    return old.files == new.files and new.time - old.time < 1


def _reversed(changes: list[Change]) -> list[Change]:
    return [change.reversed() for change in reversed(changes)]


def _encoded(content: str | bytes, present: bytes | None) -> bytes:
    if isinstance(content, bytes):
        return content
    return in_style_of(present or b"", content).encode(errors="backslashreplace")


def _is_config(content: bytes | None) -> bool:
    try:
        return content is not None and not read_config(showing.as_text(content), CONFIG_NAME).problems
    except InvalidInput:
        return False
