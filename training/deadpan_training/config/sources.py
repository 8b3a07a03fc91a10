"""The `[source_settings.NAME]` and `[augmentation]` tables of a recipe."""

from typing import Annotated, Literal

from pydantic import Field

from deadpan_training.config.base import RecipeSection

Probability = Annotated[float, Field(ge=0, le=1)]


class SourceConfig(RecipeSection):
    """How one source is sampled and weighted."""

    repeats: float = Field(1.0, ge=0)
    """How many times an epoch has each post, on average. `rows_per_epoch` takes precedence."""
    distillation_repeats: float = Field(1.0, ge=0)
    """Replaces `repeats` if the recipe has a `teacher`."""
    schedule_exponent: float = Field(1.0, gt=0)
    """Above one, its posts come earlier in each epoch, which suits noisy labels. Ignored with a `teacher`."""
    sarcasm_weight: float = Field(1.0, ge=0)
    """The loss weight of its sarcasm labels."""
    sarcasm_prior: float | None = Field(None, gt=0, lt=1)
    """The fraction of sarcastic posts that sets its logit offset. By default, the fraction in its labels."""
    emotion_weight: float = Field(1.0, ge=0)
    """The loss weight of its emotion labels."""
    emotion_balancing: Literal["class_weights", "offsets", "none"] = "class_weights"
    """`class_weights` uses `class_weight_power`. `offsets` adds the log ratio of its emotion frequencies to a
    reference distribution to the logits, in training only. `none` does neither."""
    parent_probability: Probability = 0.6
    """With `joint_context`, how often a reply is read with its parent. One means that its labels need the parent."""
    description_as_parent: bool = False
    """Gives each post's `description` field, which describes its photo, to the model as the parent."""
    swap_parents: bool = False
    """Also pairs each post with a parent from the other sarcasm class, for sources whose parents predict the label."""
    provides_padding: bool = False
    """Whether its sincere posts are used for `augmentation.padding_probability`."""
    identity_probability: Probability | None = None
    """Overrides `augmentation.identity_probability`."""
    padding_probability: Probability | None = None
    """Overrides `augmentation.padding_probability`."""


class AugmentationConfig(RecipeSection):
    """Changes that keep a post's targets, drawn at each step of the training loop, and synthetic posts."""

    identity_probability: Probability = 0.0
    """How often an identity group is added to an English post, or replaced (counterfactual data augmentation)."""
    dialect_probability: Probability = 0.0
    """How often an English post is respelt in a dialect."""
    padding_probability: Probability = 0.0
    """How often a post without a parent is put among sincere posts."""
    case_probability: Probability = 0.0
    """How often a post is put in lower or upper case."""
    emoji_rows: int = Field(0, ge=0)
    """How many neutral posts are copied with an emoji, whose emotion is the label."""
    sentence_pair_rows: int = Field(0, ge=0)
    """With a `teacher`: how many last sentences become replies to the sentences before them."""
    perturbed_rows: int = Field(0, ge=0)
    """With a `teacher`: how many posts are made by splicing, truncating and mixing training posts."""
    unrelated_scene_rows: dict[str, int] = Field({})
    """By source: how many of its posts are copied, with their labels, under a random scene as the photo."""
    related_scene_rows: int = Field(0, ge=0)
    """With a `teacher`: how many captions are put under a scene on their topic."""
    recombined_rows: dict[str, int] = Field({})
    """With a `teacher`, by source: how many posts are made from its texts, with other words or other parents."""
