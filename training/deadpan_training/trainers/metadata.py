"""What a model's config records about its training data. Each adds to the `inherited` config of `start_from`."""

from collections import Counter
from collections.abc import Mapping

from deadpan.preprocessing.language import extract_words
from deadpan.schemas.emotions import EMOTIONS, Emotion
from deadpan.schemas.manifest import Task, TextConfig
from deadpan_training.artifacts.config import ModelConfig
from deadpan_training.data.examples import LABEL_FIELDS, UNLABELLED, Corpus, Example

_MIN_KNOWN_WORD_FREQUENCY = 3


def list_trained_tasks(tasks: list[Task], train: list[Example], inherited: ModelConfig | None) -> list[Task]:
    """Return those of `tasks` that have at least two classes in `train`, or are inherited."""
    return [
        task
        for task in tasks
        if (inherited and task in inherited.tasks)
        or len({getattr(example, LABEL_FIELDS[task]) for example in train} - {UNLABELLED}) > 1
    ]


def list_trained_emotions(train: list[Example], inherited: ModelConfig | None) -> list[Emotion]:
    labels = {label for example in train for label in (example.emotion, example.surface_emotion)}
    inherited_emotions = inherited.emotions if inherited else []
    return [emotion for index, emotion in enumerate(EMOTIONS) if index in labels or emotion in inherited_emotions]


def build_text_config(
    corpus: Corpus,
    emoji_meanings: Mapping[str, str],
    supported_languages: list[str] | None,
    inherited: ModelConfig | None,
) -> TextConfig:
    """Return the emoji dictionary, the supported languages, and their frequent ASCII words in train."""
    train = (example for example in corpus.train if example.matches_languages(supported_languages))
    frequencies = Counter(word for example in train for word in set(extract_words(example.text)))
    known_words = {word for word, count in frequencies.items() if count >= _MIN_KNOWN_WORD_FREQUENCY and word.isascii()}
    languages = {example.lang for example in corpus.dev if example.lang}
    if inherited:
        known_words.update(inherited.text.known_words)
        languages.update(inherited.text.languages)
    return TextConfig(
        emoji_meanings=dict(emoji_meanings),
        known_words=sorted(known_words),
        languages=sorted(supported_languages or languages),
    )
