"""Case files: YAML, JSON, JSON Lines and CSV."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from gateway.config.yamltext import Document, read_text, read_yaml
from gateway.files import shown_path
from gateway.model import jsontext
from gateway.model.errors import Error, InvalidInput, Problem
from workbench import yamledit
from workbench.calls import WrongField
from workbench.cases import tables
from workbench.cases.case import Case
from workbench.cases.fields import KEYS

VERSION = 1
FORMATS = {
    ".yaml": "yaml",
    ".yml": "yaml",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
    ".tsv": "csv",
}
_SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers")
_ITEM = re.compile(r"( *)-(?: |$)")

Read = Iterator[Case | Problem]


def format_of(path: Path) -> str:
    if kind := FORMATS.get(path.suffix.lower()):
        return kind
    raise Error(f"{shown_path(path)} is not a case file. Save it as .yaml, .json, .jsonl or .csv.")


def case_files(folder: Path) -> list[Path]:
    """Hidden files, such as Jupyter's checkpoints and Excel's locks, are not cases."""
    visible = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
    ]
    found = [path for path in visible if path.suffix.lower() in FORMATS]
    stems = {path.with_suffix("") for path in found}
    # A spreadsheet that was never exported, and Notepad's `cases.yaml.txt`, are taken along,
    # so that reading them says so.
    unexported = [p for p in visible if p.suffix.lower() in _SPREADSHEETS and p.with_suffix("") not in stems]
    misnamed = [p for p in visible if p.suffix.lower() == ".txt" and Path(p.stem).suffix.lower() in FORMATS]
    return found + unexported + misnamed


def read_file(path: Path) -> Read:
    reader = {"yaml": _yaml, "json": _json, "jsonl": _lines, "csv": _csv}[format_of(path)]
    try:
        for item in reader(path, shown_path(path)):
            if isinstance(item, Case):
                item.file = path
            yield item
    except InvalidInput as error:
        yield from error.problems


def listed(data: Any, file: str) -> tuple[list[Any], tuple[str, ...] | None]:
    """A file's cases, and where their list is: at the top, under `cases`, or None for a lone case."""
    if isinstance(data, dict) and "cases" in data:
        if (version := data.get("version", VERSION)) != VERSION:
            message = f"version {version} is not one that this release reads. Upgrade evaluator-workbench."
            raise InvalidInput([Problem(message, file)])
        if extra := [key for key in data if key not in ("cases", "version") and not key.startswith("_")]:
            raise InvalidInput([Problem("only 'version' can stand beside 'cases'.", file, path=extra[0])])
        if isinstance(data["cases"], list | None):
            return data["cases"] or [], ("cases",)
    elif isinstance(data, dict):
        return [data], None
    elif isinstance(data, list | None):
        return data or [], ()
    raise InvalidInput([Problem("expected a list of cases. In YAML, start each with '- '.", file, 1)])


def _yaml(path: Path, file: str) -> Read:
    return _document(read_yaml(read_text(path), file))


def _json(path: Path, file: str) -> Read:
    text = read_text(path)
    try:
        data = jsontext.loads(text) if text.strip() else None
    except ValueError as error:
        advice = " If it holds one case a line, name it .jsonl." if "Extra data" in str(error) else ""
        raise InvalidInput([_not_json(error, file, getattr(error, "lineno", None), advice)]) from None
    return _document(Document(data, file))


def _document(document: Document) -> Read:
    items, at = listed(document.data, document.file or "")
    starts = [
        (len(m[1]), n) for n, line in enumerate(document.text.split("\n"), 1) if (m := _ITEM.match(line))
    ]
    lines = [number for indent, number in starts if indent == starts[0][0]]
    for position, data in enumerate(items):
        read = read_case(lambda: data, document.file, lines[position] if len(lines) == len(items) else None)  # noqa: B023
        if isinstance(read, Problem):
            line = document.line([read.path or ""] if at is None else [*at, position, read.path or ""])
            path = ": ".join(filter(None, (None if line else f"case {position + 1}", read.path)))
            read = replace(read, line=line, path=path or None)
        yield read


def _lines(path: Path, file: str) -> Read:
    """A line at a time, since the largest suites come this way."""
    try:
        with path.open(encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                if not (line := line.strip()):
                    continue
                if line.startswith("[") or line == "{":
                    yield Problem("JSON Lines has one whole case a line. Name this file .json.", file, number)
                    return
                try:
                    yield read_case(partial(jsontext.loads, line), file, number)
                except ValueError as error:
                    yield _not_json(error, file, number)
    except UnicodeDecodeError:
        read_text(path)  # Raises, with the line.
        raise


def _csv(path: Path, file: str) -> Read:
    table = tables.Table(read_text(path), file)
    return (read_case(partial(table.data, cells), file, line) for line, cells in table.cases())


def read_case(data: Callable[[], Any], file: str | None, line: int | None) -> Case | Problem:
    try:
        case = Case.read(data())
    except WrongField as error:
        return Problem(error.message, file, line, path=error.key)
    case.line = line
    return case


def _not_json(error: ValueError, file: str, line: int | None, advice: str = "") -> Problem:
    if str(error).startswith("Expecting value"):
        advice = " JSON has no comments, code fences, NaN or unquoted words."
    return Problem(
        f"not valid JSON: {getattr(error, 'msg', error)}.{advice}", file, line, getattr(error, "colno", None)
    )


def written(cases: Sequence[dict[str, Any]], kind: str) -> bytes:
    if kind == "csv":
        used = {"name", "tool", "expect"}.union(*cases)
        return tables.write_rows([key for key in KEYS if key in used], map(tables.as_cells, cases))
    if kind == "jsonl":
        return b"".join(jsontext.encode(case) + b"\n" for case in cases)
    if kind == "json":
        return pretty_json(list(cases))
    return "\n".join(yamledit.dump([data]) for data in cases).encode()


def pretty_json(value: Any) -> bytes:
    return f"{jsontext.indented(value)}\n".encode(errors="backslashreplace")
