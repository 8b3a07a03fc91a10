"""Scene fusion: the text model reads a caption with its image's scene, and the discrepancies gate what that changes.

A caption adds three terms to the sarcasm logit, each with its own weight and its own gate g = sigmoid(W d + b) of the
discrepancies d: how far the scene raises the text model's logit, how far it lowers it, and the product of a positive
caption's and an unpleasant image's polarities.

An image's own words count as if they were typed: its style can raise their logit, and never lowers it.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from deadpan.preprocessing.scenes import SceneIndex
from deadpan_training.config.vision import SceneRecipe
from deadpan_training.modeling.fusion.base import FusionDimensions, FusionFeatures
from deadpan_training.modeling.fusion.discrepancies import DiscrepancyFusion
from deadpan_training.modeling.logits import LOGIT_COUNT, SARCASM

# The initial values, which training is regularized towards. They were chosen on captions written for real photos.
# One row per term, and one column per discrepancy.
_TERM_WEIGHTS = [2.1, 0.5, 4.5]
_GATE_WEIGHTS = [[-1.5, 1.5, -1.0], [0.0, 0.0, -1.0], [-2.0, 0.0, -1.5]]
_GATE_BIASES = [0.4, 0.0, 0.4]
# These standardize the discrepancies.
_DISCREPANCY_CENTERS = [0.8, 0.5, 0.5]
_DISCREPANCY_SCALES = [4.0, 2.0, 2.0]


class SceneFusion(DiscrepancyFusion):
    """Changes only the sarcasm logit. `description_logits` are those of the text read with its image's scene."""

    discrepancy_centers: Tensor
    discrepancy_scales: Tensor
    sarcasm_column: Tensor
    scene_center: Tensor
    meme_center: Tensor

    def __init__(self, recipe: SceneRecipe, dimensions: FusionDimensions) -> None:
        super().__init__(recipe, dimensions, stores_scenes=False)
        self.register_buffer("discrepancy_centers", torch.tensor(_DISCREPANCY_CENTERS))
        self.register_buffer("discrepancy_scales", torch.tensor(_DISCREPANCY_SCALES))
        self.register_buffer("sarcasm_column", torch.eye(LOGIT_COUNT)[SARCASM])
        self.register_buffer("scene_center", torch.zeros(dimensions.image_dim))
        self.register_buffer("meme_center", torch.zeros(2 * dimensions.image_dim))
        self.term_weights = nn.Parameter(torch.tensor(_TERM_WEIGHTS))
        self.gate_weights = nn.Parameter(torch.tensor(_GATE_WEIGHTS))
        self.gate_biases = nn.Parameter(torch.tensor(_GATE_BIASES))
        self.meme_weights = nn.Parameter(torch.zeros(2 * dimensions.image_dim))
        self.meme_bias = nn.Parameter(torch.zeros(1))

    def initialize_scenes(self, index: SceneIndex) -> None:
        super().initialize_scenes(index)
        self.scene_center.copy_(self.scene_embeddings.mean(0))

    def initialize_statistics(self, features: FusionFeatures) -> None:
        self.meme_center.copy_(torch.cat([features.image_embeddings, features.paired_embeddings], 1).mean(0))

    def forward(self, features: FusionFeatures) -> Tensor:
        return self.add_contributions(features, self.compute_contributions(features, *self.compare(features)))

    def compute_evidence(self, features: FusionFeatures) -> Tensor | None:
        discrepancies, terms = self.compare(features)
        return self.stack_evidence(features, discrepancies, self.compute_contributions(features, discrepancies, terms))

    def add_contributions(self, features: FusionFeatures, logit_contributions: Tensor) -> Tensor:
        return features.text_logits + logit_contributions.sum(1, keepdim=True) * self.sarcasm_column

    def compare(self, features: FusionFeatures) -> tuple[Tensor, Tensor]:
        """Return the discrepancies and the caption's three terms, which depend on no parameter."""
        description, image_polarity = self.summarize_image(features)
        paired = features.paired_embeddings
        # All text embeddings share a large component, which would hide whether two texts are on one topic.
        similarity = functional.cosine_similarity(description - self.scene_center, paired - self.scene_center)
        # A worker of 0.1.0 sends no text with a scene.
        has_scene = (features.description_logits != 0).any(1)
        shift = (features.description_logits - features.text_logits) @ self.sarcasm_column * has_scene
        conflict = self.compute_polarity(features.text_logits).relu() * (-image_polarity).relu()
        is_caption = (paired != 0).any(1, keepdim=True) * (1 - features.is_image_text)
        terms = torch.stack([shift.clamp(min=0), shift.clamp(max=0), conflict], 1) * is_caption
        return self.stack_discrepancies(features, similarity, image_polarity), terms

    def compute_contributions(self, features: FusionFeatures, discrepancies: Tensor, terms: Tensor) -> Tensor:
        """Return the changes of the sarcasm logit, in the order of LOGIT_CONTRIBUTIONS. Fidelity only gates."""
        standardized = (discrepancies - self.discrepancy_centers) * self.discrepancy_scales
        gates = functional.linear(standardized, self.gate_weights, self.gate_biases).sigmoid()
        rise, fall, conflict = (gates * self.term_weights * terms).unbind(1)
        embeddings = torch.cat([features.image_embeddings, features.paired_embeddings], 1) - self.meme_center
        meme_logit = embeddings @ self.meme_weights + self.meme_bias
        picture = features.is_image_text[:, 0] * (meme_logit - features.text_logits[:, 0]).relu()
        zeros = torch.zeros_like(rise)
        return torch.stack([rise + fall, conflict, zeros, picture, zeros], 1)
