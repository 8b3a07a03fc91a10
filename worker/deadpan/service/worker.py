"""The worker's composition root: it checks the servers, builds the agent and runs it."""

import asyncio
import functools
import gc
from contextlib import AsyncExitStack

from deadpan.bootstrap import open_pipeline
from deadpan.cache.redis import RedisCache
from deadpan.concurrency import gather_or_cancel
from deadpan.errors import DeadpanError
from deadpan.kafka.connection import Cluster
from deadpan.kafka.consumer import BatchConsumer
from deadpan.kafka.offsets import initialize_group_offsets, resolve_stop_offsets, wait_until_committed
from deadpan.kafka.producer import ResultProducer
from deadpan.kafka.topic_monitor import open_topic_monitor
from deadpan.observability.log import enable_library_warnings, log
from deadpan.preprocessing.text import prepare_text
from deadpan.service.agent import Agent
from deadpan.service.health import Health, serve_probes
from deadpan.service.lifecycle import run_until_stopped
from deadpan.service.monitoring import monitor_inference, monitor_kafka
from deadpan.service.reconciler import Reconciler
from deadpan.service.repairs import RepairRunner
from deadpan.service.routing import JobRouter
from deadpan.service.scoring import RetryingScorer
from deadpan.service.version_store import VersionStore
from deadpan.settings import KafkaSettings, ScoringSettings, TopicSettings, WorkerSettings

# A batch allocates tens of thousands of containers, which reference counting frees. The default would traverse them.
_GC_THRESHOLD = 100_000
# A shortcode and a look-alike letter, whose tables would otherwise load in the middle of a batch.
_WARM_UP_TEXT = ":joy: l\u043eve"


async def run_worker(
    scoring: ScoringSettings, kafka: KafkaSettings, topics: TopicSettings, settings: WorkerSettings
) -> None:
    """Return after SIGTERM or SIGINT, or at --end. Raises DeadpanError when continuing would lose posts."""
    if topics.input in (topics.output, topics.dead_letters):
        raise DeadpanError("--input must differ from --output and --dead-letters, or the worker would read itself")
    cluster = Cluster(kafka, scoring.security.allow_cleartext_password)
    await cluster.require_topics(topics.get_topics_by_flag())
    stop_offsets = await resolve_stop_offsets(cluster, topics.input, settings.end) if settings.end else None
    await initialize_group_offsets(cluster, settings.group, topics.input, settings.start)
    async with AsyncExitStack() as stack:
        reader = await stack.enter_async_context(cluster.open_reader())
        topic_monitor = await stack.enter_async_context(open_topic_monitor(cluster, topics.get_topics_by_flag()))
        pipeline = await stack.enter_async_context(open_pipeline(scoring))
        metrics = pipeline.metrics
        health = Health(metrics, settings.stall_seconds)
        metrics_port = await stack.enter_async_context(serve_probes(health, metrics, settings))

        redis = RedisCache(scoring.cache, scoring.security, metrics.cache_errors.inc) if scoring.cache.redis else None
        if redis:
            stack.push_async_callback(redis.close)
        input_topic_id = topic_monitor.topic_ids.get(topics.input, b"").hex()
        version_store = VersionStore(redis, f"{topics.input} {input_topic_id} {topics.output}")
        scorer = RetryingScorer(pipeline, health)
        repair_producer = ResultProducer(cluster, topics)
        stack.push_async_callback(repair_producer.close)
        reconciler = Reconciler(topics, reader, pipeline, scorer.score_with_isolation, repair_producer.deliver)
        consumer = BatchConsumer(cluster, settings, topic_monitor, stop_offsets)
        agent = Agent(
            cluster=cluster,
            topics=topics,
            consumer=consumer,
            pipeline=pipeline,
            router=JobRouter(pipeline, scoring.input.parent_lookup),
            scorer=scorer,
            version_store=version_store,
            repairs=RepairRunner(cluster, topics.input, pipeline.mapping, reconciler, version_store),
            health=health,
        )
        consumer.drain = functools.partial(agent.drain, settings.shutdown_seconds)

        stop_requested = asyncio.Event()

        async def stop_at_end() -> None:
            if stop_offsets is not None:
                await wait_until_committed(cluster, settings.group, stop_offsets)
                stop_requested.set()

        async def process_posts() -> None:
            await gather_or_cancel(
                [
                    agent.run(),
                    stop_at_end(),
                    monitor_kafka(consumer, topic_monitor, health, metrics, agent.is_idle),
                    monitor_inference(pipeline, health, agent.is_idle),
                ]
            )

        log.info(
            "Starting",
            model=pipeline.model,
            inference=scoring.triton.triton or "in process, as --triton is not set",
            cache="Redis" if scoring.cache.redis else "in memory, as --redis is not set",
            metrics_port=metrics_port,
        )
        enable_library_warnings()
        prepare_text(_WARM_UP_TEXT, {})
        # These objects live until exit, and a full collection that traversed them would stall a batch.
        gc.freeze()
        gc.set_threshold(_GC_THRESHOLD)
        await run_until_stopped(
            consumer, process_posts, agent.finish_repairs, stop_requested, health, topics.input, settings
        )
    log.info("Stopped")
