"""The input file argument of `score` and `evaluate`."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from deadpan.errors import DeadpanError

if TYPE_CHECKING:
    from deadpan.schemas.mapping import FieldMapping
    from deadpan.schemas.record import ParseResult

PostsFile = Annotated[
    Path, typer.Argument(metavar="FILE", help="JSON Lines, a JSON array, CSV, TSV or plain lines. - is standard input.")
]


def require_file(file: Path) -> None:
    """Raise DeadpanError if `file` is missing. Call it before loading the model, which is slow."""
    if str(file) != "-" and (not file.exists() or file.is_dir()):
        raise DeadpanError(f"{file}: there is no such file")


def parse_file_with_progress(
    file: Path, mapping: FieldMapping | None, update_progress: Callable[[int, int], None]
) -> Iterator[ParseResult]:
    """Parse `file`, calling `update_progress` with the bytes read and the file's size."""
    from deadpan.files.reader import parse_file

    size = file.stat().st_size if file.is_file() else 0
    return parse_file(file, mapping, lambda position: update_progress(position, size))
