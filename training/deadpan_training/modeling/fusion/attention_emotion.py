"""The attention baseline of the WITS++ paper on emotion recognition in sarcastic, code-mixed conversations.

PCA reduces the text to 64 dimensions and the image to 256, and one hidden layer each to 32 and 64. Where the paper
is ambiguous: the context and text embeddings are averaged, and because the two codes differ in size, attention scales
each and the classifier takes their concatenation.
"""

import torch
from torch import Tensor, nn

from deadpan_training.config.vision import AttentionEmotionRecipe
from deadpan_training.modeling.fusion.base import Fusion, FusionDimensions, FusionFeatures, average_text_and_context
from deadpan_training.modeling.logits import LOGIT_COUNT

_TEXT_CODE_DIM = 32
_IMAGE_CODE_DIM = 64


class PcaEncoder(nn.Module):
    """PCA, scaled so that the first component has unit variance, and then one hidden layer.

    Unless `enabled`, the components stay zero, so the output is independent of the input.
    """

    center: Tensor
    components: Tensor

    def __init__(self, input_dim: int, component_count: int, output_dim: int, enabled: bool) -> None:
        super().__init__()
        self.enabled = enabled
        self.register_buffer("center", torch.zeros(input_dim))
        self.register_buffer("components", torch.zeros(input_dim, component_count))
        self.encoder = nn.Sequential(nn.Linear(component_count, output_dim), nn.ReLU(), nn.Dropout(0.3))

    def forward(self, embeddings: Tensor) -> Tensor:
        codes: Tensor = self.encoder((embeddings - self.center) @ self.components)
        return codes

    def initialize_components(self, embeddings: Tensor) -> None:
        if not self.enabled:
            return
        self.center.copy_(embeddings.mean(0))
        _, singular_values, axes = torch.linalg.svd(embeddings - self.center, full_matrices=False)
        components = axes[: self.components.size(1)].T * len(embeddings) ** 0.5 / singular_values[0].clamp(min=1e-9)
        self.components[:, : components.size(1)] = components


class AttentionEmotionFusion(Fusion):
    """Classifies the attention-weighted text and image codes."""

    def __init__(self, recipe: AttentionEmotionRecipe, dimensions: FusionDimensions) -> None:
        super().__init__()
        self.text = PcaEncoder(dimensions.text_dim, 64, _TEXT_CODE_DIM, "text" in recipe.modalities)
        self.image = PcaEncoder(dimensions.image_dim, 256, _IMAGE_CODE_DIM, "image" in recipe.modalities)
        self.attention = nn.Linear(_TEXT_CODE_DIM + _IMAGE_CODE_DIM, 2)
        self.classifier = nn.Linear(_TEXT_CODE_DIM + _IMAGE_CODE_DIM, LOGIT_COUNT)

    def initialize_statistics(self, features: FusionFeatures) -> None:
        self.text.initialize_components(average_text_and_context(features))
        self.image.initialize_components(features.image_embeddings)

    def forward(self, features: FusionFeatures) -> Tensor:
        text = self.text(average_text_and_context(features))
        image = self.image(features.image_embeddings)
        logits: Tensor = self.classifier(self.fuse_modalities(text, image))
        return logits

    def fuse_modalities(self, text: Tensor, image: Tensor) -> Tensor:
        weights = self.attention(torch.cat([text, image], 1)).softmax(1)
        return torch.cat([weights[:, :1] * text, weights[:, 1:] * image], 1)
