"""Connecting to Kafka. Errors name the flag to check."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import KafkaError

from deadpan.errors import DeadpanError, OutageError
from deadpan.kafka.compat import fetch_partition_ids
from deadpan.kafka.oauth import create_token_provider
from deadpan.settings import KafkaSettings
from deadpan.settings.secrets import read_secret, require_encryption

_CONNECT_TIMEOUT_SECONDS = 15.0
# A long poll at the end of a partition blocks the connection, and so delays the next seek.
_READER_POLL_MILLISECONDS = 50


class Cluster:
    """The connection settings of a Kafka cluster. `client_options` are the arguments of every aiokafka client."""

    def __init__(self, settings: KafkaSettings, allow_cleartext: bool = False) -> None:
        self.brokers = settings.brokers
        is_encrypted = bool(settings.kafka_tls or settings.kafka_ca or settings.kafka_cert)
        self.client_options: dict[str, Any] = {
            "bootstrap_servers": [broker.strip() for broker in settings.brokers.split(",")],
            "client_id": "deadpan",
            "security_protocol": "SSL" if is_encrypted else "PLAINTEXT",
            "ssl_context": _create_tls_context(settings) if is_encrypted else None,
        }
        if sasl_options := _build_sasl_options(settings, is_encrypted, allow_cleartext):
            self.client_options |= sasl_options | {
                "security_protocol": "SASL_SSL" if is_encrypted else "SASL_PLAINTEXT"
            }
        self.compression_type = None if settings.kafka_compression == "none" else settings.kafka_compression
        self.consumer_options = self.client_options | {
            "enable_auto_commit": False,
            "isolation_level": "read_committed",
            # The response of each broker is held in memory whole.
            "fetch_max_bytes": 8 * 2**20,
            "max_partition_fetch_bytes": 2**20,
        }

    @asynccontextmanager
    async def open_reader(self, group: str | None = None) -> AsyncIterator[AIOKafkaConsumer]:
        """Yield a consumer that joins no group. `group` only selects committed offsets. Raises OutageError."""
        consumer = AIOKafkaConsumer(
            **self.consumer_options,
            group_id=group,
            auto_offset_reset="earliest",
            fetch_max_wait_ms=_READER_POLL_MILLISECONDS,
        )
        try:
            try:
                await asyncio.wait_for(consumer.start(), _CONNECT_TIMEOUT_SECONDS)
            except (KafkaError, OSError, ValueError) as error:
                raise OutageError(
                    f"--brokers: cannot connect to {self.brokers} ({type(error).__name__}). "
                    "Check the address, and any TLS and SASL settings"
                ) from None
            yield consumer
        except KafkaError as error:
            raise OutageError(f"--brokers: {self.brokers} failed ({type(error).__name__})") from None
        finally:
            await stop_client(consumer)

    async def require_topics(self, topics_by_flag: Mapping[str, str]) -> None:
        """Raise DeadpanError, naming the flag, if a topic does not exist."""
        async with self.open_reader() as consumer:
            for flag, topic in topics_by_flag.items():
                await list_partitions(consumer, topic, flag)

    async def fetch_topic_config(self, topic: str) -> dict[str, str]:
        """Return the topic's configuration, or an empty dict if this user may not read it."""
        admin = AIOKafkaAdminClient(**self.client_options)
        try:
            await admin.start()
            (response,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)])
            return {name: value for name, value, *_ in response.resources[0][-1]}
        except KafkaError:
            return {}
        finally:
            await admin.close()


async def list_partitions(consumer: AIOKafkaConsumer, topic: str, flag: str) -> list[TopicPartition]:
    """Return the topic's partitions. Raises DeadpanError, naming `flag`, if it does not exist."""
    partition_ids = await fetch_partition_ids(consumer, topic)
    if not partition_ids:
        raise DeadpanError(f"{flag}: the topic {topic} does not exist, or this user may not describe it")
    return [TopicPartition(topic, partition_id) for partition_id in sorted(partition_ids)]


async def stop_client(client: Any, timeout_seconds: float = 2.0) -> None:
    """Stop a consumer or producer. Without a timeout it would wait for an unreachable broker indefinitely."""
    stop_task = asyncio.ensure_future(client.stop())
    stop_task.add_done_callback(discard_result)
    await asyncio.wait([stop_task], timeout=timeout_seconds)
    stop_task.cancel()


def discard_result(future: asyncio.Future[Any]) -> None:
    """A done callback that keeps asyncio from logging an exception that was never retrieved."""
    if not future.cancelled():
        future.exception()


def _build_sasl_options(settings: KafkaSettings, is_encrypted: bool, allow_cleartext: bool) -> dict[str, Any]:
    if not settings.kafka_username and not settings.uses_oauth:
        return {}
    require_encryption("Kafka", is_encrypted, allow_cleartext, "set `kafka_tls=`")
    if settings.uses_oauth:
        if settings.kafka_username:
            raise DeadpanError("--kafka-username has no effect with OAUTHBEARER")
        token_provider = create_token_provider(settings, allow_cleartext)
        return {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": token_provider}
    password = read_secret("kafka_password")
    if not password:
        raise DeadpanError("--kafka-username needs DEADPAN_KAFKA_PASSWORD or DEADPAN_KAFKA_PASSWORD_FILE")
    return {
        "sasl_mechanism": settings.kafka_mechanism,
        "sasl_plain_username": settings.kafka_username,
        "sasl_plain_password": password,
    }


def _create_tls_context(settings: KafkaSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.kafka_ca)
        if settings.kafka_cert:
            context.load_cert_chain(settings.kafka_cert, settings.kafka_key, read_secret("kafka_key_password") or "")
    except ssl.SSLError as error:
        raise DeadpanError(f"--kafka-ca, --kafka-cert or --kafka-key is not valid PEM ({error.reason})") from None
    return context
