"""`deadpan doctor`."""

import typer

from deadpan.cli.kafka_options import Group
from deadpan.settings import KafkaSettings, ScoringSettings, TopicSettings
from deadpan.settings.kafka import DEFAULT_GROUP


def doctor(kafka: KafkaSettings, topics: TopicSettings, scoring: ScoringSettings, group: Group = DEFAULT_GROUP) -> None:
    """Check a deployment's brokers, topics, models and cache, and print what to fix."""
    import asyncio

    from deadpan.observability.log import configure_logging
    from deadpan.operations.doctor import run_checks

    async def print_results() -> bool:
        all_passed = True
        async for result in run_checks(scoring, kafka, topics, group):
            print(f"{'ok ' if result.passed else 'FIX'}  {result.message}", flush=True)
            all_passed &= result.passed
        return all_passed

    configure_logging()
    if not asyncio.run(print_results()):
        raise typer.Exit(1)
