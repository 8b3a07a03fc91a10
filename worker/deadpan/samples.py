"""Synthetic posts for the demo, load tests and export checks."""

import random
from collections.abc import Iterator
from typing import Any

DEMO_POSTS: list[dict[str, Any]] = [
    {"text": "Love my commute 🙃 two hours and counting"},
    {"text": "I love being ignored"},
    {"text": "Thank you all for the birthday wishes, you made my week ❤️"},
    {"text": "The library closes at six on Sundays."},
    {"text": "Oh great, another update that deletes my settings. Just what I needed!"},
    {"text": "My dog died this morning and I can't stop crying"},
    {"text": "This airline lost my bag again. I am furious."},
    {"text": "Yeah, because that worked so well last time", "context": ["They plan to fix traffic by adding a lane"]},
    {"text": "Raising the fares will surely bring the riders back /s"},
    {"text": "Wah, phir se light chali gayi, maza aa gaya 👏", "lang": "hi-Latn"},
    {"text": "Mantap, macet tiga jam lagi. Indahnya hidup", "lang": "id"},
    {"text": "Terima kasih banyak, paketnya sudah sampai dengan selamat", "lang": "id"},
]
SAMPLE_TEXTS = [post["text"] for post in DEMO_POSTS]

_OPENINGS = ["honestly", "so", "wow,", "oh good,", "not sure why but", "update:", "can we talk about how", "today"]
_SUBJECTS = [
    "my landlord",
    "the new phone",
    "our team",
    "this weather",
    "the council",
    "my sister",
    "the night bus",
    "work",
]
_VERBS = [
    "cancelled",
    "finally fixed",
    "forgot about",
    "doubled the price of",
    "surprised us with",
    "ruined",
    "sent back",
]
_OBJECTS = [
    "the heating",
    "dinner",
    "my weekend",
    "the season ticket",
    "the garden party",
    "a whole cake",
    "the report",
]
_TIMES = ["this morning", "for the third time", "just before the holidays", "without a word", "at 2am", "right on time"]
_ENDINGS = [
    "and I could not be happier",
    "so that's nice",
    "and nobody will tell me why",
    "🙃",
    "thank you so much!!",
    "lol",
]


def generate_texts(seed: int | None = None) -> Iterator[str]:
    """Yield endless tweet-length texts. Nearly all are distinct, so they miss the cache."""
    rng = random.Random(seed)
    while True:
        parts = [_OPENINGS, _SUBJECTS, _VERBS, _OBJECTS, _TIMES, ["and then"], _VERBS, _OBJECTS, _ENDINGS]
        yield f"{' '.join(map(rng.choice, parts))} ({rng.randrange(10_000)})"
