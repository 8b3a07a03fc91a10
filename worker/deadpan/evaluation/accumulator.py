"""Streaming counts of one model's verdicts, overall and by slice."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from deadpan.evaluation.coverage import LabelCoverage
from deadpan.evaluation.labels import Annotation
from deadpan.evaluation.statistics import (
    EmotionCell,
    SarcasmCell,
    compute_emotion_metrics,
    compute_sarcasm_metrics,
    withhold_metrics,
)
from deadpan.evaluation.thresholds import PrecisionRecallCurve, build_threshold_table
from deadpan.evaluation.top_posts import TopPosts
from deadpan.schemas.policy import LANGUAGE_FIELD, get_slice_name
from deadpan.schemas.post import Labels, Post
from deadpan.schemas.verdict import Verdict

_MAX_SLICE_COUNT = 200
_HISTOGRAM_BIN_COUNT = 20


class SliceAccumulator:
    """Counts the scored posts of one slice, such as a language."""

    def __init__(self) -> None:
        self._scored_count = 0
        self._total_weight = 0.0
        self._flagged_weight = 0.0
        self.sarcasm_cells = Counter[SarcasmCell]()
        self._emotion_cells = {task: Counter[EmotionCell]() for task in ("emotion", "surface_emotion")}

    @property
    def has_labels(self) -> bool:
        return bool(self.sarcasm_cells or any(self._emotion_cells.values()))

    def add(self, verdict: Verdict, annotation: Annotation, post_weight: float) -> None:
        labels, weight = annotation
        self._scored_count += 1
        self._total_weight += post_weight
        if sarcasm := verdict["sarcasm"]:
            self._flagged_weight += sarcasm["sarcastic"] * post_weight
            if labels.sarcastic is not None:
                cell = SarcasmCell(labels.sarcastic, sarcasm["probability"], sarcasm["sarcastic"], weight)
                self.sarcasm_cells[cell] += 1
        for task, label, prediction in (
            ("emotion", labels.emotion, verdict["emotion"]),
            ("surface_emotion", labels.surface_emotion, verdict["surface_emotion"]),
        ):
            if label and prediction:
                self._emotion_cells[task][EmotionCell(label, prediction["label"], weight)] += 1

    def compute_metrics(self, has_selection_bias: bool = False) -> dict[str, Any]:
        """Return the counts, and each task's metrics or None if it has no labels."""
        sarcasm = compute_sarcasm_metrics(self.sarcasm_cells) if self.sarcasm_cells else None
        return {
            "scored": self._scored_count,
            "flag_rate": round(self._flagged_weight / max(self._total_weight, 1), 4),
            "sarcasm": withhold_metrics(sarcasm) if sarcasm and has_selection_bias else sarcasm,
            **{task: compute_emotion_metrics(cells) if cells else None for task, cells in self._emotion_cells.items()},
        }


class Dimension:
    """The slices of one field. Posts without a value, and those of values beyond the limit, are counted apart."""

    def __init__(self, missing_name: str, overflow_name: str) -> None:
        self.slices: dict[str, SliceAccumulator] = {}
        self._missing_name = missing_name
        self._overflow_name = overflow_name
        self._residual_slices = defaultdict[str, SliceAccumulator](SliceAccumulator)

    def get_slice(self, name: str | None) -> SliceAccumulator:
        if name is None:
            return self._residual_slices[self._missing_name]
        if name not in self.slices:
            if len(self.slices) >= _MAX_SLICE_COUNT:
                return self._residual_slices[self._overflow_name]
            self.slices[name] = SliceAccumulator()
        return self.slices[name]

    def compute_metrics(self, has_selection_bias: bool) -> dict[str, Any]:
        slices = self._residual_slices | self.slices
        return {name: slices[name].compute_metrics(has_selection_bias) for name in sorted(slices)}


