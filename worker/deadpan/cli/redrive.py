"""`deadpan redrive`."""

import json
from typing import Annotated

import typer

from deadpan.settings import KafkaSettings, ScoringSettings, TopicSettings


def redrive(
    kafka: KafkaSettings,
    topics: TopicSettings,
    scoring: ScoringSettings,
    since: Annotated[str, typer.Option(help="Read only dead letters and verdicts from this time on.")] = "earliest",
) -> None:
    """Rescore dead letters, and verdicts with a retryable skip. Prints the count of each result as JSON."""
    import asyncio

    from deadpan.kafka.connection import Cluster
    from deadpan.observability.log import configure_logging
    from deadpan.operations.redrive.run import run_redrive

    configure_logging()
    cluster = Cluster(kafka, scoring.security.allow_cleartext_password)
    print(json.dumps(asyncio.run(run_redrive(cluster, topics, scoring, since))))
