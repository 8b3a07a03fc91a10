"""Detecting text that is still unreadable to the model after normalisation."""

import re

from deadpan.preprocessing.confusables import MIXED_SCRIPTS

# Digits or symbols for letters inside a word (g00d), a letter turned upside down, or mixed scripts.
_OBFUSCATED = re.compile(rf"[013457$@!](?<=[a-zA-Z].)[013457$@]{{0,3}}[a-zA-Z]|[ɐɔǝɟɥʞɯɹʇʌʍʎ]|{MIXED_SCRIPTS.pattern}")
# At the edge of a word (th3, 1s), as also in ordinary words such as mp3 and 5k.
_LETTER_BESIDE_DIGIT = re.compile(r"[a-zA-Z][013457]|[013457][a-zA-Z]")
# l o v e, l.o.v.e or l-o-v-e.
_SEPARATED_LETTERS = re.compile(r"[ .*_-](?:[a-zA-Z][ .*_-]){4,}+")
_SAMPLE_CHARACTERS = 2_000
_MIN_OBFUSCATED_FRACTION = 0.3
_MIN_SEPARATED_FRACTION = 0.5


def is_obfuscated(text: str) -> bool:
    """Return whether much of the normalised `text` is leetspeak, separated letters or unfolded look-alikes."""
    sample = text[:_SAMPLE_CHARACTERS]
    if sum(map(len, _SEPARATED_LETTERS.findall(f" {sample} "))) > _MIN_SEPARATED_FRACTION * len(sample):
        return True
    if not _OBFUSCATED.search(sample):
        return False
    words = [word for word in sample.split() if word[0] != "#" and "@user" not in word]
    obfuscated_count = sum(bool(_OBFUSCATED.search(word)) for word in words)
    suspect_count = sum(bool(_OBFUSCATED.search(word) or _LETTER_BESIDE_DIGIT.search(word)) for word in words)
    return obfuscated_count > 0 and suspect_count >= max(2, _MIN_OBFUSCATED_FRACTION * len(words))
