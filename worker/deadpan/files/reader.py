"""Reading posts from JSON Lines, a JSON array, CSV, TSV or plain lines, gzipped or not."""

import gzip
import io
import itertools
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from deadpan.errors import DeadpanError, RejectedError
from deadpan.files import header
from deadpan.files.json_document import parse_json_document, parse_json_record
from deadpan.files.table import DELIMITERS, TableRow, parse_table
from deadpan.schemas.columns import Columns
from deadpan.schemas.content_check import ContentCheck
from deadpan.schemas.mapping import FieldMapping
from deadpan.schemas.post import MAX_RECORD_BYTES, Labels, Post
from deadpan.schemas.record import ParseResult, Record, Rejection, drop_filtered, parse_row

STANDARD_INPUT = Path("-")

Rows = Iterator[tuple[int, Any]]
"""Each row's line number, and its JSON value, TableRow or Rejection."""

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_UNSUPPORTED_SUFFIXES = (".xls", ".xlsx", ".ods", ".parquet", ".zip")
_JSON_START = re.compile(r'\s*(?:\{\s*(?:"|\}|$)|\[\s*(?:[{"\]]|$))')
_ARRAY_OF_POSTS = re.compile(r"\s*\[\s*(?:\{|$)")
_UNDECODABLE = re.compile("[\udc80-\udcff]")
_INVALID_ENCODING = Rejection("invalid_encoding", "the text is not UTF-8: save the file as UTF-8")
_AMBIGUOUS_HEADER = (
    "this may be a post or a table's header. For a table, pass `column=` text=NAME or name the file .csv. "
    "For posts, use JSON Lines"
)


def parse_file(
    path: Path,
    mapping: FieldMapping | None = None,
    on_progress: Callable[[int], None] | None = None,
    required_column: str = "text",
) -> Iterator[ParseResult]:
    """Yield the parsed rows. Every format but a JSON array is streamed. `on_progress` gets the position in bytes.

    A bad row is a rejected record. DeadpanError is raised for a file that can't be read as a whole, for a table
    without `required_column`, and, if that is `text`, after the last row of a file that has nothing to score.
    """
    is_stdin = path == STANDARD_INPUT
    name = str(path)
    base_directory = Path.cwd() if is_stdin else path.parent
    content_check = ContentCheck()
    try:
        with ExitStack() as stack:
            # Not sys.stdin itself: Python aborts at shutdown if a daemon thread is reading it.
            raw = stack.enter_context(open(sys.stdin.fileno() if is_stdin else path, "rb", closefd=not is_stdin))
            binary: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            text = io.TextIOWrapper(binary, "utf-8-sig", "surrogateescape")
            report_progress = on_progress if raw.seekable() else None
            suffix = Path(name.lower().removesuffix(".gz")).suffix
            for line, row in _parse_rows(
                _read_lines(text), suffix, mapping.columns if mapping else {}, required_column
            ):
                result = _parse_post(name, line, row, base_directory, mapping)
                content_check.observe(result)
                yield result
                if report_progress and line % 64 == 0:
                    report_progress(raw.tell())
    except (OSError, EOFError, zlib.error, DeadpanError) as error:
        raise DeadpanError(f"{name}: {getattr(error, 'strerror', None) or error}") from None
    if required_column == "text" and (message := content_check.get_error()):
        raise DeadpanError(f"{name}: {message}")


def read_records(path: Path, required_column: str = "text", mapping: FieldMapping | None = None) -> Iterator[Record]:
    """Like `parse_file`, without the filtered events."""
    return drop_filtered(parse_file(path, mapping, required_column=required_column))


def read_labelled_posts(
    path: Path, required_column: str = "text", mapping: FieldMapping | None = None
) -> Iterator[tuple[Post, Labels]]:
    """Yield each post with its labels. Any invalid row raises DeadpanError."""
    return map(get_labelled_post, read_records(path, required_column, mapping))


