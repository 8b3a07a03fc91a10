"""`score`, `sample`, `evaluate` and `replay` on a feed and on ten times as many posts, and `export`."""

import asyncio
import json
import sys
import tempfile
from pathlib import Path

from aiokafka import AIOKafkaProducer

from benchmarks.common import parse_arguments, print_result
from benchmarks.feed import read_feed
from benchmarks.usage import measure_command
from deadpan.stack import kafka
from deadpan.stack.launcher import Stack


async def produce_posts(brokers, topic, posts):
    async with AIOKafkaProducer(bootstrap_servers=brokers) as producer:
        for post in posts:
            await producer.send(topic, json.dumps(post).encode(), post["id"].encode())


def measure_deadpan(*arguments):
    return measure_command(sys.executable, "-m", "deadpan", *arguments)


def format_usage(usage):
    return f"{usage.seconds:.1f} s, {usage.cpu_seconds:.1f} s of CPU, {usage.peak_megabytes:,.0f} MB"


def measure_commands(posts, model, brokers, directory):
    """Return each command's Usage by its name."""
    topic = f"posts-{len(posts)}"
    kafka.create_topics(brokers, [topic])
    asyncio.run(produce_posts(brokers, topic, posts))
    file = directory / f"{topic}.jsonl"
    file.write_text("\n".join(map(json.dumps, posts)))
    commands = {
        "score": [file],
        "sample": [file, f"--out={file}.csv"],
        "evaluate": [file, f"--report={file}.html"],
        "replay": [f"--brokers={brokers}", f"--input={topic}", f"--report={file}.replay.html"],
    }
    return {name: measure_deadpan(name, *arguments, f"--model={model}") for name, arguments in commands.items()}


def main():
    options = parse_arguments(__doc__, posts=500, model="default")
    # The labels are arbitrary, which costs the same.
    feed = read_feed(options.files, 10 * options.posts)
    posts = [post | {"labels": {"sarcastic": index % 3 == 0}} for index, post in enumerate(feed)]
    with tempfile.TemporaryDirectory() as directory, Stack() as stack:
        repository = Path(directory, "repository")
        usage = measure_deadpan("export", options.model, f"--out={repository}", "--media=off")
        print_result("export, text only", format_usage(usage))
        cluster = kafka.Kafka(stack.directory)
        stack.launch(*cluster.servers)
        brokers = cluster.addresses["PLAINTEXT"]
        small = measure_commands(posts[: options.posts], repository, brokers, Path(directory))
        large = measure_commands(posts, repository, brokers, Path(directory))
    for name in small:
        print_result(f"{name}, {options.posts:,} posts", format_usage(small[name]))
        print_result(f"{name}, {len(posts):,} posts", format_usage(large[name]))
        marginal_seconds = (large[name].cpu_seconds - small[name].cpu_seconds) / (len(posts) - options.posts)
        print_result(f"{name}, CPU for each further post", f"{marginal_seconds * 1e6:,.0f} µs")


if __name__ == "__main__":
    main()
