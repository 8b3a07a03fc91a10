"""A paired comparison of two models' verdicts on the same posts."""

from collections import Counter
from typing import Any

import numpy as np

from deadpan.evaluation.labels import Annotation
from deadpan.evaluation.statistics import (
    EmotionCell,
    Estimate,
    MetricsFunction,
    RankedCells,
    SarcasmCell,
    bootstrap_metrics,
    compute_class_metrics,
)
from deadpan.evaluation.top_posts import TopPosts
from deadpan.schemas.arrays import Array
from deadpan.schemas.post import Post
from deadpan.schemas.verdict import Verdict


class PairedComparison:
    """Estimates each metric of a model minus that of a baseline, by a paired bootstrap."""

    def __init__(self) -> None:
        self._baseline_models = set[str]()
        # The model's class, the baseline's class and the post's weight.
        self._prediction_pairs = Counter[tuple[bool, bool, float]]()
        self._sarcasm_pairs = Counter[tuple[SarcasmCell, SarcasmCell]]()
        self._emotion_pairs = Counter[tuple[EmotionCell, EmotionCell]]()
        self._disagreements = TopPosts()
        self._paired_count = 0
        self._unpaired_count = 0
        self._disagreeing_count = 0

    def add(
        self, post: Post, verdict: Verdict, baseline: Verdict | None, annotation: Annotation, post_weight: float
    ) -> None:
        if verdict["status"] != "scored":
            return
        if baseline is None:
            self._unpaired_count += 1
            return
        labels, weight = annotation
        self._paired_count += 1
        self._baseline_models.add(baseline["model"])
        if labels.emotion and verdict["emotion"] and baseline["emotion"]:
            model_cell = EmotionCell(labels.emotion, verdict["emotion"]["label"], weight)
            baseline_cell = EmotionCell(labels.emotion, baseline["emotion"]["label"], weight)
            self._emotion_pairs[model_cell, baseline_cell] += 1
        sarcasm = verdict["sarcasm"]
        baseline_sarcasm = baseline["sarcasm"]
        if not sarcasm or not baseline_sarcasm:
            return
        self._prediction_pairs[sarcasm["sarcastic"], baseline_sarcasm["sarcastic"], post_weight] += 1
        if labels.sarcastic is not None:
            # Rounding bounds the number of distinct pairs.
            self._sarcasm_pairs[
                SarcasmCell(labels.sarcastic, round(sarcasm["probability"], 3), sarcasm["sarcastic"], weight),
                SarcasmCell(
                    labels.sarcastic, round(baseline_sarcasm["probability"], 3), baseline_sarcasm["sarcastic"], weight
                ),
            ] += 1
        if sarcasm["sarcastic"] != baseline_sarcasm["sarcastic"]:
            self._disagreeing_count += 1
            self._disagreements.add(
                abs(sarcasm["probability"] - baseline_sarcasm["probability"]),
                post,
                label=labels.sarcastic,
                probability=sarcasm["probability"],
                other_probability=baseline_sarcasm["probability"],
            )

    def compute_metrics(self, has_selection_bias: bool) -> dict[str, Any]:
        """Return the `comparison` object of the evaluation JSON. Biased labels favour one side, and are not used."""
        differences: dict[str, Estimate] = {}
        if pairs := self._prediction_pairs:
            deltas = np.array([y_pred - baseline_y_pred for y_pred, baseline_y_pred, _ in pairs])
            differences |= bootstrap_metrics(
                pairs, [weight for *_, weight in pairs], lambda counts: {"flag_rate": counts @ deltas / counts.sum(1)}
            )
        if self._sarcasm_pairs and not has_selection_bias:
            differences |= estimate_sarcasm_differences(self._sarcasm_pairs)
        if self._emotion_pairs:
            estimates = estimate_emotion_differences(self._emotion_pairs)
            differences |= {f"emotion_{name}": estimates[name] for name in ("macro_f1", "weighted_f1")}
        return {
            "other_models": sorted(self._baseline_models),
            "paired": self._paired_count,
            "unpaired": self._unpaired_count,
            "differences": differences,
            "disagreeing": self._disagreeing_count,
            "disagreements": self._disagreements.to_list(),
        }


def estimate_sarcasm_differences(pairs: Counter[tuple[SarcasmCell, SarcasmCell]]) -> dict[str, Estimate]:
    """Return each sarcasm metric of the pairs' first cells minus that of their second cells."""
    functions = [RankedCells(list(cells)).compute_metrics for cells in zip(*pairs, strict=True)]
    return bootstrap_metrics(pairs, [cell.weight for cell, _ in pairs], _subtract_metrics(*functions))


def estimate_emotion_differences(pairs: Counter[tuple[EmotionCell, EmotionCell]]) -> dict[str, Estimate]:
    """Like `estimate_sarcasm_differences`, for the emotion metrics."""
    functions = [compute_class_metrics(list(cells)) for cells in zip(*pairs, strict=True)]
    return bootstrap_metrics(pairs, [cell.weight for cell, _ in pairs], _subtract_metrics(*functions))


def _subtract_metrics(compute_model: MetricsFunction, compute_baseline: MetricsFunction) -> MetricsFunction:
    def compute_differences(counts: Array) -> dict[str, Array]:
        baseline_metrics = compute_baseline(counts)
        return {name: values - baseline_metrics[name] for name, values in compute_model(counts).items()}

    return compute_differences
