"""Estimating the cost of records, and splitting them into batches of similar cost."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator

from deadpan.media.limits import MAX_ITEMS
from deadpan.pipeline.text_limits import MAX_INPUT_TOKENS
from deadpan.preprocessing.context import CONTEXT_DEPTH
from deadpan.preprocessing.emojis import PICTOGRAPH
from deadpan.schemas.post import Media
from deadpan.schemas.record import Record, Rejection

# Across scripts, the token count follows UTF-8 bytes more closely than characters.
_BYTES_PER_TOKEN = 4
TOKENS_PER_COST_UNIT = 70
BYTES_PER_COST_UNIT = TOKENS_PER_COST_UNIT * _BYTES_PER_TOKEN
# Emojis and flags gain their meaning, and NFKC spells out squared words and ligatures.
_EXPANDING_RUN = re.compile(f"[{PICTOGRAPH[1:-1]}\U0001f1e6-\U0001f1ff\u3200-\u33ff\ufdf0-\ufdfc]+")
_TOKENS_PER_EXPANSION = 6
MAX_INLINE_CHARACTERS = 5_000


class CostEstimator:
    """Estimates work in short text posts."""

    def __init__(self, estimate_item_cost: Callable[[Media], int]) -> None:
        self._estimate_item_cost = estimate_item_cost

    def estimate_cost(self, record: Record) -> int:
        post = record.content
        if isinstance(post, Rejection) or post.deleted:
            return 1
        cost = _estimate_text_cost(post.text)
        if post.media:
            cost += sum(map(self._estimate_item_cost, post.media[:MAX_ITEMS]))
        for message in itertools.islice(filter(None, reversed(post.context)), CONTEXT_DEPTH):
            cost += _estimate_text_cost(message)
        return cost


def split_by_cost(
    records: Iterable[Record], budget: int, estimate_cost: Callable[[Record], int]
) -> Iterator[list[Record]]:
    """Yield batches in input order. A batch ends with the record that brings its cost to `budget`."""
    batch: list[Record] = []
    batch_cost = 0
    for record in records:
        batch.append(record)
        batch_cost += estimate_cost(record)
        if batch_cost >= budget:
            yield batch
            batch = []
            batch_cost = 0
    if batch:
        yield batch


def is_slow_to_preprocess(record: Record) -> bool:
    """Return whether one step on this record could block the event loop for more than a few milliseconds."""
    post = record.content
    if isinstance(post, Rejection):
        return False
    return bool(post.media) or len(post.text) + sum(map(len, filter(None, post.context))) > MAX_INLINE_CHARACTERS


def estimate_token_count(text: str) -> int:
    """Estimate the tokens that are read of `text` after expansion, without the cost of preprocessing it."""
    expansion_count = text.count(":") // 2 + text.count("&#")
    size = len(text)
    if not text.isascii():
        expansion_count += sum(map(len, _EXPANDING_RUN.findall(text)))
        size = len(text.encode(errors="ignore"))
    return min(size // _BYTES_PER_TOKEN + _TOKENS_PER_EXPANSION * expansion_count, MAX_INPUT_TOKENS)


def _estimate_text_cost(text: str) -> int:
    return 1 + estimate_token_count(text) // TOKENS_PER_COST_UNIT
