"""Decoding Protobuf payloads."""

import base64
import functools
import importlib
import io
import re
from collections.abc import Iterable, Mapping
from typing import Any

import fastavro
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

_ROOT_FILE = "deadpan/root.proto"
_EMPTY_FILE = "google/protobuf/empty.proto"
_WELL_KNOWN_FILE = re.compile(r"(google/protobuf/\w+)\.proto")
# The registry has these built in and serves no definition of them, so their fields are read as empty messages.
_BUILT_IN_TYPE = re.compile(r"\.?(?:confluent|google)\.type\.")
_BUILT_IN_FILE = re.compile("confluent/|google/type/")
_MAX_MESSAGE_DEPTH = 100


class ProtobufDecoder:
    """`definition` and `references`, by file name and in dependency order, are FileDescriptorProtos in base64."""

    def __init__(self, definition: str, references: Mapping[str, str]) -> None:
        self._pool = descriptor_pool.DescriptorPool()
        self._file_names: set[str] = set()
        self._get_message_class = functools.lru_cache(self._find_message_class)
        for name, serialized in [*references.items(), (_ROOT_FILE, definition)]:
            if not (_WELL_KNOWN_FILE.fullmatch(name) or _BUILT_IN_FILE.match(name)):
                self._root = descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(serialized, validate=True))
                self._root.name = name
                self._add_file(self._root)

    def __call__(self, payload: bytes) -> Any:
        """Return Protobuf's JSON mapping, with the field names of the .proto file."""
        # One zero byte stands for the first message in the file, which is the usual one.
        if payload.startswith(b"\0"):
            message = self._get_message_class((0,)).FromString(payload[1:])
        else:
            stream = io.BytesIO(payload)
            message = self._get_message_class(_read_message_indexes(stream)).FromString(stream.read())
        return json_format.MessageToDict(message, preserving_proto_field_name=True, descriptor_pool=self._pool)

    def _find_message_class(self, indexes: tuple[int, ...]) -> Any:
        name = self._root.package
        messages = self._root.message_type
        for index in indexes:
            name = f"{name}.{messages[index].name}"
            messages = messages[index].nested_type
        return message_factory.GetMessageClass(self._pool.FindMessageTypeByName(name.lstrip(".")))

    def _add_file(self, file: Any) -> None:
        if any(map(_BUILT_IN_FILE.match, file.dependency)):
            names = [_EMPTY_FILE if _BUILT_IN_FILE.match(name) else name for name in file.dependency]
            file.dependency[:] = dict.fromkeys(names)
            file.public_dependency[:] = range(len(file.dependency))
            _replace_built_in_types(file.message_type)
        for name in file.dependency:
            if name not in self._file_names and (well_known := _WELL_KNOWN_FILE.fullmatch(name)):
                module = importlib.import_module(well_known[1].replace("/", ".") + "_pb2")
                self._add_file(descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb))
        self._pool.AddSerializedFile(file.SerializeToString())
        self._file_names.add(file.name)


def _replace_built_in_types(messages: Iterable[Any]) -> None:
    for message in messages:
        _replace_built_in_types(message.nested_type)
        for field in message.field:
            if _BUILT_IN_TYPE.match(field.type_name):
                field.type = field.TYPE_MESSAGE
                field.type_name = ".google.protobuf.Empty"


def _read_message_indexes(stream: io.BytesIO) -> tuple[int, ...]:
    """Return the path to the message's type in its file. The count and the indexes are encoded as Avro integers."""

    def read_integer() -> Any:
        return fastavro.schemaless_reader(stream, "int", None)

    count = read_integer()
    if not 0 <= count <= _MAX_MESSAGE_DEPTH:
        raise ValueError("invalid message index count")
    return tuple(read_integer() for _ in range(count)) or (0,)