class MetricsAccumulator:
    """Counts verdicts overall, by language, by modality and by `slice_field`, and keeps the most confident errors."""

    def __init__(self, slice_field: str | None = None) -> None:
        self.overall = SliceAccumulator()
        self.coverage = LabelCoverage()
        self.outcome_counts = Counter[str]()
        self._skipped_counts = Counter[str]()
        self._probability_weights = defaultdict[float, float](float)
        self._emotion_weights = defaultdict[str, float](float)
        self._dimensions = {name: Dimension("unstated", "other") for name in ("language", "modality")}
        self._meta_field = None if slice_field == LANGUAGE_FIELD else slice_field
        if self._meta_field:
            self._dimensions[self._meta_field] = Dimension("(none)", "(other)")
        self._false_positives = TopPosts()
        self._false_negatives = TopPosts()

    @property
    def policy_slices(self) -> dict[str, SliceAccumulator]:
        """The slices of `slice_field`, or else of the language."""
        return self._dimensions[self._meta_field or "language"].slices

    def add(self, post: Post, verdict: Verdict, annotation: Annotation, post_weight: float) -> None:
        """`post_weight` applies to the statistics of all posts, and the annotation's weight to those of labels."""
        self.outcome_counts[verdict["status"]] += 1
        self._skipped_counts.update(part["code"] for part in verdict["skipped"])
        if verdict["status"] != "scored":
            return
        for accumulator in (self.overall, *self._select_slices(post, verdict)):
            accumulator.add(verdict, annotation, post_weight)
        if emotion := verdict["emotion"]:
            self._emotion_weights[emotion["label"]] += post_weight
        if not (sarcasm := verdict["sarcasm"]):
            return
        y_true = annotation.labels.sarcastic
        probability = sarcasm["probability"]
        self._probability_weights[probability] += post_weight
        # A post with only an emotion label is from another data set, so it says nothing about the selection.
        if y_true is not None or annotation.labels == Labels():
            self.coverage.add(sarcasm, post_weight, None if y_true is None else annotation.weight)
        if y_true not in (None, sarcasm["sarcastic"]):
            errors = self._false_negatives if y_true else self._false_positives
            errors.add(abs(bool(y_true) - probability), post, probability=probability, evidence=verdict["evidence"])

    def compute_metrics(self, posts_per_day: int, threshold: float, with_threshold_table: bool) -> dict[str, Any]:
        """Return this model's part of the evaluation JSON."""
        selection_bias = self.coverage.find_selection_bias()
        is_biased = selection_bias is not None
        cells = self.overall.sarcasm_cells
        curve = PrecisionRecallCurve(cells) if cells and not is_biased else None
        weights = self._probability_weights
        histogram, _ = np.histogram(list(weights), _HISTOGRAM_BIN_COUNT, (0, 1), weights=list(weights.values()))
        emotion_weights = sorted(self._emotion_weights.items(), key=lambda item: -item[1])
        has_table = weights and with_threshold_table
        return {
            "outcomes": dict(self.outcome_counts),
            "skipped": dict(self._skipped_counts),
            "threshold": threshold if weights else None,
            **self.overall.compute_metrics(is_biased),
            "weighted": any(cell.weight != 1 for cell in cells),
            "selection_bias": selection_bias,
            "score_histogram": histogram.round().astype(int).tolist(),
            "emotion_mix": {emotion: round(weight) for emotion, weight in emotion_weights},
            "slices": {name: dimension.compute_metrics(is_biased) for name, dimension in self._dimensions.items()},
            "curves": curve.compute_plot_points() if curve else None,
            "posts_per_day": posts_per_day,
            "thresholds": build_threshold_table(weights, curve, posts_per_day) if has_table else [],
            "false_alarms": self._false_positives.to_list(),
            "misses": self._false_negatives.to_list(),
        }

    def _select_slices(self, post: Post, verdict: Verdict) -> list[SliceAccumulator]:
        names = {
            "language": verdict.get("lang"),
            "modality": next((part for part in ("video", "image", "context") if part in verdict["used"]), "text"),
        }
        if self._meta_field:
            names[self._meta_field] = get_slice_name(self._meta_field, None, post.meta)
        return [self._dimensions[dimension].get_slice(name) for dimension, name in names.items()]
