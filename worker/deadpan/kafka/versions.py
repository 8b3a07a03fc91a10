"""The order of the input records that share a post id."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from aiokafka import ConsumerRecord, TopicPartition

from deadpan.kafka.offsets import Location, Offsets


class RecordVersion(NamedTuple):
    """Identifies one record of a post in the input topic."""

    partition: int
    offset: int
    timestamp: int
    is_delete: bool

    @classmethod
    def from_message(cls, message: ConsumerRecord, is_delete: bool) -> Self:
        return cls(message.partition, message.offset, message.timestamp, is_delete)

    def get_location(self, topic: str) -> Location:
        return TopicPartition(topic, self.partition), self.offset

    def supersedes(self, other: RecordVersion) -> bool:
        """Offsets order one partition. Across partitions timestamps do, and a delete wins a tie."""
        if self.partition == other.partition:
            return self.offset > other.offset
        return (self.timestamp, self.is_delete, self.partition) > (other.timestamp, other.is_delete, other.partition)


Versions = dict[str, RecordVersion]
"""A version for each post id."""


def find_lowest_offsets(topic: str, versions: Iterable[RecordVersion]) -> Offsets:
    """Return the lowest offset of `versions` in each partition that has one."""
    return dict(sorted((version.get_location(topic) for version in versions), reverse=True))
