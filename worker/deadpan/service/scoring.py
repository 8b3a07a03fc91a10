"""Scoring with retries: an outage is waited out, and a post that keeps timing out is dead-lettered."""

import asyncio
from collections.abc import Sequence

from tenacity import AsyncRetrying, retry_if_exception, retry_if_exception_type, stop_after_attempt, wait_fixed

from deadpan.errors import InferenceError, InferenceTimeoutError, OutageError, format_cli_message
from deadpan.pipeline.pipeline import Pipeline
from deadpan.schemas.record import Record
from deadpan.schemas.verdict import Outcome, create_dead_letter
from deadpan.service.health import Health

_RETRY_DELAY_SECONDS = 0.5
_ISOLATED_ATTEMPT_COUNT = 3


class RetryingScorer:
    """Calls the pipeline, and reports inference outages to `health`."""

    def __init__(self, pipeline: Pipeline, health: Health) -> None:
        self._pipeline = pipeline
        self._health = health
        self._probe_lock = asyncio.Lock()

    async def score_batch(self, records: Sequence[Record]) -> list[Outcome]:
        """Block during an outage. After a timeout, block until a probe passes, then raise InferenceTimeoutError."""
        retrying = AsyncRetrying(retry=retry_if_exception(_is_server_failure), wait=wait_fixed(_RETRY_DELAY_SECONDS))
        try:
            return await retrying(self._score_once, records)
        except InferenceTimeoutError:
            # Only the probe is retried. The batch itself may be what overloads the server.
            retrying = AsyncRetrying(retry=retry_if_exception_type(OutageError), wait=wait_fixed(_RETRY_DELAY_SECONDS))
            await retrying(self._probe_once)
            raise

    async def score_alone(self, record: Record) -> Outcome:
        """Return the record's outcome, or a dead letter if every attempt times out while probes pass."""
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(InferenceTimeoutError),
            stop=stop_after_attempt(_ISOLATED_ATTEMPT_COUNT),
            reraise=True,
        )
        try:
            outcomes: list[Outcome] = await retrying(self.score_batch, [record])
        except InferenceTimeoutError:
            message = f"inference timed out {_ISOLATED_ATTEMPT_COUNT} times on this post alone: see --triton-timeout"
            return create_dead_letter(record.source, InferenceError.code, message)
        return outcomes[0]

    async def score_with_isolation(self, records: Sequence[Record]) -> list[Outcome]:
        """Like `score_batch`, but after a timeout it scores the records one by one."""
        try:
            return await self.score_batch(records)
        except InferenceTimeoutError:
            return [await self.score_alone(record) for record in records]

    async def _score_once(self, records: Sequence[Record]) -> list[Outcome]:
        try:
            outcomes = await self._pipeline.score_concurrently(records)
        except OutageError as error:
            if _is_server_failure(error):
                self._health.start_outage("inference", format_cli_message(error))
            raise
        # Deletes and rejections need no inference, so they do not show that an outage has ended.
        if any("error" not in outcome and outcome["status"] == "scored" for outcome in outcomes):
            self._health.end_outage("inference")
        return outcomes

    async def _probe_once(self) -> None:
        try:
            async with self._probe_lock:
                await self._pipeline.check_health()
        except OutageError as error:
            self._health.start_outage("inference", format_cli_message(error))
            raise
        self._health.end_outage("inference")


def _is_server_failure(error: BaseException) -> bool:
    return isinstance(error, OutageError) and not isinstance(error, InferenceTimeoutError)
