"""`deadpan score`."""

import gc
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from deadpan.cli.inputs import PostsFile, parse_file_with_progress, require_file
from deadpan.errors import DeadpanError
from deadpan.settings import ScoringSettings

if TYPE_CHECKING:
    from deadpan.schemas.record import Record
    from deadpan.schemas.verdict import Outcome
    from deadpan.scorer import Scorer

OutputFormat = Literal["jsonl", "csv", "table"]

_FORMAT_HELP = "csv keeps the input's columns. The default is table on a terminal, and otherwise jsonl."


def score(
    file: PostsFile,
    settings: ScoringSettings,
    output_format: Annotated[OutputFormat | None, typer.Option("--format", help=_FORMAT_HELP)] = None,
) -> None:
    """Score the posts in a file, with no servers. Exits 1 if any record was rejected, or none had anything to score."""
    from deadpan.cli.display import show_progress
    from deadpan.observability.console import console

    require_file(file)
    is_terminal = sys.stdout.isatty()
    counts = Counter[str]()
    with (
        _open_scorer(settings) as scorer,
        _open_writer(output_format or ("table" if is_terminal else "jsonl")) as write_outcome,
        show_progress("Scoring", visible=not is_terminal or output_format == "csv") as update_progress,
    ):
        results = parse_file_with_progress(file, scorer.mapping, update_progress)
        for batch in scorer.score_records(results, on_filtered=lambda: counts.update(["filtered"])):
            for record, outcome in batch:
                counts["rejected"] += "error" in outcome
                write_outcome(record, outcome)
            sys.stdout.flush()
    if counts["filtered"]:
        console.print(f"Events filtered by --mapping: {counts['filtered']}")
    if counts["rejected"]:
        raise DeadpanError(f"records rejected: {counts['rejected']}")


def _open_scorer(settings: ScoringSettings) -> Scorer:
    """Garbage collection is paused meanwhile: it would take 8% of the start, on objects that live until exit."""
    gc.disable()
    try:
        from deadpan.scorer import Scorer

        return Scorer.from_settings(settings)
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _open_writer(output_format: OutputFormat) -> Iterator[Callable[[Record, Outcome], object]]:
    """Yield a function that writes one outcome to standard output. CSV is written on exit, also after an error."""
    import tempfile

    from deadpan.cli.display import VerdictTable
    from deadpan.files.csv_writer import CsvWriter
    from deadpan.schemas.verdict import serialize_outcome

    if output_format == "jsonl":
        yield lambda _, outcome: sys.stdout.buffer.write(serialize_outcome(outcome) + b"\n")
    elif output_format == "table":
        table = VerdictTable()
        yield lambda record, outcome: table.print_outcome(getattr(record.content, "text", ""), outcome)
    else:
        with tempfile.TemporaryFile("w+") as spool:
            writer = CsvWriter(spool)
            try:
                yield writer.add_outcome
            finally:
                writer.write_table(sys.stdout.buffer)
