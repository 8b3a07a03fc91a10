"""Parsing the messages of the input and output topics."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, cast

from aiokafka import ConsumerRecord
from pydantic_core import from_json

from deadpan.kafka.versions import RecordVersion
from deadpan.schemas.mapping import FieldMapping
from deadpan.schemas.post import Post
from deadpan.schemas.record import ParseResult, Record, Rejection, parse_record
from deadpan.schemas.verdict import Source, Verdict

SOURCE_HEADER = "deadpan-source"
"""Holds the source of a tombstone, which has no value."""
SCHEMA_ID_HEADER = "__value_schema_id"
"""Confluent's serialisers can put the wire format's prefix in this header instead of the value."""

_MAX_REMEMBERED_KEYS = 100_000


def get_source(message: ConsumerRecord) -> Source:
    return {
        "topic": message.topic,
        "partition": message.partition,
        "offset": message.offset,
        "timestamp": message.timestamp,
    }


def parse_message(message: ConsumerRecord, mapping: FieldMapping | None) -> ParseResult:
    """Parse a message of the input topic. A tombstone deletes the post whose id is its key."""
    source = get_source(message)
    if message.value is not None:
        schema_prefix = dict(message.headers).get(SCHEMA_ID_HEADER) if mapping and mapping.reads_schemas else None
        return parse_record(source, (schema_prefix or b"") + message.value, mapping=mapping)
    if not message.key:
        return Record(source, Rejection("invalid_post", "a tombstone needs the post's id as its key"))
    return parse_record(source, {"id": message.key.decode(errors="replace"), "deleted": True})


class MessageParser:
    """Parses the input topic in order, and rejects a tombstone whose key is known to be no post id.

    `on_ambiguous_tombstone` is called for an unknown key, if recent posts were not keyed by their id.
    """

    def __init__(self, mapping: FieldMapping | None, on_ambiguous_tombstone: Callable[[], None] | None = None) -> None:
        self._mapping = mapping
        self._on_ambiguous_tombstone = on_ambiguous_tombstone
        # By the key's hash. A thread's root id is both a post id and the key of the replies.
        self._is_post_id: OrderedDict[int, bool] = OrderedDict()
        self._is_keyed_by_id = True

    def parse(self, message: ConsumerRecord) -> ParseResult:
        result = parse_message(message, self._mapping)
        post = get_post(result)
        if not post or not message.key:
            return result
        key_hash = hash(message.key)
        is_post_id = self._is_post_id.get(key_hash)
        if message.value is not None:
            self._is_keyed_by_id = message.key == post.id.encode()
            self._is_post_id[key_hash] = is_post_id or self._is_keyed_by_id
            if len(self._is_post_id) > _MAX_REMEMBERED_KEYS:
                self._is_post_id.popitem(last=False)
        elif is_post_id is False:
            reason = 'the tombstone\'s key is the key of posts with other ids. To delete a post, send "deleted": true'
            return Record(get_source(message), Rejection("invalid_post", reason))
        elif is_post_id is None and not self._is_keyed_by_id and self._on_ambiguous_tombstone:
            self._on_ambiguous_tombstone()
        return result


def get_post(result: ParseResult) -> Post | None:
    """Return the post, or None for a rejection or a filtered event."""
    return result.content if isinstance(result, Record) and isinstance(result.content, Post) else None


def create_tombstone(topic: str, post_id: str, version: RecordVersion) -> ConsumerRecord:
    """Return an input message that is equivalent to the delete at `version`."""
    key = post_id.encode()
    return ConsumerRecord(
        topic=topic,
        partition=version.partition,
        offset=version.offset,
        timestamp=version.timestamp,
        timestamp_type=0,
        key=key,
        value=None,
        checksum=None,
        serialized_key_size=len(key),
        serialized_value_size=-1,
        headers=(),
    )


def parse_json_object(value: bytes | None) -> dict[str, Any]:
    """Return the JSON object in `value`, or an empty dict if it holds anything else."""
    try:
        fields = from_json(value or b"")
    except ValueError:
        return {}
    return fields if isinstance(fields, dict) else {}


def parse_verdict(value: bytes | None) -> Verdict | None:
    """Return the verdict in a message of the output topic, in either output format."""
    fields: Any = parse_json_object(value)
    if isinstance(fields.get("data"), dict):
        fields = fields["data"].get("data")
    is_verdict = isinstance(fields, dict) and Verdict.__required_keys__ <= fields.keys()
    return cast(Verdict, fields) if is_verdict else None
