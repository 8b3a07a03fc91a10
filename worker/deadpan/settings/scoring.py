"""The settings of scoring, one class per concern."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_type_hints

from pydantic import Field, field_validator
from pydantic_settings import NoDecode

from deadpan.errors import DeadpanError
from deadpan.schemas.columns import parse_column_options
from deadpan.schemas.mapping import FieldMapping
from deadpan.settings.base import ExistingPath, Settings, refuse_unknown_settings


class ModelSettings(Settings):
    """Model selection."""

    model: str | None = Field(
        None,
        description="default, large, or a directory from `deadpan train` or `deadpan export`. "
        "With --triton, a served name, or NAME@DIGEST for one version of it.",
    )

    @field_validator("model", mode="before")
    @classmethod
    def _convert_path(cls, value: object) -> object:
        return str(value) if isinstance(value, Path) else value


class BuildSettings(Settings):
    """Model export."""

    device: Literal["auto", "cpu", "gpu"] = Field(
        "auto", description="The device that runs the graphs. auto selects a GPU if there is one."
    )
    precision: Literal["auto", "fp32", "fp16", "int8"] = Field(
        "auto", description="auto is fp16 on a GPU, int8 on an x86 CPU with AVX2, and otherwise fp32."
    )
    media: Literal["on", "off"] = Field("on", description="off skips all media items, and lists them in `skipped`.")
    describer: str = Field(
        "HuggingFaceTB/SmolVLM-256M-Instruct", description="The vision-language model that describes images."
    )
    speech_model: str = Field(
        "openai/whisper-base",
        description="The multilingual Whisper model that transcribes speech: NAME, NAME@REVISION or a directory.",
    )


class TritonSettings(Settings):
    """Triton connection."""

    triton: str | None = Field(
        None, description="Triton's gRPC address, host:port. Without it, inference runs in process."
    )
    triton_tls: bool = Field(False, description="Use TLS to Triton.")
    triton_ca: ExistingPath | None = Field(None, description="CA certificates for Triton. Implies --triton-tls.")
    triton_cert: ExistingPath | None = Field(None, description="Client certificate for Triton. Implies --triton-tls.")
    triton_key: ExistingPath | None = Field(
        None, description="The private key of --triton-cert, if in a separate file."
    )
    triton_timeout: float = Field(60.0, ge=0.1, le=3600, description="The timeout of one Triton call, in seconds.")

    prerequisites: ClassVar[dict[str, str]] = {
        "triton_tls": "triton",
        "triton_ca": "triton",
        "triton_cert": "triton",
        "triton_key": "triton_cert",
        "triton_timeout": "triton",
    }


class CacheSettings(Settings):
    """Cache."""

    redis: str | None = Field(
        None,
        description="redis:// or rediss:// URL of Redis or a cluster node. Without it, the cache is in memory.",
    )
    redis_ca: ExistingPath | None = Field(None, description="CA certificates for Redis.")
    cache_seconds: int = Field(86_400, ge=1, le=10**9, description="The TTL of a cache entry, in seconds.")

    prerequisites: ClassVar[dict[str, str]] = {"redis_ca": "redis"}


class SecuritySettings(Settings):
    """Credentials."""

    allow_cleartext_password: bool = Field(False, description="Send credentials over connections without TLS.")


class InputSettings(Settings):
    """Input and batching."""

    mapping: str | None = Field(
        None, description="How to read events as posts: jetstream, mastodon, or a TOML file of JMESPath expressions."
    )
    column: Annotated[list[str] | None, NoDecode] = Field(
        None,
        description="FIELD=NAME reads a field from the column or top-level key NAME, as in text=body. "
        "Repeat the option, or separate the pairs with commas.",
    )
    schema_registry: str | None = Field(
        None, description="The URL of Schema Registry, for Kafka records in JSON Schema, Avro or Protobuf."
    )
    schema_registry_username: str | None = Field(None, description="The user name or API key for Schema Registry.")
    schema_registry_ca: ExistingPath | None = Field(None, description="CA certificates for Schema Registry.")
    parent_lookup: bool = Field(False, description="Give a post with only `parent_id` its parent's cached embedding.")
    batch_size: int = Field(512, ge=1, le=100_000, description="The cost budget of a batch, in short text posts.")

    prerequisites: ClassVar[dict[str, str]] = {
        "schema_registry_username": "schema_registry",
        "schema_registry_ca": "schema_registry",
    }

    @field_validator("column", mode="before")
    @classmethod
    def _convert_columns(cls, value: object) -> object:
        if isinstance(value, Mapping):
            return [f"{field}={name}" for field, name in value.items()]
        return [value] if isinstance(value, str) else value

    def load_mapping(self) -> FieldMapping | None:
        """Return the mapping of `mapping` and `column`, or None if neither is set. Raises DeadpanError."""
        columns = parse_column_options(self.column or ())
        if self.mapping:
            return FieldMapping.load(self.mapping, columns)
        return FieldMapping({}, columns) if columns else None


class DecisionSettings(Settings):
    """Decision rule."""

    base_rate: float | None = Field(
        None, ge=1e-4, le=0.9999, description="The fraction of your posts that is sarcastic. Defaults to the model's."
    )
    threshold: float | None = Field(
        None, ge=1e-4, le=0.9999, description="The minimum probability of a sarcastic post. Defaults to the model's."
    )
    threshold_model: str | None = Field(
        None, description="The NAME@DIGEST that --threshold was tuned for. A model with another digest is refused."
    )
    policy: ExistingPath | None = Field(
        None, description="A TOML file of thresholds and base rates by language or by a `meta` field, for one model."
    )
    spans: Literal["on", "off"] = Field("on", description="off omits `evidence.spans`, which cost extra inference.")


class MediaSettings(Settings):
    """Images, video and audio."""

    explain: bool = Field(
        False,
        description="Describe every image, and add image text, description, scenes and transcript to the verdict.",
    )
    descriptions: Literal["off", "auto", "always"] = Field(
        "off", description="When to describe images. auto does so if it could change the verdict."
    )
    speech: Literal["on", "off"] = Field(
        "on", description="off skips the audio of each item, and lists it in `skipped`."
    )
    media_hosts: str = Field(
        "", description="Comma-separated hosts that are exempt from SSRF protection and may have private addresses."
    )
    media_timeout: float = Field(
        10.0, ge=0.1, le=600, description="The timeout for fetching one media item, and for decoding it, in seconds."
    )

    @property
    def description_mode(self) -> Literal["off", "auto", "always"]:
        """`descriptions`, unless `explain` overrides it."""
        return "always" if self.explain else self.descriptions


@dataclass(frozen=True, kw_only=True)
class ScoringSettings:
    """All the settings of `deadpan score` and of Scorer. The composition root gives each class its own group."""

    model: ModelSettings
    build: BuildSettings
    triton: TritonSettings
    cache: CacheSettings
    security: SecuritySettings
    input: InputSettings
    decision: DecisionSettings
    media: MediaSettings
    option_names: frozenset[str] = frozenset()
    """The settings that were passed as options or arguments. Only these are refused when they have no effect,
    because one environment often serves several commands."""

    @classmethod
    def get_groups(cls) -> dict[str, type[Settings]]:
        """Return the class of each group, by attribute name."""
        return {name: group for name, group in get_type_hints(cls).items() if name != "option_names"}

    @classmethod
    def from_options(cls, options: Mapping[str, Any], read_environment: bool = False) -> Self:
        """Return the settings for flat `options`. Raises DeadpanError if one is unknown, invalid or has no effect."""
        groups: dict[str, Any] = {}
        for name, values in cls._split_by_group(options).items():
            group = cls.get_groups()[name]
            groups[name] = group.from_environment(**values) if read_environment else group(**values)
            groups[name].refuse_unused_options(values)
        settings = cls(**groups, option_names=frozenset(options))
        if settings.triton.triton:
            settings.refuse_export_options("with `triton=`")
        return settings

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy with the flat `changes` applied. No option of the copy is refused as unused."""
        groups = {name: getattr(self, name).replace(**values) for name, values in self._split_by_group(changes).items()}
        return dataclasses.replace(self, **groups, option_names=frozenset())

    def refuse_export_options(self, mode: str) -> None:
        """Raise DeadpanError if an option applies only to exporting, which does not happen in `mode`."""
        if unused := self.build.select_changed(self.option_names - {"media"}):
            raise DeadpanError(f"`{unused[0]}=` has no effect {mode}: pass it to `deadpan export`")

    @classmethod
    def _split_by_group(cls, options: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        groups = cls.get_groups()
        refuse_unknown_settings(options, [name for group in groups.values() for name in group.model_fields])
        return {
            group_name: {name: value for name, value in options.items() if name in group.model_fields}
            for group_name, group in groups.items()
        }
