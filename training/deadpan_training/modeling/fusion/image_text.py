"""Feature reconstruction (equations 1 to 4), then fusion with fixed or adaptive weights (equations 5 to 10).

From "Research on Sarcasm Detection Technology Based on Image-Text Fusion". Where the paper is ambiguous: a modality's
raw vectors are the word states or image regions of a frozen encoder, and its guiding vector is their mean. The paper
does not say how r (equation 7) is combined with the fused vector (equation 10), so the classifier takes both.
"""

import torch
from torch import Tensor, nn

from deadpan_training.config.vision import ImageTextRecipe
from deadpan_training.modeling.fusion.base import Fusion, FusionDimensions, FusionFeatures
from deadpan_training.modeling.logits import LOGIT_COUNT


class FeatureReconstruction(nn.Module):
    """Attention pooling of one modality's raw vectors, averaged over the text and image guiding vectors."""

    def __init__(self, hidden_dim: int) -> None:
        super().__init__()
        self.scorers = nn.ModuleList(_build_scorer(2 * hidden_dim, hidden_dim) for _ in ("text", "image"))

    def forward(self, raw_vectors: Tensor, mask: Tensor, guides: list[Tensor]) -> Tensor:
        weights = []
        for index, scorer in enumerate(self.scorers):
            scores = scorer(torch.cat([raw_vectors, guides[index][:, None].expand_as(raw_vectors)], 2))
            weights.append(scores.masked_fill(~mask, -1e4).softmax(1))
        return (torch.stack(weights).mean(0) * raw_vectors).sum(1)


class RatioCombiner(nn.Module):
    """Returns the logit of a fixed mixture of a text classifier's and an image classifier's probabilities."""

    def __init__(self, hidden_dim: int, image_share: float) -> None:
        super().__init__()
        self.image_share = image_share
        self.text_classifier = nn.Linear(hidden_dim, 1)
        self.image_classifier = nn.Linear(hidden_dim, 1)

    def forward(self, text: Tensor, image: Tensor) -> Tensor:
        text_probability = self.text_classifier(text).sigmoid()
        image_probability = self.image_classifier(image).sigmoid()
        return torch.lerp(text_probability, image_probability, self.image_share).logit(1e-6)


class AdaptiveCombiner(nn.Module):
    """Returns a sarcasm logit, with modality weights that depend on the input."""

    def __init__(self, hidden_dim: int) -> None:
        super().__init__()
        self.text_alignment = nn.Linear(hidden_dim, hidden_dim)
        self.image_alignment = nn.Linear(hidden_dim, hidden_dim)
        self.modality_attention = nn.Linear(2 * hidden_dim, 2)
        self.relation = nn.Linear(2 * hidden_dim, hidden_dim)
        self.text_scorer = _build_scorer(hidden_dim, hidden_dim)
        self.image_scorer = _build_scorer(hidden_dim, hidden_dim)
        self.classifier = nn.Linear(2 * hidden_dim, 1)

    def forward(self, text: Tensor, image: Tensor) -> Tensor:
        logit: Tensor = self.classifier(torch.cat(self.fuse_modalities(text, image), 1))
        return logit

    def fuse_modalities(self, text: Tensor, image: Tensor) -> list[Tensor]:
        """Return r and the fused vector."""
        aligned = torch.stack([self.image_alignment(image), self.text_alignment(text)], 1).tanh()
        attention = self.modality_attention(aligned.flatten(1)).tanh().softmax(1)
        relation = self.relation(((1 + attention[:, :, None]) * aligned).flatten(1)).tanh()
        weights = torch.stack([self.image_scorer(aligned[:, 0]), self.text_scorer(aligned[:, 1])], 1).softmax(1)
        return [relation, (weights * aligned).sum(1)]


class ImageTextFusion(Fusion):
    """Predicts sarcasm from word states and image regions. The other logits are zero."""

    def __init__(self, recipe: ImageTextRecipe, dimensions: FusionDimensions) -> None:
        super().__init__()
        self.word_count = dimensions.text_segment_count
        self.region_count = dimensions.image_segment_count
        self.padding = [0, LOGIT_COUNT - 1]
        self.reconstruct = recipe.reconstruct
        # In a single-modality ablation, the other modality must not act as a guide either.
        self.is_unimodal = recipe.fusion == "ratio" and recipe.image_share in (0, 1)
        self.text_projection = _build_projection(dimensions.text_dim // self.word_count, recipe.width)
        self.image_projection = _build_projection(dimensions.image_dim // self.region_count, recipe.width)
        self.text_reconstruction = FeatureReconstruction(recipe.width)
        self.image_reconstruction = FeatureReconstruction(recipe.width)
        is_ratio = recipe.fusion == "ratio"
        self.combiner = RatioCombiner(recipe.width, recipe.image_share) if is_ratio else AdaptiveCombiner(recipe.width)

    def forward(self, features: FusionFeatures) -> Tensor:
        word_states = features.text_embeddings.unflatten(1, [self.word_count, -1])
        word_mask = (word_states != 0).any(2, keepdim=True)
        words = self.text_projection(word_states) * word_mask
        regions = self.image_projection(features.image_embeddings.unflatten(1, [self.region_count, -1]))
        text = words.sum(1) / word_mask.sum(1).clamp(min=1)
        image = regions.mean(1)
        if self.reconstruct:
            text_guides = [text, text if self.is_unimodal else image]
            image_guides = [image if self.is_unimodal else text, image]
            region_mask = torch.ones_like(regions[:, :, :1], dtype=torch.bool)
            text = self.text_reconstruction(words, word_mask, text_guides)
            image = self.image_reconstruction(regions, region_mask, image_guides)
        return nn.functional.pad(self.combiner(text, image), self.padding)


def _build_scorer(input_dim: int, hidden_dim: int) -> nn.Sequential:
    """Return W tanh(W' x + b') + b, as in equations 1 and 8."""
    return nn.Sequential(nn.Linear(input_dim, hidden_dim), nn.Tanh(), nn.Linear(hidden_dim, 1))


def _build_projection(input_dim: int, output_dim: int) -> nn.Sequential:
    return nn.Sequential(nn.LayerNorm(input_dim), nn.Dropout(0.3), nn.Linear(input_dim, output_dim))
