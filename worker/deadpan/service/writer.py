"""Writing one assignment's output, so that an older record does not replace a newer one's verdict."""

import asyncio
import math
import time
from collections import deque
from dataclasses import dataclass

from deadpan.kafka.assignment import Assignment
from deadpan.kafka.output import OutputMessage
from deadpan.kafka.producer import ResultProducer
from deadpan.kafka.versions import RecordVersion, Versions
from deadpan.observability.metrics import Metrics
from deadpan.schemas.verdict import SUPERSEDED_OUTCOME
from deadpan.service.health import Health
from deadpan.service.version_store import VersionStore

_DELIVERY_OUTAGE_SECONDS = 5.0


@dataclass(slots=True)
class _Write:
    versions: Versions
    acknowledged_at: float = math.inf


class OutputWriter:
    """Delivers outputs and records their metrics. It supports one call at a time."""

    def __init__(
        self,
        assignment: Assignment,
        producer: ResultProducer,
        version_store: VersionStore,
        health: Health,
        metrics: Metrics,
    ) -> None:
        self.producer = producer
        self._assignment = assignment
        self._version_store = version_store
        self._health = health
        self._metrics = metrics
        self._recent_writes: deque[_Write] = deque()

    async def write(self, outputs: list[OutputMessage]) -> Versions:
        """Deliver the outputs that no record on another partition supersedes. Return the posts that need a repair."""
        newest: Versions = {}
        for output in outputs:
            if output.version and not _is_superseded(output.version, newest.get(output.post_id)):
                newest[output.post_id] = output.version
        # Before the write, so that a worker with an older record sees these versions in its check after the write.
        winners = newest | await self._version_store.advance(newest)
        current = [
            output
            for output in outputs
            if not (output.version and _is_superseded(output.version, winners[output.post_id]))
        ]

        self._discard_confirmed_writes()
        write = _Write(newest)
        self._recent_writes.append(write)
        delivered = await self._deliver(current)
        write.acknowledged_at = time.monotonic()
        self._record_metrics(delivered, len(outputs) - len(current))

        # A superseded record is repaired even if it was skipped: an earlier attempt may have written it and crashed.
        newer = await self._version_store.find_newer(newest)
        return {post_id: newest[post_id] for post_id in newer if _is_superseded(newest[post_id], newer[post_id][0])}

    def get_unconfirmed_writes(self) -> Versions:
        """Return the oldest version of each post that was not acknowledged before the last successful commit."""
        self._discard_confirmed_writes()
        return {
            post_id: version for write in reversed(self._recent_writes) for post_id, version in write.versions.items()
        }

    def _discard_confirmed_writes(self) -> None:
        while self._recent_writes and self._recent_writes[0].acknowledged_at < self._assignment.confirmed_at:
            self._recent_writes.popleft()

    async def _deliver(self, outputs: list[OutputMessage]) -> list[OutputMessage]:
        outage_timer = asyncio.get_running_loop().call_later(
            _DELIVERY_OUTAGE_SECONDS, self._health.start_outage, "delivery", "no acknowledgement from Kafka"
        )
        try:
            with self._metrics.time_stage("produce"):
                return await self.producer.deliver(outputs)
        finally:
            outage_timer.cancel()
            self._health.end_outage("delivery")

    def _record_metrics(self, delivered: list[OutputMessage], superseded_count: int) -> None:
        now = time.time()
        self._metrics.record_outcomes(output.outcome for output in delivered)
        self._metrics.posts.labels(SUPERSEDED_OUTCOME).inc(superseded_count)
        for output in delivered:
            if output.input_message and output.input_message.timestamp > 0:
                self._metrics.verdict_age.observe(max(0, now - output.input_message.timestamp / 1000))
        self._health.record_progress()


def _is_superseded(version: RecordVersion, other: RecordVersion | None) -> bool:
    """A newer record on the same partition needs no action, because it is processed after this one."""
    return other is not None and other.partition != version.partition and other.supersedes(version)
