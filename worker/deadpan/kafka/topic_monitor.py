"""Detecting that a topic was deleted or recreated while the worker runs."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

from aiokafka import AIOKafkaClient
from aiokafka.errors import KafkaConnectionError, KafkaError

from deadpan.errors import DeadpanError
from deadpan.kafka.connection import Cluster
from deadpan.kafka.topic_ids import fetch_topic_ids

_BROKER_TIMEOUT_SECONDS = 2.0
# A broker that has just started may not know every topic yet.
_MISSING_TOPIC_GRACE_SECONDS = 3.0


class TopicMonitor:
    """Compares the topics' ids with those at startup. Before Kafka 2.8 there are none, so it sees only a deletion."""

    def __init__(self, client: AIOKafkaClient, topics_by_flag: Mapping[str, str]) -> None:
        self._client = client
        self._topics_by_flag = topics_by_flag
        self._preferred_node_id: int | None = None
        self._missing_since: dict[str, float] = {}
        self.topic_ids: dict[str, bytes] = {}

    async def check_topics(self) -> bool:
        """Return whether every topic is present and unchanged.

        Raises DeadpanError if one was deleted or recreated, and KafkaError if no broker responds.
        """
        topic_ids = await self._fetch_topic_ids()
        for flag, topic in self._topics_by_flag.items():
            if topic in topic_ids:
                self._missing_since.pop(topic, None)
                if self.topic_ids.setdefault(topic, topic_ids[topic]) != topic_ids[topic]:
                    raise _create_topic_error(flag, topic, "deleted and recreated")
            elif (
                time.monotonic() - self._missing_since.setdefault(topic, time.monotonic())
                > _MISSING_TOPIC_GRACE_SECONDS
            ):
                raise _create_topic_error(flag, topic, "deleted")
        return not self._missing_since

    async def _fetch_topic_ids(self) -> dict[str, bytes]:
        node_ids = [broker.nodeId for broker in self._client.cluster.brokers()]
        for node_id in sorted(node_ids, key=lambda candidate: candidate != self._preferred_node_id):
            with suppress(KafkaError, TimeoutError):
                async with asyncio.timeout(_BROKER_TIMEOUT_SECONDS):
                    topic_ids = await fetch_topic_ids(self._client, node_id, set(self._topics_by_flag.values()))
                self._preferred_node_id = node_id
                return topic_ids
        self._client.force_metadata_update()
        raise KafkaConnectionError("no broker returned topic metadata")


@asynccontextmanager
async def open_topic_monitor(cluster: Cluster, topics_by_flag: Mapping[str, str]) -> AsyncIterator[TopicMonitor]:
    """Yield a monitor that has recorded the topics' current ids."""
    client = AIOKafkaClient(**cluster.client_options)
    try:
        await client.bootstrap()
        client.set_topics(list(topics_by_flag.values()))
        monitor = TopicMonitor(client, topics_by_flag)
        await monitor.check_topics()
        yield monitor
    finally:
        await client.close()


def _create_topic_error(flag: str, topic: str, change: str) -> DeadpanError:
    remedy = (
        "restart with --start earliest to read the new topic from its first record"
        if flag == "--input"
        else "check its cleanup.policy and restart. Its earlier records are gone unless you reset the group's offsets"
    )
    return DeadpanError(f"{flag}: the topic {topic} was {change}. Stopping without a commit: once it exists, {remedy}")
