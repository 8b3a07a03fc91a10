"""The naive Bayes model of py3langid, quantised to whole nats and evaluated without a loop over the bytes.

`tools/language_table.py` writes the table. Its licence is beside it.
"""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from deadpan.schemas.arrays import Array

TABLE_PATH = Path(__file__).parent / "language_table" / "table.npz"

_PADDING = bytes(7)
_ROW_BITS = 17
# A weight is under 16, so this many rows can be added eight columns at a time without a carry between bytes.
_ROWS_PER_GROUP = 16


class LanguageModel:
    """Identifies 140 languages by the longest known n-gram that ends at each byte.

    Read as a little-endian integer, the eight bytes up to a position sort by their suffix. The values that end in one
    n-gram are therefore an interval, and a binary search of the intervals' boundaries finds the longest match.
    """

    def __init__(self) -> None:
        with np.load(TABLE_PATH) as table:
            self._languages: list[str] = table["languages"].tolist()
            self._boundaries = table["boundary_deltas"].cumsum()
            self._rows = table["rows"]
            self._weights = table["weights"]
            self._floors = table["floors"]
            self._priors = table["priors"]

    def classify(self, texts: Sequence[str]) -> list[tuple[str, float]]:
        """Return the most probable language code of each lower-case text, and its probability."""
        if not texts:
            return []
        # No n-gram has a NUL, so it separates the texts, and gives each one a position without a match: row 0.
        encoded = [text.encode() + b"\0" for text in texts]
        sizes = np.array(list(map(len, encoded)))
        suffixes = np.ndarray(sizes.sum(), "<u8", _PADDING + b"".join(encoded), strides=(1,))
        text_keys = np.arange(len(texts) + 1) << _ROW_BITS
        keys = np.sort(text_keys[:-1].repeat(sizes) | self._rows[self._boundaries.searchsorted(suffixes, "right")])
        # An n-gram counts once per text.
        keys = keys[np.concatenate([[True], keys[1:] != keys[:-1]])]
        offsets = keys.searchsorted(text_keys)
        sums = self._sum_weights(keys & (1 << _ROW_BITS) - 1, offsets[:-1])
        scores = sums + (offsets[1:] - offsets[:-1] - 1)[:, None] * self._floors + self._priors
        # py3langid's temperature, which keeps the softmax calibrated at every length.
        totals = np.exp((scores - scores.max(1)[:, None]) * (math.log(2) / np.sqrt(sizes))[:, None]).sum(1)
        rows = zip(scores.argmax(1).tolist(), totals.tolist(), strict=True)
        return [(self._languages[best], 1 / total) for best, total in rows]

    def _sum_weights(self, rows: Array, starts: Array) -> Array:
        """Return [len(starts), language_count]: the sum of the weights of `rows` from each start to the next."""
        group_starts = np.array(sorted({*starts.tolist(), *range(0, len(rows), _ROWS_PER_GROUP)}))
        group_sums = np.add.reduceat(self._weights.take(rows, 0).view(np.uint64), group_starts).view(np.uint8)
        sums: Array = np.add.reduceat(group_sums, group_starts.searchsorted(starts), dtype=np.int32)
        return sums[:, : len(self._languages)]
