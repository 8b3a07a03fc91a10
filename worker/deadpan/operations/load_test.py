"""A load test of a running deployment: it produces posts at a fixed rate and measures each verdict's latency."""

import asyncio
import itertools
import time
import uuid
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from pydantic_core import to_json

from deadpan.concurrency import gather_or_cancel
from deadpan.kafka.connection import Cluster, list_partitions, stop_client

# Posts that are due within this interval are sent together, like a producer's linger. The wait counts as latency.
_LINGER_SECONDS = 0.02


async def run_load_test(
    cluster: Cluster,
    input_topic: str,
    output_topic: str,
    contents: Iterable[dict[str, Any]],
    rate: float,
    seconds: float,
    timeout_seconds: float,
) -> dict[str, Any]:
    """Return the JSON of `deadpan bench`. A post is lost if it has no verdict `timeout_seconds` after the load ends."""
    await cluster.require_topics({"--input": input_topic, "--output": output_topic})
    prefix = f"deadpan-bench-{uuid.uuid4().hex[:8]}-"
    post_count = max(1, round(rate * seconds))
    arrival_times: dict[int, float] = {}
    verdict_counts = Counter[int]()

    async def send_posts(producer: AIOKafkaProducer) -> None:
        for index, content in zip(range(post_count), itertools.cycle(contents)):
            delay = start_time + index / rate - time.monotonic()
            if delay > 0:
                await asyncio.sleep(max(delay, _LINGER_SECONDS))
            post = content | {"id": f"{prefix}{index}", "meta": {"deadpan_bench": True}}
            await producer.send(input_topic, to_json(post), f"{prefix}{index}".encode())

    async def receive_verdicts(consumer: AIOKafkaConsumer) -> None:
        while len(arrival_times) < post_count:
            for messages in (await consumer.getmany(timeout_ms=100)).values():
                now = time.monotonic()
                for message in messages:
                    if message.key and message.key.startswith(prefix.encode()):
                        index = int(message.key[len(prefix) :])
                        verdict_counts[index] += 1
                        arrival_times.setdefault(index, now)

    async with cluster.open_reader() as consumer:
        partitions = await list_partitions(consumer, output_topic, "--output")
        consumer.assign(partitions)
        for partition, offset in (await consumer.end_offsets(partitions)).items():
            consumer.seek(partition, offset)
        producer = AIOKafkaProducer(**cluster.client_options, enable_idempotence=True)
        try:
            await producer.start()
            await producer.partitions_for(input_topic)
            start_time = time.monotonic()
            await asyncio.wait_for(
                gather_or_cancel([send_posts(producer), receive_verdicts(consumer)]), seconds + timeout_seconds
            )
        except TimeoutError:
            pass
        finally:
            await stop_client(producer)

    # Measured from each post's scheduled time, which avoids coordinated omission.
    latencies = [1000 * (arrival - start_time - index / rate) for index, arrival in arrival_times.items()]
    percentiles = {"p50": 50, "p90": 90, "p99": 99, "max": 100}
    return {
        "sent": post_count,
        "answered": len(arrival_times),
        "lost": post_count - len(arrival_times),
        "repeats": verdict_counts.total() - len(verdict_counts),
        "posts_per_second": round(
            len(arrival_times) / max(seconds, max(arrival_times.values(), default=0) - start_time), 1
        ),
        "latency_ms": {
            name: round(float(np.percentile(latencies, rank)), 1) if latencies else None
            for name, rank in percentiles.items()
        },
    }
