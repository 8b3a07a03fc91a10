"""Fitting the bounds of an early exit on dev."""

import bisect
import math
import statistics
from collections.abc import Mapping, Sequence
from functools import partial

import torch
from torch import Tensor

from deadpan.observability.console import console
from deadpan_training.artifacts.loading import build_member
from deadpan_training.config.members import MemberRecipe
from deadpan_training.data.examples import Example
from deadpan_training.modeling.logits import EMOTION, SARCASM
from deadpan_training.modeling.text.early_exit import BOUNDS_KEY, compute_final_weights, shift_exit_bounds
from deadpan_training.trainers.dev_metrics import compute_dev_metrics
from deadpan_training.trainers.inference import freeze_embedder, predict_logits

# By the suffix of a dev metric's name: the maximum loss of its mean over the sources.
_MAX_METRIC_LOSSES = {" AUC": 0.004, " F1": 0.005}
# They stop at even odds, so that a text that may be flagged always runs through every layer.
_SARCASM_BOUNDS = [step / 8 for step in range(-48, 1)]
_EMOTION_GAP_BOUNDS = (0.0, 0.1, 0.2, 0.3, 0.5, 0.75, 1.0, 1.5)


def calibrate_early_exit(recipe: MemberRecipe, tensors: Mapping[str, Tensor], dev: list[Example]) -> dict[str, Tensor]:
    """Return a member's stored `tensors` with its exit's bounds fitted on `dev`. Unchanged if it has no exit."""
    if BOUNDS_KEY not in tensors:
        return dict(tensors)
    member = freeze_embedder(build_member(recipe, tensors))
    inputs = [example.encoder_input for example in dev]
    with shift_exit_bounds(member, math.inf):
        exit_logits = predict_logits(member, inputs, "Scoring dev at the exit")
    with shift_exit_bounds(member, -math.inf):
        final_logits = predict_logits(member, inputs, "Scoring dev at the last layer")
    bounds = fit_exit_bounds(exit_logits, final_logits, dev)
    exit_rate = _compute_exit_rate(exit_logits, dev, bounds)
    console.print(f"{recipe.name}: {exit_rate:.0%} of the dev posts that are not sarcastic exit early")
    return {**tensors, BOUNDS_KEY: bounds}


def fit_exit_bounds(exit_logits: Tensor, final_logits: Tensor, dev: list[Example]) -> Tensor:
    """Return the `EarlyExit.bounds` at which most posts exit, for at most _MAX_METRIC_LOSSES on `dev`.

    Both tensors are the head's output, with a row per example. Sarcastic posts don't count, as a feed has few.
    """
    baseline = _compute_mean_metrics(final_logits, dev)

    def is_too_costly(sarcasm_bound: float, gap_bound: float) -> bool:
        weights = _compute_weights(exit_logits, torch.tensor([sarcasm_bound, gap_bound]))
        metrics = _compute_mean_metrics(torch.lerp(exit_logits, final_logits, weights[:, None]), dev)
        return any(baseline[suffix] - value > _MAX_METRIC_LOSSES[suffix] for suffix, value in metrics.items())

    candidates = [torch.tensor([-math.inf, 0.0])]
    for gap_bound in _EMOTION_GAP_BOUNDS:
        # The loss is only roughly monotonic, but bisection has evaluated the bound before the index that it returns.
        index = bisect.bisect_left(_SARCASM_BOUNDS, True, key=partial(is_too_costly, gap_bound=gap_bound))
        if index:
            candidates.append(torch.tensor([_SARCASM_BOUNDS[index - 1], gap_bound]))
    return max(candidates, key=partial(_compute_exit_rate, exit_logits, dev))


def _compute_weights(exit_logits: Tensor, bounds: Tensor) -> Tensor:
    return compute_final_weights(exit_logits[:, SARCASM], exit_logits[:, EMOTION], bounds)


def _compute_exit_rate(exit_logits: Tensor, dev: Sequence[Example], bounds: Tensor) -> float:
    rows = [row for row, example in enumerate(dev) if example.sarcastic != 1]
    return int((_compute_weights(exit_logits[rows], bounds) == 0).sum()) / max(len(rows), 1)


def _compute_mean_metrics(logits: Tensor, dev: list[Example]) -> dict[str, float]:
    metrics = compute_dev_metrics(dev, logits)
    return {
        suffix: statistics.mean(values)
        for suffix in _MAX_METRIC_LOSSES
        if (values := [value for name, value in metrics.items() if name.endswith(suffix)])
    }
