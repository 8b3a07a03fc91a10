"""Choosing a threshold and base rate for each slice from its labels, as the text of a policy file."""

import json
import math

from deadpan.errors import DeadpanError
from deadpan.evaluation.accumulator import MetricsAccumulator, SliceAccumulator
from deadpan.evaluation.report import format_precision, format_recall
from deadpan.evaluation.thresholds import PrecisionRecallCurve, clip_probability
from deadpan.pipeline.policy import OperatingPoint

_MIN_POSTS_PER_CLASS = 30
# Probabilities are rounded to four decimals, so the posts at a threshold may lie this far below it.
_ROUNDING_ERROR = 5e-5


class _UnsupportedSliceError(Exception):
    """The slice's labels do not support a threshold. The message says why."""


def build_policy_text(
    accumulator: MetricsAccumulator, model: str, base_rate: float, slice_field: str, target_precision: float | None
) -> str:
    """Return TOML. Each threshold is the lowest with `target_precision`, or else the one with the highest F1.

    A slice with too few labels inherits the top-level values. Raises DeadpanError if all labels support none.
    """
    if selection_bias := accumulator.coverage.find_selection_bias():
        raise DeadpanError(f"--write-policy: the labels are not a sample of the posts: {selection_bias}")
    try:
        overall_lines = _format_values(accumulator.overall, base_rate, target_precision)
    except _UnsupportedSliceError as error:
        raise DeadpanError(f"--write-policy: {error}") from None
    goal = f"a precision of {target_precision:.0%}" if target_precision else "the highest F1"
    lines = [
        f"# Thresholds for {goal}. The metrics are from the labels that chose them, so they are optimistic.",
        f"model = {_quote(model)}",
        f"slice_by = {_quote(slice_field)}",
        *overall_lines,
    ]
    for name, part in sorted(accumulator.policy_slices.items()):
        try:
            lines += ["", f"[slices.{_quote(name)}]", *_format_values(part, base_rate, target_precision)]
        except _UnsupportedSliceError as error:
            lines += ["", f"# {_quote(name)} uses the top-level values: {error}"]
    return "\n".join(lines) + "\n"


def _format_values(part: SliceAccumulator, base_rate: float, target_precision: float | None) -> list[str]:
    curve = PrecisionRecallCurve(part.sarcasm_cells) if part.sarcasm_cells else None
    if not curve or min(curve.positive_count, curve.negative_count) < _MIN_POSTS_PER_CLASS:
        raise _UnsupportedSliceError(
            f"{curve.positive_count if curve else 0} posts are labelled sarcastic and "
            f"{curve.negative_count if curve else 0} literal, but a threshold needs {_MIN_POSTS_PER_CLASS} of each"
        )
    threshold = (
        curve.find_threshold_for_precision(target_precision) if target_precision else curve.find_best_threshold()
    )
    if threshold is None:
        raise _UnsupportedSliceError(f"no threshold reaches a precision of {target_precision:.0%}")
    metrics = curve.compute_metrics(threshold)
    point = OperatingPoint(clip_probability(threshold - _ROUNDING_ERROR), base_rate)
    point = point.convert_to_base_rate(clip_probability(round(curve.prevalence, 4)))
    return [
        f"# Precision {format_precision(metrics)}, recall {format_recall(metrics)}, "
        f"from {part.sarcasm_cells.total():,} labelled posts.",
        f"threshold = {clip_probability(math.floor(point.threshold * 10_000) / 10_000)}",
        f"base_rate = {point.base_rate}",
    ]


def _quote(text: str) -> str:
    """A JSON string is a TOML string, except that TOML forbids a literal DEL."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
