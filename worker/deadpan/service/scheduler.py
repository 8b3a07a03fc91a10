"""Deciding which fetched records are scored next, so that a slow post delays only its own id."""

import enum
import math
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from aiokafka import ConsumerRecord

from deadpan.schemas.record import Record

MAX_PENDING_RECORDS = 16_384
MAX_PENDING_BYTES = 64 * 2**20


class Lane(enum.IntEnum):
    """A bulkhead: each lane has its own queue and its own in-flight slots."""

    TEXT = enum.auto()
    LONG_TEXT = enum.auto()
    MEDIA = enum.auto()
    ISOLATED = enum.auto()
    """Records of a batch that timed out, retried one by one."""


class LaneLimits(NamedTuple):
    slot_count: int
    batch_cost: int
    """A batch ends with the job that brings its cost to this."""


@dataclass(eq=False, slots=True)
class Job:
    """One record, from its fetch until its output is delivered."""

    message: ConsumerRecord
    record: Record
    lane: Lane
    cost: int
    post_id: str | None
    parent_id: str | None = None
    """The post whose embedding this one looks up, and must therefore follow."""
    sequence: int = 0
    is_started: bool = False
    blocker_count: int = 0
    dependents: list[Job] = field(default_factory=list)


class Batch(NamedTuple):
    lane: Lane
    jobs: list[Job]


class Scheduler:
    """Forms batches per lane. A job starts after the earlier jobs of its post id have finished, or in their batch."""

    def __init__(self, limits: Mapping[Lane, LaneLimits]) -> None:
        self._limits = limits
        self._free_slots = {lane: lane_limits.slot_count for lane, lane_limits in limits.items()}
        self._ready: dict[Lane, deque[Job]] = {lane: deque() for lane in limits}
        self._last_jobs: dict[str, Job] = {}
        self._next_sequence = 0
        self._last_started_sequence = -1
        self._last_allowed_sequence = math.inf
        self._pending_bytes = 0
        self.pending_count = 0
        self.in_flight_count = 0

    def get_capacity(self) -> int:
        """Return how many records to fetch now. Zero is backpressure."""
        # Fetch only when a text slot is free, so that records arriving meanwhile join the same batch.
        if not self._free_slots[Lane.TEXT] or self._pending_bytes >= MAX_PENDING_BYTES:
            return 0
        return max(0, MAX_PENDING_RECORDS - self.pending_count)

    def add_job(self, job: Job) -> None:
        job.sequence = self._next_sequence
        self._next_sequence += 1
        self.pending_count += 1
        self._pending_bytes += _get_size(job.message)
        for post_id in (job.post_id, job.parent_id):
            if post_id in self._last_jobs:
                self._last_jobs[post_id].dependents.append(job)
                job.blocker_count += 1
        if job.post_id is not None:
            self._last_jobs[job.post_id] = job
        if not job.blocker_count:
            self._ready[job.lane].append(job)

    def start_batches(self) -> Iterator[Batch]:
        """Yield a batch for each free slot that has ready jobs. Each holds its slot until `release_slot`."""
        for lane, ready in self._ready.items():
            while ready and self._free_slots[lane]:
                if jobs := self._take_jobs(lane):
                    self._free_slots[lane] -= 1
                    self.in_flight_count += len(jobs)
                    yield Batch(lane, jobs)

    def release_slot(self, lane: Lane) -> None:
        self._free_slots[lane] += 1

    def finish_job(self, job: Job) -> None:
        """Record that the job's output is delivered, which unblocks its dependents."""
        self.pending_count -= 1
        self.in_flight_count -= 1
        self._pending_bytes -= _get_size(job.message)
        if job.post_id is not None and self._last_jobs.get(job.post_id) is job:
            del self._last_jobs[job.post_id]
        for dependent in job.dependents:
            dependent.blocker_count -= 1
            if not dependent.blocker_count and not dependent.is_started:
                self._ready[dependent.lane].append(dependent)

    def isolate_batch(self, batch: Batch) -> None:
        """Release the batch's slot, and queue each of its jobs to be scored alone."""
        self.release_slot(batch.lane)
        self.in_flight_count -= len(batch.jobs)
        for job in batch.jobs:
            job.lane = Lane.ISOLATED
            job.is_started = False
            if not job.blocker_count:
                self._ready[Lane.ISOLATED].append(job)

    def start_draining(self) -> None:
        """Start only the jobs that precede a started one, so that the finished offsets end up contiguous."""
        self._last_allowed_sequence = self._last_started_sequence

    def _take_jobs(self, lane: Lane) -> list[Job]:
        ready = self._ready[lane]
        jobs: list[Job] = []
        # Dependents join their blocker's batch, or a post that is edited often would advance one record per batch.
        followers: deque[Job] = deque()
        remaining_cost = self._limits[lane].batch_cost
        while remaining_cost > 0 and (followers or ready):
            job = (followers or ready).popleft()
            if job.sequence > self._last_allowed_sequence:
                continue
            job.is_started = True
            jobs.append(job)
            remaining_cost -= job.cost
            self._last_started_sequence = max(self._last_started_sequence, job.sequence)
            for dependent in job.dependents:
                if dependent.lane is lane and dependent.blocker_count == 1:
                    followers.append(dependent)
        return jobs


def _get_size(message: ConsumerRecord) -> int:
    header_bytes = sum(len(name) + len(value or b"") for name, value in message.headers) if message.headers else 0
    return len(message.value or b"") + len(message.key or b"") + header_bytes
