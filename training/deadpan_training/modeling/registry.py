"""One entry per architecture, keyed by a recipe's `architecture`. Trainers and export read all differences here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from torch import Tensor, nn

from deadpan_training.config.pretrained import fetch_tokenizer_json
from deadpan_training.modeling.fusion.attention_emotion import AttentionEmotionFusion
from deadpan_training.modeling.fusion.base import Fusion, FusionDimensions
from deadpan_training.modeling.fusion.forest import ForestFusion
from deadpan_training.modeling.fusion.gated import GatedFusion
from deadpan_training.modeling.fusion.image_text import ImageTextFusion
from deadpan_training.modeling.fusion.scene import SceneFusion
from deadpan_training.modeling.image.base import ImageEncoder
from deadpan_training.modeling.image.paired_weights import load_image_tower
from deadpan_training.modeling.image.resnet import ResNetEncoder
from deadpan_training.modeling.text.base import TextClassifier
from deadpan_training.modeling.text.compact import (
    build_stored_compact,
    load_pretrained_compact,
    read_stored_tokenizer_json,
)
from deadpan_training.modeling.text.fasttext import FastTextClassifier
from deadpan_training.modeling.text.ngrams import NgramClassifier
from deadpan_training.modeling.text.recurrent import RecurrentClassifier
from deadpan_training.modeling.text.transformer import build_linear_head, build_transformer

TextTrainerName = Literal["adamw", "fine_tuning", "logistic_regression", "sgd"]
FusionTrainerName = Literal["adamw", "lbfgs", "random_forest"]


@dataclass(frozen=True)
class TextArchitecture:
    """A kind of ensemble member. Each callable takes its recipe first."""

    build: Callable[[Any], TextClassifier]
    trainer: TextTrainerName = "adamw"
    build_stored: Callable[[Any, Mapping[str, Tensor]], TextClassifier] | None = None
    """Replaces `build` for a member whose shape is defined by its stored tensors."""
    load_tokenizer_json: Callable[[Any, Mapping[str, Tensor]], str | None] = lambda recipe, tensors: None
    """Also takes the stored tensors. None means that it reads UTF-8 bytes."""
    build_head: Callable[[Any, int], nn.Module] | None = None
    """Builds the head alone from `embedding_dim`, for an encoder that is expensive to load."""
    is_compute_bound: bool = False
    """Whether matrix products dominate its cost. If so, it is exported in reduced precision with several instances."""
    can_be_teacher: bool = False
    """Whether it generalizes enough for distillation. On its own training texts, a linear model repeats the labels."""


@dataclass(frozen=True)
class ImageArchitecture:
    """A kind of frozen image encoder. Each callable takes its recipe."""

    build: Callable[[Any], ImageEncoder]
    get_region_count: Callable[[Any], int] = lambda recipe: 1
    """The number of equal segments in its embedding."""
    get_dictionary_size: Callable[[Any], int] = lambda recipe: 0
    """The number of atoms in its PatchDictionary. Zero if it has none to train."""


@dataclass(frozen=True)
class FusionArchitecture:
    """A kind of fusion head. `build` takes its recipe and the dimensions of its inputs."""

    build: Callable[[Any, FusionDimensions], Fusion]
    trainer: FusionTrainerName = "adamw"
    is_residual: bool = False
    """Whether it adds to the text model's logits, and so keeps that model's threshold."""
    averages_frames: bool = False
    """Whether it scores a video once, on the mean embedding of its key frames."""


TEXT_ARCHITECTURES = {
    "transformer": TextArchitecture(
        build_transformer,
        trainer="fine_tuning",
        load_tokenizer_json=lambda recipe, tensors: fetch_tokenizer_json(recipe),
        build_head=build_linear_head,
        is_compute_bound=True,
        can_be_teacher=True,
    ),
    "compact-transformer": TextArchitecture(
        load_pretrained_compact,
        trainer="fine_tuning",
        build_stored=build_stored_compact,
        load_tokenizer_json=lambda recipe, tensors: read_stored_tokenizer_json(tensors),
        build_head=build_linear_head,
        is_compute_bound=True,
        can_be_teacher=True,
    ),
    "ngrams": TextArchitecture(NgramClassifier, trainer="logistic_regression"),
    "fasttext": TextArchitecture(FastTextClassifier, trainer="sgd"),
    "recurrent": TextArchitecture(RecurrentClassifier),
}

IMAGE_ARCHITECTURES = {
    "clip": ImageArchitecture(load_image_tower),
    "siglip": ImageArchitecture(load_image_tower),
    "resnet": ImageArchitecture(
        ResNetEncoder,
        get_region_count=lambda recipe: recipe.grid**2,
        get_dictionary_size=lambda recipe: recipe.dictionary_atoms,
    ),
}

FUSION_ARCHITECTURES = {
    "scene": FusionArchitecture(SceneFusion, trainer="lbfgs", is_residual=True),
    "gated": FusionArchitecture(GatedFusion, is_residual=True),
    "image-text": FusionArchitecture(ImageTextFusion),
    "attention-emotion": FusionArchitecture(AttentionEmotionFusion, averages_frames=True),
    "forest": FusionArchitecture(ForestFusion, trainer="random_forest", averages_frames=True),
}
