"""Sampling, augmentation and synthesis of the training examples."""

import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deadpan.preprocessing.sentences import MAX_WINDOW_BYTES
from deadpan.schemas.emotions import EMOTIONS
from deadpan_training.config.base import TrainingConfig
from deadpan_training.config.recipe import Recipe
from deadpan_training.data.augmentation import change_identity_group, pad_with_sentences, respell_in_dialect
from deadpan_training.data.examples import Corpus, Example
from deadpan_training.data.loading import load_corpus, select_sources
from deadpan_training.data.training_set import build_training_corpus, expand_context_variants
from deadpan_training.trainers.sampling import Sampler
from deadpan_training.trainers.targets import build_targets

REPLY = Example("a", "what a hero", "en", ("he left early", "who helped?"), sarcastic=1)


def plan_epochs(sampler, **fields):
    return [np.concatenate(batches) for batches in sampler.plan_batches(TrainingConfig(**fields), seed=0)]


def test_repeats_set_how_often_an_epoch_has_a_row_and_noisy_sources_come_early():
    sampler = Sampler(["clean"] * 500 + ["noisy"] * 500, [3.0] * 500 + [0.5] * 500, {"noisy": 3.0})
    [order] = plan_epochs(sampler, epochs=1)
    assert set(Counter(order[order < 500]).values()) == {3}
    assert (order >= 500).sum() == pytest.approx(250, abs=40)
    assert np.flatnonzero(order >= 500).mean() < 0.7 * np.flatnonzero(order < 500).mean()


def test_rows_per_epoch_takes_a_source_in_rotation():
    epochs = plan_epochs(Sampler(["a"] * 9 + ["b"]), epochs=3, rows_per_epoch={"a": 3, "b": 0})
    assert sorted(np.concatenate(epochs)) == list(range(9))


def test_a_source_offset_is_the_log_odds_of_its_labels_unless_a_prior_is_set():
    examples = [Example(source, "a", sarcastic=label) for source in "ab" for label in (0, 0, 0, 1)]
    recipe = Recipe(name="a", source_settings={"b": {"sarcasm_prior": 0.5, "sarcasm_weight": 0.25}})
    targets = build_targets(examples, recipe)["sarcasm"]
    assert targets.logit_offset.tolist() == pytest.approx([-np.log(3)] * 4 + [0] * 4)
    assert targets.weight.tolist() == [1] * 4 + [0.25] * 4


@pytest.mark.parametrize(
    ("is_distilled", "expected"), [(False, [(True, True)]), (True, [(True, True), (False, False)])]
)
def test_a_label_that_needs_the_parent_is_never_trained_without_it(is_distilled, expected):
    recipe = Recipe(name="a", source_settings={"a": {"parent_probability": 1}})
    rows, _ = expand_context_variants([REPLY], recipe, joint_context=True, is_distilled=is_distilled)
    assert [(bool(row.context), row.has_labels) for row in rows] == expected


def test_leaky_context_is_only_text_for_the_teacher():
    posts = Corpus([REPLY], [Example("a", "sure", context=("no",), sarcastic=0)])
    corpus = build_training_corpus(posts, [], Recipe(name="a", teacher="large", leaky_threads=["a"]), {})
    assert not any(example.context for example in corpus.train + corpus.dev if example.has_labels)
    assert [(example.text, example.context) for example in corpus.train if not example.has_labels] == [
        ("what a hero", ("he left early",)),
        ("he left early", ("who helped?",)),
        ("who helped?", ()),
    ]


def test_synthetic_examples_are_seeded_and_only_emoji_posts_have_labels():
    neutral = EMOTIONS.index("neutral")
    train = [
        Example("a", f"the bus left at {hour}. it was rather full today.", "en", emotion=neutral) for hour in range(9)
    ]
    augmentation = {"emoji_rows": 5, "sentence_pair_rows": 4, "perturbed_rows": 50, "recombined_rows": {"a": 30}}
    recipe = Recipe(name="a", teacher="large", augmentation=augmentation)
    corpus = build_training_corpus(Corpus([*train, REPLY], []), [], recipe, {})
    assert corpus == build_training_corpus(Corpus([*train, REPLY], []), [], recipe, {})
    counts = Counter((example.source, example.has_labels) for example in corpus.train)
    assert (counts["emoji", True], counts["synthetic", False], counts["synthetic", True]) == (5, 84, 0)
    assert all(example.text for example in corpus.train)


def test_a_built_in_source_gives_its_description_as_the_parent():
    corpus = load_corpus(select_sources([], ["written-photo"]), {}, described_sources=["written-photo"])
    assert all(example.context[0].startswith("photo: ") for example in corpus.train + corpus.dev)


def test_identity_augmentation_changes_only_the_group():
    rng = random.Random(0)
    texts = {change_identity_group("People run this town well", rng) for _ in range(200)}
    assert len(texts) > 30 and all(text.endswith(" run this town well") and text[0].isupper() for text in texts)
    assert "teachers vote" in {change_identity_group("immigrants vote", rng) for _ in range(100)}
    assert change_identity_group("the bus is late", rng) == "the bus is late"


@given(st.text(min_size=1), st.lists(st.text(min_size=1, max_size=150), max_size=5), st.randoms(use_true_random=False))
def test_padding_keeps_the_text_within_one_window_and_a_dialect_never_empties_it(text, sentences, rng):
    padded = pad_with_sentences(text, sentences, rng)
    assert text in padded and (padded == text or len(padded.encode()) <= MAX_WINDOW_BYTES)
    assert respell_in_dialect(text, rng)
