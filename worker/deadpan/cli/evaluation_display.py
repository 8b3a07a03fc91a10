"""Evaluation metrics as terminal tables."""

from typing import Any

from deadpan.cli.display import print_table, stdout_console
from deadpan.evaluation.report import (
    format_estimate,
    format_flagged_counts,
    format_precision,
    format_recall,
    format_title,
    list_notes,
)

_EMOTION_METRICS = ("accuracy", "macro_f1", "weighted_f1")
_METRICS_BY_TASK = {
    "sarcasm": ("precision", "recall", "f1", "accuracy", "roc_auc", "average_precision", "calibration_error"),
    "emotion": _EMOTION_METRICS,
    "surface_emotion": _EMOTION_METRICS,
}
_MAX_SLICE_NAME_LENGTH = 40
_CLASS_METRICS = ("precision", "recall", "f1")
_SLICE_METRICS = {
    "F1": ("sarcasm", "f1"),
    "ROC-AUC": ("sarcasm", "roc_auc"),
    "emotion macro F1": ("emotion", "macro_f1"),
}
_BIASED_SLICE_METRICS = {"precision": ("sarcasm", "precision"), "emotion macro F1": ("emotion", "macro_f1")}


def print_metrics(metrics: dict[str, Any]) -> None:
    """Print the result of `Evaluation.compute_metrics`."""
    _print_summary(metrics)
    for task in _METRICS_BY_TASK:
        if metrics[task]:
            _print_task(task, metrics[task])
    if metrics["thresholds"]:
        _print_thresholds(metrics)
    _print_slices(metrics["slices"], _BIASED_SLICE_METRICS if metrics["selection_bias"] else _SLICE_METRICS)
    if metrics["comparison"]:
        _print_comparison(metrics["comparison"])


def _print_summary(metrics: dict[str, Any]) -> None:
    outcomes = ", ".join(f"{count:,} {format_title(name)}" for name, count in metrics["outcomes"].items())
    threshold = metrics["threshold"]
    flagged = f"; {metrics['flag_rate']:.1%} flagged at threshold {threshold}" if threshold else ""
    stdout_console.print(f"{metrics['model']}: {outcomes or 'no posts'}{flagged}")
    if skipped := ", ".join(f"{count:,} {code}" for code, count in metrics["skipped"].items()):
        stdout_console.print(f"Skipped parts: {skipped}")
    for note in list_notes(metrics):
        stdout_console.print(note, style="yellow")


def _print_task(task: str, metrics: dict[str, Any]) -> None:
    rows = [
        [format_title(name), format_estimate(metrics[name]), metrics["majority_baseline"].get(name, "")]
        for name in _METRICS_BY_TASK[task]
    ]
    print_table(
        [f"{format_title(task)}, {metrics['posts']:,} posts", "value (95% interval)", "majority baseline"], rows
    )
    if "classes" in metrics:
        rows = [
            [label, class_metrics["posts"], *(format_estimate(class_metrics[name]) for name in _CLASS_METRICS)]
            for label, class_metrics in metrics["classes"].items()
        ]
        print_table(["class", "posts", *map(format_title, _CLASS_METRICS)], rows)


def _print_thresholds(metrics: dict[str, Any]) -> None:
    rows = [
        [
            row["goal"],
            row["threshold"],
            format_flagged_counts(row),
            format_precision(row),
            format_recall(row),
            f"{row['reviews_per_day']:,}",
        ]
        for row in metrics["thresholds"]
    ]
    goal_heading = f"for {metrics['posts_per_day']:,} posts a day"
    print_table([goal_heading, "threshold", "sarcastic of flagged", "precision", "recall", "reviews a day"], rows)
    stdout_console.print(
        f"Pass one with: --threshold VALUE --threshold-model {metrics['model']} --base-rate {metrics['base_rate']}"
    )


def _print_slices(slices_by_dimension: dict[str, Any], columns: dict[str, tuple[str, str]]) -> None:
    rows = [
        [
            f"{dimension}: {slice_name[:_MAX_SLICE_NAME_LENGTH]}",
            metrics["scored"],
            f"{metrics['flag_rate']:.1%}",
            *(format_estimate(metrics[task] and metrics[task][name]) for task, name in columns.values()),
        ]
        for dimension, slices in slices_by_dimension.items()
        for slice_name, metrics in slices.items()
    ]
    print_table(["slice", "posts", "flagged", *columns], rows)


def _print_comparison(comparison: dict[str, Any]) -> None:
    stdout_console.print(
        f"The models disagree on {comparison['disagreeing']:,} of {comparison['paired']:,} paired posts."
    )
    rows = [
        [format_title(name), format_estimate(difference, signed=True)]
        for name, difference in comparison["differences"].items()
    ]
    print_table([f"minus {', '.join(comparison['other_models'])}", "difference (95% interval)"], rows)
