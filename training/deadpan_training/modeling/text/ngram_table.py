"""The encoder and head of the n-gram classifier."""

import torch
from torch import Tensor, nn

from deadpan_training.modeling.logits import EMOTION, LOGIT_COUNT, SURFACE_EMOTION
from deadpan_training.modeling.text.hashing import hash_ngrams

# N-grams can't distinguish the emotion from the surface emotion, so both tasks use the same table columns.
TABLE_COLUMNS = [column for column in range(LOGIT_COUNT) if not SURFACE_EMOTION.start <= column < SURFACE_EMOTION.stop]


class NgramEncoder(nn.Module):
    """Multiplies the TF-IDF features of hashed n-grams by a weight table. The output is logits without a bias."""

    def __init__(self, hash_bits: int) -> None:
        super().__init__()
        self.half_size: int = 2 ** (hash_bits - 1)
        self.idf = nn.Parameter(torch.zeros(2**hash_bits))
        self.table = nn.Parameter(torch.zeros(2**hash_bits, len(TABLE_COLUMNS)))

    def forward(self, ids: Tensor) -> Tensor:
        text_indices, buckets = hash_ngrams(ids, self.half_size)
        offsets = torch.searchsorted(text_indices, torch.arange(ids.size(0), device=ids.device))
        weights = self.compute_tf_idf(text_indices, buckets, ids.size(0)).to(self.table.dtype)
        return torch.embedding_bag(self.table, buckets, offsets, False, 0, False, weights)[0]

    def compute_tf_idf(self, text_indices: Tensor, buckets: Tensor, text_count: int) -> Tensor:
        """Return the value of each (text, bucket) feature. Byte and word features are L2-normalized separately."""
        idf = self.idf.index_select(0, buckets).float()
        groups = 2 * text_indices + (buckets >= self.half_size)
        squared_norms = idf.new_zeros([2 * text_count]).index_add_(0, groups, idf * idf)
        return idf * squared_norms.clamp(min=1e-6).rsqrt().index_select(0, groups)


class NgramHead(nn.Module):
    """Adds the bias, and expands the table's columns to the logit layout."""

    columns: Tensor
    """The table column of each logit."""

    def __init__(self) -> None:
        super().__init__()
        logit_columns = list(range(LOGIT_COUNT))
        logit_columns[SURFACE_EMOTION] = logit_columns[EMOTION]
        columns = torch.tensor([TABLE_COLUMNS.index(column) for column in logit_columns])
        self.register_buffer("columns", columns, persistent=False)
        self.bias = nn.Parameter(torch.zeros(len(TABLE_COLUMNS)))

    def forward(self, embeddings: Tensor) -> Tensor:
        return (embeddings + self.bias).index_select(1, self.columns)
