"""The note beside a component that says what it was built from.

It holds only hashes and relative names, so it can be committed, and a fresh clone can tell that the
component is current without any toolchain.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from gateway.files import write_edited
from gateway.model.errors import Problem
from workbench.build.hashing import RECORDED_HASHES, file_hash, source_hash
from workbench.build.languages import compiler_for
from workbench.build.released import is_still_right
from workbench.build.source import ActionSource
from workbench.versioned import read_versioned

VERSION = 1
RECORD_SUFFIX = ".build.json"
# A clone may lack these, and a build would make them again from files that are recorded.
_REGENERATED = frozenset({"node_modules", "Cargo.lock", "bindings.rs"})


@dataclass(frozen=True, slots=True)
class BuildRecord:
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
    def beside(cls, component: Path) -> "BuildRecord | None":
        """None if there is none, or it is damaged: building again repairs both."""
        try:
            fields = read_versioned(component.with_suffix(RECORD_SUFFIX), VERSION)
            del fields["version"]
            warnings = tuple(Problem(**warning) for warning in fields.pop("warnings"))
            return cls(imports=dict(fields.pop("imports")), warnings=warnings, **fields)
        except (FileNotFoundError, ValueError, TypeError, KeyError, AttributeError):
            return None

    def write_beside(self, component: Path) -> None:
        write_edited(
            component.with_suffix(RECORD_SUFFIX),
            json.dumps({"version": VERSION, **asdict(self)}, indent=2) + "\n",
        )


def current_record(source: ActionSource, component: Path) -> BuildRecord | None:
    """The component's record, if the component is what building `source` gives."""
    record = BuildRecord.beside(component)
    if (
        record
        and record.source in map(source.digest, RECORDED_HASHES)
        and record.component == file_hash(component)
        and (
            record.recipe == compiler_for(source).recipe()
            or is_still_right(record.recipe, component, record.component)
        )
        and unchanged(source, record.imports)
    ):
        return record
    return None


def is_current(source: ActionSource, output: Path) -> bool:
    """Whether `output` is what building `source` gives. False after a failed build of a changed source."""
    return current_record(source, output) is not None


def hash_imports(source: ActionSource, inputs: Iterable[Path]) -> dict[str, str | None]:
    return {source.name_of(file): source_hash(file) for file in sorted(set(inputs) - set(source.files()))}


def unchanged(source: ActionSource, imports: Mapping[str, str | None]) -> bool:
    return all(
        any(hash_of(source.root / name) == then for hash_of in RECORDED_HASHES)
        or (bool(_REGENERATED & set(name.split("/"))) and not (source.root / name).is_file())
        for name, then in imports.items()
    )
