"""The base class of the fusion heads that measure three discrepancies between a text and its image."""

import torch
from torch import Tensor
from torch.nn import functional

from deadpan.preprocessing.scenes import SceneIndex
from deadpan.schemas.emotions import EMOTION_POLARITIES
from deadpan_training.config.vision import PairedTextFusionRecipe
from deadpan_training.modeling.fusion.base import Fusion, FusionDimensions, FusionFeatures
from deadpan_training.modeling.logits import SURFACE_EMOTION

# The inverse temperature of the softmax over cosine similarities, as in the image encoder's pretraining.
_SIMILARITY_SCALE = 100.0
# By image encoder: the cosine similarity halfway between that of unrelated text and that of matching text.
_MATCH_SIMILARITIES = {"clip": 0.19, "siglip": 0.06}


class DiscrepancyFusion(Fusion):
    """Without a generated description, a softmax-weighted mean of the scene phrases replaces it."""

    scene_embeddings: Tensor
    scene_polarity: Tensor
    emotion_polarity: Tensor

    def __init__(self, recipe: PairedTextFusionRecipe, dimensions: FusionDimensions, stores_scenes: bool) -> None:
        super().__init__()
        self.surface_emotion_start = SURFACE_EMOTION.start
        self.similarity_scale = _SIMILARITY_SCALE
        self.match_similarity = _MATCH_SIMILARITIES[recipe.eye.architecture]
        scene_embeddings = torch.zeros(dimensions.scene_count, dimensions.image_dim)
        self.register_buffer("scene_embeddings", scene_embeddings, persistent=stores_scenes)
        self.register_buffer("scene_polarity", torch.zeros(dimensions.scene_count), persistent=stores_scenes)
        self.register_buffer("emotion_polarity", torch.tensor(EMOTION_POLARITIES))

    def initialize_scenes(self, index: SceneIndex) -> None:
        self.scene_embeddings.copy_(torch.from_numpy(index.embeddings))
        self.scene_polarity.copy_(torch.from_numpy(index.polarities))

    def summarize_image(self, features: FusionFeatures) -> tuple[Tensor, Tensor]:
        """Return the paired embedding of the image's description, and the mean polarity of its scene phrases."""
        weights = (self.similarity_scale * features.image_embeddings @ self.scene_embeddings.T).softmax(1)
        described = features.description_paired_embeddings
        description = torch.where((described != 0).any(1, keepdim=True), described, weights @ self.scene_embeddings)
        return description, weights @ self.scene_polarity

    def stack_discrepancies(self, features: FusionFeatures, similarity: Tensor, image_polarity: Tensor) -> Tensor:
        """Return [rows, 3] in [0, 1], in the order of DISCREPANCIES. A row without text is zeros.

        `similarity` is the cosine similarity of the text and the description.
        """
        paired = features.paired_embeddings
        semantic = (1 - similarity).clamp(0, 1)
        sentiment = (self.compute_polarity(features.text_logits) - image_polarity).abs() / 2
        image_similarity = functional.cosine_similarity(features.image_embeddings, paired)
        fidelity = torch.sigmoid(40 * (self.match_similarity - image_similarity))
        return torch.stack([semantic, sentiment, fidelity], 1) * (paired != 0).any(1, keepdim=True)

    def stack_evidence(self, features: FusionFeatures, discrepancies: Tensor, logit_contributions: Tensor) -> Tensor:
        """Append the image's weight to the discrepancies and the contributions, the last of which is the text's."""
        image_magnitude = logit_contributions[:, :-1].abs().sum(1)
        text_magnitude = (features.text_logits[:, 0] + logit_contributions[:, -1]).abs()
        image_weight = (image_magnitude + 1e-9) / (image_magnitude + text_magnitude + 1e-9)
        return torch.cat([discrepancies, logit_contributions, image_weight[:, None]], 1)

    def compute_polarity(self, logits: Tensor) -> Tensor:
        """Return the expected polarity of the surface emotion, in [-1, 1]."""
        surface_logits = logits.narrow(1, self.surface_emotion_start, self.emotion_polarity.size(0))
        return surface_logits.softmax(1) @ self.emotion_polarity
