"""A worker's ownership of its partitions, from one rebalance to the next."""

import asyncio
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from aiokafka import ConsumerRecord

from deadpan.kafka.offsets import Offsets


class OffsetTracker:
    """Computes the low-water mark of each partition of one topic, while its records finish in any order."""

    def __init__(self) -> None:
        self.positions: Offsets = {}
        self._pending: dict[int, set[int]] = {}

    def add_fetch(self, messages: Iterable[ConsumerRecord], positions: Offsets) -> None:
        """`positions` follow `messages`, and any transaction markers, aborted records and gaps after them."""
        self.positions |= positions
        for partition in positions:
            self._pending.setdefault(partition.partition, set())
        for message in messages:
            self._pending[message.partition].add(message.offset)

    def mark_done(self, message: ConsumerRecord) -> None:
        self._pending[message.partition].remove(message.offset)

    def get_low_water_marks(self) -> Offsets:
        """Return the offset in each partition before which every record is done."""
        return {
            partition: min(self._pending[partition.partition], default=position)
            for partition, position in self.positions.items()
        }

    def compute_lag(self, end_offsets: Offsets) -> Offsets:
        """Return the number of offsets in each partition that are pending or not yet fetched."""
        return {
            partition: max(0, end - self.positions[partition]) + len(self._pending[partition.partition])
            for partition, end in end_offsets.items()
        }


@dataclass(eq=False)
class Assignment:
    """The state of one assignment. It is active, then draining, then revoked, then released."""

    offsets: OffsetTracker = field(default_factory=OffsetTracker)
    committed: Offsets = field(default_factory=dict)
    confirmed_at: float = -math.inf
    """The monotonic time at which the last successful commit was sent. No other worker owned the partitions before."""
    is_draining: bool = False
    """No new record is accepted."""
    revoked: asyncio.Event = field(default_factory=asyncio.Event)
    """Unfinished records are cancelled, because the next owner will process them."""
    released: asyncio.Event = field(default_factory=asyncio.Event)
    """The final commit has succeeded or failed."""

    @property
    def seconds_since_confirmation(self) -> float:
        return time.monotonic() - self.confirmed_at
