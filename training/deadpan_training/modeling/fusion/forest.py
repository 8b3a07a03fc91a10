"""The random forest baseline of the WITS++ paper, evaluated with tensor operations so that it exports as a graph."""

import torch
from torch import Tensor, nn

from deadpan.schemas.emotions import EMOTIONS
from deadpan_training.config.vision import ForestRecipe
from deadpan_training.modeling.fusion.base import Fusion, FusionDimensions, FusionFeatures, average_text_and_context
from deadpan_training.modeling.logits import EMOTION, LOGIT_COUNT


class ForestFusion(Fusion):
    """Returns the log of the trees' mean emotion probabilities. Buffers are indexed by [tree, node]."""

    feature: Tensor
    threshold: Tensor
    child_indices: Tensor
    """The left and right child. Both children of a leaf are the leaf itself."""
    class_probabilities: Tensor
    depth: Tensor

    def __init__(self, recipe: ForestRecipe, dimensions: FusionDimensions) -> None:
        super().__init__()
        self.padding = [EMOTION.start, LOGIT_COUNT - EMOTION.stop]
        self.text_dim = dimensions.text_dim if "text" in recipe.modalities else 0
        self.image_dim = dimensions.image_dim if "image" in recipe.modalities else 0
        shape = (recipe.trees, 2 * recipe.leaves - 1)
        self.register_buffer("feature", torch.zeros(shape, dtype=torch.long))
        self.register_buffer("threshold", torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("child_indices", torch.zeros(*shape, 2, dtype=torch.long))
        self.register_buffer("class_probabilities", torch.zeros(*shape, len(EMOTIONS)))
        self.register_buffer("depth", torch.tensor(0))

    def forward(self, features: FusionFeatures) -> Tensor:
        inputs = self.concatenate_inputs(features)
        trees = torch.arange(self.feature.size(0), device=inputs.device)
        nodes = torch.zeros_like(trees).repeat(inputs.size(0), 1)
        for _ in range(int(self.depth)):
            goes_right = inputs.gather(1, self.feature[trees, nodes]) > self.threshold[trees, nodes]
            nodes = self.child_indices[trees, nodes, goes_right.long()]
        probabilities = self.class_probabilities[trees, nodes].mean(1)
        return nn.functional.pad(probabilities.clamp(min=1e-6).log(), self.padding)

    def concatenate_inputs(self, features: FusionFeatures) -> Tensor:
        """Return the embeddings of the recipe's `modalities`, text first."""
        text = average_text_and_context(features)
        return torch.cat([text[:, : self.text_dim], features.image_embeddings[:, : self.image_dim]], 1)
