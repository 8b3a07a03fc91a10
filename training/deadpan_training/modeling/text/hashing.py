"""Word splitting and feature hashing as tensor operations on UTF-8 bytes, so that the graph needs no tokenizer."""

import torch
from torch import Tensor


def flatten_bytes(ids: Tensor) -> tuple[Tensor, Tensor]:
    """Return the bytes of all texts without padding, and the text index of each byte."""
    mask = ids >= 0
    return ids.masked_select(mask).long(), mask.nonzero()[:, 0]


def hash_words(byte_values: Tensor, text_indices: Tensor) -> tuple[Tensor, Tensor]:
    """Return the hash of each word or punctuation mark, and the offset of its first byte."""
    # Lower-case letters and non-ASCII bytes, digits, and the apostrophe.
    is_word_byte = (byte_values >= 97) | ((byte_values >= 48) & (byte_values <= 57)) | (byte_values == 39)
    continues_word = is_word_byte & is_word_byte.roll(1) & (text_indices == text_indices.roll(1))
    offsets = torch.arange(byte_values.size(0), device=byte_values.device)
    starts_word = ~continues_word | (offsets == 0)
    word_indices = starts_word.cumsum(0) - 1
    starts = starts_word.nonzero().squeeze(1)
    mixed = (byte_values + 257 * (offsets - starts[word_indices]) + 7) * 7_919 % 1_000_003
    hashes = torch.zeros_like(starts).index_add_(0, word_indices, mixed * mixed * mixed % 2_147_483_647)
    is_not_space = byte_values[starts] != 32
    return hashes[is_not_space] % 2_147_483_647, starts[is_not_space]


def hash_ngrams(ids: Tensor, half_size: int) -> tuple[Tensor, Tensor]:
    """Return the distinct (text index, bucket) pairs as two tensors, sorted by text.

    Byte 2- to 5-grams use the first `half_size` buckets. Words and word bigrams use the next `half_size`.
    """
    byte_values, text_indices = flatten_bytes(ids)
    keys = []
    ngrams = byte_values
    for shift in range(1, 5):
        ngrams = ngrams[:-1] * 257 + byte_values[shift:] + 1
        keys.append(_compute_keys(ngrams, text_indices[:-shift], text_indices[shift:], 0, half_size))
    words, starts = hash_words(byte_values, text_indices)
    word_texts = text_indices[starts]
    bigrams = words[:-1] * 1_000_003 + words[1:]
    keys.append(_compute_keys(words, word_texts, word_texts, half_size, half_size))
    keys.append(_compute_keys(bigrams, word_texts[:-1], word_texts[1:], half_size, half_size))
    distinct_keys = torch.unique_consecutive(torch.cat(keys).sort()[0])
    distinct_keys = distinct_keys[distinct_keys >= 0]
    return distinct_keys // (2 * half_size), distinct_keys % (2 * half_size)


def _compute_keys(ngrams: Tensor, first_texts: Tensor, last_texts: Tensor, first_bucket: int, half_size: int) -> Tensor:
    """Return `text index * table size + bucket` for each n-gram, or -1 if it spans two texts."""
    prime = 2_147_483_647
    buckets = (ngrams % prime * 1_103_515_245 % prime) & (half_size - 1)
    return torch.where(first_texts == last_texts, first_texts * 2 * half_size + first_bucket + buckets, -1)
