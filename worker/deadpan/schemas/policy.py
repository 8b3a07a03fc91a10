"""A policy file: thresholds and base rates by language or by a `meta` field, for one model."""

import json
import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, Field, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from deadpan.errors import DeadpanError
from deadpan.schemas.post import format_validation_error

MIN_PROBABILITY = 1e-4
MAX_PROBABILITY = 0.9999
LANGUAGE_FIELD = "lang"
_META_PREFIX = "meta."


def validate_slice_field(field: str) -> str:
    if field != LANGUAGE_FIELD and not (field.startswith(_META_PREFIX) and all(field.split("."))):
        raise PydanticCustomError("slice_field", "must be lang or meta.NAME, such as meta.community")
    return field


SliceField = Annotated[str, AfterValidator(validate_slice_field)]
Probability = Annotated[float, Field(ge=MIN_PROBABILITY, le=MAX_PROBABILITY)]


class PolicyValues(BaseModel, frozen=True, extra="forbid"):
    """A value that is None is inherited: by a slice from the policy, and by the policy from the settings."""

    threshold: Probability | None = None
    base_rate: Probability | None = None


class Policy(PolicyValues, frozen=True):
    model: str = Field(pattern=r"^[^@]+@[0-9a-f]{6,}$")
    """NAME@DIGEST."""
    slice_by: SliceField = LANGUAGE_FIELD
    slices: dict[str, PolicyValues] = {}
    """By the value of `slice_by`."""

    @model_validator(mode="after")
    def _require_values(self) -> Self:
        if not (self.slices or self.threshold or self.base_rate):
            raise PydanticCustomError("empty_policy", "it sets no threshold, base_rate or slices")
        return self

    @classmethod
    def load(cls, path: Path) -> Self:
        """Raises DeadpanError, naming the key, if the file is invalid."""
        try:
            return cls.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
        except ValidationError as error:
            raise DeadpanError(f"`policy=`: {path}: {format_validation_error(error)}") from None
        except (OSError, ValueError) as error:
            raise DeadpanError(f"`policy=`: {path}: {getattr(error, 'strerror', None) or error}") from None


def get_slice_name(field: str, language: str | None, meta: Any) -> str | None:
    """Return a post's value of `field` as text. None if it is missing, empty, or not a string, integer or boolean."""
    if field == LANGUAGE_FIELD:
        return language
    value = meta
    # A table has flat columns, which `deadpan sample` names by the whole field.
    is_column = isinstance(meta, dict) and field in meta
    for key in [field] if is_column else field.removeprefix(_META_PREFIX).split("."):
        value = value.get(key) if isinstance(value, dict) else None
    if isinstance(value, int):
        return json.dumps(value)
    return value if value and isinstance(value, str) else None
