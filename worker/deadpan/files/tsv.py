"""Stray quotes in TSV files. Spreadsheets quote cells as in CSV, and most other programs quote nothing."""

import re

_QUOTED_CELL = re.compile(r'(?<![^\t])"(?:[^"]|"")*+(?P<closing_quote>"?)(?P<rest>[^\t\n]*)')


def has_open_quote(line: str) -> bool:
    """Return whether a cell of `line` starts with a quote that the line does not close."""
    return '"' in line and any(not cell["closing_quote"] for cell in _QUOTED_CELL.finditer(line))


def escape_stray_quotes(line: str) -> str:
    """Return `line` with each cell such as `"Great" service` quoted, so that it is read literally."""
    return _QUOTED_CELL.sub(lambda cell: _quote_cell(cell[0]) if cell["rest"] else cell[0], line)


def escape_all_quotes(line: str) -> str:
    """Return `line` with every cell quoted, so that all its quotes are read literally."""
    return "\t".join(map(_quote_cell, line.rstrip("\n").split("\t"))) + "\n"


def _quote_cell(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'
