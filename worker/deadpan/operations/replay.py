"""The Kafka side of `replay`: posts from a range of a topic, stored verdicts as a baseline, and a topic writer."""

import asyncio
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pydantic_core import to_json

from deadpan.evaluation.evaluate import Baseline
from deadpan.evaluation.lookup import DiskLookup
from deadpan.kafka.connection import Cluster
from deadpan.kafka.messages import get_post, parse_message, parse_verdict
from deadpan.kafka.producer import ResultProducer
from deadpan.kafka.reader import iterate_blocking, read_range
from deadpan.schemas.mapping import FieldMapping
from deadpan.schemas.post import Post
from deadpan.schemas.record import ParseResult, Record
from deadpan.schemas.verdict import Outcome, Source
from deadpan.scorer import ScoredBatch
from deadpan.settings import TopicSettings

_MILLISECONDS_PER_DAY = 86_400_000
_MIN_SPAN_MILLISECONDS = 3_600_000


class TopicRange:
    """The messages of `topic` from `start` (inclusive) to `end` (exclusive)."""

    def __init__(self, cluster: Cluster, topic: str, start: str, end: str) -> None:
        self._cluster = cluster
        self._topic = topic
        self._start = start
        self._end = end
        self._post_count = 0
        self._min_timestamp = float("inf")
        self._max_timestamp = 0

    def parse_messages(
        self, mapping: FieldMapping | None, on_progress: Callable[[int, int], None]
    ) -> Iterator[ParseResult]:
        """Each call reads the range again."""
        self._post_count = 0
        batches = read_range(self._cluster, self._topic, "--input", self._start, self._end, on_progress)
        for message in iterate_blocking(batches):
            result = parse_message(message, mapping)
            self._post_count += get_post(result) is not None
            self._min_timestamp = min(self._min_timestamp, message.timestamp)
            self._max_timestamp = max(self._max_timestamp, message.timestamp)
            yield result

    def estimate_posts_per_day(self) -> int | None:
        """Return the rate of the posts parsed so far, or None if they span less than an hour."""
        span = self._max_timestamp - self._min_timestamp
        return round(self._post_count * _MILLISECONDS_PER_DAY / span) if span >= _MIN_SPAN_MILLISECONDS else None


def load_topic_baseline(cluster: Cluster, topic: str, input_topic: str) -> Baseline:
    """Return the verdicts on `topic`. Those of `input_topic` are joined by offset, and others by post id."""

    def format_key(source: Source) -> str:
        return f"{source.get('partition')}/{source.get('offset')}"

    def read_entries() -> Iterator[tuple[str, bytes]]:
        for message in iterate_blocking(read_range(cluster, topic, "--against-topic")):
            if verdict := parse_verdict(message.value):
                is_same_input = verdict["source"].get("topic") == input_topic
                key = format_key(verdict["source"]) if is_same_input else f"id {verdict['post_id']}"
                yield key, to_json({**verdict, "meta": None})

    lookup = DiskLookup(read_entries())

    def find_verdict(record: Record) -> Outcome | None:
        post = record.content
        stored = isinstance(post, Post) and (lookup.get(format_key(record.source)) or lookup.get(f"id {post.id}"))
        return json.loads(stored) if stored else None

    return Baseline(lambda records: map(find_verdict, records), is_stored=True)


@contextmanager
def open_topic_writer(cluster: Cluster, topic: str) -> Iterator[Callable[[ScoredBatch], None]]:
    """Yield a function that writes a batch's verdicts to `topic`. Rejections appear only in the report."""
    producer = ResultProducer(cluster, TopicSettings(output=topic, dead_letters=topic))

    def write_batch(batch: ScoredBatch) -> None:
        messages = [producer.encoder.encode(outcome, None) for _, outcome in batch if "error" not in outcome]
        runner.run(producer.deliver_with_timeout(messages))

    with asyncio.Runner() as runner:
        runner.run(cluster.require_topics({"--to-topic": topic}))
        try:
            yield write_batch
        finally:
            runner.run(producer.close())
