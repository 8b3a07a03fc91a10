"""From the labelled posts to the examples that a member is trained on."""

import random
from collections.abc import Iterator, Mapping
from dataclasses import replace

from deadpan_training.config.recipe import Recipe
from deadpan_training.data.examples import UNLABELLED_SOURCE, Corpus, Example, group_rows
from deadpan_training.data.scene_examples import SceneExampleSynthesizer
from deadpan_training.data.synthesis import SYNTHETIC_SOURCE, ExampleSynthesizer


def build_training_corpus(
    posts: Corpus, unlabelled: list[Example], recipe: Recipe, emoji_meanings: Mapping[str, str]
) -> Corpus:
    """Return `posts` without leaky context, plus the synthetic examples and, for a teacher, the unlabelled ones."""
    rng = random.Random(recipe.seed)
    augmentation = recipe.augmentation

    def sample(examples: list[Example]) -> list[Example]:
        return [example for example in examples if rng.random() < recipe.sample_fraction]

    def scale(count: int) -> int:
        return round(count * recipe.sample_fraction)

    labelled = sample(posts.train)
    train = _remove_leaky_context(labelled, recipe) + list(_swap_parents(labelled, recipe, rng))
    if recipe.teacher:
        dev_texts = {example.text for example in posts.dev}
        texts = [*sample(unlabelled), *_extract_context_examples(labelled, recipe)]
        train += (example for example in texts if example.text not in dev_texts)
    synthesizer = ExampleSynthesizer(list(train), emoji_meanings, recipe.seed)
    scene_synthesizer = SceneExampleSynthesizer(train, recipe.seed)
    for source, count in augmentation.unrelated_scene_rows.items():
        train += scene_synthesizer.generate_unrelated_examples(source, scale(count))
    if "emotion" in recipe.tasks:
        train += synthesizer.generate_emoji_examples(scale(augmentation.emoji_rows))
    if recipe.teacher:
        train += synthesizer.generate_sentence_pairs(scale(augmentation.sentence_pair_rows))
        train += synthesizer.generate_perturbed_examples(scale(augmentation.perturbed_rows))
        train += scene_synthesizer.generate_related_examples(scale(augmentation.related_scene_rows))
        for source, count in augmentation.recombined_rows.items():
            train += synthesizer.generate_recombined_examples(source, scale(count))
    return Corpus(train, _remove_leaky_context(posts.dev, recipe))


def expand_context_variants(
    examples: list[Example], recipe: Recipe, *, joint_context: bool, is_distilled: bool
) -> tuple[list[Example], list[float]]:
    """Return a member's training rows, and the mean number of times that an epoch has each.

    With `joint_context`, a reply has one row with its parent and one without.
    """
    rows: list[tuple[Example, float]] = []
    for example in examples:
        source = recipe.get_source_config(example.source)
        repeats = source.distillation_repeats if is_distilled else source.repeats
        if not (example.has_labels or is_distilled):
            continue
        if not (joint_context and example.context):
            rows.append((example, repeats))
            continue
        alone = replace(example, context=())
        if not is_distilled:
            rows += [(example, repeats * source.parent_probability), (alone, repeats * (1 - source.parent_probability))]
        elif example.source == SYNTHETIC_SOURCE:
            rows.append((example, repeats))
        else:
            rows += [(example, repeats), (alone.remove_labels() if source.parent_probability == 1 else alone, repeats)]
    return [example for example, repeats in rows if repeats], [repeats for _, repeats in rows if repeats]


def _remove_leaky_context(examples: list[Example], recipe: Recipe) -> list[Example]:
    return [
        replace(example, context=(), is_context_truncated=False) if example.source in recipe.leaky_threads else example
        for example in examples
    ]


def _swap_parents(examples: list[Example], recipe: Recipe, rng: random.Random) -> Iterator[Example]:
    for source, rows in group_rows(example.source for example in examples).items():
        if not recipe.get_source_config(source).swap_parents:
            continue
        replies = [examples[row] for row in rows if examples[row].context]
        for label in (0, 1):
            if contexts := [reply.context for reply in replies if reply.sarcastic == 1 - label]:
                yield from (
                    replace(reply, context=rng.choice(contexts)) for reply in replies if reply.sarcastic == label
                )


def _extract_context_examples(examples: list[Example], recipe: Recipe) -> list[Example]:
    """Return each distinct context message with its own parent, and the replies of `leaky_threads` with theirs."""
    messages: dict[str, Example] = {}
    for example in examples:
        if recipe.get_source_config(example.source).description_as_parent:
            continue
        thread = (example.text, *example.context)
        first_index = 0 if example.context and example.source in recipe.leaky_threads else 1
        for index in range(first_index, len(thread)):
            message = Example(UNLABELLED_SOURCE, thread[index], example.lang, thread[index + 1 : index + 2])
            messages.setdefault(message.text, message)
    return list(messages.values())
