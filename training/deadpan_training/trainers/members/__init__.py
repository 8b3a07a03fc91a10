"""The trainers of ensemble members. An architecture's registry entry names one."""

from collections.abc import Callable
from typing import Any

from deadpan_training.config.members import MemberRecipe
from deadpan_training.modeling.registry import TEXT_ARCHITECTURES, TextTrainerName
from deadpan_training.modeling.text.base import TextClassifier
from deadpan_training.trainers.members.adamw import fine_tune_transformer, train_with_adamw
from deadpan_training.trainers.members.job import MemberJob
from deadpan_training.trainers.members.logistic_regression import train_logistic_regression
from deadpan_training.trainers.members.sgd import train_with_sgd

_TRAINERS: dict[TextTrainerName, Callable[[Any, Any, MemberJob], None]] = {
    "adamw": train_with_adamw,
    "fine_tuning": fine_tune_transformer,
    "logistic_regression": train_logistic_regression,
    "sgd": train_with_sgd,
}


def train_member(member: TextClassifier, recipe: MemberRecipe, job: MemberJob) -> None:
    """Train `member` in place, with the trainer of its architecture."""
    _TRAINERS[TEXT_ARCHITECTURES[recipe.architecture].trainer](member, recipe, job)
