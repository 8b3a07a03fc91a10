"""Splitting a long text at sentence boundaries, into windows that are scored separately."""

import itertools
import re
from collections.abc import Iterator

MAX_WINDOW_BYTES = 400
"""In UTF-8, which is about 100 tokens in any script."""

SENTENCE_BOUNDARY = re.compile(r"(?<=[.!?؟।] )|(?<=[.!?][\"')] )|(?<=[。！？])(?![。！？])")
_WORD_BOUNDARY = re.compile(r"(?<= )")
_MAX_BYTES_PER_CHARACTER = 4


def split_windows(text: str) -> list[str]:
    """Return windows of at most MAX_WINDOW_BYTES that cover `text`, in order. They have similar sizes."""
    total_size = len(text.encode())
    if total_size <= MAX_WINDOW_BYTES:
        return [text]
    target_size = total_size / -(-total_size // MAX_WINDOW_BYTES)
    windows = [""]
    window_size = 0
    for segment in _split_segments(text):
        segment_size = len(segment.encode())
        if window_size >= target_size or window_size + segment_size > MAX_WINDOW_BYTES:
            windows.append("")
            window_size = 0
        windows[-1] += segment
        window_size += segment_size
    return [stripped for window in windows if (stripped := window.strip())]


def _split_segments(text: str) -> Iterator[str]:
    """Yield the sentences. One that exceeds a window is split into words, and such a word into characters."""
    for sentence in SENTENCE_BOUNDARY.split(text):
        if len(sentence.encode()) <= MAX_WINDOW_BYTES:
            yield sentence
            continue
        for word in _WORD_BOUNDARY.split(sentence):
            yield from map("".join, itertools.batched(word, MAX_WINDOW_BYTES // _MAX_BYTES_PER_CHARACTER, strict=False))
