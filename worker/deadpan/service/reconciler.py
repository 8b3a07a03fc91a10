"""Read repair: making the last output of a post the output of its newest input record."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from aiokafka import AIOKafkaConsumer, ConsumerRecord

from deadpan.kafka.messages import create_tombstone, get_post, parse_message
from deadpan.kafka.output import OutputEncoder, OutputMessage
from deadpan.kafka.reader import read_messages_at
from deadpan.kafka.versions import RecordVersion, Versions
from deadpan.pipeline.pipeline import Pipeline
from deadpan.schemas.record import Record
from deadpan.schemas.verdict import Outcome
from deadpan.settings import TopicSettings

FindNewer = Callable[[Versions], Awaitable[dict[str, list[RecordVersion]]]]
"""Returns the versions that supersede the given ones, newest first, for the posts that have any."""


class Reconciler:
    """Repairs writes that may have overwritten the output of a newer record.

    A writer checks for newer records after its write is acknowledged. One that arrives after the check is written
    later anyway. One that arrived before is written again here, and that write is checked in turn.
    """

    def __init__(
        self,
        topics: TopicSettings,
        reader: AIOKafkaConsumer,
        pipeline: Pipeline,
        score: Callable[[Sequence[Record]], Awaitable[list[Outcome]]],
        deliver: Callable[[Sequence[OutputMessage]], Awaitable[object]],
    ) -> None:
        self._input_topic = topics.input
        self._encoder = OutputEncoder(topics)
        self._reader = reader
        self._reader_lock = asyncio.Lock()
        self._pipeline = pipeline
        self._score = score
        self._deliver = deliver

    async def reconcile(self, written: Versions, find_newer: FindNewer) -> None:
        """Return once no record supersedes the last one written for any of these posts. It is safe to retry."""
        # Timestamps that decrease within a partition can make the order cyclic.
        visited: set[RecordVersion] = set()
        while written:
            found = await find_newer(written)
            newer = {post_id: versions for post_id, versions in found.items() if versions[0] not in visited}
            written = {post_id: versions[0] for post_id, versions in newer.items()}
            visited.update(written.values())
            # A record that is dead-lettered has no output, so the one before it is written instead.
            while newer:
                rewritten_ids = await self._rewrite({post_id: versions[0] for post_id, versions in newer.items()})
                newer = {
                    post_id: versions[1:]
                    for post_id, versions in newer.items()
                    if versions[1:] and post_id not in rewritten_ids
                }

    async def _rewrite(self, versions: Versions) -> set[str]:
        """Score and deliver `versions`, and return the ids of the posts that got a verdict or tombstone."""
        messages: list[ConsumerRecord] = []
        records: list[Record] = []
        for post_id, message in (await self._read_messages(versions)).items():
            record = await asyncio.to_thread(parse_message, message, self._pipeline.mapping)
            post = get_post(record)
            if isinstance(record, Record) and post and post.id == post_id:
                messages.append(message)
                records.append(record)
        batches = await asyncio.to_thread(list, self._pipeline.split_batches(records))
        outcomes = [outcome for batch in batches for outcome in await self._score(batch)]
        outputs = [self._encoder.encode(outcome, message) for outcome, message in zip(outcomes, messages, strict=True)]
        outputs = [output for output in outputs if output.post_id]
        await self._deliver(outputs)
        self._pipeline.metrics.repairs.inc(len(outputs))
        return {output.post_id for output in outputs}

    async def _read_messages(self, versions: Versions) -> dict[str, ConsumerRecord]:
        locations = {post_id: version.get_location(self._input_topic) for post_id, version in versions.items()}
        async with self._reader_lock:
            stored = await read_messages_at(self._reader, locations.values())
        messages = {}
        for post_id, version in versions.items():
            if locations[post_id] in stored:
                messages[post_id] = stored[locations[post_id]]
            elif version.is_delete:
                messages[post_id] = create_tombstone(self._input_topic, post_id, version)
        return messages
