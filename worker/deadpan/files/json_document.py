"""Reading a JSON array, or a sequence of objects that each span several lines."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from deadpan.errors import DeadpanError, RejectedError
from deadpan.schemas.post import MAX_RECORD_BYTES, decode_json
from deadpan.schemas.record import Rejection

_SEPARATORS = re.compile(r"[\s,]*")


def parse_json_record(text: str) -> Any:
    """Return the decoded value, or a Rejection."""
    try:
        return decode_json(text.encode())
    except RejectedError as error:
        return Rejection.from_error(error)


def parse_json_document(lines: Iterator[str]) -> Iterator[tuple[int, Any]]:
    """Yield each item with its number. A string is a post's text."""
    parts = []
    for line_number, line in enumerate(lines, 1):
        if len(line) > MAX_RECORD_BYTES:
            raise DeadpanError(f"line {line_number}: over {MAX_RECORD_BYTES} bytes. Use JSON Lines, one post a line")
        parts.append(line)
    document = "".join(parts).rstrip()
    decoder = json.JSONDecoder(strict=False)
    position = len(document) - len(document.lstrip())
    end = len(document)
    if document[position] == "[":
        if not document.endswith("]"):
            raise DeadpanError(f"line {len(parts)}: the JSON array is never closed. End it with ], or export it again")
        position += 1
        end -= 1
    for number in itertools.count(1):
        if separators := _SEPARATORS.match(document, position):
            position = separators.end()
        if position >= end:
            return
        start = position
        try:
            _, position = decoder.raw_decode(document, start)
        except (ValueError, RecursionError) as error:
            line_number = getattr(error, "lineno", None) or document.count("\n", 0, start) + 1
            raise DeadpanError(
                f"line {line_number}: item {number} is not JSON ({getattr(error, 'msg', 'too large')}). "
                "Correct it, or use JSON Lines, where an invalid line does not stop the rest"
            ) from None
        # Decoded again, so that an item has the limits and repairs of any other record.
        item = parse_json_record(document[start:position])
        yield number, {"text": item} if isinstance(item, str) else item
