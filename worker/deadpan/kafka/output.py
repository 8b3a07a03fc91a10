"""Encoding verdicts and dead letters as Kafka messages."""

import base64
import hashlib
from typing import Any, NamedTuple

from aiokafka import ConsumerRecord
from pydantic_core import to_json

from deadpan.errors import DeadpanError
from deadpan.kafka.messages import SCHEMA_ID_HEADER, SOURCE_HEADER
from deadpan.kafka.versions import RecordVersion
from deadpan.schemas.verdict import DeadLetter, Outcome, Verdict, create_dead_letter, serialize_outcome
from deadpan.settings import TopicSettings

Headers = list[tuple[str, bytes]]

_TRACE_HEADER_PREFIXES = ("traceparent", "tracestate", "b3", "x-b3-", "uber-trace-id")
_RECORD_OVERHEAD_BYTES = 200
_HEADER_OVERHEAD_BYTES = 10


class OutputMessage(NamedTuple):
    """The message to produce for one input message."""

    outcome: Outcome
    topic: str
    key: bytes | None
    value: bytes | None
    headers: Headers
    input_message: ConsumerRecord | None
    post_id: str = ""
    """Empty for a dead letter."""
    version: RecordVersion | None = None
    """The version of the input record. None for a dead letter."""

    def estimate_size(self) -> int:
        """Return an upper bound of the uncompressed size in bytes."""
        header_bytes = sum(len(name) + len(value or b"") + _HEADER_OVERHEAD_BYTES for name, value in self.headers)
        return len(self.key or b"") + len(self.value or b"") + header_bytes + _RECORD_OVERHEAD_BYTES


class OutputEncoder:
    """Builds output messages that fit --max-message-bytes."""

    def __init__(self, settings: TopicSettings) -> None:
        self._settings = settings

    def encode(self, outcome: Outcome, input_message: ConsumerRecord | None) -> OutputMessage:
        """Return the message for `outcome`, with the trace headers of `input_message`."""
        input_headers = input_message.headers if input_message else ()
        headers = [header for header in input_headers if header[0].lower().startswith(_TRACE_HEADER_PREFIXES)]
        if "error" in outcome:
            # A redrive can't decode `record` without this header.
            headers += [header for header in input_headers if header[0] == SCHEMA_ID_HEADER]
            message = self._encode_dead_letter(outcome, headers, input_message)
        else:
            message = self._encode_verdict(outcome, headers, input_message)
        while message.estimate_size() > self._settings.max_message_bytes:
            message = self.shrink(message)
        return message

    def shrink(self, message: OutputMessage) -> OutputMessage:
        """Return a smaller substitute for an oversized message.

        A verdict becomes a dead letter. A dead letter omits `record`, then its headers, then its key.
        """
        outcome = message.outcome
        if "error" not in outcome:
            reason = "the verdict, with its `meta`, is larger than the output topic or --max-message-bytes allows"
            return self.encode(
                create_dead_letter(outcome["source"], "verdict_too_large", reason), message.input_message
            )
        if "record" in outcome:
            dead_letter = create_dead_letter(outcome["source"], outcome["error"]["code"], outcome["error"]["message"])
            return message._replace(outcome=dead_letter, value=to_json(dead_letter))
        if message.headers:
            return message._replace(headers=[])
        if message.key:
            return message._replace(key=None)
        raise DeadpanError(f"--dead-letters: {message.topic} rejects even the smallest dead letter as too large")

    def _encode_verdict(
        self, verdict: Verdict, headers: Headers, input_message: ConsumerRecord | None
    ) -> OutputMessage:
        # Osprey cannot read a tombstone, so it gets a delete as a verdict with that status.
        if self._settings.output_format == "osprey":
            value = serialize_outcome(_wrap_as_osprey_action(verdict))
        elif verdict["status"] == "deleted":
            value = None
            headers.append((SOURCE_HEADER, to_json(verdict["source"])))
        else:
            value = serialize_outcome(verdict)
        post_id = verdict["post_id"]
        version = RecordVersion.from_message(input_message, verdict["status"] == "deleted") if input_message else None
        return OutputMessage(
            verdict, self._settings.output, post_id.encode(), value, headers, input_message, post_id, version
        )

    def _encode_dead_letter(
        self, dead_letter: DeadLetter, headers: Headers, input_message: ConsumerRecord | None
    ) -> OutputMessage:
        if input_message and input_message.value is not None and self._settings.dead_letter_content:
            dead_letter = {**dead_letter, "record": base64.b64encode(input_message.value).decode()}
        key = input_message.key if input_message else None
        return OutputMessage(
            dead_letter, self._settings.dead_letters, key, to_json(dead_letter), headers, input_message
        )


def _wrap_as_osprey_action(verdict: Verdict) -> dict[str, Any]:
    # 52 bits of a digest: the same for a duplicate, and exact as a JavaScript number.
    action_id = int(hashlib.sha256(verdict["id"].encode()).hexdigest()[:13], 16)
    return {
        "send_time": verdict["scored_at"],
        "data": {"action_id": action_id, "action_name": "deadpan_verdict", "data": verdict},
    }
