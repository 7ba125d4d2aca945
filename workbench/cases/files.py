"""Case files: YAML, JSON, JSON Lines, CSV and Excel workbooks."""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from gateway.config.yamltext import Document, read_text, read_yaml
from gateway.files import shown_path
from gateway.model import jsontext
from gateway.model.errors import Error, InvalidInput, Problem
from gateway.model.jsonvalue import as_value
from gateway.model.versions import WrongVersion, read_version
from workbench import yamledit
from workbench.calls import WrongField
from workbench.cases import tables, workbooks
from workbench.cases.case import Case
from workbench.cases.chat_logs import Importing, is_log
from workbench.cases.fields import EXPECTATIONS, KEYS

VERSION = 1
MOST_LOG_BYTES = 256 * 1024 * 1024
"""All of it is held in memory, since any line may continue any other."""
FORMATS = {
    ".yaml": "yaml",
    ".yml": "yaml",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
    ".tsv": "csv",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
}
_ITEM = re.compile(r"( *)-(?: |$)")

Read = Iterator[Case | Problem]


class _Source(NamedTuple):
    path: Path
    content: bytes | None
    """Read in place of the file, if it is given."""

    def open(self, errors: str = "strict") -> TextIO:
        raw = self.path.open("rb") if self.content is None else io.BytesIO(self.content)
        return io.TextIOWrapper(raw, "utf-8-sig", errors)

    def text(self) -> str:
        try:
            with self.open() as file:
                return file.read()
        except UnicodeDecodeError:
            return read_text(self.path)  # Raises, with the line.


def format_of(path: Path) -> str:
    if kind := FORMATS.get(path.suffix.lower()):
        return kind
    raise Error(
        f"{shown_path(path)} is not a case file. Save it as .yaml, .json, .jsonl, .csv or .xlsx, "
        "or move it out of the folder of cases."
    )


def is_workbook(path: Path | None) -> bool:
    return path is not None and FORMATS.get(path.suffix.lower()) == "xlsx"


def is_table(path: Path | None) -> bool:
    return path is not None and FORMATS.get(path.suffix.lower()) in ("csv", "xlsx")


def writable_format(path: Path) -> str:
    if is_workbook(path):
        # The libraries that write one drop its charts and the values of its formulas.
        raise Error(
            f"{shown_path(path)} is a workbook, which is read and never rewritten. "
            "Make the change in your spreadsheet program, or keep the cases in a .csv or .yaml file."
        )
    return format_of(path)


def check_exists(path: Path) -> None:
    if not path.exists():
        raise Error(f"{shown_path(path)} is a link to nothing. Mend it, or delete it.")


def text_of(path: Path, content: bytes) -> str:
    """Without a byte-order mark, and with LF for each line ending."""
    return _Source(path, content).text()


def read_file(path: Path, importing: Importing | None = None, content: bytes | None = None) -> Read:
    """Without `importing`, a chat log is refused. `content` is read as if a text file held it."""
    if content is None:
        check_exists(path)
    source = _Source(path, content)
    # A log has whatever name its program gave it.
    kind = (
        "jsonl"
        if importing and path.suffix.lower() not in FORMATS and _starts_as_log(source)
        else format_of(path)
    )
    readers: dict[str, Callable[[_Source, str], Read]] = {
        "yaml": _yaml,
        "json": partial(_json, importing=importing),
        "jsonl": partial(_lines, importing=importing),
        "csv": _csv,
        "xlsx": _workbook,
    }
    try:
        for item in readers[kind](source, shown_path(path)):
            if isinstance(item, Case):
                item.file = path
            yield item
    except InvalidInput as error:
        yield from error.problems


def imported(
    records: Iterable[tuple[int | None, Any] | Problem], file: str, importing: Importing | None
) -> Read:
    from workbench.cases.chat_logs.reading import read_log  # Most runs read no log.

    if importing:
        return read_log(records, file, importing)
    advice = "Move it out of the folder of cases, and run `workbench import` on it."
    raise InvalidInput([Problem(f"this is a chat log, which may hold secrets. {advice}", file)])


