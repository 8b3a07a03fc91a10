"""Building each task's targets from the labels, with per-source weights and logit offsets."""

import torch
from torch import Tensor

from deadpan.schemas.emotions import EMOTIONS, Emotion
from deadpan_training.config.languages import LANGUAGES, MIN_LANGUAGE_COUNT
from deadpan_training.config.recipe import Recipe
from deadpan_training.data.examples import UNLABELLED, Example, group_rows
from deadpan_training.modeling.logits import EMOTION, LANGUAGE_START, SARCASM, SURFACE_EMOTION
from deadpan_training.trainers.losses import PartialLabelTargets, TaskTargets

_WEAK_SINCERE_WEIGHT = 0.5
_WEAK_EMOTION_WEIGHT = 0.1
_LANGUAGE_WEIGHT = 0.03
# The distribution that the served emotion logits assume, where a source has `emotion_balancing = "offsets"`.
_REFERENCE_PRIOR: dict[Emotion, float] = {
    "anger": 0.16,
    "disgust": 0.05,
    "fear": 0.04,
    "joy": 0.25,
    "neutral": 0.26,
    "ridicule": 0.05,
    "sadness": 0.10,
    "surprise": 0.09,
}
_EMOTION_OFFSET_BOUNDS = (-2.0, 1.5)


def build_targets(
    examples: list[Example], recipe: Recipe, language_count: int = MIN_LANGUAGE_COUNT
) -> dict[str, TaskTargets]:
    """Return the targets of the three served tasks and of language identification, by task name."""
    rows_by_source = group_rows(example.source for example in examples)
    emotions = torch.tensor([example.emotion for example in examples])
    surface_emotions = torch.tensor([example.surface_emotion for example in examples])
    return {
        "sarcasm": _build_sarcasm_targets(examples, rows_by_source, recipe),
        "emotion": _build_emotion_targets(emotions, EMOTION, rows_by_source, recipe),
        "surface_emotion": _build_emotion_targets(surface_emotions, SURFACE_EMOTION, rows_by_source, recipe),
        "language": _build_language_targets(examples, language_count),
    }


def build_sarcastic_emotion_targets(examples: list[Example], recipe: Recipe) -> PartialLabelTargets:
    """Return a weak label for each sarcastic example without an emotion: one of the recipe's `sarcastic_emotions`."""
    columns = [EMOTION.start + EMOTIONS.index(emotion) for emotion in recipe.sarcastic_emotions or EMOTIONS]
    is_applicable = torch.tensor([example.sarcastic == 1 and example.emotion == UNLABELLED for example in examples])
    return PartialLabelTargets(EMOTION, columns, _WEAK_EMOTION_WEIGHT * is_applicable)


def _build_sarcasm_targets(
    examples: list[Example], rows_by_source: dict[str, list[int]], recipe: Recipe
) -> TaskTargets:
    """Each source's prior log-odds is the logit offset, so that identifying the source does not lower the loss.

    Without the offset, as in serving, the logit is a log likelihood ratio.
    """
    labels = torch.tensor([example.sarcastic for example in examples])
    weight = (labels != UNLABELLED).float()
    logit_offset = torch.zeros(len(examples))
    for source, rows in rows_by_source.items():
        config = recipe.get_source_config(source)
        if sincere_emotions := recipe.sincere_emotions.get(source):
            weak_rows = [row for row in rows if not weight[row] and examples[row].emotion_name in sincere_emotions]
            weight[weak_rows] = _WEAK_SINCERE_WEIGHT
        weight[rows] *= config.sarcasm_weight
        positive_count = int((labels[rows] == 1).sum())
        negative_count = int((labels[rows] == 0).sum())
        prior = positive_count / (positive_count + negative_count) if positive_count and negative_count else 0.5
        logit_offset[rows] = torch.tensor(config.sarcasm_prior or prior).logit()
    probabilities = torch.lerp((labels == 1).float(), torch.tensor(0.5), recipe.label_smoothing)
    return TaskTargets(SARCASM, probabilities, weight, logit_offset)


def _build_emotion_targets(
    labels: Tensor, columns: slice, rows_by_source: dict[str, list[int]], recipe: Recipe
) -> TaskTargets:
    one_hot = _encode_one_hot(labels, len(EMOTIONS))
    weight = _compute_class_weights(one_hot, recipe.class_weight_power)
    logit_offset = torch.zeros_like(one_hot)
    reference_prior = torch.tensor([_REFERENCE_PRIOR[emotion] for emotion in EMOTIONS])
    for source, rows in rows_by_source.items():
        config = recipe.get_source_config(source)
        if config.emotion_balancing != "class_weights":
            weight[rows] = one_hot[rows].sum(1)
        if config.emotion_balancing == "offsets" and one_hot[rows].any():
            prior = one_hot[rows].sum(0) / one_hot[rows].sum()
            logit_offset[rows] = (prior / reference_prior).log().clamp(*_EMOTION_OFFSET_BOUNDS)
        weight[rows] *= config.emotion_weight
    probabilities = torch.lerp(one_hot, torch.tensor(1 / len(EMOTIONS)), recipe.label_smoothing)
    return TaskTargets(columns, probabilities, weight, logit_offset)


def _build_language_targets(examples: list[Example], language_count: int) -> TaskTargets:
    indices: dict[str | None, int] = {language: index for index, language in enumerate(LANGUAGES[:language_count])}
    other_index = indices.get("other", UNLABELLED)
    indices[None] = UNLABELLED
    one_hot = _encode_one_hot(torch.tensor([indices.get(item.lang, other_index) for item in examples]), language_count)
    columns = slice(LANGUAGE_START, LANGUAGE_START + language_count)
    weight = _LANGUAGE_WEIGHT * _compute_class_weights(one_hot, 0.5)
    return TaskTargets(columns, one_hot, weight, torch.zeros(len(examples), 1))


def _encode_one_hot(labels: Tensor, class_count: int) -> Tensor:
    """An UNLABELLED row is all zeros."""
    return (labels[:, None] == torch.arange(class_count)).float()


def _compute_class_weights(one_hot: Tensor, power: float) -> Tensor:
    """Return each row's class count to the power of -`power`, scaled to a mean of one over the labelled rows."""
    weight: Tensor = one_hot @ one_hot.sum(0).clamp(min=1) ** -power
    return weight * one_hot.sum() / weight.sum().clamp(min=1e-9)
