"""What is fitted on dev: the combiner's weights, the decision threshold, its margin and the emotion offsets."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit, logit
from torch import Tensor

from deadpan.schemas.emotions import EMOTIONS, Emotion
from deadpan.schemas.manifest import DecisionConfig
from deadpan_training.config.recipe import Recipe
from deadpan_training.data.examples import UNLABELLED, Example, group_rows
from deadpan_training.modeling.ensemble import EnsembleCombiner
from deadpan_training.modeling.logits import EMOTION
from deadpan_training.trainers.targets import build_sarcastic_emotion_targets, build_targets

# A source's total weight is capped at this many rows, so that a large one does not dominate the calibration.
_MAX_ROWS_PER_SOURCE = 800
_L2_PENALTY = 8.0
# These parameters multiply inputs with a much lower variance than a post's logits.
_L2_PENALTY_OVERRIDES = {"context_weight": 2.0, "sarcasm_emotion_shift": 2.0}
MAX_SINCERE_FALSE_POSITIVE_RATE = 0.04
_MAX_UNCERTAIN_ACCURACY = 0.58
_MIN_ROWS_FOR_EMOTION_OFFSETS = 50
_EMOTION_OFFSET_L2_PENALTY = 0.5
_CANDIDATE_MARGINS = np.linspace(0.1, 1.0, 19)


def fit_combiner(
    combiner: EnsembleCombiner, post_logits: Tensor, context_logits: Tensor, dev: list[Example], recipe: Recipe
) -> None:
    """Fit `combiner` in place by logistic stacking, with an L2 penalty on the distance from its initial weights."""
    # The served logits are calibrated to the labels as they are, without the weights and weak labels of training.
    recipe = recipe.model_copy(update={"sincere_emotions": {}, "source_settings": {}, "label_smoothing": 0.0})
    # Context depth can leak the label, so each (source, depth) group gets its own logit offset.
    by_depth = [replace(example, source=f"{example.source}/{example.is_context_truncated}") for example in dev]
    targets = build_targets(by_depth, recipe)
    # Class weights are per language, because emotion frequencies differ between languages.
    for language_rows in group_rows(example.lang or "" for example in dev).values():
        language_targets = build_targets([dev[row] for row in language_rows], recipe)
        for task in ("emotion", "surface_emotion"):
            targets[task].weight[language_rows] = language_targets[task].weight
    source_weights = torch.from_numpy(_compute_source_weights(dev, recipe)).float()
    tasks = [
        replace(targets["sarcasm"], weight=targets["sarcasm"].weight * source_weights),
        targets["emotion"],
        targets["surface_emotion"],
    ]
    rows = torch.arange(len(dev))
    initial_values = {name: parameter.detach().clone() for name, parameter in combiner.named_parameters()}

    def compute_loss() -> Tensor:
        logits = combiner(post_logits, context_logits)
        loss = torch.stack([task.compute_loss(logits, rows) for task in tasks]).sum()
        for name, parameter in combiner.named_parameters():
            loss += _L2_PENALTY_OVERRIDES.get(name, _L2_PENALTY) * (parameter - initial_values[name]).square().sum()
        return loss

    minimize_loss(compute_loss, combiner.parameters())


def fit_sarcastic_emotion_offsets(logits: Tensor, dev: list[Example], recipe: Recipe) -> dict[Emotion, float] | None:
    """Return the offsets that turn the emotion logits into those of a post that is known to be sarcastic.

    Returns None if too few dev posts are both sarcastic and labelled with an emotion.
    """
    rows = [row for row, example in enumerate(dev) if example.sarcastic == 1]
    examples = [dev[row] for row in rows]
    if sum(example.emotion != UNLABELLED for example in examples) < _MIN_ROWS_FOR_EMOTION_OFFSETS:
        return None
    unweighted_recipe = recipe.model_copy(update={"source_settings": {}, "class_weight_power": 0.0})
    labels = build_targets(examples, unweighted_recipe)["emotion"]
    weak_labels = build_sarcastic_emotion_targets(examples, recipe)
    offsets = torch.zeros(logits.size(1), requires_grad=True)

    def compute_loss() -> Tensor:
        arguments = (logits[rows] + offsets, torch.arange(len(rows)))
        penalty = _EMOTION_OFFSET_L2_PENALTY * offsets.square().sum()
        return labels.compute_loss(*arguments) + weak_labels.compute_loss(*arguments) + penalty

    minimize_loss(compute_loss, [offsets])
    return {emotion: round(offset, 2) for emotion, offset in zip(EMOTIONS, offsets[EMOTION].tolist(), strict=True)}


def select_decision(logits: NDArray[np.float32], dev: list[Example], recipe: Recipe) -> DecisionConfig | None:
    """Return the threshold with the best F1 at `base_rate`, subject to a false positive limit on `sincere_emotions`.

    `logits` has each example's sarcasm log likelihood ratio. Returns None if dev lacks one of the two classes.
    """
    base_rate = recipe.base_rate
    labels = np.array([example.sarcastic for example in dev])
    weights = _compute_source_weights(dev, recipe)
    positive_weights = weights * (labels == 1)
    negative_weights = weights * (labels == 0)
    if not positive_weights.any() or not negative_weights.any():
        return None
    positive_weights /= positive_weights.sum()
    negative_weights /= negative_weights.sum()
    sincere_rows = [
        row
        for row, example in enumerate(dev)
        if example.emotion_name in recipe.sincere_emotions.get(example.source, ())
    ]
    min_threshold = np.quantile(logits[sincere_rows], 1 - MAX_SINCERE_FALSE_POSITIVE_RATE) if sincere_rows else -np.inf
    candidates = np.maximum(np.quantile(logits[labels != UNLABELLED], np.linspace(0.01, 0.99, 197)), min_threshold)
    is_flagged = logits >= candidates[:, None]
    true_positives = base_rate * is_flagged @ positive_weights
    false_positives = (1 - base_rate) * is_flagged @ negative_weights
    logit_threshold = candidates[np.argmax(2 * true_positives / (true_positives + false_positives + base_rate))]

    # Reweighted so that both classes are equally likely at the threshold.
    negative_weights = negative_weights * np.exp(logit_threshold)
    correct_weights = np.where(logits >= logit_threshold, positive_weights, negative_weights)
    is_within_margin = np.abs(logits - logit_threshold) < _CANDIDATE_MARGINS[:, None]
    total_weights = is_within_margin @ (positive_weights + negative_weights)
    is_near_chance = is_within_margin @ correct_weights <= _MAX_UNCERTAIN_ACCURACY * total_weights
    return DecisionConfig(
        base_rate=base_rate,
        threshold=float(np.clip(round(float(expit(logit_threshold + logit(base_rate))), 3), 0.001, 0.999)),
        uncertain_margin=round(float(_CANDIDATE_MARGINS[is_near_chance].max(initial=_CANDIDATE_MARGINS[0])), 2),
    )


def minimize_loss(compute_loss: Callable[[], Tensor], parameters: Iterable[Tensor]) -> None:
    optimizer = torch.optim.LBFGS(parameters, max_iter=150, line_search_fn="strong_wolfe")

    def compute_loss_and_gradients() -> Tensor:
        optimizer.zero_grad()
        loss = compute_loss()
        loss.backward()
        return loss

    optimizer.step(compute_loss_and_gradients)


def _compute_source_weights(dev: list[Example], recipe: Recipe) -> NDArray[np.float64]:
    weights = {
        source: recipe.dev_weights.get(source, 1.0) * min(1.0, _MAX_ROWS_PER_SOURCE / row_count)
        for source, row_count in Counter(example.source for example in dev).items()
    }
    sampling_weights = np.array([example.sampling_weight for example in dev])
    combined: NDArray[np.float64] = (
        np.array([weights[example.source] for example in dev]) * sampling_weights / sampling_weights.mean()
    )
    return combined
