"""The interface of fusion heads, and the graph that serves one."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from deadpan.preprocessing.scenes import SceneIndex
from deadpan.schemas.manifest import EVIDENCE_DIM
from deadpan_training.modeling.ensemble import EnsembleHead
from deadpan_training.modeling.logits import LOGIT_COUNT, SARCASM


class FusionDimensions(NamedTuple):
    """The input sizes of a fusion head. An embedding consists of equal segments: word states or image regions."""

    text_dim: int
    image_dim: int
    text_segment_count: int = 1
    image_segment_count: int = 1
    scene_count: int = 0


class FusionFeatures(NamedTuple):
    """The outputs of the frozen encoders, one row per (text, image) pair. An absent input is zeros."""

    text_logits: Tensor
    text_embeddings: Tensor
    context_embeddings: Tensor
    image_embeddings: Tensor
    paired_embeddings: Tensor
    """The text, embedded by the image encoder's text tower."""
    description_logits: Tensor
    description_paired_embeddings: Tensor
    is_image_text: Tensor
    """1 if the text was read from the image, and 0 if it is a caption."""


class Fusion(nn.Module):
    """A scriptable head that combines text and image features."""

    def forward(self, features: FusionFeatures) -> Tensor:
        """Return logits [rows, LOGIT_COUNT]."""
        raise NotImplementedError

    def compute_evidence(self, features: FusionFeatures) -> Tensor | None:
        """Return [rows, EVIDENCE_DIM], or None if the head does not explain its output."""
        return None

    def initialize_scenes(self, index: SceneIndex) -> None:
        """Store the paired embeddings and polarities of the scene phrases. Called first, for paired-text recipes."""

    def initialize_statistics(self, features: FusionFeatures) -> None:
        """Set the buffers that depend on the training features. Called once, before training."""


class ServedFusion(nn.Module):
    """The `NAME_fusion` graph: the text head, and then a fusion head."""

    non_sarcasm_columns: Tensor

    def __init__(self, head: EnsembleHead, fusion: Fusion) -> None:
        super().__init__()
        self.head = head.requires_grad_(False)
        self.fusion = fusion
        self.evidence_dim = EVIDENCE_DIM
        self.register_buffer("non_sarcasm_columns", torch.arange(LOGIT_COUNT) != SARCASM)

    def forward(
        self, text: Tensor, thread: Tensor, image: Tensor, paired: Tensor, described: Tensor, worded: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the three tasks' logits and the evidence. The argument names are Triton tensor names."""
        features = self.build_features(text, thread, image, paired, described, worded)
        sarcasm, emotion, surface_emotion = self.head.split_by_task(self.fusion(features))
        evidence = self.fusion.compute_evidence(features)
        if evidence is None:
            evidence = text.new_zeros([text.size(0), self.evidence_dim])
        return sarcasm, emotion, surface_emotion, evidence

    def build_features(
        self, text: Tensor, context: Tensor, image: Tensor, paired: Tensor, description: Tensor, is_image_text: Tensor
    ) -> FusionFeatures:
        """Takes `forward`'s arguments. `description` is a text embedding concatenated with a paired embedding."""
        # Without text, the text model's sarcasm logit is zero: no evidence either way.
        has_text = (text != 0).any(1, keepdim=True)
        text_logits = self.head.compute_logits(text, context) * (self.non_sarcasm_columns | has_text)
        text_dim = text.size(1)
        description_logits = torch.zeros_like(text_logits)
        description_paired = description
        if description.size(1) > text_dim:
            described = description[:, :text_dim]
            description_logits = self.head.compute_logits(described, torch.zeros_like(context))
            description_logits = description_logits * (described != 0).any(1, keepdim=True)
            description_paired = description[:, text_dim:]
        return FusionFeatures(
            text_logits, text, context, image, paired, description_logits, description_paired, is_image_text
        )


def average_text_and_context(features: FusionFeatures) -> Tensor:
    """Return the mean of the text and context embeddings, or the text embedding where there is no context."""
    has_context = (features.context_embeddings != 0).any(1, keepdim=True)
    return (features.text_embeddings + features.context_embeddings) / (1 + has_context)
