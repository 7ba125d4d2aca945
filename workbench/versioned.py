"""Reading the JSON files of our own formats, each of which carries a `version`."""

from codecs import BOM_UTF8
from pathlib import Path
from typing import Any

from gateway.files import shown_path
from gateway.model import jsontext
from gateway.model.errors import InvalidInput, Problem


def read_versioned(path: str | Path, newest: int) -> dict[str, Any]:
    """Raises InvalidInput for a newer format, ValueError if it is damaged, and FileNotFoundError."""
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - making a Path costs more than the reading.
        data = jsontext.loads(file.read().removeprefix(BOM_UTF8))
    if not (isinstance(data, dict) and isinstance(version := data.get("version"), int)):
        raise ValueError("it has no version")
    if version > newest:
        message = f"a newer release wrote this (version {version}). Upgrade evaluator-workbench."
        raise InvalidInput([Problem(message, shown_path(Path(path)))])
    return data
