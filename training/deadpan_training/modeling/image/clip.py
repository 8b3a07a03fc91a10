"""Scriptable versions of CLIP's image and text towers. The default sizes are those of ViT-B/32."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from deadpan_training.modeling.image.base import ImageEncoder
from deadpan_training.modeling.image.layers import PreNormLayer

TEXT_LENGTH = 77
_PATCH_SIZE = 32
_NORM_EPSILON = 1e-5


class ClipImageTower(ImageEncoder):
    """Returns a unit-length embedding per image. `patches` includes the standardization of the pixel values.

    The class token is the last one, so that the last layer computes only its row.
    """

    # In int8, the first layer alone would move the embedding of a flat image, such as a text card, by up to 60%.
    fp32_children = ("patches", "layers.0", "projection")

    def __init__(
        self,
        hidden_dim: int = 768,
        intermediate_dim: int = 3072,
        head_count: int = 12,
        layer_count: int = 12,
        embedding_dim: int = 512,
    ) -> None:
        super().__init__()
        self.patches = nn.Linear(3 * _PATCH_SIZE**2, hidden_dim)
        self.positions = nn.Parameter(torch.zeros(50, hidden_dim))
        self.input_norm = nn.LayerNorm(hidden_dim, _NORM_EPSILON)
        self.layers = nn.ModuleList(
            PreNormLayer(hidden_dim, intermediate_dim, head_count, _NORM_EPSILON, index == layer_count - 1)
            for index in range(layer_count)
        )
        self.norm = nn.LayerNorm(hidden_dim, _NORM_EPSILON)
        self.projection = nn.Linear(hidden_dim, embedding_dim, bias=False)

    def forward(self, pixels: Tensor) -> Tensor:
        batch_size = pixels.size(0)
        patches = pixels.reshape(batch_size, 7, 32, 7, 32, 3).permute(0, 1, 3, 5, 2, 4).reshape(batch_size, 49, -1)
        # The class token is a row of zeros here, because `positions` includes its embedding.
        tokens = functional.pad(self.patches(patches.to(self.positions.dtype) / 255), [0, 0, 0, 1])
        hidden = self.input_norm(tokens + self.positions).flatten(0, 1)
        for layer in self.layers:
            hidden = layer(hidden, batch_size)
        return functional.normalize(self.projection(self.norm(hidden)).float())


class ClipTextTower(nn.Module):
    """Returns a unit-length embedding per text, in the image tower's space."""

    fp32_children = ("projection",)

    def __init__(
        self,
        vocabulary_size: int = 49_408,
        hidden_dim: int = 512,
        intermediate_dim: int = 2048,
        head_count: int = 8,
        layer_count: int = 12,
        embedding_dim: int = 512,
    ) -> None:
        super().__init__()
        self.words = nn.Embedding(vocabulary_size, hidden_dim)
        self.positions = nn.Parameter(torch.zeros(TEXT_LENGTH, hidden_dim))
        self.layers = nn.ModuleList(
            PreNormLayer(hidden_dim, intermediate_dim, head_count, _NORM_EPSILON, is_causal=True)
            for _ in range(layer_count)
        )
        self.norm = nn.LayerNorm(hidden_dim, _NORM_EPSILON)
        self.projection = nn.Linear(hidden_dim, embedding_dim, bias=False)

    def forward(self, ids: Tensor) -> Tensor:
        # Attention is causal, so the padding after the end token does not affect that token, which is pooled.
        is_token = ids >= 0
        length = max(int(is_token.sum(1).max()), 1)
        hidden = self.words(ids[:, :length].clamp(min=0).flatten()) + self.positions[:length].repeat(ids.size(0), 1)
        for layer in self.layers:
            hidden = layer(hidden, ids.size(0))
        end_indices = (is_token.sum(1) - 1).clamp(min=0).view(-1, 1, 1)
        pooled = hidden.view(ids.size(0), length, -1).gather(1, end_indices.expand(-1, 1, hidden.size(1)))[:, 0]
        return functional.normalize(self.projection(self.norm(pooled)).float())
