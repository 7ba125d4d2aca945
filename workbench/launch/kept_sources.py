"""The source of each action that a notebook's gateway has run, by its component's hash.

A revision keeps only the component. These copies let a diff show what the author wrote.
"""

import json
import re
from contextlib import suppress
from pathlib import Path

from gateway.files import write_atomic
from gateway.model.errors import Error
from workbench import resources
from workbench.build import ActionSource
from workbench.build.hashing import file_hash
from workbench.project.actions import BUNDLED, Action, component_path
from workbench.versioned import read_versioned

KEPT = 200
MAX_FILE_BYTES = 256 * 1024
_FOLDER = Path(".workbench", "sources")
_VERSION = 1


def texts_of(source: ActionSource) -> dict[str, str]:
    """By name. A file that is large or is no text stands as its hash."""
    texts = {}
    for file in source.files():
        texts[name := source.name_of(file)] = f"(not shown; its SHA-256 is {file_hash(file)})"
        if file.stat().st_size <= MAX_FILE_BYTES:
            with suppress(UnicodeDecodeError):
                texts[name] = file.read_text("utf-8")
    return texts


def keep_source(action: Action) -> None:
    """A copy that cannot be made must not hold up a deploy."""
    with suppress(OSError, Error):
        if not (source := action.source):
            return
        folder, texts, sha256 = action.root / _FOLDER, texts_of(source), file_hash(action.component)
        if action.stale or texts_of(source) != texts:  # It is being edited.
            return
        write_atomic(folder / f"{sha256}.json", json.dumps({"version": _VERSION, "files": texts}))
        for old in sorted(folder.glob("*.json"), key=lambda file: file.stat().st_mtime)[:-KEPT]:
            old.unlink()


def kept_source(root: Path, sha256: str) -> dict[str, str] | None:
    """None for a component that was built elsewhere, or too long ago."""
    if re.fullmatch("[0-9a-f]{64}", sha256):
        with suppress(OSError, ValueError, KeyError, Error):
            return dict(read_versioned(root / _FOLDER / f"{sha256}.json", _VERSION)["files"])
    for name in BUNDLED:
        is_this = file_hash(resources.ACTIONS / "dist" / Path(component_path(name)).name) == sha256
        if is_this and (resources.ACTIONS / name).is_dir():
            return texts_of(ActionSource.find(resources.ACTIONS / name))
    return None
