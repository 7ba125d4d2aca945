"""The note beside a component that says what it was built from.

It holds only hashes and relative names, so it can be committed, and a fresh clone can tell that the
component is current without any toolchain.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from gateway.files import write_atomic
from gateway.model.errors import InvalidInput, Problem
from workbench.build.compiler import compiler_for
from workbench.build.hashing import file_hash
from workbench.build.source import ActionSource

VERSION = 1
# A clone may lack these, and a build would make them again from files that are recorded.
_REMADE = frozenset({"node_modules", "Cargo.lock", "bindings.rs"})


@dataclass(frozen=True, slots=True)
class Record:
    language: str
    engine: str | None
    source: str
    """ActionSource.digest()."""
    imports: dict[str, str | None]
    """The hash of each other file that the build read."""
    recipe: str
    component: str
    warnings: tuple[Problem, ...] = ()

    @classmethod
    def beside(cls, component: Path) -> "Record | None":
        """None if there is none, or it is damaged: building again mends both."""
        path = record_path(component)
        try:
            fields = json.loads(path.read_bytes())
            if (version := fields.pop("version")) > VERSION:
                message = (
                    f"It has version {version}, and we read {VERSION}. Upgrade the workbench, or delete it."
                )
                raise InvalidInput([Problem(message, str(path))])
            warnings = tuple(Problem(**warning) for warning in fields.pop("warnings"))
            return cls(imports=dict(fields.pop("imports")), warnings=warnings, **fields)
        except (FileNotFoundError, ValueError, TypeError, KeyError, AttributeError):
            return None

    def write_beside(self, component: Path) -> None:
        write_atomic(
            record_path(component), json.dumps({"version": VERSION, **asdict(self)}, indent=2) + "\n"
        )

    def describes(self, source: ActionSource, component: Path) -> bool:
        return (
            self.source == source.digest()
            and self.recipe == compiler_for(source).recipe()
            and self.component == file_hash(component)
            and unchanged(source, self.imports)
        )


def record_path(component: Path) -> Path:
    return component.with_name(f"{component.stem}.build.json")


def is_current(source: ActionSource, output: Path) -> bool:
    """Whether `output` is what building `source` gives. False after a failed build of a changed source."""
    record = Record.beside(output)
    return record is not None and record.describes(source, output)


def hash_imports(source: ActionSource, inputs: Iterable[Path]) -> dict[str, str | None]:
    return {source.name_of(file): file_hash(file) for file in sorted(set(inputs) - set(source.files()))}


def unchanged(source: ActionSource, imports: Mapping[str, str | None]) -> bool:
    return all(
        (now := file_hash(source.root / name)) == then
        or (now is None and bool(_REMADE & set(name.split("/"))))
        for name, then in imports.items()
    )
