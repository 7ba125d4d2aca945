"""Cases in rows: CSV as spreadsheets save it, a workbook's sheets, and dataframes."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice, zip_longest
from typing import TYPE_CHECKING, Any

from gateway.config.yamltext import plain_value
from gateway.model import jsontext
from gateway.model.errors import InvalidInput, Problem
from gateway.model.jsonvalue import as_value
from workbench.calls import WrongField
from workbench.cases.columns import LEFT_OUT, LIST_COLUMNS, read_columns, whole
from workbench.cases.fields import KEYS, key_name
from workbench.outputs import is_output

if TYPE_CHECKING:
    import pandas

_BOM = "\ufeff"
_DELIMITERS = ",;\t|"
_MOST_TITLE_ROWS = 30
_LARGEST_CELL = 64 * 1024 * 1024
_LOCAL_NUMBER = re.compile(r"-?\d[\d.\s]*,[\d,.]*\d")
_WORD_COLUMNS = ("tool", "method", "expect")
_NAMES_OR_TEXTS = ("marks", "adds_marks", "client_gets", "client_never_gets")
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_QUOTING = 'Put the whole cell in double quotes and double each one inside: "{""a"": 1, ""b"": 2}".'

NEEDED = frozenset(("tool", "method", "steps"))
"""A header names one of these."""
NO_HEADER = "no header was found. Start with: name,tool,arguments,expect"

Row = dict[str, Any]


class Unreadable(str):
    """Why a workbook's cell has no value, which matters only if its column is part of the case."""


class Header:
    """Tells which of the rows below it are cases, and reads those."""

    _stray_cell_advice = "Give its column one. A heading that starts with '_' is left out."

    def __init__(self, header: list[str], file: str, line: int) -> None:
        self._header = header
        self._columns, self.warnings = read_columns(header, file, line)

    def is_case(self, cells: list[str]) -> bool:
        filled = [cell for cell in cells if cell.strip()]
        is_remark = len(filled) == 1 and filled[0].startswith("#")
        return bool(filled) and not is_remark and not self._is_header(cells)

    def _is_header(self, cells: list[str]) -> bool:
        """Files that were joined repeat it."""
        return list(filter(None, map(str.strip, cells))) == list(filter(None, map(str.strip, self._header)))

    def data(self, cells: list[str]) -> dict[str, Any]:
        """Raises WrongField."""
        row = list(zip_longest(self._columns, cells, fillvalue=""))
        for column, cell in row:
            if not column and cell.strip():
                raise WrongField(None, f"this row has a cell under no heading. {self._stray_cell_advice}")
            if isinstance(cell, Unreadable) and column != LEFT_OUT:
                raise WrongField(column, cell)
        return row_data({column: _unguarded(column, cell) for column, cell in row}, typed=False)


