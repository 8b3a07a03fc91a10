"""The schema of a trained model's `model.json`."""

from typing import Final, Literal

from pydantic import BaseModel

from deadpan.schemas.emotions import Emotion
from deadpan.schemas.manifest import DecisionConfig, Task, TextConfig
from deadpan_training.config.base import Name
from deadpan_training.config.members import MemberRecipe
from deadpan_training.config.vision import FusionRecipe
from deadpan_training.modeling.logits import SARCASM

MODEL_FORMAT_VERSION: Final = 2
"""The version of the files, JSON keys and tensor keys that training writes. `migrations.py` reads older ones."""


class MemberShape(BaseModel):
    """The attributes of a TextClassifier that export needs without loading it."""

    embedding_dim: int
    segment_count: int
    padded_lengths: tuple[int, ...]
    batch_size_factor: int


class VisionConfig(BaseModel):
    """The image encoder and the fusion head."""

    recipe: FusionRecipe
    image_dim: int
    description_logit_shift: float
    """The 95th percentile on dev of how far a generated description moves the sarcasm logit."""


class ModelConfig(BaseModel):
    """Everything about a trained model but its weights."""

    format_version: Literal[2] = MODEL_FORMAT_VERSION
    name: Name
    members: list[MemberRecipe]
    shapes: dict[str, MemberShape]
    """By member name."""
    vision: VisionConfig | None
    tasks: list[Task]
    emotions: list[Emotion]
    """The emotions that occurred in training. The others get no probability."""
    decision: DecisionConfig
    text: TextConfig
    context_column: int = SARCASM
    """The logit of a pooled context that the combiner weights."""

    @property
    def joint_context(self) -> bool:
        return any(member.reads_parent for member in self.members)

    @property
    def embedding_dim(self) -> int:
        """The size of the members' concatenated embeddings."""
        return sum(shape.embedding_dim for shape in self.shapes.values())
