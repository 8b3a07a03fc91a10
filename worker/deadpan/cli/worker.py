"""`deadpan worker`."""

from deadpan.settings import KafkaSettings, ScoringSettings, TopicSettings, WorkerSettings


def worker(kafka: KafkaSettings, topics: TopicSettings, settings: WorkerSettings, scoring: ScoringSettings) -> None:
    """Consume posts from Kafka and produce their verdicts, until SIGTERM."""
    import asyncio

    from deadpan.observability.log import configure_logging
    from deadpan.service.worker import run_worker

    configure_logging()
    # asyncio.run would also wait for Faust's tasks, which may be blocked on an unreachable broker.
    asyncio.new_event_loop().run_until_complete(run_worker(scoring, kafka, topics, settings))
