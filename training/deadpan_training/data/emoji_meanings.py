"""The emoji dictionary: Unicode names, overridden by EmoTag1200's ratings and then by colloquial meanings."""

import csv
from pathlib import Path

import emoji

from deadpan.preprocessing.emojis import EMOJI
from deadpan.preprocessing.normalization import clean_text

RATINGS_FILE = "emotag1200.csv"
_RATED_EMOTIONS = ("anger", "disgust", "fear", "joy", "sadness", "surprise")
_MIN_RATING = 0.6

_COLLOQUIAL_MEANINGS = {
    "laughter": "😂 🤣 💀 ☠ 😆 😹",
    "irony": "🙃 🫠",
    "eye roll": "🙄",
    "smirk": "😏 😼 🌚 🌝",
    "unimpressed": "😒 😑 😐 🫤 🗿",
    "mockery": "🤡 🤓 🥴",
    "teasing": "😜 😝 😛 🤪 😉 🤭",
    "facepalm": "🤦 🤦‍♀ 🤦‍♂",
    "whatever": "🤷 🤷‍♀ 🤷‍♂ 💅 💁 💁‍♀",
    "doubt": "🤔 🤨 🧐 🧢",
    "awkward": "😬 😅 😶 🫣 😳",
    "polite smile": "🙂",
    "happy": "😀 😃 😄 😁 😊 ☺ 🤗 😋 😸",
    "content": "😌 😇",
    "love": "❤ ♥ 😍 🥰 😘 💕 💖 💗 💓 💞 💙 💚 💛 💜 🧡 🖤 🤍 🫶 😻 ❣",
    "celebration": "🎉 🥳 🎊 🙌 🤩",
    "approval": "👍 👌 💯 ✅",
    "applause": "👏",
    "awesome": "🔥 🐐 😎",
    "thanks": "🙏",
    "strong": "💪 ✊",
    "sobbing": "😭",
    "touched": "🥺 🥹",
    "bittersweet": "🥲",
    "sad": "😢 😞 😔 ☹ 🙁 😥 😓 😟 😕 💔 😿 🥀",
    "exhausted": "😩 😫 😣 😖 😪 😮‍💨",
    "bored": "🥱 😴 💤",
    "angry": "😡 😠 🤬 😤 👿 💢 🖕",
    "disapproval": "👎",
    "disgust": "🤢 🤮 💩",
    "scared": "😨 😰 😱 😧",
    "shocked": "😮 😯 😲 🤯 😦 😵",
    "watching": "👀 🍿",
    "mischief": "😈",
    "traitor": "🐍",
    "salute": "🫡",
}


def build_meanings(sources: list[Path]) -> dict[str, str]:
    """Return the meaning of each emoji. Ratings are read from a RATINGS_FILE in any of `sources`."""
    meanings: dict[str, str] = {}
    for symbol, entry in emoji.EMOJI_DATA.items():
        if "skin_tone" not in entry["en"] and EMOJI.fullmatch(key := clean_text(symbol)):
            meanings[key] = entry["en"].strip(":").replace("_", " ").lower()
    for ratings_path in (source / RATINGS_FILE for source in sources):
        if ratings_path.exists():
            for row in csv.DictReader(ratings_path.read_text("utf-8").splitlines()):
                rating, emotion = max((float(row[name]), name) for name in _RATED_EMOTIONS)
                if rating >= _MIN_RATING and (key := clean_text(row["emoji"])) in meanings:
                    meanings[key] = f"{row['name']} {emotion}"
    return meanings | {
        clean_text(key): meaning for meaning, keys in _COLLOQUIAL_MEANINGS.items() for key in keys.split()
    }
