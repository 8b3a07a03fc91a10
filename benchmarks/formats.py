"""The CPU time to parse one Kafka record as JSON, Avro and Protobuf, at three text lengths."""

import json
import time

import fastavro
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from tests.support.schema_registry import AVRO_POST, SchemaRegistry, encode_avro

from benchmarks.common import parse_arguments, print_result
from benchmarks.feed import read_feed
from deadpan.bootstrap import build_mapping
from deadpan.schemas.record import parse_record
from deadpan.settings import ScoringSettings

AVRO_SCHEMA = AVRO_POST | {
    "fields": [*AVRO_POST["fields"], {"name": "context", "type": {"type": "array", "items": "string"}, "default": []}]
}
PROTOBUF_SCHEMA = """name: "post.proto" syntax: "proto3" message_type {name: "Post"
    field {name: "id" number: 1 type: TYPE_STRING} field {name: "text" number: 2 type: TYPE_STRING}
    field {name: "context" number: 3 type: TYPE_STRING label: LABEL_REPEATED}}"""


def create_encoders(registry):
    proto_file = text_format.Parse(PROTOBUF_SCHEMA, descriptor_pb2.FileDescriptorProto())
    pool = descriptor_pool.DescriptorPool()
    pool.Add(proto_file)
    message_class = message_factory.GetMessageClass(pool.FindMessageTypeByName("Post"))
    avro_schema = fastavro.parse_schema(AVRO_SCHEMA)
    avro_prefix = registry.register_schema(AVRO_SCHEMA)
    protobuf_prefix = registry.register_schema(proto_file, "PROTOBUF") + b"\0"
    return {
        "JSON": lambda post: json.dumps(post).encode(),
        "Avro": lambda post: avro_prefix + encode_avro(avro_schema, post),
        "Protobuf": lambda post: protobuf_prefix + message_class(**post).SerializeToString(),
    }


def main():
    options = parse_arguments(__doc__, posts=5_000)
    posts = read_feed(options.files, options.posts)
    with SchemaRegistry() as registry:
        mapping = build_mapping(ScoringSettings.from_options({"schema_registry": registry.url}))
        for name, encode in create_encoders(registry).items():
            parse_record({}, encode(posts[0]), mapping=mapping)
            for factor in (1, 10, 100):
                texts = [(post["text"] * factor)[:50_000] for post in posts]
                values = [encode(post | {"text": text}) for post, text in zip(posts, texts, strict=True)]
                start_time = time.process_time()
                records = [parse_record({}, value, mapping=mapping) for value in values]
                microseconds = 1e6 * (time.process_time() - start_time) / len(values)
                assert [record.content.text for record in records] == texts
                print_result(f"{name}, texts of {factor} × the usual length", f"{microseconds:.0f} µs a record")


if __name__ == "__main__":
    main()
