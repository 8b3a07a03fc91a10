"""Examples whose parent is a photo's scene phrases, as an image's nearest phrases are served."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from deadpan.preprocessing.scenes import PHOTO_PREFIX
from deadpan_training.data.examples import Example
from deadpan_training.data.scenes import load_scene_polarities
from deadpan_training.data.synthesis import SYNTHETIC_SOURCE

_PHRASE_COUNTS = (1, 1, 2, 3, 3)
_MAX_CAPTION_LENGTH = 200
# A word in more phrases than this, such as "with", does not show that two texts share a topic.
_MAX_PHRASES_PER_WORD = 60
_WORD_STEM = re.compile(r"\b([a-z]{3,6}?)(?:s\b|\b|(?<=[a-z]{6}))")


class SceneExampleSynthesizer:
    """Pairs the captions in `examples` with scene phrases. A method yields nothing if no example suits it."""

    def __init__(self, examples: Sequence[Example], seed: int) -> None:
        self._rng = random.Random(seed)
        self._captions = [item for item in examples if not item.context and len(item.text) < _MAX_CAPTION_LENGTH]
        self._described = [item for item in examples if item.context and item.context[0].startswith(PHOTO_PREFIX)]
        self._phrases = list(load_scene_polarities())
        self._phrases_by_stem: defaultdict[str, list[str]] = defaultdict(list)
        for phrase in self._phrases:
            for stem in _extract_stems(phrase):
                self._phrases_by_stem[stem].append(phrase)

    def generate_unrelated_examples(self, source: str, count: int) -> Iterator[Example]:
        """Yield the source's posts under a random scene, which leaves their labels as they are."""
        captions = [example for example in self._captions if example.source == source]
        for example in self._rng.sample(captions, min(count, len(captions))):
            yield replace(example, context=(self._build_context(self._rng.choice(self._phrases)),))

    def generate_related_examples(self, count: int) -> Iterator[Example]:
        """Yield unlabelled captions under a scene that shares a word with the caption or its description."""
        groups = [group for group in (self._captions, self._described) if group]
        for group in self._rng.choices(groups, k=count) if groups else ():
            example = self._rng.choice(group)
            topic = self._rng.choice([example.text, *example.context[:1] * 2]).removeprefix(PHOTO_PREFIX)
            context = self._build_context(self._choose_related_phrase(topic))
            yield Example(SYNTHETIC_SOURCE, example.text, example.lang, (context,))

    def _build_context(self, phrase: str) -> str:
        related = (self._choose_related_phrase(phrase) for _ in range(self._rng.choice(_PHRASE_COUNTS) - 1))
        return PHOTO_PREFIX + ", ".join(dict.fromkeys([phrase, *related]))

    def _choose_related_phrase(self, text: str) -> str:
        groups = (self._phrases_by_stem.get(stem, []) for stem in _extract_stems(text))
        candidates = [group for group in groups if 0 < len(group) <= _MAX_PHRASES_PER_WORD]
        return self._rng.choice(self._rng.choice(candidates or [self._phrases]))


def _extract_stems(text: str) -> list[str]:
    return sorted(set(_WORD_STEM.findall(text.lower())))
