"""Comparing a fine-tuned model with its starting point on dev, by a paired bootstrap."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from deadpan.evaluation.comparison import estimate_emotion_differences, estimate_sarcasm_differences
from deadpan.evaluation.report import format_estimate, format_title
from deadpan.evaluation.statistics import (
    EmotionCell,
    Estimate,
    SarcasmCell,
    compute_emotion_metrics,
    compute_sarcasm_metrics,
)
from deadpan.pipeline.policy import compute_sigmoid
from deadpan.schemas.emotions import EMOTIONS
from deadpan_training.data.examples import UNLABELLED, Example
from deadpan_training.modeling.logits import EMOTION, SARCASM

# With fewer posts, the bootstrap's interval is too narrow to be trusted.
MIN_POSTS_PER_CLASS = 15
MIN_EMOTION_POSTS = 50


@dataclass(frozen=True)
class Predictions:
    """One model's logits for dev and for the sincere reference posts, and its threshold on the sarcasm logit."""

    dev_logits: Tensor
    sincere_logits: NDArray[np.float32]
    logit_threshold: float

    @property
    def sarcasm_logits(self) -> NDArray[np.float32]:
        return self.dev_logits[:, SARCASM].numpy()

    @property
    def sincere_flag_rate(self) -> float:
        return float((self.sincere_logits >= self.logit_threshold).mean())

    def compute_flag_rate(self, dev: Sequence[Example]) -> float:
        weights = [example.sampling_weight for example in dev]
        return float(np.average(self.sarcasm_logits >= self.logit_threshold, weights=weights))

    def list_sarcasm_cells(self, dev: Sequence[Example]) -> list[SarcasmCell]:
        """The probabilities serve only to rank, so they ignore the base rate."""
        return [
            SarcasmCell(
                bool(example.sarcastic), compute_sigmoid(logit), logit >= self.logit_threshold, example.sampling_weight
            )
            for example, logit in zip(dev, self.sarcasm_logits.tolist(), strict=True)
            if example.sarcastic != UNLABELLED
        ]

    def list_emotion_cells(self, dev: Sequence[Example]) -> list[EmotionCell]:
        return [
            EmotionCell(example.emotion_name, EMOTIONS[index], example.sampling_weight)
            for example, index in zip(dev, self.dev_logits[:, EMOTION].argmax(1).tolist(), strict=True)
            if example.emotion_name
        ]


@dataclass(frozen=True)
class FineTuningReport:
    start_from: str
    is_improved: bool
    findings: list[str]
    """What was changed or kept, and why."""
    rows: list[list[str]]
    """Each metric's name, its value before and after, and the difference."""


def count_smaller_class(dev: Sequence[Example]) -> int:
    return min(sum(example.sarcastic == label for example in dev) for label in (0, 1))


def estimate_differences(after: Predictions, before: Predictions, dev: Sequence[Example]) -> dict[str, Estimate]:
    """Return the sarcasm metrics and `emotion_macro_f1`, after minus before, for the tasks that dev has labels of."""
    differences: dict[str, Estimate] = {}
    if pairs := Counter(zip(after.list_sarcasm_cells(dev), before.list_sarcasm_cells(dev), strict=True)):
        differences |= estimate_sarcasm_differences(pairs)
    if emotion_pairs := Counter(zip(after.list_emotion_cells(dev), before.list_emotion_cells(dev), strict=True)):
        differences["emotion_macro_f1"] = estimate_emotion_differences(emotion_pairs)["macro_f1"]
    return differences


def build_report_rows(after: Predictions, before: Predictions, dev: Sequence[Example]) -> list[list[str]]:
    differences = estimate_differences(after, before, dev)
    estimates = [_estimate_metrics(predictions, dev) for predictions in (before, after)]
    rows = [
        [
            format_title(name),
            *(format_estimate(metrics[name]) for metrics in estimates),
            format_estimate(differences[name], signed=True),
        ]
        for name in ("roc_auc", "precision", "recall", "f1", "emotion_macro_f1")
        if name in differences
    ]
    for name, (rate_before, rate_after) in {
        "flagged": (before.compute_flag_rate(dev), after.compute_flag_rate(dev)),
        "sincere posts flagged": (before.sincere_flag_rate, after.sincere_flag_rate),
    }.items():
        rows.append([name, f"{rate_before:.1%}", f"{rate_after:.1%}", f"{rate_after - rate_before:+.1%}"])
    return rows


def _estimate_metrics(predictions: Predictions, dev: Sequence[Example]) -> dict[str, Estimate]:
    metrics: dict[str, Estimate] = {}
    if cells := Counter(predictions.list_sarcasm_cells(dev)):
        metrics |= compute_sarcasm_metrics(cells)
    if emotion_cells := Counter(predictions.list_emotion_cells(dev)):
        metrics["emotion_macro_f1"] = compute_emotion_metrics(emotion_cells)["macro_f1"]
    return metrics
