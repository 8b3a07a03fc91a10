"""Resolving the positions that --start, --end and --since accept to offsets."""

import asyncio
from datetime import UTC, datetime

from aiokafka import AIOKafkaConsumer, TopicPartition
from tenacity import AsyncRetrying, retry_if_exception_type, wait_fixed

from deadpan.errors import DeadpanError, OutageError
from deadpan.kafka.connection import Cluster, list_partitions

Offsets = dict[TopicPartition, int]
Location = tuple[TopicPartition, int]
"""The partition and offset of one record."""

_POLL_SECONDS = 1.0


async def resolve_offsets(
    consumer: AIOKafkaConsumer, partitions: list[TopicPartition], position: str, flag: str
) -> Offsets:
    """Return the offsets at `position`: earliest, latest, an offset, comma-separated PARTITION:OFFSET, or a time."""
    start_offsets: Offsets = await consumer.beginning_offsets(partitions)
    end_offsets: Offsets = await consumer.end_offsets(partitions)
    if position in ("earliest", "latest"):
        return start_offsets if position == "earliest" else end_offsets
    pairs = [pair.split(":", 1) for pair in position.split(",")]
    if position.isdecimal():
        offsets = dict.fromkeys(partitions, int(position))
    elif all(number.strip().isdecimal() for pair in pairs for number in pair):
        offsets_by_id = {int(pair[0]): int(pair[1]) if len(pair) == 2 else 0 for pair in pairs}
        if unknown_ids := offsets_by_id.keys() - {partition.partition for partition in partitions}:
            raise DeadpanError(f"{flag}: the topic has no partition {min(unknown_ids)}")
        defaults = end_offsets if flag == "--end" else start_offsets
        offsets = {partition: offsets_by_id.get(partition.partition, defaults[partition]) for partition in partitions}
    else:
        matches = await consumer.offsets_for_times(dict.fromkeys(partitions, _parse_timestamp(position, flag)))
        offsets = {partition: match.offset if match else end_offsets[partition] for partition, match in matches.items()}
    return {
        partition: min(max(offset, start_offsets[partition]), end_offsets[partition])
        for partition, offset in offsets.items()
    }


async def initialize_group_offsets(cluster: Cluster, group: str, topic: str, start: str) -> None:
    """Commit the offsets at `start` if `group` has no committed offsets for `topic`."""
    async with cluster.open_reader(group) as consumer:
        partitions = await list_partitions(consumer, topic, "--input")
        consumer.assign(partitions)
        offsets = await resolve_offsets(consumer, partitions, start, "--start")
        if start != "earliest" and all([await consumer.committed(partition) is None for partition in partitions]):
            await consumer.commit(offsets)


async def resolve_stop_offsets(cluster: Cluster, topic: str, end: str) -> Offsets:
    """Return the offsets at a worker's --end. A time in the future is refused, as it has no offsets yet."""
    if end[:1].isdecimal() and "-" in end and _parse_timestamp(end, "--end") > datetime.now(UTC).timestamp() * 1000:
        raise DeadpanError("--end must not be in the future")
    async with cluster.open_reader() as consumer:
        partitions = await list_partitions(consumer, topic, "--input")
        consumer.assign(partitions)
        return await resolve_offsets(consumer, partitions, end, "--end")


async def wait_until_committed(cluster: Cluster, group: str, offsets: Offsets) -> None:
    """Return once `group` has committed `offsets` in every partition, whichever worker owns it."""
    async for attempt in AsyncRetrying(retry=retry_if_exception_type(OutageError), wait=wait_fixed(_POLL_SECONDS)):
        with attempt:
            async with cluster.open_reader(group) as consumer:
                for partition, offset in offsets.items():
                    while (await consumer.committed(partition) or 0) < offset:
                        await asyncio.sleep(_POLL_SECONDS)


def _parse_timestamp(text: str, flag: str) -> int:
    """Return milliseconds since the epoch. A time without a zone is UTC."""
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise DeadpanError(f"{flag} must be earliest, latest, an offset or a time like 2027-01-02T10:00Z") from None
    return max(0, int(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000))
