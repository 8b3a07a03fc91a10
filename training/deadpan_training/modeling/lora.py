"""Parameter-efficient adapters on frozen layers. They are merged into those layers for serving."""

import torch
from torch import Tensor, nn


class LoraLinear(nn.Module):
    """A frozen linear layer plus a trainable low-rank update (LoRA)."""

    def __init__(self, base: nn.Linear, rank: int) -> None:
        super().__init__()
        self.base = base.requires_grad_(False)
        self.down = nn.Parameter(torch.randn(base.in_features, rank) / base.in_features**0.5)
        self.up = nn.Parameter(torch.zeros(rank, base.out_features))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.addmm(self.base(inputs), inputs @ self.down, self.up)

    def merge_into_base(self) -> nn.Linear:
        self.base.weight.data += (self.down @ self.up).T.detach()
        return self.base


class SparseDeltaEmbedding(nn.Module):
    """A frozen embedding table plus a trainable delta for `row_count` tokens, which keeps the weights file small."""

    token_ids: Tensor
    """The sorted ids of the tokens that have a delta."""

    def __init__(self, base: nn.Embedding, row_count: int) -> None:
        super().__init__()
        self.base = base.requires_grad_(False)
        self.register_buffer("token_ids", torch.arange(min(row_count, base.num_embeddings)))
        self.delta = nn.Parameter(torch.zeros(len(self.token_ids), base.embedding_dim))

    def select_most_frequent(self, ids: Tensor) -> None:
        """Assign the delta rows to the most frequent tokens in `ids`."""
        by_frequency = ids.bincount(minlength=self.base.num_embeddings).argsort(descending=True, stable=True)
        self.token_ids.copy_(by_frequency[: len(self.token_ids)].sort().values)

    def forward(self, ids: Tensor) -> Tensor:
        rows = torch.searchsorted(self.token_ids, ids).clamp(max=len(self.token_ids) - 1)
        has_delta = (self.token_ids[rows] == ids)[..., None]
        embeddings: Tensor = self.base(ids) + nn.functional.embedding(rows, self.delta) * has_delta
        return embeddings

    def merge_into_base(self) -> nn.Embedding:
        self.base.weight.data.index_add_(0, self.token_ids, self.delta.detach())
        return self.base


def merge_adapters(module: nn.Module) -> None:
    """Replace each adapter in `module` by its base layer with the update added, in place."""
    for parent in list(module.modules()):
        for name, child in parent.named_children():
            if isinstance(child, LoraLinear | SparseDeltaEmbedding):
                setattr(parent, name, child.merge_into_base())
