"""Background checks of Kafka and Triton, so that an outage shows even while no record is being processed."""

import asyncio
from collections.abc import Callable

from aiokafka.errors import KafkaError

from deadpan.errors import OutageError, format_cli_message
from deadpan.kafka.consumer import BatchConsumer
from deadpan.kafka.topic_monitor import TopicMonitor
from deadpan.observability.metrics import Metrics
from deadpan.pipeline.pipeline import Pipeline
from deadpan.service.health import Health

_KAFKA_INTERVAL_SECONDS = 1.0
_INFERENCE_INTERVAL_SECONDS = 2.0
_PROBE_TIMEOUT_SECONDS = 10.0


async def monitor_kafka(
    consumer: BatchConsumer, topic_monitor: TopicMonitor, health: Health, metrics: Metrics, is_idle: Callable[[], bool]
) -> None:
    """Update the consumer lag for ever. Raises DeadpanError if a topic is deleted or recreated."""
    while True:
        try:
            has_all_topics = await topic_monitor.check_topics()
            lag = await consumer.fetch_lag() if has_all_topics else {}
        except (KafkaError, TimeoutError) as error:
            health.start_outage("kafka", type(error).__name__)
        else:
            health.end_outage("kafka")
            metrics.lag.clear()
            for partition, offset_count in lag.items():
                metrics.lag.labels(*partition).set(offset_count)
            if is_idle() and not any(lag.values()):
                health.record_progress()
        await asyncio.sleep(_KAFKA_INTERVAL_SECONDS)


async def monitor_inference(pipeline: Pipeline, health: Health, is_idle: Callable[[], bool]) -> None:
    """Probe Triton whenever no output is being delivered, which detects a hung call before its timeout."""
    while pipeline.is_remote:
        await asyncio.sleep(_INFERENCE_INTERVAL_SECONDS)
        if is_idle() or health.seconds_without_progress > _INFERENCE_INTERVAL_SECONDS:
            try:
                await asyncio.wait_for(pipeline.check_health(), _PROBE_TIMEOUT_SECONDS)
            except (OutageError, TimeoutError) as error:
                health.start_outage("inference", format_cli_message(error) or "Triton does not respond")
            else:
                if is_idle():
                    health.end_outage("inference")
