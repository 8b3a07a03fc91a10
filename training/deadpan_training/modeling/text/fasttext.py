"""Supervised fastText."""

import torch
from torch import Tensor, nn

from deadpan_training.config.members import FastTextRecipe
from deadpan_training.modeling.logits import LOGIT_COUNT
from deadpan_training.modeling.text.base import TextClassifier
from deadpan_training.modeling.text.hashing import hash_ngrams


class FastTextEncoder(nn.Module):
    """Returns the mean embedding of a text's hashed words and n-grams."""

    def __init__(self, hash_bits: int, embedding_dim: int) -> None:
        super().__init__()
        self.half_size: int = 2 ** (hash_bits - 1)
        self.table = nn.EmbeddingBag(2**hash_bits, embedding_dim, mode="mean", sparse=True)
        nn.init.uniform_(self.table.weight, -1 / embedding_dim, 1 / embedding_dim)

    def forward(self, ids: Tensor) -> Tensor:
        text_indices, buckets = hash_ngrams(ids, self.half_size)
        offsets = torch.searchsorted(text_indices, torch.arange(ids.size(0), device=ids.device))
        embeddings: Tensor = self.table(buckets, offsets)
        return embeddings


class FastTextClassifier(TextClassifier):
    """A linear classifier on FastTextEncoder."""

    padded_lengths = (256, 2048)
    batch_size_factor = 8

    def __init__(self, recipe: FastTextRecipe) -> None:
        super().__init__()
        self.embedding_dim = recipe.width
        self.encoder = FastTextEncoder(recipe.hash_bits, recipe.width)
        self.head = nn.Linear(recipe.width, LOGIT_COUNT, bias=False)
