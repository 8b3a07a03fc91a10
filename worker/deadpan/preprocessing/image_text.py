"""Comparing a post's caption with the OCR text of its image, by character trigrams."""

import re

from deadpan.preprocessing.tokenization import EncoderInput

# About the number of characters that the image model's text encoder reads.
_MAX_PAIRED_TEXT_LENGTH = 200
_NON_ALPHANUMERIC = re.compile(r"[\W_]+")
_NGRAM_SIZE = 3
# OCR misreads some letters, so a line duplicates the caption if this fraction of its trigrams is in the caption.
_DUPLICATE_OVERLAP = 0.5
# Lower, because OCR misses whole lines of a small image.
_TRANSCRIPT_OVERLAP = 0.4
_MAX_CAPTION_CHARACTERS = 2_000


def build_paired_input(text: str) -> EncoderInput:
    """Return the input of the image model's text encoder."""
    return EncoderInput(text[:_MAX_PAIRED_TEXT_LENGTH])


def extract_novel_text(caption: str, ocr_text: str) -> str:
    """Return the lines of `ocr_text` that do not duplicate `caption`, joined by spaces."""
    caption_trigrams = _extract_trigrams(caption[:_MAX_CAPTION_CHARACTERS])

    def is_duplicate(trigrams: set[str]) -> bool:
        return bool(trigrams) and len(trigrams & caption_trigrams) >= _DUPLICATE_OVERLAP * len(trigrams)

    lines = ocr_text.splitlines()
    line_trigrams = [_extract_trigrams(line) for line in lines]
    if is_duplicate(set[str]().union(*line_trigrams)):
        return ""
    return " ".join(line for line, trigrams in zip(lines, line_trigrams, strict=True) if not is_duplicate(trigrams))


def is_transcript(caption: str, ocr_text: str) -> bool:
    """Return whether the image has text, and `caption` is empty or transcribes it."""
    caption_trigrams = _extract_trigrams(caption[:_MAX_CAPTION_CHARACTERS])
    overlap = len(caption_trigrams & _extract_trigrams(ocr_text))
    return bool(ocr_text) and overlap >= _TRANSCRIPT_OVERLAP * len(caption_trigrams)


def _extract_trigrams(text: str) -> set[str]:
    letters = _NON_ALPHANUMERIC.sub("", text.lower())
    return {letters[start : start + _NGRAM_SIZE] for start in range(len(letters) - _NGRAM_SIZE + 1)}
