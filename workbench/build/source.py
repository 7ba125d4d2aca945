"""What an author wrote: one file, or a folder of them."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from gateway.model.errors import InvalidInput, Problem, suggest
from workbench.build.hashing import joint_hash, source_hash
from workbench.resources import ACTIONS

Language = Literal["js", "ts", "rust", "python"]
LANGUAGES: tuple[Language, ...] = get_args(Language)
ENGINES = ("quickjs", "starlingmonkey")
MAX_FILES = 5000

_SUFFIXES: dict[str, Language] = {
    ".js": "js",
    ".ts": "ts",
    ".rs": "rust",
    ".py": "python",
    ".mjs": "js",
    ".mts": "ts",
}
_NAMES: dict[str, Language] = {"javascript": "js", "typescript": "ts", "rs": "rust", "py": "python"}
_NAMES |= {language: language for language in LANGUAGES}
# Tools write these, so they say nothing of whether the author changed anything.
# A build still records those of them that it reads.
_DERIVED = frozenset({"node_modules", "target", "__pycache__", "Cargo.lock", "bindings.rs"})


@dataclass(frozen=True, slots=True)
class ActionSource:
    path: Path
    """The file or folder that holds the action."""
    entry: Path
    """The file that defines `evaluate`."""
    language: Language
    engine: str | None = None
    """One of ENGINES for JavaScript and TypeScript, otherwise None."""

    @classmethod
    def find(cls, path: str | os.PathLike[str], engine: str | None = None) -> "ActionSource":
        place = Path(path).resolve()
        if place.name == "Cargo.toml":
            place = place.parent
        if not place.exists():
            raise _invalid(path, "There is no such file or folder.")
        entry = _entry_of(place) if place.is_dir() else place
        if not (language := _SUFFIXES.get(entry.suffix.lower())):
            raise _invalid(path, "An action is a .js, .ts, .py or .rs file, or a folder that holds one.")
        if engine is not None and engine not in ENGINES:
            raise _invalid(path, f"'{engine}' is not a JavaScript engine.{suggest(engine, ENGINES)}")
        return cls(place, entry, language, (engine or ENGINES[0]) if language in ("js", "ts") else None)

    @property
    def root(self) -> Path:
        """The folder that file names in diagnostics and records are relative to."""
        return self.path.parent if self.path == self.entry else self.path

    def name_of(self, file: Path) -> str:
        return relative_name(file, self.root)

    def files(self) -> list[Path]:
        """The author's files. What they import from elsewhere, only a build can tell."""
        if self.path == self.entry:
            return [self.entry]
        files: list[Path] = []
        for folder, subfolders, names in os.walk(self.path):
            subfolders[:] = sorted(filter(_is_authored, subfolders))
            files += [Path(folder, name) for name in sorted(filter(_is_authored, names))]
            if len(files) > MAX_FILES:
                raise _invalid(self.path, f"It holds over {MAX_FILES} files. Give the action its own folder.")
        return files

    def digest(self, hash_of: Callable[[Path], str | None] = source_hash) -> str:
        """Changes with the author's files and the engine, and not with where they are."""
        start = len(str(self.root))
        files = (f"{str(file)[start:].replace(os.sep, '/')} {hash_of(file)}" for file in self.files())
        return joint_hash(self.language, self.engine, *files)


def relative_name(file: Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(file, folder)).as_posix()
    except ValueError:  # On Windows, it is on another drive.
        return file.as_posix()


def language_named(name: str) -> Language:
    """The language for a name as a person types it, such as `JavaScript` or `py`."""
    if (language := _NAMES.get(name.lower())) is None:
        raise InvalidInput([Problem(f"Actions cannot be written in '{name}'.{suggest(name, LANGUAGES)}")])
    return language


def entry_name(language: str) -> str:
    return "action" + next(suffix for suffix, its in _SUFFIXES.items() if its == language_named(language))


def template(language: str) -> str:
    """A working action to start from. All four decide alike."""
    return (ACTIONS / "templates" / entry_name(language)).read_text(encoding="utf-8")


def _entry_of(folder: Path) -> Path:
    if (folder / "Cargo.toml").is_file():
        return folder / "src" / "lib.rs"
    sources = [
        file
        for place in (folder, folder / "src")
        for file in sorted(place.glob("*"))
        if file.suffix in _SUFFIXES and _is_authored(file.name) and not _is_support(file)
    ]
    for stems in (("action",), ("index", "main", "lib"), None):
        candidates = [file for file in sources if stems is None or file.stem in stems]
        if len(candidates) == 1:
            return candidates[0]
        if candidates:
            names = " and ".join(file.name for file in candidates)
            advice = "Keep one of them" if stems == ("action",) else "Name the main one action.*"
            raise _invalid(folder, f"Any of {names} could be the action. {advice}.")
    raise _invalid(folder, "It holds no action.js, action.ts, action.py, action.rs or Cargo.toml.")


def _is_authored(name: str) -> bool:
    return (
        name not in _DERIVED and not name.startswith(".") and not name.endswith((".wasm", ".build.json", "~"))
    )


def _is_support(file: Path) -> bool:
    """Type definitions, tests and build scripts."""
    return file.stem.endswith((".d", ".test", ".spec", "_test")) or file.stem.startswith(("test_", "build"))


def _invalid(path: str | os.PathLike[str], message: str) -> InvalidInput:
    return InvalidInput([Problem(message, os.fspath(path))])
