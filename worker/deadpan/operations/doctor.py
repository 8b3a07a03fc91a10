"""Checking a deployment's brokers, topics, models and cache."""

import secrets
from collections import Counter
from collections.abc import AsyncIterator, Awaitable
from typing import NamedTuple

from deadpan.bootstrap import open_pipeline
from deadpan.cache.protocol import compute_cache_key
from deadpan.cache.redis import RedisCache
from deadpan.errors import DeadpanError, InferenceError, format_cli_message
from deadpan.kafka.connection import Cluster, list_partitions
from deadpan.kafka.messages import MessageParser
from deadpan.kafka.reader import read_offsets
from deadpan.schemas.content_check import ContentCheck
from deadpan.schemas.record import Record, Rejection
from deadpan.settings import KafkaSettings, ScoringSettings, TopicSettings

_RECENT_RECORD_COUNT = 1_000
_PROBE_KEY_COUNT = 8


class CheckResult(NamedTuple):
    passed: bool
    message: str
    """What was found, or what to fix."""


async def run_checks(
    scoring: ScoringSettings, kafka: KafkaSettings, topics: TopicSettings, group: str
) -> AsyncIterator[CheckResult]:
    """Yield the result of each check. A check is omitted if one that it depends on failed."""
    cluster = Cluster(kafka, scoring.security.allow_cleartext_password)
    brokers_result = await _run_check(_check_brokers(cluster))
    yield brokers_result
    if brokers_result.passed:
        for flag, topic in topics.get_topics_by_flag().items():
            topic_result = await _run_check(_check_topic(cluster, flag, topic))
            yield topic_result
            if topic_result.passed and flag == "--input":
                yield await _run_check(_check_group(cluster, topic, group))
                yield await _run_check(_check_recent_records(cluster, topic, scoring))
    yield await _run_check(_check_model(scoring))
    yield await _run_check(_check_cache(scoring))


async def _run_check(check: Awaitable[str]) -> CheckResult:
    try:
        return CheckResult(True, await check)
    except DeadpanError as error:
        return CheckResult(False, format_cli_message(error))


async def _check_brokers(cluster: Cluster) -> str:
    async with cluster.open_reader():
        return f"Kafka is reachable at {cluster.brokers}"


async def _check_topic(cluster: Cluster, flag: str, topic: str) -> str:
    async with cluster.open_reader() as consumer:
        partitions = await list_partitions(consumer, topic, flag)
        await consumer.end_offsets(partitions)
    if flag == "--dead-letters" and "compact" in (await cluster.fetch_topic_config(topic)).get("cleanup.policy", ""):
        raise DeadpanError(f"{flag}: {topic} is compacted, which drops dead letters: set cleanup.policy=delete")
    return f"{flag} {topic} has {len(partitions)} partitions, each with a leader"


async def _check_group(cluster: Cluster, topic: str, group: str) -> str:
    async with cluster.open_reader(group) as consumer:
        partitions = await list_partitions(consumer, topic, "--input")
        consumer.assign(partitions)
        start_offsets = await consumer.beginning_offsets(partitions)
        end_offsets = await consumer.end_offsets(partitions)
        committed = {partition: await consumer.committed(partition) for partition in partitions}
    if any(offset is not None and offset < start_offsets[partition] for partition, offset in committed.items()):
        raise DeadpanError(
            f"--group: retention deleted posts that {group} has not consumed. Start a worker with --skip-expired"
        )
    lag = sum(end_offsets[partition] - (offset or start_offsets[partition]) for partition, offset in committed.items())
    return f"--group {group} is {lag} offsets behind"


async def _check_recent_records(cluster: Cluster, topic: str, settings: ScoringSettings) -> str:
    parser = MessageParser(settings.input.load_mapping())
    content_check = ContentCheck()
    record_count = 0
    rejections = Counter[str]()
    async with cluster.open_reader() as consumer:
        partitions = await list_partitions(consumer, topic, "--input")
        consumer.assign(partitions)
        first_offsets = await consumer.beginning_offsets(partitions)
        end_offsets = await consumer.end_offsets(partitions)
        sample_size = max(1, _RECENT_RECORD_COUNT // len(partitions))
        start_offsets = {key: max(first_offsets[key], end - sample_size) for key, end in end_offsets.items()}
        async for messages in read_offsets(consumer, start_offsets, end_offsets):
            for result in map(parser.parse, messages):
                content_check.observe(result)
                record_count += 1
                if isinstance(result, Record) and isinstance(result.content, Rejection):
                    rejections[result.content.message] += 1
    if error := content_check.get_error():
        raise DeadpanError(f"--input: {error}")
    if record_count and rejections.total() == record_count:
        reason = rejections.most_common(1)[0][0]
        raise DeadpanError(f"--input: all {record_count} recent records are rejected, most often with: {reason}")
    return f"--input: {record_count - rejections.total()} of {record_count} recent records are valid"


async def _check_model(settings: ScoringSettings) -> str:
    triton = settings.triton.triton
    async with open_pipeline(settings.replace(redis=None)) as pipeline:
        try:
            modalities = "text and images" if triton and await pipeline.check_media_health() else "text"
        except InferenceError as error:
            raise DeadpanError(f"--triton: {error}. See Triton's log, or pass --media off") from None
        return f"{pipeline.model} scores {modalities} {f'on {triton}' if triton else 'in process'}"


async def _check_cache(settings: ScoringSettings) -> str:
    if not settings.cache.redis:
        return "--redis is not set, so each worker caches in its own memory"
    cache = RedisCache(settings.cache, settings.security, lambda: None)
    try:
        await cache.ping()
        await _check_cache_round_trip(cache)
        if not await cache.has_eviction_policy():
            raise DeadpanError("--redis: it has no eviction policy. Set maxmemory, and maxmemory-policy allkeys-lru")
    finally:
        await cache.close()
    return "Redis stores entries, and evicts when full"


async def _check_cache_round_trip(cache: RedisCache) -> None:
    """Several keys, so that they span the slots of a cluster."""
    keys = [compute_cache_key("doctor", secrets.token_bytes()) for _ in range(_PROBE_KEY_COUNT)]
    try:
        # One key a write, because a write of several is an EVAL.
        for key in keys:
            await cache.write({key: b"written"})
        if await cache.read(keys) != [b"written"] * len(keys):
            raise DeadpanError("--redis: written keys cannot be read back. It may be a replica, full, or lack an ACL")
        await cache.compare_and_set(keys, [(b"written", b"replaced")] * len(keys))
        if await cache.read(keys) != [b"replaced"] * len(keys):
            raise DeadpanError("--redis: it refuses EVAL, which workers use to write the cache and to order records")
    finally:
        await cache.write(dict.fromkeys(keys))
