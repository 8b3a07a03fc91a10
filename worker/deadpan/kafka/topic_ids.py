"""Version 10 of Kafka's Metadata request, the first with topic ids. aiokafka stops at version 5."""

from collections.abc import Collection
from io import BytesIO
from typing import Any

from aiokafka import AIOKafkaClient
from aiokafka.errors import UnknownTopicOrPartitionError
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest_v4
from aiokafka.protocol.types import Boolean, CompactArray, CompactString, Int16, Int32, Schema

_NO_TOPIC_ID = bytes(16)
_STRING = CompactString("utf-8")


async def fetch_topic_ids(client: AIOKafkaClient, node_id: int, topics: Collection[str]) -> dict[str, bytes]:
    """Return the id of each of `topics` that exists. It is all zeros if the broker has no topic ids."""
    response = await client.send(node_id, _TopicIdsRequest(list(topics)))
    return {
        topic["topic"]: topic.get("topic_id", _NO_TOPIC_ID)
        for topic in response.to_object()["topics"]
        if topic["error_code"] != UnknownTopicOrPartitionError.errno
    }


class _Uuid:
    @staticmethod
    def encode(value: bytes) -> bytes:
        return value

    @staticmethod
    def decode(data: BytesIO) -> bytes:
        return data.read(len(_NO_TOPIC_ID))


def _create_schema(**fields: Any) -> Any:
    return Schema(*fields.items(), tagged_fields=())


_PARTITION = _create_schema(
    error_code=Int16,
    partition=Int32,
    leader=Int32,
    leader_epoch=Int32,
    replicas=CompactArray(Int32),
    isr=CompactArray(Int32),
    offline_replicas=CompactArray(Int32),
)
_TOPIC = _create_schema(
    error_code=Int16,
    topic=_STRING,
    topic_id=_Uuid,
    is_internal=Boolean,
    partitions=CompactArray(_PARTITION),
    authorized_operations=Int32,
)


class _MetadataResponseV10(Response):  # type: ignore[misc]
    API_KEY = 3
    API_VERSION = 10
    SCHEMA = _create_schema(
        throttle_time_ms=Int32,
        brokers=CompactArray(_create_schema(node_id=Int32, host=_STRING, port=Int32, rack=_STRING)),
        cluster_id=_STRING,
        controller_id=Int32,
        topics=CompactArray(_TOPIC),
        authorized_operations=Int32,
    )


class _MetadataRequestV10(RequestStruct):  # type: ignore[misc]
    API_KEY = 3
    API_VERSION = 10
    RESPONSE_TYPE = _MetadataResponseV10
    SCHEMA = _create_schema(
        topics=CompactArray(_create_schema(topic_id=_Uuid, topic=_STRING)),
        allow_auto_topic_creation=Boolean,
        include_cluster_authorized_operations=Boolean,
        include_topic_authorized_operations=Boolean,
    )


class _TopicIdsRequest(Request[MetadataRequest_v4 | _MetadataRequestV10]):  # type: ignore[misc]
    API_KEY = 3

    def __init__(self, topics: list[str]) -> None:
        self._topics = topics

    def build(self, request_struct_class: Any) -> Any:
        if request_struct_class is MetadataRequest_v4:
            return MetadataRequest_v4(self._topics, False)
        return _MetadataRequestV10([(_NO_TOPIC_ID, topic) for topic in self._topics], False, False, False)
