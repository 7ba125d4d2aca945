"""The files of an action, and the action that an evaluator gets when it needs one of its own."""

import re
from collections.abc import Iterator
from itertools import chain, count
from pathlib import Path

from gateway.model.errors import Error
from workbench.api import Project
from workbench.build import LANGUAGES, ActionSource
from workbench.project.actions import component_path
from workbench.studio.files import Files

MOST_BYTES = 1_000_000

_EDITORS = {".js": "js", ".mjs": "js", ".ts": "ts", ".mts": "ts", ".rs": "rust", ".py": "python"}
_EDITORS |= {".json": "json", ".yaml": "yaml", ".yml": "yaml"}
_FILE_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)


def editor_language(name: str) -> str:
    return _EDITORS.get(Path(name).suffix.lower(), "text")


def names_for(stem: str, language: str) -> Iterator[str]:
    stem = re.sub(r"[^A-Za-z0-9]+", "-", stem).strip("-")[:48]
    stem = re.sub(rf"-({'|'.join(LANGUAGES)})(-\d+)?$", "", stem) or "action"
    return chain([stem, f"{stem}-{language}"], (f"{stem}-{language}-{number}" for number in count(2)))


def is_free(files: Files, name: str) -> bool:
    """No action has the name, or would be built into the same file."""
    taken = {component_path(each).lower() for each in files.actions}
    return name.lower() not in ("dist", "target") and component_path(name).lower() not in taken


def is_editable(path: Path) -> bool:
    """Whether it is text of a size that an editor can hold."""
    try:
        return path.stat().st_size <= MOST_BYTES and "\0" not in path.read_bytes().decode()
    except (OSError, UnicodeError):
        return False


def source_of(project: Project, action: str) -> ActionSource:
    if source := project.actions[action].source:
        return source
    raise Error(f"The action {action} has no source in this project.")


def add_file(project: Project, action: str, name: str) -> None:
    source = source_of(project, action)
    if not _FILE_NAME.fullmatch(name):
        raise Error("Name a file inside the action's folder, such as words.js or lib/words.js.")
    if (path := source.root / name).exists():
        raise Error(f"The action has {name} already.")
    with project.history.step(f"Add {name} to the action {action}"):  # An error takes the file back.
        project.history.write(path, "")
        if source_of(project, action) != source:
            raise Error(f"{name} would become the action's main file. Choose another name.")
        if path not in source.files():
            raise Error(f"{name} is a name for what tools write. Choose another.")


def remove_file(project: Project, action: str, name: str) -> None:
    source = source_of(project, action)
    if (path := source.root / name) not in source.files():
        raise Error(f"The action has no file {name}.")
    with project.history.step(f"Remove {name} from the action {action}"):
        if path != source.entry:
            project.history.delete(path)
        if path == source.entry or source_of(project, action) != source:
            raise Error(f"The action needs {name}, since that is or names its main file.")


def copy_action(project: Project, source: ActionSource, name: str) -> None:
    for path in source.files():
        project.history.write(project.root / "actions" / name / source.name_of(path), path.read_bytes())
