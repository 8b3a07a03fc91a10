"""Writing outcomes as CSV: the input's columns, followed by flat `verdict_` columns."""

import codecs
import csv
import json
from collections.abc import Iterator, Mapping
from typing import IO, Any

from pydantic_core import to_json

from deadpan.files.spreadsheet import escape_cell
from deadpan.schemas.record import Record
from deadpan.schemas.verdict import Outcome

# The prefix keeps them apart from the input's labels, so that `evaluate` can read the output.
_PREFIX = "verdict_"
_VERDICT_COLUMNS = (
    *("post_id", "status", "sarcastic", "probability", "uncertain", "uncertain_reason", "emotion", "surface_emotion"),
    *("lang", "spans", "cues", "skipped", "error", "model"),
)


class CsvWriter:
    """Holds rows in `spool`, a temporary file, because any JSON record may add a column to the header."""

    def __init__(self, spool: IO[str]) -> None:
        self._spool = spool
        self._input_columns: dict[str, None] = {}

    def add_outcome(self, record: Record, outcome: Outcome) -> None:
        event = record.event if isinstance(record.event, dict) else {}
        cells = {name: _format_cell(value) for name, value in _flatten_event(event)}
        self._input_columns |= dict.fromkeys(cells)
        values = _flatten_outcome(outcome)
        cells |= {_PREFIX + name: _format_cell(values.get(name)) for name in _VERDICT_COLUMNS}
        self._spool.write(json.dumps(cells) + "\n")

    def write_table(self, output: IO[bytes]) -> None:
        verdict_columns = [_PREFIX + name for name in _VERDICT_COLUMNS]
        columns = [*(name for name in self._input_columns if name not in verdict_columns), *verdict_columns]
        # Every cell is quoted, so that a spreadsheet that splits at semicolons can't start a cell inside a text.
        writer = csv.writer(codecs.getwriter("utf-8")(output), quoting=csv.QUOTE_ALL)
        writer.writerow(map(escape_cell, columns))
        self._spool.seek(0)
        for cells in map(json.loads, self._spool):
            writer.writerow(cells.get(name, "") for name in columns)


def _flatten_event(event: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """The keys of `labels` and `meta` become columns such as `labels.sarcastic`."""
    for name, value in event.items():
        if name in ("labels", "meta") and isinstance(value, dict):
            yield from ((f"{name}.{key}", item) for key, item in value.items())
        else:
            yield name, value


def _flatten_outcome(outcome: Outcome) -> dict[str, Any]:
    if "error" in outcome:
        error = outcome["error"]
        return {"status": "rejected", "error": f"line {outcome['source']['line']}: {error['code']}: {error['message']}"}
    return {
        **outcome,
        **(outcome["sarcasm"] or {}),
        "emotion": outcome["emotion"] and outcome["emotion"]["label"],
        "surface_emotion": outcome["surface_emotion"] and outcome["surface_emotion"]["label"],
        "spans": " ".join(f"[{span['start']},{span['end']})" for span in outcome["evidence"].get("spans", [])),
        "cues": " ".join(outcome["evidence"]["cues"]),
        "skipped": " ".join(f"{part['part']}:{part['code']}" for part in outcome["skipped"]),
    }


def _format_cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return escape_cell(value)
    text = to_json(value).decode()
    # A spreadsheet would round a long integer, such as an id.
    return escape_cell(text) if text.isdecimal() else text
