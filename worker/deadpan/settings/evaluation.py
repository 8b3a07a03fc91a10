"""The settings of `evaluate` and `replay`."""

from pathlib import Path
from typing import ClassVar

from pydantic import Field, field_validator

from deadpan.schemas.policy import validate_slice_field
from deadpan.settings.base import Settings


class EvaluationSettings(Settings):
    """Evaluation and replay."""

    against: str | None = Field(None, description="A second model to compare with, at its own threshold.")
    keep_tags: bool = Field(
        False, description="Keep tags such as #sarcasm in labelled posts, although they leak the label."
    )
    posts_per_day: int | None = Field(
        None,
        ge=1,
        le=10**13,
        description="The volume for the threshold table. A replay of over an hour measures it; otherwise a million.",
    )
    slice_by: str | None = Field(
        None, description="Also report by this field, such as meta.community. Defaults to that of --policy."
    )
    write_policy: Path | None = Field(
        None, description="Write a policy file with a threshold and base rate per value of --slice-by, or per language."
    )
    target_precision: float | None = Field(
        None, gt=0, le=1, description="The precision that --write-policy aims at. Defaults to the highest F1."
    )

    prerequisites: ClassVar[dict[str, str]] = {"target_precision": "write_policy"}

    @field_validator("slice_by")
    @classmethod
    def _validate_slice_by(cls, value: str | None) -> str | None:
        return None if value is None else validate_slice_field(value)
