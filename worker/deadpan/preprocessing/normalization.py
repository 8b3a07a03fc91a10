"""Normalising characters and spacing across platforms and data sets. Style that carries tone is preserved."""

import html
import re
import unicodedata

from deadpan.preprocessing.buffer import Edit, TextBuffer
from deadpan.preprocessing.emojis import PICTOGRAPH
from deadpan.preprocessing.masking import HANDLE

_ENTITY = re.compile(r"&(?:amp;){0,3}(#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[a-zA-Z]{2,8});")
# Controls, zero-width and direction marks, variation selectors, lone surrogates, skin tones and tags.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\xad\u034f\u061c\u180e\u200b\u200c\u200e\u200f\u202a-\u202e"
    "\u2060-\u206f\ud800-\udfff\ufe00-\ufe0f\ufeff\ufffc\ufffd\U0001f3fb-\U0001f3ff\U000e0000-\U000e01ef]"
)
_STRAY_JOINER = re.compile(f"\u200d(?:(?<!{PICTOGRAPH}\u200d)|(?!{PICTOGRAPH}))")
# Combining underlines and strokes, and stacks of marks that no language has.
_DECORATIVE_MARKS = re.compile("[\u0300-\u036f](?:[\u0300-\u036f]{3,}|(?<=[\u0332-\u0337]))")
# NFKC's reordering of combining marks takes quadratic time, so long runs are split with U+034F.
_SYMBOL_RUN = re.compile(r"[^\w\s]{64}(?=[^\w\s])|[\uff9e\uff9f]{8}")
_MAX_UNSPLIT_CHARACTERS = 512
_QUOTES = {"‘": "'", "’": "'", "“": '"', "”": '"'}

_HANDLE_RUN = re.compile(f"{HANDLE}(?: {HANDLE})+")
_SPACE_BEFORE_PUNCTUATION = re.compile(r" (?=[.,!?%]+(?!\w)|[:;](?: |$))")
_SPLIT_CONTRACTION = re.compile(r" ' ?(?=(?:s|t|m|d|re|ve|ll)\b)")
_SPLIT_HASHTAG = re.compile(r"(?<!\S)# (?=\w)")
_PADDED_BRACKETS = re.compile(r'(?<!\S)["(] ([^"()]{1,200}) [")]')
_LONG_RUN = re.compile(r"(\D)\1{3,}")


def clean_text(text: str) -> str:
    """Return `text` as `clean_characters` leaves it."""
    buffer = TextBuffer(text)
    clean_characters(buffer)
    return buffer.text


def clean_characters(buffer: TextBuffer) -> None:
    """Unescape HTML entities, remove invisible characters and apply NFKC. Line breaks are preserved."""
    if "&" in buffer.text:
        buffer.substitute(_ENTITY, lambda entity: html.unescape(f"&{entity[1]};"))
    buffer.substitute(_INVISIBLE, "")
    if buffer.text.isascii():
        return
    buffer.substitute(_STRAY_JOINER, "")
    buffer.substitute(_DECORATIVE_MARKS, "")
    buffer.convert_characters(_normalize_unicode)


def normalize_spacing(buffer: TextBuffer) -> None:
    """Undo the spacing of tokenised corpora, merge adjacent handles, and cap repeats at three."""
    buffer.collapse_whitespace()
    buffer.substitute(_HANDLE_RUN, HANDLE)
    buffer.substitute(_LONG_RUN, r"\1\1\1")
    length = len(buffer.text)
    buffer.substitute(_SPACE_BEFORE_PUNCTUATION, "")
    if " '" in buffer.text:
        buffer.substitute(_SPLIT_CONTRACTION, "'")
    if "# " in buffer.text:
        buffer.substitute(_SPLIT_HASHTAG, "#")
    if '" ' in buffer.text or "( " in buffer.text:
        buffer.apply_edits(
            Edit(index, index + 1, "")
            for match in _PADDED_BRACKETS.finditer(buffer.text)
            for index in (match.start(1) - 1, match.end(1))
        )
    # Removing spaces can join shorter runs.
    if len(buffer.text) != length:
        buffer.substitute(_LONG_RUN, r"\1\1\1")


def _normalize_unicode(text: str) -> str:
    if len(text) > _MAX_UNSPLIT_CHARACTERS:
        text = _SYMBOL_RUN.sub("\\g<0>\u034f", text)
    text = unicodedata.normalize("NFKC", text).replace("\u034f", "")
    for quote, ascii_quote in _QUOTES.items():
        text = text.replace(quote, ascii_quote)
    return text