class Table(Header):
    """A CSV text: title lines, a header, then rows among which some are cases."""

    _stray_cell_advice = f"If it holds JSON: {_QUOTING}"

    def __init__(self, text: str, file: str) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), _LARGEST_CELL))
        self._text = text if text.strip() else delimiter_for(file).join(("name", "tool", "expect"))
        self._file = file
        self._titles, self._delimiter = _find_header(self._text, file)
        self._lines = io.StringIO(self._text).readlines()
        mark = re.escape(self._delimiter)
        self._written_cell = re.compile(rf'{mark}( *"[^"]*(?:""[^"]*)*"|[^{mark}]*)')
        self._rows = self._read()
        line, header, self._written_header = next(self._rows)
        super().__init__(header, file, line)
        spaced = [cell.startswith(" ") for cell in self._split(self._written_header)[1:] if cell]
        self._is_spaced = bool(spaced) and all(spaced)

    def _read(self) -> Iterator[tuple[int, list[str], str]]:
        """Each row's first line, its cells without leading spaces, and its text."""
        reader = self._reader(islice(self._lines, self._titles, None))
        start = self._titles
        try:
            for cells in reader:
                stop = self._titles + reader.line_num
                yield start + 1, cells, "".join(self._lines[start:stop]).removesuffix("\n")
                start = stop
        except csv.Error as error:
            message = f"a quote is out of place ({error}). {_QUOTING}"
            raise InvalidInput([Problem(message, self._file, start + 1)]) from None

    def _reader(self, lines: Iterable[str]) -> Any:
        return csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=True)

    def _split(self, row: str) -> list[str]:
        """Its cells as they are written, with their quotes and spaces."""
        return self._written_cell.findall(self._delimiter + row)

    def _with_spaces(self, cells: list[str], row: str) -> list[str]:
        """A leading space is part of its cell, unless the row is typed with spaces between cells."""
        if self._is_spaced or not (row.startswith(" ") or f"{self._delimiter} " in row):
            return cells
        written = self._split(row)
        words = (
            cell for column, cell in zip(self._columns, written, strict=False) if column in _WORD_COLUMNS
        )
        if any(cell.startswith(" ") and cell.strip() for cell in words):
            return cells
        return [
            cell if raw.lstrip(" ").startswith('"') else raw for cell, raw in zip(cells, written, strict=True)
        ]

    def cases(self) -> Iterator[tuple[int, list[str]]]:
        """Each one's first line, and its cells."""
        return (
            (line, self._with_spaces(cells, row)) for line, cells, row in self._rows if self.is_case(cells)
        )

    def edited(self, edit: Callable[[list[Any]], object]) -> str:
        """The text after `edit` has altered its list of cases. Only the cells concerned change."""
        rows = [(self._with_spaces(cells, row), row) for _, cells, row in self._rows]
        edited = [self.data(cells) if self.is_case(cells) else None for cells, _ in rows]
        items = [data for data in edited if data is not None]
        edit(items)
        remaining, width = {id(data): data for data in items}, len(self._header)
        kept = [
            (cells, row if data is None else self._refilled(cells, row, data))
            for (cells, row), data in zip(rows, edited, strict=True)
            if data is None or remaining.pop(id(data), None) is data
        ]
        kept += [([], self._refilled([], "", data)) for data in remaining.values()]
        added = self._columns[width:]
        lines = [
            self._widened(row, width, added) if added and self._is_header(cells) else row
            for cells, row in [(self._header, self._written_header), *kept]
        ]
        return "".join([*self._lines[: self._titles], *(f"{line}\n" for line in lines)])

    def _widened(self, row: str, width: int, headings: list[str]) -> str:
        cells = (self._split(row) + [""] * width)[:width]
        return self._delimiter.join(cells + [f" {each}" if self._is_spaced else each for each in headings])

    @property
    def width(self) -> int:
        return len(self._header)

    def reads_rows_as(self, other: "Table") -> bool:
        """As far as both have columns."""
        width = min(self.width, other.width)
        ours, theirs = (
            (each._titles, each._delimiter, each._is_spaced, each.warnings, each._columns[:width])
            for each in (self, other)
        )
        return ours == theirs and all(self._columns[width:] + other._columns[width:])

    def has_heading_for_each_cell(self) -> bool:
        """For a text that is known to be well formed."""
        rows, width = self._reader(islice(self._lines, self._titles, None)), self.width
        return not any(len(cells) > width and "".join(cells[width:]).strip() for cells in rows)

    def may_have_header_twice(self, content: bytes) -> bool:
        """However a repeat is quoted or spaced."""
        words = re.findall(rb"\w+", self._written_header.encode())
        return len(re.findall(rb"\W+".join(words), content)) > 1

    def _refilled(self, cells: list[str], row: str, new: dict[str, Any]) -> str:
        old = self.data(cells)
        changed = [key for key in KEYS if jsontext.dumps(old.get(key)) != jsontext.dumps(new.get(key))]
        if not changed:
            return row
        self._columns += [key for key in changed if key in new and key not in self._columns]
        values = as_cells(new)
        cells, written = list(cells), self._split(row)
        for each in (cells, written):
            each += [""] * (len(self._columns) - len(each))
        for position, column in enumerate(self._columns):
            if whole(column) in changed:
                cells[position] = _cell(values.get(column))
                space = " " if self._is_spaced and position and cells[position] else ""
                written[position] = space + _quoted(cells[position], self._delimiter)
        row = self._delimiter.join(written)
        if self._with_spaces(next(self._reader([row]), []), row) == cells:
            return row
        # The cell that changed was the one which showed that this row has spaces between its cells.
        return self._delimiter.join(_quoted(cell, self._delimiter) for cell in cells)


def delimiter_for(file: str) -> str:
    return "\t" if file.lower().endswith(".tsv") else ","


def keys_among(cells: Iterable[str]) -> set[str]:
    return {key_name(cell.strip().strip('"')) for cell in cells}.intersection(KEYS)


def header_among(rows: Iterable[set[str]]) -> int | None:
    """Takes each row's keys. The first to name the tool's column, unless that is a title such as Tool."""
    first = None
    for number, keys in enumerate(rows):
        if keys & NEEDED and len(keys) > 1:
            return number
        if first is None:
            first = number if keys & NEEDED else None
        elif number > first + _MOST_TITLE_ROWS:
            break
    return first


def _find_header(text: str, file: str) -> tuple[int, str]:
    """Its line, and the delimiter that it shows."""
    lines, delimiters = list(islice(io.StringIO(text), _MOST_TITLE_ROWS)), delimiter_for(file) + _DELIMITERS

    def delimiter_of(line: str) -> str:
        return max(delimiters, key=lambda each: len(keys_among(line.split(each))))

    number = header_among(keys_among(line.split(delimiter_of(line))) for line in lines)
    if number is None:
        raise InvalidInput([Problem(NO_HEADER, file, 1)])
    return number, delimiter_of(lines[number])


def frame_warnings(frame: "pandas.DataFrame") -> tuple[str, ...]:
    return read_columns(list(frame.columns), "dataframe", None).warnings


