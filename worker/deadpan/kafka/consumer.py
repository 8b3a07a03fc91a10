"""The worker's group consumer: it fetches batches, and commits the low-water mark of each partition."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple, cast
from weakref import WeakKeyDictionary

from aiokafka import ConsumerRecord, TopicPartition, errors

from deadpan.errors import DeadpanError
from deadpan.kafka.assignment import Assignment
from deadpan.kafka.compat import FaustApp, FaustConsumer
from deadpan.kafka.connection import Cluster
from deadpan.kafka.offsets import Offsets
from deadpan.kafka.topic_monitor import TopicMonitor
from deadpan.observability.log import log
from deadpan.settings import WorkerSettings

_FETCH_TIMEOUT_MILLISECONDS = 500
_FETCH_MORE_TIMEOUT_MILLISECONDS = 10
_MAX_RECORDS_PER_FETCH = 2_048
_REQUEST_TIMEOUT_SECONDS = 5.0
_LEASE_RETRY_SECONDS = 0.5


class AssignmentRevokedError(errors.KafkaError):  # type: ignore[misc]
    """Fails a produce request. aiokafka does not retry it."""


class Fetch(NamedTuple):
    messages: list[ConsumerRecord]
    positions: Offsets
    assignment: Assignment


class BatchConsumer:
    """Owns the Faust app, which joins the consumer group when it is started.

    The group coordinator accepts a commit only from a current member, so each commit also renews a lease on the
    assignment. The lease lasts half the session timeout.
    """

    drain: Callable[[], Awaitable[None]]
    """Waits for in-flight records. It is awaited before the partitions are released."""

    def __init__(
        self, cluster: Cluster, settings: WorkerSettings, topic_monitor: TopicMonitor, stop_offsets: Offsets | None
    ) -> None:
        """With `stop_offsets`, nothing is consumed from those offsets on."""
        self._stop_offsets = stop_offsets
        self._settings = settings
        self._last_fetch_time = time.monotonic()
        self._is_fenced = False
        self._lease_seconds = settings.session_seconds / 2
        self._topic_monitor = topic_monitor
        self._assignments: WeakKeyDictionary[Any, Assignment] = WeakKeyDictionary()
        self.app = FaustApp(cluster.consumer_options | _build_group_options(settings))
        self._faust = cast(FaustConsumer, self.app.consumer)
        self._faust.on_revoke = self._handle_revocation
        self._faust.on_commit = self._commit_if_due

    async def fetch(self, max_records: int) -> Fetch | None:
        """Return the next messages, possibly none. Raises DeadpanError if the group's offsets are out of range."""
        if self._is_fenced:
            raise DeadpanError("--group-instance-id: another worker has joined the group with the same id")
        self._last_fetch_time = time.monotonic()
        try:
            return await self._faust.run_in_thread(self._fetch(_FETCH_TIMEOUT_MILLISECONDS, max_records))
        except DeadpanError:
            # A recreated topic is another cause of an offset out of range, and needs another remedy.
            await self._topic_monitor.check_topics()
            raise

    async def fetch_more(self, fetch: Fetch, max_records: int) -> Fetch:
        """Extend `fetch`. aiokafka prefetches only once, so after backpressure it holds just the oldest records."""
        more = await self._faust.run_in_thread(self._fetch(_FETCH_MORE_TIMEOUT_MILLISECONDS, max_records))
        if more and more.assignment is fetch.assignment:
            return more._replace(messages=fetch.messages + more.messages)
        # A new assignment starts at the committed offsets, so it fetches the earlier messages again.
        return more or fetch

    async def fetch_lag(self) -> Offsets:
        """Return the number of unfinished offsets per partition. Raises KafkaError or TimeoutError."""
        assignment = self._get_assignment()
        if not assignment or assignment.is_draining or not assignment.offsets.positions:
            return {}
        request = self._faust.run_in_thread(self._faust.client.end_offsets(list(assignment.offsets.positions)))
        end_offsets: Offsets = await asyncio.wait_for(request, _REQUEST_TIMEOUT_SECONDS)
        if self._stop_offsets is not None:
            end_offsets = {partition: self._stop_offsets.get(partition, 0) for partition in end_offsets}
        return assignment.offsets.compute_lag(end_offsets)

    async def wait_for_lease(self, assignment: Assignment) -> None:
        """Return once no other worker can own the partitions. Raises AssignmentRevokedError if they are revoked."""
        while not assignment.revoked.is_set():
            if assignment.seconds_since_confirmation < self._lease_seconds:
                return
            if not await self._commit(assignment):
                with suppress(TimeoutError):
                    await asyncio.wait_for(assignment.revoked.wait(), _LEASE_RETRY_SECONDS)
        raise AssignmentRevokedError

    async def release_partitions(self) -> None:
        """Drain the in-flight records, cancel those that remain, and commit."""
        assignment = self._get_assignment()
        if assignment and not assignment.is_draining:
            assignment.is_draining = True
            # A worker that was expelled from the group can no longer write.
            if self._faust.get_generation() is not None:
                await self.drain()
            assignment.revoked.set()
            await self._commit(assignment)
            assignment.released.set()

    async def leave_group(self) -> None:
        """Trigger a rebalance now, instead of after the session timeout."""
        if self._faust.is_started:
            await self._faust.run_in_thread(self._faust.client.stop())

    async def _handle_revocation(self) -> None:
        # aiokafka cannot tell that a static member was replaced. It would rejoin, and replace the other in turn.
        assignment = self._get_assignment()
        is_fenced = bool(
            self._settings.group_instance_id
            and self._faust.get_generation() is None
            and assignment
            and assignment.seconds_since_confirmation < self._lease_seconds
            and time.monotonic() - self._last_fetch_time < self._settings.poll_seconds
        )
        await self.release_partitions()
        if is_fenced:
            self._is_fenced = True
            await asyncio.Event().wait()

    def _get_assignment(self) -> Assignment | None:
        token = self._faust.get_assignment_token()
        return self._assignments.setdefault(token, Assignment()) if token else None

    async def _fetch(self, timeout_milliseconds: int, max_records: int) -> Fetch | None:
        try:
            fetched = await self._faust.client.getmany(
                timeout_ms=timeout_milliseconds, max_records=min(max_records, _MAX_RECORDS_PER_FETCH)
            )
        except errors.NoOffsetForPartitionError as error:
            await self._seek_to_beginning(error.args[0])
            return None
        except errors.OffsetOutOfRangeError as error:
            ((partition, offset),) = error.args[0].items()
            problem = f"offset {offset} of {partition.topic} partition {partition.partition} is out of range"
            if not self._settings.skip_expired:
                raise DeadpanError(
                    f"{problem}: retention deleted posts that were never scored. To continue, pass --skip-expired"
                ) from None
            log.warning(f"Skipping expired posts: {problem}")
            await self._seek_to_beginning(partition)
            return None
        assignment = self._get_assignment()
        if not assignment:
            return None
        messages = [message for item in fetched.items() for message in self._truncate_at_stop_offset(*item)]
        return Fetch(messages, self._faust.get_positions(), assignment)

    def _truncate_at_stop_offset(
        self, partition: TopicPartition, messages: list[ConsumerRecord]
    ) -> list[ConsumerRecord]:
        if self._stop_offsets is None:
            return messages
        included = [message for message in messages if message.offset < self._stop_offsets.get(partition, 0)]
        if len(included) < len(messages):
            self._faust.client.seek(partition, messages[len(included)].offset)
            self._faust.client.pause(partition)
        return included

    async def _seek_to_beginning(self, partition: TopicPartition) -> None:
        # If the seek fails and is still needed, the next fetch raises the same error.
        with suppress(errors.IllegalStateError, TimeoutError):
            await self._faust.client.seek_to_beginning(partition)

    async def _commit_if_due(self) -> bool:
        assignment = self._get_assignment()
        if not assignment or assignment.revoked.is_set():
            return False
        has_progress = assignment.offsets.get_low_water_marks() != assignment.committed
        is_lease_due = assignment.seconds_since_confirmation > self._lease_seconds / 2
        return (has_progress or is_lease_due) and await self._commit(assignment)

    async def _commit(self, assignment: Assignment) -> bool:
        """Commit the low-water marks, and return whether it succeeded. A failure causes only duplicates."""
        offsets = assignment.offsets.get_low_water_marks()
        start_time = time.monotonic()
        try:
            async with asyncio.timeout(_REQUEST_TIMEOUT_SECONDS):
                # Offsets of a deleted topic would skip records of its replacement.
                if not offsets or not await self._topic_monitor.check_topics():
                    return False
                await self._faust.run_in_thread(self._commit_as_member(assignment, offsets))
        except (errors.KafkaError, TimeoutError, DeadpanError) as error:
            log.warning("Offset commit failed", cause=type(error).__name__)
            return False
        assignment.committed = offsets
        assignment.confirmed_at = max(assignment.confirmed_at, start_time)
        return True

    async def _commit_as_member(self, assignment: Assignment, offsets: Offsets) -> None:
        """An empty group also accepts a commit without a generation, which would prove nothing."""
        generation = self._faust.get_generation()
        if generation is None or assignment.released.is_set() or assignment is not self._get_assignment():
            raise errors.CommitFailedError
        await self._faust.client.commit(offsets)
        if generation != self._faust.get_generation():
            raise errors.CommitFailedError


def _build_group_options(settings: WorkerSettings) -> dict[str, Any]:
    session_timeout_ms = int(settings.session_seconds * 1000)
    rebalance_timeout_ms = session_timeout_ms + int(settings.shutdown_seconds * 1000)
    return {
        "group_id": settings.group,
        "group_instance_id": settings.group_instance_id,
        "auto_offset_reset": "none",
        "max_poll_interval_ms": int(settings.poll_seconds * 1000),
        "session_timeout_ms": session_timeout_ms,
        "heartbeat_interval_ms": min(session_timeout_ms // 4, 1000),
        "rebalance_timeout_ms": rebalance_timeout_ms,
        "request_timeout_ms": rebalance_timeout_ms + 5000,
        "metadata_max_age_ms": 30_000,
    }
