"""Confluent's wire format: a version byte, a schema's id or GUID, and the payload."""

import functools
import time
import uuid
from collections.abc import Callable
from typing import Any

from deadpan.errors import RejectedError
from deadpan.registry.avro import AvroDecoder
from deadpan.registry.client import RegistryClient
from deadpan.registry.protobuf import ProtobufDecoder
from deadpan.schemas.post import check_record_size, decode_json

PayloadDecoder = Callable[[bytes], Any]

# By version byte: 0 precedes an id of 4 bytes, and 1 a GUID.
_PREFIX_LENGTHS = {b"\x00": 5, b"\x01": 17}
_MAX_CACHED_SCHEMAS = 1_000
# A registry's replica may lag, so an unknown schema is requested again after this time.
_REJECTION_TTL_SECONDS = 10


class RegistryDecoder:
    """Decodes JSON Schema, Avro and Protobuf records, and plain JSON. It is thread-safe, and caches the schemas."""

    def __init__(self, client: RegistryClient) -> None:
        self._client = client
        self._get_decoder = functools.lru_cache(_MAX_CACHED_SCHEMAS)(self._create_decoder)
        self._rejections: dict[bytes, RejectedError] = {}
        self._rejections_expiry = 0.0

    def __call__(self, value: bytes) -> Any:
        """Return JSON values. A new schema blocks. Raises RejectedError, or OutageError if the registry is down."""
        prefix_length = _PREFIX_LENGTHS.get(value[:1])
        if prefix_length is None or len(value) < prefix_length:
            return decode_json(value)
        check_record_size(value)
        prefix = value[:prefix_length]
        decode_payload = self._find_decoder(prefix)
        try:
            return decode_payload(value[prefix_length:])
        except RejectedError:
            raise
        # The libraries raise many types, and their messages may quote the payload.
        except Exception as error:
            message = f"the payload does not match schemas/{_format_schema_path(prefix)} ({type(error).__name__})"
            raise RejectedError("invalid_payload", message) from None

    def _find_decoder(self, prefix: bytes) -> PayloadDecoder:
        if self._rejections and time.monotonic() > self._rejections_expiry:
            self._rejections = {}
        if rejection := self._rejections.get(prefix):
            raise RejectedError(rejection.code, str(rejection))
        try:
            return self._get_decoder(prefix)
        except RejectedError as error:
            if not self._rejections:
                self._rejections_expiry = time.monotonic() + _REJECTION_TTL_SECONDS
            self._rejections[prefix] = RejectedError(error.code, str(error))
            raise

    def _create_decoder(self, prefix: bytes) -> PayloadDecoder:
        path = _format_schema_path(prefix)
        schema = self._client.fetch_schema(path)
        if schema.schema_type == "JSON":
            return decode_json
        references = {name: item.definition for name, item in self._client.fetch_references(schema).items()}
        try:
            if schema.schema_type == "PROTOBUF":
                return ProtobufDecoder(schema.definition, references)
            return AvroDecoder(schema.definition, references.values())
        except Exception as error:
            message = f"schemas/{path} is not valid Avro or serialized Protobuf ({type(error).__name__}: {error})"
            raise RejectedError("invalid_schema", message) from None


def _format_schema_path(prefix: bytes) -> str:
    return f"guids/{uuid.UUID(bytes=prefix[1:])}" if prefix[0] else f"ids/{int.from_bytes(prefix[1:])}"
