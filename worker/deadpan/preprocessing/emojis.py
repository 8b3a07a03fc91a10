"""Matching emojis, and expanding them with their meanings."""

import re
from collections.abc import Mapping

from deadpan.preprocessing.buffer import TextBuffer

PICTOGRAPH = "[\u231a-\u23ff\u25aa-\u27bf\u2b05-\u2b55\U0001f000-\U0001f1e5\U0001f200-\U0001faff]"
_FLAG = "[\U0001f1e6-\U0001f1ff]{2}"
EMOJI = re.compile(f"{_FLAG}|{PICTOGRAPH}(?:\u200d{PICTOGRAPH}){{0,4}}")
EMOJI_RUN = re.compile(f"({EMOJI.pattern})((?: ?\\1(?!\u200d))*)")
# Later emojis are still read, without their meanings.
_MAX_EXPANDED_RUNS = 1_000


def expand_emojis(text: str, meanings: Mapping[str, str]) -> str:
    """Return `text` as `insert_emoji_meanings` leaves it."""
    buffer = TextBuffer(text)
    insert_emoji_meanings(buffer, meanings)
    return buffer.text


def insert_emoji_meanings(buffer: TextBuffer, meanings: Mapping[str, str]) -> None:
    """Follow each emoji with its meaning. A run of one emoji is shortened to two."""
    if buffer.text.isascii():
        return

    def expand_run(run: re.Match[str]) -> str:
        emoji = run[1]
        return f" {emoji * 2 if run[2] else emoji} {meanings.get(emoji, '')} "

    buffer.substitute(EMOJI_RUN, expand_run, _MAX_EXPANDED_RUNS)
    buffer.collapse_whitespace()
