"""Folding look-alike letters to Latin, with Unicode's confusables data (UTS #39)."""

import functools
import re
import string
import unicodedata

from deadpan.preprocessing.buffer import TextBuffer

# Greek, Cyrillic, Armenian, Cherokee, Coptic and Lisu.
LOOK_ALIKE_SCRIPTS = "\u0370-\u058f\u13a0-\u13fd\u2c80-\u2cff\ua4d0-\ua4f7\uab70-\uabbf"
_FOREIGN_LETTER = re.compile(f"[{LOOK_ALIKE_SCRIPTS}]")
MIXED_SCRIPTS = re.compile(f"[{LOOK_ALIKE_SCRIPTS}](?:[a-zA-Z]|(?<=[a-zA-Z].))")
_WORD = re.compile(r"[^\W\d_]+")

_LETTER_STYLES = (
    "LATIN LETTER SMALL CAPITAL",
    "NEGATIVE CIRCLED LATIN CAPITAL LETTER",
    "NEGATIVE SQUARED LATIN CAPITAL LETTER",
)
# NFKC does not fold these. Unicode has no small capital X.
_STYLED_LETTERS = {
    unicodedata.lookup(f"{style} {letter}"): letter.lower()
    for style in _LETTER_STYLES
    for letter in string.ascii_uppercase
    if letter != "X" or style != _LETTER_STYLES[0]
} | {"ɑ": "a", "ɡ": "g"}
_STYLED_LETTER = re.compile(f"[{''.join(_STYLED_LETTERS)}]")
# Text generators use these for the small capitals F and Q, which few fonts have.
_STYLED_TRANSLATION = str.maketrans(_STYLED_LETTERS | {"ғ": "f", "ꜰ": "f", "ǫ": "q"})
_STYLED_WORD = re.compile(f"[ғǫ{''.join(_STYLED_LETTERS)}]+")
_EMOJI_LETTERS = frozenset("🅰🅱🅾🅿")


def fold_confusables(buffer: TextBuffer) -> None:
    """Fold small capitals, and the words that mix Latin with look-alike letters. Real Russian or Greek is kept."""
    if buffer.text.isascii():
        return
    if _STYLED_LETTER.search(buffer.text):
        buffer.substitute(_STYLED_WORD, _fold_styled_word)
    if not MIXED_SCRIPTS.search(buffer.text):
        return
    translation = _load_translation()
    has_foreign_words = any(
        _FOREIGN_LETTER.search(word.translate(translation)) and not MIXED_SCRIPTS.search(word)
        for word in _WORD.findall(buffer.text)
    )

    def fold_word(match: re.Match[str]) -> str:
        word = match[0]
        folded = word.translate(translation)
        # Among Russian words, a mostly Cyrillic word is Russian even if each of its letters looks Latin.
        is_foreign = has_foreign_words and len(_FOREIGN_LETTER.findall(word)) > len(word) / 2
        return word if is_foreign or _FOREIGN_LETTER.search(folded) else folded

    buffer.substitute(_WORD, fold_word)


def _fold_styled_word(word: re.Match[str]) -> str:
    is_styled = _STYLED_LETTER.search(word[0]) and word[0] not in _EMOJI_LETTERS
    return word[0].translate(_STYLED_TRANSLATION) if is_styled else word[0]


@functools.cache
def _load_translation() -> dict[int, str]:
    """Return the ASCII letter for each confusable letter of LOOK_ALIKE_SCRIPTS."""
    from confusable_homoglyphs.confusables import confusables_data

    # The data's prototypes for the Cyrillic к and м are not small capitals.
    prototypes = {letter: letter for letter in string.ascii_letters} | _STYLED_LETTERS | {"ĸ": "k", "ʍ": "m"}
    translation = {}
    for prototype, letter in prototypes.items():
        for entry in confusables_data.get(prototype, ()):
            if _FOREIGN_LETTER.fullmatch(character := entry["c"]) and character.isalpha():
                # The data has one prototype for I and l.
                translation[ord(character)] = "I" if letter == "l" and character.isupper() else letter
    return translation
