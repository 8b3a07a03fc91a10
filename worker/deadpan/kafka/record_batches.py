"""Packing output messages into record batches, which costs a fraction of sending them one by one."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from aiokafka import AIOKafkaProducer
from aiokafka.partitioner import DefaultPartitioner

from deadpan.kafka.output import OutputMessage

_select_partition = DefaultPartitioner()


class RecordBatch(NamedTuple):
    first_index: int
    """The index of its first message. Every earlier message is in an earlier batch."""
    topic: str
    partition: int
    builder: Any


def pack_messages(
    producer: AIOKafkaProducer, messages: Sequence[OutputMessage], partitions_by_topic: Mapping[str, list[int]]
) -> list[RecordBatch]:
    """Return batches in the order of their first messages. A key has the partition that Java's client gives it."""
    batches = []
    open_builders: dict[tuple[str, int], Any] = {}
    for index, (_, topic, key, value, headers, *_) in enumerate(messages):
        partition = _select_partition(key, partitions_by_topic[topic], ())
        builder = open_builders.get((topic, partition))
        # An empty builder accepts a message of any size.
        while not (builder and builder.append(timestamp=None, key=key, value=value, headers=headers)):
            builder = open_builders[topic, partition] = producer.create_batch()
            batches.append(RecordBatch(index, topic, partition, builder))
    return batches
