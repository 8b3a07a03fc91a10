"""Producing output messages, and waiting for the broker to acknowledge each one."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Sequence

from aiokafka import AIOKafkaProducer, errors
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_fixed

from deadpan.errors import OutageError
from deadpan.kafka.circuit_breaker import ProduceCircuitBreaker
from deadpan.kafka.compat import abort_producer, guard_produce_requests
from deadpan.kafka.connection import Cluster, discard_result, stop_client
from deadpan.kafka.output import OutputEncoder, OutputMessage
from deadpan.kafka.record_batches import pack_messages
from deadpan.observability.log import log
from deadpan.settings import TopicSettings

_SIZE_ERRORS = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)
_SEND_ERRORS = (errors.KafkaError, OSError)
# An idempotent producer retries indefinitely, so it is replaced after this timeout.
_SEND_TIMEOUT_SECONDS = 30.0
_RETRY_DELAY_SECONDS = 0.5


class ResultProducer:
    """Delivers output messages in order, at least once. `before_send` is awaited before each produce request."""

    def __init__(
        self, cluster: Cluster, settings: TopicSettings, before_send: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        self._before_send = before_send
        self._delivery_lock = asyncio.Lock()
        self.encoder = OutputEncoder(settings)
        self._cluster = cluster
        self._max_message_bytes = settings.max_message_bytes
        self._producer: AIOKafkaProducer | None = None
        self._known_topics: set[str] = set()

    async def deliver(self, messages: Sequence[OutputMessage]) -> list[OutputMessage]:
        """Return the acknowledged message for each of `messages`, which is a substitute if it was too large.

        Blocks during an outage. Raises DeadpanError if Kafka rejects a write permanently.
        """
        delivered: list[OutputMessage] = []
        pending = list(messages)
        circuit_breaker = ProduceCircuitBreaker()
        async for attempt in AsyncRetrying(
            retry=retry_if_exception_type(_SEND_ERRORS), wait=wait_fixed(_RETRY_DELAY_SECONDS), before_sleep=_log_retry
        ):
            with attempt:
                delivered_count = len(delivered)
                try:
                    async with self._delivery_lock:
                        await self._send_shrinking_oversized(pending, delivered)
                except _SEND_ERRORS as error:
                    circuit_breaker.record_failure(error, pending[0].topic, len(delivered) > delivered_count)
                    raise
        return delivered

    async def deliver_with_timeout(self, messages: Sequence[OutputMessage]) -> list[OutputMessage]:
        """Like `deliver`, but raises OutageError after a minute."""
        try:
            return await asyncio.wait_for(self.deliver(messages), 2 * _SEND_TIMEOUT_SECONDS)
        except TimeoutError:
            raise OutageError(f"--brokers: {self._cluster.brokers} did not acknowledge a write in time") from None

    async def close(self) -> None:
        """Discard unsent messages and disconnect. The next delivery reconnects."""
        producer = self._producer
        self._producer = None
        self._known_topics = set()
        if producer:
            await stop_client(producer, 0.5)
            await abort_producer(producer)

    async def _send_shrinking_oversized(self, pending: list[OutputMessage], delivered: list[OutputMessage]) -> None:
        window_size = len(pending)
        while pending:
            try:
                await self._send(pending, delivered, window_size)
                window_size *= 2
            except _SIZE_ERRORS:
                # The broker rejects a whole batch, so only a message that was sent alone is known to be too large.
                if window_size == 1:
                    pending[0] = self.encoder.shrink(pending[0])
                window_size = 1

    async def _send(self, pending: list[OutputMessage], delivered: list[OutputMessage], count: int) -> None:
        """Send up to `count` of `pending`, and move those before the first failure to `delivered`.

        It stops before a topic that is new to the producer, so that an error in its metadata belongs to `pending[0]`.
        """
        acknowledgements: list[asyncio.Future[object]] = []
        acknowledged_count = 0
        try:
            async with asyncio.timeout(_SEND_TIMEOUT_SECONDS):
                producer = self._producer or await self._connect()
                self._known_topics.add(pending[0].topic)
                messages = [*itertools.takewhile(lambda message: message.topic in self._known_topics, pending[:count])]
                partitions_by_topic = {name: sorted(await producer.partitions_for(name)) for name in self._known_topics}
                batches = pack_messages(producer, messages, partitions_by_topic)
                for _, topic, partition, builder in batches:
                    acknowledgements.append(await producer.send_batch(builder, topic, partition=partition))
                for batch, acknowledgement in zip(batches, acknowledgements, strict=True):
                    acknowledged_count = batch.first_index
                    await acknowledgement
                acknowledged_count = len(messages)
        except _SEND_ERRORS:
            # A failure leaves a gap in the producer's sequence numbers.
            await self.close()
            raise
        finally:
            for acknowledgement in acknowledgements:
                acknowledgement.add_done_callback(discard_result)
            delivered += pending[:acknowledged_count]
            del pending[:acknowledged_count]

    async def _connect(self) -> AIOKafkaProducer:
        self._producer = AIOKafkaProducer(
            **self._cluster.client_options,
            enable_idempotence=True,
            compression_type=self._cluster.compression_type,
            max_batch_size=min(256 * 1024, self._max_message_bytes),
            max_request_size=self._max_message_bytes,
        )
        if self._before_send:
            guard_produce_requests(self._producer, self._before_send)
        await self._producer.start()
        return self._producer


def _log_retry(state: RetryCallState) -> None:
    log.warning("Delivery failed; retrying", cause=type(state.outcome and state.outcome.exception()).__name__)
