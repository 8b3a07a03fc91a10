"""Parsing a request's body into records."""

from typing import Any, NamedTuple

from deadpan.api.errors import RequestError
from deadpan.errors import RejectedError
from deadpan.schemas.mapping import FieldMapping
from deadpan.schemas.post import decode_json
from deadpan.schemas.record import Record, parse_row, reject_filtered

MAX_POSTS = 1_000


class ParsedBody(NamedTuple):
    records: list[Record]
    is_list: bool


def parse_body(body: bytes, mapping: FieldMapping | None) -> ParsedBody:
    """Return one record per post. None of them may read a file. Raises RequestError."""
    try:
        value = decode_json(body)
    except RejectedError as error:
        raise RequestError(400, error.code, str(error)) from None
    events: list[Any] = value if isinstance(value, list) else [value]
    if len(events) > MAX_POSTS:
        raise RequestError(413, "too_large", f"the list has over {MAX_POSTS} posts")
    records = [
        reject_filtered(parse_row("<http>", number, event, None, mapping), {"file": "<http>", "line": number})
        for number, event in enumerate(events, 1)
    ]
    return ParsedBody(records, isinstance(value, list))
