"""The immutable values that the pipeline's stages exchange, in the order that they are created."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from deadpan.preprocessing.scenes import Scene
from deadpan.preprocessing.text import PreparedText
from deadpan.schemas.post import Post
from deadpan.schemas.record import Record
from deadpan.schemas.verdict import Skipped

Embedding = bytes
"""A float16 vector. Cached and computed embeddings have the same precision, so the cache can't change a verdict."""

CacheUpdates = Mapping[bytes, bytes | None]
"""Cache entries to write. None removes the entry."""


class PreparedPost(NamedTuple):
    """A post with its text and context preprocessed."""

    record: Record
    post: Post
    text: PreparedText
    context_messages: tuple[str, ...] = ()
    """The model inputs of the latest context messages, parent first."""
    skipped: Sequence[Skipped] = ()


class MediaItem(NamedTuple):
    """The bytes of one image or video."""

    digest: bytes
    content: bytes | None
    """None when descriptions are off, so that the bytes can be freed."""


class Frame(NamedTuple):
    """The features of an image, or of one key frame of a video."""

    embedding: Embedding
    ocr_text: str
    is_video: bool
    key_frame_index: int
    item: MediaItem


class PostMedia(NamedTuple):
    """The frames and the speech of a post's media items, and the items that were skipped."""

    frames: Sequence[Frame] = ()
    skipped: Sequence[Skipped] = ()
    transcript: str = ""
    """One line per item that has speech."""


class Candidate(NamedTuple):
    """One interpretation of a post, which is scored on its own. The highest-scoring candidate gives the verdict."""

    text: PreparedText
    """The text that the decision rule and the evidence refer to."""
    window: str
    """The part of `text.model_input` that is encoded: all of it, unless the text is long."""
    frame: Frame | None = None
    is_image_text: bool = False
    """Whether the text is the image's own, as in a meme or a screenshot, rather than a caption."""
    logit_penalty: float = 0.0
    has_speech: bool = False
    """Whether the text includes the transcript."""


class PostContext(NamedTuple):
    """The model inputs of a post's context messages, parent first, or the reason that its parent was skipped."""

    messages: Sequence[str] = ()
    skipped: Sequence[Skipped] = ()


class EncodedCandidate(NamedTuple):
    post_index: int
    candidate: Candidate
    embedding: Embedding
    context_embeddings: Sequence[Embedding]
    """Parent first. Empty for a model with joint context, whose `embedding` includes the parent."""


class EncodedBatch(NamedTuple):
    candidates: Sequence[EncodedCandidate]
    cache_updates: CacheUpdates


class FusionEvidence(NamedTuple):
    """How a frame changed the score of its text."""

    discrepancy: Mapping[str, float]
    logit_contributions: Mapping[str, float]
    """Their sum is the change of the sarcasm logit."""
    image_weight: float
    description: str | None = None
    scene: Scene | None = None


class Prediction(NamedTuple):
    """The model's outputs for one candidate."""

    post_index: int
    candidate: Candidate
    log_likelihood_ratio: float
    """log P(candidate | sarcastic) - log P(candidate | not sarcastic). It excludes the base rate."""
    emotion_logits: Sequence[float]
    surface_emotion_logits: Sequence[float]
    fusion: FusionEvidence | None = None
    skipped: Sequence[Skipped] = ()

    @property
    def sarcasm_score(self) -> float:
        """The log likelihood ratio minus the candidate's penalty, which the decision rule uses."""
        return self.log_likelihood_ratio - self.candidate.logit_penalty
