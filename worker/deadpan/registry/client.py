"""A blocking client of Schema Registry's REST API."""

import base64
import http.client
import ssl
import urllib.error
import urllib.parse
import urllib.request
from contextlib import suppress
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from deadpan.errors import DeadpanError, OutageError, RejectedError
from deadpan.settings import InputSettings
from deadpan.settings.secrets import read_secret, require_encryption

_TIMEOUT_SECONDS = 5
# Subject, version and schema not found. Any other 404 comes from a wrong URL or a proxy.
_NOT_FOUND_CODES = (40401, 40402, 40403)


class Reference(BaseModel):
    name: str
    subject: str
    version: int


class Schema(BaseModel):
    definition: Annotated[str, Field(alias="schema")]
    schema_type: Annotated[str | None, Field(alias="schemaType")] = None
    """None means Avro."""
    references: list[Reference] | None = None


class _ErrorResponse(BaseModel):
    error_code: int


class RegistryClient:
    """Its methods raise RejectedError if the registry has no such schema, and OutageError for any other failure."""

    def __init__(self, url: str, settings: InputSettings, allow_cleartext_password: bool) -> None:
        address = urllib.parse.urlsplit(url)
        if address.scheme not in ("http", "https") or not address.hostname or address.username:
            raise DeadpanError("`schema_registry=` must be an http:// or https:// URL without credentials")
        self._url = url.rstrip("/")
        try:
            self._ssl_context = ssl.create_default_context(cafile=settings.schema_registry_ca)
        except ssl.SSLError:
            raise DeadpanError("`schema_registry_ca=` is not a file of PEM certificates") from None
        self._authorization = None
        if username := settings.schema_registry_username:
            require_encryption("Schema Registry", address.scheme == "https", allow_cleartext_password, "use https://")
            credentials = f"{username}:{read_secret('schema_registry_password') or ''}"
            self._authorization = "Basic " + base64.b64encode(credentials.encode()).decode()

    def fetch_schema(self, schema_path: str) -> Schema:
        """Return the schema at `ids/ID` or `guids/GUID`. A Protobuf definition is a FileDescriptorProto in base64."""
        schema = self._fetch(f"schemas/{schema_path}")
        return self._fetch(f"schemas/{schema_path}?format=serialized") if schema.schema_type == "PROTOBUF" else schema

    def fetch_references(self, schema: Schema) -> dict[str, Schema]:
        """Return the schemas that `schema` refers to, directly or not, by name. Each follows its own references."""
        schemas: dict[str, Schema] = {}
        query = "deleted=true&format=serialized" if schema.schema_type == "PROTOBUF" else "deleted=true"

        def add_references(parent: Schema) -> None:
            for reference in parent.references or ():
                if reference.name not in schemas:
                    subject = urllib.parse.quote(reference.subject, safe="")
                    schemas[reference.name] = self._fetch(f"subjects/{subject}/versions/{reference.version}?{query}")
                    add_references(schemas[reference.name])
                    # Reinserted, so that it follows its references. The first insertion ends a cycle.
                    schemas[reference.name] = schemas.pop(reference.name)

        add_references(schema)
        return schemas

    def _fetch(self, path: str) -> Schema:
        request = urllib.request.Request(
            f"{self._url}/{path}", headers={"Accept": "application/vnd.schemaregistry.v1+json, application/json"}
        )
        if self._authorization:
            request.add_unredirected_header("Authorization", self._authorization)
        try:
            try:
                with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS, context=self._ssl_context) as response:
                    return Schema.model_validate_json(response.read())
            except urllib.error.HTTPError as error:
                with error, suppress(ValidationError):
                    if _ErrorResponse.model_validate_json(error.read()).error_code in _NOT_FOUND_CODES:
                        raise RejectedError("unknown_schema", f"the registry has no {path.partition('?')[0]}") from None
                remedy = ": check `schema_registry_username=` and its password" if error.code in (401, 403) else ""
                raise OutageError(f"`schema_registry=` answered HTTP {error.code}{remedy}") from None
        except (OSError, http.client.HTTPException) as error:
            raise OutageError(f"`schema_registry=` is unreachable: {getattr(error, 'reason', error)}") from None
        except ValidationError:
            raise OutageError("`schema_registry=` did not answer with a schema: check the URL") from None
