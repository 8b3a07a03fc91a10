"""Fitting scene fusion, which has few parameters, by L-BFGS on all examples at once."""

import torch
from torch import Tensor

from deadpan_training.config.recipe import Recipe
from deadpan_training.data.examples import Example
from deadpan_training.modeling.fusion.base import FusionFeatures
from deadpan_training.modeling.fusion.scene import SceneFusion
from deadpan_training.trainers.calibration import minimize_loss
from deadpan_training.trainers.targets import build_targets

# On the distance from the initial values. It is high because retrieved photos show their scene less clearly than
# real ones, so alone they would teach too small a change.
_L2_PENALTY = 60.0
_L2_PENALTY_OVERRIDES = {"meme_weights": 0.3, "meme_bias": 0.1}
_CAPTION_INVARIANCE_WEIGHT = 1.0
_MEME_INVARIANCE_WEIGHT = 8.0


def fit_scene_fusion(fusion: SceneFusion, examples: list[Example], features: FusionFeatures, recipe: Recipe) -> None:
    """Fit `fusion` in place. In a source without a sarcastic post, the targets are the text model's own logits.

    The labels of such a source would teach that any image makes a post sincere.
    """
    sarcastic_sources = {example.source for example in examples if example.sarcastic == 1}
    is_invariance = torch.tensor([example.source not in sarcastic_sources for example in examples])
    unweighted_recipe = recipe.model_copy(update={"source_settings": {}})
    targets = build_targets(examples, unweighted_recipe)["sarcasm"]
    targets = targets.blend_with_teacher(features.text_logits, is_invariance, 1.0, 1.0)
    invariance_weights = torch.where(
        features.is_image_text[:, 0] > 0, _MEME_INVARIANCE_WEIGHT, _CAPTION_INVARIANCE_WEIGHT
    )
    targets.weight[is_invariance] = invariance_weights[is_invariance]
    discrepancies, terms = fusion.compare(features)
    rows = torch.arange(len(examples))
    initial_values = {name: parameter.detach().clone() for name, parameter in fusion.named_parameters()}

    def compute_loss() -> Tensor:
        logits = fusion.add_contributions(features, fusion.compute_contributions(features, discrepancies, terms))
        loss = targets.compute_loss(logits, rows)
        for name, parameter in fusion.named_parameters():
            loss += _L2_PENALTY_OVERRIDES.get(name, _L2_PENALTY) * (parameter - initial_values[name]).square().sum()
        return loss

    minimize_loss(compute_loss, fusion.parameters())
