"""Kafka to Kafka through Triton and Redis, with every server on the same cores."""

import argparse
import asyncio
import itertools
import json
import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil
from tests.support.commands import DEADPAN, run_deadpan
from tests.support.media_server import serve_media
from tests.support.streams import Streams, Worker

from benchmarks.common import print_result
from benchmarks.feed import read_feed
from deadpan.kafka.connection import list_partitions
from deadpan.kafka.reader import read_messages_at
from deadpan.operations.load_test import run_load_test
from deadpan.stack import kafka, redis, triton
from deadpan.stack.launcher import Stack
from deadpan.stack.server import Server

DRAIN_TIMEOUT_SECONDS = 1_800
POLL_SECONDS = 0.25
LATENCY_SECONDS = 15
CACHED_POST_COUNT = 20_000


class Deployment(NamedTuple):
    stack: Stack
    streams: Streams
    worker: Worker
    redis: Server
    media_server: object


class Drain(NamedTuple):
    posts_per_second: float
    cpu_microseconds: float
    """The worker's own, per post."""


@contextmanager
def deploy(stack, brokers, command, model, media="off"):
    """Yield a warm worker of `command`, with its own export of `model`, Triton, Redis and topics."""
    with Stack() as servers, serve_media() as media_server:
        repository = servers.directory / "repository"
        export = [*command, "export", model, f"--out={repository}", f"--media={media}"]
        subprocess.run(export, check=True, stdout=subprocess.DEVNULL)
        triton_server = triton.Triton(servers.directory, repository)
        redis_server = redis.Redis(servers.directory)
        servers.launch(triton_server, redis_server)
        streams = Streams(brokers, stack.directory, 4, triton=triton_server.address, redis=redis_server.url)
        try:
            worker = streams.start_worker(command=command, session_seconds=120, media_hosts=media_server.host)
            deployment = Deployment(stack, streams, worker.wait_until_ready(), redis_server, media_server)
            measure_drain(deployment, [{"id": f"warm-{n}", "text": f"warming up {n}"} for n in range(300)])
            yield deployment
        finally:
            streams.close()


def measure_drain(deployment, posts):
    """Time a backlog that is produced while the worker is paused, up to the Kafka timestamp of its last verdict."""
    streams = deployment.streams
    process = psutil.Process(deployment.worker.process.pid)
    process.suspend()
    streams.send(posts)
    initial_cpu_seconds = sum(process.cpu_times()[:2])

    async def resume_and_wait():
        async with streams.cluster.open_reader() as consumer:
            partitions = await list_partitions(consumer, streams.topics["output"], "output")
            expected_count = sum((await consumer.end_offsets(partitions)).values()) + len(posts)
            process.resume()
            start_time = time.time()
            async with asyncio.timeout(DRAIN_TIMEOUT_SECONDS):
                while sum((ends := await consumer.end_offsets(partitions)).values()) < expected_count:
                    assert deployment.worker.process.poll() is None, deployment.worker.log
                    await asyncio.sleep(POLL_SECONDS)
            cpu_seconds = sum(process.cpu_times()[:2]) - initial_cpu_seconds
            last = await read_messages_at(consumer, [(partition, end - 1) for partition, end in ends.items() if end])
            seconds = max(message.timestamp for message in last.values()) / 1000 - start_time
            return Drain(len(posts) / seconds, 1e6 * cpu_seconds / len(posts))

    return asyncio.run(resume_and_wait())


def measure_latency(deployment, posts, rate, seconds):
    """Return the percentiles of `deadpan bench`, in ms. A suffix keeps the posts from being cached."""
    streams = deployment.streams
    suffix = os.urandom(2).hex()
    contents = [post | {"text": f"{post['text']} {suffix}"} for post in posts[: round(rate * seconds) + 1]]
    topics = (streams.topics["input"], streams.topics["output"])
    result = asyncio.run(run_load_test(streams.cluster, *topics, contents, rate, seconds, 120))
    assert not result["lost"], result
    return result["latency_ms"]


