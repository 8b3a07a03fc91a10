"""`deadpan bench`."""

import itertools
import json
from pathlib import Path
from typing import Annotated

import typer

from deadpan.cli.kafka_options import InputTopic, OutputTopic
from deadpan.errors import DeadpanError
from deadpan.settings import InputSettings, KafkaSettings, SecuritySettings
from deadpan.settings.kafka import DEFAULT_INPUT_TOPIC, DEFAULT_OUTPUT_TOPIC

_MAX_POST_COUNT = 10_000_000


def bench(
    kafka: KafkaSettings,
    security: SecuritySettings,
    input: InputTopic = DEFAULT_INPUT_TOPIC,
    output: OutputTopic = DEFAULT_OUTPUT_TOPIC,
    rate: Annotated[float, typer.Option(help="Posts per second.", min=0.01)] = 100,
    seconds: Annotated[float, typer.Option(help="The duration of the load.", min=0.1)] = 10,
    timeout_seconds: Annotated[
        float, typer.Option("--patience", help="The timeout after the load, in seconds. Later posts are lost.", min=0)
    ] = 30,
    posts: Annotated[Path | None, typer.Option(help="Send this file's texts instead of generated ones.")] = None,
    column: Annotated[list[str] | None, typer.Option(help="text=NAME names the column of --posts.")] = None,
    max_p99: Annotated[float | None, typer.Option(help="Fail if the p99 latency is over this many ms.")] = None,
    min_rate: Annotated[float | None, typer.Option(help="Fail if the throughput is below this many posts/s.")] = None,
) -> None:
    """Load-test a running deployment. Prints throughput, latency, losses and duplicates as JSON. Fails on any loss."""
    import asyncio

    from deadpan.files.reader import read_labelled_posts
    from deadpan.kafka.connection import Cluster
    from deadpan.observability.log import configure_logging
    from deadpan.operations.load_test import run_load_test
    from deadpan.samples import generate_texts

    configure_logging()
    post_count = max(1, round(rate * seconds))
    if post_count > _MAX_POST_COUNT:
        raise DeadpanError(f"--rate times --seconds must be at most {_MAX_POST_COUNT:,}")
    mapping = InputSettings(column=column).load_mapping()
    source = (
        (post.model_dump(include={"text", "context"}) for post, _ in read_labelled_posts(posts, mapping=mapping))
        if posts
        else ({"text": text} for text in generate_texts())
    )
    contents = list(itertools.islice(source, post_count))
    if not contents:
        raise DeadpanError(f"--posts: {posts} has no posts")
    cluster = Cluster(kafka, security.allow_cleartext_password)
    result = asyncio.run(run_load_test(cluster, input, output, contents, rate, seconds, timeout_seconds))
    print(json.dumps(result))
    if result["lost"]:
        raise DeadpanError(f"{result['lost']} posts got no verdict before the timeout")
    if max_p99 is not None and result["latency_ms"]["p99"] > max_p99:
        raise DeadpanError(f"the p99 latency of {result['latency_ms']['p99']} ms is over --max-p99")
    if min_rate is not None and result["posts_per_second"] < min_rate:
        raise DeadpanError(f"the throughput of {result['posts_per_second']} posts/s is below --min-rate")
