"""A post's labels and sampling weight: its own, or those of a labels file, joined by id."""

import hashlib
import math
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, TypeAdapter

from deadpan.errors import DeadpanError, RejectedError
from deadpan.evaluation.lookup import DiskLookup
from deadpan.evaluation.revisions import RevisionStatus
from deadpan.files.reader import get_labelled_post, read_records
from deadpan.schemas.post import Labels, Post

WEIGHT_FIELD = "sampling_weight"
"""The `meta` field, or a table's column, that says how many posts of the feed a row stands for."""

_UNUSED_REASONS = {
    "conflicting": "conflict with another row of the same post",
    "edited": "are for a text that the post does not have",
    "deleted": "are for deleted posts",
    "unknown": "have an id that is not in the input",
}
_MAX_LISTED_LINES = 5


class Annotation(NamedTuple):
    labels: Labels = Labels()
    weight: float = 1.0


class _LabelRow(BaseModel):
    line: int
    text_digest: str | None
    """None if the row has no text, and so labels the post's latest revision."""
    labels: Labels
    weight: float
    status: str = "unknown"
    """`joined`, or a key of _UNUSED_REASONS."""


_LABEL_ROWS = TypeAdapter(list[_LabelRow])


def parse_sampling_weight(post: Post) -> float:
    """Return the post's sampling weight, 1 by default. Raises RejectedError if it is invalid."""
    value = post.meta.get(WEIGHT_FIELD) if isinstance(post.meta, dict) else None
    if value is None:
        return 1.0
    try:
        # A spreadsheet may save it with a decimal comma.
        weight = float(str(value).replace(",", "."))
    except ValueError:
        weight = math.nan
    if not 1 <= weight < math.inf:
        raise RejectedError("invalid_labels", f"{WEIGHT_FIELD}: must be a number of at least 1")
    return weight


def parse_annotation(post: Post) -> Annotation:
    """Return the post's own labels and weight. Raises RejectedError if they are invalid."""
    return Annotation(post.parse_labels(), parse_sampling_weight(post))


class LabelJoin:
    """The rows of a labels file. Each labels one revision of one post, and the unused ones are counted by reason."""

    def __init__(self, file: Path) -> None:
        """Raises DeadpanError, naming the line, if a row is invalid or none has a label."""
        self._file = file
        self._lookup = DiskLookup()
        self._post_ids: dict[str, None] = {}
        for record in read_records(file, required_column="id"):
            post, labels = get_labelled_post(record)
            line = int(record.source["line"])
            try:
                weight = parse_sampling_weight(post)
            except RejectedError as error:
                raise DeadpanError(f"{file}, line {line}: {error}") from None
            if labels != Labels():
                row = _LabelRow(line=line, text_digest=_compute_text_digest(post.text), labels=labels, weight=weight)
                self._write_rows(post.id, [*self._read_rows(post.id), row])
                self._post_ids[post.id] = None
        if not self._post_ids:
            raise DeadpanError(f"--labels: no row of {file} has a `sarcastic`, `emotion` or `surface_emotion` label")

    def join(self, post: Post, status: RevisionStatus) -> Annotation | None:
        """Return the labels of this revision. A task whose rows conflict gets no label. A row is used only once."""
        rows = self._read_rows(post.id)
        if not rows:
            return None
        text_digest = _compute_text_digest(post.text)
        matches = []
        for row in rows:
            if row.status in ("joined", "conflicting"):
                continue
            if post.deleted or status == "deleted":
                row.status = "deleted"
            elif row.text_digest == text_digest if row.text_digest else status == "latest":
                matches.append(row)
            else:
                row.status = "edited"
        annotation = _merge_rows(matches) if matches else None
        self._write_rows(post.id, rows)
        return annotation

    def count_rows(self) -> dict[str, int]:
        """Return the number of labelled rows by status: the `label_rows` object of the evaluation JSON."""
        counts = Counter(row.status for post_id in self._post_ids for row in self._read_rows(post_id))
        return {status: counts[status] for status in ("joined", *_UNUSED_REASONS)}

    def describe_unused_rows(self) -> list[str]:
        """Return one message per reason that rows were not used, with their first line numbers."""
        rows = [row for post_id in self._post_ids for row in self._read_rows(post_id) if row.status != "joined"]
        messages = []
        for status, reason in _UNUSED_REASONS.items():
            if lines := sorted(row.line for row in rows if row.status == status):
                listed = ", ".join(map(str, lines[:_MAX_LISTED_LINES])) + ", ..." * (len(lines) > _MAX_LISTED_LINES)
                messages.append(f"{self._file}: rows not used because they {reason}: {len(lines):,} (lines {listed})")
        return messages

    def _read_rows(self, post_id: str) -> list[_LabelRow]:
        return _LABEL_ROWS.validate_json(self._lookup.get(post_id) or b"[]")

    def _write_rows(self, post_id: str, rows: list[_LabelRow]) -> None:
        self._lookup.put(post_id, _LABEL_ROWS.dump_json(rows))


def _merge_rows(rows: list[_LabelRow]) -> Annotation:
    """Return the labels that `rows` agree on, and set each row's status."""
    values: dict[str, set[Any]] = {task: set() for task in Labels.model_fields}
    for row in rows:
        for task, value in row.labels.model_dump(exclude_none=True).items():
            values[task].add(value)
    conflicting_tasks = {task for task, task_values in values.items() if len(task_values) > 1}
    for row in rows:
        has_conflict = not conflicting_tasks.isdisjoint(row.labels.model_dump(exclude_none=True))
        row.status = "conflicting" if has_conflict else "joined"
    agreed = {task: task_values.pop() for task, task_values in values.items() if len(task_values) == 1}
    return Annotation(Labels(**agreed), rows[0].weight)


def _compute_text_digest(text: str) -> str | None:
    """Whitespace is ignored, because spreadsheets change line breaks."""
    compact = "".join(text.split())
    return hashlib.sha256(compact.encode()).hexdigest()[:16] if compact else None
