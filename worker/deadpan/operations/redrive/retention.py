"""How far back the output topic is certain to hold every tombstone."""

import math
import time

from aiokafka import AIOKafkaConsumer

from deadpan.kafka.connection import Cluster, list_partitions


async def fetch_complete_since(cluster: Cluster, reader: AIOKafkaConsumer, topic: str) -> float:
    """Return the timestamp, in milliseconds, since which no post's last output can have expired from `topic`."""
    config = await cluster.fetch_topic_config(topic)
    if not config:
        return math.inf
    now = time.time() * 1000
    complete_since = now - int(config["delete.retention.ms"]) if "compact" in config["cleanup.policy"] else 0
    partitions = await list_partitions(reader, topic, "--output")
    reader.assign(partitions)
    truncated = [partition for partition, offset in (await reader.beginning_offsets(partitions)).items() if offset]
    first_records = await reader.offsets_for_times(dict.fromkeys(truncated, 0)) if truncated else {}
    reader.unsubscribe()
    return max([complete_since, *(record.timestamp if record else now for record in first_records.values())])
