"""Synthetic examples. The unlabelled ones widen the inputs on which a student must agree with its teacher."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from deadpan.preprocessing.emojis import expand_emojis
from deadpan.schemas.emotions import EMOTIONS, Emotion
from deadpan_training.data.examples import Example

EMOJI_SOURCE = "emoji"
SYNTHETIC_SOURCE = "synthetic"

_EMOTION_EMOJIS: dict[Emotion, str] = {
    "anger": "😡😠🤬😤",
    "disgust": "🤢🤮",
    "fear": "😨😰😱",
    "joy": "🥳🎉😊😍🥰😁❤",
    "neutral": " 📌👉📢",
    "sadness": "😢😞😔💔😥😭",
    "surprise": "😮😲🤯",
}
_COMMON_EMOJIS = "😂🤣💀🙃🙄😒🤡👍🙂👏😊❤🥰🎉🙏😡😞😩😭😢🥳😱🤢😮🤔🔥😅😍🥲😤"
_MAX_NEUTRAL_LENGTH = 80
_WORD_COUNTS = range(4, 40)
_WORD_REPLACEMENT_PROBABILITY = 0.2
# Sampling languages by their post count to this power favours the rare ones.
_LANGUAGE_SAMPLING_POWER = 0.7
_LAST_SENTENCE = re.compile(r"(.+[.!?]) (\w[^.!?]{12,}[.!?]*)")


class ExampleSynthesizer:
    """Generates examples from the texts of `examples`. A method yields nothing if no text suits it."""

    def __init__(self, examples: Sequence[Example], emoji_meanings: Mapping[str, str], seed: int) -> None:
        self._examples = examples
        self._emoji_meanings = emoji_meanings
        self._rng = random.Random(seed)
        self._texts_by_language: defaultdict[str | None, list[str]] = defaultdict(list)
        for example in examples:
            if example.text.count(" ") + 1 in _WORD_COUNTS:
                self._texts_by_language[example.lang].append(example.text)

    def generate_emoji_examples(self, count: int) -> Iterator[Example]:
        """Yield short neutral posts that end in an unambiguous emoji, labelled with its emotion."""
        neutral_examples = [
            example
            for example in self._examples
            if example.emotion_name == "neutral" and len(example.text) < _MAX_NEUTRAL_LENGTH and example.text.isascii()
        ]
        for example in self._sample(neutral_examples, count):
            emotion = self._rng.choice(list(_EMOTION_EMOJIS))
            label = EMOTIONS.index(emotion)
            text = self._append_emoji(example.text.rstrip("."), _EMOTION_EMOJIS[emotion])
            yield Example(EMOJI_SOURCE, text, example.lang, emotion=label, surface_emotion=label)

    def generate_sentence_pairs(self, count: int) -> Iterator[Example]:
        """Yield a post's last sentence as a reply to the rest of the post, which shares its topic."""
        pairs = [
            Example(SYNTHETIC_SOURCE, match[2], example.lang, (match[1],))
            for example in self._examples
            if len(example.text) < 1_000 and (match := _LAST_SENTENCE.fullmatch(example.text))
        ]
        yield from self._sample(pairs, count)

    def generate_perturbed_examples(self, count: int) -> Iterator[Example]:
        """Yield posts that are spliced, mixed, truncated, given an emoji, or given a random parent."""
        languages = [language for language, texts in self._texts_by_language.items() if texts]
        weights = [len(self._texts_by_language[language]) ** _LANGUAGE_SAMPLING_POWER for language in languages]
        for language in self._rng.choices(languages, weights, k=count) if languages else ():
            text, other = self._rng.choices(self._texts_by_language[language], k=2)
            words = text.split()
            truncated = " ".join(words[: self._rng.randint(1, len(words))])
            example = Example(SYNTHETIC_SOURCE, truncated, language)
            kind = self._rng.random()
            if kind < 0.68:
                yield replace(example, text=self._combine_texts(text, other))
            elif kind < 0.8:
                yield example
            elif kind < 0.9:
                yield replace(example, text=self._append_emoji(self._rng.choice([text, truncated]), _COMMON_EMOJIS))
            else:
                yield replace(example, context=(other,))

    def generate_recombined_examples(self, source: str, count: int) -> Iterator[Example]:
        """Yield the source's replies under other parents, other replies under its parents, and its posts reworded."""
        examples = [example for example in self._examples if example.source == source]
        replies = [example for example in examples if example.context]
        posts = [example for example in examples if not example.context]
        groups = [group for group in (replies, replies, posts) if group]
        for group in self._rng.choices(groups, k=count) if groups else ():
            example, other = self._rng.choices(group, k=2)
            foreign_text = self._rng.choice(self._texts_by_language[example.lang] or [other.text])
            if example.context:
                pairs = [
                    (example.text, other.context[0]),
                    (example.text, foreign_text),
                    (foreign_text, example.context[0]),
                ]
                text, parent = self._rng.choices(pairs, [9, 7, 4])[0]
                yield Example(SYNTHETIC_SOURCE, text, example.lang, (parent,))
            else:
                other_text = other.text if other.lang == example.lang else foreign_text
                yield Example(SYNTHETIC_SOURCE, self._combine_texts(example.text, other_text), example.lang)

    def _combine_texts(self, text: str, other: str) -> str:
        """Join the start of `text` to the end of `other`, or replace some of its words with those of `other`."""
        rng = self._rng
        words = text.split()
        other_words = other.split()
        if rng.random() < 0.6:
            return " ".join(words[: rng.randint(1, len(words))] + other_words[rng.randrange(len(other_words)) :])
        return " ".join(
            rng.choice(other_words) if rng.random() < _WORD_REPLACEMENT_PROBABILITY else word for word in words
        )

    def _append_emoji(self, text: str, emojis: str) -> str:
        suffix = expand_emojis(self._rng.choice(emojis) * self._rng.randint(1, 2), self._emoji_meanings)
        return f"{text} {suffix}".strip() or "."

    def _sample(self, examples: list[Example], count: int) -> list[Example]:
        return self._rng.sample(examples, min(count, len(examples)))
