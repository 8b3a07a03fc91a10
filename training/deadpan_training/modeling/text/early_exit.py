"""An early exit (Xin et al., 2020): plainly sincere texts get an embedding from the lower layers alone."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional

from deadpan_training.modeling.logits import EMOTION, SARCASM

BOUNDS_KEY = "encoder.exit.bounds"
"""The key of `EarlyExit.bounds` in a member's weights file."""


class EarlyExit(nn.Module):
    """Maps the mean of a post's tokens to an embedding that the member's head reads like the last layer's."""

    bounds: Tensor
    """The maximum sarcasm logit of a text that exits, and the minimum gap between its top two emotion logits."""
    head_weight: Tensor
    """A copy of the head's sarcasm and emotion rows, because the head is exported as another graph."""
    head_bias: Tensor

    def __init__(self, hidden_dim: int, epsilon: float) -> None:
        super().__init__()
        self.expand = nn.Linear(hidden_dim, 2 * hidden_dim)
        self.contract = nn.Linear(2 * hidden_dim, hidden_dim)
        self.norm = nn.LayerNorm(hidden_dim, epsilon)
        self._head_rows = [SARCASM, *range(EMOTION.start, EMOTION.stop)]
        self.register_buffer("bounds", torch.tensor([-math.inf, 0.0]))
        self.register_buffer("head_weight", torch.zeros(len(self._head_rows), hidden_dim), persistent=False)
        self.register_buffer("head_bias", torch.zeros(len(self._head_rows)), persistent=False)

    def forward(self, means: Tensor) -> Tensor:
        embeddings: Tensor = self.norm(means + self.contract(functional.gelu(self.expand(means))))
        return embeddings

    def compute_final_weights(self, embeddings: Tensor) -> Tensor:
        """Return the weight of the last layer's embedding for each row of the exit's `embeddings`."""
        logits = functional.linear(embeddings, self.head_weight, self.head_bias)
        return compute_final_weights(logits[:, 0], logits[:, 1:], self.bounds)

    @torch.no_grad()
    def copy_head(self, head: nn.Linear) -> None:
        self.head_weight.copy_(head.weight[self._head_rows])
        self.head_bias.copy_(head.bias[self._head_rows])


def compute_final_weights(sarcasm_logits: Tensor, emotion_logits: Tensor, bounds: Tensor) -> Tensor:
    """Return 0 for a text within `bounds`, rising to 1 at a quarter of a logit outside them.

    The ramp keeps the output continuous, so that rounding errors can't switch a text between two embeddings.
    """
    top_logits = emotion_logits.topk(2).values
    excess = torch.maximum(sarcasm_logits - bounds[0], bounds[1] - (top_logits[:, 0] - top_logits[:, 1]))
    return (4 * excess).clamp(0, 1)


@contextmanager
def shift_exit_bounds(module: nn.Module, shift: float) -> Iterator[None]:
    """Widen the bounds of any exit in `module` by `shift` logits. With inf all texts exit, and with -inf none does."""
    originals = [(child, child.bounds) for child in module.modules() if isinstance(child, EarlyExit)]
    for child, bounds in originals:
        # Clamped, because infinities of opposite signs would add up to NaN.
        child.bounds = bounds.clamp(min=-1e4) + bounds.new_tensor([shift, -shift])
    try:
        yield
    finally:
        for child, bounds in originals:
            child.bounds = bounds.to(child.bounds.device)
