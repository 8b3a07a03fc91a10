"""Parsing one unit of input into a post, a rejection or a filtered event."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from deadpan.errors import RejectedError
from deadpan.schemas.mapping import FieldMapping
from deadpan.schemas.post import Post, decode_json, validate_post
from deadpan.schemas.verdict import FILTERED_OUTCOME, Source

CONTENT_FIELDS = frozenset({"text", "media"})
_DELETE_FIELDS = frozenset({"id", "deleted"})


@dataclass(frozen=True, slots=True)
class Rejection:
    """The reason that an input is not a valid post. It becomes a dead letter."""

    code: str
    message: str

    @classmethod
    def from_error(cls, error: RejectedError) -> Rejection:
        return cls(error.code, str(error))


@dataclass(frozen=True, slots=True)
class FilteredEvent:
    """An event for which the mapping's `when` is false. It is counted, and never enters the pipeline."""

    event: Any = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Record:
    """The pipeline's input: a post or a rejection, with its source."""

    source: Source
    content: Post | Rejection
    base_directory: Path | None = None
    """The directory that `media.path` is relative to. None forbids paths, as for every post from Kafka."""
    event: Any = field(default=None, compare=False, repr=False)
    """The decoded input, or a table's cells by column. From Kafka it is kept only if it has nothing to score."""


ParseResult = Record | FilteredEvent


def parse_record(
    source: Source, value: Any, base_directory: Path | None = None, mapping: FieldMapping | None = None
) -> ParseResult:
    """Parse `value`, which is a record's bytes or decoded JSON. Invalid input gives a Rejection.

    With Schema Registry, it blocks for a new schema, and raises OutageError if the registry is down.
    """
    try:
        event = (mapping.decode if mapping else decode_json)(value) if isinstance(value, bytes) else value
    except RejectedError as error:
        return Record(source, Rejection.from_error(error))
    content = _parse_event(event, mapping)
    if content is None:
        return FilteredEvent(event)
    return Record(source, content, base_directory, None if isinstance(content, Post) and content.has_content else event)


def parse_row(
    file: str, line_number: int, event: Any, base_directory: Path | None, mapping: FieldMapping | None = None
) -> ParseResult:
    """Parse a file's row, or pass on its Rejection. A row with content and no id gets its line number as its id."""
    source: Source = {"file": file, "line": line_number}
    if isinstance(event, Rejection):
        return Record(source, event)
    content = _parse_event(event, mapping, line_number)
    return FilteredEvent(event) if content is None else Record(source, content, base_directory, event)


def reject_filtered(result: ParseResult, source: Source) -> Record:
    """Return `result`, or a rejection for a filtered event, for a caller that needs an answer to each input."""
    if isinstance(result, FilteredEvent):
        return Record(source, Rejection(FILTERED_OUTCOME, "the mapping's `when` does not hold"))
    return result


def drop_filtered(results: Iterable[ParseResult], on_filtered: Callable[[], None] | None = None) -> Iterator[Record]:
    """Yield the records of `results`, and call `on_filtered` for each filtered event."""
    for result in results:
        if isinstance(result, Record):
            yield result
        elif on_filtered:
            on_filtered()


def _parse_event(event: Any, mapping: FieldMapping | None, default_id: int | None = None) -> Post | Rejection | None:
    """Return None for a filtered event."""
    try:
        if mapping:
            event = mapping.unwrap_event(event)
            if not mapping.matches(event):
                return None
        if default_id and _needs_default_id(event, mapping):
            event = {**event, "id": default_id}
        return _build_post(event, mapping)
    except RejectedError as error:
        return Rejection.from_error(error)


def _build_post(event: Any, mapping: FieldMapping | None) -> Post:
    """Raises RejectedError. A delete needs only its id, so its other fields are dropped if one is invalid."""
    try:
        return validate_post(mapping.extract_fields(event) if mapping else event)
    except RejectedError:
        with suppress(RejectedError):
            fields = mapping.extract_fields(event, _DELETE_FIELDS) if mapping else event
            if isinstance(fields, dict):
                post = validate_post({name: fields.get(name) for name in _DELETE_FIELDS})
                if post.deleted:
                    return post
        raise


def _needs_default_id(fields: Any, mapping: FieldMapping | None) -> bool:
    if not isinstance(fields, dict) or fields.get("id") not in (None, ""):
        return False
    if mapping:
        return "id" not in mapping.expressions and "id" not in mapping.columns
    return not CONTENT_FIELDS.isdisjoint(fields)