def get_peak_megabytes(deployment):
    status = Path(f"/proc/{deployment.worker.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def repeat_posts(posts, count):
    return [post | {"id": str(index)} for index, post in zip(range(count), itertools.cycle(posts))]


def measure_speed(deployment, posts, count):
    cold = measure_drain(deployment, posts[:count])
    yield "Cold cache, posts/s", cold.posts_per_second
    yield "Cold cache, the worker's own CPU in µs a post", cold.cpu_microseconds
    cached = measure_drain(deployment, repeat_posts(posts[:count], CACHED_POST_COUNT))
    yield "Cached, posts/s", cached.posts_per_second
    yield "Cached, the worker's own CPU in µs a post", cached.cpu_microseconds
    for name, rate, seconds in (("Half the top rate", cold.posts_per_second / 2, LATENCY_SECONDS), ("Idle", 5, 6)):
        latency = measure_latency(deployment, posts[count:], rate, seconds)
        yield f"{name}, post to verdict, p50 in ms", latency["p50"]
        yield f"{name}, post to verdict, p99 in ms", latency["p99"]
    yield "The worker's peak memory, MB", get_peak_megabytes(deployment)


def measure_isolation(deployment, posts, _):
    """The latency of the same text posts while a slow post arrives at each interval."""
    create_media = deployment.media_server.create_media
    slow_posts = {
        "nothing": (None, 1),
        "50,000 emojis every 6 s": (lambda: {"text": "".join(random.choices("🙃😂🔥🎉😭🤔", k=50_000))}, 6),
        "a hanging URL every 6 s": (lambda: {"text": "look", "media": create_media("/hang")}, 6),
        "a 404 after 3 s, every second": (lambda: {"text": "look", "media": create_media("/slow/3")}, 1),
    }
    for name, (create_post, interval_seconds) in slow_posts.items():
        with ThreadPoolExecutor(1) as executor:
            latency = executor.submit(measure_latency, deployment, posts, 20, LATENCY_SECONDS)
            while wait([latency], interval_seconds).not_done:
                if create_post:
                    deployment.streams.send([{"id": os.urandom(8).hex(), **create_post()}])
        yield f"Text at 20 posts/s beside {name}, p99 in ms", latency.result()["p99"]
        deployment.streams.wait_until_committed(600)


def measure_replay(deployment, posts, count):
    measure_drain(deployment, repeat_posts(posts[:count], CACHED_POST_COUNT))
    options = {name: deployment.streams.options[name] for name in ("brokers", "input", "triton", "redis")}
    start_time = time.perf_counter()
    replayed_count = json.loads(run_deadpan("replay", json=True, **options).stdout)["scored"]
    yield "This checkout's replay from the cache, posts/s", replayed_count / (time.perf_counter() - start_time)


def measure_hung_redis(deployment, posts, count):
    deployment.redis.process.send_signal(signal.SIGSTOP)
    yield "Redis hung, posts/s", measure_drain(deployment, posts[:count]).posts_per_second
    deployment.redis.process.send_signal(signal.SIGCONT)


def measure_memory(deployment, posts, count):
    # Cached texts, because the worker's memory does not depend on cache hits and they are much faster.
    measure_drain(deployment, repeat_posts(posts[:count], 300_000))
    yield "Peak memory after a backlog of 300,000 posts, MB", get_peak_megabytes(deployment)
    measure_drain(deployment, [{"id": n, "text": "big", "unknown": os.urandom(500_000).hex()} for n in range(1_000)])
    yield "Peak memory after a backlog of 1,000 records of 1 MB, MB", get_peak_megabytes(deployment)


def measure_stock(deployment, posts, _):
    stack = deployment.stack
    streams = Streams(deployment.streams.brokers, stack.directory, partitions=1)
    streams.send(sample := posts[:192])
    command = [sys.executable, "-m", "benchmarks.stock_worker", streams.brokers, *list(streams.topics.values())[:2]]
    stack.launch(stock_worker := Server("stock", command, stack.directory, "", {"PYTHONPATH": str(Path.cwd())}))
    while len(streams.read_messages("output")) < len(sample):
        if not stock_worker.is_running():
            raise stock_worker.create_error("has stopped")
        time.sleep(5)
    stock_worker.kill()
    # The first batch's verdicts mark the start, so loading the models isn't counted.
    times = sorted(message.timestamp for message in streams.read_messages("output"))[31:]
    yield "The stock peer in a Faust agent, posts/s", 1000 * (len(times) - 1) / (times[-1] - times[0])


SECTIONS = {
    "speed": measure_speed,
    "isolation": measure_isolation,
    "replay": measure_replay,
    "hung-redis": measure_hung_redis,
    "memory": measure_memory,
    "stock": measure_stock,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="JSON Lines files of real posts, or directories of them")
    parser.add_argument("--posts", type=int, default=3_000, help="the size of the cold backlog")
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=["speed"])
    parser.add_argument("--model", default="default")
    parser.add_argument("--baseline", help="the `deadpan` program of another checkout, to compare `speed` with")
    options = parser.parse_args()
    posts = read_feed(options.files, options.posts + 10_000)
    with Stack() as stack:
        cluster = kafka.Kafka(stack.directory)
        stack.launch(*cluster.servers)
        brokers = cluster.addresses["PLAINTEXT"]
        baseline = {}
        if options.baseline:
            with deploy(stack, brokers, [options.baseline], "default") as deployment:
                baseline = dict(measure_speed(deployment, posts, options.posts))
        media = "on" if "isolation" in options.sections else "off"
        with deploy(stack, brokers, DEADPAN, options.model, media) as deployment:
            for section in options.sections:
                for name, value in SECTIONS[section](deployment, posts, options.posts):
                    ratio = f", {value / baseline[name]:.2f} × {baseline[name]:,.0f}" if name in baseline else ""
                    print_result(name, f"{value:,.0f}{ratio}")


if __name__ == "__main__":
    main()
