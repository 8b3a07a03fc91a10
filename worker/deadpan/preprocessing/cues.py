"""Stylistic cues of tone. They are reported as evidence, and are not model inputs."""

import re

from deadpan.preprocessing.emojis import EMOJI
from deadpan.preprocessing.text import PreparedText

# A pattern that starts with a character class is searched several times faster than one that starts with a branch.
_CUES = {
    "emoticon": re.compile(
        r"[-:;=xX^<¯](?:(?<=[:;=])(?<!\S.)['-]?[)(DPp/|]+(?![\w/])|(?<=[xX])(?<!\w.)D+\b"
        r"|(?<=-)_+-|(?<=\^)_*\^|(?<=<)3|(?<=¯)\\_)"
    ),
    "repeated_punctuation": re.compile(r"[!?.](?:(?<!\.)[!?]|(?<=\.)\.\.)"),
    "stretched_letters": re.compile(r"(.)\1\1(?<=[^\W\d_])"),
    "capitals": re.compile(r"[A-Z](?<!\w.)(?:[A-Z]{3,}|[A-Z]{1,2} [A-Z]{2,3})\b"),
    "alternating_case": re.compile(r"[A-Z](?<=[a-z].)[a-z][A-Z]"),
    "hashtag": re.compile(r"#(?<!\w#)[^\W\d]"),
    "scare_quotes": re.compile(r'"\w{1,30}(?: \w{1,30})?"'),
}
_REPEATED_EMOJI = re.compile(f"({EMOJI.pattern}) ?\\1")
_IRONIC_EMOJI = re.compile("[🙃🫠🙄😏😒🤡]")


def find_cues(text: PreparedText) -> list[str]:
    """Return the names of the cues in `text`, for `evidence.cues`."""
    cues = ["sarcasm_tag"] if text.has_sarcasm_tag else []
    if text.has_emoji:
        cues.append("emoji")
        if _REPEATED_EMOJI.search(text.normalized):
            cues.append("repeated_emoji")
        if _IRONIC_EMOJI.search(text.normalized):
            cues.append("ironic_emoji")
    return cues + [name for name, pattern in _CUES.items() if pattern.search(text.normalized)]
