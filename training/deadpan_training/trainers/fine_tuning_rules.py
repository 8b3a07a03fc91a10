"""The rules that keep fine-tuning safe: weights and threshold change only as far as dev supports."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from deadpan.evaluation.statistics import Estimate
from deadpan_training.data.examples import UNLABELLED, Example
from deadpan_training.trainers.calibration import MAX_SINCERE_FALSE_POSITIVE_RATE
from deadpan_training.trainers.fine_tuning_report import (
    MIN_EMOTION_POSTS,
    MIN_POSTS_PER_CLASS,
    Predictions,
    count_smaller_class,
    estimate_differences,
)

MIN_POSTS_PER_CLASS_FOR_THRESHOLD = 30

# How far one task may fall, within its noise, when another gains.
_MAX_METRIC_LOSS = 0.01
# Keeps a threshold clear of the post that defines it, whose served logit differs by rounding.
_LOGIT_MARGIN = 0.01


def list_supported_metrics(dev: Sequence[Example]) -> list[str]:
    """Return the metrics for which dev has enough labels to show a gain."""
    is_supported = {
        "roc_auc": count_smaller_class(dev) >= MIN_POSTS_PER_CLASS,
        "emotion_macro_f1": sum(example.emotion != UNLABELLED for example in dev) >= MIN_EMOTION_POSTS,
    }
    return [name for name, has_enough_labels in is_supported.items() if has_enough_labels]


def compute_supported_gain(after: Predictions, before: Predictions, dev: Sequence[Example]) -> float:
    """Return the sum of the gains' lower confidence bounds that are positive, or 0 if a task got worse."""
    differences = estimate_differences(after, before, dev)
    compared = [differences[name] for name in ("roc_auc", "emotion_macro_f1") if name in differences]
    if any((difference["value"] or 0) < -_MAX_METRIC_LOSS for difference in compared):
        return 0.0
    return sum(_get_lower_bound(differences[name]) for name in list_supported_metrics(dev))


def match_flag_rate(after: Predictions, before: Predictions, dev: Sequence[Example]) -> Predictions:
    """Return `after` with the threshold that flags as much of dev as `before` does, within the sincere cap."""
    logits = after.sarcasm_logits
    flag_rate = before.compute_flag_rate(dev)
    order = np.argsort(-logits)
    weights = np.array([dev[row].sampling_weight for row in order])
    flagged_count = int((weights.cumsum() / weights.sum() <= flag_rate + 1e-9).sum())
    # Any threshold between these two logits flags that many posts. The nearest to the old one is taken.
    bounds = np.concatenate([[np.inf], logits[order], [-np.inf]])
    upper = bounds[flagged_count] - _LOGIT_MARGIN
    lower = bounds[flagged_count + 1] + _LOGIT_MARGIN
    return apply_sincere_cap(
        replace(after, logit_threshold=float(max(lower, min(before.logit_threshold, upper)))), before
    )


def apply_sincere_cap(after: Predictions, before: Predictions) -> Predictions:
    """Return `after` with its threshold raised until it flags no more sincere posts than the cap or `before`."""
    max_rate = max(MAX_SINCERE_FALSE_POSITIVE_RATE, before.sincere_flag_rate)
    if after.sincere_flag_rate <= max_rate:
        return after
    allowed_count = int(max_rate * len(after.sincere_logits) + 1e-9)
    highest_unflagged = np.sort(after.sincere_logits)[::-1][allowed_count]
    return replace(after, logit_threshold=float(highest_unflagged) + _LOGIT_MARGIN)


def is_threshold_supported(
    candidate: Predictions, current: Predictions, dev: Sequence[Example], base_rate: float
) -> bool:
    """Return whether `candidate` has a higher F1 at `base_rate` than `current`, beyond noise."""
    if count_smaller_class(dev) < MIN_POSTS_PER_CLASS_FOR_THRESHOLD:
        return False
    negative_weight, positive_weight = (
        sum(example.sampling_weight for example in dev if example.sarcastic == label) for label in (0, 1)
    )
    factor = base_rate / (1 - base_rate) * negative_weight / positive_weight
    # Scaled up and not down, because the metrics assume weights of at least one.
    factors = {1: max(factor, 1), 0: max(1 / factor, 1), UNLABELLED: 1}
    reweighted = [replace(item, sampling_weight=item.sampling_weight * factors[item.sarcastic]) for item in dev]
    return _get_lower_bound(estimate_differences(candidate, current, reweighted)["f1"]) > 0


def _get_lower_bound(difference: Estimate) -> float:
    return max(difference["low"] or 0, 0)
