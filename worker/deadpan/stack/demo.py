"""The demo: sample posts through a local stack and a worker, and their verdicts from the output topic."""

import asyncio
import json
import sys
import time
from pathlib import Path
from typing import Any

from aiokafka import AIOKafkaProducer

from deadpan.errors import format_flag
from deadpan.kafka.connection import Cluster
from deadpan.kafka.reader import iterate_blocking, read_range
from deadpan.observability.console import console
from deadpan.samples import DEMO_POSTS
from deadpan.schemas.verdict import Verdict
from deadpan.settings import KafkaSettings, TopicSettings
from deadpan.stack.kafka import create_topics
from deadpan.stack.launcher import Stack
from deadpan.stack.server import Server

_TIMEOUT_SECONDS = 180


def run_demo(repository: Path) -> list[tuple[str, Verdict]]:
    """Return the text and the verdict of each demo post."""
    topics = TopicSettings()
    with Stack() as stack:
        console.print("Starting Kafka, Redis and Triton")
        addresses = stack.launch_all(repository)
        brokers = str(addresses["brokers"])
        create_topics(brokers, list(topics.get_topics_by_flag().values()))
        options = [
            f"{format_flag(name)}={addresses[name]}" for name in ("brokers", "redis", "triton") if addresses[name]
        ]
        console.print(f"Starting deadpan worker {' '.join(options)}")
        command = [sys.executable, "-m", "deadpan", "worker", *options, f"--model={repository}", "--metrics-port=0"]
        worker = Server("worker", command, stack.directory, "Starting")
        stack.launch(worker)
        posts = [{"id": index, **post} for index, post in enumerate(DEMO_POSTS)]
        asyncio.run(_produce_posts(brokers, topics.input, posts))

        cluster = Cluster(KafkaSettings(brokers=brokers))
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while worker.is_running() and time.monotonic() < deadline:
            messages = iterate_blocking(read_range(cluster, topics.output, "--output"))
            verdicts = {int(message.key): json.loads(message.value) for message in messages}
            if len(verdicts) == len(DEMO_POSTS):
                return [(post["text"], verdicts[index]) for index, post in enumerate(DEMO_POSTS)]
            time.sleep(0.3)
        raise worker.create_error("did not score every post")


async def _produce_posts(brokers: str, topic: str, posts: list[dict[str, Any]]) -> None:
    async with AIOKafkaProducer(bootstrap_servers=brokers) as producer:
        for post in posts:
            await producer.send_and_wait(topic, json.dumps(post).encode(), str(post["id"]).encode())
