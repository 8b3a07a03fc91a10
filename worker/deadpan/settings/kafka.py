"""The settings of the Kafka connection, the topics and the worker."""

from collections.abc import Collection
from typing import ClassVar, Literal

from pydantic import Field

from deadpan.settings.base import ExistingPath, Settings

DEFAULT_INPUT_TOPIC = "posts"
DEFAULT_OUTPUT_TOPIC = "verdicts"
DEFAULT_GROUP = "deadpan"


class KafkaSettings(Settings):
    """Kafka connection."""

    brokers: str = Field("localhost:9092", description="Kafka's bootstrap servers, comma-separated.")
    kafka_tls: bool = Field(False, description="Use TLS to Kafka.")
    kafka_ca: ExistingPath | None = Field(None, description="CA certificates for Kafka. Implies --kafka-tls.")
    kafka_cert: ExistingPath | None = Field(None, description="Client certificate for Kafka. Implies --kafka-tls.")
    kafka_key: ExistingPath | None = Field(None, description="The private key of --kafka-cert, if in a separate file.")
    kafka_username: str | None = Field(None, description="SASL user. Its password is DEADPAN_KAFKA_PASSWORD.")
    kafka_mechanism: Literal["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN", "OAUTHBEARER"] = Field(
        "SCRAM-SHA-512", description="SASL mechanism. The --kafka-oauth options imply OAUTHBEARER."
    )
    kafka_oauth_token_file: ExistingPath | None = Field(
        None, description="A file with an access token. It is read again for each connection."
    )
    kafka_oauth_url: str | None = Field(None, description="The token endpoint for the client credentials grant.")
    kafka_oauth_client_id: str | None = Field(
        None, description="The client id for --kafka-oauth-url. Its secret is DEADPAN_KAFKA_OAUTH_CLIENT_SECRET."
    )
    kafka_oauth_scope: str | None = Field(None, description="The scope to request from --kafka-oauth-url.")
    kafka_oauth_extensions: str = Field("", description="SASL extensions, such as logicalCluster=ID,identityPoolId=ID.")
    kafka_compression: Literal["lz4", "gzip", "snappy", "zstd", "none"] = Field(
        "lz4", description="The compression of produced records."
    )

    prerequisites: ClassVar[dict[str, str]] = {
        "kafka_key": "kafka_cert",
        "kafka_mechanism": "kafka_username",
        "kafka_oauth_client_id": "kafka_oauth_url",
        "kafka_oauth_scope": "kafka_oauth_url",
        "kafka_oauth_extensions": "kafka_oauth_url",
    }

    @property
    def uses_oauth(self) -> bool:
        return bool(self.kafka_oauth_token_file or self.kafka_oauth_url or self.kafka_mechanism == "OAUTHBEARER")

    def refuse_unused_options(self, option_names: Collection[str]) -> None:
        oauth_options = {"kafka_mechanism", "kafka_oauth_extensions"} if self.uses_oauth else set()
        super().refuse_unused_options(set(option_names) - oauth_options)


class TopicSettings(Settings):
    """Topics. deadpan creates none."""

    input: str = Field(DEFAULT_INPUT_TOPIC, description="The topic of posts.")
    output: str = Field(DEFAULT_OUTPUT_TOPIC, description="The topic of verdicts.")
    dead_letters: str = Field("dead-letters", description="The dead-letter topic, for records that get no verdict.")
    dead_letter_content: bool = Field(
        True, description="Include a rejected record's bytes in its dead letter, if they fit."
    )
    max_message_bytes: int = Field(1_048_576, ge=1_000, le=10**9, description="The maximum size of a produced record.")
    output_format: Literal["verdict", "osprey"] = Field(
        "verdict", description="osprey wraps each verdict as an Osprey action."
    )

    def get_topics_by_flag(self) -> dict[str, str]:
        return {"--input": self.input, "--output": self.output, "--dead-letters": self.dead_letters}


class WorkerSettings(Settings):
    """Worker."""

    group: str = Field(DEFAULT_GROUP, description="The consumer group.")
    group_instance_id: str | None = Field(
        None,
        description="A unique, stable name for static membership: a restart within the session causes no rebalance.",
    )
    start: str = Field("earliest", description="Where a new group starts: earliest, latest, or an ISO 8601 time.")
    end: str | None = Field(
        None, description="Exit once the group has committed up to here: latest, a time, an offset or 0:120,1:95."
    )
    skip_expired: bool = Field(False, description="Continue when retention has deleted posts that were not consumed.")
    metrics_port: int = Field(
        9464, ge=0, le=65_535, description="The port of /metrics, /healthz and /readyz. 0 selects a free port."
    )
    metrics_host: str = Field("127.0.0.1", description="The address that --metrics-port binds to.")
    shutdown_seconds: float = Field(
        20.0, ge=0, le=3600, description="How long a shutdown or a rebalance waits for in-flight posts."
    )
    stall_seconds: float = Field(
        300.0, ge=0.1, le=86_400, description="How long pending work may make no progress before /healthz fails."
    )
    session_seconds: float = Field(
        15.0, ge=1, le=3600, description="How soon Kafka replaces a dead worker: `session.timeout.ms`, in seconds."
    )
    poll_seconds: float = Field(
        300.0,
        ge=1,
        le=86_400,
        description="How soon a blocked worker releases its partitions: `max.poll.interval.ms`, in seconds.",
    )
