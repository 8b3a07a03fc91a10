"""Label-preserving changes to a training text: identity groups, dialects, surrounding sentences and case."""

import random
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from deadpan.preprocessing.sentences import MAX_WINDOW_BYTES
from deadpan_training.config.recipe import Recipe
from deadpan_training.data.examples import Example

_WORD_LISTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
_IDENTITY = _WORD_LISTS["identity"]
_DIALECT_WORD_PROBABILITY = 0.7
_UPPER_CASE_FRACTION = 0.12
_PADDING_COUNTS = (1, 2, 3, 3, 4, 5, 6)
_PADDING_LENGTHS = range(16, 200)
_FINAL_G = re.compile(r"(?<=\w{3}in)g\b")


def _compile_alternatives(words: Iterable[str]) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(sorted(words, key=len, reverse=True))})\b(?!')", re.IGNORECASE)


_GROUP = _compile_alternatives(_IDENTITY["groups"])
_PERSON_NOUN = _compile_alternatives(_IDENTITY["person_nouns"])
_DIALECTS = [(dialect, _compile_alternatives(dialect["words"])) for dialect in _WORD_LISTS["dialects"].values()]


class AugmentedText(NamedTuple):
    text: str
    is_padded: bool
    """Whether other posts were added, whose emotions are not the example's."""


class Augmenter:
    """Applies the recipe's `augmentation`. `sincere_examples` are the candidates for padding."""

    def __init__(self, recipe: Recipe, sincere_examples: Iterable[Example]) -> None:
        self._recipe = recipe
        self._padding_by_language: defaultdict[str | None, list[str]] = defaultdict(list)
        for example in sincere_examples:
            if recipe.get_source_config(example.source).provides_padding and len(example.text) in _PADDING_LENGTHS:
                self._padding_by_language[example.lang].append(example.text)

    def augment(self, example: Example, rng: random.Random) -> AugmentedText:
        config = self._recipe.augmentation
        source = self._recipe.get_source_config(example.source)

        def draw(probability: float, override: float | None = None) -> bool:
            return rng.random() < (probability if override is None else override)

        text = example.text
        if example.lang == "en" and draw(config.identity_probability, source.identity_probability):
            text = change_identity_group(text, rng)
        if example.lang == "en" and draw(config.dialect_probability):
            text = respell_in_dialect(text, rng)
        padded = text
        if not example.context and draw(config.padding_probability, source.padding_probability):
            padded = pad_with_sentences(text, self._padding_by_language[example.lang], rng)
        is_padded = padded != text
        if draw(config.case_probability):
            padded = padded.upper() if draw(_UPPER_CASE_FRACTION) else padded.lower().rstrip(".") or padded
        return AugmentedText(padded, is_padded)


def change_identity_group(text: str, rng: random.Random) -> str:
    """Replace a group's name with another or with a neutral noun, or else add a group to a noun for a person."""
    if match := _GROUP.search(text):
        replacement = rng.choice(_IDENTITY[rng.choice(["groups", "neutral_groups"])])
    elif matches := list(_PERSON_NOUN.finditer(text)):
        match = rng.choice(matches)
        noun = match[0].lower()
        replaces_noun = noun == "people" and rng.random() < 0.5
        replacement = (
            rng.choice(_IDENTITY["groups"]) if replaces_noun else f"{rng.choice(_IDENTITY['adjectives'])} {noun}"
        )
    else:
        return text
    if match[0][0].isupper():
        replacement = replacement[0].upper() + replacement[1:]
    return f"{text[: match.start()]}{replacement}{text[match.end() :]}"


def respell_in_dialect(text: str, rng: random.Random) -> str:
    dialect, pattern = rng.choice(_DIALECTS)

    def replace_word(match: re.Match[str]) -> str:
        is_replaced = rng.random() < _DIALECT_WORD_PROBABILITY
        return str(dialect["words"].get(match[0].lower(), match[0])) if is_replaced else match[0]

    respelt = pattern.sub(replace_word, text)
    if dialect["drops_final_g"]:
        respelt = _FINAL_G.sub("", respelt)
    if rng.random() < 0.5:
        respelt = f"{respelt.rstrip('.')} {rng.choice(dialect['particles'])}"
    return " ".join(respelt.split()) or text


def pad_with_sentences(text: str, sentences: Sequence[str], rng: random.Random) -> str:
    """Return `text` at a random position among as many of up to six `sentences` as fit in one window."""
    parts = [text]
    size = len(text.encode()) + 1
    for sentence in rng.choices(sentences, k=rng.choice(_PADDING_COUNTS)) if sentences else ():
        sentence_size = len(sentence.encode()) + 2
        if size + sentence_size <= MAX_WINDOW_BYTES:
            parts.append(sentence)
            size += sentence_size
    if len(parts) == 1:
        return text
    rng.shuffle(parts)
    return " ".join(f"{part}." if part[-1].isalnum() else part for part in parts)
