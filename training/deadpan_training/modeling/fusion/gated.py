"""Discrepancy-gated fusion: g = sigmoid(W x + b) and h = g * x, for x = [semantic, sentiment, fidelity, v, t].

Implementation choices:
- h is projected and added to the text model's logits, because labelled images are few and noisy.
- v is the image embedding. t is the text model's sarcasm logit and the paired text embedding.
- W is low-rank, plus a direct term from the discrepancies.
- v and t are used only for text that was read from the image, as in all the training data.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from deadpan.schemas.manifest import DISCREPANCIES
from deadpan_training.config.vision import GatedRecipe
from deadpan_training.modeling.fusion.base import FusionDimensions, FusionFeatures
from deadpan_training.modeling.fusion.discrepancies import DiscrepancyFusion
from deadpan_training.modeling.logits import EMOTION, LOGIT_COUNT, SARCASM

_GATE_RANK = 8


class GatedFusion(DiscrepancyFusion):
    """Adds a gated linear function of the text-image discrepancies and embeddings to the text model's logits."""

    discrepancy_mask: Tensor
    output_columns: Tensor
    """One-hot rows that map the classifier's outputs to the sarcasm and emotion logits."""
    center: Tensor
    scale: Tensor

    def __init__(self, recipe: GatedRecipe, dimensions: FusionDimensions) -> None:
        super().__init__(recipe, dimensions, stores_scenes=True)
        self.image_dim = dimensions.image_dim
        self.group_sizes = [1, 1, 1, self.image_dim, 1 + self.image_dim]
        input_dim = sum(self.group_sizes)
        discrepancy_mask = torch.tensor([float(name in recipe.discrepancies) for name in DISCREPANCIES])
        self.register_buffer("discrepancy_mask", discrepancy_mask)
        self.register_buffer("output_columns", torch.eye(LOGIT_COUNT)[[SARCASM, *range(EMOTION.start, EMOTION.stop)]])
        self.register_buffer("center", torch.zeros(input_dim))
        self.register_buffer("scale", torch.ones(input_dim))
        self.gate_down = nn.Linear(input_dim, _GATE_RANK)
        self.gate_up = nn.Linear(_GATE_RANK, input_dim)
        self.gate_direct = nn.Linear(len(DISCREPANCIES), 1)
        self.classifier = nn.Linear(input_dim, len(self.output_columns), bias=False)
        nn.init.zeros_(self.classifier.weight)
        # Initially the gate is open if the text matches the image (low fidelity discrepancy), and closed otherwise.
        self.gate_direct.weight.data = torch.tensor([[0.0, 0.0, -8.0]])
        self.gate_direct.bias.data.fill_(2.0)

    def initialize_statistics(self, features: FusionFeatures) -> None:
        """Centers the inputs, and scales each embedding down so that its norm is that of a few scalar features."""
        inputs = self._concatenate_inputs(features, self.compute_discrepancies(features))
        logit_column = 3 + self.image_dim
        image_columns = slice(3, logit_column)
        paired_columns = slice(logit_column + 1, None)
        self.center.copy_(inputs.mean(0))
        self.center[logit_column] = 0
        self.scale[:3] = 2 * self.discrepancy_mask
        self.scale[image_columns] = 0.1 / inputs[:, image_columns].std(0).mean().clamp(min=1e-6)
        self.scale[logit_column] = 2
        self.scale[paired_columns] = 0.07 / inputs[:, paired_columns].std(0).mean().clamp(min=1e-6)

    def forward(self, features: FusionFeatures) -> Tensor:
        gated = self.apply_gate(features, self.compute_discrepancies(features))
        logits: Tensor = features.text_logits + self.classifier(gated) @ self.output_columns
        return logits

    def compute_evidence(self, features: FusionFeatures) -> Tensor | None:
        """Return the discrepancies, each input group's contribution to the sarcasm logit, and the image's weight."""
        discrepancies = self.compute_discrepancies(features)
        terms = (self.apply_gate(features, discrepancies) * self.classifier.weight[0]).split(self.group_sizes, 1)
        return self.stack_evidence(features, discrepancies, torch.stack([term.sum(1) for term in terms], 1))

    def compute_discrepancies(self, features: FusionFeatures) -> Tensor:
        description, scene_polarity = self.summarize_image(features)
        has_description = (features.description_paired_embeddings != 0).any(1)
        image_polarity = torch.where(
            has_description, self.compute_polarity(features.description_logits), scene_polarity
        )
        similarity = functional.cosine_similarity(description, features.paired_embeddings)
        return self.stack_discrepancies(features, similarity, image_polarity)

    def apply_gate(self, features: FusionFeatures, discrepancies: Tensor) -> Tensor:
        """Return h = g * x."""
        has_text = (features.paired_embeddings != 0).any(1, keepdim=True)
        inputs = (self._concatenate_inputs(features, discrepancies) - self.center) * self.scale
        inputs = torch.cat([inputs[:, :3] * has_text, inputs[:, 3:] * features.is_image_text], 1)
        gate: Tensor = self.gate_up(self.gate_down(inputs)) + self.gate_direct(discrepancies * self.discrepancy_mask)
        return gate.sigmoid() * inputs

    def _concatenate_inputs(self, features: FusionFeatures, discrepancies: Tensor) -> Tensor:
        sarcasm_logit = features.text_logits[:, :1]
        return torch.cat([discrepancies, features.image_embeddings, sarcasm_logit, features.paired_embeddings], 1)
