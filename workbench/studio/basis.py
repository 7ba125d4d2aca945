"""What a result came from. It is stale for as long as any of that differs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Generic, Self, TypeVar

from gateway.model.errors import Error
from workbench.cases import Case
from workbench.studio.files import Files

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Basis:
    revision: str
    cases: Mapping[str, Case]
    """Those that were run."""
    of_all_cases: bool
    """Whether a further case would have been run too."""
    choices: object = None
    """Whatever else went into it, such as the text of a variant."""

    @classmethod
    def of(cls, files: Files, names: Iterable[str] | None = None, choices: object = None) -> Self:
        """The files as they are now, with all of their cases or the named ones."""
        known = files.cases
        cases = known if names is None else {name: known[name] for name in names if name in known}
        return cls(files.revision, cases, names is None, choices)

    def staleness(self, files: Files, choices: object = None) -> str:
        """A sentence that says what has changed since, or nothing."""
        if self.revision != files.revision:
            return "The gate has been edited since this ran, or its recorded replies have changed."
        try:
            now = files.cases
        except (Error, OSError):
            return "The cases cannot be read at present."
        if self.cases != (now if self.of_all_cases else {name: now.get(name) for name in self.cases}):
            return "The cases have changed since this ran."
        return "" if self.choices == choices else "This ran with other choices than those shown."


@dataclass(frozen=True, slots=True, eq=False)
class Dated(Generic[T]):
    result: T
    basis: Basis
