"""Tokenising texts into windows of token ids, and padding them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from deadpan.preprocessing.subwords import load_subword_model

# No vocabulary has this id, so no text can produce padding.
PADDING = -1
# A parent gets the ids that the text leaves free in a window, within these bounds.
_MIN_PARENT_IDS = 32
_MAX_PARENT_IDS = 64


class EncoderInput(NamedTuple):
    """Everything that an embedding depends on besides the model. Equal inputs are encoded and cached once."""

    text: str
    parent: str = ""

    def to_bytes(self) -> bytes:
        """Return the content that the cache key is a hash of. Preprocessed text has no NUL."""
        return (f"{self.text}\0{self.parent}" if self.parent else self.text).encode()


class WindowTokenizer(Protocol):
    def encode_windows(self, inputs: Sequence[EncoderInput], length: int) -> list[list[Sequence[int]]]:
        """Return, for each input, one or more windows of at most `length` ids that together cover its text. Blocks."""

    def count_tokens(self, texts: list[str]) -> list[int]:
        """Return each text's token count, for the limit on a post's work. Blocks."""


class SubwordTokenizer:
    """A Hugging Face tokenizer. Each window gets the special tokens of a whole sequence.

    With `joint_context`, a window is followed by its parent: `<s> text </s> </s> parent </s>`. Otherwise the parent
    is ignored.
    """

    def __init__(self, tokenizer_json: str, joint_context: bool = False) -> None:
        self._encode_subwords, self._prefix_ids, self._suffix_ids = load_subword_model(tokenizer_json)
        self._joint_context = joint_context

    def encode_windows(self, inputs: Sequence[EncoderInput], length: int) -> list[list[Sequence[int]]]:
        texts = [item.text for item in inputs]
        parents = [item.parent for item in inputs if item.parent and self._joint_context]
        rows = self._encode(texts + parents)
        text_ids = rows[: len(texts)]
        parent_ids = dict(zip(parents, rows[len(texts) :], strict=True))
        return [
            self._build_windows(ids, parent_ids.get(item.parent), length)
            for item, ids in zip(inputs, text_ids, strict=True)
        ]

    def count_tokens(self, texts: list[str]) -> list[int]:
        return list(map(len, self._encode(texts)))

    def _encode(self, texts: list[str]) -> list[list[int]]:
        rows = self._encode_subwords(texts) if texts else []
        if not self._joint_context:
            return rows
        # A Unigram model maps a literal "</s>" to the separator, which would turn the rest of a post into context.
        separator_id = self._suffix_ids[-1]
        return [
            [token_id for token_id in ids if token_id != separator_id] if separator_id in ids else ids for ids in rows
        ]

    def _build_windows(self, text_ids: list[int], parent_ids: list[int] | None, length: int) -> list[Sequence[int]]:
        suffix_ids = self._suffix_ids
        if parent_ids:
            free_length = length - len(self._prefix_ids) - 3 * len(suffix_ids) - len(text_ids)
            parent_length = min(max(free_length, _MIN_PARENT_IDS), _MAX_PARENT_IDS)
            suffix_ids = [*suffix_ids, *suffix_ids, *parent_ids[:parent_length], *suffix_ids]
        capacity = length - len(self._prefix_ids) - len(suffix_ids)
        if len(text_ids) <= capacity:
            return [self._prefix_ids + text_ids + suffix_ids]
        return [[*self._prefix_ids, *window, *suffix_ids] for window in _split_evenly(text_ids, capacity)]


class ByteTokenizer:
    """Lower-case UTF-8 between two spaces, for models that hash n-grams. The parent is ignored."""

    def encode_windows(self, inputs: Sequence[EncoderInput], length: int) -> list[list[Sequence[int]]]:
        return [list(_split_evenly(f" {item.text.lower()} ".encode(), length)) for item in inputs]

    def count_tokens(self, texts: list[str]) -> list[int]:
        """A byte costs far less than a subword, so only words are counted."""
        return [len(text.split()) for text in texts]


def create_tokenizer(tokenizer_json: str | None, joint_context: bool = False) -> WindowTokenizer:
    """Return the tokenizer that `tokenizer_json` defines, or the byte tokenizer for None."""
    return SubwordTokenizer(tokenizer_json, joint_context) if tokenizer_json else ByteTokenizer()


def pad_token_ids(rows: Sequence[Sequence[int]], length: int) -> NDArray[np.int32]:
    ids = np.full((len(rows), length), PADDING, np.int32)
    for index, row in enumerate(rows):
        ids[index, : len(row)] = np.frombuffer(row, np.uint8) if isinstance(row, bytes) else row
    return ids


def _split_evenly(ids: Sequence[int], capacity: int) -> Iterator[Sequence[int]]:
    """Yield windows of equal length, because a very short last window would be encoded without its sentence."""
    window_count = max(1, -(-len(ids) // capacity))
    for index in range(window_count):
        yield ids[index * len(ids) // window_count : (index + 1) * len(ids) // window_count]
