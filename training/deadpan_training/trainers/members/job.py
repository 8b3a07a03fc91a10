"""The inputs of a member's trainer."""

from dataclasses import dataclass
from pathlib import Path

from deadpan.errors import DeadpanError
from deadpan_training.artifacts.model import TrainedModel
from deadpan_training.config.base import TrainingConfig
from deadpan_training.config.members import MemberRecipe
from deadpan_training.config.recipe import Recipe
from deadpan_training.data.augmentation import Augmenter
from deadpan_training.data.examples import Corpus, Example
from deadpan_training.data.training_set import expand_context_variants
from deadpan_training.trainers.distillation import compute_teacher_outputs
from deadpan_training.trainers.losses import Targets, TaskTargets
from deadpan_training.trainers.sampling import Sampler
from deadpan_training.trainers.targets import build_sarcastic_emotion_targets, build_targets

_MAX_SINCERE_PROBABILITY = 0.3


@dataclass(frozen=True)
class MemberJob:
    name: str
    corpus: Corpus
    targets: list[TaskTargets]
    """Each has a row per example of `corpus.train`."""
    auxiliary_targets: list[Targets]
    """Further losses, which only the AdamW loop uses."""
    feature_dim: int
    """How many teacher features the student predicts after its logits."""
    sampler: Sampler
    augmenter: Augmenter
    seed: int
    checkpoint_path: Path
    """Where an unfinished run is saved."""

    @property
    def train_texts(self) -> list[str]:
        return [example.text for example in self.corpus.train]


def build_member_job(
    member: MemberRecipe, recipe: Recipe, corpus: Corpus, teacher: TrainedModel | None, checkpoint_path: Path
) -> MemberJob:
    """Select the member's examples and build their targets. With a `teacher`, this runs it on all of them."""
    # Only members that the AdamW loop trains are distilled.
    teacher = teacher if isinstance(member, TrainingConfig) else None
    train, repeats = expand_context_variants(
        select_member_examples(corpus.train, member),
        recipe,
        joint_context=member.reads_parent,
        is_distilled=bool(teacher),
    )
    dev = select_member_examples(corpus.dev, member)
    if not train or not dev:
        raise DeadpanError(f"member {member.name} has no train or no dev posts after `languages` and `cleaning`")
    targets = build_targets(train, recipe, member.language_class_count)
    auxiliary_targets: list[Targets] = []
    feature_dim = 0
    schedule_exponents = {}
    if teacher:
        outputs = compute_teacher_outputs(teacher, train, checkpoint_path.parent)
        for task, share in recipe.teacher_shares.items():
            weight = recipe.teacher_weights.get(task, 0.0)
            targets[task] = targets[task].blend_with_teacher(outputs.logits, outputs.has_teacher, share, weight)
        auxiliary_targets += [outputs.logit_targets, outputs.feature_targets]
        feature_dim = outputs.feature_targets.values.size(1)
    else:
        schedule_exponents = {source: config.schedule_exponent for source, config in recipe.source_settings.items()}
        if recipe.sarcastic_emotions:
            auxiliary_targets.append(build_sarcastic_emotion_targets(train, recipe))
    return MemberJob(
        name=member.name,
        corpus=Corpus(train, dev),
        targets=list(targets.values()),
        auxiliary_targets=auxiliary_targets,
        feature_dim=feature_dim,
        sampler=Sampler([example.source for example in train], repeats, schedule_exponents),
        augmenter=Augmenter(recipe, _select_sincere_examples(train, targets["sarcasm"])),
        seed=recipe.seed,
        checkpoint_path=checkpoint_path,
    )


def select_member_examples(examples: list[Example], member: MemberRecipe) -> list[Example]:
    return [
        example
        for example in examples
        if example.matches_languages(member.languages) or example.source in member.also_learns
    ]


def _select_sincere_examples(examples: list[Example], sarcasm: TaskTargets) -> list[Example]:
    """Return the posts that are labelled sincere or neutral, unless a teacher disagrees."""
    return [
        example
        for example, probability in zip(examples, sarcasm.probabilities.tolist(), strict=True)
        if probability < _MAX_SINCERE_PROBABILITY
        and (example.sarcastic == 0 or example.emotion_name == "neutral")
        and example.emotion_name != "ridicule"
        and not example.context
    ]
