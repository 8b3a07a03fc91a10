"""The model manifest: everything that a worker needs besides the graphs.

Field names are wire keys, which old and new workers read from one Triton during a rollout.
"""

import gzip
import json
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel

from deadpan.errors import DeadpanError
from deadpan.schemas.emotions import Emotion

FORMAT_VERSION = 1
MANIFEST_SUFFIX = "_manifest"
LABEL_DIGEST_LENGTH = 6
DEFAULT_OCR_LOGIT_PENALTY = 0.5

# The columns of a fusion graph's evidence. The contributions sum to the frame's change of the sarcasm logit.
DISCREPANCIES = ("semantic", "sentiment", "fidelity")
LOGIT_CONTRIBUTIONS = (*DISCREPANCIES, "picture", "words")
EVIDENCE_DIM = len(DISCREPANCIES) + len(LOGIT_CONTRIBUTIONS) + 1
"""The last column is the image's weight."""

Task = Literal["sarcasm", "emotion", "surface_emotion"]
ReaderKind = Literal["ocr", "describer", "speech"]


class FusionInputs[Value](NamedTuple):
    """The fusion graph's inputs, in the order of its `forward` arguments."""

    text: Value
    context: Value
    image: Value
    paired_text: Value
    """The text's embedding in the image encoder's space."""
    description: Value
    """The description's text embedding, concatenated with its embedding in the image encoder's space.

    For a model with a scene index, the first part is the embedding of the text read with its image's scene.
    """
    is_image_text: Value


FUSION_INPUTS = FusionInputs("text", "thread", "image", "paired", "described", "worded")
"""The tensor names, which are part of the wire format."""


class Graph(BaseModel, frozen=True):
    """One Triton model at one version.

    The version is derived from a digest of the weights, so a reload can't change a version that a worker is using.
    """

    name: str
    version: int
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    max_batch: int
    """Zero for a graph that takes one unbatched input."""
    on_gpu: bool = False
    reader: ReaderKind | None = None


class EncoderConfig(BaseModel):
    graph: Graph
    width: int
    """The embedding dimension."""
    lengths: tuple[int, ...]
    """The padded sequence lengths, ascending. The last is the window size."""
    tokenizer_json: str | None
    """None for an encoder that reads bytes."""
    joint_context: bool = False
    """Whether it reads a reply and its parent as one input."""


class TextConfig(BaseModel):
    emoji_meanings: dict[str, str]
    known_words: list[str]
    languages: list[str]
    """The languages that the model was evaluated on. Empty if its dev posts had no `lang`."""


class DecisionConfig(BaseModel):
    base_rate: float
    threshold: float
    uncertain_margin: float
    """The distance from the threshold, in log-odds, within which the model is little better than chance."""
    sarcastic_emotion_offsets: dict[Emotion, float] = {"joy": -9.0, "neutral": -1.0}
    """Added to the emotion logits of a sarcastic post. The default is for a model whose dev data could not fit them."""


class PackedConfig(BaseModel):
    """A config that a constant graph returns as gzipped JSON, because Triton serves no files."""

    format_version: int = FORMAT_VERSION

    def pack(self) -> bytes:
        return gzip.compress(self.model_dump_json().encode(), compresslevel=1, mtime=0)

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        fields = json.loads(gzip.decompress(packed))
        if fields["format_version"] > FORMAT_VERSION:
            raise DeadpanError(f"`model=`: its format {fields['format_version']} needs a newer deadpan")
        return cls.model_validate(fields)


class ImageReaderConfig(BaseModel):
    """The models that compare an image with text."""

    paired_text: EncoderConfig
    ocr: Graph
    describer: Graph
    description_reach: float
    """The largest change of the sarcasm logit that a description causes, apart from outliers."""
    scene_index: str | None = None
    """A packed SceneIndex in base64, if the fusion graph takes the text read with its image's scene."""


class VisionManifest(PackedConfig):
    image: Graph
    fusion: Graph
    """Maps FusionInputs to the three tasks' logits and the evidence."""
    averages_frames: bool
    reading: ImageReaderConfig | None


class Manifest(PackedConfig):
    name: str
    digest: str
    encoders: list[EncoderConfig]
    head: Graph
    vision: Graph | None
    """The graph that returns the VisionManifest. It is separate so that text alone never needs an image model."""
    speech: Graph | None = None
    """Maps audio samples to a transcript. None in a repository without media, and in one of 0.1.0."""
    ocr_logit_penalty: float = DEFAULT_OCR_LOGIT_PENALTY
    """Subtracted from the logit of a caption followed by its image's text, which competes with the caption alone."""
    tasks: list[Task]
    decision: DecisionConfig
    text: TextConfig

    @property
    def label(self) -> str:
        return format_model_label(self.name, self.digest)

    @property
    def joint_context(self) -> bool:
        """Whether the parent is encoded with the post, and each window of a long post is scored separately.

        Otherwise the embeddings of the context messages are pooled, and so are those of a long post's windows.
        """
        return any(encoder.joint_context for encoder in self.encoders)


def format_model_label(name: str, digest: str) -> str:
    """Return NAME@DIGEST, as verdicts and `model=` write it."""
    return f"{name}@{digest[:LABEL_DIGEST_LENGTH]}"


def create_packed_graph(name: str, version: int) -> Graph:
    return Graph(name=name, version=version, inputs=("request",), outputs=("packed__0",), max_batch=0)
