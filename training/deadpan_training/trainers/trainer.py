"""The entry point of training: from a recipe and directories of labelled posts to a trained model."""

from functools import partial
from pathlib import Path
from typing import get_args

import torch
from torch import Tensor

from deadpan.errors import DeadpanError
from deadpan.observability.console import console
from deadpan.schemas.manifest import DecisionConfig
from deadpan.system import configure_malloc
from deadpan_training.artifacts.config import MemberShape, ModelConfig
from deadpan_training.artifacts.digest import compute_digest
from deadpan_training.artifacts.loading import build_combiner, build_member, load_combiner, load_member
from deadpan_training.artifacts.migrations import Component
from deadpan_training.artifacts.model import TrainedModel, get_weights_path, write_model_config
from deadpan_training.artifacts.weights import encode_delta, read_tensors, write_tensors
from deadpan_training.config.base import TrainingConfig
from deadpan_training.config.members import MemberRecipe
from deadpan_training.config.recipe import Recipe
from deadpan_training.data.cleaning import clean_corpus
from deadpan_training.data.emoji_meanings import build_meanings
from deadpan_training.data.examples import Corpus
from deadpan_training.data.loading import find_sources, load_corpus, load_unlabelled_examples, select_sources
from deadpan_training.data.training_set import build_training_corpus
from deadpan_training.modeling.logits import SARCASM
from deadpan_training.trainers import metadata
from deadpan_training.trainers.calibration import fit_combiner, fit_sarcastic_emotion_offsets, select_decision
from deadpan_training.trainers.checkpoints import get_checkpoint_path, load_or_compute
from deadpan_training.trainers.dev_metrics import compute_dev_metrics, format_metrics
from deadpan_training.trainers.early_exit import calibrate_early_exit
from deadpan_training.trainers.fine_tuning import FineTuner
from deadpan_training.trainers.fine_tuning_report import FineTuningReport
from deadpan_training.trainers.fusion import train_fusion
from deadpan_training.trainers.inference import encode_posts_and_contexts, freeze_embedder, predict_logits
from deadpan_training.trainers.members import train_member
from deadpan_training.trainers.members.job import build_member_job, select_member_examples
from deadpan_training.trainers.transcripts import PostTranscriber

# Recipe fields that don't affect a member's weights, and so are not part of its checkpoint's digest.
_NON_MEMBER_FIELDS = {"name", "description", "members", "vision", "dev_weights", "supported_languages", "base_rate"}
# Member fields that a stage may change, because the stored tensors don't depend on them.
_STAGE_FIELDS = {*TrainingConfig.model_fields, "head_boost", "word_boost", "dropout", "token_dropout", "max_tokens"}


