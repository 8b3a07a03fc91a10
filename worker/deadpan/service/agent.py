"""The agent: it fetches records, and gives them to the processor of their assignment."""

import asyncio
import functools
import time

from deadpan.kafka.assignment import Assignment
from deadpan.kafka.connection import Cluster
from deadpan.kafka.consumer import BatchConsumer, Fetch
from deadpan.kafka.producer import ResultProducer
from deadpan.pipeline.pipeline import Pipeline
from deadpan.service.circuit_breaker import InferenceCircuitBreaker
from deadpan.service.health import Health
from deadpan.service.processor import AssignmentProcessor
from deadpan.service.repairs import RepairRunner
from deadpan.service.routing import JobRouter
from deadpan.service.scheduler import MAX_PENDING_RECORDS
from deadpan.service.scoring import RetryingScorer
from deadpan.service.version_store import VersionStore
from deadpan.service.writer import OutputWriter
from deadpan.settings import TopicSettings

_POLL_INTERVAL_SECONDS = 0.02


class Agent:
    """Runs one AssignmentProcessor per assignment."""

    def __init__(
        self,
        *,
        cluster: Cluster,
        topics: TopicSettings,
        consumer: BatchConsumer,
        pipeline: Pipeline,
        router: JobRouter,
        scorer: RetryingScorer,
        version_store: VersionStore,
        repairs: RepairRunner,
        health: Health,
    ) -> None:
        self._cluster = cluster
        self._topics = topics
        self._consumer = consumer
        self._pipeline = pipeline
        self._router = router
        self._scorer = scorer
        self._version_store = version_store
        self._repairs = repairs
        self._health = health
        self._circuit_breaker = InferenceCircuitBreaker()
        self._processor: AssignmentProcessor | None = None
        self._processor_task: asyncio.Task[None] | None = None

    def is_idle(self) -> bool:
        processor = self._get_active_processor()
        return not processor or not processor.scheduler.pending_count

    async def run(self) -> None:
        """Never returns. Raises an ExceptionGroup if the worker must stop."""
        async with asyncio.TaskGroup() as task_group:
            task_group.create_task(self._repairs.run())
            # A revocation never cancels this loop: a cancelled fetch could drop records of the next assignment.
            while True:
                fetch = await self._fetch()
                if not fetch or fetch.assignment.is_draining:
                    await asyncio.sleep(_POLL_INTERVAL_SECONDS)
                    continue
                if not self._processor or self._processor.assignment is not fetch.assignment:
                    self._start_processor(fetch.assignment, task_group)
                assert self._processor
                await self._processor.add_fetch(fetch)

    async def drain(self, timeout_seconds: float) -> None:
        """Wait for the in-flight records, unless an outage keeps them from finishing."""
        processor = self._get_active_processor()
        if not processor:
            return
        processor.scheduler.start_draining()
        deadline = time.monotonic() + timeout_seconds
        while processor.scheduler.in_flight_count and time.monotonic() < deadline:
            if self._health.outages or processor.assignment.revoked.is_set():
                return
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)

    async def finish_repairs(self) -> None:
        """After the partitions are released, wait for the repairs that are running or still to start."""
        if self._processor_task:
            await asyncio.wait([self._processor_task])
        await self._repairs.wait_until_idle()

    def _get_active_processor(self) -> AssignmentProcessor | None:
        return self._processor if self._processor and not self._processor.assignment.revoked.is_set() else None

    async def _fetch(self) -> Fetch | None:
        processor = self._get_active_processor()
        if not processor:
            return await self._consumer.fetch(MAX_PENDING_RECORDS)
        had_backpressure = not processor.scheduler.get_capacity()
        await processor.wait_for_capacity()
        capacity = processor.scheduler.get_capacity()
        fetch = await self._consumer.fetch(capacity) if capacity else None
        if had_backpressure and fetch and 0 < len(fetch.messages) < min(self._pipeline.batch_size, capacity):
            return await self._consumer.fetch_more(fetch, capacity - len(fetch.messages))
        return fetch

    def _start_processor(self, assignment: Assignment, task_group: asyncio.TaskGroup) -> None:
        if self._processor:
            # Faust reports no revocation for an assignment without partitions.
            self._processor.assignment.revoked.set()
            self._processor.assignment.released.set()
        metrics = self._pipeline.metrics
        wait_for_lease = functools.partial(self._consumer.wait_for_lease, assignment)
        producer = ResultProducer(self._cluster, self._topics, wait_for_lease)
        writer = OutputWriter(assignment, producer, self._version_store, self._health, metrics)
        self._processor = AssignmentProcessor(
            assignment, self._router, self._scorer, self._circuit_breaker, writer, self._repairs, self._health, metrics
        )
        self._processor_task = task_group.create_task(self._processor.run())
