"""The resumable state of the AdamW loop."""

import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from deadpan.observability.console import console
from deadpan_training.artifacts.weights import get_trainable_parameters, read_tensors, write_tensors

_CHECKPOINT_INTERVAL_SECONDS = 120


class TrainingState:
    """The parameters, optimizer, step and best epoch. Resumes from `checkpoint_path` if that file exists.

    Each parameter group of the optimizer has a `rate_multiplier`: that of its names' prefix, or else one.
    """

    def __init__(
        self,
        network: nn.Module,
        weight_decay: float,
        rate_multipliers: Mapping[str, float],
        checkpoint_path: Path | None,
    ) -> None:
        self.parameters = get_trainable_parameters(network)
        by_multiplier = defaultdict(list)
        for name, parameter in self.parameters.items():
            multiplier = next((value for prefix, value in rate_multipliers.items() if name.startswith(prefix)), 1.0)
            by_multiplier[multiplier].append(parameter)
        groups = [{"params": group, "rate_multiplier": multiplier} for multiplier, group in by_multiplier.items()]
        self.optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=weight_decay, fused=True)
        self.step = 0
        self.epoch_scores: list[float] = []
        self._best_parameters = self._clone_parameters()
        self._checkpoint_path = checkpoint_path
        self._saved_at = time.monotonic()
        if checkpoint_path and checkpoint_path.exists():
            self._load_checkpoint(read_tensors(checkpoint_path))

    @property
    def epochs_without_improvement(self) -> int:
        if not self.epoch_scores:
            return 0
        return len(self.epoch_scores) - 1 - self.epoch_scores.index(max(self.epoch_scores))

    def finish_epoch(self, dev_score: float) -> None:
        if dev_score >= max(self.epoch_scores, default=dev_score):
            self._best_parameters = self._clone_parameters()
        self.epoch_scores.append(dev_score)
        self.save_checkpoint()

    def restore_best_parameters(self) -> None:
        for name, parameter in self.parameters.items():
            parameter.data.copy_(self._best_parameters[name])

    def save_checkpoint_if_due(self) -> None:
        if time.monotonic() - self._saved_at > _CHECKPOINT_INTERVAL_SECONDS:
            self.save_checkpoint()

    def save_checkpoint(self) -> None:
        if not self._checkpoint_path:
            return
        tensors = {"step": torch.tensor(self.step), "scores": torch.tensor(self.epoch_scores, dtype=torch.float64)}
        for name, parameter in self.parameters.items():
            slots = {"weight": parameter, "best": self._best_parameters[name], **self.optimizer.state[parameter]}
            tensors |= {f"{name}/{slot}": tensor for slot, tensor in slots.items()}
        write_tensors(tensors, self._checkpoint_path)
        self._saved_at = time.monotonic()

    def _load_checkpoint(self, tensors: dict[str, Tensor]) -> None:
        self.step = int(tensors["step"])
        self.epoch_scores = tensors["scores"].tolist()
        for name, parameter in self.parameters.items():
            parameter.data.copy_(tensors[f"{name}/weight"])
            self._best_parameters[name].copy_(tensors[f"{name}/best"])
            self.optimizer.state[parameter] = {
                slot: tensors[f"{name}/{slot}"].to(parameter.device).clone()
                for slot in ("step", "exp_avg", "exp_avg_sq")
                if f"{name}/{slot}" in tensors
            }
        console.print(f"Resuming at step {self.step}")

    def _clone_parameters(self) -> dict[str, Tensor]:
        return {name: parameter.detach().clone() for name, parameter in self.parameters.items()}
