"""Scoring records and accumulating their metrics. `evaluate` and `replay` differ only in their source of records."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from deadpan.errors import DeadpanError, RejectedError
from deadpan.evaluation.accumulator import MetricsAccumulator
from deadpan.evaluation.comparison import PairedComparison
from deadpan.evaluation.labels import Annotation, LabelJoin, parse_annotation
from deadpan.evaluation.revisions import RevisionIndex, RevisionStatus
from deadpan.evaluation.thresholds import PrecisionRecallCurve
from deadpan.preprocessing.tags import remove_label_tags
from deadpan.schemas.post import Post
from deadpan.schemas.record import ParseResult, Record, drop_filtered
from deadpan.schemas.verdict import FILTERED_OUTCOME, Outcome, Verdict
from deadpan.scorer import ScoredBatch, Scorer

FORMAT_VERSION = 1

_DELETED_LATER_OUTCOME = "deleted_later"


class Baseline(NamedTuple):
    find_outcomes: Callable[[list[Record]], Iterable[Outcome | None]]
    """Returns another model's outcome for each record, or None where it has none."""
    is_stored: bool = False
    """Whether the outcomes are from a topic, and so are of the posts as sent, with their label tags."""


class _Row(NamedTuple):
    """A scored post. `record` and `outcome` are without label tags, and `sent_outcome` is of the post as sent."""

    record: Record
    outcome: Outcome
    sent_outcome: Verdict
    annotation: Annotation
    post_weight: float


class Evaluation:
    """Measures a scorer against labels, and against an optional baseline. It counts invalid records and labels."""

    def __init__(
        self,
        scorer: Scorer,
        keep_tags: bool = False,
        baseline: Baseline | None = None,
        *,
        slice_field: str | None = None,
        label_join: LabelJoin | None = None,
        revisions: RevisionIndex | None = None,
    ) -> None:
        self.scorer = scorer
        self.label_join = label_join
        self.slice_field = slice_field or scorer.policy.slice_field
        self.accumulator = MetricsAccumulator(self.slice_field)
        self.error_count = 0
        self.first_error: str | None = None
        self._keep_tags = keep_tags
        self._baseline = baseline
        self._revisions = revisions
        self._comparison = PairedComparison()

    def run(self, results: Iterable[ParseResult], on_batch: Callable[[ScoredBatch], None] | None = None) -> None:
        """Score and accumulate `results`. `on_batch` gets each batch's outcomes for the posts as sent."""
        records = drop_filtered(results, lambda: self.accumulator.outcome_counts.update([FILTERED_OUTCOME]))
        for batch in self.scorer.score_records(records):
            rows = [row for record, outcome in batch if (row := self._create_row(record, outcome))]
            rows = rows if self._keep_tags else self._rescore_without_label_tags(rows)
            baselines = self._baseline.find_outcomes([row.record for row in rows]) if self._baseline else None
            for row, baseline in zip(rows, baselines or [None] * len(rows), strict=True):
                self._add_row(row, None if baseline is None or "error" in baseline else baseline)
            if on_batch:
                on_batch(batch)

    def compute_metrics(self, posts_per_day: int) -> dict[str, Any]:
        """Return the evaluation JSON."""
        policy = self.scorer.policy
        # Slices with different base rates have probabilities that one threshold can't rank.
        metrics = self.accumulator.compute_metrics(
            posts_per_day, policy.default_point.threshold, with_threshold_table=policy.slice_field is None
        )
        has_selection_bias = metrics["selection_bias"] is not None
        return {
            "format_version": FORMAT_VERSION,
            "model": self.scorer.model,
            "base_rate": self.scorer.base_rate,
            "policy_slice_by": policy.slice_field,
            **metrics,
            "label_rows": self.label_join.count_rows() if self.label_join else None,
            "comparison": self._comparison.compute_metrics(has_selection_bias) if self._baseline else None,
        }

    def find_best_threshold(self) -> float:
        """Return the threshold with the highest F1."""
        cells = self.accumulator.overall.sarcasm_cells
        if not any(cell.y_true for cell in cells):
            raise DeadpanError("--tune-on: no post in the file is labelled sarcastic")
        return PrecisionRecallCurve(cells).find_best_threshold()

    def _create_row(self, record: Record, outcome: Outcome) -> _Row | None:
        """Return None, after counting it, for a record that was rejected or whose post was deleted later."""
        if "error" in outcome:
            self._record_rejection(record, outcome["error"]["message"])
            return None
        post = record.content
        assert isinstance(post, Post)
        status: RevisionStatus = self._revisions.get_status(record) if self._revisions else "latest"
        joined = self.label_join.join(post, status) if self.label_join else None
        if status == "deleted" and not post.deleted:
            self.accumulator.outcome_counts[_DELETED_LATER_OUTCOME] += 1
            return None
        try:
            own = parse_annotation(post)
        except RejectedError as error:
            own = Annotation()
            self._record_error(record, str(error))
        annotation = joined or (own if status == "latest" else Annotation())
        return _Row(record, outcome, outcome, annotation, own.weight)

    def _rescore_without_label_tags(self, rows: list[_Row]) -> list[_Row]:
        """Tags such as /s would leak the label of a labelled post."""
        untagged_records = {}
        for index, row in enumerate(rows):
            post = row.record.content
            assert isinstance(post, Post)
            if row.annotation.labels.sarcastic is not None and (text := remove_label_tags(post.text)) != post.text:
                untagged_records[index] = replace(row.record, content=post.model_copy(update={"text": text}))
        if not untagged_records:
            return rows
        rows = list(rows)
        rescored = (pair for batch in self.scorer.score_records(untagged_records.values()) for pair in batch)
        for index, (record, outcome) in zip(untagged_records, rescored, strict=True):
            rows[index] = rows[index]._replace(record=record, outcome=outcome)
        return rows

    def _add_row(self, row: _Row, baseline: Verdict | None) -> None:
        post = row.record.content
        outcome = row.outcome
        assert isinstance(post, Post)
        if "error" in outcome:
            self._record_rejection(row.record, outcome["error"]["message"])
            return
        self.accumulator.add(post, outcome, row.annotation, row.post_weight)
        if not self._baseline:
            return
        annotation = row.annotation
        if self._baseline.is_stored and outcome is not row.sent_outcome:
            # Both sides have read the tag, so the pair counts for agreement but not against the sarcasm label.
            outcome = row.sent_outcome
            annotation = annotation._replace(labels=annotation.labels.model_copy(update={"sarcastic": None}))
        self._comparison.add(post, outcome, baseline, annotation, row.post_weight)

    def _record_rejection(self, record: Record, message: str) -> None:
        self.accumulator.outcome_counts["rejected"] += 1
        self._record_error(record, message)

    def _record_error(self, record: Record, message: str) -> None:
        self.error_count += 1
        location = ", ".join(f"{name} {value}" for name, value in record.source.items())
        self.first_error = self.first_error or f"{location}: {message}"


def evaluate_records(scorer: Scorer, records: Iterable[Record]) -> Evaluation:
    """Return a finished Evaluation of `records` against their own labels."""
    evaluation = Evaluation(scorer)
    evaluation.run(records)
    return evaluation
