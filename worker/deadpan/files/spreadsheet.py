"""Cells that a spreadsheet keeps as text. It would otherwise run a formula, or round a long id."""

import re

_UNSAFE_CELL = re.compile(r"'*(?:\s*[=+\-@＝＋－＠]|[\t\r\n]|(?:\d{12,}|0\d+)\Z)")


def escape_cell(text: str) -> str:
    """Return `text` with a leading apostrophe if a spreadsheet would interpret it."""
    return f"'{text}" if _UNSAFE_CELL.match(text) else text


def unescape_cell(cell: str) -> str:
    """The inverse of `escape_cell`."""
    return cell[1:] if cell.startswith("'") and _UNSAFE_CELL.match(cell) else cell