def as_json(log: Any) -> Any:
    """A list of messages often holds the SDK's own objects, as its replies."""

    def plain(value: Any) -> Any:
        if hasattr(value, "model_dump"):
            return value.model_dump(mode="json", exclude_none=True)
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        return list(map(plain, value)) if isinstance(value, list | tuple) else value

    try:
        return jsontext.loads(jsontext.dumps(plain(log)))
    except (TypeError, ValueError, RecursionError) as error:
        raise Error(f"A chat log can hold only JSON values: {error}") from None


def listed(data: Any, file: str) -> tuple[list[Any], tuple[str, ...] | None]:
    """A file's cases, and where their list is: at the top, under `cases`, or None for a lone case."""
    if isinstance(data, dict) and "cases" in data:
        try:
            read_version(data.get("version", VERSION), VERSION)
        except WrongVersion as error:
            raise InvalidInput([Problem(str(error), file, path="version")]) from None
        if extra := [key for key in data if key not in ("cases", "version") and not key.startswith("_")]:
            raise InvalidInput([Problem("only 'version' can stand beside 'cases'.", file, path=extra[0])])
        if isinstance(data["cases"], list | None):
            return data["cases"] or [], ("cases",)
    elif isinstance(data, dict):
        return [data], None
    elif isinstance(data, list | None):
        return data or [], ()
    raise InvalidInput([Problem("expected a list of cases. In YAML, start each with '- '.", file, 1)])


def _yaml(source: _Source, file: str) -> Read:
    return _document(read_yaml(source.text(), file))


def _json(source: _Source, file: str, importing: Importing | None) -> Read:
    text = source.text()
    try:
        data = jsontext.loads(text) if text.strip() else None
    except ValueError as error:
        if _starts_as_log(
            source
        ):  # OpenTelemetry's collector writes lines, and its examples name them .json.
            return _lines(source, file, importing)
        advice = " If it holds one case a line, name it .jsonl." if "Extra data" in str(error) else ""
        raise InvalidInput([_not_json(error, file, getattr(error, "lineno", None), advice)]) from None
    return imported([(None, data)], file, importing) if is_log(data) else _document(Document(data, file))


def _document(document: Document) -> Read:
    items, at = listed(document.data, document.file or "")
    starts = [
        (len(m[1]), n) for n, line in enumerate(document.text.split("\n"), 1) if (m := _ITEM.match(line))
    ]
    lines = [number for indent, number in starts if indent == starts[0][0]]
    for position, data in enumerate(items):
        try:
            case = Case.read(data)
        except WrongField as error:
            place: list[str | int] = [] if at is None else [*at, position]
            line = document.line([*place, error.key or "", *error.within])
            path = ": ".join(filter(None, (None if line else f"case {position + 1}", error.key)))
            yield Problem(error.message, document.file, line, path=path or None)
        else:
            case.line = lines[position] if len(lines) == len(items) else None
            yield case


def _lines(source: _Source, file: str, importing: Importing | None) -> Read:
    if _starts_as_log(source):
        if source.path.stat().st_size > MOST_LOG_BYTES:
            advice = "Split it by its lines, and import each part."
            raise InvalidInput([Problem(f"a chat log may have {MOST_LOG_BYTES >> 20} MiB. {advice}", file)])
        yield from imported(_log_records(source, file), file, importing)
        return
    for number, line in _filled_lines(source):
        if line.startswith("[") or line == "{":
            yield Problem("JSON Lines has one whole case a line. Name this file .json.", file, number)
            return
        try:
            yield read_case(partial(jsontext.loads, line), file, number)
        except ValueError as error:
            yield _not_json(error, file, number)


def _filled_lines(source: _Source) -> Iterator[tuple[int, str]]:
    """One at a time, since the largest suites come this way."""
    try:
        with source.open() as lines:
            yield from ((number, text) for number, line in enumerate(lines, 1) if (text := line.strip()))
    except UnicodeDecodeError:
        source.text()  # Raises, with the line.
        raise


