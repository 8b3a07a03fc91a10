"""Training a fusion head on a frozen text model and a frozen image encoder."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from deadpan.errors import DeadpanError
from deadpan_training.artifacts.config import ModelConfig, VisionConfig
from deadpan_training.artifacts.loading import SCENE_INDEX_KEY, build_fusion, load_ensemble_head
from deadpan_training.artifacts.model import TrainedModel
from deadpan_training.artifacts.weights import write_tensors
from deadpan_training.config.base import TrainingConfig
from deadpan_training.config.recipe import Recipe
from deadpan_training.config.vision import ForestRecipe, PairedTextFusionRecipe, SceneRecipe
from deadpan_training.data.examples import Corpus, Example
from deadpan_training.modeling.fusion.base import Fusion, FusionFeatures, ServedFusion
from deadpan_training.modeling.fusion.forest import ForestFusion
from deadpan_training.modeling.fusion.scene import SceneFusion
from deadpan_training.modeling.logits import SARCASM
from deadpan_training.modeling.registry import FUSION_ARCHITECTURES, FusionTrainerName
from deadpan_training.trainers.calibration import select_decision
from deadpan_training.trainers.dev_metrics import compute_dev_metrics
from deadpan_training.trainers.fusion_data import INVARIANCE_SOURCE, FusionDataset, FusionDatasetBuilder
from deadpan_training.trainers.loop import run_training_loop
from deadpan_training.trainers.random_forest import fit_random_forest
from deadpan_training.trainers.sampling import Sampler
from deadpan_training.trainers.scene_fusion import fit_scene_fusion
from deadpan_training.trainers.targets import build_targets

_INVARIANCE_WEIGHT = 4.0


@dataclass(frozen=True)
class _FusionJob:
    recipe: Recipe
    train: list[Example]
    train_features: FusionFeatures
    dev: list[Example]
    dev_features: FusionFeatures


def train_fusion(
    recipe: Recipe, text_model: TrainedModel, image_corpus: Corpus, text_corpus: Corpus, checkpoints: Path
) -> tuple[ModelConfig, dict[str, float]]:
    """Train `recipe.vision`, and write its weights into the directory of `text_model`.

    Returns the config of the complete model, and the dev metrics without descriptions.
    """
    vision = recipe.vision
    assert vision
    architecture = FUSION_ARCHITECTURES[vision.architecture]
    train_examples = _select_with_images(image_corpus.train, "train")
    dev_examples = _select_with_images(image_corpus.dev, "dev")
    paired_recipe = vision if isinstance(vision, PairedTextFusionRecipe) else None
    if isinstance(vision, SceneRecipe):
        _check_scene_sources(vision, train_examples, text_corpus.dev)
    description_count = paired_recipe.described_rows if paired_recipe else 0

    builder = FusionDatasetBuilder(vision, text_model, train_examples, recipe.seed, checkpoints)
    train = builder.build_dataset(train_examples, description_count)
    dev = builder.build_dataset(dev_examples, description_count // 2)
    image_dim = train.inputs.image.size(1)

    index = builder.scene_index
    torch.manual_seed(recipe.seed)
    fusion = build_fusion(vision, text_model.config, image_dim, len(index.phrases) if index else 0)
    served = ServedFusion(load_ensemble_head(text_model), fusion)
    if index:
        fusion.initialize_scenes(index)
    fusion.initialize_statistics(train.build_features(served))
    if paired_recipe:
        train = builder.add_invariance_examples(train, paired_recipe, text_corpus.train)
    if isinstance(vision, SceneRecipe):
        train = builder.add_caption_examples(train, vision, text_corpus.dev)
    job = _FusionJob(recipe, train.examples, train.build_features(served), dev.examples, dev.build_features(served))
    _TRAINERS[architecture.trainer](fusion, vision, job)
    tensors = fusion.state_dict()
    if index and isinstance(vision, SceneRecipe):
        tensors[SCENE_INDEX_KEY] = torch.frombuffer(bytearray(index.pack()), dtype=torch.uint8)
    write_tensors(tensors, text_model.get_component_path("fusion"))
    shutil.copyfile(builder.image_embedder.weights_path, text_model.get_component_path("image_encoder"))

    logits = _predict_logits(served, dev)
    undescribed_logits = _predict_logits(served, builder.build_dataset(dev_examples))
    is_described = dev.inputs.description[:, text_model.config.embedding_dim :].any(1)
    shifts = (logits - undescribed_logits)[is_described, SARCASM].abs()
    description_shift = round(float(shifts.quantile(0.95)), 3) if len(shifts) else 0.0
    decision = None if architecture.is_residual else select_decision(logits[:, SARCASM].numpy(), dev.examples, recipe)
    updates = {
        "vision": VisionConfig(recipe=vision, image_dim=image_dim, description_logit_shift=description_shift),
        "decision": text_model.config.decision.model_copy(
            update=decision.model_dump(exclude_unset=True) if decision else {}
        ),
    }
    metrics = compute_dev_metrics(dev.examples, undescribed_logits)
    return text_model.config.model_copy(update=updates), {f"{key} with images": value for key, value in metrics.items()}


def _select_with_images(examples: list[Example], split: str) -> list[Example]:
    selected = [example for example in examples if example.image_path]
    if not selected:
        raise DeadpanError(f"--data: the recipe has `vision`, but no {split} post has a media `path`")
    return selected


def _check_scene_sources(recipe: SceneRecipe, image_train: list[Example], text_dev: list[Example]) -> None:
    if names := set(recipe.photo_sources) - {example.source for example in image_train}:
        raise DeadpanError(f"`photo_sources`: no train post has a media `path` in {', '.join(sorted(names))}")
    if names := set(recipe.described_sources) - {example.source for example in text_dev if example.context}:
        raise DeadpanError(
            f"`described_sources`: no dev post has a description as its parent in {', '.join(sorted(names))}"
        )


@torch.no_grad()
def _predict_logits(served: ServedFusion, dataset: FusionDataset) -> Tensor:
    logits: Tensor = served.fusion.eval()(dataset.build_features(served))
    return logits


def _train_with_adamw(fusion: Fusion, config: TrainingConfig, job: _FusionJob) -> None:
    """An invariance example's target is the text model's output. This takes seconds, so it has no checkpoint."""
    features = job.train_features
    is_invariance = torch.tensor([example.source == INVARIANCE_SOURCE for example in job.train])
    label_targets = build_targets(job.train, job.recipe)
    targets = []
    for task in ("sarcasm", "emotion"):
        targets.append(
            label_targets[task].blend_with_teacher(features.text_logits, is_invariance, 1.0, _INVARIANCE_WEIGHT)
        )
    run_training_loop(
        fusion,
        config,
        name="fusion",
        sampler=Sampler([example.source for example in job.train]),
        targets=targets,
        forward=lambda rows, _: [(rows, fusion(FusionFeatures(*(tensor[rows] for tensor in features))))],
        evaluate=lambda: compute_dev_metrics(job.dev, fusion(job.dev_features).detach()),
        seed=job.recipe.seed,
    )


def _train_with_lbfgs(fusion: SceneFusion, recipe: SceneRecipe, job: _FusionJob) -> None:
    fit_scene_fusion(fusion, job.train, job.train_features, job.recipe)


def _train_random_forest(fusion: ForestFusion, recipe: ForestRecipe, job: _FusionJob) -> None:
    emotions = torch.tensor([example.emotion for example in job.train])
    fit_random_forest(fusion, recipe, job.train_features, emotions, job.recipe.seed)


_TRAINERS: dict[FusionTrainerName, Callable[[Any, Any, _FusionJob], None]] = {
    "adamw": _train_with_adamw,
    "lbfgs": _train_with_lbfgs,
    "random_forest": _train_random_forest,
}
