"""Classification metrics with bootstrap confidence intervals.

Posts with the same label, prediction and sampling weight form one cell. The bootstrap resamples the cell counts, so
its cost does not grow with the number of posts.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np

from deadpan.schemas.arrays import Array

MetricsFunction = Callable[[Array], dict[str, Array]]
"""Maps weighted cell counts [samples, cells] to each metric's value in each sample."""

_RESAMPLE_COUNT = 1_000
# Small enough for the temporary arrays to stay in the CPU cache.
_MAX_CELLS_PER_CHUNK = 50_000
_CALIBRATION_BIN_COUNT = 10
_Z_95 = 1.96
# Each of these depends on the posts that are not flagged.
_UNFLAGGED_METRICS = ("recall", "f1", "accuracy", "roc_auc", "average_precision", "calibration_error")


class SarcasmCell(NamedTuple):
    y_true: bool
    probability: float
    y_pred: bool
    weight: float = 1.0


class EmotionCell(NamedTuple):
    y_true: str
    y_pred: str
    weight: float = 1.0


class Estimate(TypedDict):
    """A value with its 95% confidence interval. None if it is undefined, such as ROC-AUC with only one class."""

    value: float | None
    low: float | None
    high: float | None


def compute_wilson_interval(proportion: float, sample_size: float) -> list[float] | None:
    """Return the 95% Wilson score interval, which unlike the bootstrap's is not empty at 0 and 1."""
    if sample_size <= 0:
        return None
    correction = _Z_95**2 / sample_size
    center = (proportion + correction / 2) / (1 + correction)
    radius = math.sqrt(max(0, proportion * (1 - proportion)) * correction + correction**2 / 4) / (1 + correction)
    return [round(float(max(0, center - radius)), 4), round(float(min(1, center + radius)), 4)]


