"""Checking that the labelled posts represent the scored ones, which recall and most other metrics assume."""

import math
from collections import Counter
from typing import Literal

from deadpan.schemas.verdict import Sarcasm

Stratum = Literal["flagged", "uncertain", "random"]
STRATA: tuple[Stratum, ...] = ("flagged", "uncertain", "random")

_MAX_STANDARD_ERRORS = 3.5
_MAX_SHARE_DIFFERENCE = 0.05


def select_stratum(sarcasm: Sarcasm) -> Stratum:
    """`random` holds the posts that are neither flagged nor uncertain."""
    if sarcasm["sarcastic"]:
        return "flagged"
    return "uncertain" if sarcasm["uncertain"] else "random"


class LabelCoverage:
    """Compares each stratum's share of the labels, by weight, with its share of all posts."""

    def __init__(self) -> None:
        self._post_weights = dict.fromkeys(STRATA, 0.0)
        self._label_cells = Counter[tuple[Stratum, float]]()

    def add(self, sarcasm: Sarcasm, post_weight: float, label_weight: float | None) -> None:
        """`label_weight` is None for an unlabelled post."""
        stratum = select_stratum(sarcasm)
        self._post_weights[stratum] += post_weight
        if label_weight is not None:
            self._label_cells[stratum, label_weight] += 1

    def find_selection_bias(self) -> str | None:
        """Return why the labels are not a sample of the posts, or None if they may be one."""
        cells = self._label_cells
        if not cells:
            return None
        if all(stratum == "flagged" for stratum, _ in cells):
            return "every labelled post is flagged"
        total_weight = sum(weight * count for (_, weight), count in cells.items())
        for stratum in STRATA:
            post_share = self._post_weights[stratum] / sum(self._post_weights.values())
            residuals = [(((name == stratum) - post_share) * weight, count) for (name, weight), count in cells.items()]
            difference = sum(residual * count for residual, count in residuals) / total_weight
            # At least the binomial variance, since a rare stratum may have no label by chance.
            variance = max(
                sum(residual**2 * count for residual, count in residuals) / total_weight**2,
                post_share * (1 - post_share) / cells.total(),
            )
            if abs(difference) > max(_MAX_SHARE_DIFFERENCE, _MAX_STANDARD_ERRORS * math.sqrt(variance)):
                name = "neither flagged nor uncertain" if stratum == "random" else stratum
                return f"{post_share + difference:.0%} of the labelled posts are {name}, but {post_share:.0%} of all"
        return None
