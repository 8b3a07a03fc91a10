"""A recipe: the networks of a model, and the data and hyperparameters that train them."""

from typing import Annotated, Literal

from pydantic import Field

from deadpan.schemas.emotions import Emotion
from deadpan.schemas.manifest import Task
from deadpan_training.config.base import Name, RecipeSection, TrainingConfig
from deadpan_training.config.members import MemberRecipe
from deadpan_training.config.sources import AugmentationConfig, SourceConfig
from deadpan_training.config.vision import FusionRecipe

Fraction = Annotated[float, Field(ge=0, le=1)]

_DEFAULT_SOURCE_CONFIG = SourceConfig()


class CleaningConfig(RecipeSection):
    """Filters on the examples."""

    sarcastic_only: bool = False
    """Keeps only sarcastic posts, in train and dev."""
    emotions: list[Emotion] | None = None
    """Keeps only posts with one of these emotions, in train and dev."""
    near_duplicates: float | None = Field(None, gt=0, le=1)
    """Drops a training post whose word set has at least this Jaccard similarity to an earlier one's."""
    max_words: int | None = Field(None, ge=1)
    """Drops training posts with more words than this."""
    undersample: bool = False
    """Drops random training posts of the majority sarcasm class until the classes are balanced."""

    def accepts_labels(self, sarcastic: bool, emotion: Emotion | None) -> bool:
        """Return whether a post with these labels passes `sarcastic_only` and `emotions`."""
        return (sarcastic or not self.sarcastic_only) and (not self.emotions or emotion in self.emotions)


class Recipe(RecipeSection):
    """The top-level fields of a recipe file."""

    name: Name
    """The model's name, in verdicts and in Triton."""
    description: str = ""
    """Shown by `deadpan train --list`."""
    members: list[MemberRecipe] = Field([])
    """The text classifiers of the ensemble. With `start_from`, they continue from the weights of its members."""
    vision: FusionRecipe | None = None
    """The image encoder and fusion head to train. Without it the model has those of `start_from`, or none."""
    tasks: list[Task] = Field(["sarcasm", "emotion", "surface_emotion"])
    """The tasks to train. One with fewer than two classes in the data is null in verdicts."""
    seed: int = 0
    """The seed of initialization, sampling and dropout."""
    start_from: str | None = None
    """A trained model, by shipped name or directory, that provides the initial weights, and by default the members."""
    tuning: TrainingConfig | None = None
    """How the members of `start_from` are fine-tuned. Without it or `members`, they are copied unchanged."""
    teacher: str | None = None
    """A trained model, by shipped name or directory, for knowledge distillation."""
    teacher_shares: dict[Task, Fraction] = Field({"sarcasm": 0.6, "emotion": 0.3, "surface_emotion": 0.3})
    """By task: the weight of the teacher's probabilities in a labelled post's target. The label has the rest."""
    teacher_weights: dict[Task, Annotated[float, Field(ge=0)]] = Field(
        {"sarcasm": 0.3, "emotion": 0.3, "surface_emotion": 0.3}
    )
    """By task: the loss weight of a post that only the teacher labels, and the minimum for a labelled one."""
    sources: list[str] | None = None
    """The names of the directories under `--data` to train on. All by default. `written`, `written-everyday`,
    `written-photo` and `written-sincere` are built in."""
    unlabelled_sources: list[str] = Field([])
    """Directories under `--data` whose texts only the `teacher` labels: their train files, or else their JSON Lines."""
    source_settings: dict[str, SourceConfig] = Field({})
    """By source: how it is sampled and weighted."""
    sample_fraction: float = Field(1.0, gt=0, le=1)
    """The random fraction of the training posts that is used. With `start_from` and `seed`, it splits training into
    stages."""
    augmentation: AugmentationConfig = AugmentationConfig()
    """Label-preserving changes to the training posts, and synthetic posts."""
    cleaning: CleaningConfig = CleaningConfig()
    """Filters on the examples."""
    label_smoothing: float = Field(0.0, ge=0, lt=1)
    """The fraction of each label's probability that is spread evenly over the classes."""
    sarcastic_emotions: list[Emotion] | None = None
    """A sarcastic post without an emotion is weakly labelled as having one of these."""
    sincere_emotions: dict[str, list[Emotion]] = Field({})
    """By source: emotions whose posts are weakly labelled as not sarcastic."""
    leaky_threads: list[str] = Field([])
    """Sources whose context leaks the reply's label. Their context is used only for a `teacher` to label."""
    class_weight_power: float = Field(0.35, ge=0, le=1)
    """An emotion's loss weight is its inverse frequency to this power."""
    dev_weights: dict[str, float] = Field({})
    """By source: the weight of its dev split in stacking and threshold selection. One by default."""
    supported_languages: list[str] | None = None
    """Verdicts in any other language are `uncertain`. By default, the languages of the dev posts."""
    weights_dtype: Literal["int8", "float16"] | None = None
    """How large tensors are stored. By default int8, or float16 with `start_from`, whose small updates int8 loses."""
    base_rate: float = Field(0.15, gt=0, lt=1)
    """The assumed fraction of sarcastic posts, for which the probabilities and the threshold are calibrated."""

    def get_source_config(self, source: str) -> SourceConfig:
        return self.source_settings.get(source, _DEFAULT_SOURCE_CONFIG)
