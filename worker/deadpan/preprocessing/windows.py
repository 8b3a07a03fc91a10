"""Length bucketing and mean pooling of token windows, for both training and serving."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deadpan.schemas.arrays import Array


class WindowBatch(NamedTuple):
    """Token windows of similar length, longest first."""

    windows: Sequence[Sequence[int]]
    text_indices: Array
    """The index of each window's text."""
    weights: Array
    """Each window's fraction of its text's tokens."""


def batch_windows(
    windows_by_text: Sequence[Sequence[Sequence[int]]], batch_size: int, token_budget: int | None = None
) -> list[WindowBatch]:
    """Return all the texts' windows, sorted by descending length, in batches of at most `batch_size`.

    A batch of several windows also holds at most `token_budget` tokens when padded to its longest.
    """
    rows = []
    for text_index, windows in enumerate(windows_by_text):
        token_count = sum(map(len, windows))
        rows += [(window, text_index, len(window) / token_count if token_count else 1.0) for window in windows]
    rows.sort(key=lambda row: len(row[0]), reverse=True)
    batches = []
    start = 0
    while start < len(rows):
        row_limit = max(1, token_budget // max(1, len(rows[start][0]))) if token_budget else batch_size
        windows, text_indices, weights = zip(*rows[start : start + min(batch_size, row_limit)], strict=True)
        start += len(windows)
        batches.append(WindowBatch(windows, np.array(text_indices), np.array(weights, np.float32)))
    return batches


def pool_windows(batches: Sequence[WindowBatch], outputs: Sequence[Array], text_count: int) -> Array:
    """Return float32 [text_count, dim]: each text's weighted mean of `outputs`, which has one array per batch."""
    pooled = np.zeros((text_count, outputs[0].shape[1] if outputs else 0), np.float32)
    for batch, output in zip(batches, outputs, strict=True):
        if (batch.weights == 1).all():
            pooled[batch.text_indices] = output
        else:
            np.add.at(pooled, batch.text_indices, output * batch.weights[:, None])
    return pooled
