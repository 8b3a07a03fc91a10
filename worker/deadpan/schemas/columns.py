"""The fields that a table's columns, or a flat record's keys, can hold."""

import itertools
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from deadpan.errors import DeadpanError, RejectedError
from deadpan.schemas.post import Labels, decode_json

COLUMN_FIELDS = ("text", "id", "lang", "parent_id", "context", "media", "deleted", *Labels.model_fields)
# A column's name may also contain a comma.
_PAIR_SEPARATOR = re.compile(r", ?(?=\w+=)")

Columns = Mapping[str, str]
"""The name of the column that holds each field."""


def parse_column_options(options: Iterable[str]) -> dict[str, str]:
    """Return the columns that FIELD=NAME `options` name. Raises DeadpanError."""
    columns: dict[str, str] = {}
    for option in itertools.chain.from_iterable(map(_PAIR_SEPARATOR.split, options)):
        field, _, name = (part.strip() for part in option.partition("="))
        if field not in COLUMN_FIELDS or not name:
            raise DeadpanError(f"`column=`: {option} is not FIELD=NAME with a FIELD of {', '.join(COLUMN_FIELDS)}")
        if columns.setdefault(field, name) != name:
            raise DeadpanError(f"`column=`: {field} is given twice")
    return columns


def set_field(fields: dict[str, Any], field: str, value: Any) -> None:
    """Store a column's `value` in a post's `fields`. A string may stand for a list of `context` or `media`."""
    if field in Labels.model_fields:
        labels = fields.get("labels")
        fields["labels"] = (labels if isinstance(labels, dict) else {}) | {field: value}
    elif field == "context" and isinstance(value, str):
        fields[field] = _parse_json_list(value) or [value]
    elif field == "media" and isinstance(value, str | list):
        items = (_parse_json_list(value) or [value]) if isinstance(value, str) else value
        fields[field] = [_create_media(item) if isinstance(item, str) else item for item in items if item]
    else:
        fields[field] = value


def _create_media(location: str) -> dict[str, str]:
    return {"url" if "://" in location or location.startswith("data:") else "path": location.strip()}


def _parse_json_list(value: str) -> list[Any] | None:
    if value.lstrip().startswith("["):
        with suppress(RejectedError):
            return decode_json(value.encode(errors="ignore")) or [None]
    return None