def bootstrap_metrics[Cell: Hashable](
    cells: Mapping[Cell, int], weights: Sequence[float], compute_metrics: MetricsFunction
) -> dict[str, Estimate]:
    """Return a percentile bootstrap estimate of each metric. `weights` and the counts are in the order of `cells`."""
    counts = np.array(list(cells.values()))
    rng = np.random.default_rng(0)
    chunk_size = max(1, _MAX_CELLS_PER_CHUNK // len(counts))
    chunk_sizes = [min(chunk_size, remaining) for remaining in range(_RESAMPLE_COUNT, 0, -chunk_size)]
    with np.errstate(divide="ignore", invalid="ignore"):
        observed = compute_metrics(counts[None] * weights)
        chunks = [
            compute_metrics(rng.multinomial(counts.sum(), counts / counts.sum(), size) * weights)
            for size in chunk_sizes
        ]
    estimates: dict[str, Estimate] = {}
    for name, (value,) in observed.items():
        samples = np.concatenate([chunk[name] for chunk in chunks])
        samples = samples[np.isfinite(samples)]
        if np.isfinite(value) and len(samples):
            low, high = np.quantile(samples, [0.025, 0.975]).round(4).tolist()
            estimates[name] = {"value": round(float(value), 4), "low": low, "high": high}
        else:
            estimates[name] = {"value": None, "low": None, "high": None}
    return estimates


class RankedCells:
    """Sarcasm cells in descending order of probability. `probabilities` holds the distinct values."""

    def __init__(self, cells: list[SarcasmCell]) -> None:
        y_true, y_score, y_pred, _ = (np.array(column) for column in zip(*cells, strict=True))
        self._order = np.argsort(-y_score, kind="stable")
        self._y_true = y_true[self._order]
        self._y_pred = y_pred[self._order]
        negated_scores, self._group_starts = np.unique(-y_score[self._order], return_index=True)
        self.probabilities = -negated_scores

    def count_by_probability(self, counts: Array) -> tuple[Array, Array]:
        """Return the number of positives and of negatives at each of `probabilities`."""
        ordered = counts[:, self._order]
        positives = np.add.reduceat(ordered * self._y_true, self._group_starts, 1)
        return positives, np.add.reduceat(ordered, self._group_starts, 1) - positives

    def sum_by_calibration_bin(self, values: Array) -> Array:
        """Return the sums of `values`, which has one column per probability, over equal-width bins."""
        bins = (self.probabilities * _CALIBRATION_BIN_COUNT).astype(int).clip(max=_CALIBRATION_BIN_COUNT - 1)
        sums: Array = values @ np.eye(_CALIBRATION_BIN_COUNT)[bins]
        return sums

    def compute_metrics(self, counts: Array) -> dict[str, Array]:
        """The MetricsFunction of these cells."""
        positives, negatives = self.count_by_probability(counts)
        positive_count = positives.sum(1)
        negative_count = negatives.sum(1)
        post_count = counts.sum(1)
        ordered = counts[:, self._order]
        true_positives = ordered @ (self._y_true & self._y_pred)
        predicted_positives = ordered @ self._y_pred
        cumulative_positives = positives.cumsum(1)
        cumulative_posts = (cumulative_positives + negatives.cumsum(1)).clip(1)
        calibration_gaps = self.sum_by_calibration_bin(positives - (positives + negatives) * self.probabilities)
        return {
            "precision": true_positives / predicted_positives,
            "recall": true_positives / positive_count,
            "f1": 2 * true_positives / (predicted_positives + positive_count),
            "accuracy": (negative_count - predicted_positives + 2 * true_positives) / post_count,
            "roc_auc": (negatives * (cumulative_positives - positives / 2)).sum(1) / (positive_count * negative_count),
            "average_precision": (positives * cumulative_positives / cumulative_posts).sum(1) / positive_count,
            "calibration_error": np.abs(calibration_gaps).sum(1) / post_count,
        }


def compute_class_metrics(cells: list[EmotionCell]) -> MetricsFunction:
    """Return the MetricsFunction of `cells`. Its averages cover the classes that occur in the labels."""
    classes = sorted({cell.y_true for cell in cells})
    is_labelled = np.array([[cell.y_true == name for name in classes] for cell in cells])
    is_predicted = np.array([[cell.y_pred == name for name in classes] for cell in cells])

    def compute_metrics(counts: Array) -> dict[str, Array]:
        true_positives = counts @ (is_labelled & is_predicted)
        support = counts @ is_labelled
        predicted = counts @ is_predicted
        f1 = 2 * true_positives / (support + predicted).clip(1)
        per_class = {"precision": true_positives / predicted, "recall": true_positives / support, "f1": f1}
        return {
            "accuracy": true_positives.sum(1) / counts.sum(1),
            "macro_f1": f1.sum(1) / (support > 0).sum(1),
            "weighted_f1": (f1 * support).sum(1) / counts.sum(1),
            **{
                f"{name}/{metric}": values[:, index]
                for index, name in enumerate(classes)
                for metric, values in per_class.items()
            },
        }

    return compute_metrics


def compute_sarcasm_metrics(cells: Counter[SarcasmCell]) -> dict[str, Any]:
    """Return the `sarcasm` object of the evaluation JSON. Its counts of posts are unweighted."""
    confusion = Counter[tuple[bool, bool]]()
    for cell, count in cells.items():
        confusion[cell.y_true, cell.y_pred] += count
    positive_weight = sum(cell.weight * count for cell, count in cells.items() if cell.y_true)
    prevalence = positive_weight / sum(cell.weight * count for cell, count in cells.items())
    return {
        "posts": cells.total(),
        "sarcastic": confusion[True, True] + confusion[True, False],
        "prevalence": round(prevalence, 4),
        **bootstrap_metrics(cells, [cell.weight for cell in cells], RankedCells(list(cells)).compute_metrics),
        "majority_baseline": {
            "accuracy": round(max(prevalence, 1 - prevalence), 4),
            "f1": round(2 * prevalence / (1 + prevalence), 4) if prevalence > 0.5 else 0.0,
            "roc_auc": 0.5,
            "average_precision": round(prevalence, 4),
        },
        "confusion": {
            name: {"sarcastic": confusion[y_true, True], "literal": confusion[y_true, False]}
            for name, y_true in (("sarcastic", True), ("literal", False))
        },
    }


def withhold_metrics(sarcasm_metrics: dict[str, Any]) -> dict[str, Any]:
    """Return `sarcasm_metrics` without the values that need labels on a sample of all posts."""
    undefined: Estimate = {"value": None, "low": None, "high": None}
    withheld = dict.fromkeys(_UNFLAGGED_METRICS, undefined)
    return sarcasm_metrics | withheld | {"prevalence": None, "majority_baseline": {}}


def compute_emotion_metrics(cells: Counter[EmotionCell]) -> dict[str, Any]:
    """Return the `emotion` or `surface_emotion` object of the evaluation JSON."""
    support = Counter[str]()
    class_weights = defaultdict[str, float](float)
    confusion = Counter[tuple[str, str]]()
    for cell, count in cells.items():
        support[cell.y_true] += count
        class_weights[cell.y_true] += cell.weight * count
        confusion[cell.y_true, cell.y_pred] += count
    estimates = bootstrap_metrics(cells, [cell.weight for cell in cells], compute_class_metrics(list(cells)))
    majority_fraction = max(class_weights.values()) / sum(class_weights.values())
    majority_f1 = 2 * majority_fraction / (1 + majority_fraction)
    all_classes = sorted({name for pair in confusion for name in pair})
    return {
        "posts": support.total(),
        **{name: estimate for name, estimate in estimates.items() if "/" not in name},
        "classes": {
            name: {
                "posts": count,
                **{metric: estimates[f"{name}/{metric}"] for metric in ("precision", "recall", "f1")},
            }
            for name, count in sorted(support.items())
        },
        "majority_baseline": {
            "accuracy": round(majority_fraction, 4),
            "macro_f1": round(majority_f1 / len(support), 4),
            "weighted_f1": round(majority_f1 * majority_fraction, 4),
        },
        "confusion": {
            y_true: {y_pred: confusion[y_true, y_pred] for y_pred in all_classes} for y_true in sorted(support)
        },
    }
