"""Splitting CamelCase hashtags into words."""

import re

import regex

from deadpan.preprocessing.buffer import TextBuffer

_HASHTAG_RUN = re.compile(r"#(?<!\w#)\w+(?:#\w+)*")
_WORD_BOUNDARY = regex.compile(r"(?<=[\p{Ll}\d])(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})|(?<=\p{Ll})(?=\d)|_")
_CAMEL_CASE = regex.compile(r"\p{Ll}[\d_]*+\p{Lu}|\p{Lu}\p{Lu}\p{Ll}{2}")


def split_hashtags(buffer: TextBuffer) -> None:
    """Replace `#FeelingSad` with `feeling sad`. Acronyms keep their case, and other hashtags are kept."""
    if "#" in buffer.text:
        buffer.substitute(_HASHTAG_RUN, _split_hashtag_run)


def _split_hashtag(name: str) -> str:
    if name.islower() or not _CAMEL_CASE.search(name):
        return f"#{name}"
    words = [word for word in _WORD_BOUNDARY.split(name) if word]
    is_alternating_case = len(name) <= 2 * len(words)
    return f"#{name}" if is_alternating_case else " ".join(word if word.isupper() else word.lower() for word in words)


def _split_hashtag_run(run: re.Match[str]) -> str:
    parts = [_split_hashtag(name) for name in run[0].split("#")[1:]]
    return run[0] if "".join(parts) == run[0] else " ".join(parts)
