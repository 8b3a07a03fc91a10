"""Model-labelled template posts: the same praise is sarcastic about a bad situation and sincere about a good one."""

import random
import tomllib
from collections.abc import Iterator
from pathlib import Path

from deadpan.schemas.post import Labels, Post

_TEMPLATES_PER_SITUATION = 10
_ENDINGS = ("", "", ".", ".", "!", "!!", "...")
_EMOJIS = {"sarcastic": "🙃🙄😒🤡👍🙂👏", "sincere": "😊❤🥰🎉🙏👍🙂👏", "complaint": "😡😞😩😭"}


def generate_contrast_posts(seed: int) -> Iterator[tuple[Post, Labels]]:
    rng = random.Random(seed)

    def fill_templates(templates: list[str], situation: str, count: int, emojis: str) -> Iterator[str]:
        for template in rng.sample(templates, min(count, len(templates))):
            text = template.format(situation) + ("" if template.endswith("?") else rng.choice(_ENDINGS))
            text = text.lower() if rng.random() < 0.3 else text[0].upper() + text[1:]
            yield f"{text} {rng.choice(emojis)}" if emojis and rng.random() < 0.25 else text

    for lang, table in tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8")).items():
        groups = [
            ("bad", table["praise"], _TEMPLATES_PER_SITUATION, "sarcastic", "anger", "joy"),
            ("good", table["praise"], _TEMPLATES_PER_SITUATION, "sincere", "joy", "joy"),
            ("bad", table["neutral"], 1, "", "neutral", "neutral"),
            *(("bad", templates, 1, "complaint", name, name) for name, templates in table["complaint"].items()),
        ]
        for valence, templates, count, tone, emotion, surface_emotion in groups:
            labels = Labels(sarcastic=tone == "sarcastic", emotion=emotion, surface_emotion=surface_emotion)
            for situation in table[valence]:
                for text in fill_templates(templates, situation, count, _EMOJIS.get(tone, "")):
                    yield Post(id="contrast", text=text, lang=lang), labels
