"""The order in which the training loop visits the examples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from deadpan_training.config.base import TrainingConfig
from deadpan_training.data.examples import group_rows


@dataclass(frozen=True)
class Sampler:
    """Mixes all sources in every batch, and spreads an example's repeats evenly over the epoch."""

    sources: Sequence[str]
    """Each example's source."""
    repeats: Sequence[float] | None = None
    """The mean number of times that an epoch has each example. Once by default."""
    schedule_exponents: Mapping[str, float] = field(default_factory=dict)
    """By source. Above one, its examples come earlier."""

    def plan_batches(self, config: TrainingConfig, seed: int) -> list[list[NDArray[np.int64]]]:
        """Return the example indices of each batch of each epoch."""
        rng = np.random.default_rng(seed)
        repeats = np.ones(len(self.sources)) if self.repeats is None else np.array(self.repeats)
        rows_by_source = {source: rng.permutation(rows) for source, rows in group_rows(self.sources).items()}
        batches_by_epoch = []
        for epoch in range(config.epochs):
            epoch_rows = []
            positions = []
            for source, rows in rows_by_source.items():
                if (row_count := config.rows_per_epoch.get(source)) is None:
                    counts = np.floor(repeats[rows] + rng.random(len(rows))).astype(np.int64)
                else:
                    rotation = np.arange(epoch * row_count, (epoch + 1) * row_count) % len(rows)
                    counts = np.bincount(rotation, minlength=len(rows))
                epoch_rows.append(np.repeat(rows, counts))
                positions.append(_draw_positions(counts, rng) ** self.schedule_exponents.get(source, 1.0))
            order = np.concatenate(epoch_rows)[np.concatenate(positions).argsort()]
            size = config.batch_size
            batches_by_epoch.append([order[start : start + size] for start in range(0, len(order), size)])
        return batches_by_epoch


def _draw_positions(counts: NDArray[np.int64], rng: np.random.Generator) -> NDArray[np.float64]:
    """Stratified sampling: repeat k of n has a uniform position in [k / n, (k + 1) / n)."""
    repeat_indices = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    positions: NDArray[np.float64] = (repeat_indices + rng.random(len(repeat_indices))) / np.repeat(counts, counts)
    return positions