def get_labelled_post(record: Record) -> tuple[Post, Labels]:
    """Return the record's post and labels. Raises DeadpanError, naming the line, if either is invalid."""
    try:
        if isinstance(record.content, Rejection):
            raise RejectedError(record.content.code, record.content.message)
        return record.content, record.content.parse_labels()
    except RejectedError as error:
        raise DeadpanError(f"{record.source['file']}, line {record.source['line']}: {error}") from None


def _read_lines(text: IO[str]) -> Iterator[str]:
    """Truncate an oversized line just past the limit, so that it is rejected without being held in memory."""
    while line := text.readline(MAX_RECORD_BYTES + 1):
        yield line
        while len(line) > MAX_RECORD_BYTES and not line.endswith("\n"):
            line = text.readline(MAX_RECORD_BYTES + 1)


def _parse_post(file: str, line: int, row: Any, base_directory: Path, mapping: FieldMapping | None) -> ParseResult:
    if not isinstance(row, TableRow):
        return parse_row(file, line, row, base_directory, mapping)
    # The header has already applied the mapping's columns.
    return replace(
        parse_row(file, line, row.fields, base_directory, mapping and mapping.without_columns), event=row.cells
    )


def _parse_rows(lines: Iterator[str], suffix: str, columns: Columns, required_column: str) -> Rows:
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise DeadpanError(f"{suffix} files can't be read: save it as CSV or JSON Lines")
    leading_lines = _read_past_blank_lines(lines)
    first_line = leading_lines[-1]
    if not first_line:
        return
    if first_line.startswith(("\udcff\udcfe", "\udcfe\udcff")):
        raise DeadpanError("it is UTF-16: save it as UTF-8")
    if suffix in _JSON_SUFFIXES or (suffix not in DELIMITERS and _JSON_START.match(first_line)):
        lines = itertools.chain(leading_lines, lines)
        opens_array = first_line.lstrip().startswith("[") and (
            suffix not in (".jsonl", ".ndjson") or _ARRAY_OF_POSTS.match(first_line)
        )
        if opens_array or first_line.strip() == "{":
            yield from parse_json_document(_require_utf8(lines))
        else:
            yield from _parse_lines(lines, parse_json_record)
        return
    is_table: bool | None = (
        suffix in DELIMITERS or bool(columns) or header.is_certain_header(first_line, required_column)
    )
    if not is_table and header.may_be_header(first_line, required_column):
        line_number = len(leading_lines)
        leading_lines += _read_past_blank_lines(lines)
        is_table = header.is_table(first_line, leading_lines[-1], required_column)
        if is_table is None:
            raise DeadpanError(f"line {line_number}: {_AMBIGUOUS_HEADER}")
    lines = itertools.chain(filter(None, leading_lines), lines)
    if is_table:
        yield from parse_table(_require_utf8(lines), suffix, columns, required_column)
    else:
        yield from _parse_lines(_refuse_header(lines, required_column), lambda line: {"text": line.rstrip("\n")})


def _read_past_blank_lines(lines: Iterator[str]) -> list[str]:
    """Return the lines up to and including the next one that is not blank. At the end of the file, that is ""."""
    consumed_lines = [next(lines, "")]
    while consumed_lines[-1].isspace():
        consumed_lines.append(next(lines, ""))
    return consumed_lines


def _parse_lines(lines: Iterator[str], parse: Callable[[str], Any]) -> Rows:
    for number, line in enumerate(lines, 1):
        if line.strip():
            yield number, _INVALID_ENCODING if _UNDECODABLE.search(line) else parse(line)


def _refuse_header(lines: Iterator[str], required_column: str) -> Iterator[str]:
    """Raise DeadpanError if what seemed to be plain lines is a table with a title."""
    for number, line in enumerate(lines, 1):
        if number <= header.MAX_PREAMBLE_LINES and header.is_certain_header(line, required_column):
            raise DeadpanError(f"line {number}: {_AMBIGUOUS_HEADER}")
        yield line


def _require_utf8(lines: Iterator[str]) -> Iterator[str]:
    for number, line in enumerate(lines, 1):
        if _UNDECODABLE.search(line):
            raise DeadpanError(f"line {number}: {_INVALID_ENCODING.message}")
        yield line
