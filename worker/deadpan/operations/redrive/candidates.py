"""Finding what to redrive in the dead-letter and output topics."""

import base64
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

from aiokafka import AIOKafkaConsumer, ConsumerRecord

from deadpan.kafka.connection import Cluster
from deadpan.kafka.messages import SOURCE_HEADER, MessageParser, get_post, parse_json_object, parse_verdict
from deadpan.kafka.reader import read_messages_at, read_range
from deadpan.kafka.versions import RecordVersion, Versions
from deadpan.schemas.verdict import Verdict
from deadpan.settings import TopicSettings


class RedriveCandidate(NamedTuple):
    version: RecordVersion
    verdict_id: str | None = None
    """The id of the verdict to replace. None for a dead letter."""
    revision: int = 0
    message: ConsumerRecord | None = None
    """The input message, if it was read or rebuilt from a dead letter."""


class CandidateFinder:
    """Keeps the newest failure of each post that has no later output. `counts` gets those that are excluded."""

    def __init__(
        self,
        cluster: Cluster,
        topics: TopicSettings,
        reader: AIOKafkaConsumer,
        parser: MessageParser,
        counts: Counter[str],
    ) -> None:
        self._cluster = cluster
        self._topics = topics
        self._reader = reader
        self._parser = parser
        self._counts = counts
        self.candidates: dict[str, RedriveCandidate] = {}
        self.redriven: Versions = {}
        """The posts whose last output came from an earlier redrive, which may have been interrupted."""
        self.worker_verdict: Verdict | None = None
        """The workers' most recent verdict that has a threshold."""
        self.worker_text_verdict: Verdict | None = None
        """The same, among verdicts that depend only on the post's own text."""

    async def read_topics(self, since: str) -> None:
        async for messages in read_range(self._cluster, self._topics.dead_letters, "--dead-letters", since):
            await self._add_dead_letters(messages)
        async for messages in read_range(self._cluster, self._topics.output, "--output", since):
            for message in messages:
                self._add_output(message)

    async def _add_dead_letters(self, messages: list[ConsumerRecord]) -> None:
        originals: list[ConsumerRecord | None] = []
        locations = []
        for message in messages:
            dead_letter = parse_json_object(message.value)
            source = dead_letter.get("source")
            if "error" not in dead_letter or not self._is_from_input(source):
                continue
            version = _parse_version(source, message, is_delete=False)
            if "record" in dead_letter:
                originals.append(
                    replace(
                        message,
                        topic=self._topics.input,
                        partition=version.partition,
                        offset=version.offset,
                        timestamp=version.timestamp,
                        value=base64.b64decode(dead_letter["record"]),
                    )
                )
            else:
                locations.append(version.get_location(self._topics.input))
        stored = await read_messages_at(self._reader, locations)
        for original in originals + [stored.get(location) for location in locations]:
            self._add_failed_message(original)

    def _add_failed_message(self, message: ConsumerRecord | None) -> None:
        if message is None:
            self._counts["no_longer_stored"] += 1
            return
        # A tombstone is dead-lettered only if its key is not a post id.
        post = get_post(self._parser.parse(message)) if message.value is not None else None
        if post is None:
            self._counts["still_rejected"] += 1
            return
        version = RecordVersion.from_message(message, post.deleted)
        if post.id not in self.candidates or version.supersedes(self.candidates[post.id].version):
            self.candidates[post.id] = RedriveCandidate(version, message=message)

    def _add_output(self, message: ConsumerRecord) -> None:
        post_id = (message.key or b"").decode(errors="replace")
        verdict = parse_verdict(message.value)
        source = verdict["source"] if verdict else parse_json_object(dict(message.headers).get(SOURCE_HEADER))
        version = None
        if self._is_from_input(source):
            version = _parse_version(source, message, is_delete=not verdict or verdict["status"] == "deleted")
        self.redriven.pop(post_id, None)
        if verdict and version:
            if "revision" in verdict:
                self.redriven[post_id] = version
            else:
                self._add_worker_verdict(verdict)

        candidate = self.candidates.get(post_id)
        if candidate:
            # Output of another input topic, or a tombstone from another tool, has only its own timestamp.
            is_older = (
                candidate.version.supersedes(version) if version else message.timestamp < candidate.version.timestamp
            )
            if is_older:
                return
            del self.candidates[post_id]
            self._counts["superseded"] += candidate.verdict_id is None
        if verdict and version and _has_recoverable_skip(verdict):
            self.candidates[post_id] = RedriveCandidate(version, verdict["id"], verdict.get("revision", 0))

    def _add_worker_verdict(self, verdict: Verdict) -> None:
        if not verdict["sarcasm"]:
            return
        if _is_more_recent(verdict, self.worker_verdict):
            self.worker_verdict = verdict
        is_text_only = not verdict["skipped"] and set(verdict["used"]) <= {"text", "emoji"}
        if is_text_only and _is_more_recent(verdict, self.worker_text_verdict):
            self.worker_text_verdict = verdict

    def _is_from_input(self, source: object) -> bool:
        return isinstance(source, dict) and source.get("topic") == self._topics.input


def _parse_version(source: Any, message: ConsumerRecord, is_delete: bool) -> RecordVersion:
    """Release 0.1.0 wrote no `source.timestamp`. The time of its output is the closest substitute."""
    return RecordVersion(source["partition"], source["offset"], source.get("timestamp", message.timestamp), is_delete)


def _has_recoverable_skip(verdict: Verdict) -> bool:
    # A retry does not fix `forbidden_address`, but a new --media-hosts does.
    return any(part["retryable"] or part["code"] == "forbidden_address" for part in verdict["skipped"])


def _is_more_recent(verdict: Verdict, other: Verdict | None) -> bool:
    return other is None or verdict["scored_at"] >= other["scored_at"]
