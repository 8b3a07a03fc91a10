"""Terminal output: the verdict table and progress bars."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich import box
from rich.cells import set_cell_size
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table
from rich.text import Text

from deadpan.observability.console import console
from deadpan.schemas.verdict import Outcome, Span, Verdict

stdout_console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 130)

# Control and bidirectional override characters, with which a post could move the cursor or reverse its row.
_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_COLUMN_WIDTHS = {"id": 8, "verdict": 12, "p": 4, "feels": 8, "says": 8}
_MAX_TEXT_LENGTH = 400


class VerdictTable:
    """A table with fixed column widths, so that each row can be printed as it arrives."""

    def __init__(self) -> None:
        self._has_header = False

    def print_outcome(self, text: str, outcome: Outcome) -> None:
        if not self._has_header:
            self._has_header = True
            _print_row(list(_COLUMN_WIDTHS), "post", "bold")
        if "error" in outcome:
            cells = [f"line {outcome['source'].get('line')}", "rejected", "", "", ""]
            _print_row(cells, outcome["error"]["message"], "red")
        else:
            _print_verdict(text, outcome)


def print_table(headings: list[str], rows: Iterable[Iterable[object]]) -> None:
    """Print a table whose cells are plain text, without markup or control characters."""
    table = Table(*(Column(Text(heading)) for heading in headings), box=box.SIMPLE)
    for row in rows:
        table.add_row(*(Text(_CONTROL_CHARACTERS.sub(" ", str(cell))) for cell in row))
    stdout_console.print(table)


@contextmanager
def show_progress(description: str, visible: bool = True) -> Iterator[Callable[[int, int], None]]:
    """Show a transient progress bar, and yield a function `update(completed, total)`."""
    disable = not (visible and console.is_terminal)
    with Progress(console=console, transient=True, disable=disable, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=None)
        yield lambda completed, total: bar.update(task, completed=completed, total=total or None)


def _print_verdict(text: str, verdict: Verdict) -> None:
    sarcasm = verdict["sarcasm"]
    label = verdict["status"].replace("_", " ")
    probability = ""
    if sarcasm:
        label = ("sarcastic" if sarcasm["sarcastic"] else "literal") + "?" * sarcasm["uncertain"]
        probability = f"{sarcasm['probability']:.2f}"
    emotions = [emotion["label"] if emotion else "" for emotion in (verdict["emotion"], verdict["surface_emotion"])]
    spans = verdict["evidence"].get("spans", [])
    style = "yellow" if sarcasm and sarcasm["sarcastic"] else ""
    _print_row([verdict["post_id"], label, probability, *emotions], text, style, spans)
    notes = [f"{part['part']} skipped: {part['reason']}" for part in verdict["skipped"]]
    # The row may be cut before the span, so the strongest one is repeated unless it starts the post.
    if spans and text[: spans[0]["start"]].strip():
        notes.insert(0, f"strongest ({spans[0]['probability']:.2f}): {text[spans[0]['start'] : spans[0]['end']]}")
    notes += [str(verdict["evidence"].get(key, "")) for key in ("transcript", "image_text", "description", "summary")]
    for note in filter(None, notes):
        _print_row([""] * len(_COLUMN_WIDTHS), note, "dim")


def _print_row(cells: list[str], text: str, style: str, spans: Iterable[Span] = ()) -> None:
    padded = [
        set_cell_size(_CONTROL_CHARACTERS.sub(" ", cell), width)
        for cell, width in zip(cells, _COLUMN_WIDTHS.values(), strict=True)
    ]
    post = Text(_CONTROL_CHARACTERS.sub(" ", text[:_MAX_TEXT_LENGTH]))
    for span in spans:
        post.stylize("bold underline", span["start"], span["end"])
    line = Text.assemble("  ".join([*padded, ""]), post, style=style)
    stdout_console.print(line, no_wrap=True, overflow="ellipsis")
