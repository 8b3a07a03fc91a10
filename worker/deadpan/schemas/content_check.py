"""Detecting input in which no record has anything to score, as when the text is under another name."""

from collections.abc import Iterator
from typing import Any

from deadpan.schemas.record import CONTENT_FIELDS, FilteredEvent, ParseResult, Rejection

_MAX_FIELD_COUNT = 30
_MAX_FIELD_DEPTH = 3
_MAX_NAME_LENGTH = 40


class ContentCheck:
    """Observes the parsed records of one run. Deletes and rejections alone are no error."""

    def __init__(self) -> None:
        self._has_content = False
        self._has_deletes = False
        self._empty_count = 0
        self._filtered_count = 0
        self._field_names: dict[str, None] = {}

    def observe(self, result: ParseResult) -> None:
        if self._has_content:
            return
        if isinstance(result, FilteredEvent):
            self._filtered_count += 1
        elif isinstance(result.content, Rejection):
            self._empty_count += isinstance(result.event, dict) and CONTENT_FIELDS.isdisjoint(result.event)
        elif result.content.deleted:
            self._has_deletes = True
        elif result.content.has_content:
            self._has_content = True
        else:
            self._empty_count += 1
        for name in _iterate_field_names(result.event, _MAX_FIELD_DEPTH):
            if len(self._field_names) == _MAX_FIELD_COUNT:
                break
            self._field_names[name] = None

    def get_error(self) -> str | None:
        """Return a message with the records' field names and the remedy, or None if there was something to score."""
        if self._has_content:
            return None
        fields = f"Their fields are: {', '.join(self._field_names) or 'none'}"
        if self._empty_count:
            return (
                f"no record has text or media to score ({self._empty_count} read). {fields}. "
                "Name the text with `column=` text=NAME, or with `text` in a `mapping=`"
            )
        if self._filtered_count and not self._has_deletes:
            return f"every record was filtered ({self._filtered_count} read). {fields}. Check `when` in the `mapping=`"
        return None


def format_field_name(name: object) -> str:
    """Return `name` shortened and without control characters, for a one-line message."""
    return "".join(filter(str.isprintable, str(name)[:_MAX_NAME_LENGTH]))


def _iterate_field_names(event: Any, depth: int) -> Iterator[str]:
    if not isinstance(event, dict):
        return
    for key, value in event.items():
        name = format_field_name(key)
        if isinstance(value, dict) and value and depth > 1:
            yield from (f"{name}.{child}" for child in _iterate_field_names(value, depth - 1))
        else:
            yield name