class Trainer:
    """Trains each member, then the combiner and the threshold, and then the fusion head.

    The constructor loads the data. Each finished step is stored in `checkpoints` under a digest of its inputs, so a
    second run resumes, and a changed recipe, data set or teacher does not reuse a stale step.
    """

    def __init__(
        self, recipe: Recipe, data: list[Path], output_directory: Path, checkpoints: Path | None = None
    ) -> None:
        configure_malloc()
        self.recipe = recipe
        self.output_directory = output_directory
        self.checkpoints = checkpoints or output_directory / "checkpoints"
        self.fine_tuning_report: FineTuningReport | None = None
        """Set by `run` if the recipe has `start_from` and `tuning`, and no `teacher`."""
        self._initial_model = TrainedModel(recipe.start_from) if recipe.start_from else None
        self._teacher = TrainedModel(recipe.teacher) if recipe.teacher else None
        if self._initial_model and self._initial_model.directory.resolve() == output_directory.resolve():
            raise DeadpanError("--out would overwrite the model of `start_from`")
        self._members = _resolve_members(recipe, self._initial_model)
        self._all_sources = find_sources(data)
        sources = select_sources(self._all_sources, recipe.sources)
        self._emoji_meanings = (
            self._initial_model.config.text.emoji_meanings if self._initial_model else build_meanings(sources)
        )
        described_sources = [name for name, config in recipe.source_settings.items() if config.description_as_parent]
        reads_media = recipe.vision or (self._initial_model and self._initial_model.config.vision)
        self._add_speech = PostTranscriber(self.checkpoints).add_speech if reads_media else None
        corpus = load_corpus(sources, self._emoji_meanings, described_sources, self._add_speech)
        self._posts = clean_corpus(corpus, recipe)
        unlabelled = load_unlabelled_examples(
            data, recipe.unlabelled_sources if recipe.teacher else [], self._emoji_meanings
        )
        self._corpus = build_training_corpus(self._posts, unlabelled, recipe, self._emoji_meanings)
        self._data_digest = compute_digest(list(map(repr, self._corpus.train + self._corpus.dev)))
        output_directory.mkdir(parents=True, exist_ok=True)
        self.checkpoints.mkdir(parents=True, exist_ok=True)

    def run(self) -> dict[str, float]:
        """Write the model to `output_directory`, and return its dev metrics."""
        metrics: dict[str, float] = {}
        if self._initial_model and not (self.recipe.tuning or self.recipe.members):
            config = self._copy_text_model(self._initial_model)
        elif self._initial_model and self.recipe.tuning and not self.recipe.teacher:
            config, metrics = self._fine_tune_text_model(self._initial_model)
        else:
            config, metrics = self._train_text_model()
        if self.recipe.vision:
            write_model_config(config.model_copy(update={"vision": None}), self.output_directory)
            text_model = TrainedModel(self.output_directory)
            image_corpus = self._load_image_corpus(self.recipe.vision.sources)
            config, fusion_metrics = train_fusion(self.recipe, text_model, image_corpus, self._posts, self.checkpoints)
            metrics |= fusion_metrics
        elif self._initial_model and config.vision:
            self._copy_components(self._initial_model, "image_encoder", "fusion")
        write_model_config(config, self.output_directory)
        return metrics

    def train_member_weights(self, recipe: MemberRecipe) -> Path:
        """Train one member unless its checkpoint exists, and return the path of its weights."""
        weights_path = self.get_member_checkpoint_path(recipe)
        if weights_path.exists():
            return weights_path
        job = build_member_job(
            recipe, self.recipe, self._corpus, self._teacher, weights_path.with_suffix(".checkpoint")
        )
        torch.manual_seed(self.recipe.seed)
        if self._initial_model:
            member = load_member(self._initial_model, recipe)
        else:
            member = build_member(recipe)
            member.initialize_vocabulary(job.train_texts)
        train_member(member, recipe, job)
        dtype = self.recipe.weights_dtype or ("float16" if self._initial_model else "int8")
        write_tensors(encode_delta(member, member.load_pretrained_state(), dtype), weights_path)
        job.checkpoint_path.unlink(missing_ok=True)
        return weights_path

    def get_member_checkpoint_path(self, recipe: MemberRecipe) -> Path:
        shared_fields = self.recipe.model_dump(exclude=_NON_MEMBER_FIELDS)
        model_digests = [model and model.digest for model in (self._initial_model, self._teacher)]
        inputs = (recipe.model_dump(), shared_fields, self._data_digest, model_digests)
        return get_checkpoint_path(self.checkpoints, recipe.name, *inputs)

    def _train_text_model(self) -> tuple[ModelConfig, dict[str, float]]:
        recipe = self.recipe
        dev = self._corpus.dev
        inherited = self._initial_model.config if self._initial_model else None
        combiner = load_combiner(self._initial_model) if self._initial_model else build_combiner(self._members)
        shapes = {}
        member_logits = []
        for member in self._members:
            weights_path = self.train_member_weights(member)
            tensors = calibrate_early_exit(member, read_tensors(weights_path), select_member_examples(dev, member))
            write_tensors(tensors, get_weights_path(self.output_directory, member.name))
            shapes[member.name], logits = self._evaluate_member(member, tensors, weights_path)
            member_logits.append(logits[:, :, : combiner.input_dim])
        post_logits, context_logits = torch.stack(member_logits, dim=2)

        fit_combiner(combiner, post_logits, context_logits, dev, recipe)
        write_tensors(combiner.state_dict(), get_weights_path(self.output_directory, "combiner"))
        logits = combiner(post_logits, context_logits).detach()
        default_decision = DecisionConfig(base_rate=recipe.base_rate, threshold=0.5, uncertain_margin=0.5)
        decision = select_decision(logits[:, SARCASM].numpy(), dev, recipe)
        decision = decision or (inherited.decision if inherited else default_decision)
        offsets = (
            fit_sarcastic_emotion_offsets(logits, dev, recipe)
            or (inherited.decision if inherited else decision).sarcastic_emotion_offsets
        )
        config = ModelConfig(
            name=recipe.name,
            members=self._members,
            shapes=shapes,
            vision=inherited.vision if inherited else None,
            tasks=metadata.list_trained_tasks(recipe.tasks, self._corpus.train, inherited),
            emotions=metadata.list_trained_emotions(self._corpus.train, inherited),
            decision=decision.model_copy(update={"sarcastic_emotion_offsets": offsets}),
            text=metadata.build_text_config(self._posts, self._emoji_meanings, recipe.supported_languages, inherited),
            context_column=combiner.context_column,
        )
        return config, compute_dev_metrics(dev, logits)

    def _fine_tune_text_model(self, initial_model: TrainedModel) -> tuple[ModelConfig, dict[str, float]]:
        """Copy `initial_model`, and replace only what `FineTuner` finds to be better."""
        corpus = self._corpus

        def train_members() -> dict[str, Path]:
            console.print(f"Fine-tuning on {len(corpus.train):,} posts")
            # A member of other languages has nothing to learn from these posts, and stays as it is.
            return {
                member.name: self.train_member_weights(member)
                for member in self._members
                if select_member_examples(corpus.train, member) and select_member_examples(corpus.dev, member)
            }

        result = FineTuner(initial_model, self.recipe, corpus.dev).run(train_members)
        self.fine_tuning_report = result.report
        inherited = initial_model.config
        changes: dict[str, object] = {"decision": result.decision}
        config = self._copy_text_model(initial_model)
        if result.member_tensors:
            for name, tensors in {**result.member_tensors, "combiner": result.combiner.state_dict()}.items():
                write_tensors(tensors, get_weights_path(self.output_directory, name))
            languages = self.recipe.supported_languages
            changes |= {
                "members": self._members,
                "tasks": metadata.list_trained_tasks(self.recipe.tasks, corpus.train, inherited),
                "emotions": metadata.list_trained_emotions(corpus.train, inherited),
                "text": metadata.build_text_config(self._posts, self._emoji_meanings, languages, inherited),
            }
        return config.model_copy(update=changes), compute_dev_metrics(corpus.dev, result.dev_logits)

    def _evaluate_member(
        self, recipe: MemberRecipe, tensors: dict[str, Tensor], weights_path: Path
    ) -> tuple[MemberShape, Tensor]:
        """Return the member's shape, and its logits for dev's posts and contexts with the stored, quantized weights."""
        dev = self._corpus.dev
        member = freeze_embedder(build_member(recipe, tensors))
        predict = partial(predict_logits, member, description="Scoring dev")
        joint_context = any(member.reads_parent for member in self._members)
        logits = load_or_compute(
            weights_path.with_suffix(f".{'joint' if joint_context else 'pooled'}.dev"),
            lambda: encode_posts_and_contexts(dev, predict, joint_context),
        )
        console.print(f"{recipe.name} alone on dev: {format_metrics(compute_dev_metrics(dev, logits[0]))}")
        return MemberShape.model_validate(member, from_attributes=True), logits

    def _load_image_corpus(self, source_names: list[str] | None) -> Corpus:
        if not source_names:
            return self._posts
        sources = select_sources(self._all_sources, source_names)
        return clean_corpus(load_corpus(sources, self._emoji_meanings, add_speech=self._add_speech), self.recipe)

    def _copy_text_model(self, model: TrainedModel) -> ModelConfig:
        for member in self._members:
            write_tensors(model.read_member_tensors(member.name), get_weights_path(self.output_directory, member.name))
        self._copy_components(model, "combiner")
        return model.config.model_copy(update={"name": self.recipe.name})

    def _copy_components(self, model: TrainedModel, *components: Component) -> None:
        """Copies the tensors and not the files, because `model` may have an older format."""
        for component in components:
            write_tensors(model.read_component_tensors(component), get_weights_path(self.output_directory, component))


def _resolve_members(recipe: Recipe, initial_model: TrainedModel | None) -> list[MemberRecipe]:
    """Return the recipe's members, or those of `start_from` with the hyperparameters of `tuning`."""
    members = recipe.members or (initial_model.config.members if initial_model else [])
    if not members:
        raise DeadpanError("a recipe needs `members` or `start_from`")
    if initial_model and _describe_networks(members) != _describe_networks(initial_model.config.members):
        raise DeadpanError("`members` may differ from those of `start_from` only in their training hyperparameters")
    file_stems = [*(member.name for member in members), *get_args(Component)]
    if len(set(file_stems)) < len(file_stems):
        raise DeadpanError(f"member names must be unique, and none of: {', '.join(get_args(Component))}")
    if not (initial_model and recipe.tuning):
        return members
    tuning = dict(recipe.tuning)
    return [member.model_copy(update=tuning) if isinstance(member, TrainingConfig) else member for member in members]


def _describe_networks(members: list[MemberRecipe]) -> list[object]:
    return [member.model_dump(exclude=_STAGE_FIELDS) for member in members]
