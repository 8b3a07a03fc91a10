"""The AdamW training loop, with linear warm-up and decay, early stopping and resumable checkpoints."""

import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from deadpan.observability.console import console, track_progress
from deadpan_training.config.base import TrainingConfig
from deadpan_training.trainers.dev_metrics import format_metrics
from deadpan_training.trainers.losses import Targets
from deadpan_training.trainers.sampling import Sampler
from deadpan_training.trainers.training_state import TrainingState

Batch = list[int]
"""Indices of training examples."""
ForwardFunction = Callable[[Batch, random.Random], Iterable[tuple[Batch, Tensor]]]
"""Runs the network on a batch as one or more micro-batches, and yields each with its outputs."""

_WARMUP_FRACTION = 0.06
_MAX_GRADIENT_NORM = 1.0


def run_training_loop(
    network: nn.Module,
    config: TrainingConfig,
    *,
    name: str,
    sampler: Sampler,
    targets: Sequence[Targets],
    forward: ForwardFunction,
    evaluate: Callable[[], dict[str, float]],
    seed: int,
    checkpoint_path: Path | None = None,
    rate_multipliers: Mapping[str, float] | None = None,
) -> None:
    """Train `network` in place, and leave it with the weights of the epoch with the highest sum of dev metrics.

    `evaluate` returns the dev metrics. `rate_multipliers` scales the learning rate by parameter name prefix.
    """
    batches_by_epoch = sampler.plan_batches(config, seed)
    total_steps = sum(map(len, batches_by_epoch))
    state = TrainingState(network, config.weight_decay, rate_multipliers or {}, checkpoint_path)

    for epoch in range(len(state.epoch_scores), config.epochs):
        if state.epochs_without_improvement >= config.patience:
            console.print(f"{name}: stopping early, after {config.patience} epochs without an improvement on dev")
            break
        network.train()
        completed_in_epoch = state.step - sum(map(len, batches_by_epoch[:epoch]))
        batches = batches_by_epoch[epoch][completed_in_epoch:]
        for batch in track_progress(batches, f"{name}, epoch {epoch + 1} of {config.epochs}"):
            # Seeded by the step, so that a resumed run equals an uninterrupted one.
            torch.manual_seed(seed + state.step)
            for rows, outputs in forward(batch.tolist(), random.Random(f"{seed} {state.step}")):
                loss = torch.stack([target.compute_loss(outputs, torch.tensor(rows)) for target in targets]).sum()
                (loss / config.batch_size).backward()
            nn.utils.clip_grad_norm_(state.parameters.values(), _MAX_GRADIENT_NORM, foreach=True)
            state.step += 1
            rate_factor = _compute_rate_factor(state.step, total_steps)
            for group in state.optimizer.param_groups:
                group["lr"] = config.learning_rate * group["rate_multiplier"] * rate_factor
            state.optimizer.step()
            state.optimizer.zero_grad()
            state.save_checkpoint_if_due()
        network.eval()
        # With one epoch there is no model selection, so the evaluation is skipped.
        metrics = evaluate() if config.epochs > 1 else {}
        if metrics:
            console.print(f"{name}, epoch {epoch + 1}: {format_metrics(metrics)}")
        state.finish_epoch(sum(metrics.values()))

    state.restore_best_parameters()


def _compute_rate_factor(step: int, total_steps: int) -> float:
    warmup = step / (_WARMUP_FRACTION * total_steps)
    decay = (total_steps + 1 - step) / total_steps / (1 - _WARMUP_FRACTION)
    return min(warmup, decay, 1)
