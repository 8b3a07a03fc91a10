"""Processing the records of one assignment: schedule, score, deliver, and mark their offsets done."""

import asyncio
from collections.abc import Coroutine, Iterable
from typing import Any

from deadpan.errors import InferenceTimeoutError, OutageError, format_cli_message
from deadpan.inference.priority import Priority, use_priority
from deadpan.kafka.assignment import Assignment
from deadpan.kafka.consumer import Fetch
from deadpan.kafka.output import OutputMessage
from deadpan.kafka.versions import Versions
from deadpan.observability.log import log
from deadpan.observability.metrics import Metrics
from deadpan.schemas.verdict import FILTERED_OUTCOME
from deadpan.service.circuit_breaker import InferenceCircuitBreaker
from deadpan.service.health import Health
from deadpan.service.repairs import RepairRunner
from deadpan.service.routing import JobRouter
from deadpan.service.scheduler import Batch, Job, Lane, Scheduler
from deadpan.service.scoring import RetryingScorer
from deadpan.service.writer import OutputWriter

_REGISTRY_RETRY_DELAY_SECONDS = 0.5
_LANE_PRIORITIES = {Lane.TEXT: Priority.FOREGROUND, Lane.LONG_TEXT: Priority.BACKGROUND}


class AssignmentProcessor:
    """Delivers each batch as soon as it is scored. `run` must be running."""

    def __init__(
        self,
        assignment: Assignment,
        router: JobRouter,
        scorer: RetryingScorer,
        circuit_breaker: InferenceCircuitBreaker,
        writer: OutputWriter,
        repairs: RepairRunner,
        health: Health,
        metrics: Metrics,
    ) -> None:
        self.assignment = assignment
        self.scheduler = Scheduler(router.lane_limits)
        self._router = router
        self._scorer = scorer
        self._circuit_breaker = circuit_breaker
        self._writer = writer
        self._repairs = repairs
        self._health = health
        self._metrics = metrics
        self._task_group = asyncio.TaskGroup()
        self._tasks: set[asyncio.Task[None]] = set()
        self._scored_batches: asyncio.Queue[tuple[Batch, list[OutputMessage]]] = asyncio.Queue()
        self._capacity_changed = asyncio.Event()
        self._is_running = False

    async def run(self) -> None:
        """Process records until the assignment is released. Raises an ExceptionGroup if the worker must stop."""
        try:
            async with self._task_group:
                self._is_running = True
                self._start_task(self._deliver_batches())
                self._start_batches()
                try:
                    await self.assignment.revoked.wait()
                finally:
                    self._is_running = False
                    for task in self._tasks:
                        task.cancel()
        finally:
            self.assignment.revoked.set()
            self._capacity_changed.set()
            await self._writer.producer.close()
        await self.assignment.released.wait()
        if unconfirmed := self._writer.get_unconfirmed_writes():
            self._repairs.repair_unconfirmed(unconfirmed)

    async def wait_for_capacity(self) -> None:
        """Block during backpressure, unless the assignment is revoked."""
        while not self.scheduler.get_capacity() and not self.assignment.revoked.is_set():
            self._capacity_changed.clear()
            await self._capacity_changed.wait()

    async def add_fetch(self, fetch: Fetch) -> None:
        self.assignment.offsets.add_fetch(fetch.messages, fetch.positions)
        if not fetch.messages:
            return
        jobs = await self._create_jobs(fetch)
        if jobs is None:
            return
        for message, job in zip(fetch.messages, jobs, strict=True):
            if job:
                self.scheduler.add_job(job)
            else:
                self.assignment.offsets.mark_done(message)
        self._metrics.posts.labels(FILTERED_OUTCOME).inc(jobs.count(None))
        self._start_batches()

    async def _create_jobs(self, fetch: Fetch) -> list[Job | None] | None:
        """Block while Schema Registry is down. Return None if the assignment is revoked meanwhile."""
        try:
            while True:
                try:
                    with self._metrics.time_stage("parse"):
                        return await self._router.create_jobs(fetch.messages)
                except OutageError as error:
                    self._health.start_outage("schema_registry", format_cli_message(error))
                await asyncio.sleep(_REGISTRY_RETRY_DELAY_SECONDS)
                if self.assignment.revoked.is_set():
                    return None
        finally:
            self._health.end_outage("schema_registry")

    def _start_batches(self) -> None:
        if self._is_running:
            for batch in self.scheduler.start_batches():
                self._start_task(self._score_batch(batch))
        self._capacity_changed.set()

    def _start_task(self, coroutine: Coroutine[Any, Any, None]) -> None:
        task = self._task_group.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _score_batch(self, batch: Batch) -> None:
        records = [job.record for job in batch.jobs]
        try:
            if batch.lane is Lane.ISOLATED:
                outcomes = [await self._scorer.score_alone(record) for record in records]
            else:
                with use_priority(_LANE_PRIORITIES.get(batch.lane)):
                    outcomes = await self._scorer.score_batch(records)
        except InferenceTimeoutError:
            log.warning("A batch timed out; retrying its posts one by one", post_count=len(records))
            self.scheduler.isolate_batch(batch)
            self._start_batches()
            return
        encode = self._writer.producer.encoder.encode
        outputs = [encode(outcome, job.message) for outcome, job in zip(outcomes, batch.jobs, strict=True)]
        self._scored_batches.put_nowait((batch, outputs))

    async def _deliver_batches(self) -> None:
        """The order of these steps is the delivery guarantee."""
        while True:
            scored = [await self._scored_batches.get()]
            scored += [self._scored_batches.get_nowait() for _ in range(self._scored_batches.qsize())]
            jobs = [job for batch, _ in scored for job in batch.jobs]
            outputs = [output for _, batch_outputs in scored for output in batch_outputs]
            # The next batches are scored during this delivery, and keep their slots until it ends.
            for batch, _ in scored:
                self.scheduler.release_slot(batch.lane)
            self._start_batches()
            # Before delivery, or a broken model would drain the input topic into dead letters.
            self._circuit_breaker.record_outcomes(output.outcome for output in outputs)
            # It returns after the broker's acknowledgement. Only then may a commit pass these records.
            superseded = await self._writer.write(outputs)
            # A record that needs a repair stays uncommitted, so that the repair survives a crash.
            if superseded:
                self._start_task(self._repair([job for job in jobs if job.post_id in superseded], superseded))
            self._finish_jobs(job for job in jobs if job.post_id not in superseded)

    async def _repair(self, jobs: list[Job], superseded: Versions) -> None:
        await self._repairs.repair_superseded(superseded)
        self._finish_jobs(jobs)

    def _finish_jobs(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            self.assignment.offsets.mark_done(job.message)
            self.scheduler.finish_job(job)
        self._start_batches()
