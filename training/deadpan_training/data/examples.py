"""A training example, and a corpus of them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from deadpan.preprocessing.context import build_encoder_inputs
from deadpan.preprocessing.language import normalize_language_tag
from deadpan.preprocessing.tokenization import EncoderInput
from deadpan.schemas.emotions import EMOTIONS, Emotion
from deadpan.schemas.manifest import Task

UNLABELLED = -1
UNLABELLED_SOURCE = "unlabelled"
LABEL_FIELDS: dict[Task, str] = {"sarcasm": "sarcastic", "emotion": "emotion", "surface_emotion": "surface_emotion"}
"""The Example field that holds each task's label."""


@dataclass(frozen=True, slots=True)
class Example:
    """A preprocessed post. Each label is a class index or UNLABELLED."""

    source: str
    text: str
    """The model input: the normalized text with the emojis' meanings."""
    lang: str | None = None
    """A normalized language tag."""
    context: tuple[str, ...] = ()
    """The context messages that serving would select, parent first."""
    is_context_truncated: bool = False
    """Whether the post had more context messages than those."""
    sarcastic: int = UNLABELLED
    emotion: int = UNLABELLED
    surface_emotion: int = UNLABELLED
    normalized_text: str = ""
    """The text without the emojis' meanings."""
    image_path: str | None = None
    """The post's first media file."""
    sampling_weight: float = field(default=1.0, repr=False)
    """How many posts of the feed it stands for. Only dev uses it, so it is not in the checkpoints' digest."""

    @property
    def emotion_name(self) -> Emotion | None:
        return None if self.emotion == UNLABELLED else EMOTIONS[self.emotion]

    @property
    def has_labels(self) -> bool:
        return max(self.sarcastic, self.emotion, self.surface_emotion) != UNLABELLED

    @property
    def encoder_input(self) -> EncoderInput:
        """The text with its parent, which only a member with `joint_context` reads."""
        return build_encoder_inputs(self.text, self.context, joint_context=True)[0]

    def remove_labels(self) -> Example:
        return replace(self, sarcastic=UNLABELLED, emotion=UNLABELLED, surface_emotion=UNLABELLED)

    def matches_languages(self, languages: Sequence[str] | None) -> bool:
        """Return whether its language is one of `languages`. None on either side matches."""
        return languages is None or self.lang is None or self.lang in map(normalize_language_tag, languages)


@dataclass(frozen=True)
class Corpus:
    train: list[Example]
    dev: list[Example]


def group_rows(keys: Iterable[str]) -> dict[str, list[int]]:
    """Return the indices at which each distinct key occurs."""
    rows_by_key = defaultdict(list)
    for row, key in enumerate(keys):
        rows_by_key[key].append(row)
    return rows_by_key
