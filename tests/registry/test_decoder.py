import base64
import ssl
import uuid
from datetime import UTC, datetime

import pytest
import trustme
from google.protobuf import text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from hypothesis import given
from hypothesis import strategies as st
from tests.support.schema_registry import AVRO_POST, SchemaRegistry, encode_avro

from deadpan.bootstrap import build_mapping
from deadpan.errors import DeadpanError, OutageError
from deadpan.registry import decoder
from deadpan.schemas.post import Post
from deadpan.schemas.record import Rejection, parse_record
from deadpan.settings import ScoringSettings

FIELDS = {"id": "1", "text": "héllo"}
POST = Post(**FIELDS)
AVRO_PAYLOAD = encode_avro(AVRO_POST, FIELDS)
PROTOBUF_PAYLOAD = b"\x0a\x011\x12\x06" + "héllo".encode()
PROTOBUF_FIELDS = 'field {name: "id" number: 1 type: TYPE_STRING} field {name: "text" number: 2 type: TYPE_STRING}'


def create_proto_file(text):
    return text_format.Parse(f'syntax: "proto3" name: "default" {text}', FileDescriptorProto())


PROTOBUF_POST = create_proto_file(f'message_type {{name: "Post" {PROTOBUF_FIELDS}}}')


@pytest.fixture
def registry():
    with SchemaRegistry() as registry:
        yield registry


def create_parser(url, **options):
    mapping = build_mapping(ScoringSettings.from_options({"schema_registry": url, **options}))
    return lambda value: parse_record({}, value, mapping=mapping).content


def register_posts(registry):
    """Return POST in each format."""
    return [
        registry.register_schema(AVRO_POST) + AVRO_PAYLOAD,
        registry.register_schema({"type": "object"}, "JSON") + POST.model_dump_json().encode(),
        registry.register_schema(PROTOBUF_POST, "PROTOBUF") + b"\x00" + PROTOBUF_PAYLOAD,
        POST.model_dump_json().encode(),
    ]


def test_every_format_gives_the_same_post_and_cached_schemas_outlast_an_outage(registry):
    values = register_posts(registry)
    parse = create_parser(registry.url + "/")
    assert list(map(parse, values)) == [POST] * 4
    registry.failure_status = 503
    assert list(map(parse, values)) == [POST] * 4


def test_schema_is_found_by_guid(registry):
    registry.register_schema(AVRO_POST)
    guid = uuid.UUID(int=7)
    registry.schemas[f"/schemas/guids/{guid}"] = registry.schemas["/schemas/ids/1"]
    assert create_parser(registry.url)(b"\x01" + guid.bytes + AVRO_PAYLOAD) == POST


def test_avro_references_unions_and_logical_types(registry):
    image = {"type": "record", "name": "a.Image", "fields": [{"name": "data", "type": "bytes"}]}

    def create_comment(image_type):
        fields = {
            "id": "long",
            "body": ["null", "string"],
            "media": {"type": "array", "items": image_type},
            "meta": {"type": "long", "logicalType": "timestamp-millis"},
        }
        return {"type": "record", "name": "a.Comment", "fields": [{"name": n, "type": t} for n, t in fields.items()]}

    registry.register_schema(image, subject="a.Image")
    registry.register_schema(create_comment("a.Image"), subject="a.Comment", references=["a.Image"])
    prefix = registry.register_schema(["null", "a.Comment"], references=["a.Comment", "a.Image"])
    value = {"id": 7, "body": "hi", "media": [{"data": b"\xff\xfe"}], "meta": datetime(2027, 1, 1, tzinfo=UTC)}
    post = create_parser(registry.url, column={"text": "body"})(
        prefix + encode_avro(["null", create_comment(image)], value)
    )
    assert (post.id, post.text, post.meta) == ("7", "hi", "2027-01-01T00:00:00Z")
    assert base64.urlsafe_b64decode(post.media[0].data) == b"\xff\xfe"


