"""A loopback server with the read endpoints of Schema Registry's REST API."""

import base64
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import fastavro

AVRO_POST = {
    "type": "record",
    "name": "Post",
    "fields": [{"name": "id", "type": "string"}, {"name": "text", "type": "string"}],
}


class SchemaRegistry(ThreadingHTTPServer):
    """While `failure_status` is set, every request gets it."""

    def __init__(self, ssl_context=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if ssl_context:
            self.socket = ssl_context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if ssl_context else 'http'}://127.0.0.1:{self.server_port}"
        self.schemas = {}
        self.requests = []
        self.failure_status = None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def register_schema(self, schema, schema_type=None, subject=None, references=()):
        """Return the prefix of the schema's records. A Protobuf `schema` is a FileDescriptorProto."""
        schema_id = len(self.schemas) + 1
        is_protobuf = schema_type == "PROTOBUF"
        response = {
            "schema": base64.b64encode(schema.SerializeToString()).decode() if is_protobuf else json.dumps(schema)
        }
        if schema_type:
            response["schemaType"] = schema_type
        if references:
            response["references"] = [{"name": name, "subject": name, "version": 1} for name in references]
        self.schemas[f"/subjects/{subject}/versions/1" if subject else f"/schemas/ids/{schema_id}"] = response
        return b"\x00" + schema_id.to_bytes(4)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        self.server.requests.append((address.path, self.headers["Authorization"]))
        status, body = 200, self.server.schemas.get(unquote(address.path))
        if self.server.failure_status:
            status, body = self.server.failure_status, {"error_code": self.server.failure_status, "message": "failed"}
        elif body is None:
            status, body = 404, {"error_code": 40403, "message": "Schema not found"}
        elif body.get("schemaType") == "PROTOBUF" and parse_qs(address.query).get("format") != ["serialized"]:
            body = body | {"schema": 'syntax = "proto3";'}
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


def encode_avro(schema, value):
    payload = io.BytesIO()
    fastavro.schemaless_writer(payload, schema, value)
    return payload.getvalue()
