"""Finding a table's header, and deciding whether a file without a table's suffix is a table."""

import csv
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

from deadpan.errors import DeadpanError
from deadpan.schemas.columns import COLUMN_FIELDS, Columns
from deadpan.schemas.content_check import format_field_name

MAX_PREAMBLE_LINES = 30

_DELIMITERS = ",;\t|"
_ALIASES = {"post_id": "id", "language": "lang", "sarcasm": "sarcastic", "is_sarcastic": "sarcastic"}
_IDENTIFIER = re.compile(r"[^\W\d][\w.-]*")
_MAX_HEADER_LENGTH = 65_536
_MAX_LISTED_COLUMNS = 30


class Header(NamedTuple):
    delimiter: str
    cells: Sequence[str]
    fields: Sequence[str | None]
    """The field of each column, or None for a column that goes into `meta`."""

    @property
    def field_count(self) -> int:
        return len(set(self.fields) - {None})


def parse_header(line: str, columns: Columns, default_delimiter: str = ",") -> Header:
    """Split `line` at the delimiter that gives the most known fields, and then the most cells."""
    named_fields = {_normalize_name(name): field for field, name in columns.items()}

    def get_field(cell: str) -> str | None:
        name = _normalize_name(cell)
        field = _ALIASES.get(name, name)
        return named_fields.get(name) or (field if field in COLUMN_FIELDS and field not in columns else None)

    headers = []
    for delimiter in default_delimiter + _DELIMITERS:
        cells = _split_cells(line, delimiter)
        headers.append(Header(delimiter, cells, [get_field(cell) for cell in cells]))
    return max(headers, key=lambda header: (header.field_count, len(header.cells)))


def is_header(header: Header, preamble: Sequence[str], required_field: str) -> bool:
    """Return whether a line that names `required_field` is the header, rather than a row with that word in a cell."""
    if required_field not in header.fields:
        return False
    rows = [_split_cells(line, header.delimiter) for line in preamble]
    max_cell_count = max((sum(map(bool, row)) for row in rows), default=0)
    if not max_cell_count:
        return True
    follows_empty_row = not any(rows[-1])
    if header.field_count > 1:
        return follows_empty_row or max_cell_count < sum(map(bool, header.cells))
    # A spreadsheet pads a title with delimiters.
    return max_cell_count == 1 < len(header.cells) and (follows_empty_row or len(rows[-1]) == len(header.cells))


def create_missing_column_error(lines: Sequence[str], columns: Columns, field: str, delimiter: str) -> DeadpanError:
    """Return the error for `lines` of which none is a header with `field`. It lists the probable header's columns."""
    headers = [parse_header(line, columns, delimiter) for line in lines]
    index = next((index for index, header in enumerate(headers) if sum(map(bool, header.cells)) > 1), 0)
    names = ", ".join(map(format_field_name, headers[index].cells[:_MAX_LISTED_COLUMNS]))
    return DeadpanError(
        f"line {index + 1}: no `{columns.get(field, field)}` column among: {names}. "
        f"Name it with `column=` {field}=NAME, or make the header the first line"
    )


def is_certain_header(line: str, required_field: str) -> bool:
    """Return whether `line` can't be a post: it names `required_field`, and has tabs or a second field."""
    header = parse_header(line, {})
    is_distinctive = header.field_count > 1 or header.delimiter == "\t"
    return required_field in header.fields and is_distinctive and not _is_spaced(line, header)


def is_table(first_line: str, second_line: str, required_field: str) -> bool | None:
    """Return whether lines whose first passes `may_be_header` are a table, or None if that is ambiguous."""
    header = parse_header(first_line, {})
    if not second_line:
        return False
    cell_count = len(_split_cells(second_line, header.delimiter))
    if _is_spaced(first_line, header):
        return cell_count == len(header.cells) and (header.field_count > 1 or None)
    if cell_count < len(header.cells):
        return None if required_field in header.fields else False
    return bool(header.field_count) or None


def may_be_header(line: str, required_field: str) -> bool:
    """Return whether `line` has several cells, and either names `required_field` or has only identifiers."""
    header = parse_header(line, {})
    names = [cell for cell in header.cells if cell]
    has_only_identifiers = all(map(_IDENTIFIER.fullmatch, names)) and not _is_spaced(line, header)
    return len(header.cells) > 1 and (required_field in header.fields or (len(names) > 1 and has_only_identifiers))


def _is_spaced(line: str, header: Header) -> bool:
    """A space after the delimiter suggests a sentence, such as "Call, text, or email me"."""
    return header.delimiter != "\t" and f"{header.delimiter} " in line


def _split_cells(line: str, delimiter: str) -> list[str]:
    rows = csv.reader(io.StringIO(line[:_MAX_HEADER_LENGTH]), delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(rows, [])]


def _normalize_name(cell: str) -> str:
    return "_".join(cell.lower().replace("-", " ").split()).removeprefix("labels.")
