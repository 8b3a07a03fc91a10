"""What deadpan writes: verdicts, and dead letters for records that can't have one."""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict, final

from pydantic_core import to_json

from deadpan.errors import DecoderCrashError, InferenceError
from deadpan.schemas.emotions import Emotion

SCHEMA_VERSION = 1

INTERNAL_ERROR_CODES = (InferenceError.code, DecoderCrashError.code)
"""The codes of dead letters whose cause may be deadpan rather than the record."""
FILTERED_OUTCOME = "passed_over"
"""The released name of a filtered event in metrics and reports."""
SUPERSEDED_OUTCOME = "superseded"
"""The name in metrics of a record whose post has a newer record on another partition."""

Source = dict[str, str | int]
"""`topic`, `partition`, `offset` and `timestamp`, or `file` and `line`."""

UncertainReason = Literal["near_threshold", "unsupported_language", "no_words", "unreadable"]


# The class names below are released: `deadpan schema` prints them.
class Sarcasm(TypedDict):
    sarcastic: bool
    probability: float
    threshold: float
    uncertain: bool
    uncertain_reason: NotRequired[UncertainReason]


class Feeling(TypedDict):
    label: Emotion
    probabilities: dict[Emotion, float]


class Skipped(TypedDict):
    part: str
    code: str
    retryable: bool
    reason: str


class Span(TypedDict):
    """A half-open range of code points in the post's `text` as sent, and its probability when scored alone."""

    start: int
    end: int
    probability: float


class Evidence(TypedDict):
    cues: list[str]
    spans: NotRequired[list[Span]]
    image_text: NotRequired[str]
    description: NotRequired[str]
    scenes: NotRequired[list[str]]
    transcript: NotRequired[str]
    discrepancy: NotRequired[dict[str, float]]
    modality_weights: NotRequired[dict[str, float]]
    summary: NotRequired[str]


@final
class Verdict(TypedDict):
    """On Kafka a deleted post's verdict is a tombstone."""

    schema_version: int
    id: str
    post_id: str
    status: Literal["scored", "not_assessed", "deleted"]
    lang: NotRequired[str | None]
    sarcasm: Sarcasm | None
    emotion: Feeling | None
    surface_emotion: Feeling | None
    used: list[str]
    skipped: list[Skipped]
    evidence: Evidence
    model: str
    scored_at: str
    source: Source
    meta: Any
    revision: NotRequired[int]


class Problem(TypedDict):
    code: str
    message: str


@final
class DeadLetter(TypedDict):
    schema_version: int
    error: Problem
    source: Source
    record: NotRequired[str]
    """On Kafka, the record's value in base64, when it fits."""


Outcome = Verdict | DeadLetter


def create_dead_letter(source: Source, code: str, message: str) -> DeadLetter:
    return {"schema_version": SCHEMA_VERSION, "error": {"code": code, "message": message}, "source": source}


def serialize_outcome(outcome: Mapping[str, Any]) -> bytes:
    """Return JSON. NaN and infinity in `meta`, which Python parses but JSON lacks, become null."""
    return to_json(outcome, inf_nan_mode="null")


def create_skipped_part(part: str, code: str, reason: str, retryable: bool = False) -> Skipped:
    """Return an entry of `skipped`. Rewording a `reason` changes the ids of the verdicts that contain it."""
    return {"part": part, "code": code, "retryable": retryable, "reason": reason}
