"""The filters of a recipe's `cleaning` and `tasks`."""

import math
import random
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

from deadpan_training.config.recipe import Recipe
from deadpan_training.data.examples import LABEL_FIELDS, UNLABELLED, Corpus, Example


def clean_corpus(corpus: Corpus, recipe: Recipe) -> Corpus:
    """Return the filtered corpus. Label filters apply to both splits, and the others to train only."""
    cleaning = recipe.cleaning
    train = _filter_labels(corpus.train, recipe)
    if cleaning.max_words:
        train = [example for example in train if len(example.normalized_text.split()) <= cleaning.max_words]
    if cleaning.near_duplicates:
        train = remove_near_duplicates(train, cleaning.near_duplicates)
    if cleaning.undersample:
        train = undersample_majority_class(train, recipe.seed)
    return Corpus(train, _filter_labels(corpus.dev, recipe))


def remove_near_duplicates(examples: list[Example], min_similarity: float) -> list[Example]:
    """Drop each example whose word set has a Jaccard similarity of at least `min_similarity` to a retained one.

    Prefix filtering: such a pair must share one of each set's rarest words, so only those words are indexed.
    """
    word_sets = [frozenset(example.text.lower().split()) for example in examples]
    frequencies = Counter(word for words in word_sets for word in words)
    inverted_index: defaultdict[str, list[frozenset[str]]] = defaultdict(list)
    retained = []
    for example, words in zip(examples, word_sets, strict=True):
        prefix_length = len(words) - math.ceil(min_similarity * len(words) - 1e-9) + 1
        prefix = sorted(words, key=lambda word: (frequencies[word], word))[:prefix_length]
        candidates = (other for word in prefix for other in inverted_index[word])
        if not any(len(words & other) / len(words | other) >= min_similarity for other in candidates):
            retained.append(example)
            for word in prefix:
                inverted_index[word].append(words)
    return retained


def undersample_majority_class(examples: list[Example], seed: int) -> list[Example]:
    """Return equally many sarcastic and literal examples, and all those without a sarcasm label."""
    rows_by_class = [[row for row, example in enumerate(examples) if example.sarcastic == label] for label in (0, 1)]
    minority, majority = sorted(rows_by_class, key=len)
    dropped_rows = set(random.Random(seed).sample(majority, len(majority) - len(minority)))
    return [example for row, example in enumerate(examples) if row not in dropped_rows]


def _filter_labels(examples: list[Example], recipe: Recipe) -> list[Example]:
    """Drop the examples that `cleaning` rejects, and clear the labels of tasks that the recipe does not train."""
    cleared: dict[str, Any] = {field: UNLABELLED for task, field in LABEL_FIELDS.items() if task not in recipe.tasks}
    return [
        replace(example, **cleared) if cleared else example
        for example in examples
        if recipe.cleaning.accepts_labels(example.sarcastic == 1, example.emotion_name)
    ]