def test_protobuf_nested_message_with_references_and_built_in_types(registry):
    meta = create_proto_file("""
        package: "b" dependency: ["google/protobuf/timestamp.proto", "confluent/type/decimal.proto"]
        message_type {name: "Meta"
          field {name: "sent_at" number: 1 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp"}
          field {name: "price" number: 2 type: TYPE_MESSAGE type_name: ".confluent.type.Decimal"}}""")
    comment = create_proto_file(f"""
        package: "a" dependency: ["b/meta.proto", "confluent/meta.proto"]
        message_type {{name: "Other"}}
        message_type {{name: "Outer" nested_type {{name: "Comment" {PROTOBUF_FIELDS}
          field {{name: "meta" number: 3 type: TYPE_MESSAGE type_name: ".b.Meta"}}
          field {{name: "parent_id" number: 4 type: TYPE_INT64}}}}}}""")
    registry.register_schema(meta, "PROTOBUF", subject="b/meta.proto")
    prefix = registry.register_schema(comment, "PROTOBUF", references=["b/meta.proto"])
    message_indexes = b"\x04\x02\x00"  # Two indexes, 1 and 0, in zigzag encoding.
    meta_and_parent = b"\x1a\x08\x0a\x02\x08\x01\x12\x02\x10\x01\x20\x09"
    post = create_parser(registry.url)(prefix + message_indexes + PROTOBUF_PAYLOAD + meta_and_parent)
    assert post == Post(**FIELDS, parent_id="9", meta={"sent_at": "1970-01-01T00:00:01Z", "price": {}})


@pytest.mark.parametrize(("status", "message"), [(500, "500"), (429, "429"), (401, "password"), (404, "404")])
def test_registry_failure_is_an_outage_and_is_not_cached(registry, status, message):
    value = registry.register_schema(AVRO_POST) + AVRO_PAYLOAD
    parse = create_parser(registry.url)
    registry.failure_status = status
    with pytest.raises(OutageError, match=message):
        parse(value)
    registry.failure_status = None
    assert parse(value) == POST


def test_stopped_registry_is_an_outage():
    with SchemaRegistry() as registry:
        value = registry.register_schema(AVRO_POST) + AVRO_PAYLOAD
    with pytest.raises(OutageError, match="unreachable"):
        create_parser(registry.url)(value)


@pytest.mark.parametrize(("ttl_seconds", "request_count"), [(1_000, 1), (-1, 3)])
def test_unknown_schema_is_requested_again_only_after_its_ttl(registry, monkeypatch, ttl_seconds, request_count):
    monkeypatch.setattr(decoder, "_REJECTION_TTL_SECONDS", ttl_seconds)
    parse = create_parser(registry.url)
    assert {parse(b"\x00\x00\x00\x00\x09abc") for _ in range(3)} == {
        Rejection("unknown_schema", "the registry has no schemas/ids/9")
    }
    assert len(registry.requests) == request_count


def test_invalid_schema_and_payload_are_rejected(registry):
    parse = create_parser(registry.url)
    assert parse(registry.register_schema({"type": "nonesuch"}) + AVRO_PAYLOAD).code == "invalid_schema"
    rejection = parse(registry.register_schema(AVRO_POST) + b"\x7eprivate")
    assert rejection.code == "invalid_payload" and "private" not in rejection.message


def test_corrupt_payload_gives_a_post_or_a_rejection(registry):
    values = register_posts(registry)
    parse = create_parser(registry.url)

    @given(st.sampled_from(values), st.integers(5, 20), st.binary(max_size=12))
    def check_payload(value, offset, corruption):
        assert isinstance(parse(value[:offset] + corruption), Post | Rejection)

    check_payload()


def test_framed_record_without_a_registry_names_the_option(registry):
    for value in register_posts(registry)[:3]:
        assert "--schema-registry" in parse_record({}, value).content.message


def test_credentials_are_sent_over_verified_tls(tmp_path, monkeypatch):
    monkeypatch.setenv("DEADPAN_SCHEMA_REGISTRY_PASSWORD", "secret")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    ssl_context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(ssl_context)
    with SchemaRegistry(ssl_context) as registry:
        value = registry.register_schema(AVRO_POST) + AVRO_PAYLOAD
        with pytest.raises(OutageError, match="certificate"):
            create_parser(registry.url, schema_registry_username="key")(value)
        parse = create_parser(registry.url, schema_registry_username="key", schema_registry_ca=tmp_path / "ca.pem")
        assert parse(value) == POST
    assert registry.requests == [("/schemas/ids/1", "Basic " + base64.b64encode(b"key:secret").decode())]


def test_unsafe_settings_are_refused(registry):
    with pytest.raises(DeadpanError, match="unencrypted"):
        create_parser(registry.url, schema_registry_username="key")
    for url in (registry.url.replace("//", "//key:secret@"), registry.url.removeprefix("http://")):
        with pytest.raises(DeadpanError, match="URL without credentials"):
            create_parser(url)
