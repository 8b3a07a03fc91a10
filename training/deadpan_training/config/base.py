"""Types that every section of a recipe uses."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_-]*$"
Name = Annotated[str, Field(pattern=NAME_PATTERN)]


class RecipeSection(BaseModel):
    """An immutable table of a recipe. Unknown keys are errors, and field docstrings generate docs/recipes.md."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


class TrainingConfig(RecipeSection):
    """Hyperparameters of the AdamW training loop."""

    epochs: int = Field(3, ge=1)
    """The maximum number of epochs. The weights of the best epoch on dev are kept."""
    patience: int = Field(2, ge=1)
    """Early stopping: training ends after this many epochs without an improvement on dev."""
    batch_size: int = Field(32, ge=1)
    """Examples per optimizer step."""
    learning_rate: float = Field(1e-4, gt=0)
    """The peak learning rate, between a linear warm-up and a linear decay."""
    weight_decay: float = Field(0.01, ge=0)
    """AdamW's decoupled weight decay."""
    rows_per_epoch: dict[str, int] = Field({})
    """Examples per epoch, by source; all by default. Rows are taken in rotation, so a higher count repeats them.
    Zero excludes the source."""
