"""Every use of a private member of Faust or aiokafka, written for the versions that `pyproject.toml` pins.

Faust runs the agent, group membership, rebalances and the commit timer. Its own record delivery cannot skip aborted
transactions, commit across offset gaps or bound memory by bytes, so FaustConsumer turns it off.
"""

import asyncio
import functools
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import aiokafka.client
import aiokafka.codec
import faust
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.errors import NodeNotReadyError
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.produce import ProduceRequest
from faust.app import base as faust_base
from faust.transport.drivers import aiokafka as driver

# aiokafka has no `allow.auto.create.topics`. A broker would recreate a deleted topic with its default configuration.
aiokafka.client.MetadataRequest = functools.partial(MetadataRequest, allow_auto_topic_creation=False)
# aiokafka has no `compression.lz4.level`. Its level 9 is LZ4 HC, while Java's client uses the fast compressor.
aiokafka.codec.lz4_encode.__defaults__ = (1,)
# It logs a missing topic a thousand times a second. TopicMonitor reports it once.
logging.getLogger("aiokafka.cluster").setLevel(logging.CRITICAL)


async def fetch_partition_ids(consumer: AIOKafkaConsumer, topic: str) -> set[int]:
    """Return the topic's partition ids, or an empty set if it does not exist."""
    metadata = await consumer._client.fetch_all_metadata()
    return metadata.partitions_for_topic(topic) or set()


def guard_produce_requests(producer: AIOKafkaProducer, before_send: Callable[[], Awaitable[None]]) -> None:
    """Await `before_send` as the last step before each produce request, including aiokafka's own retries."""
    client = producer.client
    send = client.send

    async def send_guarded(node_id: int, request: Any, **options: Any) -> Any:
        if isinstance(request, ProduceRequest):
            if not await client.ready(node_id):
                raise NodeNotReadyError
            await before_send()
        return await send(node_id, request, **options)

    client.send = send_guarded


async def abort_producer(producer: AIOKafkaProducer) -> None:
    """Close the producer's connections without flushing it."""
    await producer._sender.close()
    await producer.client.close()


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        app: Any = self.app
        return AIOKafkaConsumer(**app.consumer_options)

    def verify_event_path(self, now: float, tp: Any) -> None:
        """Disabled: it monitors Faust's acks, which are not used."""


class FaustConsumer(driver.Consumer):
    """Faust's consumer without record delivery. `client` belongs to another thread: await it with `run_in_thread`."""

    on_revoke: Callable[[], Awaitable[None]]
    """Awaited before a rebalance takes the partitions away."""
    on_commit: Callable[[], Awaitable[bool]]
    """Awaited once per commit interval. Returns whether it committed."""

    @property
    def is_started(self) -> bool:
        return self._thread._consumer is not None

    @property
    def client(self) -> AIOKafkaConsumer:
        return self._thread._ensure_consumer()

    def get_assignment_token(self) -> Any:
        """Return an object that is replaced by each rebalance, or None before the first one."""
        subscription = self.client._subscription.subscription if self.is_started else None
        return subscription and subscription.assignment

    def get_generation(self) -> int | None:
        """Return the group's generation, or None while this consumer is not a member."""
        generation: int = self.client._coordinator.generation
        return generation if generation >= 0 else None

    def get_positions(self) -> dict[TopicPartition, int]:
        """Return the next offset to fetch in each partition. Call it in the consumer's thread."""
        consumed = self.get_assignment_token().all_consumed_offsets()
        return {partition: position.offset for partition, position in consumed.items()}

    def run_in_thread[Result](self, coroutine: Coroutine[Any, Any, Result]) -> Awaitable[Result]:
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, self._thread.thread_loop))

    async def wait_empty(self) -> None:
        await self.on_revoke()

    async def force_commit(self, topics: Any = None, start_new_transaction: bool = True) -> bool:
        return await self.on_commit()

    async def perform_seek(self) -> None:
        """Disabled: aiokafka starts each assignment at its committed offsets."""

    async def _drain_messages(self, fetcher: Any) -> None:
        """Disabled: the agent fetches when it has capacity."""

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)


class FaustApp(faust.App):
    """A Faust app with a FaustConsumer, and without a producer, tables or a web server."""

    class BootStrategy(faust_base.BootStrategy):
        enable_kafka_producer = False
        enable_web = False

    def __init__(self, consumer_options: dict[str, Any]) -> None:
        self.consumer_options = consumer_options
        super().__init__(
            "deadpan",
            loop=asyncio.get_running_loop(),
            key_serializer="raw",
            value_serializer="raw",
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
            broker_commit_interval=1.0,
            stream_recovery_delay=0,
        )

    def _new_consumer(self) -> FaustConsumer:
        return FaustConsumer(
            self.transport,
            callback=self.topics.on_message,
            on_partitions_revoked=self._on_partitions_revoked,
            on_partitions_assigned=self._on_partitions_assigned,
            beacon=self.beacon,
            loop=self.loop,
        )

    def _create_directories(self) -> None:
        """Disabled: there are no tables to store."""
