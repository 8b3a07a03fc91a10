"""Decoding Avro payloads."""

import io
import json
from collections.abc import Iterable
from typing import Any

import fastavro
from pydantic_core import to_jsonable_python


class AvroDecoder:
    """`references` are the definitions of the named types that `definition` uses, each after those that it uses."""

    def __init__(self, definition: str, references: Iterable[str]) -> None:
        named_schemas: dict[str, Any] = {}
        for reference in references:
            fastavro.parse_schema(json.loads(reference), named_schemas)
        # fastavro keeps named types only in a record. One with a single field has the encoding of that field.
        fields = [{"name": "value", "type": json.loads(definition)}]
        self._schema = fastavro.parse_schema({"type": "record", "name": "DeadpanRoot", "fields": fields}, named_schemas)

    def __call__(self, payload: bytes) -> Any:
        """Return JSON values: bytes become base64, and times ISO 8601."""
        root: Any = fastavro.schemaless_reader(io.BytesIO(payload), self._schema, None, handle_unicode_errors="replace")
        return to_jsonable_python(root["value"], bytes_mode="base64")
