"""The precision-recall curve, and the thresholds that reach a target precision or review volume."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from deadpan.evaluation.statistics import RankedCells, SarcasmCell, compute_wilson_interval
from deadpan.schemas.policy import MAX_PROBABILITY, MIN_PROBABILITY

MIN_PREDICTED_POSITIVES = 10
"""A precision measured on fewer labelled, flagged posts is too noisy to report or to aim at."""

_TARGET_PRECISIONS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_TARGET_FLAG_RATES = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
_CURVE_POINT_COUNT = 100
_UNMEASURED = dict.fromkeys(
    ("precision", "recall", "precision_interval", "recall_interval", "labelled_flagged", "labelled_true_positives")
)


class PrecisionRecallCurve:
    """Weighted precision and recall at each distinct probability, in descending order of threshold."""

    def __init__(self, cells: Counter[SarcasmCell]) -> None:
        self._ranked = RankedCells(list(cells))
        counts = np.array(list(cells.values()))
        weights = np.array([cell.weight for cell in cells])
        # The rows are the numbers of posts, the sums of their weights, and the sums of their squared weights.
        positives, negatives = self._ranked.count_by_probability(counts * weights ** np.arange(3)[:, None])
        self._positives = positives[1]
        self._post_weights = positives[1] + negatives[1]
        self._true_positive_counts, self._true_positives, _ = positives.cumsum(1)
        self._flagged_counts, self._predicted_positives, flagged_squares = (positives + negatives).cumsum(1)
        # Kish's effective sample sizes.
        self._effective_flagged_counts = self._predicted_positives**2 / flagged_squares
        self._effective_positive_count = self._true_positives[-1] ** 2 / max(positives[2].sum(), 1)
        self._thresholds = self._ranked.probabilities
        self._precision = self._true_positives / self._predicted_positives
        self._recall = self._true_positives / max(self._true_positives[-1], 1)
        self.positive_count = int(self._true_positive_counts[-1])
        self.negative_count = cells.total() - self.positive_count
        self.prevalence = float(self._precision[-1])

    def find_best_threshold(self) -> float:
        """Return the threshold with the highest F1."""
        f1 = 2 * self._true_positives / (self._predicted_positives + self._true_positives[-1])
        return clip_probability(float(self._thresholds[np.argmax(f1)]))

    def find_threshold_for_precision(self, target: float) -> float | None:
        """Return the lowest threshold whose precision is at least `target`, if there is one."""
        is_reached = (self._precision >= target) & (self._flagged_counts >= MIN_PREDICTED_POSITIVES)
        return float(self._thresholds[is_reached].min()) if is_reached.any() else None

    def compute_metrics(self, threshold: float) -> dict[str, Any]:
        """Return precision and recall at `threshold`, with their 95% intervals and the counts that they rest on."""
        index = int((self._thresholds >= threshold).sum()) - 1
        if index < 0:
            return _UNMEASURED | {"recall": 0.0, "labelled_flagged": 0, "labelled_true_positives": 0}
        precision = float(self._precision[index])
        recall = float(self._recall[index])
        return {
            "precision": round(precision, 4),
            "recall": round(recall, 4),
            "precision_interval": compute_wilson_interval(precision, self._effective_flagged_counts[index]),
            "recall_interval": compute_wilson_interval(recall, self._effective_positive_count),
            "labelled_flagged": int(self._flagged_counts[index]),
            "labelled_true_positives": int(self._true_positive_counts[index]),
        }

    def compute_plot_points(self) -> dict[str, list[list[float]]]:
        """Return the [x, y] points of the precision-recall curve and of the reliability diagram."""
        recall_steps = np.linspace(1, self._true_positives[-1], _CURVE_POINT_COUNT)
        rows = np.unique(np.searchsorted(self._true_positives, recall_steps).clip(max=len(self._true_positives) - 1))
        bin_weights = self._ranked.sum_by_calibration_bin(self._post_weights)
        expected_positives = self._ranked.sum_by_calibration_bin(self._post_weights * self._thresholds)
        observed_positives = self._ranked.sum_by_calibration_bin(self._positives)
        calibration = np.stack([expected_positives, observed_positives], 1) / bin_weights[:, None].clip(1)
        return {
            "precision_recall": np.stack([self._recall[rows], self._precision[rows]], 1).round(4).tolist(),
            "calibration": calibration[bin_weights > 0].round(4).tolist(),
        }


def build_threshold_table(
    probability_weights: Mapping[float, float], curve: PrecisionRecallCurve | None, posts_per_day: int
) -> list[dict[str, Any]]:
    """Return a row for each reachable goal. Review volumes come from all posts, and precision from labelled posts."""
    thresholds = np.array(sorted(probability_weights, reverse=True))
    flagged_weights = np.cumsum([probability_weights[value] for value in thresholds.tolist()])
    flag_rates = flagged_weights / flagged_weights[-1]
    goals: list[tuple[str, float | None]] = []
    if curve:
        goals += [(f"precision {value:.0%}", curve.find_threshold_for_precision(value)) for value in _TARGET_PRECISIONS]
    for flag_rate in _TARGET_FLAG_RATES:
        eligible = thresholds[flag_rates <= flag_rate]
        goal = f"{round(flag_rate * posts_per_day):,} reviews a day"
        goals.append((goal, float(eligible.min()) if len(eligible) else None))
    return [
        {
            "goal": goal,
            "threshold": clip_probability(threshold),
            "reviews_per_day": round(float(flag_rates[thresholds >= threshold].max()) * posts_per_day),
            **(curve.compute_metrics(threshold) if curve else _UNMEASURED),
        }
        for goal, threshold in goals
        if threshold is not None
    ]


def clip_probability(probability: float) -> float:
    """Return the nearest value that --threshold and --base-rate accept."""
    return min(max(probability, MIN_PROBABILITY), MAX_PROBABILITY)