def _starts_as_log(source: _Source) -> bool:
    """A log may open with notes of its program's, or with a line that was cut when the file was rotated."""
    with source.open(errors="replace") as file:
        lines = list(islice(filter(str.strip, file), 20))
    if not lines or lines[0].strip() in ("[", "{"):
        return False
    values = [as_value(line) for line in lines]
    return is_log(values) and not any(isinstance(each, dict) and "tool" in each for each in values)


def _log_records(source: _Source, file: str) -> Iterator[tuple[int, Any] | Problem]:
    for number, line in _filled_lines(source):
        try:
            yield number, jsontext.loads(line)
        except ValueError as error:
            advice = "If the log was cut short here, delete the line."
            yield Problem(f"not valid JSON: {getattr(error, 'msg', error)}. {advice}", file, number)


def _csv(source: _Source, file: str) -> Read:
    table = tables.Table(source.text(), file)
    return (
        read_case(partial(table.data, cells), file, line, table.warnings) for line, cells in table.cases()
    )


def _workbook(source: _Source, file: str) -> Read:
    (sheets, unread), has_header = workbooks.read_sheets(source.path, file), False
    titles_of = {name: tables.header_among(map(tables.keys_among, rows)) for name, rows in sheets.items()}
    unread += [name for name, rows in sheets.items() if titles_of[name] is None and any(map(any, rows))]
    passed_over = tuple(f"{file}: no cases are read from the sheet '{name}'." for name in unread)
    for name, rows in sheets.items():
        place = f"{file}[{name}]"
        advice = " To leave this sheet out, start its name with '_'." if len(sheets) > 1 else ""
        if (titles := titles_of[name]) is None:
            if any(map(_is_like_a_case, rows)):
                yield Problem(f"{tables.NO_HEADER}.{advice}", place, 1)
            continue
        has_header, start = True, titles + 1
        try:
            header = tables.Header(rows[start - 1], place, start)
        except InvalidInput as error:
            yield from (replace(problem, message=problem.message + advice) for problem in error.problems)
            continue
        for line, cells in enumerate(rows[start:], start + 1):
            if header.is_case(cells):
                yield read_case(partial(header.data, cells), place, line, header.warnings + passed_over)
    filled = [cells for rows in sheets.values() for cells in rows if any(cells)]
    if filled and not has_header and not any(map(_is_like_a_case, filled)):
        yield Problem(tables.NO_HEADER, file)


def _is_like_a_case(cells: list[str]) -> bool:
    """Or like a misspelt header. A sheet of notes, or of a drop-down list's choices, has no such row."""
    filled = [cell.strip().lower() for cell in cells if cell.strip()]
    has_label = len(filled) > 2 and any(cell in EXPECTATIONS for cell in filled)
    return has_label or any(cell.startswith('{"') for cell in filled) or "expect" in filled


def read_case(
    data: Callable[[], Any], file: str | None, line: int | None, warnings: tuple[str, ...] = ()
) -> Case | Problem:
    try:
        case = Case.read(data())
    except WrongField as error:
        return Problem(error.message, file, line, path=error.key)
    case.line, case.warnings = line, warnings
    return case


def _not_json(error: ValueError, file: str, line: int | None, advice: str = "") -> Problem:
    if str(error).startswith("Expecting value"):
        advice = " JSON has no comments, code fences, NaN or unquoted words."
    return Problem(
        f"not valid JSON: {getattr(error, 'msg', error)}.{advice}", file, line, getattr(error, "colno", None)
    )


def written(cases: Sequence[dict[str, Any]], path: Path) -> bytes:
    if (kind := writable_format(path)) == "csv":
        used = {"name", "tool", "expect"}.union(*cases)
        return tables.write_rows([key for key in KEYS if key in used], map(tables.as_cells, cases), path.name)
    if kind == "jsonl":
        return b"".join(jsontext.encode(case) + b"\n" for case in cases)
    if kind == "json":
        return pretty_json(list(cases))
    return "\n".join(yamledit.dump([data]) for data in cases).encode()


def pretty_json(value: Any) -> bytes:
    return f"{jsontext.indented(value)}\n".encode(errors="backslashreplace")
