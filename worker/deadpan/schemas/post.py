"""The post contract, its limits, and parsing."""

import json
from typing import Annotated, Any

import pydantic_core
from pydantic import BaseModel, BeforeValidator, Field, ValidationError, model_validator

from deadpan.errors import RejectedError
from deadpan.schemas.emotions import Emotion

MAX_RECORD_BYTES = 32 * 1024 * 1024
MAX_TEXT_CHARACTERS = 50_000
MAX_CONTEXT_MESSAGES = 1_000
MAX_ID_CHARACTERS = 1_024
MAX_NESTING = 64

# The version byte, and the first byte of any schema id below 2**24.
_SCHEMA_REGISTRY_PREFIX = b"\x00\x00"


def _convert_integer_to_text(value: object) -> object:
    return str(value) if type(value) is int else value


def _normalize_label(value: object) -> object:
    return (value.strip().lower() or None) if isinstance(value, str) else value


Identifier = Annotated[
    str,
    Field(min_length=1, max_length=MAX_ID_CHARACTERS),
    BeforeValidator(_convert_integer_to_text, json_schema_input_type=str | int),
]
Text = Annotated[str, Field(max_length=MAX_TEXT_CHARACTERS)]


def _allow_nulls(schema: dict[str, Any]) -> None:
    for name, field in schema["properties"].items():
        if "type" in field and name not in schema.get("required", ()):
            field["type"] = [field["type"], "null"]


class _NullIsAbsent(BaseModel, json_schema_extra=_allow_nulls):
    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, fields: object) -> object:
        if isinstance(fields, dict):
            return {name: value for name, value in fields.items() if value is not None}
        return fields


class Labels(_NullIsAbsent):
    sarcastic: Annotated[bool | None, BeforeValidator(_normalize_label)] = None
    emotion: Annotated[Emotion | None, BeforeValidator(_normalize_label)] = None
    surface_emotion: Annotated[Emotion | None, BeforeValidator(_normalize_label)] = None


class Media(_NullIsAbsent):
    url: str | None = None
    data: str | None = None
    path: str | None = None
    # Excluded from serialisation, because the items are an input of the verdict's id.
    unsupported: bool = Field(False, exclude=True, description="An attachment to list in `skipped`, such as a poll.")


class Post(_NullIsAbsent):
    """A social post. Only `id` is required, null counts as absent, and unknown fields are ignored."""

    id: Identifier
    text: Text = ""
    lang: str | None = None
    context: list[Text | None] = Field(default_factory=list, max_length=MAX_CONTEXT_MESSAGES, fail_fast=True)
    parent_id: Identifier | None = None
    media: list[Media] = Field(default_factory=list, max_length=1_000, fail_fast=True)
    # Validated only by `parse_labels`, so that an invalid label does not reject a live post.
    labels: Annotated[Any, Field(description="sarcastic, emotion and surface_emotion. They never reach a model.")] = (
        None
    )
    meta: Any = None
    deleted: bool = False

    @property
    def has_content(self) -> bool:
        return bool(self.media or self.text.strip())

    def parse_labels(self) -> Labels:
        """Return the validated labels. Raises RejectedError."""
        try:
            return Labels.model_validate(self.labels or {})
        except ValidationError as error:
            raise RejectedError("invalid_labels", f"labels.{format_validation_error(error)}") from None


def format_validation_error(error: ValidationError) -> str:
    """Return the first error with its field name. The value is omitted, because it may be a user's text."""
    problem = error.errors(include_input=False, include_url=False)[0]
    return f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")


def check_record_size(raw: bytes) -> None:
    """Raise RejectedError if `raw` is over the limit."""
    if len(raw) > MAX_RECORD_BYTES:
        raise RejectedError("too_large", f"the record is over {MAX_RECORD_BYTES} bytes")


def decode_json(raw: bytes) -> Any:
    """Return the decoded value, without lone surrogates. Raises RejectedError."""
    check_record_size(raw)
    if raw.startswith(_SCHEMA_REGISTRY_PREFIX):
        raise RejectedError("invalid_json", "not JSON: it may be framed for Schema Registry. Set --schema-registry")
    try:
        try:
            return pydantic_core.from_json(raw)
        except ValueError:
            # The fast parser refuses lone surrogates, which clients send when they truncate a text inside an emoji.
            return _remove_surrogates(json.loads(raw, strict=False))
    except RecursionError:
        raise _create_nesting_error() from None
    except json.JSONDecodeError as error:
        raise RejectedError("invalid_json", f"not JSON: {error.msg} at character {error.pos}") from None
    except UnicodeError:
        raise RejectedError("invalid_json", "not JSON: the bytes are not UTF-8") from None
    except ValueError:
        raise RejectedError("invalid_json", "a number has too many digits") from None


def validate_post(fields: Any) -> Post:
    """Return the post with these fields. Raises RejectedError."""
    if not isinstance(fields, dict):
        raise RejectedError("invalid_post", f"a post is a JSON object, not {type(fields).__name__}")
    _check_nesting(fields)
    try:
        post = Post.model_validate(fields)
        if post.meta is not None:
            pydantic_core.to_json(post.meta, fallback=str)
        return post
    except pydantic_core.PydanticSerializationError:
        return validate_post(fields | {"meta": _remove_surrogates(fields["meta"])})
    except ValidationError as error:
        error_type = error.errors(include_input=False)[0]["type"]
        if error_type == "string_unicode":
            return validate_post(_remove_surrogates(fields))
        raise RejectedError(
            "too_large" if "too_long" in error_type else "invalid_post", format_validation_error(error)
        ) from None


def _remove_surrogates(value: Any) -> Any:
    return json.loads(json.dumps(value, ensure_ascii=False, default=str, skipkeys=True).encode(errors="ignore"))


def _check_nesting(fields: dict[str, Any]) -> None:
    level: list[Any] = [fields]
    for _ in range(MAX_NESTING):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
        if not level:
            return
    raise _create_nesting_error()


def _create_nesting_error() -> RejectedError:
    return RejectedError("too_large", f"the JSON is nested over {MAX_NESTING} levels deep")
