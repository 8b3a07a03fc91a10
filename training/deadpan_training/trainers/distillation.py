"""Knowledge distillation: a teacher's logits and features for the training texts."""

import functools
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from deadpan.observability.console import console
from deadpan.preprocessing.tokenization import EncoderInput
from deadpan_training.artifacts.loading import load_member
from deadpan_training.artifacts.model import TrainedModel
from deadpan_training.config.members import MemberRecipe
from deadpan_training.data.examples import Example
from deadpan_training.modeling.logits import LOGIT_COUNT, SARCASM
from deadpan_training.modeling.registry import TEXT_ARCHITECTURES
from deadpan_training.trainers.checkpoints import get_checkpoint_path, load_or_compute
from deadpan_training.trainers.inference import embed_texts, freeze_embedder
from deadpan_training.trainers.losses import RegressionTargets

# About the length to which a student's training inputs are truncated.
_MAX_CHARACTERS = 500
_TEXTS_PER_SHARD = 4_000
_FEATURES_PER_MEMBER = 96
_FEATURE_WEIGHT = 0.35
# Cross-entropy alone hardly orders the posts whose probability is near 0 or 1.
_LOGIT_WEIGHT = 0.1


@dataclass(frozen=True)
class TeacherOutputs:
    logits: Tensor
    """The mean over the teacher's members that support each example's language."""
    has_teacher: Tensor
    """Whether any member supports each example's language."""
    logit_targets: RegressionTargets
    """The sarcasm logit."""
    feature_targets: RegressionTargets
    """The principal components of each member's embedding, which the student predicts in its last columns."""


def compute_teacher_outputs(teacher: TrainedModel, examples: list[Example], checkpoints: Path) -> TeacherOutputs:
    """Return the outputs of the members whose architecture `can_be_teacher`. They are cached in `checkpoints`."""
    members = [recipe for recipe in teacher.config.members if TEXT_ARCHITECTURES[recipe.architecture].can_be_teacher]
    outputs = torch.zeros(len(examples), len(members), LOGIT_COUNT + _FEATURES_PER_MEMBER)
    mask = torch.zeros(len(examples), len(members), 1)
    for index, recipe in enumerate(members):
        if rows := [row for row, example in enumerate(examples) if example.matches_languages(recipe.languages)]:
            # The first shard defines the principal components, so it must be a random sample.
            random.Random(0).shuffle(rows)
            inputs = [examples[row].encoder_input._replace(text=examples[row].text[:_MAX_CHARACTERS]) for row in rows]
            outputs[rows, index] = _compute_member_outputs(teacher, recipe, inputs, checkpoints)
            mask[rows, index] = 1
    member_logits, features = outputs.split([LOGIT_COUNT, _FEATURES_PER_MEMBER], 2)
    member_counts = mask.sum(1)
    logits = member_logits.sum(1) / member_counts.clamp(min=1)
    has_teacher = member_counts > 0
    sarcasm_columns = slice(SARCASM, SARCASM + 1)
    feature_weights = (mask * _FEATURE_WEIGHT / _FEATURES_PER_MEMBER).expand_as(features).flatten(1)
    return TeacherOutputs(
        logits=logits,
        has_teacher=has_teacher[:, 0],
        logit_targets=RegressionTargets(sarcasm_columns, logits[:, sarcasm_columns], _LOGIT_WEIGHT * has_teacher),
        feature_targets=RegressionTargets(slice(-feature_weights.size(1), None), features.flatten(1), feature_weights),
    )


def fit_principal_components(embeddings: Tensor, count: int) -> Callable[[Tensor], Tensor]:
    """Return a projection to `count` components with an RMS of 1, partly whitened so that none dominates."""
    mean = embeddings.mean(0)
    centered = embeddings - mean
    variances, axes = torch.linalg.eigh(centered.T @ centered / len(centered))
    projection = axes[:, -count:] / variances[-count:].clamp(min=1e-6) ** 0.25
    projection /= (centered @ projection).square().mean().sqrt().clamp(min=1e-6)
    padded_projection = torch.nn.functional.pad(projection, [0, count - projection.size(1)])
    return lambda rows: (rows - mean) @ padded_projection


@torch.no_grad()
def _compute_member_outputs(
    teacher: TrainedModel, recipe: MemberRecipe, inputs: list[EncoderInput], checkpoints: Path
) -> Tensor:
    """Return logits and features, concatenated. They are checkpointed in shards until the result is stored."""
    weights_path = teacher.get_member_path(recipe.name)
    path = get_checkpoint_path(checkpoints, f"teacher-{recipe.name}", weights_path, inputs, _FEATURES_PER_MEMBER)

    def compute_outputs() -> Tensor:
        member = freeze_embedder(load_member(teacher, recipe))

        def embed_shard(start: int) -> Tensor:
            console.print(f"Teacher {recipe.name}: {start:,} of {len(inputs):,} texts encoded")
            return embed_texts(member, inputs[start : start + _TEXTS_PER_SHARD])

        first_embeddings = load_or_compute(path.with_suffix(".embeddings.shard"), lambda: embed_shard(0))
        project = fit_principal_components(first_embeddings, _FEATURES_PER_MEMBER)

        def compute_shard(start: int) -> Tensor:
            embeddings = embed_shard(start) if start else first_embeddings
            return torch.cat([member.head.cpu()(embeddings)[:, :LOGIT_COUNT], project(embeddings)], 1)

        return torch.cat(
            [
                load_or_compute(path.with_suffix(f".{start}.shard"), functools.partial(compute_shard, start))
                for start in range(0, len(inputs), _TEXTS_PER_SHARD)
            ]
        )

    outputs = load_or_compute(path, compute_outputs)
    for shard_path in checkpoints.glob(f"{path.stem}.*.shard"):
        shard_path.unlink()
    return outputs
