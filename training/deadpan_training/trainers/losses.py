"""Loss functions. Each holds its targets, with a row per training example."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional


class Targets(Protocol):
    def compute_loss(self, outputs: Tensor, rows: Tensor, /) -> Tensor:
        """Return the weighted loss of `outputs`, summed over the examples at `rows`."""


@dataclass(frozen=True)
class TaskTargets:
    """One task's cross-entropy targets, with a row per example."""

    columns: int | slice
    """The task's logits: one column for a binary task, or a slice of classes."""
    probabilities: Tensor
    weight: Tensor
    """Zero where the label is missing."""
    logit_offset: Tensor
    """Added to the logits in training only (logit adjustment)."""

    def compute_loss(self, logits: Tensor, rows: Tensor) -> Tensor:
        probabilities = self.probabilities[rows].to(logits.device)
        adjusted_logits = logits[:, self.columns] + self.logit_offset[rows].to(logits.device)
        if isinstance(self.columns, int):
            losses = functional.binary_cross_entropy_with_logits(adjusted_logits, probabilities, reduction="none")
        else:
            losses = functional.cross_entropy(adjusted_logits, probabilities, reduction="none")
        return (losses * self.weight[rows].to(logits.device)).sum()

    def blend_with_teacher(
        self, teacher_logits: Tensor, has_teacher: Tensor, teacher_share: float, min_weight: float
    ) -> TaskTargets:
        """Return soft targets for distillation. Where a label is missing, the teacher's probabilities replace it."""
        adjusted_logits = teacher_logits[:, self.columns] + self.logit_offset
        teacher = adjusted_logits.sigmoid() if isinstance(self.columns, int) else adjusted_logits.softmax(1)
        is_labelled = self.weight > 0
        shares = (torch.where(is_labelled, teacher_share, 1.0) * has_teacher).view(-1, *[1] * (teacher.dim() - 1))
        weight = torch.maximum(self.weight, has_teacher * min_weight)
        return TaskTargets(self.columns, torch.lerp(self.probabilities, teacher, shares), weight, self.logit_offset)


@dataclass(frozen=True)
class PartialLabelTargets:
    """The negative log probability that an example's class is any of `allowed_columns`."""

    columns: slice
    allowed_columns: list[int]
    weight: Tensor

    def compute_loss(self, logits: Tensor, rows: Tensor) -> Tensor:
        losses = logits[:, self.columns].logsumexp(1) - logits[:, self.allowed_columns].logsumexp(1)
        return (losses * self.weight[rows].to(logits.device)).sum()


@dataclass(frozen=True)
class RegressionTargets:
    """The squared error of some output columns."""

    columns: slice
    values: Tensor
    weight: Tensor

    def compute_loss(self, outputs: Tensor, rows: Tensor) -> Tensor:
        errors = outputs[:, self.columns] - self.values[rows].to(outputs.device)
        return (errors.square() * self.weight[rows].to(outputs.device)).sum()
