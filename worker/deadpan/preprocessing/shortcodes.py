"""Converting emoji shortcodes, such as `:rolling_eyes:`, to emojis."""

import functools
import re

from deadpan.preprocessing.buffer import TextBuffer
from deadpan.preprocessing.normalization import clean_text

_SHORTCODE = re.compile(r":([\w+-]{1,64}):")
# Not in "12:100:5" or "std::fire::run".
_SHORTCODE_RUN = re.compile(r":(?<![:\d]:)[\w+-]{1,64}+:(?::[\w+-]{1,64}+:)*+(?![\w:])")
_SKIN_TONE = re.compile(r"skin-tone-\d")
# Platforms differ in these: face_with_rolling_eyes is rolling_eyes on Discord, and facepalm is face_palm on Slack.
_OPTIONAL_NAME_PARTS = re.compile(r"^face_with_|_face$|_tone\d$|[_-]")
_DISCORD_NAMES = {"slight_smile": "🙂", "slight_frown": "🙁", "head_bandage": "🤕", "zany": "🤪"}


def convert_shortcodes(buffer: TextBuffer) -> None:
    """Replace each standard shortcode with its emoji. A server's custom shortcode is kept."""
    if buffer.text.count(":") > 1:
        buffer.substitute(_SHORTCODE_RUN, lambda run: _SHORTCODE.sub(_convert_shortcode, run[0]))


def _convert_shortcode(shortcode: re.Match[str]) -> str:
    name = shortcode[1].lower()
    if _SKIN_TONE.fullmatch(name):
        return ""
    emojis = _load_emojis_by_name()
    symbol = emojis.get(name) or emojis.get(_OPTIONAL_NAME_PARTS.sub("", name))
    return (symbol and clean_text(symbol)) or shortcode[0]


@functools.cache
def _load_emojis_by_name() -> dict[str, str]:
    from emoji import EMOJI_DATA

    emojis = {entry["en"].strip(":").lower(): symbol for symbol, entry in EMOJI_DATA.items()}
    emojis |= {alias.strip(":"): symbol for symbol, entry in EMOJI_DATA.items() for alias in entry.get("alias", ())}
    short_names = {_OPTIONAL_NAME_PARTS.sub("", name): symbol for name, symbol in emojis.items()}
    return _DISCORD_NAMES | short_names | emojis
