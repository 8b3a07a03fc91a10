"""Rows of CSV and TSV files as the fields of posts."""

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from deadpan.errors import DeadpanError
from deadpan.files import tsv
from deadpan.files.header import MAX_PREAMBLE_LINES, Header, create_missing_column_error, is_header, parse_header
from deadpan.files.spreadsheet import unescape_cell
from deadpan.schemas.columns import COLUMN_FIELDS, Columns, set_field
from deadpan.schemas.post import MAX_RECORD_BYTES
from deadpan.schemas.record import Rejection

DELIMITERS = {".csv": ",", ".tsv": "\t", ".tab": "\t"}

_FREE_TEXT_FIELDS = ("text", "context")
# pandas writes a column of integers this way if it has a missing value.
_INTEGER_AS_FLOAT = re.compile(r"^(\d{1,15})\.0$")
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)
_QUOTE_REMEDY = "Put the cell in quotes and double those inside it, or use JSON Lines"


class TableRow(NamedTuple):
    cells: dict[str, str]
    """By column name."""
    fields: dict[str, Any] | Rejection


def parse_table(
    lines: Iterator[str], suffix: str, columns: Columns, required_field: str
) -> Iterator[tuple[int, TableRow]]:
    """Yield each row with the number of its first line. Title lines above the header are skipped."""
    csv.field_size_limit(MAX_RECORD_BYTES)
    header, header_line_number = _read_header(lines, columns, required_field, DELIMITERS.get(suffix, ","))
    names = _deduplicate_names(header.cells)
    for line_number, cells in _RowSplitter(lines, header, header_line_number, suffix == ".csv"):
        stripped_cells = [cell.strip() for cell in cells]
        if any(stripped_cells) and stripped_cells != header.cells:
            cells = list(map(unescape_cell, cells))
            fields = _build_fields(header, names, cells, required_field)
            extra_count = len(cells) - len(names)
            all_names = _deduplicate_names([*names, *[""] * extra_count]) if extra_count > 0 else names
            yield line_number, TableRow(dict(itertools.zip_longest(all_names, cells, fillvalue="")), fields)


def _read_header(lines: Iterator[str], columns: Columns, required_field: str, delimiter: str) -> tuple[Header, int]:
    preamble: list[str] = []
    for line in itertools.islice(lines, MAX_PREAMBLE_LINES):
        header = parse_header(line, columns, delimiter)
        if is_header(header, preamble, required_field):
            break
        preamble.append(line)
    else:
        raise create_missing_column_error(preamble, columns, required_field, delimiter)
    line_number = len(preamble) + 1
    # A column's name may contain a line break.
    while line.count('"') % 2 and f'{header.delimiter}"' in line and line_number < MAX_PREAMBLE_LINES:
        line += next(lines, "")
        line_number += 1
        header = parse_header(line, columns, delimiter)
    if line_number == MAX_PREAMBLE_LINES > len(preamble) + 1:
        raise DeadpanError(f"line {len(preamble) + 1}: a quote is unbalanced. {_QUOTE_REMEDY}")
    for field in COLUMN_FIELDS:
        if field in columns and field not in header.fields:
            raise create_missing_column_error([*[""] * len(preamble), line], columns, field, delimiter)
        if header.fields.count(field) > 1:
            raise DeadpanError(
                f"line {len(preamble) + 1}: more than one column for `{field}`. "
                f"Rename one, or choose with `column=` {field}=NAME"
            )
    return header, line_number


class _RowSplitter:
    """Yields each row's first line number and cells. Raises DeadpanError if a stray quote may have merged rows."""

    def __init__(self, lines: Iterator[str], header: Header, line_number: int, is_csv: bool) -> None:
        self._lines = lines
        self._header = header
        self._row_line_number = line_number + 1
        self._next_line_number = line_number + 1
        self._has_tabs = header.delimiter == "\t"
        self._may_be_unquoted = self._has_tabs and not is_csv

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        delimiter = self._header.delimiter
        reader = csv.reader(self._read_lines(), delimiter=delimiter, strict=True, skipinitialspace=not self._has_tabs)
        try:
            for cells in reader:
                if self._next_line_number - self._row_line_number > 1 and self._contains_next_row(cells):
                    raise csv.Error(f"its cell runs on to line {self._next_line_number - 1}")
                yield self._row_line_number, cells
                self._row_line_number = self._next_line_number
        except csv.Error as error:
            message = f"line {self._row_line_number}: a quote is unbalanced ({error}). {_QUOTE_REMEDY}"
            raise DeadpanError(message) from None

    def _read_lines(self) -> Iterator[str]:
        lookahead: str | None = None
        while line := lookahead or next(self._lines, ""):
            lookahead = None
            # Only a line that begins a row: a later one lies within a quoted cell.
            if self._has_tabs and self._next_line_number == self._row_line_number:
                if self._may_be_unquoted and self._is_whole_row(line) and tsv.has_open_quote(line):
                    lookahead = next(self._lines, "")
                is_stray = lookahead is not None and (not lookahead or self._is_whole_row(lookahead))
                line = tsv.escape_all_quotes(line) if is_stray else tsv.escape_stray_quotes(line)
            self._next_line_number += 1
            yield line

    def _is_whole_row(self, line: str) -> bool:
        return 0 < line.count("\t") == len(self._header.cells) - 1

    def _contains_next_row(self, cells: Sequence[str]) -> bool:
        if self._may_be_unquoted:
            return len(self._header.cells) == 1 or any("\t" in cell and "\n" in cell for cell in cells)
        if not (cells[0].isdecimal() and len(cells[0]) < 20):
            return False
        next_row = re.compile(rf"\n{int(cells[0]) + 1}{re.escape(self._header.delimiter)}\S")
        return any(map(next_row.search, cells))


def _deduplicate_names(cells: Sequence[str]) -> list[str]:
    """An empty or repeated name is followed by its column's number."""
    names: dict[str, None] = {}
    for number, cell in enumerate(cells, 1):
        names[f"{cell or 'column'}_{number}" if not cell or cell in names else cell] = None
    return list(names)


def _build_fields(
    header: Header, names: Sequence[str], cells: Sequence[str], required_field: str
) -> dict[str, Any] | Rejection:
    if any(cell.strip() for cell in cells[len(names) :]):
        return Rejection("invalid_row", "the row has more cells than the header: quote text that holds the delimiter")
    if len(cells) <= header.fields.index(required_field):
        return Rejection("invalid_row", f"the row ends before `{required_field}`: quote text that holds a line break")
    fields: dict[str, Any] = {"text": "", "labels": {}, "meta": {}}
    for field, header_cell, name, cell in zip(header.fields, header.cells, names, cells, strict=False):
        if not (value := cell.strip()):
            continue
        if field:
            set_field(fields, field, cell if field in _FREE_TEXT_FIELDS else _INTEGER_AS_FLOAT.sub(r"\1", value))
        elif header_cell:
            fields["meta"][name] = cell
    if _ROUNDED_ID.fullmatch(fields.get("id", "")):
        return Rejection("invalid_row", "a spreadsheet has rounded the id: format that column as text")
    return fields
