"""A scriptable BERT-family encoder on packed tokens, so that padding costs almost nothing."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from deadpan_training.modeling.text.attention import (
    Packing,
    build_packing,
    build_single_query_packing,
    compute_attention,
)
from deadpan_training.modeling.text.early_exit import EarlyExit


class PackedTexts(NamedTuple):
    """Texts in order of descending length."""

    tokens: Tensor
    """[rows, hidden_dim], with the texts end to end."""
    lengths: Tensor
    post_lengths: Tensor
    """The number of each text's tokens that are not its parent's."""
    packing: Packing


class BertLayer(nn.Module):
    """A post-norm transformer layer, with the key and value projections fused."""

    def __init__(self, hidden_dim: int, intermediate_dim: int, head_count: int, epsilon: float, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.head_count = head_count
        self.query = nn.Linear(hidden_dim, hidden_dim)
        self.key_value = nn.Linear(hidden_dim, 2 * hidden_dim)
        self.query_key_value: nn.Linear | None = None
        self.merge = nn.Linear(hidden_dim, hidden_dim)
        self.attention_norm = nn.LayerNorm(hidden_dim, epsilon)
        self.expand = nn.Linear(hidden_dim, intermediate_dim)
        self.contract = nn.Linear(intermediate_dim, hidden_dim)
        self.output_norm = nn.LayerNorm(hidden_dim, epsilon)

    def forward(self, queries: Tensor, tokens: Tensor, packing: Packing) -> Tensor:
        """`queries` attend to `tokens`. Both are packed as [rows, hidden_dim]."""
        if self.query_key_value is None:
            query, key_value = self.query(queries), self.key_value(tokens)
        else:
            query, key_value = self.query_key_value(tokens).split([tokens.size(1), 2 * tokens.size(1)], 1)
        attended = compute_attention(query, key_value, self.head_count, packing)
        hidden = self.attention_norm(queries + functional.dropout(self.merge(attended), self.dropout, self.training))
        update = self.contract(functional.gelu(self.expand(hidden)))
        output: Tensor = self.output_norm(hidden + functional.dropout(update, self.dropout, self.training))
        return output

    def fuse_projections(self) -> None:
        """For serving a layer whose `queries` are its `tokens`: compute all three projections in one product."""
        fused = nn.Linear(self.query.in_features, 3 * self.query.out_features, device="meta").requires_grad_(False)
        state = {
            name: torch.cat([part, self.key_value.state_dict()[name]]) for name, part in self.query.state_dict().items()
        }
        fused.load_state_dict(state, assign=True)
        self.query_key_value = fused
        del self.query, self.key_value


class BertEncoder(nn.Module):
    """Maps token ids to one embedding per text. The last layer has one query per text: the mean of its tokens.

    The tokens after the first `separator_id` are the parent's. They get `context_offset`, and are not in the mean.
    With an `exit_layer`, a text within the exit's bounds runs through only that many layers.
    """

    def __init__(
        self,
        vocabulary_size: int,
        max_length: int,
        hidden_dim: int,
        intermediate_dim: int,
        head_count: int,
        layer_count: int,
        epsilon: float,
        dropout: float = 0.0,
        separator_id: int | None = None,
        exit_layer: int | None = None,
    ) -> None:
        super().__init__()
        self.head_dim = hidden_dim // head_count
        self.words = nn.Embedding.from_pretrained(torch.empty(vocabulary_size, hidden_dim))
        self.positions = nn.Embedding.from_pretrained(torch.empty(max_length, hidden_dim))
        self.separator_id = vocabulary_size if separator_id is None else separator_id
        self.context_offset = nn.Parameter(torch.zeros(hidden_dim), requires_grad=False)
        self.norm = nn.LayerNorm(hidden_dim, epsilon)
        self.layers = nn.ModuleList(
            BertLayer(hidden_dim, intermediate_dim, head_count, epsilon, dropout) for _ in range(layer_count - 1)
        )
        self.last = BertLayer(hidden_dim, intermediate_dim, head_count, epsilon, dropout)
        self.exit_layer = exit_layer or 0
        self.exit = EarlyExit(hidden_dim, epsilon) if exit_layer else None

    def forward(self, ids: Tensor) -> Tensor:
        texts, order = self._embed_tokens(ids)
        if self.exit is None:
            embeddings = self._run_upper_layers(texts)
        else:
            texts = self._run_layers(texts, 0, self.exit_layer)
            embeddings = self.exit(_compute_post_means(texts))
            weights = self.exit.compute_final_weights(embeddings)
            remaining = weights.nonzero().squeeze(1)
            if remaining.numel() > 0:
                final_embeddings = self._run_upper_layers(self._select_texts(texts, remaining))
                embeddings[remaining] += (final_embeddings - embeddings[remaining]) * weights[remaining, None]
        return embeddings.index_select(0, order.argsort())

    def embed_at_both_exits(self, ids: Tensor) -> Tensor:
        """For training: return [texts, 2, hidden_dim], the embeddings of the last layer and of the early exit."""
        assert self.exit is not None
        texts, order = self._embed_tokens(ids)
        texts = self._run_layers(texts, 0, self.exit_layer)
        embeddings = [self._run_upper_layers(texts), self.exit(_compute_post_means(texts))]
        return torch.stack(embeddings, 1).index_select(0, order.argsort())

    def fuse_projections(self) -> None:
        for layer in self.layers.children():
            if isinstance(layer, BertLayer):
                layer.fuse_projections()

    def _embed_tokens(self, ids: Tensor) -> tuple[PackedTexts, Tensor]:
        """Return the input of the first layer, and the row of `ids` that each of its texts is."""
        lengths, order = (ids >= 0).sum(1).clamp(min=1).sort(descending=True)
        coordinates = (torch.arange(ids.size(1), device=ids.device) < lengths[:, None]).nonzero()
        packing, padding_row_count = build_packing(lengths, self.head_dim)
        text_indices, positions = functional.pad(coordinates, [0, 0, 0, padding_row_count]).unbind(1)
        packed_ids = ids[order[text_indices], positions].clamp(min=0)
        separator_positions = ((ids == self.separator_id).cumsum(1) == 0).sum(1).index_select(0, order)
        post_lengths = torch.minimum(separator_positions + 1, lengths)
        is_context = positions >= post_lengths.index_select(0, text_indices)
        tokens = self.words(packed_ids) + self.positions(positions) + is_context[:, None] * self.context_offset
        return PackedTexts(self.norm(tokens), lengths, post_lengths, packing), order

    def _run_layers(self, texts: PackedTexts, start: int, stop: int) -> PackedTexts:
        tokens = texts.tokens
        for index, layer in enumerate(self.layers):
            if start <= index and index < stop:
                tokens = layer(tokens, tokens, texts.packing)
        return PackedTexts(tokens, texts.lengths, texts.post_lengths, texts.packing)

    def _run_upper_layers(self, texts: PackedTexts) -> Tensor:
        texts = self._run_layers(texts, self.exit_layer, len(self.layers))
        packing = build_single_query_packing(texts.packing)
        embeddings: Tensor = self.last(_compute_post_means(texts), texts.tokens, packing)
        return embeddings

    def _select_texts(self, texts: PackedTexts, indices: Tensor) -> PackedTexts:
        if indices.size(0) == texts.lengths.size(0):
            return texts
        lengths = texts.lengths[indices]
        packing, padding_row_count = build_packing(lengths, self.head_dim)
        rows = functional.pad(_list_rows(texts.packing.key_offsets[indices], lengths), [0, padding_row_count])
        return PackedTexts(texts.tokens.index_select(0, rows), lengths, texts.post_lengths[indices], packing)


def _compute_post_means(texts: PackedTexts) -> Tensor:
    lengths = texts.post_lengths
    rows = _list_rows(texts.packing.key_offsets[:-1], lengths)
    return functional.embedding_bag(rows, texts.tokens, lengths.cumsum(0) - lengths, mode="mean")


def _list_rows(starts: Tensor, lengths: Tensor) -> Tensor:
    """Return the concatenation of the ranges that have these `starts` and `lengths`."""
    shifts = (starts - (lengths.cumsum(0) - lengths)).repeat_interleave(lengths)
    return shifts + torch.arange(shifts.size(0), device=shifts.device)
