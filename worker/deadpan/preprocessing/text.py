"""The entry point of text preprocessing."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from deadpan.preprocessing.buffer import OffsetTrackingBuffer, TextBuffer
from deadpan.preprocessing.confusables import fold_confusables
from deadpan.preprocessing.emojis import EMOJI, insert_emoji_meanings
from deadpan.preprocessing.hashtags import split_hashtags
from deadpan.preprocessing.html_text import convert_html
from deadpan.preprocessing.masking import mask_links_and_handles
from deadpan.preprocessing.normalization import clean_characters, normalize_spacing
from deadpan.preprocessing.quotations import extract_quotation
from deadpan.preprocessing.shortcodes import convert_shortcodes
from deadpan.preprocessing.tags import remove_sarcasm_tags


class PreparedText(NamedTuple):
    normalized: str
    """The writer's normalised text, without quoted lines and sarcasm tags."""
    model_input: str
    """`normalized` with the emojis' meanings, and CamelCase hashtags as words. Empty if there is nothing to score."""
    has_sarcasm_tag: bool
    """Whether the writer tagged it as sarcasm."""
    quotation: str = ""
    """The model input of the quoted lines. It is the parent of a post that has no other context."""
    has_own_words: bool = True
    """False if every line is quoted. Those lines are then the text, and a tag in them does not count."""

    @property
    def has_emoji(self) -> bool:
        return not self.normalized.isascii() and EMOJI.search(self.normalized) is not None


class OffsetMap(NamedTuple):
    """Maps the code points of a `model_input` to those of the text as sent."""

    model_input: str
    source_spans: Sequence[tuple[int, int]]
    """For each character of `model_input`, the half-open range of the text as sent that produced it."""

    def get_source_span(self, start: int, end: int) -> tuple[int, int]:
        """Return the range of the text as sent that produced `model_input[start:end]`, which must not be empty."""
        return self.source_spans[start][0], self.source_spans[end - 1][1]


def prepare_text(text: str, emoji_meanings: Mapping[str, str]) -> PreparedText:
    """Return `text` with its markup parsed, normalised, and with its emojis expanded."""
    return _prepare_buffer(TextBuffer(text), emoji_meanings)


def compute_offset_map(text: str, emoji_meanings: Mapping[str, str]) -> OffsetMap:
    """Repeat `prepare_text` while tracking offsets, which is several times slower."""
    buffer = OffsetTrackingBuffer(text)
    return OffsetMap(_prepare_buffer(buffer, emoji_meanings).model_input, buffer.source_spans)


def _prepare_buffer(buffer: TextBuffer, emoji_meanings: Mapping[str, str]) -> PreparedText:
    convert_html(buffer)
    clean_characters(buffer)
    quotation, has_own_words = extract_quotation(buffer)
    if quotation:
        quotation = _prepare_plain_text(TextBuffer(quotation), emoji_meanings)[1]
    normalized, model_input, has_tag = _prepare_plain_text(buffer, emoji_meanings)
    return PreparedText(normalized, model_input, has_tag and has_own_words, quotation, has_own_words)


def _prepare_plain_text(buffer: TextBuffer, emoji_meanings: Mapping[str, str]) -> tuple[str, str, bool]:
    """Return the normalised text, the model input, and whether there was a sarcasm tag."""
    fold_confusables(buffer)
    mask_links_and_handles(buffer)
    convert_shortcodes(buffer)
    has_tag = remove_sarcasm_tags(buffer)
    normalize_spacing(buffer)
    normalized = buffer.text
    split_hashtags(buffer)
    insert_emoji_meanings(buffer, emoji_meanings)
    return normalized, buffer.text, has_tag