def frame_rows(frame: "pandas.DataFrame") -> Iterator[Row]:
    import pandas

    if key_name(frame.index.name) == "name" and "name" not in frame:
        frame = frame.reset_index()
    columns = read_columns(list(frame.columns), "dataframe", None).names
    # A column of whole numbers becomes floats as soon as one of them is missing.
    gaps = [name for name in frame.select_dtypes("float") if frame[name].isna().any()]
    frame = frame.assign(**{str(name): frame[name].convert_dtypes() for name in gaps})
    for cells in frame.itertuples(index=False, name=None):
        row = {
            column: cell.tolist() if hasattr(cell, "tolist") else cell
            for column, cell in zip(columns, cells, strict=True)
            if pandas.isna(cell) is not True
        }
        if row:
            yield row


def row_data(row: Row, *, typed: bool) -> dict[str, Any]:
    """A row as the mapping that the other formats hold. Unless it is `typed`, every cell is text."""
    data: dict[str, Any] = {}
    parts: dict[str, dict[str, Any]] = {"arguments": {}, "expect": {}}
    for column, cell in row.items():
        if column in ("", LEFT_OUT) or (isinstance(cell, str) and not cell.strip()):
            continue
        if column.startswith("arguments."):
            parts["arguments"][column.removeprefix("arguments.")] = cell if typed else _argument(column, cell)
        elif column in LIST_COLUMNS:
            parts["expect"][column] = _value("tags", cell)
        else:
            data[column] = _value(column, cell)
    for key, members in parts.items():
        if members and key in data:
            raise WrongField(key, "this row fills both this column and one for a part of it. Keep one.")
        if members:
            data[key] = members
    return data


def _argument(column: str, cell: str) -> Any:
    if _LOCAL_NUMBER.fullmatch(cell.strip()):
        advice = "For a number, write it like 1234.5. For text, use a JSON cell under 'arguments'."
        raise WrongField(column, f"a number with a comma can be read in more than one way. {advice}")
    bare = cell.strip()
    value = as_value(bare) if bare.startswith(("{", "[")) or cell.startswith('"') else plain_value(bare)
    return cell if value == bare else value  # Text keeps the spaces around it.


def _value(column: str, cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    if column == "reply":
        return as_value(cell)
    if column == "result":
        return value if is_output(value := as_value(cell)) else cell
    if column == "history" and not re.match(r"\s*(?:\[\s*[{\]]|\{\s*[\"'“])", cell):
        return cell
    cell = cell.strip()
    if column == "tool" and cell[0] == '"' and isinstance(name := as_value(cell), str):
        return name
    if (
        column in ("history", "steps", "arguments", "replies", "secrets", "spent", "earlier_calls")
        or (column in ("expect", "tags") and cell[0] in "[{")
        or (column in _NAMES_OR_TEXTS and re.match(r'\[\s*["\]]', cell))
        or (column == "caller" and cell[0] == "{")
    ):
        try:
            return jsontext.loads(cell)
        except ValueError as error:
            advice = "Use straight double quotes." if re.search("[“”]|^[{[]+'", cell) else _QUOTING
            raise WrongField(column, f"this cell is not JSON ({error}). {advice}") from None
    return cell


def write_rows(columns: Sequence[str], rows: Iterable[Mapping[str, Any]], file: str) -> bytes:
    delimiter = delimiter_for(file)
    lines = (columns, *([_quoted(_cell(row.get(column)), delimiter) for column in columns] for row in rows))
    text = "".join(f"{delimiter.join(cells)}\r\n" for cells in lines)
    return (_BOM + text).encode(errors="backslashreplace")


def as_cells(data: dict[str, Any]) -> dict[str, Any]:
    """A reply goes as JSON even if it is text, or text that looks like JSON would change its type."""
    data = with_unmistakable_result(data)
    return data | {"reply": jsontext.dumps(data["reply"])} if "reply" in data else data


def with_unmistakable_result(data: dict[str, Any]) -> dict[str, Any]:
    """A result's text, and a tool's name, are spelt out where a cell would read as something else."""
    if isinstance(tool := data.get("tool"), str) and (tool != tool.strip() or tool.startswith('"')):
        data = data | {"tool": jsontext.dumps(tool)}
    text = data.get("result")
    if isinstance(text, str) and (not text[:1].strip() or "\r" in text or is_output(as_value(text))):
        return data | {"result": {"kind": "result", "value": text}}
    return data


def for_excel(text: str) -> str:
    """A new file has a byte-order mark, without which Excel misreads UTF-8."""
    return _BOM + text.replace("\n", "\r\n")


def _quoted(cell: str, delimiter: str) -> str:
    needs_quotes = cell.startswith(" ") or any(mark in cell for mark in (delimiter, '"', "\n", "\r"))
    return '"' + cell.replace('"', '""') + '"' if needs_quotes else cell


def _cell(value: Any) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula. Reading takes it off again."""
    if not isinstance(value, str):
        return "" if value is None else jsontext.dumps(value)
    return f"'{value}" if _FORMULA.match(value) else value


def _unguarded(column: str, cell: str) -> str:
    """We write no column of one argument, so an apostrophe there is the user's, as in SQL's `'--`."""
    is_guarded = cell.startswith("'") and _FORMULA.match(cell) and not column.startswith("arguments.")
    return cell[1:] if is_guarded else cell
