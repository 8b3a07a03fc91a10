"""Evaluation metrics as one self-contained HTML file, without scripts or network requests."""

from pathlib import Path
from typing import Any

import jinja2

from deadpan.evaluation.statistics import Estimate
from deadpan.evaluation.thresholds import MIN_PREDICTED_POSITIVES
from deadpan.schemas.verdict import Span


def format_estimate(estimate: Estimate | None, signed: bool = False) -> str:
    """Return "value (low to high)", or a dash if the estimate is undefined."""
    if not estimate or estimate["value"] is None:
        return "–"
    style = "+.3f" if signed else ".3f"
    return f"{estimate['value']:{style}} ({estimate['low']:{style}} to {estimate['high']:{style}})"


def format_title(name: str) -> str:
    """Return the display name of a JSON key: "ROC-AUC" for `roc_auc`."""
    return name.replace("_", " ").replace("f1", "F1").replace("roc auc", "ROC-AUC")


def format_precision(row: dict[str, Any]) -> str:
    """Return a threshold table row's precision. With few labelled, flagged posts it is only the interval."""
    has_enough_posts = (row["labelled_flagged"] or 0) >= MIN_PREDICTED_POSITIVES
    return _format_proportion(row["precision"] if has_enough_posts else None, row["precision_interval"])


def format_recall(row: dict[str, Any]) -> str:
    return _format_proportion(row["recall"], row["recall_interval"])


def format_flagged_counts(row: dict[str, Any]) -> str:
    """Return how many of the labelled posts that a threshold flags are sarcastic."""
    flagged_count = row["labelled_flagged"]
    return "–" if flagged_count is None else f"{row['labelled_true_positives']:,} of {flagged_count:,}"


def list_notes(metrics: dict[str, Any]) -> list[str]:
    """Return the sentences that qualify the metrics, for both the terminal and the report."""
    notes = []
    if metrics["policy_slice_by"]:
        notes.append(f"The policy sets thresholds by {metrics['policy_slice_by']}. The one shown is its default.")
    if metrics["weighted"]:
        notes.append("Metrics use the sampling weights. Counts of posts and confusion matrices do not.")
    if metrics["selection_bias"]:
        notes.append(
            f"Only precision is given for sarcasm, because {metrics['selection_bias']}. "
            "For the other metrics, label every row of a `deadpan sample`."
        )
    if counts := metrics["label_rows"]:
        notes.append(f"Label rows: {', '.join(f'{count:,} {name}' for name, count in counts.items() if count)}.")
    return notes


def split_at_spans(text: str, spans: list[Span]) -> list[tuple[str, bool]]:
    """Return the consecutive parts of `text`, and whether each is a span. `text` may be truncated."""
    parts = []
    position = 0
    for span in sorted(spans, key=lambda span: span["start"]):
        parts += [(text[position : span["start"]], False), (text[span["start"] : span["end"]], True)]
        position = span["end"]
    return [(part, is_span) for part, is_span in [*parts, (text[position:], False)] if part]


def write_report(metrics: dict[str, Any], dataset_name: str, path: Path) -> None:
    """Render the result of `Evaluation.compute_metrics` to `path`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("deadpan.evaluation", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {
        "format_estimate": format_estimate,
        "format_title": format_title,
        "format_precision": format_precision,
        "format_recall": format_recall,
        "format_flagged_counts": format_flagged_counts,
        "split_at_spans": split_at_spans,
        "format_percent": lambda value: "–" if value is None else f"{value:.1%}",
        "format_count": "{:,}".format,
    }
    page = environment.get_template("report.html").render(metrics, dataset_name=dataset_name, notes=list_notes(metrics))
    path.write_text(page, "utf-8")


def _format_proportion(value: float | None, interval: list[float] | None) -> str:
    if interval is None:
        return "–"
    bounds = f"{interval[0]:.0%} to {interval[1]:.0%}"
    return bounds if value is None else f"{value:.1%} ({bounds})"
