"""A stratified random sample of posts, as a CSV file for reviewers to label."""

import csv
import json
import random
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from deadpan.errors import DeadpanError
from deadpan.evaluation.coverage import STRATA, Stratum, select_stratum
from deadpan.evaluation.labels import WEIGHT_FIELD, parse_sampling_weight
from deadpan.files.spreadsheet import escape_cell
from deadpan.schemas.post import Post
from deadpan.schemas.verdict import Verdict

_COLUMNS = ("id", "context", "text", "sarcastic", "emotion", "media", "lang", "stratum", WEIGHT_FIELD)


class SampledPost(NamedTuple):
    post: Post
    stratum: Stratum
    weight: float
    """The inverse of the probability that the post was drawn."""


class StratifiedSampler:
    """Draws `size` posts in equal parts from the strata, with one reservoir each. A small stratum is taken whole."""

    def __init__(self, size: int, seed: int) -> None:
        self.post_counts = Counter[Stratum]()
        self._size = size
        self._rng = random.Random(seed)
        self._reservoirs: dict[Stratum, list[Post]] = {stratum: [] for stratum in STRATA}

    def add(self, post: Post, verdict: Verdict) -> None:
        """A post without a `sarcasm` verdict is ignored. Raises DeadpanError if `post` is itself from a sample."""
        if not verdict["sarcasm"]:
            return
        if parse_sampling_weight(post) != 1:
            raise DeadpanError(f"the input has a {WEIGHT_FIELD}, so it is already a sample: sample its source instead")
        stratum = select_stratum(verdict["sarcasm"])
        self.post_counts[stratum] += 1
        reservoir = self._reservoirs[stratum]
        # Inline media is dropped, because a table can't show it and it would fill memory.
        post = post.model_copy(update={"media": [item for item in post.media if item.url]}) if post.media else post
        if len(reservoir) < self._size:
            reservoir.append(post)
        elif (index := self._rng.randrange(self.post_counts[stratum])) < self._size:
            reservoir[index] = post

    def draw(self) -> list[SampledPost]:
        """Return the sample in random order, so that a reviewer who stops early still leaves a valid one."""
        sample: list[SampledPost] = []
        for index, stratum in enumerate(sorted(STRATA, key=self.post_counts.__getitem__)):
            count = min(self.post_counts[stratum], (self._size - len(sample)) // (len(STRATA) - index))
            posts = self._rng.sample(self._reservoirs[stratum], count)
            sample += (SampledPost(post, stratum, self.post_counts[stratum] / count) for post in posts)
        self._rng.shuffle(sample)
        return sample


def write_sample(sample: list[SampledPost], path: Path) -> None:
    """Write a table that `evaluate` and `train` read. The scalar fields of `meta` become further columns."""
    rows = [_build_row(item) for item in sample]
    columns = list(dict.fromkeys([*_COLUMNS, *(column for row in rows for column in row)]))
    # Excel needs the byte order mark to read UTF-8.
    with path.open("x", encoding="utf-8-sig", newline="") as file:
        # Quoted, so that a spreadsheet that splits at semicolons can't start a cell inside a text.
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(map(escape_cell, columns))
        writer.writerows([escape_cell(row.get(column, "")) for column in columns] for row in rows)


def _build_row(item: SampledPost) -> dict[str, str]:
    post = item.post
    media = [media.model_dump(exclude_none=True) for media in post.media]
    return {
        "id": post.id,
        "context": json.dumps(post.context, ensure_ascii=False) if post.context else "",
        "text": post.text,
        "media": json.dumps(media, ensure_ascii=False) if media else "",
        "lang": post.lang or "",
        "stratum": item.stratum,
        WEIGHT_FIELD: str(round(item.weight, 4)),
        **dict(_flatten_fields("meta", post.meta)),
    }


def _flatten_fields(path: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, child in value.items():
            yield from _flatten_fields(f"{path}.{name.removeprefix('meta.')}", child)
    elif isinstance(value, str | int | float):
        yield path, value if isinstance(value, str) else json.dumps(value)
