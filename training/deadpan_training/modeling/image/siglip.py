"""Scriptable versions of SigLIP's image and text towers. The default sizes are those of the base model."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from deadpan_training.modeling.image.base import ImageEncoder
from deadpan_training.modeling.image.layers import Attention, FeedForward, PreNormLayer

TEXT_LENGTH = 64
_PATCH_SIZE = 16
_NORM_EPSILON = 1e-6


class SiglipImageTower(ImageEncoder):
    """Returns a unit-length embedding per image."""

    # In int8, the first layer would cause three quarters of the error.
    fp32_children = ("patches", "layers.0")

    def __init__(
        self, hidden_dim: int = 768, intermediate_dim: int = 3072, head_count: int = 12, layer_count: int = 12
    ) -> None:
        super().__init__()
        self.patches = nn.Linear(3 * _PATCH_SIZE**2, hidden_dim)
        self.positions = nn.Parameter(torch.zeros(196, hidden_dim))
        self.layers = nn.ModuleList(
            PreNormLayer(hidden_dim, intermediate_dim, head_count, _NORM_EPSILON) for _ in range(layer_count)
        )
        self.norm = nn.LayerNorm(hidden_dim, _NORM_EPSILON)
        self.probe = nn.Parameter(torch.zeros(1, hidden_dim))
        self.pool = Attention(hidden_dim, head_count)
        self.feed_forward = FeedForward(hidden_dim, intermediate_dim, _NORM_EPSILON)

    def forward(self, pixels: Tensor) -> Tensor:
        batch_size = pixels.size(0)
        patches = pixels.reshape(batch_size, 14, 16, 14, 16, 3).permute(0, 1, 3, 5, 2, 4).reshape(batch_size, 196, -1)
        hidden = (self.patches(patches.to(self.probe.dtype) / 127.5 - 1) + self.positions).flatten(0, 1)
        for layer in self.layers:
            hidden = layer(hidden, batch_size)
        pooled = self.feed_forward(self.pool(self.probe.repeat(batch_size, 1), self.norm(hidden), batch_size))
        return functional.normalize(pooled.float())


class SiglipTextTower(nn.Module):
    """Returns a unit-length embedding per text, in the image tower's space."""

    def __init__(
        self,
        vocabulary_size: int = 32_000,
        hidden_dim: int = 768,
        intermediate_dim: int = 3072,
        head_count: int = 12,
        layer_count: int = 12,
    ) -> None:
        super().__init__()
        self.words = nn.Embedding(vocabulary_size, hidden_dim)
        self.positions = nn.Parameter(torch.zeros(TEXT_LENGTH, hidden_dim))
        self.layers = nn.ModuleList(
            PreNormLayer(
                hidden_dim, intermediate_dim, head_count, _NORM_EPSILON, last_token_only=index == layer_count - 1
            )
            for index in range(layer_count)
        )
        self.norm = nn.LayerNorm(hidden_dim, _NORM_EPSILON)
        self.projection = nn.Linear(hidden_dim, hidden_dim)

    def forward(self, ids: Tensor) -> Tensor:
        # SigLIP was trained on inputs padded with the end token (id 1), and pools the last position.
        ids = functional.pad(ids, [0, self.positions.size(0) - ids.size(1)], value=-1.0)
        hidden = self.words(ids.masked_fill(ids < 0, 1).flatten()) + self.positions.repeat(ids.size(0), 1)
        for layer in self.layers:
            hidden = layer(hidden, ids.size(0))
        return functional.normalize(self.projection(self.norm(hidden)).float())
