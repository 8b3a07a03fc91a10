"""Reading a topic without a consumer group."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from contextlib import aclosing

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from deadpan.errors import OutageError
from deadpan.kafka.connection import Cluster, list_partitions
from deadpan.kafka.offsets import Location, Offsets, resolve_offsets

_IDLE_TIMEOUT_SECONDS = 60
_POLL_SECONDS = 0.5


async def read_range(
    cluster: Cluster,
    topic: str,
    flag: str,
    start: str = "earliest",
    end: str = "latest",
    on_progress: Callable[[int, int], None] | None = None,
) -> AsyncGenerator[list[ConsumerRecord]]:
    """Yield the messages from `start` (inclusive) to `end` (exclusive). `flag` names the topic in errors."""
    async with cluster.open_reader() as consumer:
        partitions = await list_partitions(consumer, topic, flag)
        consumer.assign(partitions)
        start_offsets = await resolve_offsets(consumer, partitions, start, "--start")
        end_offsets = await resolve_offsets(consumer, partitions, end, "--end")
        async for messages in read_offsets(consumer, start_offsets, end_offsets, on_progress):
            yield messages


async def read_offsets(
    consumer: AIOKafkaConsumer,
    start_offsets: Offsets,
    end_offsets: Offsets,
    on_progress: Callable[[int, int], None] | None = None,
) -> AsyncGenerator[list[ConsumerRecord]]:
    """Yield the messages between the offsets. `on_progress` gets the count of offsets read, and their total."""
    consumer.assign(list(start_offsets))
    for partition, offset in start_offsets.items():
        consumer.seek(partition, offset)
    positions = start_offsets
    total = remaining = _count_remaining(positions, end_offsets)
    idle_seconds = 0.0
    while remaining:
        consumer.pause(*(partition for partition, offset in positions.items() if offset >= end_offsets[partition]))
        fetched = await consumer.getmany(timeout_ms=_POLL_SECONDS * 1000, max_records=2_000)
        # The last offset may be a transaction marker or a compacted record, so only positions show the end.
        positions = {partition: await consumer.position(partition) for partition in positions}
        previous_remaining = remaining
        remaining = _count_remaining(positions, end_offsets)
        idle_seconds = idle_seconds + _POLL_SECONDS if remaining == previous_remaining else 0
        if idle_seconds > _IDLE_TIMEOUT_SECONDS:
            topic = next(iter(positions)).topic
            raise OutageError(f"--brokers: no record came from {topic} for {_IDLE_TIMEOUT_SECONDS} seconds")
        yield [
            message
            for partition, messages in fetched.items()
            for message in messages
            if message.offset < end_offsets[partition]
        ]
        if on_progress:
            on_progress(total - remaining, total)


async def read_messages_at(consumer: AIOKafkaConsumer, locations: Iterable[Location]) -> dict[Location, ConsumerRecord]:
    """Return the messages at `locations`, except those that retention or compaction has removed."""
    offsets_by_partition = defaultdict[TopicPartition, set[int]](set)
    for partition, offset in locations:
        offsets_by_partition[partition].add(offset)
    found: dict[Location, ConsumerRecord] = {}
    for partition, offsets in offsets_by_partition.items():
        consumer.assign([partition])
        position = (await consumer.beginning_offsets([partition]))[partition]
        end_offset = (await consumer.end_offsets([partition]))[partition]
        for offset in sorted(offsets):
            if not position <= offset < end_offset:
                continue
            # One fetch usually also holds the next offsets.
            async with aclosing(read_offsets(consumer, {partition: offset}, {partition: end_offset})) as batches:
                async for messages in batches:
                    found |= {(partition, message.offset): message for message in messages if message.offset in offsets}
                    position = await consumer.position(partition)
                    if position > offset:
                        break
    consumer.unsubscribe()
    return found


def iterate_blocking[Item](batches: AsyncGenerator[list[Item]]) -> Iterator[Item]:
    """Yield the items of `batches` from synchronous code, on a private event loop."""

    async def get_next_batch() -> list[Item] | None:
        return await anext(batches, None)

    with asyncio.Runner() as runner:
        try:
            while (batch := runner.run(get_next_batch())) is not None:
                yield from batch
        finally:
            runner.run(batches.aclose())


def _count_remaining(positions: Offsets, end_offsets: Offsets) -> int:
    return sum(max(0, end_offsets[partition] - offset) for partition, offset in positions.items())
